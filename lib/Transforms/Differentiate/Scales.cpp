#include "Scales.h"

#include "softmax/Analysis/Shift.h"
#include "softmax/Dialect/Contraction.h"
#include "softmax/Support/Marks.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;

/// Half of the range of f16, and a bound that leaves the factor in that of f32.
constexpr double kTop = 0x1p15, kLeastBound = 0x1p-80;

namespace {

/// Bounds the magnitude of a value by one per row. Null stands for none.
class Bounds {
public:
  explicit Bounds(Joint &joint) : joint(joint), f(joint.f) {}

  Value get(Value value);
  /// Bad numbers do not count, so that they spoil no other row.
  Value findLargest(Value value, const DimSet &dims);

private:
  template <typename OpType>
  Value join(Value x, Value y) {
    return x && y ? joint.b.createOrFold<OpType>(x, y) : nullptr;
  }
  Value boundDot(DotOp dot);
  Value boundOp(Operation *op);

  Joint &joint;
  FloatBuilder &f;
  DenseMap<Value, Value> known;
};

} // namespace

Value Bounds::findLargest(Value value, const DimSet &dims) {
  Value isFinite = f.compare(FloatBuilder::Compare::OLT, value, kInfinity);
  return joint.findMaximum(f.select(isFinite, value, f.like(value, 0)), dims);
}

Value Bounds::boundDot(DotOp dot) {
  Value left = f.abs(joint.widen(dot.getQuery())),
        right = f.abs(joint.widen(dot.getKey()));
  int64_t dim = dot.getContractedDim();
  Value perKey = findLargest(right, DimSet(joint.axes.size()).set(dim));
  return f.mul(SideSumOp::create(joint.b, left, dim),
               joint.findMaximum(perKey, joint.axes));
}

Value Bounds::boundOp(Operation *op) {
  auto at = [&](unsigned operand) { return get(op->getOperand(operand)); };
  return TypeSwitch<Operation *, Value>(op)
      .Case<arith::NegFOp, arith::ExtFOp>([&](auto) { return at(0); })
      .Case([&](arith::MulFOp) { return join<arith::MulFOp>(at(0), at(1)); })
      .Case<arith::AddFOp, arith::SubFOp>(
          [&](auto) { return join<arith::AddFOp>(at(0), at(1)); })
      .Case([&](math::FmaOp) {
        return join<arith::AddFOp>(join<arith::MulFOp>(at(0), at(1)), at(2));
      })
      .Case([&](arith::SelectOp) {
        return join<arith::MaximumFOp>(at(1), at(2));
      })
      .Case<math::TanhOp, math::SinOp, math::CosOp, math::CopySignOp>(
          [&](auto) {
            return isa<math::CopySignOp>(op) ? at(0) : joint.constant(1);
          })
      .Case([&](math::ExpOp exp) {
        return matchShiftedExp(exp) || exp->hasAttr(kSmallArgument)
                   ? joint.constant(1)
                   : nullptr;
      })
      .Case([&](arith::DivFOp div) {
        return isNormalizer(div.getRhs()) ? at(0) : nullptr;
      })
      .Case([&](DotOp dot) {
        return joint.variesInRow(dot) ? boundDot(dot) : nullptr;
      })
      .Default(Value());
}

Value Bounds::get(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Operation *op = value.getDefiningOp();
  Value bound;
  if (std::optional<double> number = getConstant(value))
    bound = joint.constant(std::abs(*number));
  else if (op && !joint.stored.contains(value))
    bound = boundOp(op);
  // A number is best, since it takes no program. Next best is the value itself.
  if (!joint.variesInRow(value) && !(bound && getConstant(bound)))
    bound = f.abs(joint.widen(value));
  return known[value] = bound;
}

Value softmax::emitScale(Joint &joint, Value weight, const DimSet &dims) {
  Bounds bounds(joint);
  Value bound = bounds.get(weight);
  if (!bound)
    return nullptr;
  if (std::optional<double> number = getConstant(bound))
    return joint.constant(kTop / std::max(*number, kLeastBound));
  FloatBuilder &f = joint.f;
  Value largest = bounds.findLargest(
      bound, (Contraction(joint.program).queryDims | dims) & ~joint.axes);
  Value scale =
      f.div(joint.constant(kTop), f.max(largest, joint.constant(kLeastBound)));
  joint.apart[scale] = largest.getDefiningOp();
  return scale;
}
