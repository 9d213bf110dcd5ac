// --softmax-stabilize: the max-subtraction, derived by algebra.
//
// One pass over the body writes each value that descends from an exponential as
// `numerator / denominator * exp(sum(up) - sum(down))`, without evaluating that
// exponential. A sum trades the exponents that vary along the row for their
// maximum. The new form replaces a value only where the exponents balance, or
// under a logarithm; every other use keeps the ops that were written.

#include "../Common/Tidy.h"
#include "Scaled.h"
#include "Sigmoid.h"
#include "softmax/Analysis/Shift.h"

#include "softmax/Transforms/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_STABILIZEPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

namespace {

/// `sum(up) - sum(down) + rest`, kept apart because a large offset would round
/// `rest` away.
struct Logarithm {
  Exponents up, down;
  Value rest;
};

class Stabilizer {
public:
  explicit Stabilizer(RowsOp op)
      : op(op), variation(op), b(op.getLoc(), op.getContext()), f(b),
        algebra(b, variation) {}

  void run(bool remarks);

private:
  void visit(Operation *inner);
  std::optional<Scaled> propagate(Operation *inner);
  std::optional<Scaled> add(Operation *inner);
  std::optional<Scaled> addUnderLarger(const Scaled &x, const Scaled &y);
  std::optional<Scaled> mask(arith::SelectOp select);
  Scaled sum(SumOp sum, const Scaled &term);
  bool needsOwnPivot(SumOp sum, const Exponent &score);
  void compareWithZero(arith::CmpFOp compare);
  bool normalizeSoftmax(Value value);
  void takeLog(math::LogOp log);
  Value guardOverflow(Value offset, Value rest);
  void combineLogs(Operation *inner);
  Value replace(Value value, Value replacement);

  Scaled lookup(Value value);
  Value orOne(Value value, Type type) {
    return value ? value : f.widen(f.constant(type, 1));
  }
  Value maskScore(Value score, Value weight);
  Value evaluate(Scaled value, Type type);
  void noteLostFactor(Operation *inner);
  Operation *findBlocker(SumOp sum, const DenseSet<Operation *> &live) const;
  void report();

  RowsOp op;
  Variation variation;
  ImplicitLocOpBuilder b;
  FloatBuilder f;
  Algebra algebra;
  /// These three are by values without their casts.
  DenseMap<Value, Scaled> scaled;
  /// The forms of values that were replaced, for a logarithm to use.
  DenseMap<Value, Scaled> balanced;
  /// Logarithms that hold a maximum.
  DenseMap<Value, Logarithm> logarithms;
  /// Exponentials that are summed with no weight, and their exponents.
  DenseSet<Value> plainTerms;
  Exponents plainScores;
  DenseMap<Value, Value> pivotOfScore;
  /// Pivots taken only over the elements whose weight is not 0.
  DenseSet<Value> maskedPivots;
  /// Numerators between 1 and the number of terms that were added in them.
  DenseSet<Value> bounded;
  SmallVector<SumOp> expSums;
  SmallVector<Location> repairedLogs;
  /// Ops that use a value that still has its factor.
  DenseSet<Operation *> blockers;
  /// Multiples of an exponential, and the op that kept it from being shifted.
  DenseMap<Value, Operation *> lost;
};

} // namespace

/// Repeated squaring doubles the exponents; past this many, leave it be.
constexpr size_t kMaxExponents = 8;

Scaled Stabilizer::lookup(Value value) {
  auto found = scaled.find(stripCasts(value));
  return found == scaled.end() ? Scaled{f.widen(value)} : found->second;
}

Value Stabilizer::maskScore(Value score, Value weight) {
  Value masked = f.equals(weight, 0);
  return f.select(masked, f.like(score, -kInfinity), score);
}

Value Stabilizer::evaluate(Scaled value, Type type) {
  // A masked pivot does not bound the scores whose weight is 0.
  if (value.up.size() == 1 && maskedPivots.contains(value.down[0].value) &&
      value.numerator && variation.variesInRow(value.numerator))
    value.up[0].value = maskScore(value.up[0].value, value.numerator);
  Value power = algebra.emitExponent(value.up, value.down);
  Value top = algebra.product(power ? f.exp(power) : nullptr, value.numerator);
  return orOne(algebra.quotient(top, value.denominator), type);
}

/// Returns the key under which later ops find `replacement`.
Value Stabilizer::replace(Value value, Value replacement) {
  value.replaceAllUsesWith(f.convert(replacement, value.getType()));
  return stripCasts(replacement);
}

