/* SPDX-License-Identifier: GPL-2.0 */
/* Makes ioctls with odd numbers, pointers and contents, as an unprivileged user. */
#ifndef FUZZ_IOCTL_H
#define FUZZ_IOCTL_H

#include "page.h"

union argument {
	struct corral_application application;
	struct corral_own_affinity affinity;
	struct corral_details details;
	struct corral_cache cache;
	__u64 words[72];
};

static bool is_zero(const void *start, size_t length)
{
	for (const char *byte = start; length--;)
		if (*byte++)
			return false;
	return true;
}

/* Keeps Corral's type byte: the kernel answers some others itself, for every file. */
static unsigned int make_command(void)
{
	static const unsigned int commands[] = {
		CORRAL_IOC_ATTACH, CORRAL_IOC_NOTIFY, CORRAL_IOC_CLAIM_SLOT,
		CORRAL_IOC_OWN_AFFINITY, CORRAL_IOC_OWN_AFFINITY,
		CORRAL_IOC_NEXT_APPLICATION, CORRAL_IOC_NEXT_APPLICATION,
		CORRAL_IOC_DETAILS, CORRAL_IOC_DETAILS, CORRAL_IOC_NEXT_CACHE,
		CORRAL_IOC_AWAIT_ADMISSION, CORRAL_IOC_BORROW,
	};
	unsigned int damage = below(2) ? 1U << below(32) : roll();

	return PICK(commands) ^ (below(4) ? 0 : damage & ~(_IOC_TYPEMASK << _IOC_TYPESHIFT));
}

