// SPDX-License-Identifier: GPL-2.0

// Finds the trip counts and the accesses of a nest, as affine functions of its loops' variables.
// They are forecasts, so integers are taken not to wrap and conditions to hold.

#include "Nest.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/xxhash.h"
#include "llvm/Transforms/Utils/ScalarEvolutionExpander.h"

namespace corral {
namespace {

constexpr unsigned MaxCallDepth = 4, MaxInstructions = 20000, MaxTerms = 200000;
/// Synthetic addresses lie above all real ones, with a gigabyte for each pointer to a row.
constexpr uint64_t FirstRow = 1ULL << 62, RowScale = 1 << 27;
constexpr unsigned RowBits = 34;

/// The nest's own function, or one that is called from within the nest.
struct Scope {
  Function &F;
  ScalarEvolution &SE;
  LoopInfo &Loops;
  const Scope *Caller;
  CallBase *Call;
  /// The depth in the nest of this function's outermost loops.
  unsigned Depth;
};

using Form = std::optional<Affine>;

class Analyser {
public:
  Analyser(Loop &Root, FunctionAnalysisManager &Analyses)
      : Analyses(Analyses), F(*Root.getHeader()->getParent()),
        SE(Analyses.getResult<ScalarEvolutionAnalysis>(F)),
        Expander(SE, F.getParent()->getDataLayout(), "beacon"),
        Word(Type::getInt64Ty(F.getContext())) {
    Found.Root = &Root;
    auto &DT = Analyses.getResult<DominatorTreeAnalysis>(F);
    Before = DT.getNode(Root.getHeader())->getIDom()->getBlock()->getTerminator();
  }

  Nest run() {
    Scope Own{F, SE, Analyses.getResult<LoopAnalysis>(F), nullptr, nullptr, 0};
    visitLoop(*Found.Root, Own, 0);
    std::string Shape;
    for (const Level &Each : Found.Levels)
      raw_string_ostream(Shape) << Each.Parent << ' ' << Each.IsCounted << ' ' << Each.Instructions
                                << ' ';
    for (const Access &Each : Found.Accesses)
      raw_string_ostream(Shape) << Each.Within << ':' << Each.Bytes << ' ';
    Found.Shape = xxh3_64bits(Shape);
    return std::move(Found);
  }

private:
  FunctionAnalysisManager &Analyses;
  Function &F;
  ScalarEvolution &SE;
  SCEVExpander Expander;
  Type *Word;
  Instruction *Before;
  Nest Found;
  unsigned Instructions = 0, Terms = 0;

  void markInexact(StringRef Reason) {
    if (Found.InexactReason.empty())
      Found.InexactReason = Reason;
  }

  Affine constant(const SCEV *Value) {
    Affine Result;
    if (Value->getType()->isPointerTy()) {
      Result.Array = SE.getPointerBase(Value);
      Value = SE.getPtrToIntExpr(Value, Word);
    }
    Result.Constant = SE.getTruncateOrSignExtend(Value, Word);
    Result.Steps.fill(SE.getZero(Word));
    return Result;
  }

  Affine constant(uint64_t Value) { return constant(SE.getConstant(Word, Value)); }

  Affine sum(Affine One, const Affine &Other) {
    One.Constant = SE.getAddExpr(One.Constant, Other.Constant);
    for (auto [Own, Step] : zip(One.Steps, Other.Steps))
      Own = SE.getAddExpr(Own, Step);
    One.Array = One.Array ? One.Array : Other.Array;
    One.IsRowPointer |= Other.IsRowPointer;
    return One;
  }

  Form product(Affine One, Affine Other) {
    if (Other.varies())
      std::swap(One, Other);
    if (Other.varies())
      return std::nullopt;
    One.Constant = SE.getMulExpr(One.Constant, Other.Constant);
    for (const SCEV *&Step : One.Steps)
      Step = SE.getMulExpr(Step, Other.Constant);
    return One;
  }

  Form combine(SCEVTypes Kind, const Affine &One, const Affine &Other) {
    if (Kind == scAddExpr)
      return sum(One, Other);
    if (Kind == scMulExpr)
      return product(One, Other);
    if (Kind == scUDivExpr) {
      if (One.varies() || Other.varies() || !SE.isKnownNonZero(Other.Constant))
        return std::nullopt;
      return constant(SE.getUDivExpr(One.Constant, Other.Constant));
    }
    bool IsMax = Kind == scSMaxExpr || Kind == scUMaxExpr;
    if (!One.varies() && !Other.varies())
      return constant(IsMax ? SE.getSMaxExpr(One.Constant, Other.Constant)
                            : SE.getSMinExpr(One.Constant, Other.Constant));
    // The constant bound matters only at an edge: for an empty row, or the last tile.
    if (!IsMax)
      markInexact("a bound is the lesser of two");
    return One.varies() ? One : Other;
  }

