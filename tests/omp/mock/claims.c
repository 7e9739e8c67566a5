// SPDX-License-Identifier: GPL-2.0
/*
 * Ends once the preload has stopped calling the program malleable. The argument
 * says why the program cannot follow its target:
 *
 *	region	it is in one long region, which has shrunk
 *	chunks	its threads are in long chunks; it is malleable again after those
 *	places	the library binds its threads, and none may park
 *	pinned	it pins a thread by itself
 */
#define _GNU_SOURCE
#include <sched.h>

#include "../check.h"
#include "device.h"

static void await_malleable(bool wanted)
{
	while (mock_header()->malleable != wanted)
		usleep(1000);
}

static void long_region(void)
{
#pragma omp parallel master
	{
		CHECK(omp_get_num_threads() < TEAM && mock_header()->malleable);
		await_malleable(false);
	}
}

static void long_chunks(void)
{
	_Atomic int arrived = 0;
	_Atomic bool was_rigid = false, is_done = false;

#pragma omp parallel for schedule(dynamic) num_threads(TEAM)
	for (int i = 0; i < 1000; i++) {
		if (i < TEAM)
			arrived++;
		if (i < TEAM && omp_get_thread_num() == 0) {
			while (arrived < TEAM)
				usleep(1000);
			mock_header()->thread_target = 1;
			await_malleable(false);
			mock_header()->thread_target = 0;
			was_rigid = true;
			await_malleable(true);
			is_done = true;
		}
		while (i < TEAM && !was_rigid)
			usleep(1000);
		if (!is_done)
			usleep(1000);
	}
}

static void pin_one_thread(void)
{
#pragma omp parallel num_threads(TEAM)
	if (omp_get_thread_num() == 1) {
		cpu_set_t one;

		CPU_ZERO(&one);
		CPU_SET(sched_getcpu(), &one);
		CHECK(!sched_setaffinity(0, sizeof(one), &one));
	}
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	if (!strcmp(argv[1], "region")) {
		long_region();
	} else if (!strcmp(argv[1], "chunks")) {
		long_chunks();
	} else if (!strcmp(argv[1], "places")) {
		await_several_threads();
		CHECK(!mock_header()->malleable);
	} else {
		threads_in_a_loop();
		CHECK(mock_header()->malleable);
		pin_one_thread();
		while (mock_header()->malleable)
			threads_in_a_loop();
	}
	return 0;
}
