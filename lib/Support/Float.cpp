#include "softmax/Support/Float.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "softmax/Support/Marks.h"

using namespace mlir;
using namespace mlir::softmax;

double softmax::getLowest(Type type) {
  if (getElementTypeOrSelf(type).isF64())
    return std::numeric_limits<double>::lowest();
  return std::numeric_limits<float>::lowest();
}

std::optional<double> softmax::getConstant(Value value) {
  APFloat constant(0.0);
  if (!matchPattern(value, m_ConstantFloat(&constant)))
    return std::nullopt;
  return constant.convertToDouble();
}

bool softmax::isConstant(Value value, double number) {
  return getConstant(value) == number;
}

Type softmax::withLanes(Type element, int64_t lanes) {
  return lanes == 1 ? element : VectorType::get(lanes, element);
}

int64_t softmax::countLanes(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getNumElements() : 1;
}

SmallVector<Value> softmax::splitLanes(ImplicitLocOpBuilder &b, Value x) {
  if (!isa<VectorType>(x.getType()))
    return {x};
  return llvm::map_to_vector(llvm::seq(countLanes(x.getType())),
                             [&](int64_t lane) -> Value {
                               return vector::ExtractOp::create(b, x, lane);
                             });
}

Value softmax::joinLanes(ImplicitLocOpBuilder &b, ValueRange lanes) {
  if (lanes.size() == 1)
    return lanes.front();
  return vector::FromElementsOp::create(
      b, withLanes(lanes.front().getType(), std::ssize(lanes)), lanes);
}

void softmax::markQuick(math::ExpOp exp) {
  exp.setFastmath(exp.getFastmath() | arith::FastMathFlags::afn);
  exp->setDiscardableAttr(kSmallArgument, UnitAttr::get(exp.getContext()));
}

Value FloatBuilder::constant(Type type, double number) const {
  TypedAttr attr = b.getFloatAttr(getElementTypeOrSelf(type), number);
  if (auto vector = dyn_cast<VectorType>(type))
    attr = DenseElementsAttr::get(vector, attr);
  return arith::ConstantOp::create(b, attr);
}

Value FloatBuilder::scale(Value x, Value rate) const {
  if (!rate)
    return x;
  bool isFinite = getConstant(rate).value_or(kInfinity) < kInfinity;
  rate = broadcast(rate, countLanes(x.getType()));
  return isFinite ? mul(x, rate) : mulOrZero(x, rate);
}

Value FloatBuilder::widen(Value x) const {
  return getElementTypeOrSelf(x).isF64() ? x : convert(x, b.getF32Type());
}

void FloatBuilder::unify(Value &x, Value &y) const {
  if (x.getType() == y.getType())
    return;
  Type wide = x.getType().isF64() || y.getType().isF64() ? b.getF64Type()
                                                         : b.getF32Type();
  x = convert(x, wide);
  y = convert(y, wide);
}

Value FloatBuilder::convert(Value x, Type element) const {
  Type from = getElementTypeOrSelf(x);
  if (from == element)
    return x;
  Type to = withLanes(element, countLanes(x.getType()));
  if (from.getIntOrFloatBitWidth() < element.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(b, to, x);
  if (from.getIntOrFloatBitWidth() == element.getIntOrFloatBitWidth())
    x = convert(x, b.getF32Type());
  return arith::TruncFOp::create(b, to, x);
}

Value FloatBuilder::broadcast(Value x, int64_t lanes) const {
  if (lanes == 1 || isa<VectorType>(x.getType()))
    return x;
  return b.createOrFold<vector::BroadcastOp>(withLanes(x.getType(), lanes), x);
}
