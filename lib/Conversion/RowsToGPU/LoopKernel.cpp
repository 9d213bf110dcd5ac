#include "LoopKernel.h"

#include "../../Entry/Foreign/Foreign.h"
#include "Hardware.h"
#include "Launch.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"
#include "softmax/Dialect/Schedule.h"

using namespace mlir;
using namespace mlir::softmax;

constexpr int64_t kMaxThreads = 256;

static Int toInt(ImplicitLocOpBuilder &b, OpFoldResult number,
                 int64_t least = Int::kMin) {
  std::optional<int64_t> known = getConstantIntValue(number);
  return known ? Int(*known) : Int(b, cast<Value>(number), least);
}

namespace {

/// Rewrites a kernel's uses of the host's memrefs as uses of pointers, sizes
/// and strides, which can be arguments.
class Accesses {
public:
  /// Host code goes before `anchor`.
  Accesses(gpu::GPUFuncOp kernel, Operation *anchor)
      : b(kernel.getLoc(), kernel.getContext()), hardware(b, kernel),
        kernel(kernel), anchor(anchor) {}

  void rewrite(Operation *op);

private:
  struct Layout {
    Value base;
    Int offset;
    SmallVector<Int> strides;
  };
  const Layout &describe(Value memref);
  Value locate(Value memref, ValueRange indices);
  Type getStoredType(Value memref);

  ImplicitLocOpBuilder b;
  Hardware hardware;
  gpu::GPUFuncOp kernel;
  Operation *anchor;
  DenseMap<Value, Layout> layouts;
};

} // namespace

Type Accesses::getStoredType(Value memref) {
  Type element = cast<MemRefType>(memref.getType()).getElementType();
  return element.isIndex() ? b.getI64Type() : element;
}

const Accesses::Layout &Accesses::describe(Value memref) {
  Layout &layout = layouts[memref];
  if (layout.base)
    return layout;
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(anchor);
  auto metadata = memref::ExtractStridedMetadataOp::create(b, memref);
  layout.offset = toInt(b, metadata.getConstifiedMixedOffset());
  for (OpFoldResult stride : metadata.getConstifiedMixedStrides())
    layout.strides.push_back(toInt(b, stride));
  if (DenseElementsAttr constant = findConstant(memref)) {
    b.setInsertionPointToStart(&kernel.front());
    layout.base = hardware.embedConstant(constant);
  } else {
    layout.base = Hardware::getGlobalPointer(
        b, Int(b, memref::ExtractAlignedPointerAsIndexOp::create(b, memref)));
  }
  return layout;
}

Value Accesses::locate(Value memref, ValueRange indices) {
  const Layout &layout = describe(memref);
  Int offset = layout.offset;
  for (auto [index, stride] : llvm::zip(indices, layout.strides))
    offset = offset + toInt(b, index) * stride;
  return hardware.advance(layout.base, getStoredType(memref), offset);
}

void Accesses::rewrite(Operation *op) {
  b.setLoc(op->getLoc());
  b.setInsertionPoint(op);
  if (auto load = dyn_cast<memref::LoadOp>(op)) {
    Value value = hardware.load(locate(load.getMemRef(), load.getIndices()),
                                getStoredType(load.getMemRef()));
    if (load.getType().isIndex())
      value = arith::IndexCastOp::create(b, load.getType(), value);
    load.replaceAllUsesWith(value);
    load.erase();
  } else if (auto store = dyn_cast<memref::StoreOp>(op)) {
    Value value = store.getValue();
    if (value.getType().isIndex())
      value = arith::IndexCastOp::create(b, b.getI64Type(), value);
    hardware.store(locate(store.getMemRef(), store.getIndices()), value);
    store.erase();
  } else if (auto size = dyn_cast<memref::DimOp>(op)) {
    // Size resolution has left only those of a constant dimension.
    b.setInsertionPoint(anchor);
    size.replaceAllUsesWith(b.createOrFold<memref::DimOp>(
        size.getSource(), *size.getConstantIndex()));
    size.erase();
  }
}

