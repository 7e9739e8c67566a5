// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A job for corral-jobs:
 *
 *	cc -O2 -shared -fPIC -o fib.so fib.c -lcorral_steal
 *	corral-jobs serve jobs.sock fib=fib.so &
 *	corral-jobs submit jobs.sock fib 40
 */
#include <corral_steal.h>
#include <stdio.h>
#include <stdlib.h>

/* Replaces n with the nth Fibonacci number. */
static void fib(void *argument)
{
	unsigned long *n = argument, a = *n - 1, b = *n - 2;
	struct corral_frame frame = CORRAL_FRAME_INIT;

	if (*n < 2)
		return;
	/* A task should be worth a microsecond or more. */
	if (*n > 15)
		corral_spawn(&frame, fib, &a);
	else
		fib(&a);
	fib(&b);
	corral_sync(&frame);
	*n = a + b;
}

int corral_job(const char *input, char *output, size_t size)
{
	char *end;
	unsigned long n = strtoul(input, &end, 10);

	if (end == input || *end || n > 93) {
		snprintf(output, size, "the input must be a number from 0 to 93");
		return 1;
	}
	fib(&n);
	snprintf(output, size, "%lu", n);
	return 0;
}
