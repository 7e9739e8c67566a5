/* SPDX-License-Identifier: GPL-2.0 */
/* Where a task may really run. sched_getaffinity() gives its own mask instead. */
#ifndef ALLOWED_H
#define ALLOWED_H

#include <stdio.h>
#include <sys/types.h>

/* The mask of a task in a guest of at most 32 CPUs, or 0 if the task is gone. */
static inline unsigned int allowed_cpus(pid_t tid)
{
	unsigned int mask = 0;
	char line[256];
	FILE *status;

	snprintf(line, sizeof(line), "/proc/%d/status", tid);
	status = fopen(line, "re");
	if (!status)
		return 0;
	while (fgets(line, sizeof(line), status) && sscanf(line, "Cpus_allowed: %x", &mask) != 1)
		;
	fclose(status);
	return mask;
}

#endif
