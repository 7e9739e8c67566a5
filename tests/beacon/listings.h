/* SPDX-License-Identifier: GPL-2.0 */
/* Loops of the shapes that the paper's listings 1 to 4 have, and its loop of unknown length. */

/* The first two use no memory. This keeps them from being folded away. */
static inline void keep(int value)
{
	asm volatile("" : : "r"(value));
}

KERNEL(listing1)
{
	for (int i = 0; i < n; i++) {
		keep(i + 1);
		for (int j = 0; j < n; j++)
			keep(n - j);
		keep(i + 2);
	}
}

KERNEL(listing2)
{
	for (int i = 0; i < n; i++)
		keep(i + 1);
	for (int i = 0; i < n; i++)
		for (int j = 0; j < n; j++)
			keep(n - j);
}

KERNEL(listing3)
{
	for (int i = 0; i <= n * n / 4; i++) {
		double value = x[i + 3];

		y[2 * i] = value;
		y[3 * i] = -value;
	}
}

KERNEL(listing4_outer)
{
	double low = 0, high = 0;

	for (int i = 3; i < n; i++) {
		low += x[i - 3];
		high += x[i];
		for (int j = 1; j < 20 * n; j++) {
			low += y[j - 1];
			high += y[j];
		}
	}
	z[0] = low - high;
}

KERNEL(listing4_inner)
{
	double low = 0, high = 0;

	for (int j = 2; j < n * n; j++) {
		low += x[j - 2];
		high += x[j];
	}
	z[0] = low - high;
}

KERNEL(search)
{
	long i = 0;

	x[n * n - 1] = -1;
	while (x[i] >= 0)
		i++;
	z[0] = i;
}
