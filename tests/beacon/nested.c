// SPDX-License-Identifier: GPL-2.0
/* Functions with several nests, whose frames lie side by side. */

#define MAX_SIDE 1000

double totals[MAX_SIDE * MAX_SIDE], cells[MAX_SIDE * MAX_SIDE];
int sides[] = { MAX_SIDE, MAX_SIDE - 1, MAX_SIDE - 2 }, inputs = 3;

/* The pass puts code for an argument's address at the very start, ahead of the frames. */
void three_passes(int count, double *values)
{
	for (int i = 0; i < count; i++)
		values[i] += values[i + 1];
	for (int i = 0; i < count; i++)
		values[i] *= values[i + 2];
	for (int i = 0; i < count; i++)
		values[i] -= values[i + 3];
}

/* The outer loop has a beacon too, but cannot know the size of the first nest within it. */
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
