// SPDX-License-Identifier: GPL-2.0
/* A program that uses OpenMP only if some library has it. */
#include <stdio.h>

#include "../old-abi.h"

#pragma weak GOMP_parallel

static void body(void *text)
{
	puts(text);
}

int main(void)
{
	if (GOMP_parallel)
		GOMP_parallel(body, "ran", 0, 0);
	else
		body("ran");
	return 0;
}
