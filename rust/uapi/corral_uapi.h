/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * What /dev/corral shares with user space: the page and the ioctls.
 * Documentation/runtimes/libcorral.rst describes the protocol.
 *
 * Within one CORRAL_ABI_VERSION, fields are only ever carved out of reserved
 * space, and zero keeps meaning "not stated".
 */
#ifndef _CORRAL_UAPI_H
#define _CORRAL_UAPI_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define CORRAL_PAGE_MAGIC	0x4c525243 /* "CRRL" */
#define CORRAL_ABI_VERSION	1
#define CORRAL_MAX_CPUS		1024
#define CORRAL_MAX_PAGE_BYTES	4194304
#define CORRAL_MAX_OPEN_PAGES	16 /* for each process */
#define CORRAL_NAME_BYTES	256

/* What each user without CAP_SYS_ADMIN may have at once. */
#define CORRAL_MAX_USER_PAGES		4096
#define CORRAL_MAX_USER_BYTES		134217728 /* in all their mappings */
#define CORRAL_MAX_USER_APPLICATIONS	256 /* from CORRAL_IOC_ATTACH */

/* Fractions count in units of 1 / CORRAL_FRACTION_ONE. */
#define CORRAL_FRACTION_ONE	65536

#define CORRAL_CORE_UNKNOWN	0
#define CORRAL_CORE_BIG		1
#define CORRAL_CORE_SMALL	2

#define CORRAL_BEACON_NONE	0
#define CORRAL_BEACON_REUSE	1
#define CORRAL_BEACON_STREAM	2

#define CORRAL_BEACON_EXPECTED	1 /* its figures are usual ones, not exact */
#define CORRAL_BEACON_WAITS	2 /* the thread has yet to be admitted */

#define CORRAL_REQUEST_EFFICIENCY	1 /* the plugin would act on it */

/* The start of the mapping. The slots follow it. */
struct corral_page_header {
	/* Written by the kernel. */
	__u32 magic;
	__u32 version;
	__u32 slots;
	__u32 thread_target;	/* threads that should run; 0 is no limit */
	__u32 requests;		/* CORRAL_REQUEST_* */
	__u32 answered_serial;	/* the demand_serial that granted_period_ns is for */
	__u64 granted_period_ns;	/* the period that can be kept; 0 is a refusal */
	__u32 held;		/* threads of the application that are held back */
	__u32 spin_limit;	/* with more threads, wait without spinning; 0 is no limit */
	__u32 cores;		/* with CORRAL_REQUEST_EFFICIENCY: those that the process has */
	__u32 reserved_kernel[5];

	/* Written by the runtime. */
	__u32 malleable;	/* not 0: the process follows thread_target */
	__u32 max_threads;	/* the most threads it can use */
	__u32 desire;		/* the threads it could use right now */
	__u32 efficiency;	/* parallel efficiency, as a fraction */
	__u64 work_ns;		/* deadline demand: work in each period, */
	__u64 span_ns;		/* its critical path */
	__u64 period_ns;	/* and the period */
	__u32 efficiency_threads;	/* the threads that efficiency was measured on */
	__u32 heartbeat;	/* keeps changing while the runtime attends to the target */
	__u64 longest_period_ns;	/* how far period_ns may be stretched, */
	__u32 elasticity;	/* and how readily */
	__u32 demand_serial;	/* odd while the demand is written, then a new even number */
	__u32 delegated;	/* not 0: it runs on the thread target of another process */
	__u32 reserved_runtime[31];
};

/* One thread's part of the mapping, from CORRAL_IOC_CLAIM_SLOT. */
struct corral_page_slot {
	/* Written by the kernel. */
	__u32 core_type;	/* CORRAL_CORE_* */
	__u32 reserved_kernel[3];

	/* Written by the runtime. */
	__u32 big_core_priority;	/* 0 to 255; higher goes first */
	__u32 cache_ways_limit;
	__u32 bandwidth_limit_mbps;
	__u32 beacon;			/* CORRAL_BEACON_* */
	__u64 beacon_footprint_bytes;
	__u64 beacon_duration_ns;
	__u32 limit_group;	/* threads with the same group and limits share them */
	__u32 beacon_flags;	/* CORRAL_BEACON_EXPECTED, CORRAL_BEACON_WAITS */
	__u32 beacon_serial;	/* differs from that of the beacon before */
	__u32 reserved_runtime;
};

/* CPU n is bit n % 64 of word n / 64. */
struct corral_cpus {
	__u64 words[CORRAL_MAX_CPUS / 64];
};

/* What made the application. */
#define CORRAL_ORIGIN_PID	1
#define CORRAL_ORIGIN_CGROUP	2
#define CORRAL_ORIGIN_SCOPE	3

#define CORRAL_APP_HAS_RUNTIME	1 /* one of its processes has mapped a page */
#define CORRAL_APP_MALLEABLE	2
#define CORRAL_APP_CONFINED	4 /* its threads are kept on cpus */
#define CORRAL_APP_RUNNABLE	8 /* runnable is known */
#define CORRAL_APP_BORROWS	16 /* its rule makes it a borrower */
#define CORRAL_APP_YIELDS	32 /* its threads yield to lenders */

