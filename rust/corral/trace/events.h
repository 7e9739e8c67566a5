/* SPDX-License-Identifier: GPL-2.0 */
/* Corral's tracepoints. Documentation/develop/recording.rst describes their fields. */

#undef TRACE_SYSTEM
#define TRACE_SYSTEM corral

#ifndef _CORRAL_TRACE_TYPES
#define _CORRAL_TRACE_TYPES

#include <linux/cpumask.h>
#include <linux/sched.h>

struct corral_decision_sizes {
	u32 applications;
	u32 threads;
	u32 samples;
	u32 events;
	u32 grants;
	u32 placements;
	u32 allotments;
};

#endif /* _CORRAL_TRACE_TYPES */

#if !defined(_CORRAL_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _CORRAL_TRACE_H

#include <linux/tracepoint.h>

TRACE_EVENT(corral_decision,
	    TP_PROTO(const char *plugin, u64 duration_ns,
		     const struct corral_decision_sizes *sizes, const char *outcome),
	    TP_ARGS(plugin, duration_ns, sizes, outcome),
	    TP_STRUCT__entry(__string(plugin, plugin)
			     __string(outcome, outcome)
			     __field(u64, duration_ns)
			     __field(u32, applications)
			     __field(u32, threads)
			     __field(u32, samples)
			     __field(u32, events)
			     __field(u32, grants)
			     __field(u32, placements)
			     __field(u32, allotments)),
	    TP_fast_assign(__assign_str(plugin);
			   __assign_str(outcome);
			   __entry->duration_ns = duration_ns;
			   __entry->applications = sizes->applications;
			   __entry->threads = sizes->threads;
			   __entry->samples = sizes->samples;
			   __entry->events = sizes->events;
			   __entry->grants = sizes->grants;
			   __entry->placements = sizes->placements;
			   __entry->allotments = sizes->allotments;),
	    TP_printk("plugin=%s duration_ns=%llu applications=%u threads=%u samples=%u events=%u grants=%u placements=%u allotments=%u outcome=%s",
		      __get_str(plugin), __entry->duration_ns, __entry->applications,
		      __entry->threads, __entry->samples, __entry->events, __entry->grants,
		      __entry->placements, __entry->allotments, __get_str(outcome)));

/* Not printed with __get_cpumask(), which has one buffer for all the masks of an event. */
TRACE_EVENT(corral_migration,
	    TP_PROTO(struct task_struct *task, u64 application, const struct cpumask *from,
		     const struct cpumask *to, bool restored),
	    TP_ARGS(task, application, from, to, restored),
	    TP_STRUCT__entry(__array(char, comm, TASK_COMM_LEN)
			     __field(pid_t, pid)
			     __field(u64, application)
			     __cpumask(from)
			     __cpumask(to)
			     __field(bool, restored)),
	    TP_fast_assign(strscpy_pad(__entry->comm, task->comm, TASK_COMM_LEN);
			   __entry->pid = task->pid;
			   __entry->application = application;
			   __assign_cpumask(from, cpumask_bits(from));
			   __assign_cpumask(to, cpumask_bits(to));
			   __entry->restored = restored;),
	    TP_printk("comm=%s pid=%d application=%llu from=%*pbl to=%*pbl restored=%d",
		      __entry->comm, __entry->pid, __entry->application,
		      (int)(__get_dynamic_array_len(from) * 8), __get_dynamic_array(from),
		      (int)(__get_dynamic_array_len(to) * 8), __get_dynamic_array(to),
		      __entry->restored));

TRACE_EVENT(corral_partition,
	    TP_PROTO(u32 cache, u32 class, u32 mask, u32 cap_mbps, u32 throttle),
	    TP_ARGS(cache, class, mask, cap_mbps, throttle),
	    TP_STRUCT__entry(__field(u32, cache)
			     __field(u32, class)
			     __field(u32, mask)
			     __field(u32, cap_mbps)
			     __field(u32, throttle)),
	    TP_fast_assign(__entry->cache = cache;
			   __entry->class = class;
			   __entry->mask = mask;
			   __entry->cap_mbps = cap_mbps;
			   __entry->throttle = throttle;),
	    TP_printk("cache=%u class=%u mask=%x cap_mbps=%u throttle=%u",
		      __entry->cache, __entry->class, __entry->mask, __entry->cap_mbps,
		      __entry->throttle));

TRACE_EVENT(corral_class,
	    TP_PROTO(u64 application, u32 cache, u32 class),
	    TP_ARGS(application, cache, class),
	    TP_STRUCT__entry(__field(u64, application)
			     __field(u32, cache)
			     __field(u32, class)),
	    TP_fast_assign(__entry->application = application;
			   __entry->cache = cache;
			   __entry->class = class;),
	    TP_printk("application=%llu cache=%u class=%u",
		      __entry->application, __entry->cache, __entry->class));

#endif /* _CORRAL_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH rust/corral/trace
#define TRACE_INCLUDE_FILE events
#include <trace/define_trace.h>
