// SPDX-License-Identifier: GPL-2.0
/*
 * Programs that fail or hang in a team that has shrunk. -DCASE names the one
 * to build. The others are left out, since their imports alone would protect it.
 */
#include "../check.h"

static inline void one_slot_per_thread(void)
{
	_Atomic int filled = 0;
	int slots = omp_get_max_threads();

#pragma omp parallel
	filled++;
	CHECK(filled == slots);
}

static inline void slots_through_a_pointer(void)
{
	static int (*_Atomic get_slots)(void) = omp_get_max_threads;
	_Atomic int filled = 0;

#pragma omp parallel
	filled++;
	CHECK(filled == get_slots());
}

static inline void share_found_in_the_region(void)
{
	_Atomic int done = 0;

#pragma omp parallel
	for (int i = omp_get_thread_num(); i < ITERATIONS; i += omp_get_max_threads())
		done++;
	CHECK(done == ITERATIONS);
}

static inline void meet(_Atomic int *arrived)
{
	++*arrived;
	while (*arrived < 3)
		usleep(1000);
}

static inline void combined_sections(void)
{
	_Atomic int arrived = 0;

#pragma omp parallel sections
	{
		meet(&arrived);
#pragma omp section
		meet(&arrived);
#pragma omp section
		meet(&arrived);
	}
}

static inline void inner_sections(void)
{
	static int runs;
	_Atomic int arrived = 0;

	/* The first run does not come to them. */
	runs++;
#pragma omp parallel
	if (runs > 1) {
#pragma omp sections
		{
			meet(&arrived);
#pragma omp section
			meet(&arrived);
#pragma omp section
			meet(&arrived);
		}
	}
}

int main(void)
{
	for (int run = 0; run < 3; run++)
		CASE();
	return 0;
}
