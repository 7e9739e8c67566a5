/* SPDX-License-Identifier: GPL-2.0 */
/* The parts of perf and of the VFS that the testbed cannot reach from Rust. */
#ifndef _CORRAL_TESTBED_SHIM_H
#define _CORRAL_TESTBED_SHIM_H

#include <linux/types.h>

struct perf_event;

/* The methods of struct pmu that Rust provides. */
struct testbed_pmu_ops {
	int (*event_init)(struct perf_event *event);
	int (*add)(struct perf_event *event, int flags);
	void (*del)(struct perf_event *event, int flags);
	void (*start)(struct perf_event *event, int flags);
	void (*stop)(struct perf_event *event, int flags);
	void (*read)(struct perf_event *event);
	bool (*serves)(bool small, u32 cpu);
};

/* What an event's attributes ask for. */
struct testbed_request {
	u64 config;
	int cpu;
	/* It is offered to the PMU of the small cores. */
	bool small;
	bool generic;
	bool cache;
	bool raw;
	bool sampling;
	bool exclude_user;
};

/* What the PMU keeps in an event. */
struct testbed_counter {
	u64 previous;
	u32 kind;
	bool running;
};

int testbed_try_raw_event(void);
int testbed_pmu_register(const struct testbed_pmu_ops *ops, const void *data, bool hybrid);
void testbed_pmu_unregister(void);
const void *testbed_pmu_data(void);
bool testbed_flags_start(int flags);
struct testbed_request testbed_event_request(struct perf_event *event);
struct testbed_counter testbed_event_counter(struct perf_event *event);
void testbed_event_update(struct perf_event *event, struct testbed_counter counter, u64 gain);

typedef void (*testbed_mount_fn)(const void *data, bool mounted);

int testbed_resctrl_register(testbed_mount_fn changed, const void *data);
void testbed_resctrl_unregister(void);

bool testbed_genl_has_listeners(u32 group);

void testbed_quiesce(void);

#endif /* _CORRAL_TESTBED_SHIM_H */
