// SPDX-License-Identifier: GPL-2.0
/* Wrappers for asking what a task is allowed to do. */

#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/user_namespace.h>

#include "shim.h"

bool shim_capable_noaudit(int capability)
{
	return ns_capable_noaudit(&init_user_ns, capability);
}

/* has_capability_noaudit(), which would ask the security modules too, is not exported. */
bool shim_task_user_has_capability(struct task_struct *task, int capability)
{
	const struct cred *cred;

	guard(rcu)();
	cred = __task_cred(task);
	return cred->user_ns == &init_user_ns && uid_eq(cred->uid, cred->euid) &&
	       cap_raised(cred->cap_effective, capability);
}
