/* SPDX-License-Identifier: GPL-2.0 */
/* What the parts of the fuzzer share: random numbers, checks, and access to sysfs. */
#ifndef FUZZ_H
#define FUZZ_H

#include <ctype.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

#include "corral_uapi.h"
#include "../expect.h"

#define SYS "/sys/kernel/corral/"
#define PAGE_BYTES 4096

#define COUNT(array) ((int)(sizeof(array) / sizeof(*(array))))
#define PICK(array) ((array)[below(COUNT(array))])
#define CHECK(condition) check_at(!!(condition), #condition, __FILE__, __LINE__)

/* Shared between the fuzzer's processes, so that each can say where it failed. */
static struct {
	unsigned long long seed;
	const char *target;
	long step;
	char doing[256];
} *progress;

static bool alone;
static pid_t bystander;
static __thread __u64 random_state;

static void check_at(bool holds, const char *text, const char *file, int line)
{
	if (holds)
		return;
	fprintf(stderr, "seed %llu, %s, step %ld (%s): %s:%d: expected %s (errno %d)\n",
		progress->seed, progress->target, progress->step, progress->doing, file, line,
		text, errno);
	_exit(1);
}

/* SplitMix64 */
static __u64 roll(void)
{
	__u64 bits = random_state += 0x9e3779b97f4a7c15;

	bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
	return bits ^ (bits >> 31);
}

static unsigned int below(unsigned int limit)
{
	return roll() % limit;
}

/* Small, next to a power of two, or anything. */
static __u64 edgy_number(void)
{
	switch (below(4)) {
	case 0:
		return below(5);
	case 1:
		return (1ULL << below(64)) + below(3) - 1;
	case 2:
		return -1ULL - below(2);
	default:
		return roll() >> below(64);
	}
}

/* The child dies with its parent. */
static pid_t fork_tied(void)
{
	pid_t child = fork();

	CHECK(child >= 0);
	if (!child)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return child;
}

/* Whether `error` may be the doing of someone who unloads modules or fails allocations. */
static bool is_interference(int error)
{
	return !alone && (error == ENOENT || error == ENODEV || error == ENXIO || error == ENOMEM);
}

/* Any bytes, and a NUL after them. There is room for more than sysfs takes. */
struct text {
	int length;
	char bytes[2 * PAGE_BYTES];
};

static void append(struct text *text, const char *format, ...)
{
	int room = sizeof(text->bytes) - text->length, wanted;
	va_list arguments;

	va_start(arguments, format);
	wanted = vsnprintf(text->bytes + text->length, room, format, arguments);
	va_end(arguments);
	text->length += wanted < room ? wanted : room - 1;
}

static bool same(const struct text *one, const struct text *other)
{
	return one->length == other->length && !memcmp(one->bytes, other->bytes, one->length);
}

static int open_file(const char *name, int flags)
{
	char path[256];

	snprintf(path, sizeof(path), "%s%s", name[0] == '/' ? "" : SYS, name);
	return open(path, flags);
}

/* Leaves `text` empty if the file cannot be read. */
static bool get(const char *name, struct text *text)
{
	int file = open_file(name, O_RDONLY);
	int length = read(file, text->bytes, PAGE_BYTES);

	close(file);
	text->length = length < 0 ? 0 : length;
	text->bytes[text->length] = 0;
	return length >= 0;
}

/* Returns the errno, or 0. */
static int put_bytes(const char *name, const char *bytes, int length)
{
	int file = open_file(name, O_WRONLY);
	int error = file < 0 || write(file, bytes, length) < 0 ? errno : 0;

	close(file);
	return error;
}

static int put(const char *name, const struct text *text)
{
	return put_bytes(name, text->bytes, text->length);
}

static int put_string(const char *name, const char *string)
{
	return put_bytes(name, string, strlen(string));
}

#endif
