// SPDX-License-Identifier: GPL-2.0

// Writes the calls of libcorral around a nest. Its nest.rs describes the site and the frame.

#include "Nest.h"
#include "llvm/Analysis/DomTreeUpdater.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/EscapeEnumerator.h"
#include "llvm/Transforms/Utils/LoopUtils.h"
#include "llvm/Transforms/Utils/ScalarEvolutionExpander.h"

namespace corral {
namespace {

constexpr double MinNs = 10e6, MinTrainingNs = 50e3, MinBytes = 32768;
constexpr unsigned FrameWords = 3;
enum Flags { Reuses = 1, IsExpected = 2, IsTraining = 4 };

using Expand = function_ref<Value *(const SCEV *)>;

/// False only for a nest below the thresholds, so that a short one pays for no call.
Value *mayBeLarge(const Nest &Nest, bool ForTraining, IRBuilder<> &Builder, Expand Expand) {
  auto Real = [&](double Number) { return ConstantFP::get(Builder.getDoubleTy(), Number); };
  auto Positive = [&](const SCEV *Term) {
    Value *Number = Expand(Term), *Zero = Builder.getInt64(0);
    return Builder.CreateSIToFP(
        Builder.CreateSelect(Builder.CreateICmpSGT(Number, Zero), Number, Zero),
        Builder.getDoubleTy());
  };
  if (ForTraining && !all_of(Nest.Levels, [](const Level &Each) { return Each.IsCounted; }))
    return Builder.getTrue();
  double ExtraNs = 0;
  for (const Knee &Each : Nest.Knees)
    ExtraNs += Each.ExtraNs;
  SmallVector<Value *> Trips, Iterations;
  Value *Ns = Real(Nest.FixedNs), *Bytes = Real(0);
  for (const Level &Each : Nest.Levels) {
    Value *MaxTrips = Positive(Each.Trips.Constant);
    for (unsigned Outer = Each.Parent, Depth = Each.Depth; Depth--;
         Outer = Nest.Levels[Outer].Parent)
      if (!Each.Trips.Steps[Depth]->isZero())
        MaxTrips = Builder.CreateFAdd(
            MaxTrips, Builder.CreateFMul(Positive(Each.Trips.Steps[Depth]), Trips[Outer]));
    Trips.push_back(MaxTrips);
    Iterations.push_back(Each.Depth ? Builder.CreateFMul(Iterations[Each.Parent], MaxTrips)
                                    : MaxTrips);
    Ns = Builder.CreateFAdd(
        Ns, Builder.CreateFMul(Iterations.back(), Real(Each.IterationNs + ExtraNs)));
  }
  for (const Access &Each : Nest.Accesses)
    Bytes =
        Builder.CreateFAdd(Bytes, Builder.CreateFMul(Iterations[Each.Within], Real(Each.Bytes)));
  Value *IsLong = Builder.CreateFCmpOGE(Ns, Real(ForTraining ? MinTrainingNs : MinNs));
  // At run time, the library checks the footprint.
  return isa<Constant>(Bytes)
             ? Builder.CreateAnd(IsLong, Builder.CreateFCmpOGE(Bytes, Real(MinBytes)))
             : IsLong;
}

/// The values that the library needs of a nest, in the order of its frame.
SmallVector<const SCEV *> valuesOf(const Nest &Nest) {
  SmallVector<const SCEV *> Values;
  auto Append = [&](const Affine &Form, unsigned Variables) {
    Values.push_back(Form.Constant);
    Values.append(Form.Steps.begin(), Form.Steps.begin() + Variables);
  };
  for (const Level &Each : Nest.Levels)
    Append(Each.Trips, Each.Depth);
  for (const Access &Each : Nest.Accesses)
    Append(Each.Address, Nest.Levels[Each.Within].Depth + 1);
  return Values;
}

unsigned frameWords(const Nest &Nest) { return FrameWords + valuesOf(Nest).size(); }

class Emitter {
public:
  Emitter(bool ForTraining, FunctionAnalysisManager &Analyses, Module &M)
      : ForTraining(ForTraining), Analyses(Analyses), M(M), Builder(M.getContext()) {}

