// SPDX-License-Identifier: GPL-2.0
/* Wrappers for working on a user's behalf: who they are, their memory cgroup, and a worker. */

#include <linux/cred.h>
#include <linux/memcontrol.h>
#include <linux/pid_namespace.h>
#include <linux/sched/mm.h>
#include <linux/user_namespace.h>
#include <linux/workqueue.h>

#include "shim.h"

/* Who made the task's user namespace at `level`, or -1 if it has none there. */
u32 shim_task_user_ns_owner(struct task_struct *task, int level)
{
	struct user_namespace *ns;

	guard(rcu)();
	for (ns = __task_cred(task)->user_ns; ns; ns = ns->parent)
		if (ns->level == level)
			return __kuid_val(ns->owner);
	return -1;
}

bool shim_task_in_init_pid_ns(struct task_struct *task)
{
	guard(rcu)();
	return task_active_pid_ns(task) == &init_pid_ns;
}

void shim_with_memcg_of(struct task_struct *task, void (*fn)(void *), void *data)
{
	struct mem_cgroup *memcg = NULL, *old;

#ifdef CONFIG_MEMCG
	memcg = mem_cgroup_from_css(task_get_css(task, memory_cgrp_id));
#endif
	old = set_active_memcg(memcg);
	fn(data);
	set_active_memcg(old);
	mem_cgroup_put(memcg);
}

struct shim_work {
	struct work_struct work;
	void (*fn)(void *data);
	void *data;
};

static void shim_work_fn(struct work_struct *work)
{
	struct shim_work *call = container_of(work, struct shim_work, work);

	call->fn(call->data);
}

void shim_call_in_worker(void (*fn)(void *), void *data)
{
	struct shim_work call = { .fn = fn, .data = data };

	INIT_WORK_ONSTACK(&call.work, shim_work_fn);
	queue_work(system_dfl_wq, &call.work);
	flush_work(&call.work);
	destroy_work_on_stack(&call.work);
}

struct workqueue_struct *shim_alloc_workqueue(const char *name)
{
	return alloc_workqueue("%s", WQ_UNBOUND | WQ_HIGHPRI, 0, name);
}
