// Computes the size of every tensor from those of the inputs.

#include "Entry.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "softmax/Analysis/ControlFlow.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

/// Upstream's patterns follow each `tensor.dim` back to the inputs, which takes
/// quadratic time on a chain. This goes forward once, and remembers.
class SizeResolver {
public:
  void visit(Operation *op);

  /// The `tensor.dim` ops that have been replaced.
  SmallVector<Operation *> dead;

private:
  using Sizes = SmallVector<OpFoldResult>;
  void resolve(tensor::DimOp op);
  Sizes findSizes(OpResult result);
  Sizes lookUp(OpBuilder &builder, Value tensor);

  DenseMap<Value, Sizes> known;
  DenseMap<Value, Value> replaced;
};

} // namespace

void SizeResolver::resolve(tensor::DimOp op) {
  std::optional<int64_t> dim = op.getConstantIndex();
  auto found = known.find(op.getSource());
  if (!dim || found == known.end() || *dim < 0 ||
      *dim >= std::ssize(found->second) ||
      found->second[*dim] == OpFoldResult(op.getResult()))
    return;
  OpBuilder builder(op);
  Value size = getValueOrCreateConstantIndexOp(builder, op.getLoc(),
                                               found->second[*dim]);
  op.replaceAllUsesWith(size);
  replaced[op] = size;
  dead.push_back(op);
}

SizeResolver::Sizes SizeResolver::lookUp(OpBuilder &builder, Value tensor) {
  auto found = known.find(tensor);
  return found != known.end()
             ? found->second
             : tensor::getMixedSizes(builder, tensor.getLoc(), tensor);
}

SizeResolver::Sizes SizeResolver::findSizes(OpResult result) {
  Operation *op = result.getOwner();
  OpBuilder builder(op);
  if (auto writer = dyn_cast<DestinationStyleOpInterface>(op))
    return lookUp(builder, writer.getTiedOpOperand(result)->get());
  if (auto cast = dyn_cast<tensor::CastOp>(op))
    return lookUp(builder, cast.getSource());
  if (auto whole = dyn_cast<bufferization::ToTensorOp>(op))
    if (auto state = whole.getBuffer().getDefiningOp<memref::AllocOp>())
      return state.getMixedSizes();

  Operation *before = op->getPrevNode();
  ReifiedRankedShapedTypeDims shapes;
  if (failed(reifyResultShapes(builder, op, shapes))) {
    builder.setInsertionPointAfter(op);
    return tensor::getMixedSizes(builder, op->getLoc(), result);
  }
  for (Operation *added = op->getPrevNode(); added != before;
       added = added->getPrevNode())
    if (auto dim = dyn_cast<tensor::DimOp>(added))
      resolve(dim);
  Sizes sizes = shapes[result.getResultNumber()];
  for (OpFoldResult &size : sizes)
    if (Value other = replaced.lookup(dyn_cast<Value>(size)))
      size = other;
  return sizes;
}

void SizeResolver::visit(Operation *op) {
  if (!controlsTensors(op))
    op->walk([&](tensor::DimOp dim) { resolve(dim); });
  for (OpResult result : op->getResults()) {
    auto type = dyn_cast<RankedTensorType>(result.getType());
    if (!type)
      continue;
    Sizes sizes =
        type.hasStaticShape() ? Sizes(type.getRank()) : findSizes(result);
    for (auto [size, fixed] : llvm::zip(sizes, type.getShape()))
      if (ShapedType::isStatic(fixed))
        size = getAsIndexOpFoldResult(op->getContext(), fixed);
    known[result] = std::move(sizes);
  }
}

void softmax::resolveSizes(func::FuncOp func) {
  SizeResolver resolver;
  forEachStep(func.front(), [&](Operation *op) { resolver.visit(op); });
  for (Operation *op : resolver.dead)
    op->erase();
}

/// Without this, the workspace's size would depend on a buffer in it.
static LogicalResult multiplyCollapsedSizes(memref::DimOp op,
                                            PatternRewriter &rewriter) {
  auto collapse = op.getSource().getDefiningOp<memref::CollapseShapeOp>();
  std::optional<int64_t> dim = op.getConstantIndex();
  if (!collapse || !dim)
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value product = arith::ConstantIndexOp::create(b, 1);
  SmallVector<ReassociationIndices, 4> groups =
      collapse.getReassociationIndices();
  for (int64_t part : groups[*dim])
    product = arith::MulIOp::create(
        b, product, memref::DimOp::create(b, collapse.getSrc(), part));
  rewriter.replaceOp(op, product);
  return success();
}

LogicalResult softmax::simplifySizes(func::FuncOp func) {
  resolveSizes(func);
  MLIRContext *context = func.getContext();
  RewritePatternSet patterns(context);
  patterns.add(multiplyCollapsedSizes);
  tensor::DimOp::getCanonicalizationPatterns(patterns, context);
  bufferization::ToTensorOp::getCanonicalizationPatterns(patterns, context);
  bufferization::ToBufferOp::getCanonicalizationPatterns(patterns, context);
  memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
  GreedyRewriteConfig config;
  config.setUseTopDownTraversal().setMaxIterations(
      GreedyRewriteConfig::kNoLimit);
  if (failed(applyPatternsGreedily(func, std::move(patterns), config)))
    return failure();
  IRRewriter rewriter(context);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, func);
  return success();
}
