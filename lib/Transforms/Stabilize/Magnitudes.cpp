#include "Magnitudes.h"

#include "../Fuse/Promoter.h"
#include "mlir/IR/TypeUtilities.h"
#include "softmax/Analysis/Shift.h"

using namespace mlir;
using namespace mlir::softmax;

/// The most dilution at which a value is followed to a quotient, and at all.
constexpr unsigned kUpToQuotient = 1, kUpToLogarithm = 2;
constexpr size_t kMaxOrigins = 8;
/// No exponential of a root this small overflows.
constexpr double kSmallRoot = 5;

void Magnitude::settle() {
  *this = {.bounds = bounds,
           .magnifies = magnifies && dilution == 0,
           .hasMaskedGuard = hasMaskedGuard && dilution == 0,
           .isLogarithmic = isLogarithmic,
           .isGap = isGap,
           .isMask = isMask,
           .root = mayOverflow ? nullptr : root,
           .whereSmall = whereSmall,
           .limit = limit};
}

void Magnitude::dilute(unsigned steps) {
  dilution += steps;
  if (!isExponential || dilution > kUpToLogarithm)
    settle();
}

static void addOrigins(SmallVectorImpl<LocationAttr> &own,
                       ArrayRef<LocationAttr> others) {
  for (LocationAttr origin : others)
    if (own.size() < kMaxOrigins && !llvm::is_contained(own, origin))
      own.push_back(origin);
}

void Magnitude::join(const Magnitude &other) {
  if (other.mayOverflow)
    root = !mayOverflow || root == other.root ? other.root : nullptr;
  isLogarithmic |= other.isLogarithmic;
  isExponential |= other.isExponential;
  magnifies |= other.magnifies;
  hasMaskedGuard |= other.hasMaskedGuard;
  if (!other.isAtRisk())
    return;
  mayUnderflow |= other.mayUnderflow;
  mayOverflow |= other.mayOverflow;
  isGap |= other.isGap;
  hasBareTerms |= other.hasBareTerms;
  dilution = std::max(dilution, other.dilution);
  addOrigins(rises, other.rises);
  addOrigins(falls, other.falls);
  inputs |= other.inputs;
  blocker = blocker ? blocker : other.blocker;
}

void Hazard::join(const Hazard &other) {
  isReal |= other.isReal || other.hiding;
  whole |= other.whole;
  shares |= other.shares;
  losses.append(other.losses);
}

static void need(Hazard &hazard, const Magnitude &operand,
                 bool isShare = false) {
  if (!operand.isAtRisk())
    return;
  hazard.isReal = true;
  (isShare ? hazard.shares : hazard.whole) |= operand.inputs;
  if (operand.blocker)
    hazard.losses.push_back(*operand.blocker);
}

static bool isFresh(const Magnitude &x) {
  return x.isAtRisk() && x.dilution == 0;
}
static bool isFreshHigh(const Magnitude &x) {
  return x.mayOverflow && x.dilution == 0;
}
/// Whether it is made of exponentials alone, as far as its sign tells.
static bool isUnmixed(const Magnitude &x) {
  return isFresh(x) && x.bounds.hasOneSign();
}
static bool isFixed(const Magnitude &x) {
  return x.bounds.low == x.bounds.high;
}

/// Whether `x` may be as small as a guard such as `1e-9`.
static bool hasGuard(const Magnitude &x) {
  return x.isExponential && (x.bounds.isNearZero() ||
                             (x.hasMaskedGuard && x.bounds.getSmallest() == 0));
}

/// Whether `x` grows with an exponential that `y` falls with.
static bool isDividedBy(const Magnitude &x, const Magnitude &y) {
  return llvm::any_of(x.rises, [&](LocationAttr origin) {
    return llvm::is_contained(y.falls, origin);
  });
}