/// `exp(a) + exp(b)` is `(exp(a - m) + exp(b - m)) * exp(m)` for the larger, m.
/// A weight could make that term the one that does not count.
std::optional<Scaled> Stabilizer::addUnderLarger(const Scaled &x,
                                                 const Scaled &y) {
  auto isPlain = [&](const Scaled &term) {
    return !term.summed && term.up.size() == 1 && term.down.empty() &&
           !term.denominator &&
           (!term.numerator || bounded.contains(term.numerator));
  };
  if (!isPlain(x) || !isPlain(y))
    return std::nullopt;
  Value u = algebra.emitExponent(x.up[0]), v = algebra.emitExponent(y.up[0]);
  f.unify(u, v);
  Value larger = f.max(u, v), pivot = f.pivot(larger);
  Value first = algebra.product(f.exp(f.sub(u, pivot)), x.numerator);
  Value total =
      algebra.add(first, algebra.product(f.exp(f.sub(v, pivot)), y.numerator));
  bounded.insert(total);
  return Scaled{.numerator = total, .up = {{larger}}};
}

/// Terms with one factor add up under it.
std::optional<Scaled> Stabilizer::add(Operation *inner) {
  Scaled x = lookup(inner->getOperand(0)), y = lookup(inner->getOperand(1));
  bool adds = isa<arith::AddFOp>(inner);
  if (x.up != y.up || x.down != y.down)
    return adds ? addUnderLarger(x, y) : std::nullopt;
  Type type = inner->getResult(0).getType();
  Value lhs = orOne(algebra.quotient(x.numerator, x.denominator), type);
  Value rhs = orOne(algebra.quotient(y.numerator, y.denominator), type);
  Value total = adds ? algebra.add(lhs, rhs) : algebra.subtract(lhs, rhs);
  return Scaled{total, nullptr, x.up, x.down, x.summed || y.summed};
}

/// `select(c, exp(s), 0)` is `exp(select(c, s, -inf))`.
std::optional<Scaled> Stabilizer::mask(arith::SelectOp select) {
  bool keepsTrue = isConstant(select.getFalseValue(), 0);
  if (!keepsTrue && !isConstant(select.getTrueValue(), 0))
    return std::nullopt;
  Scaled kept = lookup(select->getOperand(keepsTrue ? 1 : 2));
  if (kept.summed || kept.up.size() != 1 || !kept.down.empty())
    return std::nullopt;
  auto choose = [&](Value &value, double otherwise) {
    if (!value)
      return;
    Value other = f.like(value, otherwise);
    value = f.select(select.getCondition(), keepsTrue ? value : other,
                     keepsTrue ? other : value);
  };
  choose(kept.up[0].value, -kInfinity);
  choose(kept.numerator, 0);
  choose(kept.denominator, 1);
  return kept;
}

/// Whether `value`, or a multiple of it, is divided by or put under a log.
static bool normalizes(Value value) {
  SetVector<Value> multiples;
  multiples.insert(value);
  for (size_t next = 0; next < multiples.size(); ++next) {
    for (OpOperand &use : multiples[next].getUses()) {
      Operation *user = use.getOwner();
      if (isa<math::LogOp>(user) ||
          (isa<arith::DivFOp>(user) && use.getOperandNumber() == 1))
        return true;
      if (isa<arith::MulFOp, arith::NegFOp, arith::ExtFOp, arith::TruncFOp,
              math::AbsFOp>(user))
        multiples.insert(user->getResult(0));
    }
  }
  return false;
}

/// A large score with weight 0 must not push the terms that count to 0. Only a
/// weighted mean is safe with the pivot of the plain sum that it is divided by.
bool Stabilizer::needsOwnPivot(SumOp sum, const Exponent &score) {
  return !llvm::is_contained(plainScores, score) || normalizes(sum);
}

