// SPDX-License-Identifier: GPL-2.0
/*
 * Checks what the standard promises of the loops that AID replaces.
 * Needs CORRAL_AID and OMP_CANCELLATION=true.
 *
 *	omp-aid THREADS...	all of it, with teams of these sizes
 *	omp-aid chunks		prints whose chunks a runtime loop gets
 */
#include <limits.h>

#include "check.h"
#include "old-abi.h"

#define PRAGMA(text)	_Pragma(#text)
#define MOST		500

typedef unsigned long long ull;

static _Atomic int runs[MOST];
static int owners[MOST];

/* Long enough in some iterations that not every loop falls back to AID-static. */
static void note(ull index)
{
	CHECK(index < MOST);
	runs[index]++;
	owners[index] = omp_get_thread_num();
	if (index % 50 < 2)
		usleep(100);
}

static void ran_once(int count, const char *where)
{
	for (int i = 0; i < MOST; i++) {
		check(runs[i] == (i < count), where, "each iteration to run once");
		runs[i] = 0;
	}
}

/* The bounds are atomic, or GCC would choose the entry point by their values. */
#define LOOP(type, from, relation, to, sign, by, kind) do {			\
	_Atomic type bounds[] = { from, to, by };				\
	type start = bounds[0], end = bounds[1], step = bounds[2];		\
	type last = 0, serial_last = 0;						\
	int count = 0, sum = 0;							\
										\
	for (type i = start; i relation end; i = i sign step, count++)		\
		serial_last = i;						\
	PRAGMA(omp parallel for schedule(kind) lastprivate(last)		\
	       reduction(default, + : sum))					\
	for (type i = start; i relation end; i = i sign step) {			\
		note((0 sign((ull)i - start)) / step);				\
		last = i;							\
		sum++;								\
	}									\
	ran_once(count, #kind " " #type " from " #from);			\
	CHECK(sum == count && (last == serial_last || !count));			\
} while (0)

#define AWKWARD_LOOPS(kind) do {						\
	LOOP(int, -200, <, 201, +, 1, kind);					\
	LOOP(int, 5, <, 5, +, 1, kind);						\
	LOOP(long, 5, >, 9, -, 1, kind);					\
	LOOP(long, 7, <, 8, +, 1000, kind);					\
	LOOP(long, 1000, >=, -3, -, 7, kind);					\
	LOOP(long, LONG_MAX - 300, <, LONG_MAX, +, 1, kind);			\
	LOOP(long, LONG_MIN + 300, >, LONG_MIN, -, 3, kind);			\
	LOOP(long, LONG_MIN / 2, <, LONG_MAX / 3, +, LONG_MAX / 99, kind);	\
	LOOP(ull, ULLONG_MAX - 400, <, ULLONG_MAX, +, 2, kind);			\
	LOOP(ull, ULLONG_MAX, >, ULLONG_MAX / 8, -, ULLONG_MAX / 333, kind);	\
	LOOP(ull, 300, >, 0, -, 1, kind);					\
} while (0)

static void awkward_bounds(void)
{
	AWKWARD_LOOPS(runtime);
	AWKWARD_LOOPS(dynamic);
	AWKWARD_LOOPS(guided);
}

static void combined_and_collapsed(void)
{
	int x, y;

#pragma omp parallel for schedule(runtime) collapse(2) lastprivate(x, y)
	for (y = 0; y < 20; y++)
		for (x = 23; x > 0; x--)
			note(y * 23 + x - 1);
	ran_once(20 * 23, __func__);
	CHECK(x == 0 && y == 20);
}

/* GCC's code for a conditional lastprivate relies on the order too. */
static void monotonic_order(void)
{
	int found = -1, linear = 0;

#pragma omp parallel
	{
		int previous = -1;

#pragma omp for schedule(monotonic : runtime) lastprivate(conditional : found) linear(linear : 2)
		for (int i = 0; i < MOST; i++) {
			CHECK(i > previous && linear == 2 * i);
			previous = i;
			linear += 2;
			note(i);
			if (i % 97 == 0)
				found = i;
		}
	}
	ran_once(MOST, __func__);
	/* clang gets the first wrong now and then, even without the preload. */
	CHECK((found == 485 || IS_LLVM) && linear == 2 * MOST);
}

