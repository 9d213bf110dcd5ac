// Asynchronous copies: of chunks and of a tensor's boxes to shared memory, and
// in bulk from there. Each lands as late as it may: when a thread waits for it.

#include "Assembly.h"
#include "Hooks.h"

#include <cstring>

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::emulator;

/// Reads `bytes`, and fills the rest of `Size` with zeros.
template <uint32_t Size>
static void copyChunk(uint64_t to, uint64_t from, uint32_t bytes) {
  if (bytes > Size)
    fault("expected a copy of at most {0} bytes, but found {1}", Size, bytes);
  Machine &machine = Machine::get();
  machine.startCopy(to, Size, Size);
  const void *source =
      bytes ? machine.access(from, bytes, Size, /*flags=*/0) : nullptr;
  self().copies.push_back(
      {machine.getOffset(to), source, Size, bytes, self().copyGroups});
}

template <uint32_t Size>
static void copyWhole(uint64_t to, uint64_t from) {
  copyChunk<Size>(to, from, Size);
}

static void waitForChunks(uint32_t pending) {
  Thread &thread = self();
  llvm::erase_if(thread.copies, [&](const ChunkCopy &copy) {
    if (thread.copyGroups - copy.group <= pending)
      return false;
    char *to =
        Machine::get().landCopy(copy.to, copy.size, thread.stamp(Action::Copy));
    std::fill_n(to, copy.size, 0);
    std::copy_n(static_cast<const char *>(copy.from), copy.bytes, to);
    return true;
  });
}

/// A box has lines of 64 elements, one for each of its map's `rows`.
constexpr int64_t kElementBytes = 2, kLineElements = kLineBytes / kElementBytes;

Error emulator::checkTensorMap(const SoftmaxRtTensorMap &map) {
  if (map.rank < 2 || map.rank > 5)
    return makeError("expected a rank of 2 to 5, but found {0}", map.rank);
  if (!map.address || map.address % kChunkBytes)
    return makeError("expected an address that is a multiple of 16, but found "
                     "{0:x}",
                     map.address);
  if (map.rows < 1 || map.rows > 256)
    return makeError("expected a box of 1 to 256 rows, but found {0}",
                     map.rows);
  for (int64_t size : ArrayRef(map.sizes, map.rank))
    if (size < 1 || size > int64_t{1} << 32)
      return makeError("expected sizes of 1 to 2^32, but found {0}", size);
  for (int64_t stride : ArrayRef(map.strides, map.rank - 1))
    if (stride < 0 || stride >= int64_t{1} << 40 || stride % kChunkBytes)
      return makeError("expected strides that are multiples of 16 from 0 to "
                       "below 2^40, but found {0}",
                       stride);
  return Error::success();
}

/// Calls `visit` for each line that meets the tensor, with its row, the range
/// of its elements that are inside, and the address of the first of those.
static void
forEachLine(const BoxCopy &copy,
            function_ref<void(int64_t, int64_t, int64_t, uint64_t)> visit) {
  const SoftmaxRtTensorMap &map = *copy.map;
  int64_t first = std::max<int64_t>(-copy.coordinates[0], 0);
  int64_t end = std::min(map.sizes[0] - copy.coordinates[0], kLineElements);
  for (int64_t row = 0; row < map.rows; ++row) {
    uint64_t address =
        map.address + (copy.coordinates[0] + first) * kElementBytes;
    bool isInside = first < end;
    for (int64_t dim = 1; dim < map.rank; ++dim) {
      int64_t index = copy.coordinates[dim] + (dim == 1 ? row : 0);
      isInside &= index >= 0 && index < map.sizes[dim];
      address += static_cast<uint64_t>(index) * map.strides[dim - 1];
    }
    if (isInside)
      visit(row, first, end, address);
  }
}

static const SoftmaxRtTensorMap &getTensorMap(uint64_t address) {
  const SoftmaxRtLaunch &launch = Machine::get().getLaunch();
  if (!llvm::is_contained(ArrayRef(launch.getArguments(), launch.tensorMaps),
                          static_cast<int64_t>(address)))
    fault("uses a tensor map that is not a parameter of the kernel");
  return *reinterpret_cast<const SoftmaxRtTensorMap *>(address);
}

