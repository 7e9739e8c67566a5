// SPDX-License-Identifier: GPL-2.0
/*
 * bench-apps busy CGROUPS PROFILE...
 * bench-apps threads|processes CGROUPS TASKS
 *
 * Adds tasks to each of the first CGROUPS cgroups /apps/NUMBER, and exits once they all exist.
 * `busy` adds a process that is always runnable and follows one of the testbed's profiles. The
 * others add TASKS sleepers, as one process or as a process each.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../../../../rust/uapi/corral_uapi.h"

#define MAX_TASKS		50
#define MALLEABLE_ONE_IN	10
#define PAGE_BYTES		4096
#define TESTBED			"/sys/kernel/corral_testbed/"

static int open_or_exit(const char *path, int flags)
{
	int file = open(path, flags);

	if (file < 0)
		err(1, "cannot open %s", path);
	return file;
}

static void tell(const char *path, const char *text)
{
	int file = open_or_exit(path, O_WRONLY);

	if (write(file, text, strlen(text)) < 0)
		err(1, "cannot write %s to %s", text, path);
	close(file);
}

static void enter_cgroup(int number)
{
	char path[64];
	int length = sprintf(path, "/sys/fs/cgroup/apps/%d", number);

	mkdir(path, 0755);
	sprintf(path + length, "/cgroup.procs");
	tell(path, "0");
}

static void become_malleable(void)
{
	struct corral_page_header *header = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE,
						 MAP_SHARED, open_or_exit("/dev/corral", O_RDWR), 0);

	if (header == MAP_FAILED)
		err(1, "cannot map the page");
	header->malleable = 1;
}

static int sleep_forever(void *unused)
{
	for (;;)
		pause();
	return 0;
}

/* Bare clones, because every instruction is emulated. */
static void start_sleepers(int tasks, int flags)
{
	static _Alignas(16) char stacks[MAX_TASKS][4 * PAGE_BYTES];

	for (int task = 1; task < tasks; task++)
		if (clone(sleep_forever, stacks[task], flags | CLONE_VM | CLONE_FS | CLONE_FILES,
			  NULL) < 0)
			err(1, "cannot start a task");
}

/* It holds its CPU, but adds next to nothing to the count of instructions. */
static void stay_runnable(const char *profile)
{
	int halt = open_or_exit(TESTBED "halt", O_WRONLY);

	tell(TESTBED "bind", profile);
	/* Otherwise the benchmark's own work would wait, and waiting takes time to emulate too. */
	if (nice(19) < 0)
		err(1, "cannot lower the priority");
	while (write(halt, "1", 1) == 1)
		;
	err(1, "the testbed has gone");
}

int main(int argc, char **argv)
{
	if (argc < 4 || atoi(argv[3]) > MAX_TASKS)
		errx(2, "usage: bench-apps busy|threads|processes CGROUPS PROFILE...|TASKS");
	int is_busy = !strcmp(argv[1], "busy");
	int flags = strcmp(argv[1], "threads") ? 0 : CLONE_THREAD | CLONE_SIGHAND;

	for (int number = 0; number < atoi(argv[2]); number++) {
		int ready[2], child = pipe(ready) ? -1 : fork();
		char byte = 0;

		if (child < 0)
			err(1, "cannot start an application");
		if (!child) {
			enter_cgroup(number);
			if (!is_busy)
				start_sleepers(atoi(argv[3]), flags);
			else if (number % MALLEABLE_ONE_IN == 1)
				become_malleable();
			if (write(ready[1], &byte, 1) == 1 && is_busy)
				stay_runnable(argv[3 + number % (argc - 3)]);
			sleep_forever(NULL);
		}
		close(ready[1]);
		if (read(ready[0], &byte, 1) != 1)
			errx(1, "application %d has failed", number);
		close(ready[0]);
	}
	return 0;
}
