// From a function on tensors to one on the caller's memrefs, and its sizes.

#include "Entry.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "softmax/Conversion/HostFunction.h"

using namespace mlir;
using namespace mlir::softmax;

LogicalResult softmax::simplifySizes(func::FuncOp func) {
  MLIRContext *context = func.getContext();
  RewritePatternSet patterns(context);
  tensor::DimOp::getCanonicalizationPatterns(patterns, context);
  bufferization::ToTensorOp::getCanonicalizationPatterns(patterns, context);
  bufferization::ToBufferOp::getCanonicalizationPatterns(patterns, context);
  memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
  GreedyRewriteConfig config;
  config.setUseTopDownTraversal().setMaxIterations(
      GreedyRewriteConfig::kNoLimit);
  return applyPatternsGreedily(func, std::move(patterns), config);
}

static MemRefType getStridedType(Type type) {
  return cast<MemRefType>(bufferization::getMemRefTypeWithFullyDynamicLayout(
      cast<TensorType>(type)));
}

static Value viewAsTensor(ImplicitLocOpBuilder &b, Value buffer, Type type,
                          bool writable) {
  return bufferization::ToTensorOp::create(b, type, buffer, /*restrict=*/true,
                                           writable);
}

static void takeMemRefs(func::FuncOp func) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(func.getLoc(), &func.front());
  for (BlockArgument argument : func.getArguments()) {
    Type type = argument.getType();
    argument.setType(getStridedType(type));
    Value tensor = viewAsTensor(b, argument, type, /*writable=*/false);
    argument.replaceAllUsesExcept(tensor, tensor.getDefiningOp());
  }
}

/// Makes the function's type agree with its block.
static void retype(func::FuncOp func) {
  Block &block = func.front();
  func.setType(FunctionType::get(func.getContext(), block.getArgumentTypes(),
                                 block.getTerminator()->getOperandTypes()));
  func.removeArgAttrsAttr();
  func.removeResAttrsAttr();
}

static void expectSize(ImplicitLocOpBuilder &b, Value tensor, unsigned dim,
                       Value expected) {
  Value found = b.createOrFold<tensor::DimOp>(tensor, dim);
  ExpectSizeOp::create(b, found, expected, /*input=*/-1, dim);
}

/// The verifier compares static sizes; this does so for all others.
static void expectOneDomain(RowsOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  for (auto [dim, known] : llvm::enumerate(op.getStaticDomain())) {
    Value size;
    if (ShapedType::isStatic(known))
      size = arith::ConstantIndexOp::create(b, known);
    for (auto [operand, tensor] : llvm::enumerate(op.getOperands())) {
      std::optional<unsigned> own = op.getOperandDim(operand, dim);
      if (own && size)
        expectSize(b, tensor, *own, size);
      else if (own)
        size = tensor::DimOp::create(b, tensor, *own);
    }
  }
}

/// (D3), for a width that is not static.
static void expectRankable(LargestOp op) {
  auto rows = cast<RowsOp>(op->getParentOp());
  ImplicitLocOpBuilder b(op.getLoc(), rows);
  Value width = arith::ConstantIndexOp::create(b, 1);
  for (int64_t axis : rows.getAxes()) {
    auto [operand, dim] = rows.findOperandDim(axis);
    width = b.createOrFold<arith::MulIOp>(
        width, tensor::DimOp::create(b, rows.getOperand(operand), dim));
  }
  // A position that is narrowed to 32 bits must not turn negative.
  bool isNarrowed =
      llvm::any_of(op.getPosition().getUsers(), [](Operation *user) {
        return isa<arith::IndexCastOp>(user) &&
               user->getResult(0).getType().isInteger(32);
      });
  ExpectWidthOp::create(b, width, rows.getSideSize(),
                        kMaxRankedWidth / (isNarrowed ? 2 : 1));
}

static void expectCastable(tensor::CastOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  for (auto [dim, size] : llvm::enumerate(op.getType().getShape()))
    if (ShapedType::isStatic(size))
      expectSize(b, op.getSource(), dim,
                 arith::ConstantIndexOp::create(b, size));
}

static void expectExpandable(tensor::ExpandShapeOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<OpFoldResult> sizes = op.getMixedOutputShape();
  for (auto [dim, group] : llvm::enumerate(op.getReassociationIndices())) {
    Value product = arith::ConstantIndexOp::create(b, 1);
    for (int64_t part : group)
      product = arith::MulIOp::create(
          b, product,
          getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes[part]));
    expectSize(b, op.getSrc(), dim, product);
  }
}

