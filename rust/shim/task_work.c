// SPDX-License-Identifier: GPL-2.0
/* Work that a task does on its way to user mode. */

#include <linux/rcupdate.h>
#include <linux/task_work.h>

#include "shim.h"

bool shim_task_work_add(struct task_struct *task, struct callback_head *work,
			void (*fn)(struct callback_head *))
{
	init_task_work(work, fn);
	return !task_work_add(task, work, TWA_RESUME);
}

/*
 * Modules cannot call task_work_cancel(). The list has three rules: works are pushed on its head
 * without a lock, the task takes the whole list and then waits for pi_lock before it runs any,
 * and whoever unlinks one holds pi_lock.
 */
bool shim_task_work_cancel(struct task_struct *task, struct callback_head *work)
{
	struct callback_head **link = &task->task_works;
	struct callback_head *found;

	guard(raw_spinlock_irqsave)(&task->pi_lock);
	while ((found = READ_ONCE(*link))) {
		if (found != work)
			link = &found->next;
		else if (cmpxchg(link, work, work->next) == work)
			return true;
	}
	return false;
}

void shim_synchronize_rcu_tasks(void)
{
	synchronize_rcu_tasks();
}
