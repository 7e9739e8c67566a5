// SPDX-License-Identifier: GPL-2.0
/* Uses and misuses /dev/corral directly, without libcorral. */

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "corral_uapi.h"
#include "allowed.h"
#include "expect.h"

#define PAGE_BYTES 4096
#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)

static int device;
static struct corral_page_header *header;
static struct corral_page_slot *slots;

static int open_device(void)
{
	return open("/dev/corral", O_RDWR | O_NONBLOCK);
}

static void *map(size_t size, int flags, off_t offset)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, flags, device, offset);
}

static void map_page(void)
{
	device = open_device();
	header = map(PAGE_BYTES, MAP_SHARED, 0);
	EXPECT(header != MAP_FAILED);
	slots = (void *)(header + 1);
}

static void attach_malleable(const char *max_threads)
{
	map_page();
	header->malleable = 1;
	header->max_threads = max_threads ? atoi(max_threads) : 0;
	EXPECT(!ioctl(device, CORRAL_IOC_ATTACH));
	EXPECT(!ioctl(device, CORRAL_IOC_NOTIFY));
}

/* Prints its target whenever poll() says that it has changed. */
static void print_targets(void)
{
	struct pollfd changed = { .fd = device, .events = POLLIN };
	__u64 changes;

	while (poll(&changed, 1, -1) == 1) {
		EXPECT(read(device, &changes, sizeof(changes)) == sizeof(changes));
		printf("%u\n", LOAD(header->thread_target));
	}
}

static void follow(const char *max_threads)
{
	attach_malleable(max_threads);
	print_targets();
}

static void follow_unattached(const char *unused)
{
	map_page();
	header->malleable = 1;
	print_targets();
}

static void attach(const char *unused)
{
	EXPECT(!ioctl(open_device(), CORRAL_IOC_ATTACH));
}

static void attach_refused(const char *unused)
{
	REFUSED(ioctl(open_device(), CORRAL_IOC_ATTACH), EPERM);
}

static void count_applications(const char *unused)
{
	struct corral_application application = {};
	int count = 0;

	device = open_device();
	while (!ioctl(device, CORRAL_IOC_NEXT_APPLICATION, &application))
		count++;
	EXPECT(errno == ENOENT);
	printf("%d\n", count);
}

static void misuse_in_child(void)
{
	unsigned char resident;
	int status;

	if (!fork()) {
		REFUSED(mincore(header, PAGE_BYTES, &resident), ENOMEM);
		REFUSED(ioctl(device, CORRAL_IOC_CLAIM_SLOT), EPERM);
		REFUSED(map(PAGE_BYTES, MAP_SHARED, 0), EPERM);
		exit(0);
	}
	EXPECT(wait(&status) > 0 && !status);
}

static void misuse(const char *unused)
{
	struct corral_own_affinity foreign = { .tid = 1 };
	__u64 changes;

	device = open_device();
	REFUSED(ioctl(device, CORRAL_IOC_CLAIM_SLOT), ENOSPC);
	REFUSED(map(PAGE_BYTES, MAP_PRIVATE, 0), EINVAL);
	REFUSED(map(PAGE_BYTES, MAP_SHARED, PAGE_BYTES), EINVAL);
	REFUSED(map(CORRAL_MAX_PAGE_BYTES + PAGE_BYTES, MAP_SHARED, 0), EINVAL);
	header = map(CORRAL_MAX_PAGE_BYTES, MAP_SHARED, 0);
	EXPECT(header != MAP_FAILED && header->magic == CORRAL_PAGE_MAGIC);
	EXPECT(header->version == CORRAL_ABI_VERSION && header->slots == 65532);
	REFUSED(map(PAGE_BYTES, MAP_SHARED, 0), EBUSY);
	REFUSED(read(device, &changes, sizeof(changes)), EAGAIN);
	REFUSED(read(device, &changes, 4), EINVAL);
	REFUSED(write(device, &changes, sizeof(changes)), EINVAL);
	REFUSED(ioctl(device, _IO(0xC7, 99)), ENOTTY);
	REFUSED(ioctl(device, CORRAL_IOC_NEXT_APPLICATION, NULL), EFAULT);
	REFUSED(ioctl(device, CORRAL_IOC_OWN_AFFINITY, &foreign), ESRCH);
	misuse_in_child();
	for (int opened = 1; opened < CORRAL_MAX_OPEN_PAGES; opened++)
		EXPECT(open_device() >= 0);
	REFUSED(open_device(), EMFILE);
}

static void *claim_second_slot(void *unused)
{
	EXPECT(ioctl(device, CORRAL_IOC_CLAIM_SLOT) == 1);
	EXPECT(!slots[1].big_core_priority);
	slots[1].big_core_priority = 9;
	return NULL;
}

/* Expects CPU 0 to be big and CPU 1 small. Moves to one, and returns its type. */
static int move_to(int cpu)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	EXPECT(!sched_setaffinity(0, sizeof(cpus), &cpus));
	return cpu ? CORRAL_CORE_SMALL : CORRAL_CORE_BIG;
}

