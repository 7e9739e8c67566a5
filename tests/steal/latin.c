// SPDX-License-Identifier: GPL-2.0
/* A job whose output is Latin-1. */
#include <corral_steal.h>
#include <stdio.h>

int corral_job(const char *input, char *output, size_t size)
{
	snprintf(output, size, "caf\xe9");
	return 0;
}
