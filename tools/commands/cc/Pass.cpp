// SPDX-License-Identifier: GPL-2.0

// Decides which loops of a module get a beacon, and says so in remarks. See
// Documentation/plugins/beacon.rst.

#include "Model.h"
#include "llvm/Analysis/OptimizationRemarkEmitter.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Passes/PassPlugin.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/xxhash.h"
#include "llvm/Transforms/Utils/Local.h"
#include <deque>

namespace corral {
namespace {

constexpr const char *PassName = "corral-beacon";

StringRef reasonToSkipFunction(const Function &F) {
  if (F.hasOptNone())
    return "it is not optimised";
  if (F.callsFunctionThatReturnsTwice())
    return "its function calls setjmp or vfork";
  if (F.hasFnAttribute(Attribute::StrictFP) || F.hasFnAttribute(Attribute::NoImplicitFloat))
    return "its function restricts floating point";
  return "";
}

StringRef reasonToSkipNest(const Nest &Nest, bool ForTraining) {
  if (Nest.Accesses.empty())
    return "it has no access to an array that can be followed";
  if (!Nest.Root->getHeader()->canSplitPredecessors() ||
      any_of(predecessors(Nest.Root->getHeader()), [](BasicBlock *From) {
        return isa<IndirectBrInst, CallBrInst>(From->getTerminator());
      }))
    return "a computed goto enters it";
  if (!isAlwaysSmall(Nest, ForTraining))
    return "";
  bool IsCounted = all_of(Nest.Levels, [](const Level &Each) { return Each.IsCounted; });
  return IsCounted || Nest.IsTrained ? "it stays below 32 KB or 10 ms"
                                     : "its trip count is unknown until it is trained";
}

void deleteUnusedPreloads(const Nest &Nest) {
  for (Value *Each : Nest.Preloads)
    if (Each)
      RecursivelyDeleteTriviallyDeadInstructions(Each);
}

/// How many trip counts and accesses `Nest` knows within its loop `Source`.
unsigned countKnown(const Nest &Nest, const Loop &Source) {
  SmallVector<bool> IsWithin;
  unsigned Known = 0;
  for (const Level &Each : Nest.Levels) {
    IsWithin.push_back(Each.Source == &Source || (Each.Depth > 0 && IsWithin[Each.Parent]));
    Known += IsWithin.back() && Each.IsCounted;
  }
  return Known + count_if(Nest.Accesses, [&](const Access &Each) { return IsWithin[Each.Within]; });
}

/// Analyses the loops within `Around`, and appends to `Nests` those that can be forecast better
/// than as a part of it: it may be too large, or read their sizes from its input. The library
/// ignores their beacons while that of `Around` lasts.
void findInner(const Nest &Around, FunctionAnalysisManager &Analyses, std::deque<Nest> &Nests) {
  bool IsSkipped = !Around.SkipReason.empty();
  if (!IsSkipped && Around.InexactReason.empty())
    return;
  for (auto [Number, Root] : enumerate(*Around.Root)) {
    Nest Found = analyse(*Root, Analyses);
    Found.Id = xxh3_64bits((Twine(Around.Id) + " " + Twine(Number)).str());
    bool KnowsMore =
        Found.InexactReason.empty() && countKnown(Found, *Root) > countKnown(Around, *Root);
    // A single loop is often so short that even the comparison before it would show.
    bool IsBetter = Found.Levels.size() > 1 && (IsSkipped || KnowsMore);
    if (IsBetter) {
      findInner(Nests.emplace_back(std::move(Found)), Analyses, Nests);
    } else {
      findInner(Found, Analyses, Nests);
      deleteUnusedPreloads(Found);
    }
  }
}

void remark(const Nest &Nest, bool ForTraining, FunctionAnalysisManager &Analyses) {
  auto &Remarks = Analyses.getResult<OptimizationRemarkEmitterAnalysis>(Nest.function());
  if (!Nest.SkipReason.empty()) {
    Remarks.emit(OptimizationRemarkMissed(PassName, "NoBeacon", Nest.Root->getStartLoc(),
                                          Nest.Root->getHeader())
                 << "no beacon: " << Nest.SkipReason);
    return;
  }
  OptimizationRemark Remark(PassName, "Beacon", Nest.Root->getStartLoc(), Nest.Root->getHeader());
  Remark << (Nest.InexactReason.empty() ? "precise " : "expected ")
         << (Nest.Reuses ? "reuse" : "stream")
         << " beacon; loops: " << ore::NV("Loops", Nest.Levels.size())
         << ", accesses: " << ore::NV("Accesses", Nest.Accesses.size())
         << (ForTraining      ? ", timed for training"
             : Nest.IsTrained ? ", trained"
                              : ", not trained");
  if (!Nest.InexactReason.empty())
    Remark << "; " << Nest.InexactReason;
  Remarks.emit(Remark);
}

struct BeaconPass : PassInfoMixin<BeaconPass> {
  static bool isRequired() { return true; }

