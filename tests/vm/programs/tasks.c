// SPDX-License-Identifier: GPL-2.0
/* Makes threads and processes in every way that Corral has to follow. */

#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "expect.h"

static void *sleep_forever(void *unused)
{
	for (;;)
		pause();
	return NULL;
}

static void *spin_forever(void *unused)
{
	for (;;)
		asm volatile("");
	return NULL;
}

static void start_thread(void *(*body)(void *))
{
	pthread_t thread;

	EXPECT(!pthread_create(&thread, NULL, body, NULL));
}

static void with_threads(const char *count, void *(*body)(void *))
{
	for (int started = 1; started < atoi(count); started++)
		start_thread(body);
	body(NULL);
}

static void sleepers(const char *count)
{
	with_threads(count, sleep_forever);
}

static void spinners(const char *count)
{
	with_threads(count, spin_forever);
}

/* Stops until the test has attached this process and sends SIGCONT. */
static void await_test(void)
{
	raise(SIGSTOP);
}

static void late_spinners(const char *count)
{
	await_test();
	spinners(count);
}

static void *exec_sleep(void *unused)
{
	execlp("sleep", "sleep", "1000", NULL);
	abort();
}

static void exec_in_thread(const char *unused)
{
	await_test();
	start_thread(exec_sleep);
	sleep_forever(NULL);
}

static void *pin_and_exec_sleep(void *unused)
{
	cpu_set_t own;

	CPU_ZERO(&own);
	CPU_SET(2, &own);
	CPU_SET(3, &own);
	EXPECT(!sched_setaffinity(0, sizeof(own), &own));
	return exec_sleep(NULL);
}

/* The thread that takes over the leader's pid has an affinity of its own, CPUs 2 and 3. */
static void exec_in_pinned_thread(const char *unused)
{
	start_thread(sleep_forever);
	await_test();
	start_thread(pin_and_exec_sleep);
	sleep_forever(NULL);
}

static void leaderless(const char *unused)
{
	start_thread(sleep_forever);
	pthread_exit(NULL);
}

static void io_uring_thread(const char *unused)
{
	struct io_uring_params params = { .flags = IORING_SETUP_SQPOLL };

	await_test();
	EXPECT(syscall(SYS_io_uring_setup, 1, &params) >= 0);
	sleep_forever(NULL);
}

static void clone_into(const char *cgroup)
{
	struct clone_args args = {
		.flags = CLONE_INTO_CGROUP,
		.exit_signal = SIGCHLD,
		.cgroup = open(cgroup, O_DIRECTORY),
	};

	await_test();
	EXPECT(syscall(SYS_clone3, &args, sizeof(args)) >= 0);
	sleep_forever(NULL);
}

/* Is inside fork() nearly all the time, and keeps the given number of children. */
static void forker(const char *count)
{
	for (int made = 0; made < atoi(count); made++) {
		pid_t child = fork();

		EXPECT(child >= 0);
		if (!child)
			sleep_forever(NULL);
	}
	await_test();
}

static int is_within(const cpu_set_t *limit)
{
	cpu_set_t mask, inside;

	EXPECT(!sched_getaffinity(0, sizeof(mask), &mask));
	CPU_AND(&inside, &mask, limit);
	return CPU_EQUAL(&inside, &mask);
}

/* Keeps changing its own affinity. Each time it must come to rest inside the new one. */
static void repin(const char *rounds)
{
	cpu_set_t own;

	srand(1);
	for (int round = 0; round < atoi(rounds); round++) {
		CPU_ZERO(&own);
		CPU_SET(rand() % 4, &own);
		CPU_SET(rand() % 4, &own);
		EXPECT(!sched_setaffinity(0, sizeof(own), &own));
		usleep(rand() % 4000);
		EVENTUALLY(is_within(&own));
	}
	CPU_ZERO(&own);
	CPU_SET(1, &own);
	CPU_SET(2, &own);
	EXPECT(!sched_setaffinity(0, sizeof(own), &own));
	await_test();
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "sleepers", sleepers },
		{ "spinners", spinners },
		{ "late-spinners", late_spinners },
		{ "exec-in-thread", exec_in_thread },
		{ "exec-in-pinned-thread", exec_in_pinned_thread },
		{ "leaderless", leaderless },
		{ "io-uring", io_uring_thread },
		{ "clone-into", clone_into },
		{ "forker", forker },
		{ "repin", repin },
		{}
	};

	return dispatch(commands, argc, argv);
}