static Magnitude invert(Magnitude x) {
  if (x.dilution > kUpToQuotient)
    x.settle();
  std::swap(x.mayUnderflow, x.mayOverflow);
  std::swap(x.rises, x.falls);
  x.bounds = x.bounds.invert();
  x.root = nullptr;
  return x;
}

/// Sets the risks by the bounds. They leave room for a sum, and for a product
/// of two.
static void checkBounds(Magnitude &x, Type type, bool mayArise) {
  type = getElementTypeOrSelf(type);
  double least = type.isF16() ? 0x1p-14 : type.isF64() ? 0x1p-400 : 0x1p-44;
  double most = type.isF16() ? 65504 : type.isF64() ? 0x1p500 : 0x1p60;
  mayArise &= x.isExponential;
  x.mayOverflow = (x.mayOverflow || mayArise) && x.bounds.getLargest() > most;
  x.mayUnderflow =
      (x.mayUnderflow || mayArise) && x.bounds.getSmallest() < least;
  if (x.isAtRisk())
    return;
  bool isExponential = x.isExponential;
  x.settle();
  x.isExponential = isExponential;
}

Hazard Magnitudes::multiply(const Magnitude &x, const Magnitude &y,
                            bool isSquare, Magnitude &result) const {
  Hazard hazard;
  // What an unknown op has made of a share is an ordinary weight for another.
  for (auto [own, other] : {std::tie(x, y), std::tie(y, x)})
    if (!own.blocker || other.blocker || !isFresh(other))
      result.join(own);
  if (isSquare) {
    // This is the start of a norm.
    result.dilute(result.dilution > 0 ? kUpToLogarithm : 0);
    return hazard;
  }
  for (auto [high, other] : {std::tie(x, y), std::tie(y, x)}) {
    if (isFresh(other) && !contracts &&
        (high.bounds.isHuge() || high.magnifies))
      need(hazard, other);
    else
      result.magnifies |= !contracts && high.bounds.isHuge();
    bool isRestored = other.isAtRisk() &&
                      (isDividedBy(high, other) || isDividedBy(other, high));
    bool isExposed = high.hasBareTerms && !isFresh(high)
                         ? isFresh(other) || other.isMask
                     : contracts ? isUnmixed(high)
                                 : high.dilution == 0;
    if (!high.mayOverflow || other.bounds.getSmallest() >= 1 ||
        !(isRestored || isExposed))
      continue;
    auto isShare = [&](const Magnitude &own, const Magnitude &partner) {
      return isRestored && partner.dilution == 0 &&
             (contracts || !isDividedBy(partner, own));
    };
    need(hazard, high, isShare(high, other));
    if (isRestored || isFresh(other) ||
        ((other.hasBareTerms || other.mayOverflow) && other.dilution == 1))
      need(hazard, other, isShare(other, high));
  }
  if (!contracts)
    return hazard;
  // A product that must be stabilized is a new source.
  result.hasBareTerms = hazard || isUnmixed(x) || isUnmixed(y) ||
                        (result.hasBareTerms && result.mayOverflow);
  result.dilution = hazard ? 0 : result.dilution;
  result.magnifies = false;
  bool isExact =
      hazard ? isFresh(x) && isFresh(y) : isUnmixed(x) && isUnmixed(y);
  result.dilute(isExact ? 0 : 1);
  return hazard;
}

Hazard Magnitudes::multiplyUp(Magnitude &factor) {
  Hazard hazard;
  Interval each = factor.bounds;
  if (isFreshHigh(factor) && each.getSmallest() < 1)
    need(hazard, factor);
  double largest = each.getLargest() <= 1 ? 1 : kInfinity;
  factor.bounds = {each.low >= 0 ? (each.low >= 1 ? 1 : 0) : -largest, largest};
  factor.isLogarithmic = factor.isGap = factor.isMask = false;
  factor.root = nullptr;
  return hazard;
}

