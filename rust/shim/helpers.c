// SPDX-License-Identifier: GPL-2.0
/* Wrappers for the remaining macros and inline functions. */

#include <linux/file.h>
#include <linux/fs.h>
#include <linux/fs_context.h>
#include <linux/module.h>
#include <linux/mount.h>
#include <linux/spinlock.h>
#include <linux/sysfs.h>
#include <linux/vmalloc.h>

#include "shim.h"

void shim_raw_spin_lock_init(raw_spinlock_t *lock, const char *name, struct lock_class_key *key)
{
#ifdef CONFIG_DEBUG_SPINLOCK
	__raw_spin_lock_init(lock, name, key, LD_WAIT_SPIN);
#else
	raw_spin_lock_init(lock);
#endif
}

/*
 * How many of these locks a CPU holds, and its interrupt flags from before the first. Linux 7.3
 * has raw_spin_lock_irq_disable() for this, but 7.2 does not.
 */
static DEFINE_PER_CPU(unsigned int, locks_held);
static DEFINE_PER_CPU(unsigned long, outer_flags);

static __always_inline bool count_lock(unsigned long flags)
{
	if (__this_cpu_inc_return(locks_held) == 1)
		__this_cpu_write(outer_flags, flags);
	return true;
}

void shim_raw_spin_lock(raw_spinlock_t *lock)
{
	unsigned long flags;

	raw_spin_lock_irqsave(lock, flags);
	count_lock(flags);
}

bool shim_raw_spin_trylock(raw_spinlock_t *lock)
{
	unsigned long flags;

	return raw_spin_trylock_irqsave(lock, flags) && count_lock(flags);
}

void shim_raw_spin_unlock(raw_spinlock_t *lock)
{
	if (__this_cpu_dec_return(locks_held))
		raw_spin_unlock(lock);
	else
		raw_spin_unlock_irqrestore(lock, __this_cpu_read(outer_flags));
}

void shim_raw_spin_assert_held(raw_spinlock_t *lock)
{
	lockdep_assert_held(lock);
}

void shim_init_irq_work(struct irq_work *work, void (*fn)(struct irq_work *))
{
	*work = IRQ_WORK_INIT_HARD(fn);
}

void shim_init_swait(struct swait_queue_head *queue)
{
	init_swait_queue_head(queue);
}

void shim_swait_bits(struct swait_queue_head *queue, const u32 *word, u32 bits, u64 until_ns,
		     u64 slack_ns)
{
	ktime_t expires = min_t(u64, until_ns, KTIME_MAX);
	DECLARE_SWAITQUEUE(wait);

	do {
		prepare_to_swait_exclusive(queue, &wait, TASK_IDLE);
	} while (!(READ_ONCE(*word) & bits) && ktime_get() < expires &&
		 schedule_hrtimeout_range(expires == KTIME_MAX ? NULL : &expires, slack_ns,
					  HRTIMER_MODE_ABS));
	finish_swait(queue, &wait);
}

void shim_tracepoint_synchronize(void)
{
	tracepoint_synchronize_unregister();
}

void shim_cond_resched(void)
{
	cond_resched();
}

void shim_yield(void)
{
	/* The caller has no event to wait for: it wants the next task on this run queue to run. */
	yield();
}

void shim_kobj_attribute_init(struct kobj_attribute *attribute, const char *name, umode_t mode,
			      struct lock_class_key *key, shim_show_fn show, shim_store_fn store)
{
	*attribute = (struct kobj_attribute) {
		.attr = { .name = name, .mode = mode },
		.show = show,
		.store = store,
	};
#ifdef CONFIG_DEBUG_LOCK_ALLOC
	attribute->attr.key = key;
#endif
}

void *shim_vzalloc_account(size_t size)
{
	return __vmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN);
}

/* Takes no s_umount, under which resctrl takes the CPU hotplug lock. */
int shim_filesystem_mounted(const char *name)
{
	struct file_system_type *type = get_fs_type(name);
	bool mounted;

	if (!type)
		return -ENODEV;
	mounted = !hlist_empty(&type->fs_supers);
	module_put(type->owner);
	return mounted;
}

/*
 * Opens a file of procfs for reading. Like process_sysctl_arg() it uses a mount of its own, since
 * the caller's /proc may be absent or a container's.
 */
void *shim_proc_open(const char *path)
{
	struct file_system_type *proc = get_fs_type("proc");
	struct vfsmount *mount;
	struct file *file;

	if (!proc)
		return ERR_PTR(-ENOENT);
	/* procfs is never a module, so there is no reference to drop. */
	mount = vfs_kern_mount(proc, SB_KERNMOUNT, proc->name, NULL);
	if (IS_ERR(mount))
		return mount;
	file = file_open_root_mnt(mount, path, O_RDONLY, 0);
	mntput(mount);
	return file;
}

/* saved_command_line is not exported. */
long shim_read_command_line(void *buffer, size_t size)
{
	struct file *file = shim_proc_open("cmdline");
	loff_t position = 0;
	long length;

	if (IS_ERR(file))
		return PTR_ERR(file);
	length = kernel_read(file, buffer, size, &position);
	fput(file);
	return length;
}

const char *shim_fs_context_name(void *context)
{
	return ((struct fs_context *)context)->fs_type->name;
}
