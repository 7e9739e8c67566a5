/* SPDX-License-Identifier: GPL-2.0 */
/* Opens, maps, scribbles on and abandons pages in any order, as an unprivileged user. */
#ifndef FUZZ_PAGE_H
#define FUZZ_PAGE_H

#include "fuzz.h"

/* Checks that `call` gives `error`, where 0 is success. Says whether it succeeded. */
#define GIVES(call, error) gave((long)(call), error, #call " to give " #error, __FILE__, __LINE__)

/* An open file lives for as long as it has a descriptor or a mapping. */
static struct handle {
	bool is_open, is_writable, was_mapped;
	int device;
	void *start;
	size_t size;
} handles[CORRAL_MAX_OPEN_PAGES + 2];

static bool gave(long result, int error, const char *text, const char *file, int line)
{
	check_at(result == -1 ? errno == error || is_interference(errno) : !error, text, file, line);
	return result != -1;
}

static void open_page(struct handle *handle)
{
	int live = 0;

	if (handle->is_open || handle->start)
		return;
	for (int index = 0; index < COUNT(handles); index++)
		live += handles[index].is_open || handles[index].start;
	*handle = (struct handle){ .is_writable = below(12) };
	handle->device = open("/dev/corral", O_NONBLOCK | (handle->is_writable ? O_RDWR : O_RDONLY));
	/* Whoever reads this process's files in /proc can delay their release. */
	if (handle->device >= 0 || errno != EMFILE)
		handle->is_open = GIVES(handle->device, live < CORRAL_MAX_OPEN_PAGES ? 0 : EMFILE);
	else
		CHECK(live == CORRAL_MAX_OPEN_PAGES || !alone);
}

static void close_page(struct handle *handle)
{
	CHECK(!handle->is_open || !close(handle->device));
	handle->is_open = false;
}

static void check_fresh(const struct corral_page_header *header, size_t size)
{
	const __u64 *words = (const void *)header;

	CHECK(header->magic == CORRAL_PAGE_MAGIC && header->version == CORRAL_ABI_VERSION);
	CHECK(header->slots == (size - sizeof(*header)) / sizeof(struct corral_page_slot));
	for (size_t index = 1; index < size / sizeof(*words); index++)
		CHECK(words[index] == (index == 1 ? header->slots : 0));
}

static void map_page(struct handle *handle)
{
	size_t size = below(16) ? (1 + below(3)) * PAGE_BYTES : CORRAL_MAX_PAGE_BYTES + PAGE_BYTES;
	off_t offset = below(16) ? 0 : PAGE_BYTES << below(30);
	int flags = below(16) ? MAP_SHARED : MAP_PRIVATE, error = 0;
	void *start;

	if (!handle->is_open)
		return;
	if (!handle->is_writable && flags == MAP_SHARED)
		error = EACCES;
	else if (handle->was_mapped)
		error = EBUSY;
	else if (size > CORRAL_MAX_PAGE_BYTES || offset || flags != MAP_SHARED)
		error = EINVAL;
	start = mmap(NULL, size - below(2), PROT_READ | PROT_WRITE, flags, handle->device, offset);
	if (!GIVES(start, error))
		return;
	check_fresh(start, size);
	handle->start = start;
	handle->size = size;
	handle->was_mapped = true;
}

/* What is left of the mapping may fault, so it goes right afterwards. */
static void mangle_and_unmap(struct handle *handle)
{
	static const int advice[] = { MADV_DONTNEED, MADV_DOFORK, MADV_REMOVE, MADV_PAGEOUT };
	size_t part = below(3) * PAGE_BYTES;

	if (!handle->start)
		return;
	GIVES(mprotect(handle->start, handle->size, PROT_READ | PROT_EXEC), EACCES);
	if (below(2))
		madvise(handle->start, handle->size, PICK(advice));
	if (below(2) && part < handle->size)
		GIVES(munmap(handle->start + part, PAGE_BYTES), 0);
	if (handle->is_open)
		GIVES(ioctl(handle->device, CORRAL_IOC_NOTIFY), 0);
	GIVES(munmap(handle->start, handle->size), 0);
	handle->start = NULL;
}

