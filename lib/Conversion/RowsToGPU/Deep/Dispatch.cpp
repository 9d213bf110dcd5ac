// Chooses the kernels for a deep program, by its types and at run time by its
// layouts.

#include "Kernels.h"

#include "Epilogue.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::softmax;

/// The best first. The last takes any layout.
static SmallVector<TileSchedule> listSchedules(const Deep &deep,
                                               const Arch &arch) {
  DotOp dot = deep.dot;
  Type element = dot.getQuery().getType();
  bool isNarrow = element == dot.getKey().getType() && dot.getType().isF32() &&
                  element.getIntOrFloatBitWidth() == 16;
  TileSchedule general = isNarrow ? TileSchedule{Engine::Mma, 128, 64, 4, 3}
                                  : TileSchedule{Engine::Fma, 64, 64, 8, 2};
  SmallVector<TileSchedule> schedules{general, general};
  schedules.back().aligned = false;
  if (isNarrow && arch.hasWarpgroups)
    schedules.front() = {Engine::Wgmma, 128, 192, 8, 4};
  return schedules;
}

static SmallVector<Box> listBoxes(const DeepLayout &layout) {
  const Deep &deep = layout.deep;
  SmallVector<Box> boxes;
  if (layout.tiles.engine != Engine::Wgmma)
    return boxes;
  for (const Deep::Factor &factor : {deep.lines, deep.columns}) {
    int64_t pieces = factor.dim == deep.lines.dim ? 1 : DeepLayout::kPieces;
    boxes.push_back(factor.isTransposed
                        ? Box(layout.problem, factor.input, factor.dim,
                              deep.depthDim, {}, layout.stride / pieces)
                        : Box(layout.problem, factor.input, deep.depthDim,
                              factor.dim, {}, layout.getRows(factor) / pieces));
  }
  return boxes;
}

static void launch(ImplicitLocOpBuilder &b, const Destination &destination,
                   const DeepLayout &layout, gpu::GPUFuncOp kernel,
                   const Int &blocks, int64_t threads, int64_t sharedBytes,
                   function_ref<void(TileContext &)> body,
                   const Int &cluster = 1) {
  launchFlat(
      b, kernel, blocks, threads, sharedBytes,
      [&] {
        TileContext context(b, kernel, layout.problem, layout.tiles, threads,
                            cluster);
        if (destination.arch.hasClusters)
          context.hardware.awaitPredecessor();
        body(context);
      },
      cluster);
}

static void launchJobs(ImplicitLocOpBuilder &b, const Destination &destination,
                       const DeepLayout &layout) {
  const TileSchedule &tiles = layout.tiles;
  int64_t threads = tiles.countThreads();
  SmallVector<Box> boxes = listBoxes(layout);
  for (Box &box : boxes)
    box.emitMap(b);
  gpu::GPUFuncOp kernel =
      addKernel(destination.kernels, layout.problem.op,
                ("_deep_" + stringifyEngine(tiles.engine)).str(), threads);
  // Without this, ptxas saves registers for blocks that could not fit anyway.
  kernel->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                  b.getI32IntegerAttr(1));
  int64_t sharedBytes =
      tiles.stages * (layout.countStageBytes() + Channel::kStageBytes);
  if (boxes.empty()) {
    launch(
        b, destination, layout, kernel, layout.jobs, threads, sharedBytes,
        [&](TileContext &context) { emitMultistageKernel(context, layout); });
    return;
  }
  Int resident = max(countResidentBlocks(b, kernel, threads, layout.cluster) /
                         layout.cluster,
                     1);
  Int clusters =
      min(layout.jobs, resident).assume(1, INT32_MAX / DeepLayout::kPieces);
  Int size = layout.countBatch(clusters);
  emitFor(b, 0, layout.jobs, size, [&](const Int &first) {
    Batch batch{first, min(first + size, layout.jobs), clusters};
    launch(
        b, destination, layout, kernel, clusters * layout.cluster, threads,
        sharedBytes,
        [&](TileContext &context) {
          emitWarpgroupKernel(context, layout, boxes, batch);
        },
        layout.cluster);
  });
}

static void launchMerge(ImplicitLocOpBuilder &b, const Destination &destination,
                        const DeepLayout &layout) {
  constexpr int64_t kWarps = 8, kThreads = kWarps * kWarpSize;
  Int blocks = layout.lines.ceilDiv(kWarps);
  launch(b, destination, layout,
         addKernel(destination.kernels, layout.problem.op, "_merge", kThreads),
         blocks, kThreads, /*sharedBytes=*/0, [&](TileContext &context) {
           Int line =
               context.getBlock(blocks) * kWarps + context.thread / kWarpSize;
           emitIf(b, line < layout.lines,
                  [&] { emitMerge(context, layout, line); });
         });
}

void softmax::emitDeepDispatch(const Deep &deep,
                               const Destination &destination) {
  ImplicitLocOpBuilder b(RowsOp(deep.op).getLoc(), deep.op);
  Problem problem(b, deep.op);
  Bool pending = 0 < problem.domain.sizes[deep.lines.dim];
  for (const TileSchedule &tiles : listSchedules(deep, destination.arch)) {
    DeepLayout layout(problem, deep, tiles);
    Bool allowed = tiles.aligned ? layout.isAligned() : true;
    for (const Box &box : listBoxes(layout))
      allowed = allowed & box.isPossible() & (0 < layout.depth);
    if ((pending & allowed).isFalse())
      continue;
    layout.reserve(b);
    auto launchRound = [&](const Int &round) {
      layout.isSecondRound = round.equals(1);
      emitIf(b, 0 < layout.jobs, [&] { launchJobs(b, destination, layout); });
      if (layout.reduces())
        launchMerge(b, destination, layout);
    };
    emitIf(b, pending & allowed,
           [&] { emitFor(b, 0, deep.guessed ? 2 : 1, 1, launchRound); });
    pending = pending & !allowed;
  }
}
