// The numbers were measured on an H100 by benchmarks/attention.py.

#include "TileChoice.h"

#include "softmax/Analysis/Walks.h"

using namespace mlir;
using namespace mlir::softmax;

/// Blocks of one warp, and of four, that keep the GPU's memory busy.
constexpr int64_t kSmallBlocks = 396, kLargeBlocks = 264;

/// Tensor cores round the weights to 16 bits, which the contract allows for
/// shifted exponentials.
static bool suitsTensorCores(RowsOp op, ArrayRef<Walk> walks) {
  auto isShifted = [](const Walk &walk) {
    return !walk.product || walk.product->pivot;
  };
  return llvm::all_of(walks, isShifted) && canRoundWeights(op, walks) &&
         !TileSchedule{Engine::Mma, 16, 16, 1, 1, /*aligned=*/false}.findFault(
             op);
}

static SmallVector<TileSchedule> listForTensorCores(int64_t head,
                                                    bool loadsPerScore,
                                                    bool skipsTiles,
                                                    const Arch &arch) {
  using enum Engine;
  int64_t keys = head > 128 ? 32 : 64;
  TileSchedule middle{Mma, 64, keys, 4, 2, true, kLargeBlocks}, few = middle;
  few.maxQueries = 64;
  SmallVector<TileSchedule> list{{Mma, 16, head > 64 ? keys : 128, 1, 2, true,
                                  kSmallBlocks, /*maxQueries=*/16},
                                 few};
  size_t small = list.size();
  if (arch.hasWarpgroups)
    list.push_back({Wgmma, 128, head <= 128 ? 128 : head <= 192 ? 96 : 64, 8});
  else if (head <= (loadsPerScore ? 64 : 128))
    list.push_back({Mma, 128, head > 64 || loadsPerScore ? 64 : 128, 4});
  // Three warpgroups are faster, but waste more at the end and on a diagonal.
  if (arch.hasWarpgroups && head <= 96 && !loadsPerScore) {
    list.back().maxQueries = skipsTiles ? 3072 : 256;
    list.push_back({Wgmma, 192, head <= 64 ? 128 : 96, 12});
  }
  for (TileSchedule &large : llvm::drop_begin(list, small))
    large.minBlocks = 64;
  list.append({middle, {Mma, 64, keys, 4, 1, /*aligned=*/false}});
  return list;
}

static SmallVector<TileSchedule> listForPlainCores(int64_t head) {
  using enum Engine;
  int64_t queries = head > 128 ? 32 : 64;
  return {{Fma, 8, 32, 4, 2, true, kSmallBlocks, /*maxQueries=*/8},
          {Fma, queries, 64, 8, 2, true, kLargeBlocks},
          {Fma, queries, 32, 8, 1, /*aligned=*/false}};
}

SmallVector<TileSchedule> softmax::chooseTiles(RowsOp op, const Arch &arch) {
  Contraction parts(op);
  int64_t head = std::max(parts.depth, parts.features);
  bool isWide = DotOp(parts.dot).getType().isF64();
  // A mask or a bias takes registers, and so leaves room for smaller tiles.
  bool loadsPerScore = llvm::any_of(
      llvm::seq<unsigned>(op.getInputs().size()), [&](unsigned input) {
        return input != parts.key && input != parts.value &&
               op.getSpan(input).test(parts.keyDim);
      });
  SmallVector<Walk, 0> walks = planWalks(op, Variation(op));
  bool skipsTiles = llvm::any_of(
      walks, [](const Walk &walk) { return !walk.limits.empty(); });
  SmallVector<TileSchedule> chosen;
  for (TileSchedule tiles :
       suitsTensorCores(op, walks)
           ? listForTensorCores(head, loadsPerScore, skipsTiles, arch)
           : listForPlainCores(isWide ? 2 * head : head)) {
    auto isTooLarge = [&] {
      return tiles.countSharedBytes(op) > arch.sharedBytes;
    };
    while (isTooLarge() && tiles.keys > 32)
      tiles.keys /= 2;
    if (isTooLarge())
      tiles.stages = 1;
    if (isTooLarge())
      tiles.keys = 16;
    if (tiles.findFault(op))
      tiles.splitUntil = 0;
    if (!isTooLarge() && !tiles.findFault(op))
      chosen.push_back(tiles);
  }
  return chosen;
}
