// SPDX-License-Identifier: GPL-2.0
/*
 * Measures a guest's CPUs for tools/vm/selftest.
 *
 *   probe speed CPU...   keeps those CPUs busy at once, and prints each one's speed in
 *                        millions of instructions a second
 *   probe wake FROM TO   prints the median and the longest time in microseconds from a
 *                        write on one CPU until its sleeping reader runs on the other
 */
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MAX_CPUS 32
#define SPEED_NS 40000000
/* Iterations of the two-instruction loop between two looks at the clock. */
#define ITERATIONS 100000
#define WAKEUPS 101

struct spinner {
	pthread_t thread;
	int cpu;
	double speed;
};

static pthread_barrier_t start;
static int pipe_ends[2];

static int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

/* Real-time priority keeps the kernel's own threads out of the measurement. */
static void occupy(int cpu)
{
	struct sched_param priority = { .sched_priority = 1 };
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus) || sched_setscheduler(0, SCHED_FIFO, &priority))
		err(1, "cannot run on CPU %d", cpu);
}

static void *spin(void *argument)
{
	struct spinner *spinner = argument;
	int64_t begin, elapsed, instructions = 0;

	occupy(spinner->cpu);
	pthread_barrier_wait(&start);
	begin = now();
	do {
		long left = ITERATIONS;

		asm volatile("1: dec %0; jnz 1b" : "+r"(left));
		instructions += 2 * ITERATIONS;
		elapsed = now() - begin;
	} while (elapsed < SPEED_NS);
	spinner->speed = 1000.0 * instructions / elapsed;
	return NULL;
}

static void print_speeds(int count, char **cpus)
{
	struct spinner spinners[MAX_CPUS];

	pthread_barrier_init(&start, NULL, count);
	for (int i = 0; i < count; i++) {
		spinners[i].cpu = atoi(cpus[i]);
		if (pthread_create(&spinners[i].thread, NULL, spin, &spinners[i]))
			errx(1, "cannot start a thread");
	}
	for (int i = 0; i < count; i++)
		pthread_join(spinners[i].thread, NULL);
	for (int i = 0; i < count; i++)
		printf("%.1f%c", spinners[i].speed, i + 1 < count ? ' ' : '\n');
}

static void *write_times(void *cpu)
{
	occupy(atoi(cpu));
	for (int i = 0; i < WAKEUPS; i++) {
		int64_t time;

		usleep(1000);
		time = now();
		if (write(pipe_ends[1], &time, sizeof(time)) != sizeof(time))
			err(1, "write");
	}
	return NULL;
}

static int compare(const void *first, const void *second)
{
	return *(const int *)first - *(const int *)second;
}

static void print_wakeups(char *from, char *to)
{
	int delays[WAKEUPS];
	pthread_t writer;

	if (pipe(pipe_ends) || pthread_create(&writer, NULL, write_times, from))
		errx(1, "cannot start the writer");
	occupy(atoi(to));
	for (int i = 0; i < WAKEUPS; i++) {
		int64_t time;

		if (read(pipe_ends[0], &time, sizeof(time)) != sizeof(time))
			err(1, "read");
		delays[i] = (now() - time) / 1000;
	}
	qsort(delays, WAKEUPS, sizeof(delays[0]), compare);
	printf("%d %d\n", delays[WAKEUPS / 2], delays[WAKEUPS - 1]);
}

int main(int argc, char **argv)
{
	if (argc > 2 && argc - 2 <= MAX_CPUS && !strcmp(argv[1], "speed"))
		print_speeds(argc - 2, argv + 2);
	else if (argc == 4 && !strcmp(argv[1], "wake"))
		print_wakeups(argv[2], argv[3]);
	else
		errx(2, "usage: probe speed CPU... | probe wake FROM TO");
	return 0;
}
