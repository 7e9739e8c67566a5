// SPDX-License-Identifier: GPL-2.0
/*
 * Preloaded, this stands in for /dev/corral, so that libcorral_omp.so runs with
 * no module. With MOCK_SEED set, a look at the clock may move the thread to the
 * other kind of core, or change the thread target.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "device.h"

#define SLOTS	60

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

void mock_set_clock(long milliseconds)
{
	stopped_ms = milliseconds;
}

/* No program that runs over the mock creates a file. */
int open(const char *path, int flags, ...)
{
	struct page empty = { .header = { CORRAL_PAGE_MAGIC, CORRAL_ABI_VERSION, SLOTS } };
	int fd;

	if (strcmp(path, "/dev/corral"))
		return openat(AT_FDCWD, path, flags);
	fd = memfd_create("corral", MFD_CLOEXEC);
	if (write(fd, &empty, sizeof(empty)) != sizeof(empty))
		abort();
	return fd;
}

int ioctl(int fd, unsigned long request, ...)
{
	int index = request == CORRAL_IOC_CLAIM_SLOT ? claims++ : SLOTS;

	if (index >= SLOTS) {
		errno = request == CORRAL_IOC_CLAIM_SLOT ? ENOSPC : ENOTTY;
		return -1;
	}
	page = mmap(NULL, sizeof(*page), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	slot = &page->slots[index];
	seed = getenv("MOCK_SEED") ? atoi(getenv("MOCK_SEED")) * SLOTS + index : 0;
	return index;
}

/* Each return has the preload look at the target. */
int poll(struct pollfd *fds, nfds_t count, int timeout)
{
	usleep(2000);
	return 0;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
	if (seed && rand_r(&seed) % 8 == 0)
		slot->core_type = rand_r(&seed) % 2 ? CORRAL_CORE_BIG : CORRAL_CORE_SMALL;
	if (seed && rand_r(&seed) % 32 == 0)
		page->header.thread_target = rand_r(&seed) % 4;
	if (stopped_ms < 0)
		return syscall(SYS_clock_gettime, clock, time);
	*time = (struct timespec){ stopped_ms / 1000, stopped_ms % 1000 * 1000000 };
	return 0;
}
