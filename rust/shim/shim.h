/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What Rust cannot reach directly: macros, inline functions and ftrace.
 * bindgen reads this header; bindgen_parameters lists what it keeps.
 */
#ifndef _CORRAL_SHIM_H
#define _CORRAL_SHIM_H

#include <linux/cgroup.h>
#include <linux/cpuhotplug.h>
#include <linux/irq_work.h>
#include <linux/kobject.h>
#include <linux/kthread.h>
#include <linux/reboot.h>
#include <linux/sched.h>
#include <linux/suspend.h>
#include <linux/swait.h>
#include <linux/sysrq.h>
#include <linux/tracepoint.h>
#include <linux/vmalloc.h>
#include <asm/msr.h>

/* Mirrors struct affinity_context, which the scheduler keeps private. */
struct shim_affinity_context {
	const struct cpumask *new_mask;
	struct cpumask *user_mask;
	unsigned int flags;
};

/* ftrace.c */
struct shim_ftrace_hook;
/* The hooked function gets its first two arguments as the callback leaves them. */
typedef void (*shim_ftrace_fn)(void *data, void *(*arguments)[2]);

struct shim_ftrace_hook *shim_ftrace_create(char *function, shim_ftrace_fn fn, void *data);
int shim_ftrace_register(struct shim_ftrace_hook *hook);
int shim_ftrace_unregister(struct shim_ftrace_hook *hook);
void shim_ftrace_free(struct shim_ftrace_hook *hook);

/* task.c */
struct task_struct *shim_task_by_vpid(pid_t pid);
struct task_struct *shim_task_at_or_after(int *pid);
struct task_struct *shim_first_thread(struct task_struct *task);
struct task_struct *shim_next_thread(struct task_struct *thread);
unsigned int shim_task_flags(struct task_struct *task);
unsigned int shim_task_state(struct task_struct *task);
bool shim_task_queued(struct task_struct *task);
bool shim_task_stopped(struct task_struct *task);
bool shim_task_must_halt(struct task_struct *task);
bool shim_task_leaves_program(struct task_struct *task);
bool shim_task_runs_real_time(struct task_struct *task);
unsigned int shim_task_policy(struct task_struct *task);
bool shim_task_yields(struct task_struct *task);
u64 shim_task_fork_marker(struct task_struct *task);
unsigned int shim_task_cpu(struct task_struct *task);
u64 shim_task_run_delay(struct task_struct *task);
u64 shim_task_sleeps(struct task_struct *task);
u64 shim_task_preemptions(struct task_struct *task);
bool shim_interrupted_user_code(u8 *code, size_t size);
bool shim_task_on_cpu(struct task_struct *task);
bool shim_task_migration_disabled(struct task_struct *task);
u64 shim_task_exec_id(struct task_struct *task);
void shim_task_comm(struct task_struct *task, char *name);
struct cgroup *shim_task_cgroup(struct task_struct *task);
int shim_cgroup_path(struct cgroup *cgroup, char *path, size_t size);
struct cgroup *shim_cgroup_ancestor(struct cgroup *cgroup, int level);
u64 shim_cgroup_id(struct cgroup *cgroup);
u64 shim_populated_cgroup_id(const char *path);
void shim_pi_lock(struct task_struct *task);
void shim_pi_unlock(struct task_struct *task);

/* numa.c */
/* A node of -1 is none. */
struct shim_task_memory {
	u64 pages;
	u64 hugetlb_pages;
	int bound_node;
	int preferred_node;
	bool has_policy;
	bool has_cpuset;
};

struct shim_task_memory shim_task_memory(struct task_struct *task);
void *shim_numa_balancing_open(void);
int shim_numa_balancing_read(void *file);
void shim_numa_balancing_close(void *file);

/* task_work.c */
bool shim_task_work_add(struct task_struct *task, struct callback_head *work,
			void (*fn)(struct callback_head *));
bool shim_task_work_cancel(struct task_struct *task, struct callback_head *work);
void shim_synchronize_rcu_tasks(void);

/* priority.c */
/* A slice of 0 is the default one, and a clamp of U32_MAX is none. */
struct shim_sched_attr {
	u32 policy;
	u32 rt_priority;
	u32 slice_ns;
	u32 util_min;
	u32 util_max;
	s8 nice;
	bool reset_on_fork;
};

struct shim_sched_attr shim_task_sched_attr(struct task_struct *task);
int shim_task_set_sched_attr(struct task_struct *task, const struct shim_sched_attr *attr,
			     bool keep_policy, bool set_clamps);
int shim_task_nice(struct task_struct *task);
unsigned long shim_task_util_avg(struct task_struct *task);
unsigned long shim_task_runnable_avg(struct task_struct *task);
struct cgroup_subsys_state *shim_task_cpu_css(struct task_struct *task);
s64 shim_cpu_css_read(struct cgroup_subsys_state *css, const char *name);

