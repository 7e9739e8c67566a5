// SPDX-License-Identifier: GPL-2.0
/*
 * The jobs of the benchmark of beacons. usage: dense NAME BYTES TIMES
 *
 * Each kernel computes what its namesake in PolyBench does, with the loops in
 * the same order, on square matrices that take BYTES in all. It prints a
 * checksum.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KERNEL(name) \
	[[gnu::noinline]] void name(long n, long row, double *restrict x, double *restrict y, \
				    double *restrict z)
#define A(i, j) x[(i) * row + (j)]
#define B(i, j) y[(i) * row + (j)]
#define C(i, j) z[(i) * row + (j)]
#define FOR(i, from, to) for (long i = (from); i < (to); i++)

/* The stencils' steps in time. */
#define STEPS 50

KERNEL(gemm)
{
	FOR(i, 0, n)
		FOR(k, 0, n)
			FOR(j, 0, n)
				C(i, j) += A(i, k) * B(k, j);
}

/* One product of PolyBench's 2mm and 3mm. */
KERNEL(matmul)
{
	FOR(i, 0, n)
		FOR(j, 0, n)
			FOR(k, 0, n)
				C(i, j) += A(i, k) * B(k, j);
}

KERNEL(symm)
{
	FOR(i, 0, n)
		FOR(j, 0, n) {
			double sum = 0;

			FOR(k, 0, i) {
				C(k, j) += B(i, j) * A(i, k);
				sum += B(k, j) * A(i, k);
			}
			C(i, j) += B(i, j) * A(i, i) + sum;
		}
}

KERNEL(syr2k)
{
	FOR(i, 0, n)
		FOR(k, 0, n)
			FOR(j, 0, i + 1)
				C(i, j) += A(j, k) * B(i, k) + B(j, k) * A(i, k);
}

KERNEL(trmm)
{
	FOR(i, 0, n)
		FOR(j, 0, n)
			FOR(k, i + 1, n)
				B(i, j) += A(k, i) * B(k, j);
}

KERNEL(cholesky)
{
	FOR(i, 0, n) {
		FOR(j, 0, i) {
			FOR(k, 0, j)
				A(i, j) -= A(i, k) * A(j, k);
			A(i, j) /= A(j, j);
		}
		FOR(k, 0, i)
			A(i, i) -= A(i, k) * A(i, k);
		A(i, i) = sqrt(A(i, i));
	}
}

KERNEL(lu)
{
	FOR(i, 0, n) {
		FOR(j, 0, i) {
			FOR(k, 0, j)
				A(i, j) -= A(i, k) * A(k, j);
			A(i, j) /= A(j, j);
		}
		FOR(j, i, n)
			FOR(k, 0, i)
				A(i, j) -= A(i, k) * A(k, j);
	}
}

KERNEL(gramschmidt)
{
	FOR(k, 0, n) {
		double norm = 0;

		FOR(i, 0, n)
			norm += A(i, k) * A(i, k);
		C(k, k) = sqrt(norm);
		FOR(i, 0, n)
			B(i, k) = A(i, k) / C(k, k);
		FOR(j, k + 1, n) {
			C(k, j) = 0;
			FOR(i, 0, n)
				C(k, j) += B(i, k) * A(i, j);
			FOR(i, 0, n)
				A(i, j) -= B(i, k) * C(k, j);
		}
	}
}

/* Of columns whose means have been subtracted. */
KERNEL(covariance)
{
	FOR(i, 0, n)
		FOR(j, i, n) {
			B(i, j) = 0;
			FOR(k, 0, n)
				B(i, j) += A(k, i) * A(k, j);
			B(i, j) /= n - 1;
			B(j, i) = B(i, j);
		}
}

KERNEL(jacobi)
{
	FOR(step, 0, STEPS) {
		FOR(i, 1, n - 1)
			FOR(j, 1, n - 1)
				B(i, j) = 0.2 * (A(i, j) + A(i, j - 1) + A(i, j + 1) + A(i + 1, j) +
						 A(i - 1, j));
		FOR(i, 1, n - 1)
			FOR(j, 1, n - 1)
				A(i, j) = 0.2 * (B(i, j) + B(i, j - 1) + B(i, j + 1) + B(i + 1, j) +
						 B(i - 1, j));
	}
}

KERNEL(fdtd)
{
	FOR(step, 0, STEPS) {
		FOR(i, 1, n)
			FOR(j, 0, n)
				B(i, j) -= 0.5 * (C(i, j) - C(i - 1, j));
		FOR(i, 0, n)
			FOR(j, 1, n)
				A(i, j) -= 0.5 * (C(i, j) - C(i, j - 1));
		FOR(i, 0, n - 1)
			FOR(j, 0, n - 1)
				C(i, j) -= 0.7 * (A(i, j + 1) - A(i, j) + B(i + 1, j) - B(i, j));
	}
}

KERNEL(seidel)
{
	FOR(step, 0, STEPS / 2)
		FOR(i, 1, n - 1)
			FOR(j, 1, n - 1)
				A(i, j) = (A(i - 1, j - 1) + A(i - 1, j) + A(i - 1, j + 1) +
					   A(i, j - 1) + A(i, j) + A(i, j + 1) +
					   A(i + 1, j - 1) + A(i + 1, j) + A(i + 1, j + 1)) / 9;
}

#define ENTRY(name, matrices) { #name, name, matrices }

static const struct kernel {
	const char *name;
	void (*run)(long n, long row, double *x, double *y, double *z);
	int matrices;
} kernels[] = {
	ENTRY(gemm, 3), ENTRY(matmul, 3), ENTRY(symm, 3), ENTRY(syr2k, 3), ENTRY(trmm, 2),
	ENTRY(cholesky, 1), ENTRY(lu, 1), ENTRY(gramschmidt, 3), ENTRY(covariance, 2),
	ENTRY(jacobi, 2), ENTRY(fdtd, 3), ENTRY(seidel, 1), {}
};

/* A dominant diagonal keeps the factorisations finite. */
[[gnu::noinline]] static void fill(long n, long row, double *x)
{
	FOR(i, 0, n) {
		FOR(j, 0, n)
			A(i, j) = ((i + j) & 15) * 0.06 + 0.01;
		A(i, i) += n;
	}
}

int main(int argc, char **argv)
{
	const struct kernel *kernel = kernels;
	double *matrices[3] = {}, checksum = 0;
	long n, row;

	while (argc == 4 && kernel->name && strcmp(kernel->name, argv[1]))
		kernel++;
	if (argc != 4 || !kernel->name)
		return 2;
	n = sqrt(atof(argv[2]) / sizeof(double) / kernel->matrices);
	/* An odd number of cache lines, or at some sizes a column would meet only a few sets. */
	row = ((n + 7) / 8 | 1) * 8;
	FOR(m, 0, kernel->matrices) {
		matrices[m] = malloc(n * row * sizeof(double));
		if (!matrices[m])
			return 1;
	}
	for (int times = atoi(argv[3]); times > 0; times--) {
		FOR(m, 0, kernel->matrices)
			fill(n, row, matrices[m]);
		kernel->run(n, row, matrices[0], matrices[1], matrices[2]);
	}
	FOR(m, 0, kernel->matrices)
		FOR(j, 0, n)
			checksum += matrices[m][n / 2 * row + j];
	return printf("%.17g\n", checksum) < 0;
}