Hazard Magnitudes::addUp(Magnitude &term, Type type) const {
  Hazard hazard;
  if (!contracts && isFreshHigh(term) && !term.bounds.hasOneSign())
    need(hazard, term);
  term.bounds = term.bounds.addUp();
  term.isLogarithmic = term.isGap = term.isMask = false;
  term.root = nullptr;
  checkBounds(term, type, /*mayArise=*/false);
  return hazard;
}

static Hazard add(const Magnitude &x, const Magnitude &y, bool subtracts,
                  Magnitude &result) {
  Hazard hazard;
  Interval second = subtracts ? -y.bounds : y.bounds;
  if (isFreshHigh(x) && isFreshHigh(y) && !x.bounds.join(second).hasOneSign()) {
    need(hazard, x);
    need(hazard, y);
  }
  result.join(x);
  result.join(y);
  auto isOrdinary = [](const Magnitude &z) {
    return !z.isExponential && !isFixed(z);
  };
  if (result.dilution > 0 && !(result.hasBareTerms && result.mayOverflow) &&
      (isOrdinary(x) || isOrdinary(y)))
    result.dilute(kUpToLogarithm);
  if (!result.isExponential)
    result.isGap = subtracts && !isFixed(x) && !isFixed(y);
  return hazard;
}

static Hazard compare(arith::CmpFOp op, ArrayRef<Magnitude> x,
                      Magnitude &result) {
  Hazard hazard;
  for (auto [own, other] : {std::tie(x[0], x[1]), std::tie(x[1], x[0])}) {
    bool isTiny = isFixed(other) && other.bounds.getLargest() < 0x1p-100;
    if (isFresh(own) &&
        (isTiny ||
         (isFresh(other) && ((own.mayOverflow && other.mayOverflow) ||
                             (own.mayUnderflow && other.mayUnderflow))))) {
      need(hazard, own);
      need(hazard, other);
    }
  }
  using enum arith::CmpFPredicate;
  bool isBelow = llvm::is_contained({OLT, OLE, ULT, ULE}, op.getPredicate());
  if (isBelow || llvm::is_contained({OGT, OGE, UGT, UGE}, op.getPredicate())) {
    unsigned bound = isFixed(x[1]) ? 1 : 0;
    if (isFixed(x[bound]) && !x[1 - bound].isExponential &&
        x[bound].bounds.high <= kSmallRoot) {
      result.root = x[1 - bound].root;
      result.whereSmall = isBelow == (bound == 1);
      result.limit = x[bound].bounds.high;
    }
  }
  return op.getPredicate() == UNO || op.getPredicate() == ORD ? Hazard()
                                                              : hazard;
}

/// `select(x > 0, x, exp(x) - 1)` does not overflow.
static void select(ArrayRef<Magnitude> x, Magnitude &result) {
  std::array<Magnitude, 2> sides{x[1], x[2]};
  if (std::optional<bool> holds = x[0].whereSmall; holds && x[0].root) {
    Magnitude &small = sides[*holds ? 0 : 1];
    if (small.root == x[0].root && small.mayOverflow)
      small.mayOverflow = false;
    else if (small.root == x[0].root && x[0].limit <= 0)
      small.bounds = small.bounds.meet({-kInfinity, 0});
  }
  result.bounds = sides[0].bounds.join(sides[1].bounds);
  result.join(sides[0]);
  result.join(sides[1]);
  result.hasMaskedGuard |= llvm::any_of(sides, hasGuard);
}

static void exponentiate(Operation *op, const Magnitude &power, bool grows,
                         Magnitude &result) {
  result.isExponential = result.mayOverflow = result.mayUnderflow = true;
  result.rises = {op->getLoc()};
  result.root = grows && !power.isExponential ? power.root : nullptr;
  result.isGap = power.isGap && !power.isExponential;
}

/// An op with no rule gives 0 for 0, for all that is known.
static Hazard giveUp(Operation *op, ArrayRef<Magnitude> x, Magnitude &result) {
  Hazard hazard;
  for (const Magnitude &operand : x) {
    if (isFreshHigh(operand))
      hazard.losses = {op->getLoc()};
    result.join(operand);
  }
  result.mayOverflow = false;
  result.inputs = 0;
  result.blocker = op->getLoc();
  result.rises = result.falls = {};
  result.dilute(kUpToLogarithm);
  return hazard;
}

