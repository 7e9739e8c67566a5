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

namespace corral {
namespace {

constexpr const char *PassName = "corral-beacon";

StringRef obstacleIn(const Function &Code) {
  if (Code.hasOptNone())
    return "it is not optimised";
  if (Code.callsFunctionThatReturnsTwice())
    return "its function calls setjmp or vfork";
  if (Code.hasFnAttribute(Attribute::StrictFP) || Code.hasFnAttribute(Attribute::NoImplicitFloat))
    return "its function restricts floating point";
  return "";
}

StringRef obstacleTo(const Nest &Nest, bool Trains) {
  if (Nest.Accesses.empty())
    return "it has no access to an array that can be followed";
  if (!Nest.Root->getHeader()->canSplitPredecessors() ||
      any_of(predecessors(Nest.Root->getHeader()), [](BasicBlock *From) {
        return isa<IndirectBrInst, CallBrInst>(From->getTerminator());
      }))
    return "a computed goto enters it";
  if (!isAlwaysSmall(Nest, Trains))
    return "";
  bool IsCounted = all_of(Nest.Levels, [](const Level &Each) { return Each.IsCounted; });
  return IsCounted || Nest.IsTrained ? "it stays below 32 KB or 10 ms"
                                     : "its trip count is unknown until it is trained";
}

void remark(const Nest &Nest, bool Trains, FunctionAnalysisManager &Analyses) {
  auto &Remarks = Analyses.getResult<OptimizationRemarkEmitterAnalysis>(Nest.function());
  if (!Nest.Obstacle.empty()) {
    Remarks.emit(OptimizationRemarkMissed(PassName, "NoBeacon", Nest.Root->getStartLoc(),
                                          Nest.Root->getHeader())
                 << "no beacon: " << Nest.Obstacle);
    return;
  }
  OptimizationRemark Said(PassName, "Beacon", Nest.Root->getStartLoc(), Nest.Root->getHeader());
  Said << (Nest.Doubt.empty() ? "precise " : "expected ") << (Nest.Reuses ? "reuse" : "stream")
       << " beacon; loops: " << ore::NV("Loops", Nest.Levels.size())
       << ", accesses: " << ore::NV("Accesses", Nest.Accesses.size())
       << (Trains           ? ", timed for training"
           : Nest.IsTrained ? ", trained"
                            : ", not trained");
  if (!Nest.Doubt.empty())
    Said << "; " << Nest.Doubt;
  Remarks.emit(Said);
}

struct BeaconPass : PassInfoMixin<BeaconPass> {
  static bool isRequired() { return true; }

  PreservedAnalyses run(Module &Unit, ModuleAnalysisManager &ModuleAnalyses) {
    if (Unit.getDataLayout().getPointerSizeInBits() != 64 || Unit.getFunction("corral_nest_begin"))
      return PreservedAnalyses::all();
    auto &Analyses =
        ModuleAnalyses.getResult<FunctionAnalysisManagerModuleProxy>(Unit).getManager();
    bool Trains = getenv("CORRAL_BEACON_TRAIN");
    Model Times(Trains ? nullptr : getenv("CORRAL_BEACON_MODEL"), Unit.getContext());
    std::vector<Nest> Nests;
    for (Function &Code : Unit)
      if (!Code.isDeclarationForLinker())
        find(Code, Times, Trains, Analyses, Nests);

    SmallPtrSet<const Function *, 8> Hoisted = hoist(Unit, Nests);
    SmallVector<const Nest *> Chosen;
    for (Nest &Each : Nests) {
      if (Hoisted.contains(&Each.function()))
        Each.Obstacle = "it is hoisted into the beacon of a loop that calls its function";
      remark(Each, Trains, Analyses);
      if (Each.Obstacle.empty())
        Chosen.push_back(&Each);
    }
    if (Chosen.empty())
      return PreservedAnalyses::all();
    emit(Chosen, Trains, Analyses);
    return PreservedAnalyses::none();
  }

  static void find(Function &Code, const Model &Times, bool Trains,
                   FunctionAnalysisManager &Analyses, std::vector<Nest> &Nests) {
    StringRef File = sys::path::filename(Code.getParent()->getSourceFileName());
    for (auto [Number, Root] : enumerate(reverse(Analyses.getResult<LoopAnalysis>(Code)))) {
      Nest Found{Root, {}, {}, {}, "", obstacleIn(Code)};
      if (Found.Obstacle.empty())
        Found = analyse(*Root, Analyses);
      if (Found.Obstacle.empty()) {
        auto &Evolution = Analyses.getResult<ScalarEvolutionAnalysis>(Code);
        Found.Id = xxh3_64bits((File + " " + Code.getName() + " " + Twine(Number)).str());
        Found.Reuses = reuses(Found, Evolution);
        Times.apply(Found, Evolution);
        Found.Obstacle = obstacleTo(Found, Trains);
      }
      Nests.push_back(std::move(Found));
    }
  }

  /// The functions that run only within the beacons of loops further out. Any other keeps its
  /// beacons, which the library ignores within another.
  static SmallPtrSet<const Function *, 8> hoist(Module &Unit, ArrayRef<Nest> Nests) {
    SmallPtrSet<const User *, 16> InLoops, Seen;
    for (const Nest &Each : Nests)
      for (CallBase *Call :
           Each.Obstacle.empty() ? ArrayRef<CallBase *>(Each.Calls) : ArrayRef<CallBase *>())
        (Call->getFunction() == &Each.function() ? InLoops : Seen).insert(Call);
    SmallPtrSet<const Function *, 8> Hoisted;
    auto IsCovered = [&](const User *Use) {
      return InLoops.contains(Use) ||
             (Seen.contains(Use) && Hoisted.contains(cast<CallBase>(Use)->getFunction()));
    };
    for (bool HasGrown = true; std::exchange(HasGrown, false);)
      for (Function &Code : Unit)
        if (Code.hasLocalLinkage() && !Code.user_empty() && all_of(Code.users(), IsCovered))
          HasGrown |= Hoisted.insert(&Code).second;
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
