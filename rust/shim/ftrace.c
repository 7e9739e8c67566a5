// SPDX-License-Identifier: GPL-2.0
/* Calls a Rust function on entry to a kernel function that has no tracepoint. */

#include <linux/ftrace.h>
#include <linux/kprobes.h>
#include <linux/slab.h>

#include "shim.h"

struct shim_ftrace_hook {
	struct ftrace_ops ops;
	shim_ftrace_fn fn;
	void *data;
};

static void notrace shim_ftrace_entry(unsigned long ip, unsigned long parent_ip,
				      struct ftrace_ops *ops, struct ftrace_regs *regs)
{
	struct shim_ftrace_hook *hook = container_of(ops, struct shim_ftrace_hook, ops);
	struct pt_regs *saved = &arch_ftrace_regs(regs)->regs;
	void *arguments[] = { (void *)saved->di, (void *)saved->si };

	hook->fn(hook->data, &arguments);
	/* The trampoline loads the argument registers from here before it enters the function. */
	saved->di = (unsigned long)arguments[0];
	saved->si = (unsigned long)arguments[1];
}

/*
 * Filtering by name looks up the symbol of every traceable function, which takes hundreds of
 * millions of instructions. A kprobe that is never armed finds the address by binary search.
 */
static int set_filter(struct ftrace_ops *ops, char *function)
{
	struct kprobe probe = { .symbol_name = function, .flags = KPROBE_FLAG_DISABLED };

	if (register_kprobe(&probe))
		return ftrace_set_filter(ops, function, strlen(function), 1);
	unregister_kprobe(&probe);
	/* The probe's address is past any ENDBR, which is where ftrace's call is. */
	return ftrace_set_filter_ip(ops, (unsigned long)probe.addr, 0, 1);
}

struct shim_ftrace_hook *shim_ftrace_create(char *function, shim_ftrace_fn fn, void *data)
{
	struct shim_ftrace_hook *hook = kzalloc_obj(*hook);
	struct ftrace_hash *empty;
	int error;

	if (!hook)
		return ERR_PTR(-ENOMEM);
	hook->ops.func = shim_ftrace_entry;
	/* Otherwise kernel.ftrace_enabled=0 would silence the hook. */
	hook->ops.flags = FTRACE_OPS_FL_PERMANENT;
	hook->fn = fn;
	hook->data = data;
	/* Short of memory, ftrace may report success and leave an empty filter, which hooks all. */
	ftrace_free_filter(&hook->ops);
	empty = hook->ops.func_hash->filter_hash;
	error = set_filter(&hook->ops, function);
	if (!error && hook->ops.func_hash->filter_hash == empty)
		error = -ENOMEM;
	if (error) {
		shim_ftrace_free(hook);
		return ERR_PTR(error);
	}
	return hook;
}

int shim_ftrace_register(struct shim_ftrace_hook *hook)
{
	return register_ftrace_function(&hook->ops);
}

int shim_ftrace_unregister(struct shim_ftrace_hook *hook)
{
	return unregister_ftrace_function(&hook->ops);
}

void shim_ftrace_free(struct shim_ftrace_hook *hook)
{
	ftrace_free_filter(&hook->ops);
	kfree(hook);
}
