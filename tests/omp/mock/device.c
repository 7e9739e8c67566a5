// SPDX-License-Identifier: GPL-2.0
/*
 * Preloaded, this stands in for /dev/corral, so that libcorral_omp.so runs with
 * no module. Its settings are in the environment:
 *
 *	MOCK_SEED	a look at the clock may move the thread to the other
 *			kind of core, or change the thread target
 *	MOCK_TARGET	the thread target at the start
 *	MOCK_CHURN	every 2 ms the target is drawn anew, from 1 up to this; and
 *			the first looks at the clock are slow, so that threads
 *			get to park even in a short loop
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* The C library declares that poll() only writes its array. */
#include <linux/poll.h>

#include "device.h"

#define SLOTS	60
#define SLOW_LOOKS	100
/* These tell the mock's descriptors from the program's. */
#define SEALS	(F_SEAL_GROW | F_SEAL_SHRINK)

struct page {
	struct corral_page_header header;
	struct corral_page_slot slots[SLOTS];
};

static _Atomic int claims;
static __thread struct page *page;
static __thread struct corral_page_slot *slot;
static __thread unsigned int seed;
static __thread long stopped_ms = -1;

struct corral_page_slot *mock_slot(void)
{
	return slot;
}

struct corral_page_header *mock_header(void)
{
	return &page->header;
}

void mock_set_clock(long milliseconds)
{
	stopped_ms = milliseconds;
}

static int setting(const char *name)
{
	return getenv(name) ? atoi(getenv(name)) : 0;
}

static bool is_mock(int fd)
{
	int saved = errno, seals = fcntl(fd, F_GET_SEALS);

	errno = saved;
	return seals == SEALS;
}

static struct page *map(int fd)
{
	return mmap(NULL, sizeof(struct page), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

static int open_mock(void)
{
	struct page empty = { .header = { CORRAL_PAGE_MAGIC, CORRAL_ABI_VERSION, SLOTS } };
	int fd = memfd_create("corral", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0)
		return fd;
	empty.header.thread_target = setting("MOCK_TARGET");
	if (write(fd, &empty, sizeof(empty)) != sizeof(empty) || fcntl(fd, F_ADD_SEALS, SEALS))
		abort();
	return fd;
}

/* Like the kernel, these two take their last argument whether or not it was passed. */
int open(const char *path, int flags, ...)
{
	va_list rest;
	int mode;

	va_start(rest, flags);
	mode = va_arg(rest, int);
	va_end(rest);
	return strcmp(path, "/dev/corral") ? openat(AT_FDCWD, path, flags, mode) : open_mock();
}

int ioctl(int fd, unsigned long request, ...)
{
	void *argument;
	va_list rest;
	int index;

	va_start(rest, request);
	argument = va_arg(rest, void *);
	va_end(rest);
	if (!is_mock(fd))
		return syscall(SYS_ioctl, fd, request, argument);

	index = request == CORRAL_IOC_CLAIM_SLOT ? claims++ : SLOTS;
	if (index >= SLOTS) {
		errno = request == CORRAL_IOC_CLAIM_SLOT ? ENOSPC : ENOTTY;
		return -1;
	}
	page = map(fd);
	slot = &page->slots[index];
	seed = setting("MOCK_SEED") ? setting("MOCK_SEED") * SLOTS + index : 0;
	return index;
}

/* Each return has the preload look at the target. */
int poll(struct pollfd *fds, unsigned long count, int timeout)
{
	static __thread unsigned int draws;
	int most, ready;

	if (!count || !is_mock(fds->fd))
		return syscall(SYS_poll, fds, count, timeout);
	ready = syscall(SYS_poll, fds + 1, count - 1, 2);
	most = setting("MOCK_CHURN");
	page = most && !page ? map(fds->fd) : page;
	if (most && page != MAP_FAILED)
		page->header.thread_target = 1 + rand_r(&draws) % most;
	return ready;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
	static _Atomic int looks;

	/* The first thread into a loop looks, to time it. The others catch up meanwhile. */
	if (looks < SLOW_LOOKS && looks++ < SLOW_LOOKS && setting("MOCK_CHURN"))
		usleep(1000);
	if (seed && rand_r(&seed) % 8 == 0)
		slot->core_type = rand_r(&seed) % 2 ? CORRAL_CORE_BIG : CORRAL_CORE_SMALL;
	if (seed && rand_r(&seed) % 32 == 0)
		page->header.thread_target = rand_r(&seed) % 4;
	if (stopped_ms < 0)
		return syscall(SYS_clock_gettime, clock, time);
	*time = (struct timespec){ stopped_ms / 1000, stopped_ms % 1000 * 1000000 };
	return 0;
}