/// Runs the body of each loop once, at the position that `point` numbers.
static void pinLoops(ImplicitLocOpBuilder &b, ArrayRef<scf::ForOp> loops,
                     ArrayRef<Int> sizes, Int point) {
  IRRewriter rewriter(b.getContext());
  for (size_t dim : llvm::reverse(llvm::seq(loops.size()))) {
    Int size = sizes[dim].assume(1, Int::kMax);
    Value index = (dim == 0 ? point : point % size).emit(b, b.getIndexType());
    if (dim > 0)
      point = point / size;
    scf::ForOp loop = loops[dim];
    loop.getBody()->getTerminator()->erase();
    rewriter.inlineBlockBefore(loop.getBody(), loop, index);
    loop.erase();
  }
}

static void copyConstantsInto(gpu::GPUFuncOp kernel) {
  SetVector<Value> outside;
  getUsedValuesDefinedAbove(kernel.getBody(), outside);
  OpBuilder builder = OpBuilder::atBlockBegin(&kernel.front());
  for (Value value : outside) {
    auto constant = value.getDefiningOp<arith::ConstantOp>();
    if (!constant)
      continue;
    // The uses of a host constant may be many more than this kernel's ops.
    Value copy = builder.clone(*constant)->getResult(0);
    kernel.walk([&](Operation *op) { op->replaceUsesOfWith(value, copy); });
  }
}

LogicalResult softmax::emitLoopKernel(Operation *op, SymbolTable &kernels,
                                      int64_t maxGrid) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Operation *anchor = op->getNextNode();
  SmallVector<Int> sizes;
  Int points = 1;
  for (Value size : emitParallelSizes(b, op)) {
    sizes.push_back(toInt(b, size, 0));
    points = points * sizes.back();
  }
  if (points.is(0)) {
    op->erase();
    return success();
  }
  int64_t threads = static_cast<int64_t>(
      llvm::alignTo(std::min(points.getHigh(), kMaxThreads), kWarpSize));
  Int blocks = min(points.ceilDiv(threads), maxGrid);

  // Where the grid is too small, a thread takes several points.
  gpu::GPUFuncOp kernel = addKernel(kernels, op, "_loops", threads);
  b.setInsertionPointToStart(&kernel.front());
  b.setInsertionPoint(gpu::ReturnOp::create(b));
  Int block(b, gpu::BlockIdOp::create(b, gpu::Dimension::x), 0,
            blocks.getHigh() - 1);
  Int thread(b, gpu::ThreadIdOp::create(b, gpu::Dimension::x), 0, threads - 1);
  Int first = block * threads + thread;
  Int step = blocks * threads;
  Value begin = first.emit(b), end = points.emit(b);
  auto loop = scf::ForOp::create(b, begin, end, step.emit(b));
  op->moveBefore(loop.getBody()->getTerminator());
  FailureOr<SmallVector<scf::ForOp>> parallel = lowerToLoops(op);
  if (failed(parallel))
    return failure();
  b.setInsertionPointToStart(loop.getBody());
  pinLoops(b, *parallel, sizes,
           Int(b, loop.getInductionVar(), 0, points.getHigh() - 1));

  Accesses accesses(kernel, anchor);
  loop.walk([&](Operation *each) { accesses.rewrite(each); });
  copyConstantsInto(kernel);

  b.setInsertionPoint(anchor);
  emitIf(b, 0 < points, [&] {
    Value one = Int(1).emit(b);
    gpu::KernelDim3 grid{blocks.emit(b), one, one};
    gpu::KernelDim3 group{Int(threads).emit(b), one, one};
    gpu::LaunchFuncOp::create(b, kernel, grid, group, /*shared=*/nullptr,
                              captureHostValues(kernel));
  });
  return success();
}
