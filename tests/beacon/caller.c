// SPDX-License-Identifier: GPL-2.0
/*
 * Beacons by hand. usage: caller reuse|stream KB MS FILE
 * It makes FILE once it is admitted, and spins until that is gone. Then it
 * completes the beacon, and stays until it is killed if FILE.stay exists.
 */
#define _GNU_SOURCE
#include <corral.h>
#include <fcntl.h>
#include <signal.h>

#include "../vm/programs/expect.h"

static void ignore(int number)
{
}

static void spin_while_exists(const char *path)
{
	while (!access(path, F_OK))
		for (int turn = 0; turn < 200; turn++)
			relax();
}

int main(int argc, char **argv)
{
	struct sigaction action = { .sa_handler = ignore };
	enum corral_phase phase;
	char *stay;

	EXPECT(argc == 5 && asprintf(&stay, "%s.stay", argv[4]) > 0);
	EXPECT(!sigaction(SIGUSR1, &action, NULL));
	phase = strcmp(argv[1], "reuse") ? CORRAL_PHASE_STREAM : CORRAL_PHASE_REUSE;
	EXPECT(corral_beacon_begin(CORRAL_PHASE_NONE, 0, 0, false) == -EINVAL);
	errno = EDOM;
	EXPECT(!corral_beacon_begin(phase, atol(argv[2]) << 10, atol(argv[3]) * 1000000, false));
	/* One within another neither waits nor ends that. */
	EXPECT(!corral_beacon_begin(CORRAL_PHASE_REUSE, -1, 0, true));
	corral_beacon_end();
	EXPECT(errno == EDOM && creat(argv[4], 0644) >= 0);
	spin_while_exists(argv[4]);
	corral_beacon_end();
	spin_while_exists(stay);
	return 0;
}
