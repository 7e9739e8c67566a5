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

#endif /* CHURN_H */
