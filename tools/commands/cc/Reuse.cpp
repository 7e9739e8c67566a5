// SPDX-License-Identifier: GPL-2.0

// The static reuse distance: is a whole loop run between two uses of the same data?

#include "Nest.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"

namespace corral {
namespace {

/// Data reused within this many iterations of an innermost loop stay cached anyway.
constexpr uint64_t MinReuseDistance = 16;

std::optional<uint64_t> magnitude(const SCEV *Value) {
  auto *Number = dyn_cast<SCEVConstant>(Value);
  return Number ? std::optional(Number->getAPInt().abs().getZExtValue()) : std::nullopt;
}

/// Whether an outer loop repeats, or only shifts, the addresses that an inner one goes through.
bool hasSelfReuse(const Affine &Address) {
  for (unsigned Outer = 0; Outer < MaxDepth; Outer++)
    for (const SCEV *Inner : drop_begin(Address.Steps, Outer + 1)) {
      const SCEV *Step = Address.Steps[Outer];
      bool Shifts = Step == Inner || (magnitude(Step) && magnitude(Step) == magnitude(Inner));
      if (!Inner->isZero() && (Step->isZero() || Shifts))
        return true;
    }
  return false;
}

bool hasGroupReuse(const Nest &Nest, const Access &One, const Access &Other, ScalarEvolution &SE) {
  if (One.Address.Array != Other.Address.Array ||
      One.Address.IsRowPointer != Other.Address.IsRowPointer)
    return false;
  if (One.Within != Other.Within || One.Address.Steps != Other.Address.Steps)
    return true;
  auto Distance = magnitude(SE.getMinusSCEV(One.Address.Constant, Other.Address.Constant));
  auto Stride = magnitude(One.Address.Steps[Nest.Levels[One.Within].Depth]);
  if (!Distance || !Stride)
    return true;
  auto IsInside = [&](const Level &Each) { return Each.Depth > 0 && Each.Parent == One.Within; };
  // Less than a stride apart, they are fields of one item.
  return *Distance >= *Stride * (any_of(Nest.Levels, IsInside) ? 1 : MinReuseDistance);
}

} // namespace

bool reuses(const Nest &Nest, ScalarEvolution &SE) {
  if (Nest.Levels.size() == 1)
    return false;
  for (auto [Index, One] : enumerate(Nest.Accesses)) {
    if (hasSelfReuse(One.Address))
      return true;
    for (const Access &Other : drop_begin(Nest.Accesses, Index + 1))
      if (hasGroupReuse(Nest, One, Other, SE))
        return true;
  }
  return false;
}

} // namespace corral