static void use_slots(const char *unused)
{
	pthread_t thread;

	attach_malleable(NULL);
	EXPECT(ioctl(device, CORRAL_IOC_CLAIM_SLOT) == 0);
	EXPECT(ioctl(device, CORRAL_IOC_CLAIM_SLOT) == 0);
	for (int round = 0; round < 4; round++) {
		int type = move_to(round % 2);

		EVENTUALLY(LOAD(slots[0].core_type) == type);
		EXPECT(!pthread_create(&thread, NULL, claim_second_slot, NULL));
		EXPECT(!pthread_join(thread, NULL));
	}
}

/* Has a slot in as many pages as it may open, and closes the first once it is continued. */
static void use_many_pages(const char *unused)
{
	struct corral_page_slot *own[CORRAL_MAX_OPEN_PAGES];
	struct corral_page_header *first_header;
	int first_device;

	attach_malleable(NULL);
	first_device = device;
	first_header = header;
	for (int page = 0; page < CORRAL_MAX_OPEN_PAGES; page++) {
		if (page)
			map_page();
		EXPECT(ioctl(device, CORRAL_IOC_CLAIM_SLOT) == 0);
		own[page] = slots;
	}
	for (int round = 0; round < 4; round++) {
		int type = move_to(round % 2);

		for (int page = 0; page < CORRAL_MAX_OPEN_PAGES; page++)
			EVENTUALLY(LOAD(own[page]->core_type) == type);
	}
	own[0]->big_core_priority = 7;
	own[1]->big_core_priority = 9;
	own[CORRAL_MAX_OPEN_PAGES - 1]->cache_ways_limit = 3;
	raise(SIGSTOP);
	EXPECT(!munmap(first_header, PAGE_BYTES) && !close(first_device));
	pause();
}

/* Prints the core type in its slot, and again at each change. */
static void watch_core_type(const char *unused)
{
	unsigned int shown = CORRAL_CORE_UNKNOWN;

	attach_malleable(NULL);
	EXPECT(ioctl(device, CORRAL_IOC_CLAIM_SLOT) == 0);
	for (;; usleep(20000)) {
		unsigned int type = LOAD(slots[0].core_type);

		if (type != shown)
			dprintf(STDOUT_FILENO, "%s\n", type == CORRAL_CORE_BIG ? "big" :
				type == CORRAL_CORE_SMALL ? "small" : "unknown");
		shown = type;
	}
}

static void *spin_with_priority(void *priority)
{
	int slot = ioctl(device, CORRAL_IOC_CLAIM_SLOT);

	EXPECT(slot >= 0);
	slots[slot].big_core_priority = (long)priority;
	EXPECT(!ioctl(device, CORRAL_IOC_NOTIFY));
	for (;;)
		relax();
	return NULL;
}

/* Four busy threads, whose priorities rise in the order of their creation. */
static void spin_ranked(const char *unused)
{
	pthread_t thread;

	attach_malleable(NULL);
	for (long priority = 1; priority < 4; priority++)
		EXPECT(!pthread_create(&thread, NULL, spin_with_priority, (void *)priority));
	spin_with_priority(NULL);
}

/* Expects to be confined to CPU 0 of 4. */
static void own_affinity(const char *unused)
{
	struct corral_own_affinity own = {};

	attach_malleable(NULL);
	EVENTUALLY(allowed_cpus(gettid()) == 1);
	EXPECT(!ioctl(device, CORRAL_IOC_OWN_AFFINITY, &own) && own.cpus.words[0] == 0xf);
}

static void exaggerate(const char *unused)
{
	attach_malleable(NULL);
	EXPECT(ioctl(device, CORRAL_IOC_CLAIM_SLOT) == 0);
	memset(header, 0xff, PAGE_BYTES);
	/* That would take the place of the desire. */
	header->delegated = 0;
	header->work_ns = 5;
	pause();
}

static void scribble(const char *rounds)
{
	unsigned char *bytes;

	attach_malleable(NULL);
	bytes = (void *)header;
	srand(1);
	for (int round = 0; round < atoi(rounds); round++) {
		for (int index = 0; index < PAGE_BYTES; index++)
			bytes[index] = rand() % 3 ? rand() : 0;
		EXPECT(ioctl(device, CORRAL_IOC_CLAIM_SLOT) == 0);
		EXPECT(!ioctl(device, CORRAL_IOC_NOTIFY));
		usleep(2000);
	}
}

/* Leaves the device open across exec, which must end the page all the same. */
static void exec_with_page(const char *unused)
{
	sigset_t go;

	/* It must not stop to wait, since a stopped process does not count as malleable. */
	sigemptyset(&go);
	sigaddset(&go, SIGUSR1);
	EXPECT(!sigprocmask(SIG_BLOCK, &go, NULL));
	attach_malleable(NULL);
	EXPECT(sigwaitinfo(&go, NULL) == SIGUSR1);
	execlp("sleep", "sleep", "1000", NULL);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "follow", follow },
		{ "follow-unattached", follow_unattached },
		{ "attach", attach },
		{ "attach-refused", attach_refused },
		{ "count", count_applications },
		{ "misuse", misuse },
		{ "slots", use_slots },
		{ "many-pages", use_many_pages },
		{ "core-type", watch_core_type },
		{ "ranked", spin_ranked },
		{ "own-affinity", own_affinity },
		{ "exaggerate", exaggerate },
		{ "scribble", scribble },
		{ "exec", exec_with_page },
		{}
	};

	return dispatch(commands, argc, argv);
}
