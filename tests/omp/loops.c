// SPDX-License-Identifier: GPL-2.0
/*
 * Runs a loop through each of the library's entry points, and checks that every
 * iteration runs once in a team of the size asked for.
 *
 *	omp-loops		nothing more
 *	omp-loops parked	one thread runs each loop that can adapt
 *	omp-loops unparked	several threads run each loop
 */
#include "check.h"
#include "old-abi.h"

#define PRAGMA(text)	_Pragma(#text)

static const char *mode = "";
static struct tally tally;

/* A variable bound keeps GCC from using the entry points for long, or a combined one. */
unsigned long long wide_end = ITERATIONS;
long long_end = ITERATIONS;
static int sum, turn;

static void judge(const char *name, bool can_adapt)
{
	int threads = settle_tally(&tally, name);

	can_adapt &= !(IS_LLVM && strstr(name, "ordered(1)"));
	turn = 0;
	if (!strcmp(mode, "parked") && can_adapt)
		check(threads == 1, name, "one thread to run the loop");
	else if (*mode)
		check(threads > 1, name, "several threads to run the loop");
}

#define COMBINED(clauses) do {						\
	PRAGMA(omp parallel for clauses)				\
	for (long i = 0; i < ITERATIONS; i++)				\
		visit(&tally, i);					\
	judge("combined " #clauses, can_adapt);				\
} while (0)

#define LOOP(end, clauses, step) do {					\
	PRAGMA(omp parallel)						\
	{								\
		PRAGMA(omp for clauses)					\
		for (typeof(end) i = 0; i < end; i++) {			\
			visit(&tally, i);				\
			step;						\
		}							\
	}								\
	judge(#end " " #clauses, can_adapt);				\
} while (0)

#define ANY_ORDER	do { } while (0)

#define IN_ORDER do {							\
	PRAGMA(omp ordered)						\
	CHECK(turn++ == i);						\
} while (0)

/* GCC 14 waits forever for the iteration before an unsigned 0. */
#define DOACROSS do {							\
	if (i) {							\
		PRAGMA(omp ordered depend(sink : i - 1))		\
	}								\
	CHECK(turn++ == i);						\
	PRAGMA(omp ordered depend(source))				\
} while (0)

#define BOTH_WIDTHS(clauses, step) do {					\
	LOOP(long_end, clauses, step);					\
	LOOP(wide_end, clauses, step);					\
} while (0)

/* A task reduction makes GCC use the generic entry points of GOMP_5.0. */
#define ALL_FORMS(kind) do {						\
	COMBINED(schedule(monotonic : kind));				\
	COMBINED(schedule(nonmonotonic : kind));			\
	BOTH_WIDTHS(schedule(monotonic : kind), ANY_ORDER);		\
	BOTH_WIDTHS(schedule(nonmonotonic : kind) nowait, ANY_ORDER);	\
	BOTH_WIDTHS(schedule(kind) ordered, IN_ORDER);			\
	BOTH_WIDTHS(schedule(kind) ordered(1), DOACROSS);		\
	BOTH_WIDTHS(schedule(kind) reduction(task, + : sum), ANY_ORDER); \
} while (0)

static void runtime_forms(omp_sched_t kind, bool can_adapt)
{
	omp_set_schedule(kind, 0);
	ALL_FORMS(runtime);
	COMBINED(schedule(runtime));
	BOTH_WIDTHS(schedule(runtime), ANY_ORDER);
	BOTH_WIDTHS(schedule(nonmonotonic : runtime) reduction(task, + : sum), ANY_ORDER);
}

static void fixed_forms(bool can_adapt)
{
	ALL_FORMS(dynamic);
	ALL_FORMS(guided);
	BOTH_WIDTHS(schedule(dynamic) ordered reduction(task, + : sum), IN_ORDER);
	BOTH_WIDTHS(schedule(dynamic) ordered(1) reduction(task, + : sum), DOACROSS);
}

static void orphaned_loop(void *data)
{
#pragma omp for schedule(dynamic)
	for (long i = 0; i < ITERATIONS; i++)
		visit(data, i);
}

#ifndef __clang__
static void take_chunks(void *data)
{
	long first, last;

	/* This one follows whatever schedule the loop has. */
	while (GOMP_loop_runtime_next(&first, &last))
		while (first < last)
			visit(data, first++);
	GOMP_loop_end_nowait();
}

static void take_sections(void *data)
{
	for (unsigned int section; (section = GOMP_sections_next());)
		visit(data, section - 1);
	GOMP_loop_end_nowait();
}

static void finish_split(body_fn *body, const char *name, bool can_adapt)
{
	body(&tally);
	GOMP_parallel_end();
	judge(name, can_adapt);
}

static void old_forms(void)
{
	omp_set_schedule(omp_sched_dynamic, 1);
	GOMP_parallel_start(orphaned_loop, &tally, 0);
	finish_split(orphaned_loop, "split region", true);
	GOMP_parallel_loop_dynamic_start(take_chunks, &tally, 0, 0, ITERATIONS, 1, 1);
	finish_split(take_chunks, "split dynamic", true);
	GOMP_parallel_loop_guided_start(take_chunks, &tally, 0, 0, ITERATIONS, 1, 1);
	finish_split(take_chunks, "split guided", true);
	GOMP_parallel_loop_runtime_start(take_chunks, &tally, 0, 0, ITERATIONS, 1);
	finish_split(take_chunks, "split runtime", true);
	GOMP_parallel_loop_static_start(take_chunks, &tally, 0, 0, ITERATIONS, 1, 1);
	finish_split(take_chunks, "split static", false);
	GOMP_parallel_sections_start(take_sections, &tally, 0, ITERATIONS);
	finish_split(take_sections, "split sections", false);
	GOMP_parallel_loop_static(take_chunks, &tally, 0, 0, ITERATIONS, 1, 1, 0);
	judge("combined static", false);
}
#endif

static void other_regions(void)
{
	int total = 0;

#pragma omp parallel reduction(task, max : total)
	{
#pragma omp task in_reduction(max : total)
		total = TEAM;
		orphaned_loop(&tally);
	}
	judge("region with a task reduction", true);
	CHECK(total == TEAM);

#pragma omp parallel sections
	{
		total++;
	}
	CHECK(total == TEAM + 1);
}

int main(int argc, char **argv)
{
	if (argc > 1)
		mode = argv[1];
	omp_set_num_threads(TEAM);
	if (!strcmp(mode, "parked"))
		await_target_of_one();

	fixed_forms(true);
	runtime_forms(omp_sched_static, false);
	runtime_forms(omp_sched_guided | omp_sched_monotonic, true);
	runtime_forms(omp_sched_auto, false);
#ifndef __clang__
	old_forms();
#endif
	other_regions();
	return 0;
}
