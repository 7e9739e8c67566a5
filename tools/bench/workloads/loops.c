// SPDX-License-Identifier: GPL-2.0
/*
 * Three shapes of schedule(runtime) loop, each with the same work in all:
 *
 *	even	iterations that all cost the same
 *	uneven	the rows of a triangle: the cost falls in one pass and rises in the next
 *	tiny	iterations that cost about as much as asking for one
 *
 * Integers keep the result the same under any schedule.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "churn.h"

#define PASSES		4
#define ROWS		2400L
#define ROW_STEPS	160000L
#define TINY_STEPS	16L

/* Iteration i takes steps + i * slope steps. */
static uint64_t loop(long count, long steps, long slope)
{
	uint64_t sum = 0;

#pragma omp parallel for schedule(runtime) reduction(default, + : sum)
	for (long i = 0; i < count; i++)
		sum += churn(i, steps + i * slope);
	return sum;
}

int main(int argc, char **argv)
{
	const char *shape = argc == 2 ? argv[1] : "";
	const long slope = 2 * ROW_STEPS / ROWS;
	uint64_t checksum = 0;

	for (int pass = 0; pass < PASSES; pass++) {
		if (!strcmp(shape, "even")) {
			checksum += loop(ROWS, ROW_STEPS, 0);
		} else if (!strcmp(shape, "uneven")) {
			checksum += pass % 2 ? loop(ROWS, 0, slope) : loop(ROWS, ROWS * slope, -slope);
		} else if (!strcmp(shape, "tiny")) {
			checksum += loop(ROWS * ROW_STEPS / TINY_STEPS, TINY_STEPS, 0);
		} else {
			fprintf(stderr, "usage: %s even|uneven|tiny\n", argv[0]);
			return 2;
		}
	}
	printf("%016" PRIx64 "\n", checksum);
	return 0;
}
