#include "Wgmma.h"

using namespace mlir;
using namespace mlir::softmax;

/// The elements along the depth or the keys that one product takes.
constexpr int64_t kStep = 16;
/// Above this, an address in shared memory has the block's rank in its cluster.
constexpr int64_t kWindow = 1 << 18;

Grid softmax::byQuery(ValueRange registers) {
  Grid grid(2);
  for (auto [number, value] : llvm::enumerate(registers))
    grid[number / 2 % 2].push_back(value);
  return grid;
}

Values softmax::byRegister(const Grid &grid) {
  Values registers;
  for (size_t number = 0; number < 2 * grid[0].size(); ++number)
    registers.push_back(grid[number / 2 % 2][number / 4 * 2 + number % 2]);
  return registers;
}

/// Descriptors then stay in the registers that a warp's lanes share.
Wgmma::Wgmma(TileContext &context, const Int &group)
    : context(context), group(group),
      origin(context.instructions.maxOverLanes(
          context.hardware.getAddress(context.hardware.getLaunchedShared())
              .assume(0, context.cluster.is(1) ? kWindow - 1 : INT32_MAX) %
          kWindow / 16)) {}

Fragment Wgmma::getFragment(int64_t features) const {
  Int warp = context.thread / kWarpSize % kGroupWarps;
  return getMatrixFragment(context, group * kGroupQueries + warp * kStep, kStep,
                           features);
}

Values Wgmma::pack(const Grid &weights, Type element) const {
  Values words;
  for (int64_t block = 0; block * kStep < context.tiles.keys; ++block)
    words.append(packWeights(context, weights, element, 0, block));
  return words;
}

/// A matrix descriptor counts in 16 bytes. It has the start, the distance
/// between panels, that between groups of 8 rows, and the 128-byte swizzle. The
/// second matters only for values, whose product runs across panels.
Value Wgmma::describe(const SharedTile &tile, int64_t moreBytes) const {
  constexpr int64_t kHigh = int64_t{1} << 62 | (8 * kPanelBytes / 16) << 32;
  ImplicitLocOpBuilder &b = context.b;
  Int low = origin + tile.getOffset() / 16 +
            (moreBytes / 16 + (tile.getRows() * kPanelBytes / 16 << 16));
  return arith::OrIOp::create(b, low.emit(b), Int(kHigh).emit(b));
}

Values Wgmma::startScores(const SharedTile &queries,
                          const SharedTile &keys) const {
  SharedTile own = queries.after(group * (kGroupQueries * kPanelBytes));
  Values scores(keys.getRows() / 2,
                context.f.constant(context.b.getF32Type(), 0));
  for (int64_t byte = 0; byte < 2 * keys.getWidth(); byte += 2 * kStep) {
    auto describeStep = [&](const SharedTile &tile) {
      return describe(tile, byte / kPanelBytes * tile.getRows() * kPanelBytes +
                                byte % kPanelBytes);
    };
    Value left = describeStep(own);
    scores = context.instructions.multiplyAsync(keys.getElement(), left,
                                                describeStep(keys),
                                                Transposed::Neither, scores,
                                                /*accumulates=*/byte > 0);
  }
  return scores;
}

Values Wgmma::startSums(Values sums, ValueRange weights,
                        const SharedTile &values) const {
  for (int64_t step = 0; step * kStep < values.getRows(); ++step)
    sums = context.instructions.multiplyAsync(
        values.getElement(), weights.slice(4 * step, 4),
        describe(values, step * kStep * kPanelBytes), Transposed::Right, sums,
        /*accumulates=*/true);
  return sums;
}

Values Wgmma::startTransposed(const SharedTile &weights,
                              const SharedTile &values,
                              int64_t features) const {
  Values sums(features / 2, context.f.constant(context.b.getF32Type(), 0));
  for (int64_t row = 0; row < values.getRows(); row += kStep) {
    Value left = describe(weights, row * kPanelBytes);
    sums = context.instructions.multiplyAsync(
        values.getElement(), left, describe(values, row * kPanelBytes),
        Transposed::Both, sums, /*accumulates=*/row > 0);
  }
  return sums;
}

Values Wgmma::startProduct(Values sums, const SharedTile &lines,
                           bool transposesLines, const SharedTile &columns,
                           bool transposesColumns) const {
  for (int64_t place = 0; place < kPanelBytes / 2; place += kStep) {
    Value left = describe(lines, place * (transposesLines ? kPanelBytes : 2));
    sums = context.instructions.multiplyAsync(
        lines.getElement(), left,
        describe(columns, place * (transposesColumns ? kPanelBytes : 2)),
        static_cast<Transposed>(2 * transposesLines + transposesColumns), sums,
        /*accumulates=*/true);
  }
  return sums;
}

void softmax::specializeWarps(TileContext &context, int64_t few,
                              function_ref<void(const Int &)> produce,
                              function_ref<void(const Int &)> consume) {
  Instructions &instructions = context.instructions;
  int64_t groups = context.tiles.warps / kGroupWarps;
  // Registers are handed out in eights.
  int64_t atLaunch = kBlockRegisters / context.tiles.countThreads() / 8 * 8;
  int64_t many = (atLaunch * (groups + 1) - few) / groups / 8 * 8;
  Int warp = instructions.maxOverLanes(context.thread / kWarpSize);
  auto first = [&] {
    if (groups > 1)
      instructions.setRegisters(few, /*increases=*/false);
    produce(warp);
    return Values();
  };
  auto others = [&] {
    if (groups > 1)
      instructions.setRegisters(many, /*increases=*/true);
    consume((warp / kGroupWarps - 1).assume(0, groups - 1));
    return Values();
  };
  emitEither(context.b, warp < kGroupWarps, first, others);
}
