// --softmax-decompose: each named op as its textbook formula.

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "softmax/Support/Float.h"
#include "softmax/Transforms/Passes.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

/// y = exp(x) / sum(exp(x))
static Value decompose(ImplicitLocOpBuilder &b, SoftmaxOp op) {
  RankedTensorType type = op.getType();
  Value input = op.getInput();
  SmallVector<int64_t> axes;
  if (type.getRank() > 0)
    axes.push_back(normalizeAxis(op.getAxes().front(), type.getRank()));
  Value init = tensor::EmptyOp::create(
      b, tensor::getMixedSizes(b, b.getLoc(), input), type.getElementType());
  AffineMap identity = b.getMultiDimIdentityMap(type.getRank());
  auto rows = RowsOp::create(b, input, init, axes,
                             ArrayRef<AffineMap>{identity, identity});

  b.setInsertionPointToStart(rows.getBody());
  FloatBuilder f(b);
  Value x = rows.getBody()->getArgument(0);
  bool wide = x.getType().isF64() || type.getElementType().isF64();
  Value e = f.exp(f.convert(x, wide ? b.getF64Type() : b.getF32Type()));
  Value y = f.div(e, SumOp::create(b, e));
  YieldOp::create(b, f.convert(y, type.getElementType()));
  return rows.getResult(0);
}

namespace {
struct Decompose : softmax::impl::DecomposePassBase<Decompose> {
  using Base::Base;

  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation()->walk([&](SoftmaxOp op) {
      if (remarks)
        emitRemark(op.getLoc()) << "decomposed " << op->getName().getStringRef()
                                << " into a row program";
      ImplicitLocOpBuilder b(op.getLoc(), op);
      rewriter.replaceOp(op, decompose(b, op));
    });
  }
};
} // namespace