/// `sum(w * exp(s))` is `sum(w * exp(s - m)) * exp(m)`.
Scaled Stabilizer::sum(SumOp sum, const Scaled &term) {
  Scaled inside, outside;
  auto place = [&](Value value) -> Scaled & {
    return variation.variesInRow(value) ? inside : outside;
  };
  for (const Exponent &symbol : term.up)
    place(symbol.value).up.push_back(symbol);
  for (const Exponent &symbol : term.down)
    place(symbol.value).down.push_back(symbol);
  if (term.numerator)
    place(term.numerator).numerator = term.numerator;
  if (term.denominator)
    place(term.denominator).denominator = term.denominator;

  Value weight = algebra.quotient(inside.numerator, inside.denominator);
  Scaled total{.summed = true};
  if (!inside.up.empty() || !inside.down.empty()) {
    bool isSingle = inside.up.size() == 1 && inside.down.empty();
    Exponent score =
        isSingle ? inside.up[0]
                 : Exponent{algebra.emitExponent(inside.up, inside.down)};
    bool masked =
        weight && !bounded.contains(weight) && needsOwnPivot(sum, score);
    if (masked)
      score.value = maskScore(score.value, weight);
    if (sum.getType().isF64())
      score.value = f.convert(score.value, sum.getType());
    Value &pivot = pivotOfScore[score.value];
    if (!pivot)
      pivot = f.pivot(MaxOp::create(b, score.value));
    if (masked)
      maskedPivots.insert(pivot);
    total.up.push_back({pivot, score.rate});
    weight = algebra.product(f.exp(algebra.emitDifference(score, total.up[0])),
                             weight);
    expSums.push_back(sum);
  }
  total.numerator = SumOp::create(b, orOne(weight, sum.getType()));
  return algebra.multiply(total, outside);
}

std::optional<Scaled> Stabilizer::propagate(Operation *inner) {
  auto operand = [&](unsigned number) {
    return lookup(inner->getOperand(number));
  };
  auto multiply = [&](const Scaled &y) {
    return algebra.multiply(operand(0), y);
  };
  Type type = inner->getResult(0).getType();
  return TypeSwitch<Operation *, std::optional<Scaled>>(inner)
      .Case([&](arith::MulFOp) { return multiply(operand(1)); })
      .Case([&](arith::DivFOp) { return multiply(operand(1).invert()); })
      .Case([&](arith::NegFOp) {
        return multiply({f.widen(f.constant(type, -1))});
      })
      .Case<arith::AddFOp, arith::SubFOp>([&](auto) { return add(inner); })
      .Case([&](arith::SelectOp select) { return mask(select); })
      .Case([&](SumOp op) { return sum(op, operand(0)); })
      .Case([&](math::AbsFOp) {
        Scaled x = operand(0);
        for (Value *part : {&x.numerator, &x.denominator})
          *part = *part ? f.abs(*part) : nullptr;
        return x;
      })
      .Default(std::nullopt);
}

/// A positive factor does not change how a sum compares with 0.
void Stabilizer::compareWithZero(arith::CmpFOp compare) {
  for (unsigned side : {0, 1}) {
    auto found = scaled.find(stripCasts(compare.getOperand(side)));
    if (found == scaled.end() || !found->second.summed ||
        !isConstant(compare.getOperand(1 - side), 0))
      continue;
    Value sign = orOne(
        algebra.quotient(found->second.numerator, found->second.denominator),
        b.getF32Type());
    compare.setOperand(side, sign);
    compare.setOperand(1 - side, f.like(sign, 0));
    return;
  }
}

/// The shift and the normalizer, if `value` is a softmax that is stable
/// already.
static std::pair<Value, Value> matchStableSoftmax(Value value) {
  Operation *op = stripCasts(value).getDefiningOp();
  if (!isa_and_present<arith::DivFOp, arith::MulFOp>(op))
    return {};
  Value term = stripCasts(op->getOperand(0)),
        total = stripCasts(op->getOperand(1));
  if (isa<arith::MulFOp>(op)) {
    if (!matchShiftedExp(term))
      std::swap(term, total);
    auto reciprocal = total.getDefiningOp<arith::DivFOp>();
    if (!reciprocal || !isConstant(reciprocal.getLhs(), 1))
      return {};
    total = stripCasts(reciprocal.getRhs());
  }
  if (!matchShiftedExp(term) || !isNormalizer(total))
    return {};
  return {term.getDefiningOp()->getOperand(0), total};
}

/// Gives a softmax that was written stable the form that this pass would give
/// it, which needs no guard for a row of -inf.
bool Stabilizer::normalizeSoftmax(Value value) {
  auto [difference, total] = matchStableSoftmax(value);
  auto sum = total ? total.getDefiningOp<SumOp>() : nullptr;
  std::optional<Shift> shift = sum ? matchShift(difference) : std::nullopt;
  if (!shift || shift != matchShiftedExp(sum.getValue()) ||
      total.getType() != value.getType())
    return false;
  Value pivot = shift->isClamped() ? shift->pivot : f.pivot(shift->max);
  Value e = f.exp(f.scale(f.sub(shift->score, pivot), shift->rate));
  replace(value, f.div(e, SumOp::create(b, e)));
  return true;
}

