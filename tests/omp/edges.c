// SPDX-License-Identifier: GPL-2.0
/*
 * Programs that parking could hang or harm. On libgomp it needs
 * OMP_CANCELLATION=true.
 * With the argument "parked", they start once the target is 1. Those that
 * libomp fails even without the preload are left out there.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>

#include "check.h"

static bool parked;
static struct tally tally;

/* Checks how many threads have run a loop that began at that time. */
#define CHECK_PARKED(threads, start)	CHECK((threads) == 1 || !parked || may_have_stalled(start))

static void nested_regions(void)
{
	omp_set_max_active_levels(2);
#pragma omp parallel for schedule(dynamic)
	for (int i = 0; i < 3; i++)
		threads_in_a_loop();
}

static void *run_a_team(void *unused)
{
	if (parked)
		await_target_of_one();
	threads_in_a_loop();
	return NULL;
}

static void teams_side_by_side(void)
{
	pthread_t other;

	CHECK(!pthread_create(&other, NULL, run_a_team, NULL));
	run_a_team(NULL);
	CHECK(!pthread_join(other, NULL));
}

/* Only a cancellation ends the first loop, and parking goes on in the second. */
static void cancelled_loop(void)
{
	double start = omp_get_wtime();

	CHECK(omp_get_cancellation());
#pragma omp parallel
	{
#pragma omp for schedule(dynamic)
		for (long i = 0; i < 1L << 60; i++) {
			usleep(1000);
#pragma omp cancel for if (i == ITERATIONS)
#pragma omp cancellation point for
		}
#pragma omp for schedule(dynamic)
		for (int i = 0; i < ITERATIONS; i++)
			visit(&tally, i);
	}
	CHECK_PARKED(settle_tally(&tally, __func__), start);
}

static void cancelled_region(void)
{
#pragma omp parallel
	{
#pragma omp cancel parallel if (omp_get_thread_num() == 1)
#pragma omp for schedule(dynamic)
		for (int i = 0; i < ITERATIONS; i++)
			usleep(1000);
		check(false, __func__, "no thread to pass the barrier");
	}
}

/* GCC puts a barrier between the start of this region and its first chunk. */
static void barrier_before_the_first_chunk(void)
{
	int last = -1;

#pragma omp parallel for schedule(dynamic) firstprivate(last) lastprivate(last)
	for (int i = 0; i < ITERATIONS; i++) {
		visit(&tally, i);
		last = i;
	}
	settle_tally(&tally, __func__);
	CHECK(last == ITERATIONS - 1);
}

/* The thread that comes first starts with the end of the loop, if the library steals work. */
static void lastprivate_with_latecomers(void)
{
	int last = -1;

#pragma omp parallel
	{
		usleep(omp_get_thread_num() == TEAM - 1 ? 0 : 50000);
#pragma omp for schedule(dynamic) lastprivate(last)
		for (int i = 0; i < ITERATIONS; i++)
			last = i;
	}
	CHECK(last == ITERATIONS - 1);
}

static void many_short_loops(void)
{
	_Atomic long sum = 0;

#pragma omp parallel
	for (int round = 0; round < 100; round++) {
#pragma omp for schedule(dynamic, 3) nowait
		for (int i = 100; i > 0; i--)
			sum += i;
#pragma omp for schedule(guided)
		for (int i = 0; i < round % 2; i++)
			sum++;
	}
	CHECK(sum == 100 * 5050 + 50);
}

/* The others need a lock that the latecomer holds until it is through the loop. */
static void parked_thread_holds_a_lock(void)
{
	_Atomic bool started = false;
	omp_lock_t lock;

	omp_init_lock(&lock);
#pragma omp parallel
	{
		bool holder = omp_get_thread_num() == 1;

		if (holder)
			omp_set_lock(&lock);
#pragma omp barrier
		while (holder && !started)
			usleep(1000);
#pragma omp for schedule(dynamic) nowait
		for (int i = 0; i < ITERATIONS; i++) {
			started = true;
			if (!holder) {
				omp_set_lock(&lock);
				omp_unset_lock(&lock);
			}
			visit(&tally, i);
		}
		if (holder)
			omp_unset_lock(&lock);
	}
	settle_tally(&tally, __func__);
}