static void move_page(struct handle *handle)
{
	void *place;

	if (!handle->start)
		return;
	GIVES(mremap(handle->start, handle->size, 2 * handle->size, MREMAP_MAYMOVE), EFAULT);
	place = mmap(NULL, handle->size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (GIVES(mremap(handle->start, handle->size, handle->size,
			 MREMAP_MAYMOVE | MREMAP_FIXED, place), 0))
		handle->start = place;
}

/* Most of all on the header and the first slots, which are what the kernel reads. */
static void scribble(struct handle *handle)
{
	for (int words = below(200); handle->start && words--;) {
		size_t offset = below(below(8) ? 512 : handle->size);

		if (below(2))
			__atomic_store_n((__u32 *)handle->start + offset / 4, edgy_number(),
					 __ATOMIC_RELAXED);
		else
			__atomic_store_n((__u64 *)handle->start + offset / 8, edgy_number(),
					 __ATOMIC_RELAXED);
	}
}

static void claim_slot(struct handle *handle)
{
	int slot;

	if (!handle->is_open)
		return;
	slot = ioctl(handle->device, CORRAL_IOC_CLAIM_SLOT);
	if (!GIVES(slot, handle->was_mapped ? 0 : ENOSPC))
		return;
	CHECK(sizeof(struct corral_page_header) + slot * sizeof(struct corral_page_slot) <
	      handle->size);
	CHECK(ioctl(handle->device, CORRAL_IOC_CLAIM_SLOT) == slot || is_interference(errno));
}

static void attach_with(struct handle *handle, unsigned int command)
{
	/* Someone else may have turned self_attach off. */
	CHECK(!handle->is_open || !ioctl(handle->device, command) ||
	      (!alone && errno == EPERM) || is_interference(errno));
}

static void attach(struct handle *handle)
{
	attach_with(handle, CORRAL_IOC_ATTACH);
}

static void notify(struct handle *handle)
{
	if (handle->is_open)
		GIVES(ioctl(handle->device, CORRAL_IOC_NOTIFY), 0);
	usleep(below(3000));
}

static void await_change(struct handle *handle)
{
	struct pollfd changed = { .fd = handle->device, .events = POLLIN | POLLOUT };
	__u64 changes[2] = {};
	ssize_t length;

	if (!handle->is_open)
		return;
	CHECK(poll(&changed, 1, below(2)) >= 0 && !(changed.revents & ~POLLIN));
	GIVES(read(handle->device, changes, below(8)), EINVAL);
	length = read(handle->device, changes, 8 + below(9));
	CHECK(length == 8 ? changes[0] && !changes[1] : errno == EAGAIN && !changed.revents);
}

struct racer {
	pthread_t thread;
	struct handle *handle;
	__u64 random_state;
};

static void *race(void *argument)
{
	struct racer *racer = argument;

	random_state = racer->random_state;
	claim_slot(racer->handle);
	for (int round = 0; round < 4; round++) {
		scribble(racer->handle);
		notify(racer->handle);
	}
	return NULL;
}

static void race_threads(struct handle *handle)
{
	struct racer racers[3];

	for (int index = 0; index < COUNT(racers); index++) {
		racers[index] = (struct racer){ .handle = handle, .random_state = roll() };
		CHECK(!pthread_create(&racers[index].thread, NULL, race, &racers[index]));
	}
	for (int index = 0; index < COUNT(racers); index++)
		CHECK(!pthread_join(racers[index].thread, NULL));
}

/* The child gets nothing from its parent's page, and leaves one of its own in a hurry. */
static void fork_child(struct handle *handle)
{
	pid_t child = fork_tied();
	char device[16];
	int status;

	if (child) {
		CHECK(waitpid(child, &status, 0) == child && (!status || status == SIGKILL));
		return;
	}
	if (handle->is_open)
		GIVES(ioctl(handle->device, CORRAL_IOC_CLAIM_SLOT), EPERM);
	memset(handles, 0, sizeof(handles));
	open_page(handle);
	map_page(handle);
	scribble(handle);
	attach(handle);
	claim_slot(handle);
	notify(handle);
	if (handle->is_open && !below(6)) {
		snprintf(device, sizeof(device), "%d", handle->device);
		CHECK(!execl("/proc/self/exe", "test-fuzz", "after-exec", device, NULL));
	}
	if (below(2))
		raise(SIGKILL);
	_exit(0);
}

static void page_step(void)
{
	static void (*const actions[])(struct handle *) = {
		map_page, map_page, scribble, scribble, scribble, claim_slot, claim_slot, attach,
		notify, notify, await_change, move_page, mangle_and_unmap, close_page, race_threads,
		fork_child,
	};
	struct handle *handle = &handles[below(below(2) ? 3 : COUNT(handles))];

	open_page(handle);
	if (!handle->was_mapped && below(2))
		map_page(handle);
	PICK(actions)(handle);
}

#endif
