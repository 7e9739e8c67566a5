/* SPDX-License-Identifier: GPL-2.0 */
/* What the OpenMP test programs share. */
#ifndef CHECK_H
#define CHECK_H

#include <omp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TEAM	4

#ifdef __clang__
#define IS_LLVM	true
#else
#define IS_LLVM	false
#endif

/* With a millisecond in each, one thread takes too long for the preload to call a loop short. */
#define ITERATIONS	24

static inline void check(bool holds, const char *where, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "%s: expected %s\n", where, what);
	exit(1);
}

#define CHECK(condition) check(condition, __func__, #condition)

/* Who ran what in a loop. */
struct tally {
	_Atomic int runs[ITERATIONS];
	_Atomic unsigned int threads;
};

/* It sleeps, so that every thread that is not parked gets a chunk, even on one CPU. */
static inline void visit(struct tally *tally, long iteration)
{
	CHECK(omp_get_num_threads() == TEAM);
	tally->runs[iteration]++;
	tally->threads |= 1u << omp_get_thread_num();
	usleep(1000);
}

/* Checks that each iteration ran once, and returns how many threads took part. */
static inline int settle_tally(struct tally *tally, const char *where)
{
	int threads = __builtin_popcount(tally->threads);

	for (int i = 0; i < ITERATIONS; i++)
		check(tally->runs[i] == 1, where, "each iteration to run once");
	memset(tally, 0, sizeof(*tally));
	return threads;
}

/* Even the whole team takes too long, so one run without a target does not mark it short. */
static inline int threads_in_a_loop(void)
{
	struct tally tally = {};

#pragma omp parallel for schedule(dynamic) num_threads(TEAM)
	for (int i = 0; i < ITERATIONS; i++) {
		visit(&tally, i);
		usleep(1000 * (TEAM - 1));
	}
	return settle_tally(&tally, __func__);
}

/* A target arrives some time after the first loop that can adapt. */
static inline void await_target_of_one(void)
{
	double deadline = omp_get_wtime() + 20;

	while (threads_in_a_loop() > 1)
		CHECK(omp_get_wtime() < deadline);
}

#endif /* CHECK_H */
