// SPDX-License-Identifier: GPL-2.0
/*
 * Programs of many short regions, which scale in known ways:
 *
 *	grid		a static loop and nothing else
 *	amdahl		the same, with a third of the work in serial code
 *	locked		a dynamic loop with half of each iteration in a critical section
 *	contended	a static loop that keeps every thread busy, and gains from three at most
 *	wavefront	a pipeline whose threads spin on their neighbours, as in NAS LU
 *
 * Integers keep the result the same with any team.
 */
#include <inttypes.h>
#include <omp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "churn.h"

/* Every team of up to 8 divides it. */
#define ROWS		840L
#define ROW_STEPS	50L

/* Those of LU's class A. */
#define PLANES		64
#define MAX_THREADS	1024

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

/*
 * A third of each iteration updates a shared value, and is done again if another thread was first.
 * So further threads add CPU time and no speed, as they do once memory is saturated.
 */
static uint64_t contended_loop(void)
{
	_Atomic uint64_t shared = 0;
	uint64_t sum = 0;

#pragma omp parallel for schedule(static) reduction(default, + : sum)
	for (long i = 0; i < ROWS; i++) {
		uint64_t old;

		sum += work(i, 2 * (ROW_STEPS / 3));
		asm volatile("" : "+r"(sum));
		do
			old = shared;
		while (!atomic_compare_exchange_strong(&shared, &old, work(old, ROW_STEPS / 3)));
	}
	return sum + shared;
}

static void await_flag(atomic_int *flag, int value)
{
	while (*flag != value)
		atomic_thread_fence(memory_order_seq_cst);
}

/* A thread starts its strip of a plane once its neighbour has finished the strip before. */
static uint64_t wavefront(void)
{
	static atomic_int ready[MAX_THREADS];
	uint64_t sum = 0;

#pragma omp parallel reduction(default, + : sum)
	{
		int own = omp_get_thread_num(), last = omp_get_num_threads() - 1;

		if (last >= MAX_THREADS)
			abort();
		for (int plane = 0; plane < PLANES; plane++) {
			if (own > 0) {
				await_flag(&ready[own - 1], 1);
				ready[own - 1] = 0;
			}
#pragma omp for schedule(static) nowait
			for (long i = 0; i < ROWS; i++)
				sum += work(plane * ROWS + i, ROW_STEPS / 10);
			if (own < last) {
				await_flag(&ready[own], 0);
				ready[own] = 1;
			}
		}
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
		} else if (!strcmp(shape, "contended")) {
			checksum += contended_loop();
		} else if (!strcmp(shape, "wavefront")) {
			checksum += wavefront();
		} else {
			fprintf(stderr, "usage: %s SHAPE REGIONS [--pause]\n", argv[0]);
			return 2;
		}
	} while (--regions > 0);
	printf("%016" PRIx64 "\n", checksum);
	return 0;
}
