/* SPDX-License-Identifier: GPL-2.0 */
/* The time over which two programs measure, which both are given in nanoseconds of the epoch. */
#ifndef WINDOW_H
#define WINDOW_H

#include <time.h>

#define NS_PER_SECOND	1000000000L

static inline long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static inline void sleep_until(long time_ns)
{
	struct timespec until = { time_ns / NS_PER_SECOND, time_ns % NS_PER_SECOND };

	while (clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &until, NULL))
		;
}

#endif /* WINDOW_H */
