// Upstream's loops for a structured op, in the order and form that we run them.

#include "../../Codegen/IndexChecks.h"
#include "Foreign.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/Utils/Utils.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"
#include "softmax/Support/Float.h"
#include "softmax/Support/Int.h"

using namespace mlir;
using namespace mlir::softmax;

/// The loops of which no two iterations write the same element.
static SmallVector<unsigned> findParallelLoops(linalg::LinalgOp op) {
  SmallVector<unsigned> loops;
  op.getParallelDims(loops);
  for (OpOperand &output : op.getDpsInitsMutable()) {
    AffineMap map = op.getMatchingIndexingMap(&output);
    llvm::erase_if(loops, [&](unsigned loop) {
      return !map.getResultPosition(getAffineDimExpr(loop, op.getContext()));
    });
  }
  return loops;
}

Values softmax::emitParallelSizes(ImplicitLocOpBuilder &b, Operation *op) {
  auto structured = cast<linalg::LinalgOp>(op);
  SmallVector<Range, 4> ranges = structured.createLoopRanges(b, b.getLoc());
  return llvm::map_to_vector(findParallelLoops(structured), [&](unsigned loop) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), ranges[loop].size);
  });
}

/// An index that the body computes may come from data, and so be anything.
static void guard(memref::LoadOp load) {
  if (load.getIndices().empty())
    return;
  ImplicitLocOpBuilder b(load.getLoc(), load);
  Value first = arith::ConstantIndexOp::create(b, 0);
  Bool inside = true;
  SmallVector<IndexTest> tests;
  for (auto [dim, index] : llvm::enumerate(load.getIndices())) {
    Value size = b.createOrFold<memref::DimOp>(load.getMemRef(), dim);
    Value fails =
        arith::CmpIOp::create(b, arith::CmpIPredicate::uge, index, size);
    inside = inside & !Bool(b, fails);
    tests.push_back({fails, {index, first, size}});
  }
  emitIndexFailure(b, "tensor.extract: index out of range", tests);
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(load.getType()));
  auto read = [&]() -> Values { return {b.clone(*load)->getResult(0)}; };
  load.replaceAllUsesWith(emitIfElse(b, inside, read, zero).front());
  load.erase();
}

/// Carries the element that `store` updates through `nest` as a value. A plain
/// sum is carried in a wider type, so that its error does not grow with its
/// length.
static void carry(RewriterBase &rewriter, SmallVector<scf::ForOp> &nest,
                  memref::StoreOp store) {
  auto loads = store->getBlock()->getOps<memref::LoadOp>();
  auto found = llvm::find_if(loads, [&](memref::LoadOp load) {
    return load.getMemRef() == store.getMemRef();
  });
  if (found == loads.end() ||
      !llvm::all_of(store.getIndices(), [&](Value index) {
        return nest.front().isDefinedOutsideOfLoop(index);
      }))
    return;
  memref::LoadOp load = *found;
  Type type = load.getType(), wide = type;
  auto sum = store.getValue().getDefiningOp<arith::AddFOp>();
  if (sum && sum->hasOneUse() && load->hasOneUse() &&
      *load->user_begin() == sum)
    wide = type.getIntOrFloatBitWidth() < 32 ? rewriter.getF32Type()
                                             : rewriter.getF64Type();

  ImplicitLocOpBuilder b(store.getLoc(), nest.front());
  FloatBuilder f(b);
  Value first =
      memref::LoadOp::create(b, store.getMemRef(), store.getIndices());
  if (wide != type)
    first = f.convert(first, wide);
  auto step = [&](OpBuilder &, Location, ArrayRef<BlockArgument> carried) {
    if (wide == type) {
      load.replaceAllUsesWith(Value(carried.back()));
      return Values{store.getValue()};
    }
    b.setInsertionPoint(sum);
    Value term = sum.getLhs() == load ? sum.getRhs() : sum.getLhs();
    return Values{f.add(carried.back(), f.convert(term, wide))};
  };
  nest = replaceLoopNestWithNewYields(rewriter, nest, first, step,
                                      /*replaceIterOperandsUsesInLoop=*/false);

  b.setInsertionPointAfter(nest.front());
  Value last = nest.front().getResults().back();
  memref::StoreOp::create(b, wide == type ? last : f.convert(last, type),
                          store.getMemRef(), store.getIndices());
  store.erase();
  if (wide != type)
    sum.erase();
  load.erase();
}

FailureOr<SmallVector<scf::ForOp>> softmax::lowerToLoops(Operation *op) {
  IRRewriter rewriter(op);
  Location loc = op->getLoc();
  auto structured = cast<linalg::LinalgOp>(op);
  op->walk(guard);

  SmallVector<unsigned> order = findParallelLoops(structured);
  size_t parallel = order.size();
  for (unsigned loop = 0; loop < structured.getNumLoops(); ++loop)
    if (!llvm::is_contained(order, loop))
      order.push_back(loop);
  if (!llvm::is_sorted(order)) {
    FailureOr<linalg::GenericOp> generic = dyn_cast<linalg::GenericOp>(op);
    if (!isa<linalg::GenericOp>(op))
      generic = linalg::generalizeNamedOp(rewriter, structured);
    if (failed(generic) ||
        failed(linalg::interchangeGenericOp(rewriter, *generic, order)))
      return emitError(loc) << "cannot reorder the loops of this op";
    structured = *generic;
  }

  rewriter.setInsertionPoint(structured);
  FailureOr<linalg::LinalgLoops> loops =
      linalg::linalgOpToLoops(rewriter, structured);
  if (failed(loops) || loops->size() != order.size())
    return emitError(loc) << "cannot lower this op to loops";
  structured.erase();

  SmallVector<scf::ForOp> outer, inner;
  for (Operation *loop : *loops)
    (outer.size() < parallel ? outer : inner).push_back(cast<scf::ForOp>(loop));
  if (inner.empty())
    return outer;
  for (scf::ForOp loop : llvm::reverse(inner))
    moveLoopInvariantCode(loop);
  for (auto store : llvm::to_vector(inner.back().getOps<memref::StoreOp>()))
    carry(rewriter, inner, store);
  return outer;
}
