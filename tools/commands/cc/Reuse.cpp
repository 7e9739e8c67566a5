// SPDX-License-Identifier: GPL-2.0

// The static reuse distance: is a whole loop run between two uses of the same data?

#include "Nest.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"

namespace corral {
namespace {

/// Data that come back within this many iterations of an innermost loop stay cached anyway.
constexpr uint64_t FewIterations = 16;

std::optional<uint64_t> magnitude(const SCEV *Value) {
  auto *Number = dyn_cast<SCEVConstant>(Value);
  return Number ? std::optional(Number->getAPInt().abs().getZExtValue()) : std::nullopt;
}

/// An outer loop repeats, or only shifts, what an inner one goes through.
bool comesBack(const Affine &Address) {
  for (unsigned Outer = 0; Outer < MostDepth; Outer++)
    for (const SCEV *Inner : drop_begin(Address.Steps, Outer + 1)) {
      const SCEV *Step = Address.Steps[Outer];
      bool Shifts = Step == Inner || (magnitude(Step) && magnitude(Step) == magnitude(Inner));
      if (!Inner->isZero() && (Step->isZero() || Shifts))
        return true;
    }
  return false;
}

bool meetLater(const Nest &Nest, const Access &One, const Access &Other,
               ScalarEvolution &Evolution) {
  if (One.Address.Array != Other.Address.Array || One.Address.IsOfRows != Other.Address.IsOfRows)
    return false;
  if (One.Within != Other.Within || One.Address.Steps != Other.Address.Steps)
    return true;
  auto Distance = magnitude(Evolution.getMinusSCEV(One.Address.Constant, Other.Address.Constant));
  auto Stride = magnitude(One.Address.Steps[Nest.Levels[One.Within].Depth]);
  if (!Distance || !Stride)
    return true;
  auto IsInside = [&](const Level &Each) { return Each.Depth > 0 && Each.Parent == One.Within; };
  // Less than a stride apart, they are fields of one item.
  return *Distance >= *Stride * (any_of(Nest.Levels, IsInside) ? 1 : FewIterations);
}

} // namespace

bool reuses(const Nest &Nest, ScalarEvolution &Evolution) {
  if (Nest.Levels.size() == 1)
    return false;
  for (auto [Index, One] : enumerate(Nest.Accesses)) {
    if (comesBack(One.Address))
      return true;
    for (const Access &Other : drop_begin(Nest.Accesses, Index + 1))
      if (meetLater(Nest, One, Other, Evolution))
        return true;
  }
  return false;
}

} // namespace corral