/* A pointer to `size` bytes that cannot all be read. */
static void *bad_pointer(size_t size)
{
	static char *edge;

	if (!edge) {
		edge = mmap(NULL, 2 * PAGE_BYTES, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + PAGE_BYTES;
		CHECK(!mprotect(edge, PAGE_BYTES, PROT_NONE));
	}
	return below(2) ? edge - below(size) : below(2) ? NULL : (void *)(-1UL << below(16));
}

static void ask_own_affinity(int device, struct corral_own_affinity *request)
{
	__u32 tids[] = { 0, getpid(), bystander, 1, edgy_number() };
	bool is_ours;

	request->tid = PICK(tids);
	request->reserved = below(8) ? 0 : edgy_number();
	is_ours = !request->tid || request->tid == getpid();
	if (!GIVES(ioctl(device, CORRAL_IOC_OWN_AFFINITY, request),
		   request->reserved ? EINVAL : is_ours ? 0 : ESRCH))
		return;
	CHECK(!alone || !is_zero(&request->cpus, sizeof(request->cpus)));
	for (int cpu = get_nprocs_conf(); cpu < CORRAL_MAX_CPUS; cpu++)
		CHECK(!(request->cpus.words[cpu / 64] >> cpu % 64 & 1));
}

static void ask_for_application(int device, struct corral_application *report)
{
	__u64 after = below(2) ? 0 : edgy_number();
	size_t length;

	report->id = after;
	if (ioctl(device, CORRAL_IOC_NEXT_APPLICATION, report)) {
		CHECK(errno == ENOENT || is_interference(errno));
		return;
	}
	length = strnlen((char *)report->name, sizeof(report->name) - 1);
	CHECK(report->id > after && report->pid != bystander);
	CHECK(report->origin >= CORRAL_ORIGIN_PID && report->origin <= CORRAL_ORIGIN_SCOPE);
	CHECK(is_zero(report->name + length, sizeof(report->name) - length));
	CHECK(is_zero(report->reserved, sizeof(report->reserved)));
}

static void ask_for_details(int device, struct corral_details *report)
{
	struct corral_application listed = {};
	__u32 first_cache = below(2) ? 0 : edgy_number();
	__u64 id, lowest = first_cache;
	size_t length;

	/* Ids count up, so those next to its own are often the bystander's. */
	ioctl(device, CORRAL_IOC_NEXT_APPLICATION, &listed);
	id = below(4) ? listed.id + below(5) - 2 : edgy_number();
	report->id = id;
	report->first_cache = first_cache;
	if (ioctl(device, CORRAL_IOC_DETAILS, report)) {
		CHECK(errno == ENOENT || is_interference(errno));
		return;
	}
	/* One that the caller cannot list must have ended meanwhile. */
	listed.id = id - 1;
	if (alone && (ioctl(device, CORRAL_IOC_NEXT_APPLICATION, &listed) || listed.id != id))
		GIVES(ioctl(device, CORRAL_IOC_DETAILS, report), ENOENT);
	CHECK(report->id == id && report->first_cache == first_cache);
	length = strnlen((char *)report->class_name, sizeof(report->class_name) - 1);
	CHECK(is_zero(report->class_name + length, sizeof(report->class_name) - length));
	CHECK(is_zero(report->reserved, sizeof(report->reserved)));
	CHECK(report->moves || !report->last_move_age_ns);
	for (int index = 0; index < CORRAL_ALLOTMENTS; index++) {
		struct corral_allotment *entry = &report->allotments[index];

		CHECK(entry->mask ? entry->cache >= lowest : is_zero(entry, sizeof(*entry)));
		lowest = entry->mask ? entry->cache + 1ULL : -1ULL;
	}
}

static void ask_for_cache(int device, struct corral_cache *report)
{
	__u32 lowest = below(2) ? 0 : edgy_number();

	report->id = lowest;
	if (ioctl(device, CORRAL_IOC_NEXT_CACHE, report)) {
		CHECK(errno == ENOENT || is_interference(errno));
		return;
	}
	CHECK(report->id >= lowest && report->ways >= 1 && report->ways <= 32);
	CHECK(!is_zero(&report->cpus, sizeof(report->cpus)));
	CHECK(is_zero(report->reserved, sizeof(report->reserved)));
}

static void ioctl_step(void)
{
	struct handle *handle = &handles[below(3)];
	unsigned int command = make_command();
	size_t size = _IOC_SIZE(command);
	union argument argument, before;

	if (!handle->is_open || !below(8))
		page_step();
	open_page(handle);
	if (!handle->is_open)
		return;
	snprintf(progress->doing, sizeof(progress->doing), "ioctl %#x", command);
	for (int index = 0; index < COUNT(argument.words); index++)
		argument.words[index] = edgy_number();
	before = argument;

	switch (command) {
	case CORRAL_IOC_ATTACH:
	case CORRAL_IOC_BORROW:
		return attach_with(handle, command);
	case CORRAL_IOC_CLAIM_SLOT:
		return claim_slot(handle);
	case CORRAL_IOC_AWAIT_ADMISSION:
		CHECK(!ioctl(handle->device, command, edgy_number()) || errno == EPERM);
		return;
	case CORRAL_IOC_NOTIFY:
		GIVES(ioctl(handle->device, command, edgy_number()), 0);
		return;
	case CORRAL_IOC_OWN_AFFINITY:
	case CORRAL_IOC_NEXT_APPLICATION:
	case CORRAL_IOC_DETAILS:
	case CORRAL_IOC_NEXT_CACHE:
		if (!below(4))
			GIVES(ioctl(handle->device, command, bad_pointer(size)), EFAULT);
		else if (command == CORRAL_IOC_OWN_AFFINITY)
			ask_own_affinity(handle->device, &argument.affinity);
		else if (command == CORRAL_IOC_DETAILS)
			ask_for_details(handle->device, &argument.details);
		else if (command == CORRAL_IOC_NEXT_CACHE)
			ask_for_cache(handle->device, &argument.cache);
		else
			ask_for_application(handle->device, &argument.application);
		break;
	default:
		GIVES(ioctl(handle->device, command, &argument), ENOTTY);
		size = 0;
	}
	CHECK(!memcmp((char *)&argument + size, (char *)&before + size, sizeof(argument) - size));
}

#endif
