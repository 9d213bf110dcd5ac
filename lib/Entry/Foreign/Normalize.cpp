// Leaves few kinds of foreign ops: structured ops, slices and reshapes.

#include "Foreign.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Shape/IR/Shape.h"
#include "mlir/Dialect/Tensor/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "softmax/Dialect/SoftmaxOps.h"
#include "softmax/Support/Int.h"

using namespace mlir;
using namespace mlir::softmax;

Value softmax::generate(
    ImplicitLocOpBuilder &b, RankedTensorType type, ValueRange dynamicSizes,
    function_ref<Value(ImplicitLocOpBuilder &, ValueRange)> element) {
  Value empty = tensor::EmptyOp::create(b, type, dynamicSizes);
  auto body = [&](OpBuilder &builder, Location loc, ValueRange) {
    ImplicitLocOpBuilder inner(loc, builder);
    Values position;
    for (int64_t dim = 0; dim < type.getRank(); ++dim)
      position.push_back(linalg::IndexOp::create(inner, dim));
    linalg::YieldOp::create(inner, element(inner, position));
  };
  SmallVector iterators(type.getRank(), utils::IteratorType::parallel);
  return linalg::GenericOp::create(b, type, ValueRange(), empty,
                                   b.getMultiDimIdentityMap(type.getRank()),
                                   iterators, body)
      .getResult(0);
}

static LogicalResult lowerGenerate(tensor::GenerateOp op,
                                   PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto element = [&](ImplicitLocOpBuilder &inner, ValueRange position) {
    Block &body = op.getBody().front();
    IRMapping mapping;
    mapping.map(body.getArguments(), position);
    for (Operation &each : body.without_terminator())
      inner.clone(each, mapping);
    return mapping.lookupOrDefault(body.getTerminator()->getOperand(0));
  };
  rewriter.replaceOp(
      op, generate(b, op.getType(), op.getDynamicExtents(), element));
  return success();
}

static LogicalResult lowerSplat(tensor::SplatOp op, PatternRewriter &rewriter) {
  Value empty = tensor::EmptyOp::create(rewriter, op.getLoc(), op.getType(),
                                        op.getDynamicSizes());
  rewriter.replaceOpWithNewOp<linalg::FillOp>(op, op.getInput(), empty);
  return success();
}

static LogicalResult lowerFromElements(tensor::FromElementsOp op,
                                       PatternRewriter &rewriter) {
  if (op.getElements().empty()) {
    rewriter.replaceOpWithNewOp<tensor::EmptyOp>(op, op.getType(),
                                                 ValueRange());
    return success();
  }
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto element = [&](ImplicitLocOpBuilder &inner, ValueRange position) {
    Int flat = 0;
    for (auto [index, size] : llvm::zip(position, op.getType().getShape()))
      flat = flat * size + Int(inner, index, 0, size - 1);
    Value chosen = op.getElements().front();
    for (auto [number, each] :
         llvm::drop_begin(llvm::enumerate(op.getElements())))
      chosen = arith::SelectOp::create(
          inner, flat.equals(static_cast<int64_t>(number)).emit(inner), each,
          chosen);
    return chosen;
  };
  rewriter.replaceOp(op, generate(b, op.getType(), {}, element));
  return success();
}

/// The position may depend on data, so this is not a slice.
static LogicalResult lowerInsert(tensor::InsertOp op,
                                 PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto element = [&](ImplicitLocOpBuilder &inner, ValueRange position) {
    Bool hit = true;
    for (auto [own, wanted] : llvm::zip(position, op.getIndices()))
      hit = hit & Int(inner, own).equals(Int(inner, wanted));
    for (auto [dim, wanted] : llvm::enumerate(op.getIndices())) {
      Value size = tensor::DimOp::create(inner, op.getDest(), dim);
      cf::AssertOp::create(
          inner,
          arith::CmpIOp::create(inner, arith::CmpIPredicate::ult, wanted, size),
          "tensor.insert: an index is out of bounds");
    }
    Value old = tensor::ExtractOp::create(inner, op.getDest(), position);
    return arith::SelectOp::create(inner, hit.emit(inner), op.getScalar(), old);
  };
  Values sizes = tensor::createDynamicDimValues(b, b.getLoc(), op.getDest());
  rewriter.replaceOp(op, generate(b, op.getType(), sizes, element));
  return success();
}

