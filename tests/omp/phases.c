// SPDX-License-Identifier: GPL-2.0
/*
 * A program for the guest tests to look at. Each argument is a phase:
 *
 *	size		print the size of a default team
 *	dynamic		run one loop that can adapt
 *	unparked	the same, until several threads have run it
 *	static		run one region that cannot
 *	dynamic...	as above, until killed
 *	static...	stay in one such region until killed
 *	spin...		the same, with every thread busy
 */
#include "check.h"

static void region(bool forever)
{
#pragma omp parallel num_threads(TEAM)
	do {
		usleep(20000);
	} while (forever);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		bool forever = strstr(argv[i], "...");

		if (!strcmp(argv[i], "size")) {
#pragma omp parallel master
			printf("%d\n", omp_get_num_threads());
		} else if (!strncmp(argv[i], "dynamic", strlen("dynamic"))) {
			do {
				threads_in_a_loop();
			} while (forever);
		} else if (!strcmp(argv[i], "unparked")) {
			await_several_threads();
		} else if (!strcmp(argv[i], "spin...")) {
#pragma omp parallel num_threads(TEAM)
			for (;;)
				__builtin_ia32_pause();
		} else {
			CHECK(!strncmp(argv[i], "static", strlen("static")));
			region(forever);
		}
	}
	return 0;
}
