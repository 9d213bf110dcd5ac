#include "Elementwise.h"

#include "Draft.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/IRMapping.h"
#include "softmax/Support/Storage.h"

using namespace mlir;
using namespace mlir::softmax;

static bool isPlainTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding() && isStorable(tensor.getElementType());
}

static bool isPlainScalar(Type type) {
  return type.isIndex() || isStorable(type);
}

static bool isArithmetic(Operation *op) {
  return isa_and_present<arith::ArithDialect, math::MathDialect>(
      op->getDialect());
}

static bool isScalarCode(Operation &op) {
  return (isArithmetic(&op) || isa<linalg::IndexOp, linalg::YieldOp>(op)) &&
         llvm::all_of(op.getOperandTypes(), isPlainScalar) &&
         llvm::all_of(op.getResultTypes(), isPlainScalar);
}

bool softmax::isElementwise(Operation *op) {
  if (op->getNumResults() == 0 ||
      !llvm::all_of(op->getResultTypes(), isPlainTensor) ||
      !llvm::all_of(op->getOperandTypes(), [](Type type) {
        return isPlainTensor(type) || isPlainScalar(type);
      }))
    return false;
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!structured)
    return isa<tensor::SplatOp>(op) ||
           (isArithmetic(op) && op->hasTrait<OpTrait::Elementwise>());
  auto hasRowMap = [&](OpOperand &operand) {
    AffineMap map = structured.getMatchingIndexingMap(&operand);
    return !isPlainTensor(operand.get().getType()) ||
           (isOperandMap(map, operand.get()) &&
            (structured.isDpsInput(&operand) || map.isPermutation()));
  };
  return structured.isAllParallelLoops() &&
         llvm::all_of(op->getOpOperands(), hasRowMap) &&
         llvm::all_of(*structured.getBlock(), isScalarCode);
}

SmallVector<Value> softmax::getReadTensors(Operation *op) {
  if (auto rows = dyn_cast<RowsOp>(op))
    return rows.getInputs();
  SmallVector<Value> tensors;
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  for (OpOperand &operand : op->getOpOperands())
    if (isa<TensorType>(operand.get().getType()) &&
        (!structured || structured.payloadUsesValueFromOperand(&operand)))
      tensors.push_back(operand.get());
  return tensors;
}

namespace {

/// Copies scalar code into a draft, with each f16 and bf16 value held as f32.
class Promoter {
public:
  explicit Promoter(Draft &draft) : draft(draft) {}

  void bind(Value value, Value copy) { copies.map(value, widen(copy)); }
  Value get(Value value) {
    if (!copies.contains(value)) {
      auto constant = value.getDefiningOp<arith::ConstantOp>();
      bind(value, constant ? draft.b.clone(*constant)->getResult(0) : value);
    }
    return copies.lookup(value);
  }
  void copy(Operation *op);

private:
  static bool isNarrow(Type type) { return type.isF16() || type.isBF16(); }
  Value widen(Value value) {
    return isNarrow(value.getType()) ? draft.b.createOrFold<arith::ExtFOp>(
                                           draft.b.getF32Type(), value)
                                     : value;
  }

  Draft &draft;
  IRMapping copies;
};

} // namespace

void Promoter::copy(Operation *op) {
  ImplicitLocOpBuilder &b = draft.b;
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return bind(index, softmax::IndexOp::create(b, index.getDim()));
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return get(operand); });
  if (isa<arith::ExtFOp>(op))
    return bind(
        op->getResult(0),
        draft.f.convert(operands[0], getElementTypeOrSelf(op->getResult(0))));
  if (Type from = isa<arith::BitcastOp>(op)
                      ? getElementTypeOrSelf(op->getOperand(0))
                      : Type();
      from && isNarrow(from))
    operands[0] = draft.f.convert(operands[0], from);

  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  // A rounding that was asked for stays.
  bool keepsType = isa<CastOpInterface, arith::ConstantOp>(op);
  for (auto [value, result] : llvm::zip(op->getResults(), copy->getResults())) {
    Type element = getElementTypeOrSelf(value);
    result.setType(isNarrow(element) && !keepsType ? b.getF32Type() : element);
    bind(value, result);
  }
}

static void draftStructured(Draft &draft, linalg::LinalgOp op) {
  Promoter body(draft);
  for (OpOperand &operand : op->getOpOperands()) {
    Value value = operand.get();
    if (op.payloadUsesValueFromOperand(&operand))
      body.bind(op.getMatchingBlockArgument(&operand),
                isa<TensorType>(value.getType())
                    ? draft.read(value, op.getMatchingIndexingMap(&operand))
                    : body.get(value));
  }
  for (Operation &inner : op.getBlock()->without_terminator())
    body.copy(&inner);
  for (auto [init, value] :
       llvm::zip(op.getDpsInitsMutable(),
                 op.getBlock()->getTerminator()->getOperands()))
    draft.write(emitInit(draft.outside, init.get().getType(), init.get()),
                op.getMatchingIndexingMap(&init), body.get(value));
}

static void draftMapped(Draft &draft, Operation *op, AffineMap identity) {
  Promoter body(draft);
  if (auto splat = dyn_cast<tensor::SplatOp>(op))
    return draft.write(tensor::EmptyOp::create(draft.outside, splat.getType(),
                                               splat.getDynamicSizes()),
                       identity, body.get(splat.getInput()));
  SmallVector<Value> tensors = getReadTensors(op);
  for (Value tensor : tensors)
    body.bind(tensor, draft.read(tensor, identity));
  body.copy(op);
  for (Value result : op->getResults())
    draft.write(emitInit(draft.outside, result.getType(), tensors.front()),
                identity, body.get(result));
}

void softmax::convertToRows(Operation *op) {
  unsigned rank = cast<ShapedType>(op->getResult(0).getType()).getRank();
  Draft draft(op, rank, {});
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    draftStructured(draft, structured);
  else
    draftMapped(draft, op, draft.b.getMultiDimIdentityMap(rank));
  replaceAndErase(op, Results(draft.finish().getResults()));
}
