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

/* Only keeps a fault from hanging. */
#define TIMEOUT_S	120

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

/*
 * Parked threads go on when the running ones have asked for no chunk in half a second. So a loop
 * that a loaded host has held up for that long says nothing about parking. In a lockstep guest the
 * host holds nothing up, and such a loop has lost a wake-up.
 */
static inline bool may_have_stalled(double start)
{
	return !getenv("LOCKSTEP") && omp_get_wtime() - start >= 0.5;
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

/* A loaded host may keep the others from a loop until it is over, but not from every loop. */
static inline void await_several_threads(void)
{
	double deadline = omp_get_wtime() + TIMEOUT_S;

	while (threads_in_a_loop() == 1)
		CHECK(omp_get_wtime() < deadline);
}

/* A target arrives some time after the first loop that can adapt. */
static inline void await_target_of_one(void)
{
	double deadline = omp_get_wtime() + TIMEOUT_S;

	while (threads_in_a_loop() > 1)
		CHECK(omp_get_wtime() < deadline);
}

#endif /* CHECK_H */
