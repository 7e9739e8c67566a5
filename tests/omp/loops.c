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
#define MAX_REPEATS	100

static const char *mode = "";
static struct tally tally;

/* A variable bound keeps GCC from using the entry points for long, or a combined one. */
unsigned long long wide_end = ITERATIONS;
long long_end = ITERATIONS;
static int sum, turn;

/*
 * Returns false if the loop must run again, because the host's load may have decided the outcome:
 * it has held the loop up, or kept the other threads away until the end.
 */
static bool judge(const char *name, bool can_adapt, double start)
{
	int threads = settle_tally(&tally, name);
	bool must_park = !strcmp(mode, "parked") && can_adapt;
	static int repeats;

	must_park &= !(IS_LLVM && strstr(name, "ordered(1)"));
	turn = 0;
	if (!*mode || (threads == 1) == must_park) {
		repeats = 0;
		return true;
	}
	repeats++;
	if (must_park)
		check(may_have_stalled(start) && repeats < MAX_REPEATS, name,
		      "one thread to run the loop");
	else
		check(repeats < MAX_REPEATS, name, "several threads to run the loop");
	return false;
}

/* Heads the statement that runs a loop. */
#define JUDGED(name, can_adapt)						\
	for (double start = omp_get_wtime(); start >= 0;		\
	     start = judge(name, can_adapt, start) ? -1 : omp_get_wtime())

#define COMBINED(clauses) do {						\
	JUDGED("combined " #clauses, can_adapt) {			\
		PRAGMA(omp parallel for clauses)			\
		for (long i = 0; i < ITERATIONS; i++)			\
			visit(&tally, i);				\
	}								\
} while (0)

#define LOOP(end, clauses, step) do {					\
	JUDGED(#end " " #clauses, can_adapt) {				\
		PRAGMA(omp parallel)					\
		PRAGMA(omp for clauses)					\
		for (typeof(end) i = 0; i < end; i++) {			\
			visit(&tally, i);				\
			step;						\
		}							\
	}								\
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

/* A region that the caller starts, takes part in and ends, as code from before GCC 4.9 does. */
#define SPLIT(name, can_adapt, entry, body, ...) do {			\
	JUDGED("split " name, can_adapt) {				\
		entry(body, &tally, __VA_ARGS__);			\
		body(&tally);						\
		GOMP_parallel_end();					\
	}								\
} while (0)

static void old_forms(void)
{
	const long end = ITERATIONS;

	omp_set_schedule(omp_sched_dynamic, 1);
	SPLIT("region", true, GOMP_parallel_start, orphaned_loop, 0);
	SPLIT("dynamic", true, GOMP_parallel_loop_dynamic_start, take_chunks, 0, 0, end, 1, 1);
	SPLIT("guided", true, GOMP_parallel_loop_guided_start, take_chunks, 0, 0, end, 1, 1);
	SPLIT("runtime", true, GOMP_parallel_loop_runtime_start, take_chunks, 0, 0, end, 1);
	SPLIT("static", false, GOMP_parallel_loop_static_start, take_chunks, 0, 0, end, 1, 1);
	SPLIT("sections", false, GOMP_parallel_sections_start, take_sections, 0, end);
	JUDGED("combined static", false) {
		GOMP_parallel_loop_static(take_chunks, &tally, 0, 0, end, 1, 1, 0);
	}
}
#endif

static void other_regions(void)
{
	int total = 0;

	JUDGED("region with a task reduction", true) {
#pragma omp parallel reduction(task, max : total)
		{
#pragma omp task in_reduction(max : total)
			total = TEAM;
			orphaned_loop(&tally);
		}
	}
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
