/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * libcorral: exchange hints and thread targets with Corral. Link with -lcorral.
 *
 * Every function takes the NULL that corral_open() returns without the module:
 * hints are then ignored, there is no thread target, and calls that can fail
 * return -ENODEV. All but corral_close() may be called from any thread at once.
 *
 * In a forked child an inherited handle has no target and ignores hints. The
 * child should close it and open its own.
 */
#ifndef CORRAL_H
#define CORRAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct corral;

enum corral_core {
	CORRAL_ON_UNKNOWN_CORE,
	CORRAL_ON_BIG_CORE,
	CORRAL_ON_SMALL_CORE,
};

enum corral_phase {
	CORRAL_PHASE_NONE,
	CORRAL_PHASE_REUSE,	/* comes back to its data */
	CORRAL_PHASE_STREAM,	/* passes over its data once */
};

/*
 * Maps a page with slots for at least @threads threads. This attaches nothing.
 * Returns NULL and sets errno on failure: ENODEV without the module, EPROTO if
 * the module has another ABI version.
 */
struct corral *corral_open(unsigned int threads);
void corral_close(struct corral *corral);

/* Attaches this process. Returns 0, or -EPERM unless root or self_attach is 1. */
int corral_attach(void);

/*
 * Fills @count words with the CPUs that thread @tid of this process (0: the
 * caller) would have without Corral. CPU n is bit n % 64 of word n / 64.
 * Returns the number of CPUs, or -errno: -ERANGE if they do not fit.
 */
int corral_own_affinity(int tid, uint64_t *words, size_t count);

/* How many threads should run, or 0 for no limit. This makes no system call. */
unsigned int corral_thread_target(const struct corral *corral);

/*
 * Waits until the thread target has changed since the last call. A negative
 * timeout never expires. Returns 1 on a change, 0 on timeout, or -errno.
 */
int corral_wait(const struct corral *corral, int timeout_ms);

/* For an event loop: when this is readable, call corral_wait(corral, 0). */
int corral_fd(const struct corral *corral);

/* Has the plugin look at the hints now, not at its next period. 0 or -errno. */
int corral_notify(const struct corral *corral);

/* Hints for the process. Zero means "not stated". */
void corral_set_malleable(struct corral *corral, bool malleable);
void corral_set_max_threads(struct corral *corral, unsigned int threads);
void corral_set_desire(struct corral *corral, unsigned int threads);
void corral_set_efficiency(struct corral *corral, double from_0_to_1);
void corral_set_efficiency_threads(struct corral *corral, unsigned int threads);
void corral_set_deadline(struct corral *corral, uint64_t work_ns,
			 uint64_t span_ns, uint64_t period_ns);
void corral_set_flexible_deadline(struct corral *corral, uint64_t work_ns, uint64_t span_ns,
				  uint64_t period_ns, uint64_t longest_period_ns,
				  uint16_t elasticity);

/*
 * The period in ns that the last deadline is granted, or 0 until a plugin has
 * answered, or -EBUSY if it is refused. corral_wait() returns when this changes.
 */
int64_t corral_deadline_answer(const struct corral *corral);

/* Whether the plugin would act on an efficiency, so that it is worth measuring. */
bool corral_wants_efficiency(const struct corral *corral);

/* Shows that the process still attends to its target. Once begun, call it twice a second. */
void corral_heartbeat(struct corral *corral);

/*
 * Returns the calling thread's slot, which is its own until it exits, or
 * -errno: -ENOSPC if none is free. The functions below ignore a negative slot.
 */
int corral_claim_slot(struct corral *corral);

enum corral_core corral_core_type(const struct corral *corral, int slot);

/* Hints for one thread. Zero means "not stated". */
void corral_set_big_core_priority(struct corral *corral, int slot, uint8_t priority);
void corral_set_cache_ways_limit(struct corral *corral, int slot, unsigned int ways);
void corral_set_bandwidth_limit(struct corral *corral, int slot, unsigned int mbps);
void corral_set_limit_group(struct corral *corral, int slot, unsigned int group);
void corral_set_beacon(struct corral *corral, int slot, enum corral_phase phase,
		       uint64_t footprint_bytes, uint64_t duration_ns);

/*
 * Announces a loop of the calling thread, and waits until the plugin lets it
 * begin. Set @expected if the figures are only usual ones. It needs no handle,
 * and does nothing without the module or within another beacon. Returns 0, after
 * which corral_beacon_end() must follow, or -EINVAL for CORRAL_PHASE_NONE.
 */
int corral_beacon_begin(enum corral_phase phase, uint64_t footprint_bytes,
			uint64_t duration_ns, bool expected);
void corral_beacon_end(void);

#ifdef __cplusplus
}
#endif

#endif /* CORRAL_H */
