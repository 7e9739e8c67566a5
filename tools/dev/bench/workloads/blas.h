/* SPDX-License-Identifier: GPL-2.0 */
/* One function of OpenBLAS, whose headers are in a package that nothing else needs. */
#ifndef BLAS_H
#define BLAS_H

enum { ROW_MAJOR = 101, NOT_TRANSPOSED = 111 };

void cblas_dgemm(int order, int transpose_a, int transpose_b, int m, int n, int k, double alpha,
		 const double *a, int stride_a, const double *b, int stride_b, double beta,
		 double *c, int stride_c);

#endif /* BLAS_H */
