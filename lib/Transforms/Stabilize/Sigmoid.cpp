#include "Sigmoid.h"

#include "../Roundings.h"
#include "softmax/Support/Float.h"

using namespace mlir;
using namespace mlir::softmax;

template <typename OpType>
static OpType match(Value value) {
  return stripCasts(value).getDefiningOp<OpType>();
}

/// No formula worth repairing is made of more ops than this.
constexpr unsigned kMaxOps = 64;

namespace {

/// `part / (part + rest)`. A sigmoid is one, and so is 1 minus a share.
struct Share {
  Value part, rest;
};

/// Takes logarithms symbolically, in `type`. What it emits in vain is left
/// dead.
class Logarithms {
public:
  Logarithms(Operation *op, Type type)
      : b(op->getLoc(), op), f(b), type(type),
        least(isa<math::Log1pOp>(op) ? 0x1p-8 : 0) {}

  /// The stable form of the op's result, or null.
  Value repair(Operation *op);

private:
  Value logOf(Value value);
  Value logOfSum(Value x, Value y);
  /// log(rest / part)
  Value logOdds(const Share &share);
  Value logOfShare(const Share &share);
  Value minus(Value x, Value y);
  Value logOfOnePlusSmall(Value gap);

  ImplicitLocOpBuilder b;
  FloatBuilder f;
  Type type;
  /// Constants must exceed it. Under `log1p` a tiny one may be the result, and
  /// would show the rounding of its logarithm.
  double least;
  unsigned budget = kMaxOps;
  bool foundSum = false, foundExponential = false;
};

} // namespace

static bool isSame(Value x, Value y) {
  return stripCasts(x) == stripCasts(y) ||
         (getConstant(x) && getConstant(x) == getConstant(y));
}

static std::optional<Share> matchShare(Value value) {
  auto complement = match<arith::SubFOp>(value);
  bool flipped = complement && isConstant(stripCasts(complement.getLhs()), 1);
  auto quotient = match<arith::DivFOp>(flipped ? complement.getRhs() : value);
  auto total = quotient ? match<arith::AddFOp>(quotient.getRhs()) : nullptr;
  if (!total)
    return std::nullopt;
  Share share{total.getLhs(), total.getRhs()};
  if (!isSame(share.part, quotient.getLhs()))
    std::swap(share.part, share.rest);
  if (!isSame(share.part, quotient.getLhs()))
    return std::nullopt;
  return flipped ? Share{share.rest, share.part} : share;
}

Value Logarithms::minus(Value x, Value y) {
  return isConstant(x, 0) ? b.createOrFold<arith::NegFOp>(y)
                          : b.createOrFold<arith::SubFOp>(x, y);
}

/// log(1 + exp(-abs(gap)))
Value Logarithms::logOfOnePlusSmall(Value gap) {
  foundSum = true;
  // Both terms of a binary cross-entropy then share it.
  if (auto negated = gap.getDefiningOp<arith::NegFOp>())
    gap = negated.getOperand();
  return f.log1p(f.exp(f.neg(f.abs(gap))));
}

Value Logarithms::logOfSum(Value x, Value y) {
  Value u = logOf(x), v = logOf(y);
  if (!u || !v)
    return nullptr;
  Value gap = minus(u, v);
  // Two infinities of one sign have no difference.
  if (!getConstant(u) && !getConstant(v)) {
    Value same = arith::CmpFOp::create(b, FloatBuilder::Compare::OEQ, u, v);
    gap = f.select(same, f.like(gap, 0), gap);
  }
  Value top = f.max(u, v);
  return f.add(top, logOfOnePlusSmall(gap));
}

Value Logarithms::logOdds(const Share &share) {
  Value part = logOf(share.part), rest = logOf(share.rest);
  return part && rest ? minus(rest, part) : nullptr;
}

Value Logarithms::logOfShare(const Share &share) {
  Value odds = logOdds(share);
  if (!odds)
    return nullptr;
  Value top = f.max(odds, f.like(odds, 0));
  return f.neg(f.add(top, logOfOnePlusSmall(odds)));
}