  /// `Value` as an affine function, as seen from within the loop `At`.
  Form form(const SCEV *Value, const Scope &In, const Loop *At) {
    if (isa<SCEVCouldNotCompute>(Value) || ++Terms > MaxTerms)
      return std::nullopt;
    if (auto *Pointer = dyn_cast<PointerType>(Value->getType());
        Pointer && Pointer->getAddressSpace())
      return std::nullopt;
    if (auto *Number = dyn_cast<SCEVConstant>(Value))
      return constant(SE.getConstant(Number->getAPInt()));
    if (!In.Caller && SE.isLoopInvariant(Value, Found.Root))
      // The variable of an earlier loop could not be multiplied without changing that loop.
      return Expander.isSafeToExpandAt(Value, Before) && !SE.containsAddRecurrence(Value)
                 ? Form(constant(Value))
                 : std::nullopt;
    if (auto *Cast = dyn_cast<SCEVCastExpr>(Value)) {
      // A narrow cast is how scalar evolution writes a remainder, which is not affine.
      bool Wraps = Cast->getOperand()->getType()->isIntegerTy() &&
                   Cast->getOperand()->getType()->getIntegerBitWidth() < 32;
      return Wraps ? std::nullopt : form(Cast->getOperand(), In, At);
    }
    if (auto *Opaque = dyn_cast<SCEVUnknown>(Value))
      return formOfLeaf(Opaque->getValue(), In);
    if (auto *Series = dyn_cast<SCEVAddRecExpr>(Value))
      return formOfSeries(*Series, In, At);
    if (Value->operands().empty())
      return std::nullopt;
    Form Result = form(Value->operands().front(), In, At);
    for (const SCEV *Operand : Value->operands().drop_front()) {
      Form Next = Result ? form(Operand, In, At) : std::nullopt;
      Result = Next ? combine(Value->getSCEVType(), *Result, *Next) : std::nullopt;
    }
    return Result;
  }

  Form formOfSeries(const SCEVAddRecExpr &Series, const Scope &In, const Loop *At) {
    const Loop *Own = Series.getLoop();
    if (!Series.isAffine() || !At || !Own->contains(At) ||
        In.Depth + Own->getLoopDepth() > MaxDepth || (!In.Caller && !Found.Root->contains(Own)))
      return std::nullopt;
    Form Start = form(Series.getOperand(0), In, At), Step = form(Series.getOperand(1), In, At);
    if (!Start || !Step || Step->varies())
      return std::nullopt;
    Affine Variable = constant(uint64_t(0));
    Variable.Steps[In.Depth + Own->getLoopDepth() - 1] = Step->Constant;
    return sum(*Start, Variable);
  }

  Form formOfLeaf(Value *Leaf, const Scope &In) {
    if (auto *Parameter = dyn_cast<Argument>(Leaf); Parameter && In.Caller)
      return formAt(In.Call->getArgOperand(Parameter->getArgNo()), *In.Call, *In.Caller);
    if (isa<GlobalVariable>(Leaf))
      return constant(SE.getSCEV(Leaf));
    auto *Load = dyn_cast<LoadInst>(Leaf);
    if (!Load || !Load->getType()->isPointerTy())
      return std::nullopt;
    Form Place = formAt(Load->getPointerOperand(), *Load, In);
    if (!Place || Place->IsRowPointer)
      return std::nullopt;
    const SCEV *Low = SE.getTruncateExpr(Place->Constant, Type::getIntNTy(F.getContext(), RowBits));
    Place->Constant = SE.getZeroExtendExpr(Low, Word);
    Place->IsRowPointer = true;
    return sum(*product(*Place, constant(RowScale)), constant(FirstRow));
  }

  Form formAt(Value *Operand, Instruction &User, const Scope &In) {
    if (!In.SE.isSCEVable(Operand->getType()))
      return std::nullopt;
    Loop *At = In.Loops.getLoopFor(User.getParent());
    return form(In.SE.getSCEVAtScope(Operand, At), In, At);
  }

  /// Returns the new level's index, unless the nest has grown too large.
  std::optional<unsigned> addLevel(Loop *Source, unsigned Parent, const Affine &Trips,
                                   bool IsCounted) {
    unsigned Depth = Found.Levels.empty() ? 0 : Found.Levels[Parent].Depth + 1;
    if (Depth == MaxDepth || Found.Levels.size() == MaxLevels) {
      Found.SkipReason = "it has more than 32 loops, or is more than 6 deep";
      return std::nullopt;
    }
    Found.Levels.push_back({Source, Parent, Depth, Trips, IsCounted});
    return Found.Levels.size() - 1;
  }