/// `log(r * exp(m))` is `m + log(r)`.
void Stabilizer::takeLog(math::LogOp log) {
  if (auto [shift, total] = matchStableSoftmax(log.getOperand());
      shift && !balanced.contains(stripCasts(log.getOperand()))) {
    replace(log, algebra.subtract(shift, f.log(total)));
    repairedLogs.push_back(log.getLoc());
    return;
  }
  auto replaced = balanced.find(stripCasts(log.getOperand()));
  bool isBalanced = replaced != balanced.end();
  Scaled x = isBalanced ? replaced->second : lookup(log.getOperand());
  Value offset = x.summed ? algebra.emitExponent(x.up, x.down) : nullptr;
  if (!offset)
    return;
  if (!x.numerator) {
    replace(log, algebra.subtract(offset, x.denominator ? f.log(x.denominator)
                                                        : nullptr));
    return;
  }
  Value rest = f.log(algebra.quotient(x.numerator, x.denominator));
  if (!isBalanced)
    rest = guardOverflow(
        x.up.size() == 1 && x.down.empty() ? x.up[0].value : offset, rest);
  logarithms[replace(log, algebra.add(offset, rest))] = {x.up, x.down, rest};
}

/// A maximum of +inf makes the shifted sum NaN, but the logarithm is +inf.
Value Stabilizer::guardOverflow(Value offset, Value rest) {
  Value overflowed = f.equals(offset, kInfinity);
  return f.select(overflowed, f.like(rest, 0), rest);
}

/// `x - (m + r)` is `(x - m) - r`, and likewise the other way round.
void Stabilizer::combineLogs(Operation *inner) {
  auto isLogarithm = [&](Value value) {
    return logarithms.contains(stripCasts(value));
  };
  if (llvm::none_of(inner->getOperands(), isLogarithm))
    return;
  auto split = [&](Value value) -> Logarithm {
    if (isLogarithm(value))
      return logarithms.at(stripCasts(value));
    if (auto negated = value.getDefiningOp<arith::NegFOp>())
      return {.down = {algebra.peel(negated.getOperand())}};
    Scaled plain = algebra.exponentiate(value);
    return {plain.up, plain.down};
  };
  Logarithm x = split(inner->getOperand(0)), y = split(inner->getOperand(1));
  bool adds = isa<arith::AddFOp>(inner);
  Scaled other{.up = y.up, .down = y.down};
  Scaled joint = algebra.multiply({.up = x.up, .down = x.down},
                                  adds ? other : other.invert());
  bool cancels = joint.up.size() + joint.down.size() <
                 x.up.size() + x.down.size() + y.up.size() + y.down.size();
  // A shift that is added back leaves a plain logsumexp.
  if (cancels && adds && joint.up.size() == 1 && joint.down.empty()) {
    Value rest = guardOverflow(joint.up[0].value, algebra.add(x.rest, y.rest));
    Value total = algebra.add(algebra.emitExponent(joint.up[0]), rest);
    logarithms[replace(inner->getResult(0), total)] = {joint.up, {}, rest};
    return;
  }
  x.up = joint.up;
  x.down = joint.down;
  if (!cancels && (x.up.empty() || x.down.empty()))
    return;
  Value result = algebra.emitExponent(x.up, x.down);
  if (adds || x.rest)
    result = algebra.add(result, adds ? algebra.add(x.rest, y.rest)
                                      : algebra.subtract(x.rest, y.rest));
  else
    result = algebra.subtract(result, y.rest);
  replace(inner->getResult(0), result);
}

/// Follows an exponential that could not be carried, for the remarks alone.
void Stabilizer::noteLostFactor(Operation *inner) {
  if (!isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
           arith::NegFOp, arith::SelectOp, arith::MaximumFOp, arith::MaxNumFOp,
           math::SqrtOp, math::FmaOp>(inner))
    return;
  for (Value operand :
       inner->getOperands().drop_back(isa<arith::DivFOp>(inner) ? 1 : 0)) {
    operand = stripCasts(operand);
    if (Operation *cause =
            scaled.contains(operand) ? inner : lost.lookup(operand))
      lost[inner->getResult(0)] = cause;
  }
}

