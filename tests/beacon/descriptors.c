// SPDX-License-Identifier: GPL-2.0
/* Beacons in a program that runs out of descriptors, closes and reuses them all, and has many threads. */
#define _GNU_SOURCE
#include <corral.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>

#include "../omp/mock/device.h"
#include "../vm/programs/expect.h"

/* The slot that a beacon is stated in, if there is one. */
static struct corral_page_slot *announce(void)
{
	struct corral_page_slot *slot;

	EXPECT(!corral_beacon_begin(CORRAL_PHASE_REUSE, 1 << 20, 1000000, false));
	slot = mock_slot() && mock_slot()->beacon ? mock_slot() : NULL;
	corral_beacon_end();
	return slot;
}

static void *announce_in_thread(void *unused)
{
	return announce();
}

/* The mock has 60 slots in all and frees none, so only the opening of the second page shows. */
static void fill_the_first_page(void)
{
	pthread_t thread;
	void *slot;

	closefrom(3);
	do {
		EXPECT(fcntl(256, F_GETFD) < 0);
		EXPECT(!pthread_create(&thread, NULL, announce_in_thread, NULL));
		EXPECT(!pthread_join(thread, &slot));
	} while (slot);
	EXPECT(fcntl(256, F_GETFD) >= 0);
}

int main(void)
{
	struct corral_page_slot *previous = NULL;

	closefrom(3);
	EXPECT(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, 512 }));
	EXPECT(!announce());
	EXPECT(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 512, 512 }));
	for (int round = 0; round < 3; round++) {
		struct corral_page_slot *slot = announce();

		EXPECT(slot && slot != previous);
		previous = slot;
		EXPECT(open("/dev/null", O_RDONLY) == 3);
		closefrom(4);
		for (int fd = 4; fd < 300; fd++)
			EXPECT(dup2(3, fd) == fd);
		close(3);
	}
	fill_the_first_page();
	return 0;
}
