// SPDX-License-Identifier: GPL-2.0

#include "Preload.h"
#include "llvm/Analysis/Loads.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/IR/IRBuilder.h"

namespace corral {

Preloader::Preloader(Loop &Root, Instruction &Before, ScalarEvolution &SE, DominatorTree &DT)
    : Before(Before), SE(SE), DT(DT),
      IsPossible(Root.getLoopPredecessor() == Before.getParent() && !Before.mayWriteToMemory()) {}

/// `Bytes` is 0 in the result unless the address is at a constant offset in its variable.
std::optional<Preloader::Place> Preloader::placeOf(const Affine &Address, uint64_t Bytes) const {
  auto *Base = dyn_cast_or_null<SCEVUnknown>(Address.Array);
  if (!Base || Address.IsRowPointer)
    return std::nullopt;
  const SCEV *Start = SE.getPtrToIntExpr(Base, Address.Constant->getType());
  auto *Offset = dyn_cast<SCEVConstant>(SE.getMinusSCEV(Address.Constant, Start));
  if (!Offset || !Offset->getAPInt().isIntN(32))
    return Place{Base->getValue(), 0, 0};
  return Place{Base->getValue(), Offset->getAPInt().getZExtValue(), Address.varies() ? 0 : Bytes};
}

void Preloader::noteWrite(const Affine &Address, uint64_t Bytes) {
  if (auto Written = placeOf(Address, Bytes))
    Writes.push_back(*Written);
}

Value *Preloader::load(const Affine &Address, Type *Kind) {
  const DataLayout &Layout = SE.getDataLayout();
  auto Read = placeOf(Address, Layout.getTypeStoreSize(Kind));
  if (!Read || !Read->Bytes ||
      !isDereferenceableAndAlignedPointer(Read->Variable, Align(1),
                                          APInt(64, Read->Offset + Read->Bytes), Layout, &Before,
                                          nullptr, &DT))
    return nullptr;
  IsWanted = true;
  auto Overlaps = [&](const Place &Written) {
    return Written.Variable == Read->Variable && Written.Offset < Read->Offset + Read->Bytes &&
           (!Written.Bytes || Read->Offset < Written.Offset + Written.Bytes);
  };
  if (!IsEnabled || any_of(Writes, Overlaps))
    return nullptr;
  Value *&Result = Loaded[{Read->Variable, Read->Offset, Kind}];
  if (!Result) {
    IRBuilder<> Builder(&Before);
    LoadInst *Load = Builder.CreateAlignedLoad(
        Kind, Builder.CreateConstGEP1_64(Builder.getInt8Ty(), Read->Variable, Read->Offset),
        Align(1));
    // The program itself may never read the variable, so it need not have been set.
    Load->setNoSanitizeMetadata();
    Loads.emplace_back(Result = Builder.CreateFreeze(Load));
  }
  return Result;
}

} // namespace corral
