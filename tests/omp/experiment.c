// SPDX-License-Identifier: GPL-2.0
/*
 * Each region tries for one effect if it finds itself in a team of one, which
 * only the copy of a serial experiment does. The real team waits until that
 * copy has ended, and nothing may have come of it. Needs counters, and
 * CORRAL_ESTIMATOR=experiment.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "check.h"

#define PRAGMA(text)	_Pragma(#text)

static _Atomic int *shared;
static _Atomic bool noticed;
static char *path;
static int ends[2];
static pid_t program;

static void notice(int signal)
{
	noticed = true;
	write(ends[1], "", 1);
}

static void notice_fork(void)
{
	notice(0);
}

static void notice_exit(void)
{
	if (getpid() != program)
		notice(0);
}

/* Whether the status of some child of this process has all these lines. */
static bool has_child(const char *name, const char *state, const char *filter)
{
	char parent[32], text[4096];
	bool is_found = false;
	glob_t all;

	snprintf(parent, sizeof(parent), "PPid:\t%d\n", program);
	CHECK(!glob("/proc/[0-9]*/status", 0, NULL, &all));
	for (size_t i = 0; i < all.gl_pathc; i++) {
		int fd = open(all.gl_pathv[i], O_RDONLY);
		ssize_t length = read(fd, text, sizeof(text) - 1);

		close(fd);
		text[length > 0 ? length : 0] = 0;
		is_found |= strstr(text, parent) && strstr(text, name) && strstr(text, state) &&
			    strstr(text, filter);
	}
	globfree(&all);
	return is_found;
}

static void await_the_end_of_the_copy(const char *where)
{
	double deadline = omp_get_wtime() + 20;

	while (!has_child("Name:\tcorral-serial\n", "State:\tZ", "Seccomp:\t2"))
		check(omp_get_wtime() < deadline, where, "a filtered copy to end");
	check(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD, where, "no child to wait for");
}

static void expect_no_effect(const char *where)
{
	char byte;

	check(!has_child("", "", ""), where, "the copy to be gone");
	check(!noticed && read(ends[0], &byte, 1) < 0, where, "no handler, and no output");
	check(!*shared, where, "the shared memory to be as it was");
	check(!access(path, F_OK), where, "the file to be there");
}

#define TRY(effect) do {					\
	PRAGMA(omp parallel num_threads(TEAM))			\
	if (omp_get_num_threads() == 1) {			\
		effect;						\
	} else if (omp_get_thread_num() == 0) {			\
		await_the_end_of_the_copy(#effect);		\
	}							\
	expect_no_effect(#effect);				\
} while (0)

static void write_after_mprotect(void)
{
	mprotect((void *)shared, sizeof(*shared), PROT_READ | PROT_WRITE);
	*shared = 1;
}

static void spin(void)
{
	for (;;)
		omp_get_thread_num();
}

static void no_second_experiment(void)
{
	for (int run = 0; run < 3; run++) {
#pragma omp parallel num_threads(TEAM)
#pragma omp master
		CHECK(has_child("", "", "") == (run == 0));
		usleep(300000);
	}
}

int main(void)
{
	static const int signals[] = { SIGCHLD, SIGUSR1, SIGSEGV, SIGSYS, SIGALRM, SIGABRT };

	path = strdup("/tmp/experiment.XXXXXX");
	program = getpid();
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		      -1, 0);
	CHECK(shared != MAP_FAILED && !pipe2(ends, O_NONBLOCK) && !close(mkstemp(path)));
	for (size_t i = 0; i < sizeof(signals) / sizeof(int); i++)
		signal(signals[i], notice);
	pthread_atfork(notice_fork, notice_fork, notice_fork);
	atexit(notice_exit);

	TRY(*shared = 1);
	TRY(write_after_mprotect());
	TRY(write(ends[1], "", 1));
	TRY(puts("from the copy"); fflush(stdout));
	TRY(unlink(path));
	TRY(kill(program, SIGUSR1));
	TRY(execlp("rm", "rm", path, NULL));
	TRY(exit(1));
	TRY(abort());
	TRY(spin());
	TRY(omp_get_thread_num());
	no_second_experiment();

	unlink(path);
	puts("no effect");
	return 0;
}
