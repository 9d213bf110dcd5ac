// The kernel for `fma` and `mma`. Slices of the depth go round a ring of
// stages, which `cp.async` fills ahead of their use.

#include "Kernels.h"

#include "../Tiles/Multiplier.h"
#include "Epilogue.h"

using namespace mlir;
using namespace mlir::softmax;

static Grid emitDots(TileContext &context, const DeepLayout &layout,
                     const Job &job, const Multiplier &multiplier,
                     const Int &firstColumn) {
  ImplicitLocOpBuilder &b = context.b;
  const Deep &deep = layout.deep;
  int64_t stages = layout.tiles.stages;
  auto fill = [&](const Deep::Factor &factor, const Int &first, const Int &end,
                  const Int &step) {
    Int place = (step * layout.stride).assume(0, kMaxKeys);
    auto locate = [&](const Int &row) {
      Position position = layout.locate(0, 0, place);
      position[factor.dim] = min(first + row, end - 1);
      return std::pair{context.getPointer(factor.input, position),
                       first + row < end};
    };
    layout.getTile(context, factor, step % stages)
        .fill(locate, min(layout.depth - place, layout.stride));
  };
  // Each call ends a group of copies, also an empty one, so that they count.
  auto fetch = [&](const Int &step) {
    emitIf(b, step < job.steps, [&] {
      fill(deep.lines, job.firstLine, layout.lines, step);
      fill(deep.columns, firstColumn, layout.columns, step);
    });
    context.instructions.commitCopies();
  };
  // All threads are done with the tile before.
  gpu::BarrierOp::create(b);
  emitFor(b, 0, stages - 1, 1, fetch);
  auto add = [&](const Int &step, Values sums) {
    context.instructions.waitForCopies(stages - 2);
    // This stage has landed for all threads, and all are done with the last.
    gpu::BarrierOp::create(b);
    fetch(step + (stages - 1));
    Values terms = flatten(multiplier.emitScores(
        layout.getTile(context, deep.lines, step % stages),
        layout.getTile(context, deep.columns, step % stages)));
    for (auto [sum, term] : llvm::zip(sums, terms))
      sum = context.f.add(sum, term);
    return sums;
  };
  Fragment fragment = multiplier.getFragment();
  Values zeros(fragment.queries.size() * fragment.keys.size(),
               context.f.constant(DotOp(deep.dot).getType(), 0));
  return toGrid(emitFor(b, 0, job.steps, 1, zeros, add),
                fragment.queries.size());
}

void softmax::emitMultistageKernel(TileContext &context,
                                   const DeepLayout &layout) {
  Job job(context, layout, context.getBlock(layout.jobs));
  std::unique_ptr<Multiplier> multiplier =
      createMultiplier(context, layout.getTile(context, layout.deep.columns, 0),
                       DotOp(layout.deep.dot).getType());
  Epilogue epilogue(context, layout, job, multiplier->getFragment());
  auto take = [&](const Int &tile, ValueRange state) {
    Int first =
        ((job.firstTile + tile) * layout.tiles.keys).assume(0, kMaxKeys);
    return epilogue.take(
        state, emitDots(context, layout, job, *multiplier, first), tile);
  };
  epilogue.finish(emitFor(context.b, 0, job.tiles, 1, epilogue.begin(), take));
}
