// SPDX-License-Identifier: GPL-2.0

// Reads ahead of a nest the sizes and pointers that it would itself load from variables in memory,
// such as globals and the fields of a struct on the stack.

#ifndef CORRAL_BEACON_PRELOAD_H
#define CORRAL_BEACON_PRELOAD_H

#include "Nest.h"
#include <map>

namespace corral {

class Preloader {
public:
  /// The loads go in front of `Before`, which leads to the loop `Root`.
  Preloader(Loop &Root, Instruction &Before, ScalarEvolution &SE, DominatorTree &DT);

  /// Notes that the nest writes `Bytes` at `Address`, or with 0 an unknown part of its variable.
  void noteWrite(const Affine &Address, uint64_t Bytes);

  /// Notes that the nest calls code which may write to any variable.
  void noteUnknownWrites() { IsPossible = false; }

  /// The value of type `Kind` at `Address`, if it is safe to load and the nest keeps it. Null until
  /// `enable`.
  Value *load(const Affine &Address, Type *Kind);

  /// Call this once all the nest's writes are noted. Returns whether a load may now succeed.
  bool enable() { return IsEnabled = IsPossible && IsWanted; }

  SmallVector<WeakVH, 0> Loads;

private:
  struct Place {
    Value *Variable;
    uint64_t Offset, Bytes;
  };

  Instruction &Before;
  ScalarEvolution &SE;
  DominatorTree &DT;
  SmallVector<Place> Writes;
  std::map<std::tuple<Value *, uint64_t, Type *>, Value *> Loaded;
  bool IsPossible, IsWanted = false, IsEnabled = false;

  std::optional<Place> placeOf(const Affine &Address, uint64_t Bytes) const;
};

} // namespace corral

#endif