struct corral_application {
	__u64 id;		/* in: the last id seen, or 0; out: the next */
	__u32 origin;		/* CORRAL_ORIGIN_* */
	__u32 flags;		/* CORRAL_APP_* */
	__u32 pid;		/* in the caller's namespace; 0 for a cgroup */
	__u32 threads;
	__u32 runnable;		/* if CORRAL_APP_RUNNABLE: a plugin asks for activity */
	__u32 thread_target;
	struct corral_cpus cpus;	/* what the plan gives or reserves */
	__u8 name[CORRAL_NAME_BYTES];	/* command or cgroup; ends with NUL */
	__u32 cache;		/* the first cache on which the plan limits it, */
	__u32 cache_mask;	/* its ways there, or 0 if there is no such cache, */
	__u32 cap_mbps;		/* and its bandwidth cap there, or 0 */
	__u32 reserved[5];
};

/* What an application may use of one cache, and of the memory behind it. */
struct corral_allotment {
	__u32 cache;
	__u32 mask;		/* its ways; 0 in an unused entry */
	__u32 cap_mbps;		/* 0 is no cap */
	__u32 reserved;
};

#define CORRAL_CLASS_BYTES	16
#define CORRAL_ALLOTMENTS	8

#define CORRAL_DETAILS_MORE		1 /* it has allotments on further caches */
#define CORRAL_DETAILS_OCCUPANCY	2 /* occupancy_bytes is known */
#define CORRAL_DETAILS_BANDWIDTH	4 /* bandwidth_mbps is known */

/* What the plugins think of an application, and what they have done to it. */
struct corral_details {
	__u64 id;		/* in */
	__u32 first_cache;	/* in: allotments on lower cache ids are left out */
	__u32 flags;		/* CORRAL_DETAILS_* */
	__u8 class_name[CORRAL_CLASS_BYTES];	/* ends with NUL */
	__u32 speedup;		/* big core over small, as a fraction */
	__u32 bandwidth_mbps;
	__u64 occupancy_bytes;
	__u64 moves;		/* runnable threads that Corral took off their CPU */
	__u64 last_move_age_ns;	/* if there were any: how long ago the last one, */
	__u32 last_move_from;	/* and between which CPUs */
	__u32 last_move_to;
	__u32 efficiency;	/* as a fraction, if the plugin goes by one */
	__u32 reserved_for_alignment;
	__u64 run_ns;		/* its CPU time, up to the last decision */
	__u64 wait_ns;		/* the time that it waited for a CPU */
	__u64 borrowed_ns;	/* the part of run_ns in which it was ready to yield */
	__u64 taken_back_ns;	/* the part of run_ns on cores taken from a borrower */
	__u32 reserved[4];
	struct corral_cpus thread_cpus;		/* where the plan keeps single threads */
	struct corral_cpus running_cpus;	/* of its runnable threads, at the last decision */
	struct corral_allotment allotments[CORRAL_ALLOTMENTS];	/* in order of cache */
};

struct corral_cache {
	__u32 id;		/* in: the lowest id wanted; out: the cache's */
	__u32 ways;
	__u64 way_bytes;
	__u32 reserved[4];
	struct corral_cpus cpus;
};

struct corral_own_affinity {
	__u32 tid;		/* in: a thread of the caller, or 0 for itself */
	__u32 reserved;		/* in: 0 */
	struct corral_cpus cpus;
};

/* An enum, because bindgen does not expand function-like macros. */
enum corral_ioctl {
	/* Attaches the calling process. EPERM without CAP_SYS_ADMIN or self_attach. */
	CORRAL_IOC_ATTACH = _IO(0xC7, 1),
	/* Has the plugin look at the hints before its next period. */
	CORRAL_IOC_NOTIFY = _IO(0xC7, 2),
	/* Returns the index of the calling thread's slot. ENOSPC if none is free. */
	CORRAL_IOC_CLAIM_SLOT = _IO(0xC7, 3),
	/* The online CPUs that a thread would have without Corral. */
	CORRAL_IOC_OWN_AFFINITY = _IOWR(0xC7, 4, struct corral_own_affinity),
	/* Lists applications: all with CAP_SYS_ADMIN, else the caller's. ENOENT at the end. */
	CORRAL_IOC_NEXT_APPLICATION = _IOWR(0xC7, 5, struct corral_application),
	/* Tells more of an application. ENOENT unless the caller can list it. */
	CORRAL_IOC_DETAILS = _IOWR(0xC7, 6, struct corral_details),
	/* Lists the caches that Corral is partitioning. ENOENT at the end. */
	CORRAL_IOC_NEXT_CACHE = _IOWR(0xC7, 7, struct corral_cache),
	/* Blocks until the plugin admits the beacon in the calling thread's slot. */
	CORRAL_IOC_AWAIT_ADMISSION = _IO(0xC7, 8),
	/* As CORRAL_IOC_ATTACH, and the process is a borrower. */
	CORRAL_IOC_BORROW = _IO(0xC7, 9),
};

#endif /* _CORRAL_UAPI_H */
