// The kernel for `fma` and `mma`. Streamed tiles go round a ring of stages,
// which `cp.async` fills ahead of their use.

#include "Kernels.h"

#include "../Tiles/Multiplier.h"
#include "Sums.h"
#include "Weights.h"

using namespace mlir;
using namespace mlir::softmax;

/// Starts to fill the tiles that stay, or a stage.
static void fill(const Share &share, const Int &number, bool streamed) {
  TileContext &context = share.context;
  const Plan &plan = share.plan;
  Share::Step step = share.getStep(number);
  for (const Tiled::Matrix &matrix : plan.matrices) {
    if (plan.isStreamed(matrix) != streamed)
      continue;
    SharedTile tile = share.getTile(matrix, number % plan.tiles.stages);
    Position position = step.position;
    if (matrix.dim == plan.tiled.columnDim) {
      position[matrix.dim] = 0;
      tile.fillKeys(context.getPointer(matrix.input, position), matrix.dim,
                    step.firstColumn, share.columns.any.begin);
      continue;
    }
    tile.fill([&](const Int &row) {
      Int line = share.firstLine + row;
      position[matrix.dim] = min(line, plan.lines - 1);
      return std::pair{context.getPointer(matrix.input, position),
                       line < plan.lines};
    });
  }
}

void softmax::emitMultistageKernel(TileContext &context, const Plan &plan) {
  ImplicitLocOpBuilder &b = context.b;
  Instructions &instructions = context.instructions;
  const Tiled &tiled = plan.tiled;
  int64_t stages = plan.tiles.stages;
  Share share(context, plan);
  // Each call ends a group of copies, also an empty one, so that they count.
  auto fetch = [&](const Int &step) {
    emitIf(b, step < share.steps,
           [&] { fill(share, step, /*streamed=*/true); });
    instructions.commitCopies();
  };
  emitIf(b, 0 < share.steps, [&] { fill(share, 0, /*streamed=*/false); });
  for (int64_t step = 0; step < stages - 1; ++step)
    fetch(step);

  SmallVector<std::unique_ptr<Multiplier>> multipliers;
  SmallVector<Fragment, 2> fragments;
  for (const Tiled::Sum &sum : tiled.sums) {
    multipliers.push_back(createMultiplier(
        context, share.getTile(sum.factor.value_or(tiled.dots.front().columns)),
        tiled.type));
    fragments.push_back(multipliers.back()->getFragment());
  }
  Weights weights(share, fragments.front());
  Sums sums(share, fragments, multipliers.front()->countPerSum());
  Sums::State totals = sums.walk([&](const Int &step, Sums::State state) {
    if (stages == 1) {
      // All threads are done with the one stage.
      gpu::BarrierOp::create(b);
      fetch(step);
    }
    instructions.waitForCopies(std::max<int64_t>(stages - 2, 0));
    // This stage has landed for all threads, and all are done with the last.
    gpu::BarrierOp::create(b);
    if (stages > 1)
      fetch(step + (stages - 1));

    Int stage = step % stages;
    weights.prepare(share.getStep(step), stage, /*staged=*/nullptr);
    auto scores = llvm::map_to_vector(tiled.dots, [&](const Tiled::Dot &dot) {
      return multipliers.front()->emitScores(share.getTile(dot.lines, stage),
                                             share.getTile(dot.columns, stage));
    });
    Grid all = toGrid(weights.emit(scores,
                                   [](ArrayRef<Grid> grids) {
                                     return flatten(
                                         llvm::map_to_vector(grids, flatten));
                                   }),
                      state.size());
    for (auto [sum, grid, own, multiplier] :
         llvm::zip(tiled.sums, state, all, multipliers)) {
      Grid terms = toGrid(own, grid.size());
      grid = sum.factor ? multiplier->accumulate(
                              grid, terms, share.getTile(*sum.factor, stage))
                        : sums.add(grid, terms);
    }
    return state;
  });
  sums.store(totals);
}
