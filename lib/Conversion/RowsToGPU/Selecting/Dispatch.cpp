#include "Dispatch.h"

#include "../../../Codegen/Selection.h"
#include "Cluster.h"

using namespace mlir;
using namespace mlir::softmax;

constexpr int64_t kMostWarps = kWarpSize;

/// A row takes the largest cluster with which all rows run at once.
static Cluster::Shape chooseShape(ImplicitLocOpBuilder &b, const Domain &domain,
                                  gpu::GPUFuncOp kernel, const Arch &arch) {
  constexpr int64_t kPerWarp = 16 * kWarpSize, kPerBlock = 4096, kFewRows = 4;
  auto countWarps = [&](const Int &blocks) {
    return min(max(domain.width.ceilDiv(blocks * kPerWarp), 2), kMostWarps);
  };
  Int blocks = 1;
  for (int64_t more = 2; arch.hasClusters && more <= kMaxClusterBlocks;
       more *= 2) {
    auto ask = [&] {
      Int room =
          countResidentBlocks(b, kernel, countWarps(more) * kWarpSize, more);
      return Values{(domain.rows <= room / more).emit(b)};
    };
    Bool isLong = more * kPerBlock <= domain.width;
    // More rows would put two such blocks on one multiprocessor.
    if (more > kPortableClusterBlocks)
      isLong = isLong & (domain.rows <= kFewRows);
    if (!isLong.isFalse())
      blocks = Int::select(
          Bool(b, emitIfElse(b, isLong, ask, Bool(false).emit(b)).front()),
          more, blocks);
  }
  return {blocks, countWarps(blocks)};
}

static void launch(ImplicitLocOpBuilder &b, const Problem &problem,
                   const Destination &destination, int64_t lanes) {
  gpu::GPUFuncOp kernel = addKernel(destination.kernels, problem.op, "_select",
                                    kMostWarps * kWarpSize);
  Domain domain = problem.domain;
  domain.width = domain.width.assume(0, kMaxSelectedWidth);
  Cluster::Shape shape = chooseShape(b, domain, kernel, destination.arch);
  shape.lanes = lanes;
  int64_t slice =
      std::max<int64_t>(destination.maxGrid / shape.blocks.getHigh(), 1);
  emitFor(b, 0, domain.rows, slice, [&](const Int &first) {
    Int blocks =
        min(domain.rows - first, slice).assume(1, slice) * shape.blocks;
    auto fill = [&] {
      Hardware hardware(b, kernel);
      if (destination.arch.hasClusters)
        hardware.awaitPredecessor();
      Int block(b, gpu::BlockIdOp::create(b, gpu::Dimension::x), 0,
                blocks.getHigh() - 1);
      Cluster cluster(b, hardware, problem, shape, block % shape.blocks);
      emitSelection(b, problem.op, domain, first + block / shape.blocks,
                    cluster);
    };
    launchFlat(b, kernel, blocks, shape.warps * kWarpSize, /*sharedBytes=*/0,
               fill, shape.blocks);
  });
}

void softmax::launchSelecting(ImplicitLocOpBuilder &b, const Problem &problem,
                              const Destination &destination) {
  Schedule aligned{.vector =
                       kMaxAccessBytes /
                       std::max<int64_t>(problem.profile.elementBytes, 2)};
  Bool isAligned =
      problem.domain.reducedDims.size() == 1 ? problem.allows(aligned) : false;
  emitIf(b, isAligned,
         [&] { launch(b, problem, destination, aligned.vector); });
  emitIf(b, !isAligned, [&] { launch(b, problem, destination, 1); });
}
