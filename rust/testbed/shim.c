// SPDX-License-Identifier: GPL-2.0
/* Two struct pmu and a struct file_system_type, whose behaviour is in pmu.rs and resctrl.rs. */

#include <linux/fs.h>
#include <linux/fs_context.h>
#include <linux/magic.h>
#include <linux/module.h>
#include <linux/netlink.h>
#include <linux/perf_event.h>
#include <linux/rcupdate.h>
#include <net/net_namespace.h>

#include "shim.h"

static struct pmu pmu, small_pmu;
static bool (*pmu_serves)(bool small, u32 cpu);
static bool pmu_hybrid;
static const void *pmu_data;

int testbed_try_raw_event(void)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_RAW, .size = sizeof(attr), .disabled = 1 };
	struct perf_event *event = perf_event_create_kernel_counter(&attr, -1, current, NULL, NULL);

	return IS_ERR(event) ? PTR_ERR(event) : perf_event_release_kernel(event);
}

static bool testbed_pmu_filter(struct pmu *which, int cpu)
{
	return !pmu_serves(which == &small_pmu, cpu);
}

int testbed_pmu_register(const struct testbed_pmu_ops *ops, const void *data, bool hybrid)
{
	int error;

	pmu_data = data;
	pmu_serves = ops->serves;
	pmu_hybrid = hybrid;
	pmu = (struct pmu) {
		.module = THIS_MODULE,
		.capabilities = PERF_PMU_CAP_NO_INTERRUPT,
		.task_ctx_nr = perf_hw_context,
		.event_init = ops->event_init,
		.add = ops->add,
		.del = ops->del,
		.start = ops->start,
		.stop = ops->stop,
		.read = ops->read,
		.filter = testbed_pmu_filter,
	};
	if (!hybrid)
		return perf_pmu_register(&pmu, "cpu", PERF_TYPE_RAW);

	pmu.capabilities |= PERF_PMU_CAP_EXTENDED_HW_TYPE;
	small_pmu = pmu;
	error = perf_pmu_register(&pmu, "cpu_core", PERF_TYPE_RAW);
	if (error)
		return error;
	error = perf_pmu_register(&small_pmu, "cpu_atom", -1);
	if (error)
		perf_pmu_unregister(&pmu);
	return error;
}

void testbed_pmu_unregister(void)
{
	if (pmu_hybrid)
		perf_pmu_unregister(&small_pmu);
	perf_pmu_unregister(&pmu);
}

const void *testbed_pmu_data(void)
{
	return pmu_data;
}

bool testbed_flags_start(int flags)
{
	return flags & PERF_EF_START;
}

struct testbed_request testbed_event_request(struct perf_event *event)
{
	return (struct testbed_request) {
		.config = event->attr.config,
		.cpu = event->cpu,
		.small = event->pmu == &small_pmu,
		.generic = event->attr.type == PERF_TYPE_HARDWARE,
		.cache = event->attr.type == PERF_TYPE_HW_CACHE,
		.raw = event->attr.type == event->pmu->type,
		.sampling = is_sampling_event(event),
		.exclude_user = event->attr.exclude_user,
	};
}

struct testbed_counter testbed_event_counter(struct perf_event *event)
{
	return (struct testbed_counter) {
		.previous = local64_read(&event->hw.prev_count),
		.kind = event->hw.config,
		.running = !(event->hw.state & PERF_HES_STOPPED),
	};
}

void testbed_event_update(struct perf_event *event, struct testbed_counter counter, u64 gain)
{
	local64_set(&event->hw.prev_count, counter.previous);
	event->hw.config = counter.kind;
	event->hw.state = counter.running ? 0 : PERF_HES_STOPPED | PERF_HES_UPTODATE;
	local64_add(gain, &event->count);
}

static testbed_mount_fn mount_changed;
static const void *mount_data;

static int resctrl_fill_super(struct super_block *sb, struct fs_context *fc)
{
	static const struct tree_descr no_files = { "" };

	mount_changed(mount_data, true);
	return simple_fill_super(sb, RDTGROUP_SUPER_MAGIC, &no_files);
}

static int resctrl_get_tree(struct fs_context *fc)
{
	return get_tree_single(fc, resctrl_fill_super);
}

static int resctrl_init_fs_context(struct fs_context *fc)
{
	static const struct fs_context_operations ops = { .get_tree = resctrl_get_tree };

	fc->ops = &ops;
	return 0;
}

static void resctrl_kill_sb(struct super_block *sb)
{
	mount_changed(mount_data, false);
	kill_anon_super(sb);
}

static struct file_system_type resctrl_type = {
	.owner = THIS_MODULE,
	.name = "resctrl",
	.init_fs_context = resctrl_init_fs_context,
	.kill_sb = resctrl_kill_sb,
};

int testbed_resctrl_register(testbed_mount_fn changed, const void *data)
{
	int error;

	mount_changed = changed;
	mount_data = data;
	error = register_filesystem(&resctrl_type);
	if (error)
		return error;
	error = sysfs_create_mount_point(fs_kobj, "resctrl");
	if (error)
		unregister_filesystem(&resctrl_type);
	return error;
}

void testbed_resctrl_unregister(void)
{
	unregister_filesystem(&resctrl_type);
	sysfs_remove_mount_point(fs_kobj, "resctrl");
}

void testbed_quiesce(void)
{
	cond_resched_tasks_rcu_qs();
}

bool testbed_genl_has_listeners(u32 group)
{
	return IS_ENABLED(CONFIG_NET) && netlink_has_listeners(init_net.genl_sock, group);
}
