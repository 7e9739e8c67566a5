// SPDX-License-Identifier: GPL-2.0
/*
 * The C API of the work-stealing runtime. With no argument it checks that once. Otherwise it
 * goes on for good:
 *
 *	wide		in parallel
 *	narrow		with one task at a time
 *	restless	with both in turn, and with changing demands and limits
 *	WORK PERIOD LONGEST	with that demand in ms, and prints each answer
 */
#define _GNU_SOURCE
#include <corral.h>
#include <corral_steal.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>

#include "../vm/programs/expect.h"

#define MS	1000000L
#define ITEMS	100000
#define TURNS	1000

static void count_leaves(void *argument)
{
	long *leaves = argument, parts[3] = { *leaves / 3, *leaves / 3 };
	struct corral_frame frame = CORRAL_FRAME_INIT;

	if (*leaves < 3)
		return;
	parts[2] = *leaves - 2 * parts[0];
	*leaves = 0;
	corral_spawn(&frame, count_leaves, &parts[0]);
	corral_join(count_leaves, &parts[1], count_leaves, &parts[2]);
	corral_sync(&frame);
	*leaves = parts[0] + parts[1] + parts[2];
}

static void mark(size_t begin, size_t end, void *marks)
{
	EXPECT(begin < end && end - begin <= 7);
	while (begin < end)
		((char *)marks)[begin++]++;
}

static void triple(void *number)
{
	*(long *)number *= 3;
}

static void check_once(void)
{
	struct corral_frame frame = CORRAL_FRAME_INIT;
	static char marks[ITEMS];
	long leaves = ITEMS;

	count_leaves(&leaves);
	for (int round = 0; round < 2; round++) {
		corral_spawn(&frame, triple, &leaves);
		corral_sync(&frame);
	}
	corral_sync(&frame);
	EXPECT(leaves == 9 * ITEMS);

	memset(marks, 0, ITEMS);
	corral_parallel_for(5, ITEMS, 7, mark, marks);
	corral_parallel_for(3, 3, 7, mark, marks);
	corral_parallel_for(4, 1, 7, mark, marks);
	for (int index = 0; index < ITEMS; index++)
		EXPECT(marks[index] == (index >= 5));
}

static void spin(size_t begin, size_t end, void *turns)
{
	for (long turn = 0; turn < (long)turns; turn++) {
		relax();
		corral_boundary();
	}
}

static void be_restless(void)
{
	for (unsigned int round = 0;; round++) {
		struct corral *corral = corral_open(1);
		int slot = corral_claim_slot(corral);

		corral_set_flexible_deadline(corral, round % 7 * MS, 0, 2 * MS, round % 5 * MS, 1);
		corral_set_cache_ways_limit(corral, slot, round % 3);
		corral_set_bandwidth_limit(corral, slot, round % 2 * 500);
		check_once();
		usleep(300000);
		corral_close(corral);
	}
}

static void *print_answers(void *corral)
{
	do
		dprintf(1, "%ld\n", (long)corral_deadline_answer(corral));
	while (corral_wait(corral, -1) >= 0);
	return NULL;
}

int main(int argc, char **argv)
{
	int status;

	if (argc == 2 && !strcmp(argv[1], "restless"))
		be_restless();
	if (argc == 4) {
		struct corral *corral = corral_open(0);
		pthread_t thread;

		corral_set_flexible_deadline(corral, atol(argv[1]) * MS, 0, atol(argv[2]) * MS,
					     atol(argv[3]) * MS, 0);
		EXPECT(!pthread_create(&thread, NULL, print_answers, corral));
	}
	while (argc > 1)
		corral_parallel_for(0, strcmp(argv[1], "narrow") ? ITEMS : 1, 1, spin, (void *)TURNS);

	check_once();
	/* A child has none of its parent's workers. */
	if (!fork()) {
		check_once();
		_exit(0);
	}
	EXPECT(wait(&status) > 0 && !status);
	printf("%zu\n", corral_workers());
	return 0;
}
