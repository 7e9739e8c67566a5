// SPDX-License-Identifier: GPL-2.0
/* Multiplies matrices with OpenBLAS. Small integers keep the result the same in any team. */
#include <stdio.h>
#include <stdlib.h>

#include "blas.h"

#define SIZE	192

static double a[SIZE * SIZE], b[SIZE * SIZE], c[SIZE * SIZE];

int main(int argc, char **argv)
{
	long products = argc == 2 ? atol(argv[1]) : 0;
	double sum = 0;

	if (products <= 0) {
		fprintf(stderr, "usage: %s PRODUCTS\n", argv[0]);
		return 2;
	}
	for (int i = 0; i < SIZE * SIZE; i++) {
		a[i] = i % 7;
		b[i] = i % 11;
	}
	while (products--)
		cblas_dgemm(ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED, SIZE, SIZE, SIZE, 1, a, SIZE,
			    b, SIZE, 1, c, SIZE);
	for (int i = 0; i < SIZE * SIZE; i++)
		sum += c[i] * (i % 13);
	printf("%.0f\n", sum);
	return 0;
}
