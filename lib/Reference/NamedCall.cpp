#include "NamedCall.h"

#include "Contract.h"
#include "Ops.h"
#include "softmax/Dialect/Indexing.h"
#include "softmax/Dialect/NamedOps.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

NamedCall::NamedCall(Operation *op, ArrayRef<const Array *> operands,
                     ArrayRef<int64_t> axes)
    : rows(operands[0]->shape, axes), computing(getComputingType(op)), op(op),
      operands(operands) {}

NamedCall NamedCall::withRowsOf(const Array &matrix) const {
  SmallVector<const Array *> others = operands;
  others.front() = &matrix;
  return {op, others, {1}};
}

const Array &NamedCall::operator[](Value operand) const {
  return *operands[llvm::find(op->getOperands(), operand).getIndex()];
}

Estimate NamedCall::get(Value operand, int64_t index) const {
  const Array &array = (*this)[operand];
  return array.elements[array.shape.empty() ? 0 : index];
}

int64_t NamedCall::getInteger(Value operand, int64_t index) const {
  const Array &array = (*this)[operand];
  return array.integers[array.shape.empty() ? 0 : index];
}

std::optional<Estimate>
NamedCall::getTemperature(Value operand, FloatAttr constant, Row row) const {
  if (!operand && !constant)
    return std::nullopt;
  Estimate temperature;
  if (operand)
    temperature = get(operand, row.number);
  else
    temperature = roundToNearest(constant.getValueAsDouble(), computing);
  // -0 is the limit from above too.
  if (temperature.value == 0)
    temperature.value = 0;
  return temperature;
}

Array NamedCall::makeWhole(Value result) const {
  return Array::zeros(getElementTypeOrSelf(result), operands[0]->shape);
}

Array NamedCall::makePerRow(Value result) const {
  auto type = cast<ShapedType>(result.getType());
  bool keepsAxes = type.getRank() == std::ssize(operands[0]->shape);
  return Array::zeros(type.getElementType(),
                      keepsAxes ? rows.getShape(1) : rows.getOuterShape());
}

/// Terms of one sign can only overflow toward it.
static Overflow getDirection(const Estimate &x) {
  if (x.value == 0 || !(std::abs(x.value) >= x.size * (1 - 1e-9)))
    return Overflow::Either;
  return x.value > 0 ? Overflow::Up : Overflow::Down;
}

void NamedCall::store(Array &result, int64_t index, const Estimate &x) const {
  bool isExactZero = x.value == 0 && x.bound == 0;
  Long stored = isExactZero ? 0 : getStorageError(x.value, result.element);
  result.elements[index] = Element::from(x.value, x.bound + stored);
  if (x.peak > getLargest(computing))
    result.elements[index].overflow = getDirection(x);
}

/// The constraints on sizes are the same at run time, so the op's verifier can
/// check them, on a copy whose operands have the sizes that were found.
static LogicalResult verifySizes(Operation *op,
                                 ArrayRef<const Array *> operands) {
  Block found;
  for (const Array *operand : operands)
    found.addArgument(RankedTensorType::get(operand->shape, operand->element),
                      op->getLoc());
  OwningOpRef<Operation *> copy = op->clone();
  (*copy)->setOperands(found.getArguments());
  return (*copy)->getName().verifyInvariants(*copy);
}

FailureOr<Arrays> reference::evaluateNamed(Operation *op,
                                           ArrayRef<const Array *> operands) {
  auto axes = op->getAttrOfType<DenseI64ArrayAttr>("axes");
  NamedCall call(op, operands, axes ? axes.asArrayRef() : ArrayRef<int64_t>());
  // An empty input can have any number of rows.
  if (failed(verifySizes(op, operands)) ||
      failed(Array::checkFits(op, call.rows.getOuterShape())))
    return failure();
  FailureOr<Arrays> results;
  visitNamedOp(op, [&](auto named) { results = define(named, call); });
  return results;
}
