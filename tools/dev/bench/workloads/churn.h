/* SPDX-License-Identifier: GPL-2.0 */
/* Work that touches no memory, and that a compiler cannot shorten. */
#ifndef CHURN_H
#define CHURN_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t churn(uint64_t state, long steps)
{
	while (steps--)
		state = (state ^ state >> 29) * 0xbf58476d1ce4e5b9 + 1;
	return state;
}

/* So many steps of churn() have about as many instructions as a step with a pause counts for. */
#define CHURNS_PER_STEP	16

/* Only for lockstep CPUs: on real ones the time of a pause does not follow the core's speed. */
static bool pausing;

/* Removes a last argument of --pause, which makes work() use that instruction. */
static inline void take_pause_flag(int *argc, char **argv)
{
	pausing = *argc > 1 && !strcmp(argv[*argc - 1], "--pause");
	*argc -= pausing;
}

/*
 * A step is about 110 instructions. A lockstep CPU counts a pause as 100 of them, which its host
 * need not emulate.
 */
static inline uint64_t work(uint64_t state, long steps)
{
	if (!pausing)
		return churn(state, steps * CHURNS_PER_STEP);
	while (steps--) {
		state = churn(state, 1);
		__builtin_ia32_pause();
	}
	return state;
}

#endif /* CHURN_H */