static Hazard raise(Operation *op, const Magnitude &base, Interval power,
                    Magnitude &result) {
  Hazard hazard;
  if (base.dilution > 0)
    return hazard;
  if (power.high > 0)
    result.join(base);
  if (power.low < 0)
    result.join(invert(base));
  // A large power of a moderate exponential is not moderate.
  result.mayOverflow |= base.isExponential;
  result.mayUnderflow |= base.isExponential;
  addOrigins(result.rises, {op->getLoc()});
  if (power.low < 1)
    need(hazard, base);
  return hazard;
}

Hazard Magnitudes::combine(Operation *op, ArrayRef<Magnitude> x,
                           Magnitude &result) const {
  Hazard hazard;
  if (isa<math::ExpOp, math::Exp2Op>(op)) {
    exponentiate(op, x[0], /*grows=*/true, result);
  } else if (isa<math::ExpM1Op>(op)) {
    exponentiate(op, x[0], /*grows=*/true, result);
    result.mayUnderflow = false;
  } else if (isa<math::PowFOp>(op) && isFixed(x[0]) && x[0].bounds.low > 0) {
    exponentiate(op, x[1], /*grows=*/false, result);
  } else if (isa<math::PowFOp, math::FPowIOp>(op)) {
    return raise(op, x[0], x[1].bounds, result);
  } else if (isa<math::SqrtOp, math::RsqrtOp>(op)) {
    return raise(op, x[0], Interval::of(isa<math::SqrtOp>(op) ? 0.5 : -0.5),
                 result);
  } else if (isa<arith::AddFOp, arith::SubFOp>(op)) {
    return add(x[0], x[1], isa<arith::SubFOp>(op), result);
  } else if (isa<arith::MulFOp>(op)) {
    hazard =
        multiply(x[0], x[1], op->getOperand(0) == op->getOperand(1), result);
    for (unsigned own : {0, 1}) {
      const Magnitude &other = x[1 - own];
      result.hasMaskedGuard |= !contracts && x[own].isMask && hasGuard(other);
      if (!contracts && other.isLogarithmic &&
          (x[own].isMask ||
           (isFresh(x[own]) && x[own].mayUnderflow && !x[own].isLogarithmic)))
        hazard.hiding = own;
      if (isFixed(other) && !result.isExponential && 0 < other.bounds.low &&
          other.bounds.low <= 2)
        result.root = x[own].root;
    }
  } else if (isa<math::FmaOp>(op)) {
    Magnitude product{x[0].bounds * x[1].bounds};
    hazard = multiply(x[0], x[1], /*isSquare=*/false, product);
    hazard.join(add(product, x[2], /*subtracts=*/false, result));
  } else if (isa<arith::DivFOp>(op)) {
    Magnitude inverse = invert(x[1]);
    hazard = multiply(x[0], inverse, /*isSquare=*/false, result);
    if (isFresh(x[0]) && (x[1].bounds.isNearZero() || hasGuard(x[1])))
      need(hazard, x[0]);
    else
      result.magnifies |= hasGuard(x[1]);
    if (inverse.mayOverflow && inverse.dilution > 0) {
      need(hazard, x[0]);
      need(hazard, x[1]);
    }
    // The gradient of logaddexp has this form.
    if (isFresh(x[0]) && x[0].mayUnderflow && x[1].isGap && x[1].mayOverflow &&
        x[1].bounds.low > 0)
      hazard.hiding = 0;
  } else if (isa<math::LogOp, math::Log2Op, math::Log10Op>(op)) {
    need(hazard, x[0]);
    result.isLogarithmic = x[0].isAtRisk();
  } else if (isa<math::Log1pOp, math::TanhOp>(op)) {
    if (isa<math::Log1pOp>(op) && x[0].mayOverflow)
      need(hazard, x[0]);
    // Both are their argument where that is tiny.
    if (isUnmixed(x[0]) && x[0].mayUnderflow)
      result.join(x[0]);
    result.mayOverflow = result.isGap = false;
  } else if (auto test = dyn_cast<arith::CmpFOp>(op)) {
    return compare(test, x, result);
  } else if (isa<arith::SelectOp>(op)) {
    select(x, result);
  } else if (isa<arith::ExtFOp, arith::TruncFOp>(op)) {
    result = x[0];
  } else if (isa<arith::UIToFPOp>(op)) {
    result.isMask = getElementTypeOrSelf(op->getOperand(0)).isInteger(1);
  } else if (isa<arith::NegFOp, math::AbsFOp, arith::MaximumFOp,
                 arith::MinimumFOp, arith::MaxNumFOp, arith::MinNumFOp,
                 GatherOp>(op)) {
    for (const Magnitude &operand : x)
      result.join(operand);
  } else if (isa<MaxOp, PivotOp>(op)) {
    result.join(x[0]);
    result.isLogarithmic = false;
    result.root = nullptr;
  } else if (isa<ShiftOp>(op)) {
    hazard = add(x[0], x[1], /*subtracts=*/true, result);
    result.isLogarithmic = true;
    result.isGap = false;
  } else if (isa<SumOp>(op)) {
    if (isNormalizer(op->getResult(0)))
      return hazard;
    result = x[0];
    return addUp(result, op->getResult(0).getType());
  } else if (isa<ThresholdOp, ChoiceOp>(op)) {
    // A weight that underflows counts as 0 anyway.
    if (isa<ThresholdOp>(op) || x[0].mayOverflow)
      return giveUp(op, x.take_front(), result);
  } else if (!isa<math::ErfOp, math::IsNaNOp, math::IsInfOp, math::IsFiniteOp>(
                 op)) {
    return giveUp(op, x, result);
  }
  return hazard;
}