  PreservedAnalyses run(Module &M, ModuleAnalysisManager &ModuleAnalyses) {
    if (M.getDataLayout().getPointerSizeInBits() != 64 || M.getFunction("corral_nest_begin"))
      return PreservedAnalyses::all();
    auto &Analyses = ModuleAnalyses.getResult<FunctionAnalysisManagerModuleProxy>(M).getManager();
    bool ForTraining = getenv("CORRAL_BEACON_TRAIN");
    Model Times(ForTraining ? nullptr : getenv("CORRAL_BEACON_MODEL"), M.getContext());
    std::deque<Nest> Nests;
    for (Function &F : M)
      if (!F.isDeclarationForLinker())
        find(F, Times, ForTraining, Analyses, Nests);

    SmallPtrSet<const Function *, 8> Hoisted = hoist(M, Nests);
    SmallVector<const Nest *> Chosen;
    for (Nest &Each : Nests) {
      if (Hoisted.contains(&Each.function()))
        Each.SkipReason = "it is hoisted into the beacon of a loop that calls its function";
      remark(Each, ForTraining, Analyses);
      if (Each.SkipReason.empty())
        Chosen.push_back(&Each);
    }
    if (!Chosen.empty())
      emit(Chosen, ForTraining, Analyses);
    for (const Nest &Each : Nests)
      deleteUnusedPreloads(Each);
    return Chosen.empty() ? PreservedAnalyses::all() : PreservedAnalyses::none();
  }

  static void find(Function &F, const Model &Times, bool ForTraining,
                   FunctionAnalysisManager &Analyses, std::deque<Nest> &Nests) {
    StringRef File = sys::path::filename(F.getParent()->getSourceFileName());
    size_t First = Nests.size();
    for (auto [Number, Root] : enumerate(reverse(Analyses.getResult<LoopAnalysis>(F)))) {
      Nest &Found = Nests.emplace_back(Nest{Root, {}, {}, {}, "", reasonToSkipFunction(F)});
      if (!Found.SkipReason.empty())
        continue;
      Found = analyse(*Root, Analyses);
      Found.Id = xxh3_64bits((File + " " + F.getName() + " " + Twine(Number)).str());
      findInner(Found, Analyses, Nests);
    }
    for (Nest &Each : drop_begin(Nests, First)) {
      if (!Each.SkipReason.empty())
        continue;
      auto &SE = Analyses.getResult<ScalarEvolutionAnalysis>(F);
      Each.Reuses = reuses(Each, SE);
      Times.apply(Each, SE);
      Each.SkipReason = reasonToSkipNest(Each, ForTraining);
    }
  }

  /// The functions that run only within the beacons of loops further out. Any other keeps its
  /// beacons, which the library ignores within another.
  static SmallPtrSet<const Function *, 8> hoist(Module &M, const std::deque<Nest> &Nests) {
    SmallPtrSet<const User *, 16> InLoops, Seen;
    for (const Nest &Each : Nests)
      for (CallBase *Call :
           Each.SkipReason.empty() ? ArrayRef<CallBase *>(Each.Calls) : ArrayRef<CallBase *>())
        (Call->getFunction() == &Each.function() ? InLoops : Seen).insert(Call);
    SmallPtrSet<const Function *, 8> Hoisted;
    auto IsCovered = [&](const User *Use) {
      return InLoops.contains(Use) ||
             (Seen.contains(Use) && Hoisted.contains(cast<CallBase>(Use)->getFunction()));
    };
    for (bool HasGrown = true; std::exchange(HasGrown, false);)
      for (Function &F : M)
        if (F.hasLocalLinkage() && !F.user_empty() && all_of(F.users(), IsCovered))
          HasGrown |= Hoisted.insert(&F).second;
    return Hoisted;
  }
};

} // namespace
} // namespace corral

// After inlining and the simplification of loops, and before they are vectorised and unrolled.
extern "C" LLVM_ATTRIBUTE_WEAK llvm::PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, corral::PassName, LLVM_VERSION_STRING,
          [](llvm::PassBuilder &Passes) {
            Passes.registerOptimizerEarlyEPCallback(
                [](llvm::ModulePassManager &Manager, llvm::OptimizationLevel) {
                  Manager.addPass(corral::BeaconPass());
                });
          }};
}
