// SPDX-License-Identifier: GPL-2.0
/*
 * Heat spreading over a plate: a short dynamic loop and a barrier at every step.
 * One delayed thread holds up the whole team, which is what makes such programs
 * hard to share CPUs with. Integers keep the result the same under any schedule.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "churn.h"

/* Not a power of two, which would make the two plates collide in an emulator's TLB. */
#define SIZE		126
#define ROWS_PER_CHUNK	1
/* Stands for the arithmetic of a real solver's cell. */
#define CELL_STEPS	8

static uint32_t plates[2][SIZE][SIZE];

static void diffuse_row(uint32_t to[][SIZE], uint32_t from[][SIZE], int y)
{
	for (int x = 1; x < SIZE - 1; x++) {
		uint32_t sum = from[y - 1][x] + from[y][x - 1] + from[y][x + 1] + from[y + 1][x];

		to[y][x] = sum / 4 + work(sum, CELL_STEPS) % 2;
	}
}

int main(int argc, char **argv)
{
	uint64_t checksum = 0;
	char *end = NULL;
	long steps;

	take_pause_flag(&argc, argv);
	steps = argc == 2 ? strtol(argv[1], &end, 10) : 0;
	if (steps <= 0 || *end) {
		fprintf(stderr, "usage: %s STEPS [--pause]\n", argv[0]);
		return 2;
	}

#pragma omp parallel
	{
#pragma omp for schedule(dynamic, ROWS_PER_CHUNK)
		for (uint32_t y = 0; y < SIZE; y++)
			for (uint32_t x = 0; x < SIZE; x++)
				plates[0][y][x] = (y * SIZE + x) * 2654435761u >> 8;

		for (long step = 0; step < steps; step++) {
#pragma omp for schedule(dynamic, ROWS_PER_CHUNK)
			for (int y = 1; y < SIZE - 1; y++)
				diffuse_row(plates[~step & 1], plates[step & 1], y);
		}

#pragma omp for schedule(dynamic, ROWS_PER_CHUNK)
		for (int y = 0; y < SIZE; y++) {
			uint64_t sum = 0;

			for (int x = 0; x < SIZE; x++)
				sum += (uint64_t)plates[steps & 1][y][x] * (y * SIZE + x);
#pragma omp atomic
			checksum += sum;
		}
	}

	printf("%016" PRIx64 "\n", checksum);
	return 0;
}
