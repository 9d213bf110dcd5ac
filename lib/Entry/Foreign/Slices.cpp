// Slices at offsets that come from a tensor's elements. A kernel reads those,
// so that the host need not wait for them.

#include "Foreign.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "softmax/Analysis/ControlFlow.h"
#include "softmax/Support/Int.h"

using namespace mlir;
using namespace mlir::softmax;

static Int toInt(ImplicitLocOpBuilder &b, OpFoldResult number) {
  std::optional<int64_t> known = getConstantIntValue(number);
  return known ? Int(*known) : Int(b, cast<Value>(number));
}

static Value lowerSlice(ImplicitLocOpBuilder &b, tensor::ExtractSliceOp op) {
  llvm::SmallBitVector dropped = op.getDroppedDims();
  auto element = [&](ImplicitLocOpBuilder &inner, ValueRange position) {
    Values from;
    for (auto [dim, offset, stride] :
         llvm::enumerate(op.getMixedOffsets(), op.getMixedStrides())) {
      Int own = 0;
      if (!dropped[dim]) {
        own = Int(inner, position.front());
        position = position.drop_front();
      }
      from.push_back((toInt(inner, offset) + own * toInt(inner, stride))
                         .emit(inner, inner.getIndexType()));
    }
    return tensor::ExtractOp::create(inner, op.getSource(), from);
  };
  return generate(b, op.getType(), op.getSizes(), element);
}

static Value lowerSlice(ImplicitLocOpBuilder &b, tensor::InsertSliceOp op) {
  llvm::SmallBitVector dropped = op.getDroppedDims();
  auto element = [&](ImplicitLocOpBuilder &inner, ValueRange position) {
    Bool hits = true, fits = true;
    Values from;
    for (auto [dim, own, offset, size, stride] :
         llvm::enumerate(position, op.getMixedOffsets(), op.getMixedSizes(),
                         op.getMixedStrides())) {
      Int first = toInt(inner, offset), count = toInt(inner, size),
          step = toInt(inner, stride);
      Int whole(inner, tensor::DimOp::create(inner, op.getDest(), dim));
      fits = fits & (0 <= first) & (0 < step) &
             (first <= whole - (count - 1) * step - 1);
      step = max(step, 1);
      Int gap = Int(inner, own) - first, number = max(gap, 0) / step;
      hits = hits & (number * step).equals(gap) & (number < count);
      if (!dropped[dim])
        from.push_back(number.emit(inner, inner.getIndexType()));
    }
    cf::AssertOp::create(inner, fits.emit(inner),
                         "tensor.insert_slice: the slice is out of bounds");
    auto read = [&](Value tensor, ValueRange place) -> Values {
      return {tensor::ExtractOp::create(inner, tensor, place)};
    };
    return emitEither(
               inner, hits, [&] { return read(op.getSource(), from); },
               [&] { return read(op.getDest(), position); })
        .front();
  };
  return generate(b, op.getType(),
                  tensor::createDynamicDimValues(b, b.getLoc(), op.getDest()),
                  element);
}

void softmax::lowerLateSlices(func::FuncOp func) {
  DenseSet<Value> late;
  auto isLate = [&](Value value) { return late.contains(value); };
  forEachStep(func.front(), [&](Operation *op) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    Value lowered;
    if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
        slice && llvm::any_of(slice.getOffsets(), isLate))
      lowered = lowerSlice(b, slice);
    else if (auto update = dyn_cast<tensor::InsertSliceOp>(op);
             update && llvm::any_of(update.getOffsets(), isLate))
      lowered = lowerSlice(b, update);
    else if (isScalarCode(op) && readsAny(op, isLate))
      late.insert_range(op->getResults());
    if (!lowered)
      return;
    op->getResult(0).replaceAllUsesWith(lowered);
    op->erase();
  });
}
