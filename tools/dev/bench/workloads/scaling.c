// SPDX-License-Identifier: GPL-2.0
/*
 * Programs of many short regions, which scale in known ways:
 *
 *	grid	a static loop and nothing else
 *	amdahl	the same, with a third of the work in serial code
 *	locked	a dynamic loop with half of each iteration in a critical section
 *
 * Integers keep the result the same with any team.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "churn.h"

/* Every team of up to 8 divides it. */
#define ROWS		840L
#define ROW_STEPS	50L

static uint64_t static_loop(long rows)
{
	uint64_t sum = 0;

#pragma omp parallel for schedule(static) reduction(default, + : sum)
	for (long i = 0; i < rows; i++)
		sum += work(i, ROW_STEPS);
	return sum;
}

static uint64_t locked_loop(void)
{
	uint64_t sum = 0;

#pragma omp parallel for schedule(dynamic)
	for (long i = 0; i < ROWS / 20; i++) {
		uint64_t state = work(i, 10 * ROW_STEPS);

		/* Or the compiler could move that into the critical section. */
		asm volatile("" : "+r"(state));
#pragma omp critical
		sum += work(state, 10 * ROW_STEPS);
	}
	return sum;
}

int main(int argc, char **argv)
{
	uint64_t checksum = 0;
	const char *shape;
	long regions;

	take_pause_flag(&argc, argv);
	shape = argc == 3 ? argv[1] : "";
	regions = argc == 3 ? atol(argv[2]) : 0;
	do {
		if (!strcmp(shape, "grid")) {
			checksum += static_loop(ROWS);
		} else if (!strcmp(shape, "amdahl")) {
			checksum += static_loop(ROWS);
			checksum = work(checksum, ROWS * ROW_STEPS / 2);
		} else if (!strcmp(shape, "locked")) {
			checksum += locked_loop();
		} else {
			fprintf(stderr, "usage: %s grid|amdahl|locked REGIONS [--pause]\n", argv[0]);
			return 2;
		}
	} while (--regions > 0);
	printf("%016" PRIx64 "\n", checksum);
	return 0;
}
