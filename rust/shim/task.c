// SPDX-License-Identifier: GPL-2.0
/* Wrappers for the macros and inline functions on tasks and cgroups. */

#include <linux/freezer.h>
#include <linux/pid.h>
#include <linux/pid_namespace.h>
#include <linux/sched/rt.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/uaccess.h>

#include <asm/irq_regs.h>

#include "shim.h"

struct task_struct *shim_task_by_vpid(pid_t pid)
{
	return pid_task(find_vpid(pid), PIDTYPE_PID);
}

/* Sets *pid to the first pid in use from there on, or to 0. Its task may be NULL. */
struct task_struct *shim_task_at_or_after(int *pid)
{
	struct pid *found = find_ge_pid(*pid, &init_pid_ns);

	*pid = pid_nr(found);
	return pid_task(found, PIDTYPE_PID);
}

struct task_struct *shim_first_thread(struct task_struct *task)
{
	return list_first_or_null_rcu(&task->signal->thread_head, struct task_struct, thread_node);
}

struct task_struct *shim_next_thread(struct task_struct *thread)
{
	return __next_thread(thread);
}

unsigned int shim_task_flags(struct task_struct *task)
{
	return READ_ONCE(task->flags);
}

unsigned int shim_task_state(struct task_struct *task)
{
	return READ_ONCE(task->__state);
}

bool shim_task_queued(struct task_struct *task)
{
	return task_is_runnable(task);
}

bool shim_task_stopped(struct task_struct *task)
{
	/* The flag is a bit field, and the answer may be stale in any case. */
	return task_is_stopped(task) || data_race(cgroup_task_frozen(task));
}

bool shim_task_must_halt(struct task_struct *task)
{
	return fatal_signal_pending(task) || freezing(task) ||
	       READ_ONCE(task->jobctl) & (JOBCTL_PENDING_MASK | JOBCTL_TRAP_FREEZE);
}

bool shim_task_leaves_program(struct task_struct *task)
{
	return READ_ONCE(task->flags) & (PF_POSTCOREDUMP | PF_EXITING) || task->in_execve;
}

bool shim_task_runs_real_time(struct task_struct *task)
{
	/* The priority can change at any time, so a stale one is as good. */
	return data_race(rt_or_dl_task(task));
}

unsigned int shim_task_policy(struct task_struct *task)
{
	return READ_ONCE(task->policy);
}

bool shim_task_yields(struct task_struct *task)
{
	return is_idle_task(task) || READ_ONCE(task->policy) == SCHED_IDLE || task_nice(task) > 0;
}

u64 shim_task_fork_marker(struct task_struct *task)
{
	struct pt_regs *regs;

	/* A task takes this lock to become dead, and keeps its stack until then. */
	guard(raw_spinlock_irqsave)(&task->pi_lock);
	if (READ_ONCE(task->__state) == TASK_DEAD)
		return 0;
	/* io_uring's threads make no system calls, but sleep interruptibly only between forks. */
	if (READ_ONCE(task->flags) & PF_USER_WORKER)
		return READ_ONCE(task->__state) == TASK_INTERRUPTIBLE;
	/* The number of the system call, and its result, which is -ENOSYS until it returns. */
	regs = task_pt_regs(task);
	return READ_ONCE(regs->orig_ax) << 32 | (u32)READ_ONCE(regs->ax);
}

unsigned int shim_task_cpu(struct task_struct *task)
{
	return task_cpu(task);
}

u64 shim_task_run_delay(struct task_struct *task)
{
#ifdef CONFIG_SCHED_INFO
	return READ_ONCE(task->sched_info.run_delay);
#else
	return 0;
#endif
}

u64 shim_task_sleeps(struct task_struct *task)
{
	return READ_ONCE(task->nvcsw);
}

u64 shim_task_preemptions(struct task_struct *task)
{
	return READ_ONCE(task->nivcsw);
}

/* Reads the bytes on both sides of the user's instruction that this interrupt has stopped at. */
bool shim_interrupted_user_code(u8 *code, size_t size)
{
	struct pt_regs *regs = in_hardirq() ? get_irq_regs() : NULL;

	return regs && user_mode(regs) &&
	       !copy_from_user_nofault(code, (void __user *)(regs->ip - size / 2), size);
}

bool shim_task_on_cpu(struct task_struct *task)
{
	return READ_ONCE(task->on_cpu);
}

bool shim_task_migration_disabled(struct task_struct *task)
{
	return READ_ONCE(task->migration_disabled);
}

u64 shim_task_exec_id(struct task_struct *task)
{
	return READ_ONCE(task->self_exec_id);
}

void shim_task_comm(struct task_struct *task, char *name)
{
	strscpy_pad(name, task->comm, TASK_COMM_LEN);
}

struct cgroup *shim_task_cgroup(struct task_struct *task)
{
	return task_dfl_cgroup(task);
}

int shim_cgroup_path(struct cgroup *cgroup, char *path, size_t size)
{
	return cgroup_path(cgroup, path, size);
}

struct cgroup *shim_cgroup_ancestor(struct cgroup *cgroup, int level)
{
	return cgroup_ancestor(cgroup, level);
}

u64 shim_cgroup_id(struct cgroup *cgroup)
{
	return cgroup_id(cgroup);
}

u64 shim_populated_cgroup_id(const char *path)
{
	struct cgroup *cgroup = cgroup_get_from_path(path);
	u64 id;

	if (IS_ERR(cgroup))
		return 0;
	id = cgroup_is_populated(cgroup) ? cgroup_id(cgroup) : 0;
	cgroup_put(cgroup);
	return id;
}

void shim_pi_lock(struct task_struct *task)
{
	shim_raw_spin_lock(&task->pi_lock);
}

void shim_pi_unlock(struct task_struct *task)
{
	shim_raw_spin_unlock(&task->pi_lock);
}
