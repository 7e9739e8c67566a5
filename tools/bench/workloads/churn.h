/* SPDX-License-Identifier: GPL-2.0 */
/* Work that touches no memory, and that a compiler cannot shorten. */
#ifndef CHURN_H
#define CHURN_H

#include <stdint.h>

static inline uint64_t churn(uint64_t state, long steps)
{
	while (steps--)
		state = (state ^ state >> 29) * 0xbf58476d1ce4e5b9 + 1;
	return state;
}

/*
 * A lockstep CPU counts a pause as 100 instructions, which its host need not emulate.
 * So a step takes about 0.4 us there, and costs the host far less than 0.4 us of churn().
 */
static inline uint64_t churn_pausing(uint64_t state, long steps)
{
	while (steps--) {
		state = churn(state, 1);
		__builtin_ia32_pause();
	}
	return state;
}

#endif /* CHURN_H */
