#include "ShapeChecker.h"

using namespace mlir;
using namespace mlir::softmax;

static int64_t getRank(Value tensor) { return std::ssize(getShapeOf(tensor)); }

ShapeChecker::ShapeChecker(Operation *op, StringRef inputName) : op(op) {
  for (int64_t size : getShapeOf(op->getOperand(0)))
    sizes.push_back({size, inputName});
  reduced.resize(sizes.size());
  for (TypeRange types :
       {TypeRange(op->getOperands()), TypeRange(op->getResults())})
    for (Type type : types)
      if (isValid && cast<RankedTensorType>(type).getEncoding())
        fail() << "expects tensors without an encoding, but got " << type;
}

InFlightDiagnostic ShapeChecker::fail() {
  isValid = false;
  return op->emitOpError();
}

bool ShapeChecker::hasRank(StringRef name, Value tensor, int64_t rank) {
  if (isValid && getRank(tensor) != rank)
    fail() << "expects '" << name << "' to have rank " << rank << ", but got "
           << tensor.getType();
  return isValid;
}

/// Dimension `own` of `tensor` runs along dimension `dim` of the input.
void ShapeChecker::match(StringRef name, Value tensor, int64_t own,
                         int64_t dim) {
  int64_t found = getShapeOf(tensor)[own];
  if (!isValid || ShapedType::isDynamic(found))
    return;
  if (ShapedType::isDynamic(sizes[dim].value))
    sizes[dim] = {found, name};
  else if (found != sizes[dim].value)
    fail() << "expects size " << sizes[dim].value << " in dimension " << own
           << " of '" << name << "', to match '" << sizes[dim].source
           << "', but got " << found;
}

ShapeChecker &ShapeChecker::axes(ArrayRef<int64_t> written) {
  if (isValid && written.empty())
    fail() << "expects at least one axis, but got none";
  int64_t rank = std::max<int64_t>(std::ssize(sizes), 1);
  DimSet seen(rank);
  for (int64_t axis : written) {
    if (!isValid)
      break;
    if (axis < -rank || axis >= rank)
      fail() << "expects an axis in [" << -rank << ", " << rank << "), but got "
             << axis;
    else if (seen.test(normalizeAxis(axis, rank)))
      fail() << "expects distinct axes, but got dimension "
             << normalizeAxis(axis, rank) << " twice in [" << written << "]";
    else
      seen.set(normalizeAxis(axis, rank));
  }
  if (!sizes.empty())
    reduced = seen;
  return *this;
}

ShapeChecker &ShapeChecker::oneAxis(ArrayRef<int64_t> written) {
  if (isValid && written.size() != 1)
    fail() << "expects exactly one axis, but got [" << written << "]";
  if (isValid && sizes.empty())
    fail() << "expects an input of rank 1 or more, but got "
           << op->getOperand(0).getType();
  return axes(written);
}

ShapeChecker &ShapeChecker::whole(StringRef name, Value tensor) {
  if (hasRank(name, tensor, std::ssize(sizes)))
    for (int64_t dim = 0; dim < std::ssize(sizes); ++dim)
      match(name, tensor, dim, dim);
  return *this;
}

ShapeChecker &ShapeChecker::resized(StringRef name, Value tensor,
                                    int64_t size) {
  if (!hasRank(name, tensor, std::ssize(sizes)))
    return *this;
  int64_t found = getShapeOf(tensor)[getAxis()];
  if (ShapedType::isStatic(found) && found != size)
    fail() << "expects size " << size << " along the axis of '" << name
           << "', but got " << found;
  for (int64_t dim = 0; dim < std::ssize(sizes); ++dim)
    if (dim != getAxis())
      match(name, tensor, dim, dim);
  return *this;
}

ShapeChecker &ShapeChecker::perRow(StringRef name, Value tensor) {
  int64_t rank = std::ssize(sizes), outer = rank - reduced.count();
  bool keepsAxes = getRank(tensor) == rank;
  if (isValid && !keepsAxes && getRank(tensor) != outer)
    fail() << "expects '" << name << "' to have an element per row, in rank "
           << outer << (outer == rank ? "" : " or " + std::to_string(rank))
           << ", but got " << tensor.getType();
  for (int64_t dim = 0, own = 0; isValid && dim < rank; ++dim) {
    if (!reduced.test(dim))
      match(name, tensor, own++, dim);
    else if (keepsAxes && getShapeOf(tensor)[own++] != 1)
      fail() << "expects '" << name
             << "' to have an element per row, and so size 1 in dimension "
             << dim << ", but got " << formatSize(getShapeOf(tensor)[dim]);
  }
  return *this;
}

ShapeChecker &ShapeChecker::perRowOrScalar(StringRef name, Value tensor) {
  return getRank(tensor) == 0 ? *this : perRow(name, tensor);
}

ShapeChecker &ShapeChecker::temperature(Value operand, FloatAttr constant) {
  if (isValid && operand && constant)
    fail() << "expects one temperature, but got an operand and a constant";
  if (isValid && constant && constant.getValue().isNaN())
    fail() << "expects a temperature that is a number, but got NaN";
  return operand ? perRowOrScalar("temperature", operand) : *this;
}

ShapeChecker &ShapeChecker::scalar(StringRef name, Value tensor) {
  hasRank(name, tensor, 0);
  return *this;
}

ShapeChecker &ShapeChecker::perClass(StringRef name, Value tensor) {
  if (tensor && hasRank(name, tensor, 1))
    match(name, tensor, 0, getAxis());
  return *this;
}

ShapeChecker &ShapeChecker::broadcast(StringRef name, Value tensor) {
  if (!tensor)
    return *this;
  int64_t lacking = std::ssize(sizes) - getRank(tensor);
  if (isValid && lacking < 0)
    fail() << "expects '" << name << "' to have rank " << sizes.size()
           << " or less, but got " << tensor.getType();
  for (int64_t own = 0; isValid && own < getRank(tensor); ++own)
    if (getShapeOf(tensor)[own] != 1)
      match(name, tensor, own, lacking + own);
  return *this;
}

ShapeChecker &ShapeChecker::mapped(StringRef name, Value tensor,
                                   AffineMap map) {
  if (!tensor || !hasRank(name, tensor, map.getNumResults()))
    return *this;
  sizes.resize(map.getNumDims(), {ShapedType::kDynamic, name});
  for (auto [own, result] : llvm::enumerate(map.getResults()))
    if (auto dim = dyn_cast<AffineDimExpr>(result))
      match(name, tensor, static_cast<int64_t>(own), dim.getPosition());
  return *this;
}