void Stabilizer::visit(Operation *inner) {
  b.setLoc(inner->getLoc());
  b.setInsertionPoint(inner);
  // A value is looked up without its casts, so their roundings are dropped.
  if (isa<arith::ExtFOp, arith::TruncFOp>(inner))
    return;
  if (auto log = dyn_cast<math::LogOp>(inner))
    return takeLog(log);
  if (isa<arith::DivFOp, arith::MulFOp>(inner) &&
      normalizeSoftmax(inner->getResult(0)))
    return;
  if (auto compare = dyn_cast<arith::CmpFOp>(inner))
    compareWithZero(compare);

  auto isScaled = [&](Value value) {
    return scaled.contains(stripCasts(value));
  };
  std::optional<Scaled> result;
  if (llvm::any_of(inner->getOperands(), isScaled)) {
    if (inner->getNumResults() == 1)
      result = propagate(inner);
    if (result && result->up.size() + result->down.size() > kMaxExponents)
      result.reset();
    if (!result)
      blockers.insert(inner);
  }
  auto exp = dyn_cast<math::ExpOp>(inner);
  if (exp && !matchShiftedExp(exp)) {
    result = algebra.exponentiate(exp.getOperand());
    if (plainTerms.contains(exp))
      plainScores.push_back(result->up.front());
  }
  if (!result) {
    noteLostFactor(inner);
    if (isa<arith::AddFOp, arith::SubFOp>(inner))
      combineLogs(inner);
    return;
  }

  Value value = inner->getResult(0);
  bool isBalanced = result->summed && result->up.size() == result->down.size();
  if (isBalanced) {
    value = replace(value, evaluate(*result, value.getType()));
    balanced[value] = *result;
  }
  // A sum goes on with its factor, which may yet cancel exactly.
  if (!isBalanced || isa<SumOp>(inner))
    scaled[value] = *result;
}

/// The first live op that needs the value of `sum` with its factor.
Operation *Stabilizer::findBlocker(SumOp sum,
                                   const DenseSet<Operation *> &live) const {
  DenseSet<Operation *> dependents{sum};
  for (Operation *next = sum; next; next = next->getNextNode()) {
    if (!dependents.contains(next) || !live.contains(next))
      continue;
    if (blockers.contains(next))
      return next;
    dependents.insert_range(next->getUsers());
  }
  return sum->getBlock()->getTerminator();
}

/// Whether `value` has `exp(log(p))` as a factor, which is at most 1.
static bool hasProbability(Value value, unsigned budget = 4) {
  Operation *op = stripCasts(value).getDefiningOp();
  if (auto exp = dyn_cast_if_present<math::ExpOp>(op))
    return matchLogProbability(stripCasts(exp.getOperand())).has_value();
  return budget > 0 &&
         isa_and_present<arith::MulFOp, arith::NegFOp, arith::SelectOp>(op) &&
         llvm::any_of(op->getOperands(), [&](Value operand) {
           return hasProbability(operand, budget - 1);
         });
}

void Stabilizer::report() {
  DenseSet<Operation *> live = findLiveOps(op);
  for (Location loc : repairedLogs)
    emitRemark(loc) << "rewrote the logarithm of a softmax as a difference";
  for (SumOp sum : expSums) {
    if (!live.contains(sum))
      emitRemark(sum.getLoc()) << "stabilized a sum of exponentials by "
                                  "subtracting the row's maximum";
    else if (!hasProbability(sum.getValue()))
      emitRemark(sum.getLoc())
          << "left a sum of exponentials unstable: its factor exp(max) does "
             "not "
             "cancel before "
          << findBlocker(sum, live)->getName().getStringRef();
  }
  for (SumOp sum : op.getOps<SumOp>())
    if (Operation *cause = lost.lookup(stripCasts(sum.getValue()));
        cause && live.contains(sum))
      emitRemark(sum.getLoc()) << "left a sum of exponentials unstable: no "
                                  "factor exp(max) can be taken out of "
                               << cause->getName().getStringRef();
}

void Stabilizer::run(bool remarks) {
  for (SumOp sum : op.getOps<SumOp>())
    plainTerms.insert(stripCasts(sum.getValue()));
  // New ops go before the one being visited, so they are not visited.
  for (Operation &inner : *op.getBody())
    visit(&inner);
  if (remarks)
    report();
}

namespace {
struct Stabilize : softmax::impl::StabilizePassBase<Stabilize> {
  using Base::Base;

  void runOnOperation() override {
    getOperation()->walk([&](RowsOp op) {
      tidyBody(op);
      repairSigmoids(op, remarks);
      tidyBody(op);
      Stabilizer(op).run(remarks);
      tidyBody(op);
    });
  }
};
} // namespace
