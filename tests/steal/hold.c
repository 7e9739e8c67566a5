// SPDX-License-Identifier: GPL-2.0
/*
 * A job that keeps all its cores busy for as long as the file in its input exists. Meanwhile the
 * file has the ids of its threads.
 */
#define _GNU_SOURCE
#include <corral_steal.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "../vm/programs/expect.h"

static void hold(size_t begin, size_t end, void *path)
{
	int file = open(path, O_WRONLY | O_APPEND);

	dprintf(file, "%d\n", gettid());
	close(file);
	while (!access(path, F_OK))
		for (int turn = 0; turn < 200; turn++) {
			relax();
			corral_boundary();
		}
}

int corral_job(const char *input, char *output, size_t size)
{
	corral_parallel_for(0, corral_workers(), 1, hold, (void *)input);
	snprintf(output, size, "released");
	return 0;
}
