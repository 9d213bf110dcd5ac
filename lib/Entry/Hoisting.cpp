#include "Hoisting.h"

#include "mlir/Dialect/Arith/Transforms/Transforms.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"
#include "mlir/Transforms/RegionUtils.h"
#include "softmax/Dialect/SoftmaxOps.h"

using namespace mlir;
using namespace mlir::softmax;

static bool isScalarCode(Operation *op) {
  auto find = [](Operation *inner) {
    bool isHarmless = isa<ResidentBlocksOp>(inner) ||
                      isMemoryEffectFree(inner) ||
                      inner->hasTrait<OpTrait::HasRecursiveMemoryEffects>();
    return isHarmless && llvm::none_of(inner->getResultTypes(),
                                       llvm::IsaPred<TensorType>)
               ? WalkResult::advance()
               : WalkResult::interrupt();
  };
  return !op->walk(find).wasInterrupted();
}

/// The size that a buffer was made with, in place of a query of that buffer.
static Value resolve(Value value) {
  while (auto query = value.getDefiningOp<memref::DimOp>()) {
    SmallVector<OpFoldResult> folded;
    if (failed(query->fold(folded)) ||
        (!folded.empty() && !isa<Value>(folded[0])))
      break;
    // With no result, the query itself has changed.
    value = folded.empty() ? value : cast<Value>(folded[0]);
  }
  return value;
}

Value Hoister::hoist(Value value) {
  if (Value size = resolve(value); size != value) {
    if (Value copy = hoist(size))
      copies.map(value, copy);
    return copies.lookupOrNull(value);
  }
  if (isOutside(value) || copies.contains(value))
    return copies.lookupOrDefault(value);
  Operation *op = value.getDefiningOp();
  if (!op || stuck.contains(value))
    return nullptr;
  SetVector<Value> needed(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), needed);
  if (!isScalarCode(op) ||
      !llvm::all_of(needed, [&](Value each) { return hoist(each); })) {
    stuck.insert(value);
    return nullptr;
  }
  b.clone(*op, copies);
  return copies.lookup(value);
}

/// The generators compute sizes from numbers that are not negative.
Value Hoister::boundByOperands(Operation *op) {
  if (isa<arith::IndexCastOp, arith::DivUIOp, arith::DivSIOp>(op))
    return bound(op->getOperand(0));
  if (!isa<arith::AddIOp, arith::MulIOp, arith::MinSIOp, arith::MaxSIOp,
           arith::SelectOp>(op))
    return nullptr;
  Value x = bound(op->getOperand(op->getNumOperands() - 2)),
        y = bound(op->getOperands().back());
  if (isa<arith::MinSIOp>(op) && (!x || !y))
    return x ? x : y;
  if (!x || !y)
    return nullptr;
  if (isa<arith::AddIOp>(op))
    return arith::AddIOp::create(b, x, y);
  if (isa<arith::MulIOp>(op))
    return arith::MulIOp::create(b, x, y);
  if (isa<arith::MinSIOp>(op))
    return arith::MinSIOp::create(b, x, y);
  return arith::MaxSIOp::create(b, x, y);
}

Value Hoister::bound(Value size) {
  size = resolve(size);
  Value most = hoist(size);
  if (!most && size.getType().isIndex()) {
    FailureOr<OpFoldResult> found = arith::reifyIndexValueBound(
        b, b.getLoc(), presburger::BoundType::UB, size,
        [&](Value value, std::optional<int64_t> dim,
            ValueBoundsConstraintSet &) { return !dim && isOutside(value); },
        /*closedUB=*/true);
    if (succeeded(found))
      most = getValueOrCreateConstantIndexOp(b, b.getLoc(), *found);
  }
  if (Operation *op = size.getDefiningOp(); !most && op)
    most = boundByOperands(op);
  if (!most)
    return nullptr;
  return b.createOrFold<arith::MaxSIOp>(
      getValueOrCreateCastToIndexLike(b, b.getLoc(), b.getIndexType(), most),
      arith::ConstantIndexOp::create(b, 0));
}
