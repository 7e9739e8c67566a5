// SPDX-License-Identifier: GPL-2.0
/* Transforms a fixed signal with FFTW's OpenMP threads, and writes the result. */
#include <fftw3.h>

#include "check.h"

#define SIZE	192

int main(void)
{
	static fftw_complex signal[SIZE * SIZE], spectrum[SIZE * SIZE];
	fftw_plan plan;

	CHECK(fftw_init_threads());
	fftw_plan_with_nthreads(TEAM);
	plan = fftw_plan_dft_2d(SIZE, SIZE, signal, spectrum, FFTW_FORWARD, FFTW_ESTIMATE);
	for (int round = 0; round < 100; round++) {
		for (int i = 0; i < SIZE * SIZE; i++)
			signal[i][0] = (i * 31 + round) % 257;
		fftw_execute(plan);
		CHECK(fwrite(spectrum, sizeof(spectrum), 1, stdout) == 1);
	}
	return 0;
}
