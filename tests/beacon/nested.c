// SPDX-License-Identifier: GPL-2.0
/* A nest with a beacon, within a loop that has one too but cannot know the nest's size. */

#define MAX_SIDE 1000

double totals[MAX_SIDE * MAX_SIDE], cells[MAX_SIDE * MAX_SIDE];
int sides[] = { MAX_SIDE, MAX_SIDE - 1, MAX_SIDE - 2 }, inputs = 3;

int main(void)
{
	for (int input = 0; input < inputs; input++) {
		int side = sides[input];

		for (int i = 0; i < side; i++)
			for (int j = 0; j < side; j++)
				cells[i * side + j] += i;
		for (int i = 0; i < MAX_SIDE * MAX_SIDE; i++)
			totals[i] += cells[i];
	}
	return 0;
}
