// SPDX-License-Identifier: GPL-2.0
/* Wrappers for the macros and inline functions on CPUs. */

#include <linux/cpumask.h>
#include <linux/percpu.h>
#include <linux/sched/isolation.h>
#include <linux/sched/topology.h>
#include <linux/smp.h>
#include <linux/tick.h>
#include <linux/topology.h>

#include "shim.h"

void shim_cpumask_read(const struct cpumask *mask, unsigned long *bits, unsigned int limit)
{
	bitmap_copy_clear_tail(bits, cpumask_bits(mask), min(nr_cpu_ids, limit));
}

void shim_cpumask_write(struct cpumask *mask, const unsigned long *bits, unsigned int limit)
{
	cpumask_clear(mask);
	bitmap_copy(cpumask_bits(mask), bits, min(nr_cpu_ids, limit));
}

/* A mask that anyone may write at any time, because nobody reads it. */
struct cpumask *shim_cpumask_sink(void)
{
	static struct cpumask sink;

	return &sink;
}

const struct cpumask *shim_cpu_active_mask(void)
{
	return cpu_active_mask;
}

const struct cpumask *shim_cpu_possible_mask(void)
{
	return cpu_possible_mask;
}

const struct cpumask *shim_cpu_sibling_mask(unsigned int cpu)
{
	return topology_sibling_cpumask(cpu);
}

bool shim_cpu_isolated(unsigned int cpu)
{
	return !housekeeping_test_cpu(cpu, HK_TYPE_DOMAIN);
}

/* Modules have no bit of their own. POSIX timers set theirs on tasks only, never on a CPU. */
void shim_cpu_keep_tick(unsigned int cpu, bool keep)
{
	/* Setting the bit interrupts the CPU, which must not go offline meanwhile. */
	guard(preempt)();
	if (!keep)
		tick_dep_clear_cpu(cpu, TICK_DEP_BIT_POSIX_TIMER);
	else if (cpu_online(cpu))
		tick_dep_set_cpu(cpu, TICK_DEP_BIT_POSIX_TIMER);
}

struct shim_cpu_topology shim_cpu_topology(unsigned int cpu)
{
	const struct cpuinfo_topology *topology = &cpu_data(cpu).topo;

	return (struct shim_cpu_topology) {
		.llc_id = topology->llc_id,
		.package_id = topology->pkg_id,
		.node = cpu_to_node(cpu),
		.capacity = arch_scale_cpu_capacity(cpu),
	};
}

int shim_cpu_node_distance(unsigned int from, unsigned int to)
{
	int from_node = cpu_to_node(from), to_node = cpu_to_node(to);

	return from_node < 0 || to_node < 0 ? -1 : node_distance(from_node, to_node);
}

unsigned int shim_nodes_per_package(void)
{
	return topology_num_nodes_per_package();
}

int shim_cpuhp_setup(const char *name, int (*online)(unsigned int, struct hlist_node *),
		     int (*offline)(unsigned int, struct hlist_node *))
{
	return cpuhp_setup_state_multi(CPUHP_AP_ONLINE_DYN, name, online, offline);
}

int shim_cpuhp_add(int state, struct hlist_node *node)
{
	return cpuhp_state_add_instance(state, node);
}

void shim_cpuhp_remove_instance(int state, struct hlist_node *node)
{
	cpuhp_state_remove_instance_nocalls(state, node);
}

void shim_cpuhp_remove(int state)
{
	cpuhp_remove_multi_state(state);
}

void *shim_alloc_percpu(size_t size, size_t align)
{
	return (void *)(unsigned long __force)__alloc_percpu(size, align);
}

void *shim_per_cpu_ptr(void *base, unsigned int cpu)
{
	return per_cpu_ptr((void __percpu __force *)(unsigned long)base, cpu);
}

void *shim_raw_cpu_ptr(void *base)
{
	return raw_cpu_ptr((void __percpu __force *)(unsigned long)base);
}

void shim_free_percpu(void *base)
{
	free_percpu((void __percpu __force *)(unsigned long)base);
}

int shim_call_on_cpu(unsigned int cpu, void (*fn)(void *), void *data)
{
	return smp_call_function_single(cpu, fn, data, true);
}
