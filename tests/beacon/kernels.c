// SPDX-License-Identifier: GPL-2.0
/*
 * Dense kernels of one loop nest each. usage: kernels NAME SIZE [TIMES]
 * It prints a checksum. With -DCOUNT_BYTES and clang's tracing of loads and
 * stores, it prints how many bytes the kernel has touched.
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Three arrays of n by n, and the same as matrices. */
#define KERNEL(name) \
	[[gnu::noinline]] void name(int n, double *x, double *y, double *z)
#define A(i, j) x[(long)(i) * n + (j)]
#define B(i, j) y[(long)(i) * n + (j)]
#define C(i, j) z[(long)(i) * n + (j)]

#include "listings.h"

KERNEL(gemm)
{
	for (int i = 0; i < n; i++)
		for (int k = 0; k < n; k++)
			for (int j = 0; j < n; j++)
				C(i, j) += A(i, k) * B(k, j);
}

KERNEL(syrk)
{
	for (int i = 0; i < n; i++)
		for (int j = 0; j <= i; j++)
			for (int k = 0; k < n; k++)
				C(i, j) += A(i, k) * A(j, k);
}

KERNEL(trmm)
{
	for (int i = 0; i < n; i++)
		for (int k = i + 1; k < n; k++)
			for (int j = 0; j < n; j++)
				B(i, j) += A(k, i) * B(k, j) / n;
}

KERNEL(lu)
{
	for (int k = 0; k < n; k++)
		for (int i = k + 1; i < n; i++) {
			A(i, k) /= A(k, k) + n;
			for (int j = k + 1; j < n; j++)
				A(i, j) -= A(i, k) * A(k, j);
		}
}

KERNEL(cholesky)
{
	for (int i = 0; i < n; i++) {
		for (int j = 0; j <= i; j++) {
			for (int k = 0; k < j; k++)
				A(i, j) -= A(i, k) * A(j, k);
			A(i, j) /= A(j, j) + n;
		}
		A(i, i) = sqrt(fabs(A(i, i)));
	}
}

KERNEL(trisolv)
{
	for (int i = 0; i < n; i++) {
		z[i] = y[i];
		for (int j = 0; j < i; j++)
			z[i] -= A(i, j) * z[j];
		z[i] /= A(i, i) + n;
	}
}

KERNEL(atax)
{
	for (int i = 0; i < n; i++) {
		double sum = 0;

		for (int j = 0; j < n; j++)
			sum += A(i, j) * y[j];
		for (int j = 0; j < n; j++)
			z[j] += A(i, j) * sum;
	}
}

KERNEL(jacobi)
{
	for (int step = 0; step < 40; step++) {
		for (int i = 1; i < n - 1; i++)
			for (int j = 1; j < n - 1; j++)
				B(i, j) = (A(i - 1, j) + A(i + 1, j) + A(i, j - 1)) / 3;
		for (int i = 1; i < n - 1; i++)
			for (int j = 1; j < n - 1; j++)
				A(i, j) = (B(i - 1, j) + B(i + 1, j) + B(i, j + 1)) / 3;
	}
}

KERNEL(floyd)
{
	for (int k = 0; k < n; k++)
		for (int i = 0; i < n; i++)
			for (int j = 0; j < n; j++) {
				double through = A(i, k) + A(k, j);

				A(i, j) = through < A(i, j) ? through : A(i, j);
			}
}

KERNEL(fir)
{
	for (int i = 0; i < 16 * n; i++)
		for (int j = 0; j < n; j++)
			z[i] += x[i + j] * y[j];
}

KERNEL(transpose)
{
	for (int i = 0; i < n; i++)
		for (int j = 0; j < n; j++)
			B(j, i) = A(i, j);
}

KERNEL(triad)
{
	for (long i = 0; i < (long)n * n; i++)
		z[i] = x[i] + 3 * y[i];
}

KERNEL(rows)
{
	double **row = (double **)y;

	for (int i = 0; i < n; i++)
		for (int j = 0; j < n - i; j++)
			row[i][j] += z[j];
}

[[gnu::noinline]] static void scale(int count, double *values, double factor)
{
	for (int i = 0; i < count; i++)
		values[i] *= factor;
}

KERNEL(hoisted)
{
	for (int i = 0; i < n; i++)
		scale(i + 1, &A(i, 0), y[i]);
}

#define ENTRY(name) { #name, name }

static const struct {
	const char *name;
	void (*run)(int n, double *x, double *y, double *z);
} kernels[] = {
	ENTRY(listing1), ENTRY(listing2), ENTRY(listing3), ENTRY(listing4_outer),
	ENTRY(listing4_inner), ENTRY(search), ENTRY(gemm), ENTRY(syrk), ENTRY(trmm), ENTRY(lu),
	ENTRY(cholesky), ENTRY(trisolv), ENTRY(atax), ENTRY(jacobi), ENTRY(floyd), ENTRY(fir),
	ENTRY(transpose), ENTRY(triad), ENTRY(rows), ENTRY(hoisted), {}
};

static double *data;
static size_t data_bytes, touched_bytes;
static char *touched;

#ifdef COUNT_BYTES
static __attribute__((no_sanitize("coverage"))) void touch(const char *start, size_t bytes)
{
	size_t at = start - (char *)data;

	for (size_t end = at + bytes; touched && at < end && at < data_bytes; touched[at++] = 1)
		touched_bytes += !touched[at];
}

#define TRACE(kind, bytes) \
	__attribute__((no_sanitize("coverage"))) \
	void __sanitizer_cov_##kind##bytes(void *start) { touch(start, bytes); }
TRACE(load, 1) TRACE(load, 4) TRACE(load, 8) TRACE(load, 16)
TRACE(store, 1) TRACE(store, 4) TRACE(store, 8) TRACE(store, 16)
#endif

int main(int argc, char **argv)
{
	int n = argc > 2 ? atoi(argv[2]) : 0, index = 0;
	size_t items = (size_t)n * n;
	uint64_t checksum = 0;

	while (n >= 32 && kernels[index].name && strcmp(kernels[index].name, argv[1]))
		index++;
	data_bytes = 3 * items * sizeof(double);
	data = malloc(data_bytes);
	if (n < 32 || !kernels[index].name || !data)
		return 2;
	for (size_t i = 0; i < 3 * items; i++)
		data[i] = (i * 7 % 13 + 1) / 16.0;
	for (int i = 0; kernels[index].run == rows && i < n; i++)
		((double **)data)[items + i] = &data[(size_t)i * n];

#ifdef COUNT_BYTES
	touched = calloc(data_bytes, 1);
#endif
	for (int times = argc > 3 ? atoi(argv[3]) : 1; times > 0; times--)
		kernels[index].run(n, data, data + items, data + 2 * items);
	if (touched)
		return printf("%zu\n", touched_bytes) < 0;

	/* Addresses differ from run to run. */
	if (kernels[index].run == rows)
		memset(data + items, 0, n * sizeof(double *));
	for (size_t i = 0; i < 3 * items; i++) {
		uint64_t bits;

		memcpy(&bits, &data[i], sizeof(bits));
		checksum = checksum * 31 + bits;
	}
	return printf("%016lx\n", checksum) < 0;
}
