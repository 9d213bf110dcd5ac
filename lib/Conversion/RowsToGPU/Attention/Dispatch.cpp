#include "Dispatch.h"

#include "../Tiles/Runs.h"
#include "Kernels.h"
#include "Splits.h"
#include "softmax/Runtime/Abi.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

class AttentionDispatcher {
public:
  AttentionDispatcher(RowsOp op, const Destination &destination)
      : b(op.getLoc(), op), attention(b, op), destination(destination) {}

  void emit(ArrayRef<TileSchedule> schedules);

private:
  Bool isAligned() const;
  Bool allows(const Partition &partition) const;
  void launch(gpu::GPUFuncOp kernel, const Partition &partition,
              const Int &blocks, int64_t threads, int64_t sharedBytes,
              function_ref<void(AttentionContext &)> body);
  void launch(Partition partition);
  int64_t countSharedBytes(const Partition &partition) const;
  void launchWithPatches(const Partition &plain);

  ImplicitLocOpBuilder b;
  Attention attention;
  const Destination &destination;
};

} // namespace

/// Whether each head of the three inputs is whole 16-byte chunks in memory, and
/// each of an output whole runs.
Bool AttentionDispatcher::isAligned() const {
  const Contraction &parts = attention.parts;
  Bool aligned = true;
  for (auto [operand, buffer] : llvm::enumerate(attention.buffers)) {
    bool isCopied =
        llvm::is_contained({parts.query, parts.key, parts.value}, operand);
    if (!isCopied && !(buffer.isOutput && buffer.span.test(parts.featureDim)))
      continue;
    aligned = aligned & softmax::isAligned(
                            attention, operand,
                            buffer.span.test(parts.depthDim) ? parts.depthDim
                                                             : parts.featureDim,
                            isCopied ? kMaxAccessBytes / buffer.getBytes()
                                     : getStoreUnit(buffer, parts.features));
  }
  return aligned;
}

Bool AttentionDispatcher::allows(const Partition &partition) const {
  const TileSchedule &tiles = partition.tiles;
  Bool allowed = tiles.minBlocks <= partition.allTiles;
  if (tiles.maxQueries)
    allowed = allowed & (partition.queries <= tiles.maxQueries);
  if (tiles.aligned)
    allowed = allowed & isAligned();
  if (tiles.engine == Engine::Wgmma)
    allowed = allowed & PersistentLaunch::isPossible(attention, partition);
  return allowed;
}

void AttentionDispatcher::launch(gpu::GPUFuncOp kernel,
                                 const Partition &partition, const Int &blocks,
                                 int64_t threads, int64_t sharedBytes,
                                 function_ref<void(AttentionContext &)> body) {
  launchFlat(b, kernel, blocks, threads, sharedBytes, [&] {
    AttentionContext context(b, kernel, attention, partition, threads);
    if (destination.arch.hasClusters)
      context.hardware.awaitPredecessor();
    body(context);
  });
}

int64_t
AttentionDispatcher::countSharedBytes(const Partition &partition) const {
  const TileSchedule &tiles = partition.tiles;
  int64_t bytes = tiles.countSharedBytes(attention.op);
  for (unsigned input : partition.patches)
    bytes += tiles.stages * countTileBytes(tiles.queries, tiles.keys,
                                           attention.buffers[input].element);
  return bytes;
}

void AttentionDispatcher::launch(Partition partition) {
  const TileSchedule &tiles = partition.tiles;
  gpu::GPUFuncOp kernel =
      addTileKernel(destination, attention.op, "_attention", tiles);
  int64_t threads = tiles.countThreads();
  int64_t sharedBytes = countSharedBytes(partition);
  if (tiles.engine == Engine::Wgmma) {
    if (int64_t more =
            countTileBytes(tiles.queries, attention.parts.depth,
                           attention.buffers[attention.parts.query].element);
        sharedBytes + more <= destination.arch.sharedBytes) {
      sharedBytes += more;
      partition.queryStages = 2;
    }
    if (partition.counter)
      clearCounters(b, destination, attention.op, partition.counter, 1);
    PersistentLaunch persistentLaunch(
        b, attention, partition,
        min(countResidentBlocks(b, kernel, threads), destination.maxGrid));
    return launch(kernel, partition, persistentLaunch.turns.blocks, threads,
                  sharedBytes, [&](AttentionContext &context) {
                    emitWarpgroupKernel(context, persistentLaunch);
                  });
  }
  launch(kernel, partition, partition.allTiles * partition.splits, threads,
         sharedBytes, emitMultistageKernel);
  emitIf(b, 1 < partition.splits, [&] {
    SplitMergeKernel splitMerge(attention, partition);
    launch(addKernel(destination.kernels, attention.op, "_rejoin",
                     SplitMergeKernel::kThreads),
           partition, splitMerge.blocks, SplitMergeKernel::kThreads, 0,
           [&](AttentionContext &context) { splitMerge.emitKernel(context); });
  });
}