static void chunk_sizes(void)
{
#pragma omp parallel for schedule(dynamic, 7)
	for (int i = 0; i < MOST; i++)
		note(i);
	ran_once(MOST, __func__);
	for (int i = 0; i < MOST; i++)
		CHECK(owners[i] == owners[i - i % 7]);

#pragma omp parallel for schedule(guided, 9)
	for (int i = 0; i < MOST; i++)
		note(i);
	ran_once(MOST, __func__);
	for (int i = 1, first = 0; i < MOST; i++) {
		if (owners[i] != owners[first]) {
			CHECK(i - first >= 9);
			first = i;
		}
	}
}

static void the_programs_own_static_schedule(int threads)
{
	omp_sched_t kind;
	int chunk;

	omp_get_schedule(&kind, &chunk);
	omp_set_schedule(omp_sched_static, 1);
#pragma omp parallel for schedule(runtime)
	for (int i = 0; i < MOST; i++)
		note(i);
	ran_once(MOST, __func__);
	for (int i = 0; i < MOST; i++)
		CHECK(owners[i] == i % threads);
	omp_set_schedule(kind, chunk);
}

/* Thread 0 enters the first loop only when another has left the last. */
static void nowait_chain(int threads)
{
	_Atomic bool through = threads == 1;

#pragma omp parallel
	{
		while (omp_get_thread_num() == 0 && !through)
			usleep(1000);
		for (int first = 0; first < MOST; first += 20) {
#pragma omp for schedule(runtime) nowait
			for (int i = first; i < first + 15; i++)
				note(i);
#pragma omp for schedule(dynamic) ordered nowait
			for (int i = first + 15; i < first + 20; i++)
				note(i);
		}
		through = true;
	}
	ran_once(MOST, __func__);
}

static void nested_loops(void)
{
#pragma omp parallel for schedule(runtime) num_threads(2)
	for (int outer = 0; outer < 5; outer++) {
#pragma omp parallel for schedule(runtime) num_threads(1 + outer % 3)
		for (int inner = 0; inner < 100; inner++)
			note(outer * 100 + inner);
	}
	ran_once(MOST, __func__);
}

static void loop_after_a_cancelled_one(void)
{
	CHECK(omp_get_cancellation());
#pragma omp parallel
	{
#pragma omp for schedule(runtime)
		for (long i = 0; i < LONG_MAX; i++) {
#pragma omp cancel for if (i >= 1000)
#pragma omp cancellation point for
		}
#pragma omp for schedule(runtime)
		for (int i = 0; i < MOST; i++)
			note(i);
	}
	ran_once(MOST, __func__);
}

#ifdef __clang__
/* Without OMP_SCHEDULE, libomp gives each thread one half. AID first has each take a sample. */
static const char *whose_chunks(void)
{
	int changes = 0;

#pragma omp parallel for schedule(runtime) num_threads(2)
	for (int i = 0; i < MOST; i++)
		note(i);
	ran_once(MOST, __func__);
	for (int i = 0; i < MOST; i++)
		changes += owners[i] != (i >= MOST / 2);
	return changes ? "AID" : "libomp";
}
#else
/* libgomp hands out one iteration at a time, or with OMP_SCHEDULE=static one half each. */
static const char *whose_chunks(void)
{
	_Atomic bool larger = false;

#pragma omp parallel num_threads(2)
	{
		long first, last;
		bool more = GOMP_loop_runtime_start(0, 50000, 1, &first, &last);

		for (; more; more = GOMP_loop_runtime_next(&first, &last))
			if (last - first > 1 && last - first != 25000)
				larger = true;
		GOMP_loop_end_nowait();
	}
	return larger ? "AID" : "libgomp";
}
#endif

int main(int argc, char **argv)
{
	CHECK(argc > 1);
	if (!strcmp(argv[1], "chunks")) {
		puts(whose_chunks());
		return 0;
	}
	CHECK(!strcmp(whose_chunks(), "AID"));
	omp_set_max_active_levels(2);
	for (int i = 1; i < argc; i++) {
		int threads = atoi(argv[i]);

		omp_set_num_threads(threads);
		awkward_bounds();
		combined_and_collapsed();
		monotonic_order();
		chunk_sizes();
		the_programs_own_static_schedule(threads);
		nowait_chain(threads);
		nested_loops();
		loop_after_a_cancelled_one();
	}
	return 0;
}
