// SPDX-License-Identifier: GPL-2.0
/* Situations that a test cannot bring about from user space, in /sys/kernel/debug/corral_test. */

#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/reboot.h>
#include <linux/sched/signal.h>

static struct dentry *directory;
static atomic_t pinned_tasks;

/*
 * Keeps the writer inside migrate_disable() until it gets a signal: runnable if it wrote 1, else
 * asleep. Whoever moves it to another CPU waits that long, as for a task that is starved there.
 */
static int pin(void *unused, u64 stays_runnable)
{
	migrate_disable();
	atomic_inc(&pinned_tasks);
	while (!signal_pending(current)) {
		if (stays_runnable) {
			/* Halting costs the emulator nothing. */
			safe_halt();
			cond_resched_tasks_rcu_qs();
		} else {
			schedule_timeout_interruptible(MAX_SCHEDULE_TIMEOUT);
		}
	}
	atomic_dec(&pinned_tasks);
	migrate_enable();
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(pin_fops, NULL, pin, "%llu\n");

/*
 * Tells the modules that the machine is about to restart, and leaves it running. The chain is
 * private, so a block of the highest priority is put at its head to reach the others.
 */
static int announce_reboot(void *unused, u64 value)
{
	struct notifier_block head = { .priority = INT_MAX }, *block;
	int error = register_reboot_notifier(&head);

	if (error)
		return error;
	for (block = rcu_dereference_raw(head.next); block; block = rcu_dereference_raw(block->next))
		if ((unsigned long)block->notifier_call >= MODULES_VADDR)
			block->notifier_call(block, SYS_RESTART, NULL);
	return unregister_reboot_notifier(&head);
}
DEFINE_DEBUGFS_ATTRIBUTE(announce_reboot_fops, NULL, announce_reboot, "%llu\n");

static int __init test_kernel_init(void)
{
	directory = debugfs_create_dir("corral_test", NULL);
	debugfs_create_file_unsafe("pin", 0200, directory, NULL, &pin_fops);
	debugfs_create_atomic_t("pinned_tasks", 0400, directory, &pinned_tasks);
	debugfs_create_file_unsafe("announce_reboot", 0200, directory, NULL, &announce_reboot_fops);
	return 0;
}
module_init(test_kernel_init);

static void __exit test_kernel_exit(void)
{
	debugfs_remove(directory);
}
module_exit(test_kernel_exit);

MODULE_DESCRIPTION("Pins tasks and announces reboots for Corral's tests");
MODULE_LICENSE("GPL");
