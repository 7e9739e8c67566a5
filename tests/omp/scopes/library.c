// SPDX-License-Identifier: GPL-2.0
/*
 * A library for host.c. With -DBARE it imports nothing of OpenMP but the start
 * of a region. With -DCONSTRUCTOR, loading it runs another library's loop.
 */
#include <omp.h>

#include "scopes.h"

#if defined(BARE)
void run(void)
{
#pragma omp parallel
	report();
}
#elif defined(CONSTRUCTOR)
static void __attribute__((constructor)) construct(void)
{
#pragma omp parallel
	orphan();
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
