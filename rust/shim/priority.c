// SPDX-License-Identifier: GPL-2.0
/* A task's scheduling settings, and those of its cgroups. */

#include <linux/string.h>

#include "shim.h"

int shim_task_nice(struct task_struct *task)
{
	return task_nice(task);
}

unsigned long shim_task_util_avg(struct task_struct *task)
{
	return READ_ONCE(task->se.avg.util_avg);
}

unsigned long shim_task_runnable_avg(struct task_struct *task)
{
	return READ_ONCE(task->se.avg.runnable_avg);
}

/* NULL in a kernel without the CPU controller. */
struct cgroup_subsys_state *shim_task_cpu_css(struct task_struct *task)
{
#ifdef CONFIG_CGROUP_SCHED
	return task_css(task, cpu_cgrp_id);
#else
	return NULL;
#endif
}

static const struct cftype *find_file(const struct cftype *file, const char *name)
{
	for (; file && file->name[0]; file++)
		if (!strcmp(file->name, name))
			return file;
	return NULL;
}

/*
 * The number in one of the CPU controller's files, or -1 if this kernel has no such file.
 *
 * struct task_group is private to the scheduler, so this calls the file's own handler. Those of
 * cgroup v1 work on either hierarchy, and only they give the quota as a number.
 */
s64 shim_cpu_css_read(struct cgroup_subsys_state *css, const char *name)
{
	const struct cftype *file = find_file(css->ss->dfl_cftypes, name) ?:
				    find_file(css->ss->legacy_cftypes, name);

	if (file && file->read_u64)
		return file->read_u64(css, (struct cftype *)file);
	if (file && file->read_s64)
		return file->read_s64(css, (struct cftype *)file);
	return -1;
}
