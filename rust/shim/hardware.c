// SPDX-License-Identifier: GPL-2.0
/* Wrappers for the macros and structures of perf, CPUID, MSRs and physical memory. */

#include <linux/mm.h>
#include <linux/perf_event.h>
#include <linux/sched/clock.h>
#include <linux/uaccess.h>
#include <asm/cpuid/api.h>

#include "shim.h"

void *shim_perf_create(u32 type, u64 config, unsigned int cpu, bool enabled)
{
	struct perf_event_attr attr = {
		.type = type,
		.size = sizeof(attr),
		.config = config,
		.disabled = !enabled,
	};

	return perf_event_create_kernel_counter(&attr, cpu, NULL, NULL, NULL);
}

void shim_perf_release(void *event)
{
	perf_event_release_kernel(event);
}

u32 shim_perf_pmu_type(void *opaque)
{
	struct perf_event *event = opaque;
	struct pmu *pmu;

	guard(preempt)();
	pmu = READ_ONCE(event->pmu);
	return pmu ? pmu->type : PERF_TYPE_RAW;
}

/* Stands in for perf_event_read_local(), which is not exported. */
u64 shim_perf_read(void *opaque, u64 now, u64 *running)
{
	struct perf_event *event = opaque;

	guard(irqsave)();
	*running = READ_ONCE(event->total_time_running);
	if (READ_ONCE(event->oncpu) == smp_processor_id()) {
		event->pmu->read(event);
		*running += now + READ_ONCE(event->ctx->time.offset) - event->tstamp;
	}
	return local64_read(&event->count);
}

u64 shim_local_clock(void)
{
	return local_clock();
}

void shim_cpuid(u32 leaf, u32 subleaf, u32 *words)
{
	cpuid_count(leaf, subleaf, &words[0], &words[1], &words[2], &words[3]);
}

int shim_rdmsr(u32 msr, u64 *value)
{
	return rdmsrq_safe(msr, value);
}

int shim_wrmsr(u32 msr, u64 value)
{
	return wrmsrq_safe(msr, value);
}

int shim_read_physical(u64 address, u64 *word)
{
	if (!page_is_ram(PHYS_PFN(address)))
		return -EFAULT;
	return copy_from_kernel_nofault(word, __va(address), sizeof(*word));
}
