// SPDX-License-Identifier: GPL-2.0
/* Runs one short loop again and again, and prints how often it did so in a second. */
#include <stdio.h>
#include <stdlib.h>

#include "churn.h"
#include "window.h"

static _Atomic uint64_t checksum;

static uint64_t dynamic_loop(long iterations, long steps)
{
	uint64_t sum = 0;

#pragma omp parallel for schedule(dynamic) reduction(default, + : sum)
	for (long i = 0; i < iterations; i++)
		sum += work(i, steps);
	return sum;
}

static uint64_t static_loop(long iterations, long steps)
{
	uint64_t sum = 0;

#pragma omp parallel for schedule(static) reduction(default, + : sum)
	for (long i = 0; i < iterations; i++)
		sum += work(i, steps);
	return sum;
}

int main(int argc, char **argv)
{
	long iterations, steps, start_ns, end_ns, time_ns, regions = 0;
	bool is_static;

	take_pause_flag(&argc, argv);
	iterations = argc == 6 ? atol(argv[2]) : 0;
	if (iterations <= 0) {
		fprintf(stderr, "usage: %s static|dynamic ITERATIONS STEPS START END [--pause]\n",
			argv[0]);
		return 2;
	}
	is_static = !strcmp(argv[1], "static");
	steps = atol(argv[3]);
	start_ns = atol(argv[4]);
	end_ns = atol(argv[5]);

	while ((time_ns = now_ns()) < end_ns) {
		checksum += (is_static ? static_loop : dynamic_loop)(iterations, steps);
		regions += time_ns >= start_ns;
	}
	printf("%.2f\n", (double)regions * NS_PER_SECOND / (end_ns - start_ns));
	return 0;
}
