#include "softmax/Dialect/Contraction.h"

using namespace mlir;
using namespace mlir::softmax;

SmallVector<unsigned> Contraction::findValues(RowsOp op) {
  return llvm::filter_to_vector(
      llvm::seq<unsigned>(op.getInputs().size()), [&](unsigned input) {
        DimSet span = op.getSpan(input);
        return span.test(op.getAxes()[0]) && span.test(op.getSide()[1]);
      });
}

Contraction::Contraction(RowsOp op)
    : dot(*op.getOps<DotOp>().begin()),
      query(cast<BlockArgument>(dot.getQuery()).getArgNumber()),
      key(cast<BlockArgument>(dot.getKey()).getArgNumber()),
      value(findValues(op).front()), keyDim(op.getAxes()[0]),
      depthDim(op.getSide()[0]), featureDim(op.getSide()[1]),
      depth(op.getStaticDomain()[depthDim]),
      features(op.getStaticDomain()[featureDim]),
      queryDims(op.getRowDims() & ~(op.getSpan(key) | op.getSpan(value))) {}
