// SPDX-License-Identifier: GPL-2.0
/* Wrappers for reading where a task's memory may be, and whether NUMA balancing is on. */

#include <linux/file.h>
#include <linux/fs.h>
#include <linux/mempolicy.h>
#include <linux/mm.h>
#include <linux/sched/sysctl.h>
#include <linux/sched/task.h>

#include "shim.h"

static int __maybe_unused only_node(const nodemask_t *nodes)
{
	return nodes_weight(*nodes) == 1 ? first_node(*nodes) : NUMA_NO_NODE;
}

struct shim_task_memory shim_task_memory(struct task_struct *task)
{
	struct shim_task_memory memory = {
		.bound_node = NUMA_NO_NODE,
		.preferred_node = NUMA_NO_NODE,
	};

	/* The lock keeps the task's mm, mempolicy and mems_allowed. */
	task_lock(task);
	if (task->mm) {
		memory.pages = get_mm_rss(task->mm);
#ifdef CONFIG_HUGETLB_PAGE
		memory.hugetlb_pages = atomic_long_read(&task->mm->hugetlb_usage);
#endif
	}
#ifdef CONFIG_NUMA
	if (task->mempolicy) {
		memory.has_policy = true;
		memory.bound_node = only_node(&task->mempolicy->nodes);
	}
#endif
#ifdef CONFIG_CPUSETS
	if (!nodes_subset(node_states[N_MEMORY], task->mems_allowed)) {
		memory.has_cpuset = true;
		if (memory.bound_node == NUMA_NO_NODE)
			memory.bound_node = only_node(&task->mems_allowed);
	}
#endif
	task_unlock(task);
#ifdef CONFIG_NUMA_BALANCING
	memory.preferred_node = READ_ONCE(task->numa_preferred_nid);
#endif
	return memory;
}

/* The mode is not exported, so this opens its sysctl. */
void *shim_numa_balancing_open(void)
{
	return shim_proc_open("sys/kernel/numa_balancing");
}

/* Returns 1 if pages follow their tasks, 0 if not, or an error. Memory tiering alone is 0. */
int shim_numa_balancing_read(void *file)
{
	loff_t position = 0;
	char text[8] = "";
	int mode, error;

	error = kernel_read(file, text, sizeof(text) - 1, &position);
	if (error >= 0)
		error = kstrtoint(text, 10, &mode);
	return error ?: !!(mode & NUMA_BALANCING_NORMAL);
}

void shim_numa_balancing_close(void *file)
{
	fput(file);
}
