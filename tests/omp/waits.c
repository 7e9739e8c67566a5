// SPDX-License-Identifier: GPL-2.0
/*
 * Two threads meet at barriers, in one long region or in many short ones. After every 100 it prints
 * whether the one that comes first "sleeps" or "spins" there.
 */
#include <omp.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#define BARRIERS	100
#define DELAY_S		200e-6

static void report(void)
{
	static long before;
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	puts(usage.ru_nvcsw - before > BARRIERS / 2 ? "sleeps" : "spins");
	fflush(stdout);
	before = usage.ru_nvcsw;
}

static void meet(void)
{
	for (int barrier = 0; barrier < BARRIERS; barrier++) {
		double end = omp_get_wtime() + DELAY_S;

		while (omp_get_thread_num() == 0 && omp_get_wtime() < end)
			__builtin_ia32_pause();
#pragma omp barrier
	}
	if (omp_get_thread_num() == 0)
		report();
}

int main(int argc, char **argv)
{
	int is_long = argc > 1 && !strcmp(argv[1], "long");

	for (;;) {
#pragma omp parallel num_threads(2)
		do
			meet();
		while (is_long);
	}
}