  void visitLoop(Loop &Source, const Scope &In, unsigned Parent) {
    Loop *Outer = Source.getParentLoop();
    const SCEV *Repeats = In.SE.getBackedgeTakenCount(&Source);
    Form Exact = isa<SCEVCouldNotCompute>(Repeats)
                     ? std::nullopt
                     : form(In.SE.getSCEVAtScope(Repeats, Outer), In, Outer);
    if (!Exact)
      markInexact("a trip count is not known beforehand");
    auto Index = addLevel(&Source, Parent, Exact ? sum(*Exact, constant(1)) : constant(1),
                          Exact.has_value());
    if (!Index)
      return;
    for (BasicBlock *Block : Source.blocks())
      if (In.Loops.getLoopFor(Block) == &Source)
        visitBlock(*Block, In, *Index);
    for (Loop *Inner : Source)
      visitLoop(*Inner, In, *Index);
  }

  void visitBlock(BasicBlock &Block, const Scope &In, unsigned Within) {
    for (Instruction &Each : Block.instructionsWithoutDebug()) {
      if (++Instructions > MaxInstructions)
        Found.SkipReason = "it has more than 20,000 instructions";
      if (!Found.SkipReason.empty())
        return;
      Found.Levels[Within].Instructions += !isa<PHINode>(Each);
      if (Value *Pointer = getLoadStorePointerOperand(&Each)) {
        TypeSize Size = F.getParent()->getDataLayout().getTypeStoreSize(getLoadStoreType(&Each));
        addAccess(addressOf(Pointer, Each, In), Within, Size.getKnownMinValue());
      } else if (auto *Copy = dyn_cast<MemIntrinsic>(&Each)) {
        visitCopy(*Copy, In, Within);
      } else if (auto *Call = dyn_cast<CallBase>(&Each); Call && !isa<IntrinsicInst>(Call)) {
        visitCall(*Call, In, Within);
      }
    }
  }

  Form addressOf(Value *Pointer, Instruction &User, const Scope &In) {
    Form Address = formAt(Pointer, User, In);
    if (!Address && !isa<AllocaInst>(getUnderlyingObject(Pointer)))
      markInexact("an access is indirect or irregular");
    return Address;
  }

  void addAccess(const Form &Address, unsigned Within, unsigned Bytes) {
    auto IsSame = [&](const Access &Known) {
      return Known.Within == Within && Known.Bytes == Bytes &&
             Known.Address.Constant == Address->Constant && Known.Address.Steps == Address->Steps;
    };
    if (!Address || !Address->varies() || Bytes == 0 || any_of(Found.Accesses, IsSame))
      return;
    if (Found.Accesses.size() == MaxAccesses)
      markInexact("only its first 64 accesses are counted");
    else
      Found.Accesses.push_back({Within, Bytes, *Address});
  }

  void visitCopy(MemIntrinsic &Copy, const Scope &In, unsigned Within) {
    Form Length = formAt(Copy.getLength(), Copy, In);
    if (!Length)
      return markInexact("the length of a copy is not known beforehand");
    auto *Fixed = dyn_cast<ConstantInt>(Copy.getLength());
    bool IsScalar = Fixed && Fixed->getValue().ule(64);
    auto Index = IsScalar ? std::optional(Within) : addLevel(nullptr, Within, *Length, true);
    for (unsigned Operand = 0; Index && Operand < (isa<MemTransferInst>(Copy) ? 2 : 1); Operand++) {
      Form Address = addressOf(Copy.getArgOperand(Operand), Copy, In);
      if (Address && !IsScalar)
        Address->Steps[Found.Levels[*Index].Depth] = SE.getOne(Word);
      addAccess(Address, *Index, IsScalar ? Fixed->getZExtValue() : 1);
    }
  }

  void visitCall(CallBase &Call, const Scope &In, unsigned Within) {
    Function *Callee = Call.getCalledFunction();
    bool CanAnalyse =
        Callee && !Callee->isDeclaration() && !Callee->isInterposable() && !Callee->hasOptNone();
    unsigned Calls = 0;
    for (const Scope *Outer = &In; Outer; Outer = Outer->Caller)
      CanAnalyse &= &Outer->F != Callee && ++Calls <= MaxCallDepth;
    if (!CanAnalyse) {
      LibFunc Known;
      bool IsArithmetic = Analyses.getResult<TargetLibraryAnalysis>(F).getLibFunc(Call, Known) &&
                          Call.getType()->isFloatingPointTy();
      if (!IsArithmetic && !Call.doesNotAccessMemory())
        markInexact("it calls code that cannot be seen");
      return;
    }
    Found.Calls.push_back(&Call);
    Scope Inner{*Callee,
                Analyses.getResult<ScalarEvolutionAnalysis>(*Callee),
                Analyses.getResult<LoopAnalysis>(*Callee),
                &In,
                &Call,
                Found.Levels[Within].Depth + 1};
    for (BasicBlock &Block : *Callee)
      if (!Inner.Loops.getLoopFor(&Block))
        visitBlock(Block, Inner, Within);
    for (Loop *Source : Inner.Loops)
      visitLoop(*Source, Inner, Within);
  }
};

} // namespace

Nest analyse(Loop &Root, FunctionAnalysisManager &Analyses) {
  return Analyser(Root, Analyses).run();
}

} // namespace corral
