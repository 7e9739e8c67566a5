// SPDX-License-Identifier: GPL-2.0
/* Beacons in a program that runs out of descriptors, and that closes and reuses them all. */
#define _GNU_SOURCE
#include <corral.h>
#include <fcntl.h>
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
	return 0;
}