  /// Adds the training counters. Call it before any block is split, which would change the loops.
  void count(const Nest &Nest) {
    for (const Level &Each : Nest.Levels) {
      if (Each.IsCounted || Counters.contains(Each.Source))
        continue;
      auto *Pair = ArrayType::get(Builder.getInt64Ty(), 2);
      auto *Counter = Counters[Each.Source] =
          new GlobalVariable(M, Pair, false, GlobalValue::PrivateLinkage,
                             Constant::getNullValue(Pair), "beacon.counters");
      BasicBlock *Header = Each.Source->getHeader();
      Builder.SetInsertPoint(Header, Header->begin());
      PHINode *IsFirst = Builder.CreatePHI(Builder.getInt64Ty(), 2);
      for (BasicBlock *From : predecessors(Header))
        IsFirst->addIncoming(Builder.getInt64(!Each.Source->contains(From)), From);
      Builder.SetInsertPoint(Header, Header->getFirstInsertionPt());
      add(Counter, IsFirst);
      add(Builder.CreateConstGEP2_32(Pair, Counter, 0, 1), Builder.getInt64(1));
      Changed.insert(Header->getParent());
    }
  }

  /// Adds the calls around `Nests`, which must all be in one function.
  void instrument(ArrayRef<const Nest *> Nests) {
    Function &F = Nests.front()->function();
    auto &DT = Analyses.getResult<DominatorTreeAnalysis>(F);
    auto &Loops = Analyses.getResult<LoopAnalysis>(F);
    for (const Nest *Each : Nests)
      if (!Each->Root->getLoopPreheader())
        InsertPreheaderForLoop(Each->Root, &DT, &Loops, nullptr, false);
    // The library detects a longjmp by the frames' order, so an inner nest's must lie lower.
    unsigned Words = 0;
    for (const Nest *Each : Nests)
      Words += frameWords(*Each);
    Builder.SetInsertPoint(&F.getEntryBlock(), F.getEntryBlock().begin());
    Value *Frames = Builder.CreateAlloca(ArrayType::get(Builder.getInt64Ty(), Words));
    SmallVector<OpenBeacon> Beacons;
    for (const Nest *Each : Nests) {
      Words -= frameWords(*Each);
      if (Each->Root->getLoopPreheader())
        Beacons.push_back(begin(*Each, Frames, Words, DT, Loops));
    }

    // A call that throws leaves the loop by no edge, unless it is given one.
    SmallVector<Instruction *> Resumes;
    if (any_of(Beacons, [](const OpenBeacon &Each) { return Each.MayThrow; })) {
      EscapeEnumerator Escapes(F, "beacon.unwind");
      while (IRBuilder<> *Escape = Escapes.Next())
        if (isa<ResumeInst>(*Escape->GetInsertPoint()))
          Resumes.push_back(&*Escape->GetInsertPoint());
    }
    for (const OpenBeacon &Each : Beacons) {
      for (BasicBlock *Exit : Each.Exits) {
        // Without the cleanup flag, an exception that the pad does not catch would skip the end.
        if (LandingPadInst *Pad = Exit->getLandingPadInst())
          Pad->setCleanup(true);
        end(Each, &*Exit->getFirstNonPHIOrDbgOrAlloca());
      }
      for (Instruction *Resume : Resumes)
        end(Each, Resume);
    }
    Changed.insert(&F);
  }

