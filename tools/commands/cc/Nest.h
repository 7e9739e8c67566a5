// SPDX-License-Identifier: GPL-2.0

// What the pass knows of one loop, with the loops within it and in the functions that it calls.

#ifndef CORRAL_BEACON_NEST_H
#define CORRAL_BEACON_NEST_H

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/IR/PassManager.h"

namespace corral {
using namespace llvm;

// libcorral's nest/space.rs has the same limits.
constexpr unsigned MaxDepth = 6, MaxLevels = 32, MaxAccesses = 64;

/// A constant plus a step for each iteration of the enclosing loop at each depth. All are 64-bit
/// integers that can be worked out before the nest begins.
struct Affine {
  const SCEV *Constant = nullptr;
  std::array<const SCEV *, MaxDepth> Steps;
  /// For an address, the base pointer that it is derived from.
  const SCEV *Array = nullptr;
  /// The address goes through an array of row pointers, whose rows get synthetic addresses.
  bool IsRowPointer = false;

  bool varies() const {
    return any_of(Steps, [](const SCEV *Step) { return !Step->isZero(); });
  }
};

struct Level {
  /// Null for the bytes of a memset or memcpy.
  Loop *Source;
  unsigned Parent, Depth;
  Affine Trips;
  /// Whether the trip count is known. If not, `Trips` is its mean in training, or else 1.
  bool IsCounted;
  unsigned Instructions = 0;
  double IterationNs = 0;
};

struct Access {
  unsigned Within, Bytes;
  Affine Address;
};

/// Each iteration of each loop takes up to `ExtraNs` more once the footprint exceeds `Bytes`.
struct Knee {
  double Bytes, ExtraNs;
};

struct Nest {
  Loop *Root;
  /// Each loop comes after its parent.
  SmallVector<Level> Levels;
  SmallVector<Access> Accesses;
  /// The calls whose functions are part of it.
  SmallVector<CallBase *> Calls;
  /// Why the nest's figures are only estimates, and why it gets no beacon. Empty if not so.
  StringRef InexactReason, SkipReason;
  /// `Id` identifies the nest across builds, and `Shape` changes with its code.
  uint64_t Id = 0, Shape = 0;
  double FixedNs = 0;
  SmallVector<Knee, 0> Knees = {};
  bool Reuses = false, IsTrained = false;
  /// Each pass of its outermost loop calls unseen code on the program's data.
  bool IsDriver = false;
  /// The loads of sizes and pointers that the analysis has put before the nest.
  SmallVector<WeakVH, 0> Preloads = {};

  Function &function() const { return *Root->getHeader()->getParent(); }
};

/// Finds the loops and accesses of the nest under `Root`. It changes no code, but may add
/// `Preloads`, which the caller deletes if it does not use them.
Nest analyse(Loop &Root, FunctionAnalysisManager &Analyses);

/// Whether some reuse distance depends on the trip count of a loop.
bool reuses(const Nest &Nest, ScalarEvolution &SE);

/// Whether its trip counts are constants that keep it below the thresholds.
bool isAlwaysSmall(const Nest &Nest, bool IsTraining);

/// Puts a beacon before each of `Nests`, and a completion on each way out. A nest must come after
/// those that it is within.
void emit(ArrayRef<const Nest *> Nests, bool IsTraining, FunctionAnalysisManager &Analyses);

} // namespace corral

#endif
