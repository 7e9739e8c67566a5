// SPDX-License-Identifier: GPL-2.0
/*
 * omp-release COMMAND: checks that a shell command frees the parked threads
 * while the only running one is inside a long chunk. Needs a target of 1.
 */
#include "check.h"

/* Less than the 10 seconds after which parked threads suspect a deadlock. */
#define TIMEOUT	8

static _Atomic int arrived;

/* It spins, because a blocked process also frees its parked threads. */
static void spin_for_team(double seconds)
{
	double deadline = omp_get_wtime() + seconds;

	while (arrived < TEAM && omp_get_wtime() < deadline)
		;
}

static void long_chunk(const char *command)
{
	FILE *shell;

	spin_for_team(0.7);
	CHECK(arrived == 1);
	shell = popen(command, "w");
	CHECK(shell);
	spin_for_team(TIMEOUT);
	CHECK(arrived == TEAM);
	CHECK(pclose(shell) == 0);
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	await_target_of_one();
#pragma omp parallel for schedule(dynamic) num_threads(TEAM)
	for (int i = 0; i < TEAM; i++) {
		if (arrived++ == 0)
			long_chunk(argv[1]);
		else
			spin_for_team(TIMEOUT);
	}
	return 0;
}