  /// The new calls and stores invalidate what was inferred of their functions and the callers.
  void dropInferredAttributes() {
    for (unsigned Next = 0; Next < Changed.size(); Next++) {
      Function *F = Changed[Next];
      for (auto Kind :
           {Attribute::Memory, Attribute::NoSync, Attribute::NoFree, Attribute::Speculatable})
        F->removeFnAttr(Kind);
      for (User *Use : F->users())
        if (auto *Call = dyn_cast<CallBase>(Use))
          Changed.insert(Call->getFunction());
    }
  }

private:
  struct OpenBeacon {
    Constant *Site;
    /// The nest's frame begins at this word of the function's frames.
    Value *Frames;
    unsigned FirstWord;
    Value *HasBegun;
    SmallVector<BasicBlock *> Exits;
    DebugLoc Place;
    bool MayThrow;
  };

  bool ForTraining;
  FunctionAnalysisManager &Analyses;
  Module &M;
  IRBuilder<> Builder;
  DenseMap<Loop *, GlobalVariable *> Counters;
  SetVector<Function *> Changed;

  /// Threads may lose each other's counts, which is cheaper than a locked instruction.
  void add(Value *Counter, Value *Amount) {
    LoadInst *Old = Builder.CreateAlignedLoad(Builder.getInt64Ty(), Counter, Align(8));
    Old->setAtomic(AtomicOrdering::Monotonic);
    Builder.CreateAlignedStore(Builder.CreateAdd(Old, Amount), Counter, Align(8))
        ->setAtomic(AtomicOrdering::Monotonic);
  }

  Constant *global(Constant *Content) {
    return new GlobalVariable(M, Content->getType(), true, GlobalValue::PrivateLinkage, Content,
                              "beacon.site");
  }

  Constant *table(ArrayRef<Constant *> Rows) { return global(ConstantStruct::getAnon(Rows)); }

  Constant *site(const Nest &Nest) {
    auto Real = [&](double Number) { return ConstantFP::get(Builder.getDoubleTy(), Number); };
    SmallVector<Constant *> Levels, Knees, Accesses;
    for (const Level &Each : Nest.Levels) {
      Constant *Counter = Each.IsCounted ? nullptr : Counters.lookup(Each.Source);
      Levels.push_back(ConstantStruct::getAnon(
          {Real(Each.IterationNs), Counter ? Counter : Constant::getNullValue(Builder.getPtrTy()),
           Builder.getInt32(Each.Parent), Builder.getInt32(Each.Depth)}));
    }
    for (const Knee &Each : Nest.Knees)
      Knees.append({Real(Each.Bytes), Real(Each.ExtraNs)});
    for (const Access &Each : Nest.Accesses)
      Accesses.push_back(
          ConstantStruct::getAnon({Builder.getInt32(Each.Within), Builder.getInt32(Each.Bytes)}));
    unsigned Bits =
        Nest.Reuses * Reuses | !Nest.InexactReason.empty() * IsExpected | ForTraining * IsTraining;
    return global(ConstantStruct::getAnon(
        {Builder.getInt64(Nest.Id), Builder.getInt64(Nest.Shape),
         global(ConstantDataArray::getString(M.getContext(), Nest.function().getName())),
         Builder.getInt16(Bits), Builder.getInt16(Nest.Knees.size()),
         Builder.getInt16(Levels.size()), Builder.getInt16(Accesses.size()), Real(Nest.FixedNs),
         table(to_vector(concat<Constant *>(Levels, Knees))), table(Accesses)}));
  }

  /// It is worked out at each use, so that it takes no register while the nest runs.
  Value *frameWord(const OpenBeacon &Nest, unsigned Index) {
    return Builder.CreateConstGEP1_32(Builder.getInt64Ty(), Nest.Frames, Nest.FirstWord + Index);
  }

  void call(StringRef Name, const OpenBeacon &Nest) {
    FunctionCallee Callee =
        M.getOrInsertFunction(Name, Builder.getVoidTy(), Builder.getPtrTy(), Builder.getPtrTy());
    Builder.SetCurrentDebugLocation(Nest.Place);
    Builder.CreateCall(Callee, {Nest.Site, frameWord(Nest, 0)})->setDoesNotThrow();
  }

