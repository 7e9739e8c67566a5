// SPDX-License-Identifier: GPL-2.0
/*
 * What the scheduler's hooks make dearer: two processes that pass a byte through pipes, and then
 * children that exit at once. It starts when its input ends, so that it can be attached first, and
 * prints the nanoseconds of a round trip and of a child.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* One part in this many is run first, and not timed. */
#define WARM_UP	10

static int there[2], back[2];

static double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

static double time_each(void (*step)(void), long count)
{
	double start;

	for (long i = 0; i < count / WARM_UP; i++)
		step();
	start = now_ns();
	for (long i = 0; i < count; i++)
		step();
	return (now_ns() - start) / count;
}

static void round_trip(void)
{
	char byte = 0;

	if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
		errx(1, "the partner is gone");
}

static void echo(void)
{
	char byte;

	close(there[1]);
	while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
		;
}

static pid_t spawn(void (*body)(void))
{
	pid_t child = fork();

	if (child < 0)
		err(1, "fork");
	if (child)
		return child;
	if (body)
		body();
	_exit(0);
}

static void fork_and_exit(void)
{
	waitpid(spawn(NULL), NULL, 0);
}

int main(int argc, char **argv)
{
	double round_trip_ns;
	pid_t partner;

	if (argc != 3 || atol(argv[1]) < 1 || atol(argv[2]) < 1)
		errx(2, "usage: bench-exchange ROUND_TRIPS FORKS");
	while (getchar() != EOF)
		;

	if (pipe(there) || pipe(back))
		err(1, "pipe");
	partner = spawn(echo);
	close(back[1]);
	round_trip_ns = time_each(round_trip, atol(argv[1]));
	close(there[1]);
	waitpid(partner, NULL, 0);

	printf("%.1f %.1f\n", round_trip_ns, time_each(fork_and_exit, atol(argv[2])));
	return 0;
}