/// TOSA broadcasts a dynamic size with `if (size == 1) broadcast(x) else x`.
/// That is one copy, which chooses where it reads.
static LogicalResult lowerBroadcastGuard(scf::IfOp op,
                                         PatternRewriter &rewriter) {
  if (op.getNumResults() != 1 || !llvm::hasSingleElement(*op.elseBlock()))
    return failure();
  Value x = op.elseYield().getOperand(0), then = op.thenYield().getOperand(0);
  if (auto cast = then.getDefiningOp<tensor::CastOp>())
    then = cast.getSource();
  auto copy = then.getDefiningOp<linalg::GenericOp>();
  auto type = dyn_cast<RankedTensorType>(x.getType());
  if (!type || !copy || copy->getNumOperands() != 2 ||
      copy.getNumDpsInputs() != 1 || copy->getOperand(0) != x ||
      copy.getBody()->getTerminator()->getOperand(0) !=
          copy.getBody()->getArgument(0) ||
      !copy.getIndexingMapsArray()[1].isIdentity() ||
      !copy.getIndexingMapsArray()[0].isProjectedPermutation(true))
    return failure();
  auto isHarmless = [&](Operation &each) {
    return &each == copy || isa<arith::ConstantOp, scf::YieldOp, tensor::CastOp,
                                tensor::DimOp, tensor::EmptyOp>(each);
  };
  if (!llvm::all_of(*op.thenBlock(), isHarmless))
    return failure();

  for (Operation &each :
       llvm::make_early_inc_range(op.thenBlock()->without_terminator()))
    rewriter.moveOpBefore(&each, op);
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Values sizes;
  for (int64_t dim = 0; dim < type.getRank(); ++dim)
    if (type.isDynamicDim(dim))
      sizes.push_back(arith::SelectOp::create(
          b, op.getCondition(),
          tensor::DimOp::create(b, copy->getOperand(1), dim),
          tensor::DimOp::create(b, x, dim)));
  auto element = [&](ImplicitLocOpBuilder &inner, ValueRange position) {
    Values from;
    AffineMap map = copy.getIndexingMapsArray()[0];
    for (auto [expr, own] : llvm::zip(map.getResults(), position)) {
      auto dim = dyn_cast<AffineDimExpr>(expr);
      Value broadcast = dim ? position[dim.getPosition()]
                            : arith::ConstantIndexOp::create(inner, 0);
      from.push_back(
          arith::SelectOp::create(inner, op.getCondition(), broadcast, own));
    }
    return tensor::ExtractOp::create(inner, x, from);
  };
  rewriter.replaceOp(op, generate(b, type, sizes, element));
  return success();
}

/// To one dimension, and from there to the new ones.
static LogicalResult lowerReshape(tensor::ReshapeOp op,
                                  PatternRewriter &rewriter) {
  auto from = dyn_cast<RankedTensorType>(op.getSource().getType());
  auto to = dyn_cast<RankedTensorType>(op.getType());
  if (!from || !to || from.getRank() == 0 || to.getRank() == 0)
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto all = [](RankedTensorType type) {
    return SmallVector<ReassociationIndices>{
        llvm::to_vector<2>(llvm::seq(type.getRank()))};
  };
  SmallVector<OpFoldResult> sizes;
  for (int64_t dim = 0; dim < to.getRank(); ++dim) {
    if (!to.isDynamicDim(dim)) {
      sizes.push_back(b.getIndexAttr(to.getDimSize(dim)));
      continue;
    }
    Value size = tensor::ExtractOp::create(
        b, op.getShape(), Value(arith::ConstantIndexOp::create(b, dim)));
    sizes.push_back(
        getValueOrCreateCastToIndexLike(b, b.getLoc(), b.getIndexType(), size));
  }
  Value flat = tensor::CollapseShapeOp::create(b, op.getSource(), all(from));
  flat = b.createOrFold<tensor::CastOp>(
      to.clone(
          {to.hasStaticShape() ? to.getNumElements() : ShapedType::kDynamic}),
      flat);
  rewriter.replaceOpWithNewOp<tensor::ExpandShapeOp>(op, to, flat, all(to),
                                                     sizes);
  return success();
}