  OpenBeacon begin(const Nest &Nest, Value *Frames, unsigned FirstWord, DominatorTree &DT,
                   LoopInfo &Loops) {
    Function &F = Nest.function();
    Builder.SetInsertPoint(&F.getEntryBlock(), F.getEntryBlock().begin());
    OpenBeacon Result{site(Nest), Frames,
                      FirstWord,  Builder.CreateAlloca(Builder.getInt1Ty()),
                      {},         Nest.Root->getStartLoc(),
                      false};
    Builder.SetInsertPointPastAllocas(&F);
    Builder.CreateStore(Builder.getFalse(), Result.HasBegun);
    Nest.Root->getUniqueExitBlocks(Result.Exits);
    for (BasicBlock *Block : Nest.Root->blocks())
      Result.MayThrow |=
          any_of(*Block, [](Instruction &Each) { return isa<CallInst>(Each) && Each.mayThrow(); });

    SCEVExpander Expander(Analyses.getResult<ScalarEvolutionAnalysis>(F), M.getDataLayout(),
                          "beacon", false);
    auto Expand = [&](const SCEV *Term) {
      // Frozen, since the program itself may never compute the value, so it could be poison.
      Value *Number =
          Expander.expandCodeFor(Term, Builder.getInt64Ty(), &*Builder.GetInsertPoint());
      return isa<ConstantInt>(Number) ? Number : Builder.CreateFreeze(Number);
    };
    Instruction *Entry = Nest.Root->getLoopPreheader()->getTerminator();
    Builder.SetInsertPoint(Entry);
    DomTreeUpdater Updater(DT, DomTreeUpdater::UpdateStrategy::Eager);
    Builder.SetInsertPoint(SplitBlockAndInsertIfThen(mayBeLarge(Nest, ForTraining, Builder, Expand),
                                                     Entry, false, nullptr, &Updater, &Loops));
    for (auto [Index, Term] : enumerate(valuesOf(Nest)))
      Builder.CreateStore(Expand(Term), frameWord(Result, FrameWords + Index));
    Builder.CreateStore(Builder.getTrue(), Result.HasBegun);
    call("corral_nest_begin", Result);
    return Result;
  }

  void end(const OpenBeacon &Nest, Instruction *Before) {
    Builder.SetInsertPoint(Before);
    Value *HasBegun = Builder.CreateLoad(Builder.getInt1Ty(), Nest.HasBegun);
    Builder.SetInsertPoint(SplitBlockAndInsertIfThen(HasBegun, Before, false));
    Builder.CreateStore(Builder.getFalse(), Nest.HasBegun);
    call("corral_nest_end", Nest);
  }
};

} // namespace

bool isAlwaysSmall(const Nest &Nest, bool ForTraining) {
  auto IsFixed = [](const Level &Each) {
    return isa<SCEVConstant>(Each.Trips.Constant) &&
           all_of(Each.Trips.Steps, IsaPred<SCEVConstant>);
  };
  if (!all_of(Nest.Levels, IsFixed))
    return false;
  // With only constants the builder folds everything, and so needs no insertion point.
  IRBuilder<> Builder(Nest.function().getContext());
  auto Expand = [](const SCEV *Term) -> Value * { return cast<SCEVConstant>(Term)->getValue(); };
  return mayBeLarge(Nest, ForTraining, Builder, Expand) == Builder.getFalse();
}

void emit(ArrayRef<const Nest *> Nests, bool ForTraining, FunctionAnalysisManager &Analyses) {
  Emitter Writer(ForTraining, Analyses, *Nests.front()->function().getParent());
  for (const Nest *Each : Nests)
    if (ForTraining)
      Writer.count(*Each);
  while (!Nests.empty()) {
    auto Own = Nests.take_while(
        [&](const Nest *Each) { return &Each->function() == &Nests.front()->function(); });
    Writer.instrument(Own);
    Nests = Nests.drop_front(Own.size());
  }
  Writer.dropInferredAttributes();
}

} // namespace corral
