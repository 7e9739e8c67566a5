// SPDX-License-Identifier: GPL-2.0
/* Asks /dev/corral for more than a user's share. */

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "corral_uapi.h"
#include "expect.h"

#define PAGE_BYTES 4096
#define STACK_BYTES 16384

static int device, taken, refusal;
static sem_t done;

static int open_device(void)
{
	return open("/dev/corral", O_RDWR | O_NONBLOCK);
}

static void *map(int file, size_t size)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

static int take_page(void)
{
	return open_device() >= 0;
}

static int take_mapping(void)
{
	return map(open_device(), CORRAL_MAX_PAGE_BYTES) != MAP_FAILED;
}

static int take_application(void)
{
	return !ioctl(device, CORRAL_IOC_ATTACH);
}

typedef int (*taker)(void);

static taker find_taker(const char *kind)
{
	if (!strcmp(kind, "pages"))
		return take_page;
	return strcmp(kind, "mappings") ? take_application : take_mapping;
}

static int take_for_a_process(void *kind)
{
	taker take = find_taker(kind);
	int most = take == take_application ? 1 : CORRAL_MAX_OPEN_PAGES;

	while (most-- && !refusal) {
		if (take())
			taken++;
		else
			refusal = errno;
	}
	sem_post(&done);
	while (take == take_application)
		pause();
	return 0;
}

/* Takes pages, mappings or applications until it is refused, says how it went, and keeps them. */
static void hoard(const char *kind)
{
	device = open_device();
	EXPECT(!sem_init(&done, 0, 0));
	while (!refusal) {
		/* These share the memory and the files, and so are quick to make. */
		EXPECT(clone(take_for_a_process, malloc(STACK_BYTES) + STACK_BYTES,
			     CLONE_VM | CLONE_FILES | SIGCHLD, (void *)kind) > 0);
		EXPECT(!sem_wait(&done));
	}
	printf("%d %s\n", taken, strerrorname_np(refusal));
	pause();
}

static void take_one(const char *kind)
{
	device = open_device();
	puts(find_taker(kind)() ? "taken" : strerrorname_np(errno));
}

/* Stops, for root to give its new user namespace a range of uids, and takes one of those. */
static void take_in_disguise(const char *kind)
{
	EXPECT(!unshare(CLONE_NEWUSER));
	raise(SIGSTOP);
	EXPECT(!setuid(1));
	take_one(kind);
}

static void keep_mapping(const char *unused)
{
	EXPECT(take_mapping());
	pause();
}

static struct claimant {
	pthread_t thread;
	sem_t leave;
	int slot;
} claimants[(2 * PAGE_BYTES - sizeof(struct corral_page_header)) / sizeof(struct corral_page_slot)];

static void *claim(void *argument)
{
	struct claimant *claimant = argument;

	claimant->slot = ioctl(device, CORRAL_IOC_CLAIM_SLOT);
	sem_post(&done);
	sem_wait(&claimant->leave);
	return NULL;
}

/* Fills a page with more threads than a claim looks at, and has one make room. */
static void fill_slots(const char *unused)
{
	const int count = sizeof(claimants) / sizeof(*claimants);
	struct corral_page_slot *slots;
	pthread_attr_t small;

	device = open_device();
	slots = map(device, 2 * PAGE_BYTES) + sizeof(struct corral_page_header);
	EXPECT(!sem_init(&done, 0, 0) && !pthread_attr_init(&small));
	EXPECT(!pthread_attr_setstacksize(&small, 4 * STACK_BYTES));
	for (int index = 0; index < count; index++) {
		EXPECT(!sem_init(&claimants[index].leave, 0, 0));
		EXPECT(!pthread_create(&claimants[index].thread, &small, claim, &claimants[index]));
		EXPECT(!sem_wait(&done) && claimants[index].slot == index);
	}
	REFUSED(ioctl(device, CORRAL_IOC_CLAIM_SLOT), ENOSPC);
	slots[100].beacon_duration_ns = 1;
	EXPECT(!sem_post(&claimants[100].leave) && !pthread_join(claimants[100].thread, NULL));
	EXPECT(ioctl(device, CORRAL_IOC_CLAIM_SLOT) == 100 && !slots[100].beacon_duration_ns);
}

/* With a change of its target waiting, it leaves the descriptor to another user's process. */
static void hand_down(const char *unused)
{
	struct corral_application application = {};
	struct corral_details parents_details = {};
	struct pollfd changed = { .events = POLLIN };
	struct corral_page_header *header;
	__u64 changes;
	int status;

	changed.fd = device = open_device();
	header = map(device, PAGE_BYTES);
	header->malleable = 1;
	EXPECT(take_application() && poll(&changed, 1, TIMEOUT_MS) == 1);
	while (application.pid != getpid())
		EXPECT(!ioctl(device, CORRAL_IOC_NEXT_APPLICATION, &application));
	parents_details.id = application.id;
	EXPECT(!ioctl(device, CORRAL_IOC_DETAILS, &parents_details));
	application.id = 0;
	if (!fork()) {
		struct corral_own_affinity parents = { .tid = getppid() };

		EXPECT(!setuid(65534) && take_application());
		EXPECT(poll(&changed, 1, 0) == 0);
		REFUSED(read(device, &changes, sizeof(changes)), EPERM);
		REFUSED(ioctl(device, CORRAL_IOC_OWN_AFFINITY, &parents), ESRCH);
		while (!ioctl(device, CORRAL_IOC_NEXT_APPLICATION, &application))
			EXPECT(application.pid == getpid());
		EXPECT(!ioctl(device, CORRAL_IOC_DETAILS,
			      &(struct corral_details){ .id = application.id }));
		REFUSED(ioctl(device, CORRAL_IOC_DETAILS, &parents_details), ENOENT);
		exit(0);
	}
	EXPECT(wait(&status) > 0 && !status);
	EXPECT(read(device, &changes, sizeof(changes)) == sizeof(changes));
}

static void *keep_listing(void *unused)
{
	for (;;)
		ioctl(device, CORRAL_IOC_NEXT_APPLICATION, &(struct corral_application){});
	return NULL;
}

static void flood_requests(const char *threads)
{
	pthread_t thread;

	device = open_device();
	for (int made = 1; made < atoi(threads); made++)
		EXPECT(!pthread_create(&thread, NULL, keep_listing, NULL));
	keep_listing(NULL);
}

static void flood_hints(const char *unused)
{
	device = open_device();
	EXPECT(take_application());
	for (;;)
		EXPECT(!ioctl(device, CORRAL_IOC_NOTIFY));
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "hoard", hoard },
		{ "take", take_one },
		{ "take-in-disguise", take_in_disguise },
		{ "keep-mapping", keep_mapping },
		{ "fill-slots", fill_slots },
		{ "hand-down", hand_down },
		{ "flood-requests", flood_requests },
		{ "flood-hints", flood_hints },
		{}
	};

	return dispatch(commands, argc, argv);
}
