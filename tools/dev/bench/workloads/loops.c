// SPDX-License-Identifier: GPL-2.0
/*
 * Three shapes of schedule(runtime) loop, each with the same work in all:
 *
 *	even	iterations that all cost the same
 *	uneven	the rows of a triangle: the cost falls in one pass and rises in the next
 *	tiny	iterations of a single step, which is about 110 instructions
 *
 * Integers keep the result the same under any schedule.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "churn.h"

#define PASSES		4
#define ROW_STEPS	1500L
#define SLOPE_ONE	65536L

/* Iteration i takes first + i * slope / SLOPE_ONE steps. */
static uint64_t loop(long count, long first, long slope)
{
	uint64_t sum = 0;

#pragma omp parallel for schedule(runtime) reduction(default, + : sum)
	for (long i = 0; i < count; i++) {
		long steps = first + i * slope / SLOPE_ONE;

		sum += work(i, steps);
	}
	return sum;
}

static int misuse(const char *program)
{
	fprintf(stderr, "usage: %s even|uneven|tiny ROWS [--pause]\n", program);
	return 2;
}

int main(int argc, char **argv)
{
	uint64_t checksum = 0;
	long rows;

	take_pause_flag(&argc, argv);
	rows = argc == 3 ? atol(argv[2]) : 0;
	if (rows <= 0)
		return misuse(argv[0]);

	for (int pass = 0; pass < PASSES; pass++) {
		long slope = 2 * ROW_STEPS * SLOPE_ONE / rows;

		if (!strcmp(argv[1], "even"))
			checksum += loop(rows, ROW_STEPS, 0);
		else if (!strcmp(argv[1], "uneven") && pass % 2)
			checksum += loop(rows, 0, slope);
		else if (!strcmp(argv[1], "uneven"))
			checksum += loop(rows, 2 * ROW_STEPS, -slope);
		else if (!strcmp(argv[1], "tiny"))
			checksum += loop(rows * ROW_STEPS, 1, 0);
		else
			return misuse(argv[0]);
	}
	printf("%016" PRIx64 "\n", checksum);
	return 0;
}
