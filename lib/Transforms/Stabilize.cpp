// --softmax-stabilize: the max-subtraction, derived by algebra.
//
// One pass over the body writes each value that descends from an exponential as
// `numerator / denominator * exp(sum(up) - sum(down))`, without evaluating that
// exponential. A sum trades the exponents that vary along the row for their
// maximum. The new form replaces a value only where the exponents balance, or
// under a logarithm; every other use keeps the ops that were written.

#include "Tidy.h"
#include "softmax/Analysis/Shift.h"
#include "softmax/Analysis/Sweeps.h"
#include "softmax/Support/Float.h"
#include "softmax/Transforms/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_STABILIZEPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

namespace {

/// `numerator / denominator * exp(sum(up) - sum(down))`. Null stands for 1.
struct Scaled {
  Value numerator, denominator;
  SmallVector<Value, 2> up, down;
  /// Whether a sum went into it. Without one there is nothing to stabilize.
  bool summed = false;

  Scaled invert() const { return {denominator, numerator, down, up, summed}; }
};

/// `offset + rest`, kept apart because a large offset would round `rest` away.
struct Logarithm {
  Value offset, rest;
};

class Stabilizer {
public:
  explicit Stabilizer(RowsOp op)
      : op(op), variation(op), b(op.getLoc(), op.getContext()), f(b) {}

  void run(bool remarks);

private:
  void visit(Operation *inner);
  std::optional<Scaled> propagate(Operation *inner);
  Scaled multiply(Scaled x, const Scaled &y);
  std::optional<Scaled> add(Operation *inner);
  std::optional<Scaled> mask(arith::SelectOp select);
  Scaled sum(SumOp sum, const Scaled &term);
  bool needsOwnPivot(SumOp sum, Value score);
  void takeLog(math::LogOp log);
  void subtractLogs(arith::SubFOp difference);

  Scaled lookup(Value value) const;
  Value product(Value x, Value y);
  Value quotient(Value numerator, Value denominator, Type type);
  Value exponent(ArrayRef<Value> up, ArrayRef<Value> down);
  Value maskScore(Value score, Value weight);
  Value evaluate(Scaled value, Type type);
  void report();

  RowsOp op;
  Variation variation;
  ImplicitLocOpBuilder b;
  FloatBuilder f;
  DenseMap<Value, Scaled> scaled;
  /// The forms of values that were replaced, for a logarithm to use.
  DenseMap<Value, Scaled> balanced;
  DenseMap<Value, Logarithm> logarithms;
  /// Scores whose exponentials are summed with no weight.
  DenseSet<Value> plainScores;
  DenseMap<Value, Value> pivotOfScore;
  /// Pivots taken only over the elements whose weight is not 0.
  DenseSet<Value> maskedPivots;
  SmallVector<SumOp> expSums;
  /// Ops that use a value that still has its factor.
  SmallVector<Operation *> blockers;
};

} // namespace

/// Repeated squaring doubles the exponents; past this many, leave it be.
constexpr size_t kMaxExponents = 8;

Scaled Stabilizer::lookup(Value value) const {
  auto found = scaled.find(value);
  return found == scaled.end() ? Scaled{value} : found->second;
}

Value Stabilizer::product(Value x, Value y) {
  if (!x || !y)
    return x ? x : y;
  return f.mul(x, y);
}

Value Stabilizer::quotient(Value numerator, Value denominator, Type type) {
  if (!numerator)
    numerator = f.constant(type, 1);
  return denominator ? f.div(numerator, denominator) : numerator;
}

/// `sum(up) - sum(down)`, or null. Differences come first: they are small.
Value Stabilizer::exponent(ArrayRef<Value> up, ArrayRef<Value> down) {
  Value total;
  for (auto [plus, minus] : llvm::zip_longest(up, down)) {
    Value part = plus.value_or(Value());
    if (minus)
      part = part ? f.sub(part, *minus) : f.neg(*minus);
    total = total ? f.add(total, part) : part;
  }
  return total;
}

Value Stabilizer::maskScore(Value score, Value weight) {
  Value masked = f.equals(weight, 0);
  return f.select(masked, f.like(score, -kInfinity), score);
}

Value Stabilizer::evaluate(Scaled value, Type type) {
  // A masked pivot does not bound the scores whose weight is 0.
  if (value.up.size() == 1 && maskedPivots.contains(value.down[0]) &&
      value.numerator && variation.variesInRow(value.numerator))
    value.up[0] = maskScore(value.up[0], value.numerator);
  Value power = exponent(value.up, value.down);
  Value top = product(power ? f.exp(power) : nullptr, value.numerator);
  return quotient(top, value.denominator, type);
}