/* The loop outlasts a parked thread's sleep, which ends with ETIMEDOUT. */
static void errno_survives(void)
{
#pragma omp parallel
	{
		errno = EDOM;
#pragma omp for schedule(dynamic) nowait
		for (int i = 0; i < ITERATIONS; i++)
			usleep(15000);
		CHECK(errno == EDOM);
	}
}

#pragma omp declare target
static int count_to_three(void)
{
	int count = 0;

#pragma omp for schedule(dynamic)
	for (int i = 0; i < 3; i++)
		count++;
	return count;
}

#pragma omp end declare target

/* The inner loop belongs to no team, so its end is not the end of the outer one. */
static void target_region_on_the_host(void)
{
	double start = omp_get_wtime();

#pragma omp parallel for schedule(dynamic)
	for (int i = 0; i < ITERATIONS; i++) {
		int count;

#pragma omp target map(from : count)
		count = count_to_three();
		CHECK(count == 3);
		visit(&tally, i);
	}
	CHECK_PARKED(settle_tally(&tally, __func__), start);
}

static void expect_success(pid_t child)
{
	int status;

	CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* libgomp itself survives a fork only if the child starts its teams from a new thread. */
static void child_runs_its_own_team(void)
{
	pid_t child = fork();
	pthread_t thread;

	if (!child) {
		CHECK(!pthread_create(&thread, NULL, run_a_team, NULL));
		_exit(pthread_join(thread, NULL));
	}
	expect_success(child);
}

/* The child asks for more chunks, with no page and none of its team. */
static void fork_within_a_loop(pid_t (*fork_by)(void))
{
	pid_t parent = getpid();

#pragma omp parallel
	{
#pragma omp for schedule(dynamic) nowait
		for (int i = 0; i < ITERATIONS; i++) {
			pid_t child = i == 2 ? fork_by() : 0;

			if (child)
				expect_success(child);
			visit(&tally, i);
		}
		if (getpid() != parent)
			_exit(0);
	}
	settle_tally(&tally, __func__);
}

/* Every descriptor is replaced by a pipe, whose contents must still be there afterwards. */
static void descriptors_are_taken_over(void)
{
	static const char message[] = "not for the preload";
	char received[sizeof(message)];
	int ends[2];

	/* A short loop may share its entry in the preload's history with the one below. */
	if (parked)
		await_target_of_one();
	closefrom(3);
	CHECK(!pipe2(ends, O_NONBLOCK));
	CHECK(write(ends[1], message, sizeof(message)) == sizeof(message));
	for (int fd = ends[1] + 1; fd < 300; fd++)
		CHECK(dup2(ends[0], fd) == fd);
	for (int round = 0; round < 5; round++) {
		double start = omp_get_wtime();

		CHECK_PARKED(threads_in_a_loop(), start);
	}
	CHECK(read(ends[0], received, sizeof(received)) == sizeof(message));

	pid_t child = fork();

	for (int fd = 3; fd < 300; fd++)
		CHECK(fcntl(fd, F_GETFD) == 0);
	if (!child)
		_exit(0);
	expect_success(child);
}

int main(int argc, char **argv)
{
	parked = argc > 1 && !strcmp(argv[1], "parked");
	omp_set_num_threads(TEAM);
	if (parked)
		await_target_of_one();

	nested_regions();
	teams_side_by_side();
	barrier_before_the_first_chunk();
	lastprivate_with_latecomers();
	parked_thread_holds_a_lock();
	errno_survives();
	child_runs_its_own_team();
	if (!IS_LLVM) {
		cancelled_loop();
		target_region_on_the_host();
		fork_within_a_loop(fork);
	}
	fork_within_a_loop(_Fork);
	descriptors_are_taken_over();
	if (omp_get_cancellation())
		cancelled_region();
	many_short_loops();

	/* The process ends only if no thread of the preload stays behind. */
	if (!IS_LLVM)
		pthread_exit(NULL);
	return 0;
}
