// SPDX-License-Identifier: GPL-2.0

// Finds the trip counts and the accesses of a nest, as affine functions of its loops' variables.
// They are forecasts, so integers are taken not to wrap and conditions to hold. Buffers that take
// turns are all touched in a loop's first iteration, so that iteration's choice stands for all.

#include "Preload.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Support/xxhash.h"
#include "llvm/Transforms/Utils/ScalarEvolutionExpander.h"

namespace corral {
namespace {
using namespace PatternMatch;

constexpr unsigned MaxCallDepth = 4, MaxInstructions = 20000, MaxTerms = 200000, MaxBuffers = 4;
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
  /// The depth in the nest of this function's outermost loops. Negative if they enclose the nest.
  int Depth;
};

using Form = std::optional<Affine>;

/// Whether `Phi`, of the header of `Around`, keeps coming back to its first value, as pointers do
/// that the loop swaps, and an index that it toggles.
bool alternates(PHINode &Phi, const Loop &Around) {
  Value *Next = &Phi;
  for (unsigned Buffers = 0; Buffers < MaxBuffers; Buffers++) {
    auto *Link = dyn_cast<PHINode>(Next);
    if (!Link || Link->getParent() != Around.getHeader())
      return false;
    Next = Link->getIncomingValueForBlock(Around.getLoopLatch());
    if (Next == &Phi || match(Next, m_Sub(m_ConstantInt(), m_Specific(&Phi))) ||
        match(Next, m_Xor(m_Specific(&Phi), m_ConstantInt())))
      return true;
  }
  return false;
}

/// The first value of a bit that flips with each iteration, or null if `Value` is not one.
const SCEV *firstParity(const SCEV *Value) {
  while (auto *Series = dyn_cast<SCEVAddRecExpr>(Value))
    Value = Series->getStart();
  return Value->getType()->isIntegerTy(1) && isa<SCEVConstant>(Value) ? Value : nullptr;
}

class Analyser {
public:
  Analyser(Loop &Root, Instruction &Before, Preloader &Preloads, FunctionAnalysisManager &Analyses)
      : Analyses(Analyses), F(*Root.getHeader()->getParent()),
        SE(Analyses.getResult<ScalarEvolutionAnalysis>(F)),
        Expander(SE, F.getParent()->getDataLayout(), "beacon"),
        Word(Type::getInt64Ty(F.getContext())), Before(&Before), Preloads(Preloads) {
    Found.Root = &Root;
  }

