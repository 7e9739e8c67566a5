// SPDX-License-Identifier: GPL-2.0
/*
 * Multiplies matrices with OpenBLAS, which hangs in a team smaller than it
 * asked for. It is loaded as Python would, so libgomp is not globally visible.
 */
#include <dlfcn.h>

#include "check.h"

#define SIZE	160

enum { ROW_MAJOR = 101, NOT_TRANSPOSED = 111, BUILT_WITH_OPENMP = 2 };

typedef void dgemm_fn(int order, int transpose_a, int transpose_b, int m, int n, int k,
		      double alpha, double *a, int stride_a, double *b, int stride_b,
		      double beta, double *c, int stride_c);
typedef int query_fn(void);

static double a[SIZE * SIZE], b[SIZE * SIZE], c[SIZE * SIZE];

int main(void)
{
	void *blas = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
	query_fn *threads, *threading;
	dgemm_fn *dgemm;

	CHECK(blas);
	CHECK(!dlsym(RTLD_DEFAULT, "omp_get_thread_num"));
	threading = dlsym(blas, "openblas_get_parallel");
	threads = dlsym(blas, "openblas_get_num_threads");
	dgemm = dlsym(blas, "cblas_dgemm");
	CHECK(threading() == BUILT_WITH_OPENMP && threads() > 1);

	for (int i = 0; i < SIZE * SIZE; i++) {
		a[i] = i / SIZE;
		b[i] = i % SIZE;
	}
	for (int round = 1; round <= 3; round++) {
		dgemm(ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED, SIZE, SIZE, SIZE,
		      1, a, SIZE, b, SIZE, 1, c, SIZE);
		for (int i = 0; i < SIZE * SIZE; i++)
			CHECK(c[i] == round * SIZE * a[i] * b[i]);
	}
	return 0;
}