/// Drops checks that cannot fail, and names the input that each other tests.
static void attributeChecks(func::FuncOp func) {
  for (auto check : llvm::make_early_inc_range(func.getOps<ExpectSizeOp>())) {
    if (check.getFound() == check.getExpected()) {
      check.erase();
      continue;
    }
    auto size = check.getFound().getDefiningOp<memref::DimOp>();
    auto input = size ? dyn_cast<BlockArgument>(size.getSource()) : nullptr;
    std::optional<int64_t> dim = size ? size.getConstantIndex() : std::nullopt;
    if (input && dim) {
      check.setInput(input.getArgNumber());
      check.setDim(*dim);
    }
  }
}

/// A copy of `func` that returns its results' sizes needs none of its work.
static LogicalResult addSizesFunction(func::FuncOp func) {
  ImplicitLocOpBuilder b(func.getLoc(), func.getContext());
  b.setInsertionPointAfter(func);
  auto sizes = cast<func::FuncOp>(b.clone(*func));
  sizes.setName((func.getName() + kSizesSuffix).str());
  sizes.setPrivate();
  func->setAttr(kSizesAttr, SymbolRefAttr::get(sizes));
  llvm::for_each(sizes.getOps<RowsOp>(), expectOneDomain);
  sizes.walk(expectRankable);
  llvm::for_each(sizes.getOps<tensor::CastOp>(), expectCastable);
  llvm::for_each(sizes.getOps<tensor::ExpandShapeOp>(), expectExpandable);

  Operation *terminator = sizes.front().getTerminator();
  b.setInsertionPoint(terminator);
  SmallVector<Value> dims;
  for (Value result : terminator->getOperands())
    for (int64_t dim = 0; dim < cast<ShapedType>(result.getType()).getRank();
         ++dim)
      dims.push_back(tensor::DimOp::create(b, result, dim));
  terminator->setOperands(dims);
  retype(sizes);
  if (failed(simplifySizes(sizes)))
    return failure();

  IRRewriter rewriter(func.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, sizes);
  attributeChecks(sizes);
  for (Operation &op : sizes.getOps())
    if (llvm::any_of(op.getOperandTypes(), llvm::IsaPred<TensorType>))
      return emitError(op.getLoc())
             << "cannot compile a size that does not follow from the inputs' "
                "sizes";
  return success();
}

/// Gives each result an argument. A row program writes straight into it.
static void passOutputs(func::FuncOp func) {
  Operation *terminator = func.front().getTerminator();
  ImplicitLocOpBuilder b(terminator->getLoc(), terminator);
  DenseSet<Value> placed;
  for (Value result : terminator->getOperands()) {
    Value output =
        func.front().addArgument(getStridedType(result.getType()), b.getLoc());
    while (auto cast = result.getDefiningOp<tensor::CastOp>())
      result = cast.getSource();
    auto rows = result.getDefiningOp<RowsOp>();
    b.setInsertionPoint(rows ? rows : terminator);
    output = b.createOrFold<memref::CastOp>(getStridedType(result.getType()),
                                            output);
    if (rows && placed.insert(result).second)
      rows.getTiedOpOperand(cast<OpResult>(result))
          ->set(viewAsTensor(b, output, result.getType(), /*writable=*/true));
    b.setInsertionPoint(terminator);
    bufferization::MaterializeInDestinationOp::create(
        b, Type(), result, output, /*restrict=*/false, /*writable=*/true);
  }
  terminator->setOperands({});
  retype(func);
}

/// A copy is a row program too, with rows of one element.
static LogicalResult emitCopy(OpBuilder &builder, Location loc, Value from,
                              Value to) {
  if (from == to)
    return success();
  AffineMap identity =
      builder.getMultiDimIdentityMap(cast<MemRefType>(to.getType()).getRank());
  auto rows = RowsOp::create(builder, loc, from, to, ArrayRef<int64_t>(),
                             ArrayRef<AffineMap>{identity, identity});
  OpBuilder body = OpBuilder::atBlockBegin(rows.getBody());
  YieldOp::create(body, loc, rows.getBody()->getArgument(0));
  return success();
}

LogicalResult softmax::bufferizeEntry(func::FuncOp func) {
  FunctionType signature = func.getFunctionType();
  takeMemRefs(func);
  retype(func);
  if (failed(addSizesFunction(func)) || failed(simplifySizes(func)))
    return failure();
  passOutputs(func);
  func->setAttr(kSignatureAttr, TypeAttr::get(signature));

  bufferization::OneShotBufferizationOptions options;
  options.memCpyFn = emitCopy;
  bufferization::BufferizationState state;
  if (failed(bufferization::runOneShotBufferize(func, options, state)))
    return failure();
  return simplifySizes(func);
}
