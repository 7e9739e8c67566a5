// SPDX-License-Identifier: GPL-2.0
/*
 * A service whose workers each get requests at random, 200 a second on average. It prints the
 * median and the 99th percentile of their latency, in microseconds.
 *
 * A latency counts from the time at which the request was due, so a worker that is held up
 * does not slow its own load down.
 */
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "churn.h"
#include "window.h"

#define MEAN_GAP_NS	5000000
#define WARM_UP_NS	200000000
#define MAX_WORKERS	512
#define MAX_REQUESTS	(1 << 20)

static long steps, seed, start_ns, end_ns;
static long latencies_ns[MAX_REQUESTS];
static atomic_long requests;
static _Atomic uint64_t checksum;

static void *serve(void *number)
{
	unsigned short random[3] = { 0x330e, (uintptr_t)number, seed };
	long due_ns = start_ns - WARM_UP_NS;

	while ((due_ns -= (long)(MEAN_GAP_NS * log(1 - erand48(random)))) < end_ns) {
		if (now_ns() < due_ns)
			sleep_until(due_ns);
		checksum += work(due_ns, steps);
		if (due_ns >= start_ns)
			latencies_ns[requests++ % MAX_REQUESTS] = now_ns() - due_ns;
	}
	return NULL;
}

static int compare(const void *one, const void *other)
{
	long difference = *(const long *)one - *(const long *)other;

	return (difference > 0) - (difference < 0);
}

int main(int argc, char **argv)
{
	pthread_t threads[MAX_WORKERS];
	long workers;

	take_pause_flag(&argc, argv);
	workers = argc == 6 ? atol(argv[1]) : 0;
	if (workers <= 0 || workers > MAX_WORKERS) {
		fprintf(stderr, "usage: %s WORKERS STEPS SEED START END [--pause]\n", argv[0]);
		return 2;
	}
	steps = atol(argv[2]);
	seed = atol(argv[3]);
	start_ns = atol(argv[4]);
	end_ns = atol(argv[5]);

	for (long i = 0; i < workers; i++)
		if (pthread_create(&threads[i], NULL, serve, (void *)i))
			return 1;
	for (long i = 0; i < workers; i++)
		pthread_join(threads[i], NULL);
	if (!requests || requests > MAX_REQUESTS) {
		fprintf(stderr, "%s: the window must hold 1 to %d requests\n", argv[0],
			MAX_REQUESTS);
		return 1;
	}
	qsort(latencies_ns, requests, sizeof(*latencies_ns), compare);
	printf("%.1f %.1f\n", latencies_ns[requests / 2] / 1e3,
	       latencies_ns[requests * 99 / 100] / 1e3);
	return 0;
}