Hazard Magnitudes::visit(Operation *op) {
  if (op->getNumResults() == 0)
    return {};
  SmallVector<Magnitude, 3> x;
  SmallVector<Interval, 3> bounds;
  for (Value operand : op->getOperands()) {
    x.push_back(get(operand));
    bounds.push_back(x.back().bounds);
  }
  Value value = op->getResult(0);
  Magnitude result{propagateInterval(op, bounds)};
  Hazard hazard = combine(op, x, result);
  // Where all operands are within limits, a loss can arise from this op.
  bool areModerate = llvm::all_of(bounds, [](Interval each) {
    return each.getSmallest() > 0 && each.getLargest() < kInfinity;
  });
  checkBounds(result, value.getType(), areModerate);
  if (isa<arith::CmpFOp>(op))
    known[value.getImpl()] = result;
  else
    set(value, result);
  for (Value other : op->getResults().drop_front())
    set(other, {});
  return hazard;
}

void Magnitudes::set(Value value, const Magnitude &magnitude) {
  Magnitude &own = known[value.getImpl()] = magnitude;
  if (!own.root && !own.mayOverflow && !own.whereSmall)
    own.root = value;
}

const Magnitude &Magnitudes::get(Value value) {
  value = unwrap(value);
  auto isUnseen = [&](Value each) { return !known.contains(each.getImpl()); };
  for (SmallVector<Value> pending{value}; !pending.empty();) {
    Value next = pending.back();
    Operation *op = next.getDefiningOp();
    if (!isUnseen(next)) {
      pending.pop_back();
    } else if (!op ||
               (op->getBlock() != scope && !isa<arith::ConstantOp>(op))) {
      set(next, {});
    } else if (llvm::none_of(op->getOperands(), isUnseen)) {
      visit(op);
    } else {
      llvm::copy_if(op->getOperands(), std::back_inserter(pending), isUnseen);
    }
  }
  return known.at(value.getImpl());
}
