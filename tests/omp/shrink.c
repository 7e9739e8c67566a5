// SPDX-License-Identifier: GPL-2.0
/*
 * Prints the size of a default team before and after doing what its argument
 * names, or loading the library that it names. With -DLIBRARY it is one that
 * only has threadprivate data. Needs OMP_CANCELLATION=true.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>

#include "check.h"

#ifdef LIBRARY
int kept;
#pragma omp threadprivate(kept)
#else
#define LIBRARY_NAME	(IS_LLVM ? "libomp.so.5" : "libgomp.so.1")

/* The variables are more than fit in registers, which is how clang passes them. */
static int team_size(void)
{
	int size = 0, a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, sum = 0;

#pragma omp parallel for schedule(static) reduction(default, + : sum) firstprivate(f)
	for (int i = 0; i < ITERATIONS; i++) {
		sum += a + 10 * (b + 10 * (c + 10 * (d + 10 * (e + 10 * f))));
		if (!i)
			size = omp_get_num_threads();
	}
	CHECK(sum == ITERATIONS * 654321);
	return size;
}

static void clauses(void)
{
	_Atomic bool never = false;

#pragma omp parallel num_threads(TEAM)
	CHECK(omp_get_num_threads() == TEAM);
#pragma omp parallel if (never) num_threads(TEAM)
	CHECK(omp_get_num_threads() == 1);
}

static void nested_regions(void)
{
	omp_set_max_active_levels(2);
#pragma omp parallel
#pragma omp parallel
	CHECK(omp_get_num_threads() == TEAM);
}

static void tasks_order_and_cancellation(void)
{
	_Atomic int tasks = 0;
	int turn = 0;

#pragma omp parallel
	{
#pragma omp single
		for (int i = 0; i < ITERATIONS; i++)
#pragma omp task
			tasks++;
#pragma omp for ordered
		for (int i = 0; i < ITERATIONS; i++)
#pragma omp ordered
			CHECK(turn++ == i);
	}
#pragma omp parallel
	{
#pragma omp cancel parallel
		check(false, __func__, "the region to end");
	}
	CHECK(tasks == ITERATIONS && turn == ITERATIONS);
}

static void *exit_with_team_size(void *unused)
{
	team_size();
	_exit(team_size());
}

/* libgomp itself survives a fork only if the child starts its teams from a new thread. */
static void child_has_a_like_team(void)
{
	pid_t child = fork();
	pthread_t thread;
	int status;

	if (!child) {
		CHECK(!pthread_create(&thread, NULL, exit_with_team_size, NULL));
		pthread_join(thread, NULL);
	}
	CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == team_size());
}

int main(int argc, char **argv)
{
	int before;

	CHECK(argc == 2);
	/* A first run is whole, since it might be the one to call omp_get_max_threads(). */
	team_size();
	before = team_size();
	if (!strcmp(argv[1], "clause")) {
		clauses();
	} else if (!strcmp(argv[1], "features")) {
		nested_regions();
		tasks_order_and_cancellation();
		child_has_a_like_team();
		CHECK(dlopen("libresolv.so.2", RTLD_NOW));
	} else if (!strcmp(argv[1], "get_max_threads")) {
		CHECK(omp_get_max_threads() == TEAM);
	} else if (!strcmp(argv[1], "set_dynamic_0")) {
		omp_set_dynamic(0);
	} else if (!strcmp(argv[1], "set_num_threads")) {
		omp_set_num_threads(3);
	} else if (!strcmp(argv[1], "set_through_dlsym")) {
		void (*set)(int threads) = dlsym(dlopen(LIBRARY_NAME, RTLD_NOW), "omp_set_num_threads");

		set(3);
	} else if (strcmp(argv[1], "nothing")) {
		CHECK(dlopen(argv[1], RTLD_NOW));
	}
	printf("%d %d\n", before, team_size());
	return 0;
}
#endif
