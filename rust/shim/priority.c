// SPDX-License-Identifier: GPL-2.0
/* A task's scheduling settings, and those of its cgroups. */

#include <linux/string.h>
#include <uapi/linux/sched/types.h>

#include "shim.h"

/* The caller holds the task's pi_lock, as every change of these does. */
struct shim_sched_attr shim_task_sched_attr(struct task_struct *task)
{
	struct shim_sched_attr attr = {
		.policy = task->policy,
		.rt_priority = task->rt_priority,
		.slice_ns = task->se.custom_slice ? task->se.slice : 0,
		.util_min = U32_MAX,
		.util_max = U32_MAX,
		.nice = task_nice(task),
		.reset_on_fork = task->sched_reset_on_fork,
	};

#ifdef CONFIG_UCLAMP_TASK
	if (task->uclamp_req[UCLAMP_MIN].user_defined)
		attr.util_min = task->uclamp_req[UCLAMP_MIN].value;
	if (task->uclamp_req[UCLAMP_MAX].user_defined)
		attr.util_max = task->uclamp_req[UCLAMP_MAX].value;
#endif
	return attr;
}

int shim_task_set_sched_attr(struct task_struct *task, const struct shim_sched_attr *attr,
			     bool keep_policy, bool set_clamps)
{
	struct sched_attr full = {
		.sched_policy = keep_policy ? -1 : attr->policy,
		.sched_flags = (attr->reset_on_fork ? SCHED_FLAG_RESET_ON_FORK : 0) |
			       (set_clamps ? SCHED_FLAG_UTIL_CLAMP : 0),
		.sched_nice = attr->nice,
		.sched_priority = attr->rt_priority,
		.sched_runtime = attr->slice_ns,
		.sched_util_min = attr->util_min,
		.sched_util_max = attr->util_max,
	};

	return sched_setattr_nocheck(task, &full);
}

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
