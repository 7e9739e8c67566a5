// SPDX-License-Identifier: GPL-2.0

// Kernels in the forms in which programs commonly have them. usage: idioms NAME SIZE
// Each works on matrices of SIZE by SIZE doubles, and the program prints one of the results.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define IDIOM(name) extern "C" [[gnu::noinline]] double name(int n)
#define INLINE [[gnu::always_inline]] inline
#define CALLED [[gnu::noinline]] static

/// Not a constant, so that no time loop is unrolled.
int Steps = 8;

CALLED double *matrices(int count, int n) {
  auto *cells = new double[count * n * n];
  for (int i = 0; i < count * n * n; i++)
    cells[i] = i % 13;
  return cells;
}

INLINE void sweep(int n, double *to, const double *from) {
  for (int i = 1; i < n - 1; i++)
    for (int j = 1; j < n - 1; j++)
      to[i * n + j] = (from[(i - 1) * n + j] + from[(i + 1) * n + j] + from[i * n + j - 1]) / 3;
}

INLINE void multiply(int n, double *product, const double *left, const double *right) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++)
      for (int k = 0; k < n; k++)
        product[i * n + j] += left[i * n + k] * right[k * n + j];
}

IDIOM(copied_back) {
  double *now = matrices(1, n), *next = matrices(1, n);
  for (int step = 0; step < Steps; step++) {
    sweep(n, next, now);
    memcpy(now, next, sizeof(double) * n * n);
  }
  return now[n + 1];
}

IDIOM(swapped) {
  double *now = matrices(1, n), *next = matrices(1, n);
  for (int step = 0; step < Steps; step++) {
    sweep(n, next, now);
    std::swap(now, next);
  }
  return now[n + 1];
}

IDIOM(by_parity) {
  double *grids = matrices(2, n);
  for (int step = 0; step < Steps; step++)
    sweep(n, grids + (step + 1) % 2 * n * n, grids + step % 2 * n * n);
  return grids[n + 1];
}

IDIOM(toggled) {
  double *grids[] = {matrices(1, n), matrices(1, n)};
  for (int step = 0, now = 0; step < Steps; step++, now = 1 - now)
    sweep(n, grids[1 - now], grids[now]);
  return grids[0][n + 1];
}

IDIOM(converging) {
  double *now = matrices(1, n), *next = matrices(1, n);
  do {
    sweep(n, next, now);
    sweep(n, now, next);
  } while (std::fabs(now[n + 1] - next[n + 1]) > 1e-3);
  return now[n + 1];
}

IDIOM(cube) {
  int side = std::cbrt(n * n);
  double *now = matrices(1, n), *next = matrices(1, n);
  auto at = [=](int i, int j, int k) { return (i * side + j) * side + k; };
  for (int step = 0; step < Steps; step++, std::swap(now, next))
    for (int i = 1; i < side - 1; i++)
      for (int j = 1; j < side - 1; j++)
        for (int k = 1; k < side - 1; k++)
          next[at(i, j, k)] = now[at(i - 1, j, k)] + now[at(i + 1, j, k)] + now[at(i, j - 1, k)] +
                              now[at(i, j + 1, k)] + now[at(i, j, k - 1)] + now[at(i, j, k + 1)];
  return now[at(1, 1, 1)];
}

/// PolyBench's nussinov, which goes upwards through the upper triangle.
IDIOM(backwards) {
  double *table = matrices(1, n);
  for (int i = n - 1; i >= 0; i--)
    for (int j = i + 1; j < n; j++)
      for (int k = i + 1; k < j; k++)
        table[i * n + j] = std::max(table[i * n + j], table[i * n + k] + table[(k + 1) * n + j]);
  return table[n - 1];
}

/// Two nests, of which the second has one matrix fewer.
IDIOM(two_products) {
  double *a = matrices(1, n), *b = matrices(1, n), *c = matrices(1, n);
  multiply(n, c, a, b);
  multiply(n, a, c, c);
  return a[n + 1];
}

CALLED void add(int count, double *sums, const double *values) {
  for (int i = 0; i < count; i++)
    sums[i] += values[i];
}

IDIOM(short_calls) {
  double *sums = matrices(1, n), *values = matrices(1, n);
  for (int step = 0; step < Steps; step++)
    add(n * n, sums, values);
  return sums[n + 1];
}

static int Side;
static double *Now, *Next;

CALLED void sweep_globals() {
  sweep(Side, Next, Now);
  std::swap(Now, Next);
}

IDIOM(in_globals) {
  Side = n, Now = matrices(1, n), Next = matrices(1, n);
  for (int step = 0; step < Steps; step++)
    sweep_globals();
  return Now[n + 1];
}

/// The size that the nest begins with says nothing of its sweeps.
IDIOM(growing) {
  Side = 3, Now = matrices(1, n), Next = matrices(1, n);
  for (int step = 0; step < Steps; step++) {
    sweep_globals();
    Side = n;
  }
  return Now[n + 1];
}

struct Grid {
  int rows;
  double *now, *next;
};

[[gnu::noinline]] void sweep_grid(Grid *grid) {
  sweep(grid->rows, grid->next, grid->now);
  sweep(grid->rows, grid->now, grid->next);
}

IDIOM(in_a_struct) {
  Grid grid = {n, matrices(1, n), matrices(1, n)};
  for (int step = 0; step < Steps; step++)
    sweep_grid(&grid);
  return grid.now[n + 1];
}

using Vector = std::vector<double>;

[[gnu::noinline]] void add_vector(Vector &sums, const Vector &values) {
  for (size_t i = 0; i < sums.size(); i++)
    sums[i] += values[i];
}

IDIOM(in_vectors) {
  Vector sums(n * n), values(n * n, 1);
  for (int step = 0; step < Steps; step++)
    add_vector(sums, values);
  return sums[n + 1];
}

/// The lengths of the rows cannot be known beforehand.
IDIOM(in_rows) {
  auto &rows = *new std::vector<Vector>(n, Vector(n, 1));
  double sum = 0;
  for (int step = 0; step < Steps; step++)
    for (const Vector &row : rows)
      for (size_t j = 0; j < row.size(); j++)
        sum += row[j];
  return sum;
}

/// Only the nest within the loop over the inputs can know its size.
IDIOM(each_input) {
  double sum = 0;
  for (int side = n / 4; side <= n; side *= 2) {
    double *a = matrices(1, side), *b = matrices(1, side);
    multiply(side, a, b, b);
    sum += a[1];
  }
  return sum;
}

#define ENTRY(name) {#name, name}

int main(int argc, char **argv) {
  const std::pair<const char *, double (*)(int)> idioms[] = {
      ENTRY(copied_back), ENTRY(swapped),    ENTRY(by_parity), ENTRY(toggled),
      ENTRY(converging),  ENTRY(cube),       ENTRY(backwards), ENTRY(two_products),
      ENTRY(short_calls), ENTRY(in_globals), ENTRY(growing),   ENTRY(in_a_struct),
      ENTRY(in_vectors),  ENTRY(in_rows),    ENTRY(each_input)};
  for (auto [name, run] : idioms)
    if (argc == 3 && !strcmp(name, argv[1]))
      return printf("%a\n", run(atoi(argv[2]))) < 0;
  return 2;
}
