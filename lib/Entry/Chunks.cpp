#include "Chunks.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/TilingInterface.h"
#include "softmax/Dialect/Indexing.h"
#include "softmax/Dialect/Variation.h"
#include "softmax/Support/Int.h"

using namespace mlir;
using namespace mlir::softmax;

/// The most results of one dot that a chunk has, unless a single row has more.
constexpr int64_t kMostDots = 1 << 24;

RowsOp softmax::loopOverChunks(RowsOp op) {
  Variation variation(op);
  DimSet spanned(op.getDomainRank());
  for (DotOp dot : op.getOps<DotOp>())
    spanned |= variation.getDims(dot);
  Indexing indexing(op);
  // The longest, where a dynamic size counts as longer than any other.
  int cut = -1;
  auto getLength = [&](int dim) {
    return static_cast<uint64_t>(indexing.sizes[dim]);
  };
  DimSet candidates = spanned & op.getRowDims();
  for (int dim : candidates.set_bits())
    if (cut < 0 || getLength(dim) >= getLength(cut))
      cut = dim;
  auto tiling = dyn_cast<TilingInterface>(op.getOperation());
  if (cut < 0 || !tiling)
    return op;

  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<OpFoldResult> sizes, offsets(spanned.size(), b.getIndexAttr(0));
  for (unsigned dim = 0; dim < spanned.size(); ++dim)
    sizes.push_back(indexing.emitSize(b, dim));
  auto measure = [&](int dim) {
    return ShapedType::isStatic(indexing.sizes[dim])
               ? Int(indexing.sizes[dim])
               : Int(b, cast<Value>(sizes[dim]));
  };
  Int most = kMostDots, rows = measure(cut);
  for (int dim : spanned.reset(cut).set_bits())
    most = most / max(measure(dim), 1);
  most = max(most, 1);
  if ((rows <= most).isTrue())
    return op;

  // Slices would hide sizes that disagree.
  for (auto [operand, tensor] : llvm::enumerate(op.getOperands()))
    for (int dim = 0; dim < std::ssize(sizes); ++dim)
      if (std::optional<unsigned> own = op.getOperandDim(operand, dim))
        if (Bool agrees = measure(dim).equals(
                Int(b, b.createOrFold<tensor::DimOp>(tensor, *own)));
            !agrees.isTrue())
          cf::AssertOp::create(b, agrees.emit(b),
                               ("the size of dimension " + Twine(*own) +
                                " of operand " + Twine(operand) +
                                " of a row program disagrees with another's")
                                   .str());
  // All chunks are equal, so the last may overlap the one before.
  Int count = rows.ceilDiv(most), size = rows.ceilDiv(max(count, 1));
  Type index = b.getIndexType();
  sizes[cut] = getAsOpFoldResult(size.emit(b, index));
  auto loop = scf::ForOp::create(b, Int(0).emit(b, index), count.emit(b, index),
                                 Int(1).emit(b, index), op.getOutputs());
  b.setInsertionPointToStart(loop.getBody());
  offsets[cut] =
      min(Int(b, loop.getInductionVar()) * size, rows - size).emit(b, index);
  op.getOutputsMutable().assign(loop.getRegionIterArgs());
  auto part = cast<RowsOp>(
      tiling.getTiledImplementation(b, offsets, sizes)->tiledOps.front());
  SmallVector<Value> updated;
  for (auto [result, init] : llvm::zip(part.getResults(), part.getOutputs())) {
    auto slice = init.getDefiningOp<tensor::ExtractSliceOp>();
    updated.push_back(tensor::InsertSliceOp::create(
        b, result, slice.getSource(), slice.getMixedOffsets(),
        slice.getMixedSizes(), slice.getMixedStrides()));
  }
  scf::YieldOp::create(b, updated);
  op->replaceAllUsesWith(loop);
  op.erase();
  return part;
}