/// With them where they fit, and where the layouts allow.
void AttentionDispatcher::launchWithPatches(const Partition &plain) {
  Partition patched = plain;
  for (auto [input, buffer] : llvm::enumerate(attention.buffers))
    if (plain.tiles.engine == Engine::Wgmma && !plain.queryDims.empty() &&
        !buffer.isOutput && buffer.getBytes() == 2 &&
        buffer.span.test(plain.queryDims.front()) &&
        buffer.span.test(attention.parts.keyDim))
      patched.patches.push_back(input);
  Bool isPatched = false;
  if (!patched.patches.empty() &&
      3 + std::ssize(patched.patches) <= kSoftmaxRtMaxTensorMaps &&
      countSharedBytes(patched) <= destination.arch.sharedBytes)
    isPatched = PersistentLaunch::isPossible(attention, patched);
  emitIf(b, isPatched, [&] { launch(patched); });
  emitIf(b, !isPatched, [&] { launch(plain); });
}

void AttentionDispatcher::emit(ArrayRef<TileSchedule> schedules) {
  Bool pending = 0 < attention.domain.rows;
  // Entries that differ only in when they apply share a kernel.
  llvm::MapVector<TilesAttr, std::pair<Partition, Bool>> variants;
  Int stateBytes = 0;
  for (TileSchedule tiles : schedules) {
    Partition partition(attention, tiles);
    Bool allowed = allows(partition), applies = pending & allowed;
    if (applies.isFalse())
      continue;
    pending = pending & !allowed;
    stateBytes = max(stateBytes, Turns::areDrawn(attention, partition)
                                     ? sizeof(int32_t)
                                     : countStateBytes(attention, partition));
    partition.tiles.maxQueries = partition.tiles.minBlocks = 0;
    Bool &chosen = variants
                       .try_emplace(partition.tiles.toAttr(b.getContext()),
                                    partition, false)
                       .first->second.second;
    chosen = chosen | applies;
  }
  Value states = stateBytes.is(0) ? nullptr : reserveWorkspace(b, stateBytes);
  for (auto &[partition, chosen] : llvm::make_second_range(variants)) {
    (Turns::areDrawn(attention, partition) ? partition.counter
                                           : partition.states) = states;
    emitIf(b, chosen,
           [&, &partition = partition] { launchWithPatches(partition); });
  }
}

LogicalResult softmax::emitAttentionDispatch(RowsOp op,
                                             const Destination &destination) {
  SmallVector<TileSchedule> schedules;
  if (ArrayAttr attrs = op.getSchedulesAttr())
    for (auto attr : attrs.getAsRange<TilesAttr>())
      schedules.push_back(TileSchedule::from(attr));
  const Arch &arch = destination.arch;
  bool fitsWeights = canRoundWeights(op, planWalks(op, Variation(op)));
  for (const TileSchedule &tiles : schedules) {
    if (tiles.engine == Engine::Wgmma && !arch.hasWarpgroups)
      return emitError(op.getLoc())
             << "illegal schedule: wgmma needs sm_90a, but this is for "
             << arch.name;
    if (tiles.engine != Engine::Fma && !fitsWeights)
      return emitError(op.getLoc())
             << "illegal schedule: tensor cores round the weights to f16, "
                "whose range holds only the bare exponentials of an online sum "
                "(T9); use engine = fma";
    if (int64_t bytes = tiles.countSharedBytes(op); bytes > arch.sharedBytes)
      return emitError(op.getLoc())
             << "illegal schedule: expected at most " << arch.sharedBytes
             << " bytes of shared memory on " << arch.name
             << ", but the tiles take " << bytes;
  }
  // Runs any program on any layout.
  schedules.push_back({Engine::Fma, /*queries=*/8, /*keys=*/16, /*warps=*/4,
                       /*stages=*/1, /*aligned=*/false});
  AttentionDispatcher(op, destination).emit(schedules);
  return success();
}
