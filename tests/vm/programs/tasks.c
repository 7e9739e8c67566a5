// SPDX-License-Identifier: GPL-2.0
/* Makes threads and processes in every way that Corral has to follow. */

#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "allowed.h"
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
		relax();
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

static void ignore(int signal)
{
}

/* Spins, and handles a signal every millisecond. */
static void interrupted(const char *unused)
{
	signal(SIGALRM, ignore);
	ualarm(1000, 1000);
	spin_forever(NULL);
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

/* Forks once, with so many page tables that a full memory cgroup holds the fork up for a long time. */
static void slow_fork(const char *unused)
{
	const size_t bytes = 4UL << 30, bytes_per_table = 2 << 20;
	char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	EXPECT(memory != MAP_FAILED);
	/* Without huge pages in the kernel this fails, and is not needed. */
	madvise(memory, bytes, MADV_NOHUGEPAGE);
	for (size_t offset = 0; offset < bytes; offset += bytes_per_table)
		memory[offset] = 1;
	await_test();
	EXPECT(fork() >= 0);
	sleep_forever(NULL);
}

static void failed_fork(const char *unused)
{
	EXPECT(!setrlimit(RLIMIT_NPROC, &(struct rlimit){}) && !setuid(65534));
	await_test();
	REFUSED(fork(), EAGAIN);
	await_test();
	sleep_forever(NULL);
}

/* Fails to get an io_uring worker, and then stays in the same system call for good. */
static void failed_worker(const char *unused)
{
	struct io_uring_params params = { .flags = IORING_SETUP_NO_SQARRAY };
	int ring = syscall(SYS_io_uring_setup, 2, &params);
	char *queue = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
	struct io_uring_sqe *entries = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring,
					    IORING_OFF_SQES);

	EXPECT(queue != MAP_FAILED && entries != MAP_FAILED);
	EXPECT(!setrlimit(RLIMIT_NPROC, &(struct rlimit){ 1, 1 }) && !setuid(65534));
	entries[0] = (struct io_uring_sqe){ .opcode = IORING_OP_NOP, .flags = IOSQE_ASYNC };
	*(unsigned int *)(queue + params.sq_off.tail) = 1;
	await_test();
	syscall(SYS_io_uring_enter, ring, 1, 2, IORING_ENTER_GETEVENTS, NULL, 0);
	EXPECT(!"one request gave two completions");
}

static pid_t newest_child;

/* Asks for the mask of the next pid until it is in use, and so often catches a child unborn. */
static void *watch_births(void *own)
{
	cpu_set_t mask;

	for (;;)
		if (!sched_getaffinity(__atomic_load_n(&newest_child, __ATOMIC_RELAXED) + 1,
				       sizeof(mask), &mask))
			EXPECT(CPU_EQUAL(&mask, (cpu_set_t *)own));
	return NULL;
}

/* Each child must show this process's mask, however early. Run it in a pid namespace of its own. */
static void births(const char *count)
{
	cpu_set_t own, mask;
	pthread_t watcher;

	EXPECT(!sched_getaffinity(0, sizeof(own), &own));
	EXPECT(!pthread_create(&watcher, NULL, watch_births, &own));
	for (int made = 0; made < atoi(count); made++) {
		pid_t child = fork();
		int status;

		if (!child)
			_exit(sched_getaffinity(0, sizeof(mask), &mask) || !CPU_EQUAL(&mask, &own));
		EXPECT(child > 0 && waitpid(child, &status, 0) == child && !status);
		__atomic_store_n(&newest_child, child, __ATOMIC_RELAXED);
	}
}

static int is_within(const cpu_set_t *limit)
{
	unsigned int allowed = allowed_cpus(gettid());

	EXPECT(allowed);
	return !(allowed & ~*(const unsigned long *)limit);
}

/* Keeps changing its own affinity. Each time it must come to rest inside the new one. */
static void repin(const char *rounds)
{
	cpu_set_t own, read_back;

	srand(1);
	for (int round = 0; round < atoi(rounds); round++) {
		CPU_ZERO(&own);
		CPU_SET(rand() % 4, &own);
		CPU_SET(rand() % 4, &own);
		EXPECT(!sched_setaffinity(0, sizeof(own), &own));
		usleep(rand() % 4000);
		EXPECT(!sched_getaffinity(0, sizeof(read_back), &read_back));
		EXPECT(CPU_EQUAL(&read_back, &own));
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
		{ "interrupted", interrupted },
		{ "late-spinners", late_spinners },
		{ "exec-in-thread", exec_in_thread },
		{ "exec-in-pinned-thread", exec_in_pinned_thread },
		{ "leaderless", leaderless },
		{ "io-uring", io_uring_thread },
		{ "clone-into", clone_into },
		{ "forker", forker },
		{ "slow-fork", slow_fork },
		{ "failed-fork", failed_fork },
		{ "failed-worker", failed_worker },
		{ "births", births },
		{ "repin", repin },
		{}
	};

	return dispatch(commands, argc, argv);
}
