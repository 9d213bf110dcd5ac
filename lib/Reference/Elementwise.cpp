// Arith and math ops as written, and the rows that they turn out to be part of.

#include "Ops.h"
#include "RowSet.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

constexpr unsigned kMaxSearchDepth = 64;

/// The map from the loops of `op` to `value`, which is its operand or result.
/// `number` counts the operands of a structured op.
static AffineMap getLoopMap(Operation *op, Value value, unsigned number) {
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return structured.getMatchingIndexingMap(&op->getOpOperand(number));
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return AffineMap::getMultiDimIdentityMap(type ? type.getRank() : 0,
                                           op->getContext());
}

/// The loops under `from` that index the dimensions which `loops` index under
/// `to`.
static SmallVector<int64_t> translate(ArrayRef<int64_t> loops, AffineMap to,
                                      AffineMap from) {
  SmallVector<int64_t> translated;
  for (auto [own, other] : llvm::zip(from.getResults(), to.getResults())) {
    auto ownDim = dyn_cast<AffineDimExpr>(own);
    auto otherDim = dyn_cast<AffineDimExpr>(other);
    if (ownDim && otherDim &&
        llvm::is_contained(loops, int64_t{otherDim.getPosition()}))
      translated.push_back(ownDim.getPosition());
  }
  return translated;
}

static SmallVector<int64_t> followUses(Operation *op, unsigned depth,
                                       DenseSet<Operation *> &seen) {
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (depth == kMaxSearchDepth || !seen.insert(op).second ||
      (!structured && !op->hasTrait<OpTrait::Elementwise>()))
    return {};
  if (structured && structured.getNumReductionLoops() > 0) {
    SmallVector<unsigned> loops;
    structured.getReductionDims(loops);
    return llvm::to_vector_of<int64_t>(loops);
  }
  for (OpResult result : op->getResults()) {
    unsigned init =
        op->getNumOperands() - op->getNumResults() + result.getResultNumber();
    for (OpOperand &use : result.getUses()) {
      SmallVector<int64_t> loops = followUses(use.getOwner(), depth + 1, seen);
      if (!loops.empty())
        return translate(
            loops, getLoopMap(use.getOwner(), result, use.getOperandNumber()),
            getLoopMap(op, result, init));
    }
  }
  return {};
}

SmallVector<int64_t> reference::findRowLoops(Operation *op) {
  DenseSet<Operation *> seen;
  return followUses(op, 0, seen);
}

static Array exponentiateRows(Operation *op, const Array &x) {
  Array y = Array::zeros(x.element, x.shape);
  if (x.size() == 0)
    return y;
  RowSet(x.shape, findRowLoops(op)).forEach([&](Row row) {
    Real top = -INFINITY;
    for (int64_t index : row.indices)
      top = top.apply(mpfr_max, x.get(index).value);
    for (int64_t index : row.indices)
      y.set(index, exponentiate(x.get(index), top, x.element));
  });
  return y;
}

FailureOr<Arrays>
reference::evaluateElementwise(Operation *op,
                               ArrayRef<const Array *> operands) {
  ScalarFunction function = getScalarFunction(op);
  if (!function)
    return reportUnknown(op);
  if (isa<math::ExpOp>(op))
    return listOf(exponentiateRows(op, *operands[0]));

  // Only the first operand, a select's condition, may be a scalar among
  // tensors.
  ArrayRef<int64_t> shape;
  if (!operands.empty())
    shape = operands.back()->shape;
  for (auto [number, operand] : llvm::enumerate(operands))
    if (isa<ShapedType>(op->getOperand(number).getType()) &&
        ArrayRef(operand->shape) != shape)
      return op->emitOpError()
             << "expects operands of one shape, but got "
             << formatShape(operand->shape) << " and " << formatShape(shape);

  Array result = Array::zeros(getElementTypeOrSelf(op->getResult(0)), shape);
  std::vector<Scalar> scalars(operands.size());
  auto arguments = llvm::map_to_vector(
      scalars, [](const Scalar &scalar) { return &scalar; });
  for (int64_t index = 0; index < result.size(); ++index) {
    for (auto [scalar, operand] : llvm::zip(scalars, operands))
      scalar = operand->get(operand->shape.empty() ? 0 : index);
    if (isIntegerDivision(op) && failed(checkDivisor(op, scalars.back())))
      return failure();
    result.set(index, function(arguments));
  }
  return listOf(std::move(result));
}
