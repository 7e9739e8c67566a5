// SPDX-License-Identifier: GPL-2.0
/* Transforms an image forwards and back with FFTW's OpenMP threads, and prints a rounded sum. */
#include <fftw3.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define SIZE	240

static fftw_complex image[SIZE * SIZE], spectrum[SIZE * SIZE], copy[SIZE * SIZE];

int main(int argc, char **argv)
{
	long rounds = argc == 2 ? atol(argv[1]) : 0, sum = 0;
	fftw_plan forward, backward;

	if (rounds <= 0) {
		fprintf(stderr, "usage: %s ROUNDS\n", argv[0]);
		return 2;
	}
	if (!fftw_init_threads())
		return 1;
	fftw_plan_with_nthreads(omp_get_max_threads());
	forward = fftw_plan_dft_2d(SIZE, SIZE, image, spectrum, FFTW_FORWARD, FFTW_ESTIMATE);
	backward = fftw_plan_dft_2d(SIZE, SIZE, spectrum, copy, FFTW_BACKWARD, FFTW_ESTIMATE);
	for (int i = 0; i < SIZE * SIZE; i++)
		image[i][0] = i * 31 % 257;
	while (rounds--) {
		fftw_execute(forward);
		fftw_execute(backward);
	}
	for (int i = 0; i < SIZE * SIZE; i++)
		sum += (long)(copy[i][0] / (SIZE * SIZE) + 0.5) * (i % 13);
	printf("%ld\n", sum);
	return 0;
}
