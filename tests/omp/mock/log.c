// SPDX-License-Identifier: GPL-2.0
/*
 * Preloaded between libcorral_omp.so and the mock of /dev/corral, this shows
 * what the preload did in a program that cannot tell. It appends a line to the
 * file MOCK_LOG when the device is opened, and when a thread parks.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NEXT(function)	((typeof(function) *)dlsym(RTLD_NEXT, #function))

/* dlsym() takes the loader's lock, which another thread may hold while this one parks. */
static typeof(syscall) *next_syscall;

static void log_line(const char *line)
{
	int fd = openat(AT_FDCWD, getenv("MOCK_LOG"), O_WRONLY | O_APPEND | O_CLOEXEC);

	if (fd < 0 || write(fd, line, strlen(line)) < 0)
		abort();
	close(fd);
}

int open(const char *path, int flags, ...)
{
	va_list rest;
	int mode;

	va_start(rest, flags);
	mode = va_arg(rest, int);
	va_end(rest);
	if (!strcmp(path, "/dev/corral"))
		log_line("opened\n");
	return NEXT(open)(path, flags, mode);
}

long syscall(long number, ...)
{
	long args[6];
	va_list rest;

	va_start(rest, number);
	for (int i = 0; i < 6; i++)
		args[i] = va_arg(rest, long);
	va_end(rest);
	/* libgomp makes its futex calls inline, and Rust's library waits with a bit set. */
	if (number == SYS_futex && (int)args[1] == FUTEX_WAIT_PRIVATE && args[3])
		log_line("parked\n");
	if (!next_syscall)
		next_syscall = NEXT(syscall);
	return next_syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}