Scaled Stabilizer::multiply(Scaled x, const Scaled &y) {
  x.numerator = product(x.numerator, y.numerator);
  x.denominator = product(x.denominator, y.denominator);
  x.summed |= y.summed;
  auto merge = [](ArrayRef<Value> added, auto &same, auto &opposite) {
    for (Value symbol : added) {
      auto *twin = llvm::find(opposite, symbol);
      if (twin == opposite.end())
        same.push_back(symbol);
      else
        opposite.erase(twin);
    }
  };
  merge(y.up, x.up, x.down);
  merge(y.down, x.down, x.up);
  return x;
}

/// Terms with one factor add up under it.
std::optional<Scaled> Stabilizer::add(Operation *inner) {
  Scaled x = lookup(inner->getOperand(0)), y = lookup(inner->getOperand(1));
  if (x.up != y.up || x.down != y.down)
    return std::nullopt;
  Type type = inner->getResult(0).getType();
  Value lhs = quotient(x.numerator, x.denominator, type);
  Value rhs = quotient(y.numerator, y.denominator, type);
  Value total = isa<arith::AddFOp>(inner) ? f.add(lhs, rhs) : f.sub(lhs, rhs);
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
  choose(kept.up[0], -kInfinity);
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
      if (isa<arith::MulFOp, arith::NegFOp, arith::ExtFOp, math::AbsFOp>(user))
        multiples.insert(user->getResult(0));
    }
  }
  return false;
}

/// A large score with weight 0 must not push the terms that count to 0. Only a
/// weighted mean is safe with the pivot of the plain sum that it is divided by.
bool Stabilizer::needsOwnPivot(SumOp sum, Value score) {
  return !plainScores.contains(score) || normalizes(sum);
}

/// `sum(w * exp(s))` is `sum(w * exp(s - m)) * exp(m)`.
Scaled Stabilizer::sum(SumOp sum, const Scaled &term) {
  Scaled inside, outside;
  auto place = [&](Value value) -> Scaled & {
    return variation.variesInRow(value) ? inside : outside;
  };
  for (Value symbol : term.up)
    place(symbol).up.push_back(symbol);
  for (Value symbol : term.down)
    place(symbol).down.push_back(symbol);
  if (term.numerator)
    place(term.numerator).numerator = term.numerator;
  if (term.denominator)
    place(term.denominator).denominator = term.denominator;

  Value weight;
  if (inside.numerator || inside.denominator)
    weight = quotient(inside.numerator, inside.denominator, sum.getType());
  Scaled total{.summed = true};
  if (Value score = exponent(inside.up, inside.down)) {
    bool masked = weight && needsOwnPivot(sum, score);
    if (masked)
      score = maskScore(score, weight);
    Value &pivot = pivotOfScore[score];
    if (!pivot)
      pivot = f.pivot(MaxOp::create(b, score));
    if (masked)
      maskedPivots.insert(pivot);
    weight = product(f.exp(f.sub(score, pivot)), weight);
    total.up.push_back(pivot);
    expSums.push_back(sum);
  }
  total.numerator = SumOp::create(b, quotient(weight, nullptr, sum.getType()));
  return multiply(total, outside);
}

std::optional<Scaled> Stabilizer::propagate(Operation *inner) {
  Scaled x = lookup(inner->getOperand(0));
  auto second = [&] { return lookup(inner->getOperand(1)); };
  Type type = inner->getResult(0).getType();
  return TypeSwitch<Operation *, std::optional<Scaled>>(inner)
      .Case([&](arith::MulFOp) { return multiply(x, second()); })
      .Case([&](arith::DivFOp) { return multiply(x, second().invert()); })
      .Case([&](arith::NegFOp) { return multiply(x, {f.constant(type, -1)}); })
      .Case<arith::AddFOp, arith::SubFOp>([&](auto) { return add(inner); })
      .Case([&](arith::SelectOp select) { return mask(select); })
      .Case([&](SumOp op) { return sum(op, x); })
      .Case([&](math::AbsFOp) {
        for (Value *part : {&x.numerator, &x.denominator})
          *part = *part ? f.abs(*part) : nullptr;
        return x;
      })
      .Case([&](arith::ExtFOp) {
        for (Value *part : {&x.numerator, &x.denominator})
          *part = *part ? f.convert(*part, type) : nullptr;
        for (Value &symbol : llvm::concat<Value>(x.up, x.down))
          symbol = f.convert(symbol, type);
        return x;
      })
      .Default(std::nullopt);
}

