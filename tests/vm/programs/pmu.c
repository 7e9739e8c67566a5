// SPDX-License-Identifier: GPL-2.0
/*
 * test-pmu task|CPU MILLISECONDS|COMMAND EVENT...
 *
 * Counts for itself and its children, or for one CPU, while it spins or a shell runs COMMAND. An
 * EVENT is hN for a generic one, sN to sample that, or rN for a raw one. Prints each count with its
 * nanoseconds enabled and running.
 */
#include <ctype.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <time.h>

#include "expect.h"

#define MOST_EVENTS 16

static long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int open_event(const char *scope, const char *event)
{
	int cpu = strcmp(scope, "task") ? atoi(scope) : -1;
	struct perf_event_attr attr = {
		.type = event[0] == 'r' ? PERF_TYPE_RAW : PERF_TYPE_HARDWARE,
		.size = sizeof(attr),
		.config = strtoull(event + 1, NULL, 16),
		.inherit = cpu < 0,
		.sample_period = event[0] == 's' ? 100000 : 0,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
	};
	int fd = syscall(SYS_perf_event_open, &attr, cpu < 0 ? 0 : -1, cpu, -1, 0);

	if (fd < 0) {
		perror(event);
		exit(1);
	}
	return fd;
}

int main(int argc, char **argv)
{
	unsigned long long values[MOST_EVENTS][3];
	int fds[MOST_EVENTS], events = argc - 3;

	EXPECT(events > 0 && events <= MOST_EVENTS);
	for (int i = 0; i < events; i++)
		fds[i] = open_event(argv[1], argv[3 + i]);
	if (!isdigit(argv[2][0]))
		EXPECT(system(argv[2]) == 0);
	for (long end = now_ms() + atoi(argv[2]); now_ms() < end;)
		relax();
	for (int i = 0; i < events; i++)
		EXPECT(read(fds[i], values[i], sizeof(values[i])) == sizeof(values[i]));
	for (int i = 0; i < events; i++)
		printf("%llu %llu %llu\n", values[i][0], values[i][1], values[i][2]);
	return 0;
}
