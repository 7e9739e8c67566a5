// SPDX-License-Identifier: GPL-2.0
/*
 * A library for host.c. With -DBARE it imports nothing of OpenMP but the start
 * of a region. With -DCONSTRUCTOR, loading it runs another library's loop,
 * and then a region of that library in a new thread.
 */
#include <omp.h>
#include <pthread.h>

#include "scopes.h"

#if defined(BARE)
void run(void)
{
#pragma omp parallel
	report();
}
#elif defined(CONSTRUCTOR)
static _Atomic int has_begun;

static void run_orphan(void)
{
#pragma omp parallel
	{
		/* A worker must be the first to come to the loop. */
		while (omp_get_thread_num() == 0 && !has_begun)
			;
		orphan();
		has_begun = 1;
	}
}

static void *run_other(void *unused)
{
	run_static();
	return NULL;
}

static void __attribute__((constructor)) construct(void)
{
	pthread_t thread;

	run_orphan();
	pthread_create(&thread, NULL, run_other, NULL);
	pthread_join(thread, NULL);
}
#else
/* Both end in a tail call. */
void set_threads(int threads)
{
	omp_set_num_threads(threads);
}

void orphan(void)
{
#pragma omp for schedule(dynamic) nowait
	for (int i = 0; i < 10; i++)
		count();
}

void run_empty(void)
{
#pragma omp parallel num_threads(1)
	count();
}

/* These two have no entry point in common. */
void run_static(void)
{
#pragma omp parallel for schedule(static)
	for (int i = 0; i < 100; i++)
		count();
}

void run_dynamic(void)
{
#pragma omp parallel for schedule(dynamic)
	for (int i = 0; i < 100; i++)
		count();
}

void run(void)
{
#pragma omp parallel
	{
		report();
#pragma omp for schedule(static)
		for (int i = 0; i < 1000; i++)
			count();
#pragma omp for schedule(dynamic)
		for (int i = 0; i < 100; i++)
			count();
	}
	orphan();
}
#endif
