// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A pool of threads that follows Corral's thread target. It counts the primes
 * below a limit, and prints the size of the pool whenever that changes.
 *
 *	corralctl run -- corral-sample-malleable 100000000
 */
#include <corral.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define WORKERS	8
#define BATCH	10000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static unsigned long next, limit = 2000000, primes;
static unsigned long active;	/* workers numbered from here up sleep */

static bool is_prime(unsigned long number)
{
	for (unsigned long divisor = 2; divisor <= number / divisor; divisor++)
		if (number % divisor == 0)
			return false;
	return number > 1;
}

static void *work(void *index)
{
	pthread_mutex_lock(&lock);
	while (next < limit) {
		unsigned long first = next, found = 0;

		if ((unsigned long)index >= active) {
			pthread_cond_wait(&changed, &lock);
			continue;
		}
		next += BATCH;
		pthread_mutex_unlock(&lock);
		for (unsigned long n = first; n < first + BATCH && n < limit; n++)
			found += is_prime(n);
		pthread_mutex_lock(&lock);
		primes += found;
	}
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
	return NULL;
}

/* Returns whether there is work left to hand out. */
static bool resize(unsigned int target)
{
	unsigned long size = target && target < WORKERS ? target : WORKERS;
	bool more;

	pthread_mutex_lock(&lock);
	if (size != active) {
		active = size;
		printf("threads: %lu\n", active);
		fflush(stdout);
		pthread_cond_broadcast(&changed);
	}
	more = next < limit;
	pthread_mutex_unlock(&lock);
	return more;
}

int main(int argc, char **argv)
{
	/* Without the module this is NULL, which every call below accepts. */
	struct corral *corral = corral_open(0);
	pthread_t workers[WORKERS];
	char *rest = "";

	if (argc > 1)
		limit = strtoul(argv[1], &rest, 10);
	if (argc > 2 || *rest) {
		fprintf(stderr, "usage: %s [LIMIT]\n", argv[0]);
		return 2;
	}

	corral_set_max_threads(corral, WORKERS);
	corral_set_malleable(corral, true);
	corral_notify(corral);

	for (unsigned long i = 0; i < WORKERS; i++) {
		if (pthread_create(&workers[i], NULL, work, (void *)i)) {
			fprintf(stderr, "cannot create a thread\n");
			return 1;
		}
	}
	while (resize(corral_thread_target(corral)) && corral_wait(corral, 100) >= 0)
		;

	/* Nothing follows the target from here on. */
	corral_close(corral);
	resize(0);
	for (int i = 0; i < WORKERS; i++)
		pthread_join(workers[i], NULL);
	printf("%lu primes below %lu\n", primes, limit);
	return 0;
}