  Nest run() {
    int Depth = 1 - int(Found.Root->getLoopDepth());
    Scope Own{F, SE, Analyses.getResult<LoopAnalysis>(F), nullptr, nullptr, Depth};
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
  Preloader &Preloads;
  Nest Found;
  unsigned Instructions = 0, Terms = 0;
  /// Those whose next value is being analysed, which may depend on themselves.
  SmallPtrSet<PHINode *, 4> OpenPhis;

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
    if (auto *Cast = dyn_cast<SCEVCastExpr>(Value))
      return formOfCast(*Cast, In, At);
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

  Form formOfCast(const SCEVCastExpr &Cast, const Scope &In, const Loop *At) {
    const SCEV *Operand = Cast.getOperand();
    // A narrow cast is how scalar evolution writes a remainder, which is not affine.
    if (Operand->getType()->isIntegerTy() && Operand->getType()->getIntegerBitWidth() < 32) {
      const SCEV *Parity = firstParity(Operand);
      return Parity ? form(In.SE.getCastExpr(Cast.getSCEVType(), Parity, Cast.getType()), In, At)
                    : std::nullopt;
    }
    Form Result = form(Operand, In, At);
    // The difference of two synthetic addresses is no length.
    return Result && Result->IsRowPointer ? std::nullopt : Result;
  }

  Form formOfSeries(const SCEVAddRecExpr &Series, const Scope &In, const Loop *At) {
    const Loop *Own = Series.getLoop();
    unsigned Depth = In.Depth + Own->getLoopDepth() - 1;
    if (!Series.isAffine() || !At || !Own->contains(At) || Depth >= MaxDepth ||
        (!In.Caller && !Found.Root->contains(Own)))
      return std::nullopt;
    Form Start = form(Series.getOperand(0), In, At), Step = form(Series.getOperand(1), In, At);
    if (!Start || !Step || Step->varies())
      return std::nullopt;
    Affine Variable = constant(uint64_t(0));
    Variable.Steps[Depth] = Step->Constant;
    return sum(*Start, Variable);
  }

  Form formOfLeaf(Value *Leaf, const Scope &In) {
    if (auto *Parameter = dyn_cast<Argument>(Leaf); Parameter && In.Caller)
      return formAt(In.Call->getArgOperand(Parameter->getArgNo()), *In.Call, *In.Caller);
    if (isa<GlobalVariable>(Leaf))
      return constant(SE.getSCEV(Leaf));
    if (auto *Phi = dyn_cast<PHINode>(Leaf))
      return formOfPhi(*Phi, In);
    if (auto *Load = dyn_cast<LoadInst>(Leaf))
      return formOfLoad(*Load, In);
    if (auto *Select = dyn_cast<SelectInst>(Leaf))
      return formOfSelect(*Select, In);
    auto *Operation = dyn_cast<BinaryOperator>(Leaf);
    return Operation ? formOfQuotient(*Operation, In) : std::nullopt;
  }

  /// Scalar evolution knows no signed division, as in the size of a vector.
  Form formOfQuotient(BinaryOperator &Operation, const Scope &In) {
    uint64_t Divisor;
    if (match(&Operation, m_AShr(m_Value(), m_ConstantInt(Divisor))) && Divisor < 63)
      Divisor = 1ULL << Divisor;
    else if (!match(&Operation, m_SDiv(m_Value(), m_ConstantInt(Divisor))))
      return std::nullopt;
    Form Dividend = formAt(Operation.getOperand(0), Operation, In);
    if (!Dividend || Dividend->varies())
      return std::nullopt;
    return combine(scUDivExpr, *combine(scSMaxExpr, *Dividend, constant(uint64_t(0))),
                   constant(Divisor));
  }

  Form formOfSelect(SelectInst &Select, const Scope &In) {
    Value *Condition = Select.getCondition(), *Tested;
    const SCEV *First = firstParity(In.SE.getSCEV(Condition));
    bool IsInverse = false;
    if (ICmpInst::Predicate Test; match(Condition, m_ICmp(Test, m_Value(Tested), m_Zero()))) {
      Form Number = ICmpInst::isEquality(Test) ? formAt(Tested, Select, In) : std::nullopt;
      First = Number && !Number->varies() ? dyn_cast<SCEVConstant>(Number->Constant) : nullptr;
      IsInverse = Test == ICmpInst::ICMP_EQ;
    }
    if (!First)
      return std::nullopt;
    return formAt(First->isZero() == IsInverse ? Select.getTrueValue() : Select.getFalseValue(),
                  Select, In);
  }

  Form formOfPhi(PHINode &Phi, const Scope &In) {
    Loop *Around = In.Loops.getLoopFor(Phi.getParent());
    if (!Around || Around->getHeader() != Phi.getParent())
      return std::nullopt;
    BasicBlock *Entry = Around->getLoopPredecessor(), *Latch = Around->getLoopLatch();
    if (!Entry || !Latch)
      return std::nullopt;
    bool TakesTurns = alternates(Phi, *Around);
    // The optimiser may carry over the buffer that the last iteration has chosen.
    if (!TakesTurns && Phi.getType()->isPointerTy() && OpenPhis.insert(&Phi).second) {
      Form Next = formAt(Phi.getIncomingValueForBlock(Latch), *Latch->getTerminator(), In);
      TakesTurns = Next && !Next->varies();
      OpenPhis.erase(&Phi);
    }
    return TakesTurns ? formAt(Phi.getIncomingValueForBlock(Entry), *Entry->getTerminator(), In)
                      : std::nullopt;
  }

  Form formOfLoad(LoadInst &Load, const Scope &In) {
    Form Place = formAt(Load.getPointerOperand(), Load, In);
    if (!Place || Place->IsRowPointer)
      return std::nullopt;
    if (Value *Loaded = Load.isSimple() ? Preloads.load(*Place, Load.getType()) : nullptr)
      return constant(SE.getUnknown(Loaded));
    if (!Load.getType()->isPointerTy())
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

  /// How often `Source` repeats, if it ends only by counting up or down to a bound.
  Form repeatsByBound(Loop &Source, const Scope &In) {
    ICmpInst *Compare = Source.getLatchCmpInst();
    unsigned Depth = In.Depth + Source.getLoopDepth() - 1;
    if (!Compare || Source.getExitingBlock() != Source.getLoopLatch() || Depth >= MaxDepth)
      return std::nullopt;
    bool GoesOnIfTrue = Source.contains(Source.getLoopLatch()->getTerminator()->getSuccessor(0));
    auto GoesOn = GoesOnIfTrue ? Compare->getPredicate() : Compare->getInversePredicate();
    Form Left = formAt(Compare->getOperand(0), *Compare, In);
    Form Right = formAt(Compare->getOperand(1), *Compare, In);
    if (!Left || !Right || Left->Array || Right->Array || GoesOn == ICmpInst::ICMP_EQ)
      return std::nullopt;
    Affine Minus = constant(uint64_t(-1)), Gap = sum(*Right, *product(*Left, Minus));
    if (ICmpInst::isEquality(GoesOn) ? Gap.Steps[Depth]->isOne()
                                     : ICmpInst::isGT(GoesOn) || ICmpInst::isGE(GoesOn))
      Gap = *product(Gap, Minus);
    if (!Gap.Steps[Depth]->isAllOnesValue())
      return std::nullopt;
    Gap.Steps[Depth] = SE.getZero(Word);
    return sum(Gap, constant(CmpInst::isNonStrictPredicate(GoesOn)));
  }

  Form repeats(Loop &Source, const Scope &In) {
    // Scalar evolution has no count for a bound that is loaded anew each time. And it may give the
    // greater of the bound and the start, of which `combine` cannot tell which is which.
    const SCEV *Count = In.SE.getBackedgeTakenCount(&Source);
    if (isa<SCEVCouldNotCompute>(Count))
      return repeatsByBound(Source, In);
    if (SCEVExprContains(Count, IsaPred<SCEVMinMaxExpr>))
      if (Form ByBound = repeatsByBound(Source, In))
        return ByBound;
    Loop *Outer = Source.getParentLoop();
    return form(In.SE.getSCEVAtScope(Count, Outer), In, Outer);
  }

  void visitLoop(Loop &Source, const Scope &In, unsigned Parent) {
    Form Exact = repeats(Source, In);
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
        Form Address = addressOf(Pointer, Each, In);
        if (Address && isa<StoreInst>(Each))
          Preloads.noteWrite(*Address, Size.getKnownMinValue());
        addAccess(Address, Within, Size.getKnownMinValue());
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

  /// For a function of the C library, which writes to none of the program's variables but those
  /// that it is given.
  void noteWrites(CallBase &Call, const Scope &In) {
    for (auto [Index, Operand] : enumerate(Call.args()))
      if (Operand->getType()->isPointerTy() && !Call.onlyReadsMemory(Index))
        if (Form Address = formAt(Operand, Call, In))
          Preloads.noteWrite(*Address, 0);
  }

  void visitCopy(MemIntrinsic &Copy, const Scope &In, unsigned Within) {
    noteWrites(Copy, In);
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

  /// Whether each pass of the outermost loop gives `Call` a pointer to the program's data.
  bool handsOverData(CallBase &Call) {
    auto IsData = [](Value *Argument) {
      auto *Global = dyn_cast<GlobalVariable>(getUnderlyingObject(Argument));
      return Argument->getType()->isPointerTy() && !(Global && Global->isConstant());
    };
    BasicBlock *Latch = Found.Root->getLoopLatch();
    return Latch && any_of(Call.args(), IsData) &&
           Analyses.getResult<DominatorTreeAnalysis>(F).dominates(Call.getParent(), Latch);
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
      bool IsLibrary = Analyses.getResult<TargetLibraryAnalysis>(F).getLibFunc(Call, Known);
      if (IsLibrary)
        noteWrites(Call, In);
      else if (!Call.onlyReadsMemory())
        Preloads.noteUnknownWrites();
      bool IsArithmetic = IsLibrary && Call.getType()->isFloatingPointTy();
      if (!IsArithmetic && !Call.doesNotAccessMemory())
        markInexact("it calls code that cannot be seen");
      if (!IsLibrary && !In.Caller && Within == 0 && handsOverData(Call))
        Found.IsDriver = true;
      return;
    }
    Found.Calls.push_back(&Call);
    Scope Inner{*Callee,
                Analyses.getResult<ScalarEvolutionAnalysis>(*Callee),
                Analyses.getResult<LoopAnalysis>(*Callee),
                &In,
                &Call,
                int(Found.Levels[Within].Depth + 1)};
    for (BasicBlock &Block : *Callee)
      if (!Inner.Loops.getLoopFor(&Block))
        visitBlock(Block, Inner, Within);
    for (Loop *Source : Inner.Loops)
      visitLoop(*Source, Inner, Within);
  }
};

} // namespace

Nest analyse(Loop &Root, FunctionAnalysisManager &Analyses) {
  Function &F = *Root.getHeader()->getParent();
  auto &DT = Analyses.getResult<DominatorTreeAnalysis>(F);
  Instruction &Before = *DT.getNode(Root.getHeader())->getIDom()->getBlock()->getTerminator();
  Preloader Preloads(Root, Before, Analyses.getResult<ScalarEvolutionAnalysis>(F), DT);
  // The first analysis finds what the nest writes, and so what the second may load beforehand.
  Nest Found = Analyser(Root, Before, Preloads, Analyses).run();
  if (Found.SkipReason.empty() && Preloads.enable())
    Found = Analyser(Root, Before, Preloads, Analyses).run();
  // Its figures would leave out the real work, and its beacon would silence those of that work.
  if (Found.IsDriver && Found.Levels.size() > 1 && Found.SkipReason.empty())
    Found.SkipReason = "it hands its data to code that cannot be seen";
  Found.Preloads = std::move(Preloads.Loads);
  return Found;
}

} // namespace corral
