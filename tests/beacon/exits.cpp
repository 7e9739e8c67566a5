// SPDX-License-Identifier: GPL-2.0

// A long loop that is left in the way that its argument names.

#include <cstdio>
#include <cstdlib>
#include <vector>

static void giveUp() { throw 1; }
void (*Escape)() = giveUp;

[[gnu::always_inline]] inline int rounds(double *Values, long Count, long Repeats, char Way) {
#pragma nounroll
  for (int Round = 0; Round < 3; Round++) {
    for (long Repeat = 0; Repeat < Repeats; Repeat++)
      for (long Index = 0; Index < Count; Index++)
        Values[Index] += Repeat;
    if (Values[1] < 3)
      continue;
    if (Way == 'r')
      return 1;
    if (Way == 'b')
      break;
    if (Way == 't' || Way == 'p')
      Escape();
  }
  return 0;
}

[[gnu::noinline]] int sweep(double *Values, long Count, long Repeats, char Way) {
  return rounds(Values, Count, Repeats, Way);
}

/// The exception passes this handler by.
[[gnu::noinline]] int sweepGuarded(double *Values, long Count, long Repeats, char Way) {
  try {
    return rounds(Values, Count, Repeats, Way);
  } catch (float) {
    return 2;
  }
}

int main(int, char **Arguments) {
  for (const char *Way = Arguments[1]; *Way; Way++) {
    std::vector<double> Values(100000);
    try {
      auto *Sweep = *Way == 'p' ? sweepGuarded : sweep;
      std::printf("%d", Sweep(Values.data(), Values.size(), std::atol(Arguments[2]), *Way));
    } catch (int) {
      std::printf("t");
    }
  }
}