static LogicalResult lowerShapeOf(shape::ShapeOfOp op,
                                  PatternRewriter &rewriter) {
  auto source = dyn_cast<RankedTensorType>(op.getArg().getType());
  if (!source || !isa<RankedTensorType>(op.getType()))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Values sizes;
  for (int64_t dim = 0; dim < source.getRank(); ++dim)
    sizes.push_back(tensor::DimOp::create(b, op.getArg(), dim));
  Value shape = tensor::FromElementsOp::create(
      b, RankedTensorType::get(source.getRank(), b.getIndexType()), sizes);
  rewriter.replaceOpWithNewOp<tensor::CastOp>(op, op.getType(), shape);
  return success();
}

/// A resource that is missing, or of another size, is left to be refused.
static void inlineResource(arith::ConstantOp op) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue());
  if (!resource || !resource.getElementType().isIntOrFloat())
    return;
  ShapedType type = resource.getType();
  ArrayRef<char> bytes = resource.getData();
  int64_t width = llvm::divideCeil(type.getElementTypeBitWidth(), 8);
  if (std::ssize(bytes) != type.getNumElements() * width)
    return;
  if (type.getElementType().isInteger(1))
    op.setValueAttr(
        DenseElementsAttr::get(type, llvm::to_vector_of<bool>(bytes)));
  else
    op.setValueAttr(DenseElementsAttr::getFromRawBuffer(type, bytes));
}

/// A constant would be written out in full for each kernel that reads it.
static void fillLargeSplat(arith::ConstantOp op) {
  constexpr int64_t kMaxEmbedded = 256;
  auto splat = dyn_cast<SplatElementsAttr>(op.getValue());
  auto type = dyn_cast<RankedTensorType>(op.getType());
  auto isForeign = [](OpOperand &use) { return !isa<RowsOp>(use.getOwner()); };
  if (!splat || !type || !type.getElementType().isIntOrIndexOrFloat() ||
      splat.size() <= kMaxEmbedded || llvm::none_of(op->getUses(), isForeign))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value element = arith::ConstantOp::create(
      b, cast<TypedAttr>(splat.getSplatValue<Attribute>()));
  Value empty = tensor::EmptyOp::create(b, type, ValueRange());
  op.getResult().replaceUsesWithIf(
      linalg::FillOp::create(b, element, empty).getResult(0), isForeign);
}

LogicalResult softmax::normalizeForeignOps(func::FuncOp func) {
  MLIRContext *context = func.getContext();
  func.walk(inlineResource);
  GreedyRewriteConfig config;
  config.setUseTopDownTraversal().setMaxIterations(
      GreedyRewriteConfig::kNoLimit);

  // First, while tensors that only carry sizes or one scalar can still fold.
  RewritePatternSet scalars(context);
  scalars.add(lowerShapeOf).add(lowerReshape).add(lowerBroadcastGuard);
  tensor::ExtractOp::getCanonicalizationPatterns(scalars, context);
  tensor::FromElementsOp::getCanonicalizationPatterns(scalars, context);
  if (failed(applyPatternsGreedily(func, std::move(scalars), config)))
    return failure();

  lowerLateSlices(func);

  RewritePatternSet elements(context);
  elements.add(lowerGenerate).add(lowerSplat).add(lowerFromElements);
  elements.add(lowerInsert);
  addMathShorthands(elements);
  linalg::populateElementwiseToLinalgConversionPatterns(elements);
  linalg::populateDecomposePadPatterns(elements);
  tensor::populateDecomposeTensorConcatPatterns(elements);
  if (failed(applyPatternsGreedily(func, std::move(elements), config)))
    return failure();
  func.walk(fillLargeSplat);
  return success();
}