/* cpu.c */
struct shim_cpu_topology {
	u32 llc_id;
	u32 package_id;
	int node;
	u32 capacity;
};

void shim_cpumask_read(const struct cpumask *mask, unsigned long *bits, unsigned int limit);
void shim_cpumask_write(struct cpumask *mask, const unsigned long *bits, unsigned int limit);
struct cpumask *shim_cpumask_sink(void);
const struct cpumask *shim_cpu_active_mask(void);
const struct cpumask *shim_cpu_possible_mask(void);
const struct cpumask *shim_cpu_sibling_mask(unsigned int cpu);
bool shim_cpu_isolated(unsigned int cpu);
void shim_cpu_keep_tick(unsigned int cpu, bool keep);
struct shim_cpu_topology shim_cpu_topology(unsigned int cpu);
int shim_cpu_node_distance(unsigned int from, unsigned int to);
unsigned int shim_nodes_per_package(void);
int shim_cpuhp_setup(const char *name, int (*online)(unsigned int, struct hlist_node *),
		     int (*offline)(unsigned int, struct hlist_node *));
int shim_cpuhp_add(int state, struct hlist_node *node);
void shim_cpuhp_remove_instance(int state, struct hlist_node *node);
void shim_cpuhp_remove(int state);
void *shim_alloc_percpu(size_t size, size_t align);
void *shim_per_cpu_ptr(void *base, unsigned int cpu);
void *shim_raw_cpu_ptr(void *base);
void shim_free_percpu(void *base);
int shim_call_on_cpu(unsigned int cpu, void (*fn)(void *), void *data);

/* hardware.c */
void *shim_perf_create(u32 type, u64 config, unsigned int cpu, bool enabled);
void shim_perf_release(void *event);
u32 shim_perf_pmu_type(void *event);
u64 shim_perf_read(void *event, u64 now, u64 *running);
u64 shim_local_clock(void);
void shim_cpuid(u32 leaf, u32 subleaf, u32 *words);
int shim_rdmsr(u32 msr, u64 *value);
int shim_wrmsr(u32 msr, u64 value);
int shim_read_physical(u64 address, u64 *word);

/* memory.c */
long shim_available_pages(void);
void *shim_alloc_local_page(void);
void shim_free_local_page(void *address);

/* netlink.c */
void *shim_genl_open(void);
int shim_genl_ask(void *socket, const void *request, size_t length, void *reply, size_t size);
int shim_genl_join(void *socket, u32 group);
void shim_genl_close(void *socket);

/* system.c */
int shim_register_pm_notifier(struct notifier_block *block);
int shim_unregister_pm_notifier(struct notifier_block *block);
int shim_register_sysrq_key(u8 key, const struct sysrq_key_op *operation);
void shim_unregister_sysrq_key(u8 key, const struct sysrq_key_op *operation);
bool shim_try_module_get(struct module *module);
void shim_module_put(struct module *module);

/* capability.c */
bool shim_capable_noaudit(int capability);
bool shim_task_user_has_capability(struct task_struct *task, int capability);

/* user.c */
u32 shim_task_user_ns_owner(struct task_struct *task, int level);
bool shim_task_in_init_pid_ns(struct task_struct *task);
void shim_with_memcg_of(struct task_struct *task, void (*fn)(void *), void *data);
void shim_call_in_worker(void (*fn)(void *), void *data);
struct workqueue_struct *shim_alloc_workqueue(const char *name);

/* helpers.c */
typedef ssize_t (*shim_show_fn)(struct kobject *, struct kobj_attribute *, char *);
typedef ssize_t (*shim_store_fn)(struct kobject *, struct kobj_attribute *, const char *, size_t);

void shim_raw_spin_lock_init(raw_spinlock_t *lock, const char *name, struct lock_class_key *key);
/* Interrupts are off from the first lock to the last unlock, in whatever order those come. */
void shim_raw_spin_lock(raw_spinlock_t *lock);
bool shim_raw_spin_trylock(raw_spinlock_t *lock);
void shim_raw_spin_unlock(raw_spinlock_t *lock);
void shim_raw_spin_assert_held(raw_spinlock_t *lock);
void shim_init_irq_work(struct irq_work *work, void (*fn)(struct irq_work *));
void shim_init_swait(struct swait_queue_head *queue);
void shim_swait_bits(struct swait_queue_head *queue, const u32 *word, u32 bits, u64 until_ns,
		     u64 slack_ns);
void shim_tracepoint_synchronize(void);
void shim_cond_resched(void);
void shim_yield(void);
void shim_kobj_attribute_init(struct kobj_attribute *attribute, const char *name, umode_t mode,
			      struct lock_class_key *key, shim_show_fn show, shim_store_fn store);
void *shim_vzalloc_account(size_t size);
int shim_filesystem_mounted(const char *name);
void *shim_proc_open(const char *path);
long shim_read_command_line(void *buffer, size_t size);
const char *shim_fs_context_name(void *context);

#endif /* _CORRAL_SHIM_H */