/// The operands are the target, the barrier, the map, the coordinates, a mask
/// of blocks, a hint for the cache, and whether each of those two counts.
template <int Rank>
static void copyBox(Operands operands, Results) {
  Machine &machine = Machine::get();
  BoxCopy copy{&self(), machine.getOffset(operands[0]),
               &getTensorMap(operands[2])};
  if (copy.map->rank != Rank)
    fault("expected {0} coordinates for the tensor map, but found {1}",
          copy.map->rank, Rank);
  for (int dim = 0; dim < Rank; ++dim)
    copy.coordinates[dim] = static_cast<int32_t>(operands[3 + dim]);
  if (copy.coordinates[0] * kElementBytes % kChunkBytes)
    fault("misaligned copy: a box that starts at element {0} of its rows",
          copy.coordinates[0]);
  MemoryBarrier &barrier = getMemoryBarrier(operands[1]);
  if (barrier.initialized.thread->barriersFenced < barrier.initialized.time)
    fault("no fence lies between this copy and the initialization of its "
          "barrier at address {0}",
          operands[1]);

  forEachLine(copy, [&](int64_t, int64_t first, int64_t end, uint64_t from) {
    machine.access(from, (end - first) * kElementBytes, kElementBytes, 0);
  });
  auto start = [&](uint64_t block, MemoryBarrier &own) {
    machine.startCopy(block + copy.to, copy.map->rows * kLineBytes, kLineBytes);
    own.copies.push_back(copy);
    machine.wake(own.waiting);
  };
  if (!operands[Rank + 5])
    return start(self().block->window, barrier);
  for (uint64_t mask = operands[Rank + 3], block = 0; mask;
       mask /= 2, block += kBlockBytes)
    if (mask % 2) {
      copy.thread = &machine.findOwner(block).threads[self().id];
      start(block, machine.findBarrier(block + operands[1] % kBlockBytes));
    }
}

void emulator::landBoxes(MemoryBarrier &barrier) {
  Machine &machine = Machine::get();
  while (!barrier.copies.empty()) {
    std::swap(barrier.copies[machine.choose(barrier.copies.size())],
              barrier.copies.back());
    BoxCopy copy = barrier.copies.back();
    barrier.copies.pop_back();

    Stamp stamp = copy.thread->stamp(Action::Copy);
    stamp.agent = barrier.agent;
    stamp.time = barrier.phase + 1;
    stamp.isAsync = true;
    int64_t bytes = copy.map->rows * kLineBytes;
    char *box = machine.landCopy(copy.to, bytes, stamp);
    std::fill_n(box, bytes, 0);
    forEachLine(copy, [&](int64_t row, int64_t first, int64_t end,
                          uint64_t from) {
      for (int64_t at = first; at < end; ++at, from += kElementBytes) {
        uint64_t to = swizzle(copy.to + row * kLineBytes + at * kElementBytes);
        std::memcpy(box + (to - copy.to), reinterpret_cast<void *>(from),
                    kElementBytes);
      }
    });
    barrier.missingBytes -= bytes;
    if (barrier.advance())
      return machine.wake(barrier.waiting);
  }
}

template <bool Adds>
static void sendBulk(Operands operands, Results) {
  if (operands[2] % kChunkBytes)
    fault("expected a bulk copy of whole chunks, but found {0} bytes",
          operands[2]);
  self().bulkCopies.push_back(
      {operands[0], operands[1], operands[2], Adds, {}});
}

template <bool Lands>
static void waitForBulk(uint32_t pending) {
  if (pending)
    fault("only a wait for all bulk copies is emulated");
  Machine &machine = Machine::get();
  for (BulkCopy &copy : self().bulkCopies) {
    if (copy.numbers.empty()) {
      const char *from =
          machine.accessShared(copy.from, copy.bytes, kChunkBytes,
                               self().stamp(Action::Send), self());
      copy.numbers.resize(copy.bytes / sizeof(float));
      std::memcpy(copy.numbers.data(), from, copy.bytes);
    }
    if (!Lands)
      continue;
    auto *to = static_cast<float *>(
        machine.access(copy.to, copy.bytes, kChunkBytes, kWrite));
    for (auto [place, number] : llvm::enumerate(copy.numbers))
      to[place] = copy.adds ? to[place] + number : number;
  }
  if (Lands)
    self().bulkCopies.clear();
}

void emulator::addCopyHooks(HookTable &table) {
  table.addPacked("nvvm.cp.async.bulk.shared.cta.to.global", sendBulk<false>);
  table.addPacked(kBulkSum, sendBulk<true>);
  table.add("nvvm.cp.async.bulk.commit.group", [] {});
  table.add("nvvm.cp.async.bulk.wait.group", waitForBulk<true>);
  table.add("nvvm.cp.async.bulk.wait.group.read", waitForBulk<false>);

  table.add("nvvm.cp.async.cg.shared.global.16.s", copyChunk<kChunkBytes>);
  table.add("nvvm.cp.async.cg.shared.global.16", copyWhole<kChunkBytes>);
  table.add("nvvm.cp.async.ca.shared.global.4", copyWhole<4>);
  table.add("nvvm.cp.async.commit.group", [] { ++self().copyGroups; });
  table.add("nvvm.cp.async.wait.group", waitForChunks);

  table.addPacked("nvvm.cp.async.bulk.tensor.g2s.tile.2d", copyBox<2>);
  table.addPacked("nvvm.cp.async.bulk.tensor.g2s.tile.3d", copyBox<3>);
  table.addPacked("nvvm.cp.async.bulk.tensor.g2s.tile.4d", copyBox<4>);
  table.addPacked("nvvm.cp.async.bulk.tensor.g2s.tile.5d", copyBox<5>);
}
