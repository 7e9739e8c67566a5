/* SPDX-License-Identifier: GPL-2.0 */
/* Checks and dispatch for the programs that the guest tests run. */
#ifndef EXPECT_H
#define EXPECT_H

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Only keeps a fault from hanging the test. */
#define TIMEOUT_MS 30000

static inline void expect_at(int holds, const char *text, int line)
{
	if (holds)
		return;
	fprintf(stderr, "line %d: expected %s (errno %d)\n", line, text, errno);
	exit(1);
}

static inline int keep_waiting(int waited_ms, const char *text, int line)
{
	expect_at(waited_ms < TIMEOUT_MS, text, line);
	usleep(10000);
	return waited_ms + 10;
}

#define EXPECT(condition) expect_at(!!(condition), #condition, __LINE__)
#define REFUSED(call, error) EXPECT((long)(call) == -1 && errno == (error))
#define EVENTUALLY(condition) \
	do { \
		for (int waited = 0; !(condition);) \
			waited = keep_waiting(waited, #condition, __LINE__); \
	} while (0)

/* One step of a busy loop. A lockstep guest counts a pause as 100 instructions, and pays for one. */
static inline void relax(void)
{
	asm volatile(".rept 100; pause; .endr");
}

struct command {
	const char *name;
	void (*run)(const char *argument);
};

/* Runs the command that argv[1] names; the list ends with an empty one. */
static inline int dispatch(const struct command *command, int argc, char **argv)
{
	setbuf(stdout, NULL);
	EXPECT(argc > 1);
	while (command->name && strcmp(command->name, argv[1]))
		command++;
	EXPECT(command->name);
	command->run(argv[2]);
	return 0;
}

#endif