Value Logarithms::logOf(Value value) {
  value = stripCasts(value);
  if (std::optional<double> number = getConstant(value))
    return *number > least && *number < kInfinity
               ? f.constant(type, std::log(*number))
               : nullptr;
  Operation *op = value.getDefiningOp();
  if (!op || budget == 0)
    return nullptr;
  --budget;
  if (auto exp = dyn_cast<math::ExpOp>(op)) {
    foundExponential = true;
    return f.convert(exp.getOperand(), type);
  }
  // This logarithm is stabilized with the row's other sums.
  if (auto sum = dyn_cast<SumOp>(op);
      sum && match<math::ExpOp>(sum.getValue())) {
    foundExponential = true;
    return f.convert(f.log(sum), type);
  }
  if (std::optional<Share> share = matchShare(value))
    return logOfShare(*share);
  if (auto total = dyn_cast<arith::AddFOp>(op))
    return logOfSum(total.getLhs(), total.getRhs());
  if (!isa<arith::MulFOp, arith::DivFOp>(op))
    return nullptr;
  // A pivot must meet its score before anything is rounded.
  if (llvm::any_of(op->getOperands(), match<SumOp>))
    return nullptr;
  Value x = logOf(op->getOperand(0)), y = logOf(op->getOperand(1));
  if (!x || !y)
    return nullptr;
  return isa<arith::MulFOp>(op) ? f.add(x, y) : minus(x, y);
}

/// Whether `value` is `exp(-abs(x))`, as these rewrites leave it.
static bool isSmall(Value value) {
  auto exp = match<math::ExpOp>(value);
  auto negated = exp ? match<arith::NegFOp>(exp.getOperand()) : nullptr;
  return negated && match<math::AbsFOp>(negated.getOperand());
}

Value Logarithms::repair(Operation *op) {
  Value operand = op->getOperand(0), repaired;
  if (isa<math::LogOp>(op)) {
    repaired = logOf(operand);
  } else if (isa<arith::DivFOp>(op)) {
    // 1 / (1 + exp(x)) is safe as it is.
    std::optional<Share> share = matchShare(op->getResult(0));
    if (!share || !match<math::ExpOp>(share->part) || match<SumOp>(share->rest))
      return nullptr;
    Value odds = logOdds(*share), one = f.constant(type, 1);
    return odds ? f.div(one, f.add(one, f.exp(odds))) : nullptr;
  } else if (auto negated = match<arith::NegFOp>(operand)) {
    if (std::optional<Share> share = matchShare(negated.getOperand()))
      repaired = logOfShare({share->rest, share->part});
  } else if (!isSmall(operand)) {
    repaired = logOfSum(f.constant(type, 1), operand);
  }
  return foundSum && foundExponential ? repaired : nullptr;
}

void softmax::repairSigmoids(RowsOp op, Remarks &remarks) {
  // From the end, so that a logarithm sees its share as it was written.
  for (Operation *inner : llvm::to_vector(
           llvm::make_pointer_range(llvm::reverse(*op.getBody())))) {
    if (isOpTriviallyDead(inner)) {
      inner->erase();
      continue;
    }
    if (!isa<math::LogOp, math::Log1pOp, arith::DivFOp>(inner))
      continue;
    Value result = inner->getResult(0);
    ImplicitLocOpBuilder b(inner->getLoc(), inner);
    bool isWide = result.getType().isF64() ||
                  stripCasts(inner->getOperand(0)).getType().isF64();
    Value repaired = Logarithms(inner, isWide ? b.getF64Type() : b.getF32Type())
                         .repair(inner);
    if (!repaired)
      continue;
    remarks.emplace_back(
        inner->getLoc(),
        isa<arith::DivFOp>(inner)
            ? "rewrote a quotient of exponentials as a sigmoid"
            : "rewrote the logarithm of a sum of two terms with log1p");
    result.replaceAllUsesWith(
        FloatBuilder(b).convert(repaired, result.getType()));
    inner->erase();
  }
}