/// `log(r * exp(m))` is `m + log(r)`.
void Stabilizer::takeLog(math::LogOp log) {
  auto replaced = balanced.find(log.getOperand());
  bool isBalanced = replaced != balanced.end();
  Scaled x = isBalanced ? replaced->second : lookup(log.getOperand());
  Value offset = x.summed ? exponent(x.up, x.down) : nullptr;
  if (!offset)
    return;
  if (!x.numerator) {
    log.replaceAllUsesWith(x.denominator ? f.sub(offset, f.log(x.denominator))
                                         : offset);
    return;
  }
  Value rest = f.log(quotient(x.numerator, x.denominator, log.getType()));
  // A maximum of +inf makes the shifted sum NaN, but the logarithm is +inf.
  if (!isBalanced) {
    Value overflowed = f.equals(offset, kInfinity);
    rest = f.select(overflowed, f.like(rest, 0), rest);
  }
  Value total = f.add(offset, rest);
  logarithms[total] = {offset, rest};
  log.replaceAllUsesWith(total);
}

/// `x - (m + r)` is `(x - m) - r`, and likewise the other way round.
void Stabilizer::subtractLogs(arith::SubFOp difference) {
  auto split = [&](Value value) {
    return logarithms.lookup_or(value, Logarithm{value, nullptr});
  };
  Logarithm x = split(difference.getLhs()), y = split(difference.getRhs());
  if (!x.rest && !y.rest)
    return;
  Value result = f.sub(x.offset, y.offset);
  if (x.rest)
    result = f.add(result, y.rest ? f.sub(x.rest, y.rest) : x.rest);
  else
    result = f.sub(result, y.rest);
  difference.replaceAllUsesWith(result);
}

void Stabilizer::visit(Operation *inner) {
  b.setLoc(inner->getLoc());
  b.setInsertionPoint(inner);
  if (auto log = dyn_cast<math::LogOp>(inner))
    return takeLog(log);

  auto isScaled = [&](Value value) { return scaled.contains(value); };
  std::optional<Scaled> result;
  if (llvm::any_of(inner->getOperands(), isScaled)) {
    if (inner->getNumResults() == 1)
      result = propagate(inner);
    if (result && result->up.size() + result->down.size() > kMaxExponents)
      result.reset();
    if (!result && llvm::any_of(inner->getOperands(), [&](Value operand) {
          return lookup(operand).summed;
        }))
      blockers.push_back(inner);
  }
  auto exp = dyn_cast<math::ExpOp>(inner);
  if (exp && !matchShiftedExp(exp))
    result = Scaled{.up = {exp.getOperand()}};
  if (!result) {
    if (auto difference = dyn_cast<arith::SubFOp>(inner))
      subtractLogs(difference);
    return;
  }

  Value value = inner->getResult(0);
  if (result->summed && result->up.size() == result->down.size()) {
    Value stable = evaluate(*result, value.getType());
    balanced[stable] = *result;
    value.replaceAllUsesWith(stable);
  } else {
    scaled[value] = *result;
  }
}

void Stabilizer::report() {
  DenseSet<Operation *> live = findLiveOps(op);
  for (SumOp sum : expSums) {
    if (!live.contains(sum)) {
      emitRemark(sum.getLoc()) << "stabilized a sum of exponentials by "
                                  "subtracting the row's maximum";
      continue;
    }
    DenseSet<Operation *> dependents{sum};
    Operation *blocker = op.getBody()->getTerminator();
    for (Operation *next = sum; next; next = next->getNextNode()) {
      if (!dependents.contains(next) || !live.contains(next))
        continue;
      if (llvm::is_contained(blockers, next)) {
        blocker = next;
        break;
      }
      dependents.insert_range(next->getUsers());
    }
    emitRemark(sum.getLoc())
        << "left a sum of exponentials unstable: its factor exp(max) does not "
           "cancel before "
        << blocker->getName().getStringRef();
  }
}

void Stabilizer::run(bool remarks) {
  for (SumOp sum : op.getOps<SumOp>())
    if (auto exp = sum.getValue().getDefiningOp<math::ExpOp>())
      plainScores.insert(exp.getOperand());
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
      Stabilizer(op).run(remarks);
      tidyBody(op);
    });
  }
};
} // namespace
