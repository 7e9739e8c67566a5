// SPDX-License-Identifier: GPL-2.0
/*
 * Runs 120 iterations on two big and two small cores of the mock. The threads
 * go in lock step by a made-up clock, on which a small core takes twice as long.
 * Prints each thread's priority, its iterations and its largest chunk.
 */
#include "../check.h"
#include "../old-abi.h"
#include "device.h"

#define COUNT	120

struct account {
	int priority;
	long iterations, largest;
};

static struct account run_loop(int thread)
{
	struct account account = { .priority = mock_slot()->big_core_priority };
	bool big = thread < 2, more = true;
	long first, last, busy_until = 0;

	mock_slot()->core_type = big ? CORRAL_CORE_BIG : CORRAL_CORE_SMALL;
	for (int turn = 0; turn < 2 * COUNT * TEAM; turn++) {
		long now = turn / TEAM;

#pragma omp barrier
		if (turn % TEAM != thread || now < busy_until || !more)
			continue;
		mock_set_clock(now);
		more = now ? GOMP_loop_runtime_next(&first, &last) :
			     GOMP_loop_runtime_start(0, COUNT, 1, &first, &last);
		if (!more)
			continue;
		busy_until = now + (last - first) * (big ? 1 : 2);
		account.iterations += last - first;
		if (last - first > account.largest)
			account.largest = last - first;
	}
	GOMP_loop_end_nowait();
	return account;
}

int main(void)
{
	struct account accounts[TEAM];

	/* So that the preload finds the clock cheap to read, however busy the host is. */
	mock_set_clock(0);
#pragma omp parallel num_threads(TEAM)
	accounts[omp_get_thread_num()] = run_loop(omp_get_thread_num());

	for (struct account *it = accounts; it < accounts + TEAM; it++)
		printf("%d %ld %ld\n", it->priority, it->iterations, it->largest);
	return 0;
}
