// A warpgroup's instructions: `wgmma`, and `setmaxnreg`.
//
// A product is computed when it is issued, but its registers get only tickets,
// which the next product on the same sums or a wait redeems. Its operands in
// shared memory count as being read until that wait.

#include "Assembly.h"
#include "Hooks.h"
#include "Matrices.h"

#include <cstring>

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::emulator;

constexpr size_t kRows = 64, kMaxColumns = 256;

/// A ticket is a signaling NaN, which no arithmetic gives. It holds the low
/// bits of its product's number, and the number of its register.
constexpr uint32_t kTicket = 0x7fa00000, kTicketMask = 0xffe00000;
constexpr uint32_t kTicketRegisters = 1 << 7, kTicketProducts = 1 << 14;

static bool isTicket(uint64_t word) { return (word & kTicketMask) == kTicket; }
static uint32_t getKey(uint64_t ticket) {
  return ticket / kTicketRegisters % kTicketProducts;
}
static uint64_t makeTicket(uint32_t product, size_t index) {
  return kTicket | product % kTicketProducts * kTicketRegisters | index;
}

static Warpgroup &getGroup() {
  return self().block->warpgroups[self().id / kWarpgroupThreads];
}
static uint32_t getGroupAgent() {
  return kFirstWarpgroup + self().id / kWarpgroupThreads;
}

/// Where sum number `index` of a thread lies among those of its warpgroup.
static size_t locateSum(const Thread &thread, size_t index, size_t columns) {
  size_t warp = thread.id % kWarpgroupThreads / kLanes;
  return warp * kWarpRows * columns +
         locate(thread.id % kLanes, index, columns);
}

static Warpgroup::Sums &redeem(uint64_t ticket) {
  auto found = getGroup().sums.find(getKey(ticket));
  if (found == getGroup().sums.end())
    fault("uses sums that another product or wait has already taken");
  return found->second;
}

namespace {

/// A matrix in shared memory, as its descriptor gives it. Its rows are those of
/// the left operand, or the columns of the right one.
class SharedMatrix {
public:
  SharedMatrix(uint64_t descriptor, bool isTransposed);

  /// Calls `put(row, k, value)` for the rows in [first, end).
  template <typename Put>
  void read(size_t first, size_t end, const Stamp &stamp,
            ArrayRef<Thread> observers, Put put) const;

private:
  /// Before the swizzle.
  uint64_t getAddress(size_t row, size_t k) const {
    if (isTransposed)
      return start + row % 64 * 2 + row / 64 * leading + k % 8 * kLineBytes +
             k / 8 * stride;
    return start + row % 8 * kLineBytes + row / 8 * stride + k * 2;
  }

  uint64_t start, leading, stride;
  /// Whether neighbours in memory are in different rows.
  bool isTransposed;
};

} // namespace

SharedMatrix::SharedMatrix(uint64_t descriptor, bool isTransposed)
    : isTransposed(isTransposed) {
  constexpr uint64_t kField = 0x3fff, kSwizzle128 = uint64_t{1} << 62;
  start = (descriptor & kField) * kChunkBytes;
  leading = (descriptor >> 16 & kField) * kChunkBytes;
  stride = (descriptor >> 32 & kField) * kChunkBytes;
  if ((descriptor & ~(kField | kField << 16 | kField << 32)) != kSwizzle128)
    fault("expected a matrix descriptor with a swizzle of 128 bytes and no "
          "other bits than its address and offsets, but found {0:x}",
          descriptor);
  // Without a base offset, a matrix starts in the first line of a swizzle.
  if (start % (kSwizzleLines * kLineBytes) + 2 * kDepth > kLineBytes)
    fault("misaligned product: a matrix that starts {0} bytes into a swizzle",
          start % (kSwizzleLines * kLineBytes));
}

template <typename Put>
void SharedMatrix::read(size_t first, size_t end, const Stamp &stamp,
                        ArrayRef<Thread> observers, Put put) const {
  uint16_t chunk[8];
  bool isBFloat = self().operands[kIsBFloat];
  size_t rowStep = isTransposed ? 8 : 1, depthStep = 8 / rowStep;
  for (size_t row = first; row < end; row += rowStep) {
    for (size_t k = 0; k < kDepth; k += depthStep) {
      std::memcpy(chunk,
                  Machine::get().accessShared(
                      self().block->window + swizzle(getAddress(row, k)),
                      kChunkBytes, kChunkBytes, stamp, observers),
                  kChunkBytes);
      for (size_t n = 0; n < 8; ++n)
        put(row + n % rowStep, k + n % depthStep, widen(chunk[n], isBFloat));
    }
  }
}

/// The sums that a product adds to: numbers, or all those of an earlier one.
static std::vector<float> takeSums(ArrayRef<Thread> threads, size_t columns) {
  Operands own = self().operands;
  if (!own[kAccumulates])
    return std::vector<float>(kRows * columns);
  bool isChained = isTicket(own[kSums]);
  for (const Thread &thread : threads)
    for (auto [index, word] :
         llvm::enumerate(ArrayRef(thread.operands + kSums, columns / 2)))
      if (isChained ? word != makeTicket(getKey(own[kSums]), index)
                    : isTicket(word))
        fault("adds to sums in flight that are not those of one product, in "
              "their order");
  if (isChained) {
    Warpgroup::Sums &earlier = redeem(own[kSums]);
    if (earlier.values.size() != kRows * columns)
      fault("adds to the sums in flight of a product of another shape");
    std::vector<float> sums = std::move(earlier.values);
    getGroup().sums.erase(getKey(own[kSums]));
    return sums;
  }
  std::vector<float> sums(kRows * columns);
  for (const Thread &thread : threads)
    for (size_t index = 0; index < columns / 2; ++index)
      sums[locateSum(thread, index, columns)] =
          toFloat(thread.operands[kSums + index]);
  return sums;
}

static void multiply(MutableArrayRef<Thread> threads) {
  Machine &machine = Machine::get();
  Operands own = self().operands;
  for (size_t operand = kColumns; operand < kRight; ++operand)
    machine.expectUniform(threads, operand, "the form of a product");
  machine.expectUniform(threads, kRight, "the right matrix of a product");
  if (!own[kLeftInRegisters])
    machine.expectUniform(threads, kLeft, "the left matrix of a product");

  uint32_t product = ++getGroup().products;
  Stamp stamp = self().stamp(Action::Product);
  stamp.agent = getGroupAgent();
  stamp.time = product;
  stamp.isAsync = true;
  size_t columns = own[kColumns];
  float left[kRows * kDepth], right[kDepth * kMaxColumns];
  for (size_t row = 0; row < kRows; row += kWarpRows) {
    ArrayRef<Thread> warp = threads.slice(row / kWarpRows * kLanes, kLanes);
    if (own[kLeftInRegisters])
      gatherLeft(warp, kLeft, own[kIsBFloat], left + row * kDepth);
    else
      SharedMatrix(own[kLeft], own[kTransposesLeft])
          .read(row, row + kWarpRows, stamp, warp,
                [&](size_t m, size_t k, float x) { left[m * kDepth + k] = x; });
  }
  SharedMatrix(own[kRight], own[kTransposesRight])
      .read(0, columns, stamp, threads,
            [&](size_t n, size_t k, float x) { right[k * columns + n] = x; });

  std::vector<float> sums = takeSums(threads, columns);
  multiplyAdd(left, right, sums.data(), kRows, columns);
  getGroup().sums[product % kTicketProducts] = {product, std::move(sums),
                                                kRows * columns};
  for (Thread &thread : threads) {
    thread.lastProduct = product;
    for (size_t index = 0; index < columns / 2; ++index)
      thread.results[index] = makeTicket(product, index);
  }
}

static void waitForGroups(uint64_t pending) {
  std::vector<uint32_t> &groups = self().productGroups;
  if (groups.size() <= pending)
    return;
  auto unfinished = groups.end() - static_cast<int64_t>(pending);
  self().known.raise(getGroupAgent(), *std::prev(unfinished));
  groups.erase(groups.begin(), unfinished);
}

static void waitForSums(Operands operands, Results results) {
  waitForGroups(operands[kPending]);
  for (auto [index, word] : llvm::enumerate(
           ArrayRef(operands + kAwaited, operands[kAwaitedCount]))) {
    results[index] = word;
    if (!isTicket(word))
      continue;
    Warpgroup::Sums &sums = redeem(word);
    if (sums.product > self().known[getGroupAgent()])
      fault("takes the sums of a product that is still in flight after a wait "
            "for all but {0} committed groups",
            operands[kPending]);
    results[index] = toWord(sums.values[locateSum(
        self(), word % kTicketRegisters, sums.values.size() / kRows)]);
    if (--sums.unread == 0)
      getGroup().sums.erase(getKey(word));
  }
}

/// A warpgroup can take only the registers that others of its block give back.
static void moveRegisters(int64_t count, bool increases) {
  Machine &machine = Machine::get();
  ThreadBlock &block = *self().block;
  int64_t &own = getGroup().registers;
  if (!own)
    own = llvm::alignTo(machine.getKernel().registers, 8);
  if (!own)
    fault(
        "sets its registers in a kernel with no bound on threads or registers");
  if (count < 24 || count > 256 || count % 8)
    fault("expected a multiple of 8 registers from 24 to 256, but found {0}",
          count);
  if (increases ? count < own : count > own)
    fault("{0} its registers from {1} to {2}",
          increases ? "increases" : "decreases", own, count);
  while (block.spareRegisters < count - own)
    machine.block(block.atRegisters, "a request for registers");
  block.spareRegisters -= count - own;
  own = count;
  machine.wake(block.atRegisters);
}

template <bool Increases>
static void setRegisters(uint32_t count) {
  uint64_t operand = count;
  Machine::get().meet(
      kWarpgroupThreads,
      Increases ? "a request for registers" : "a return of registers", &operand,
      nullptr, [&](MutableArrayRef<Thread> threads) {
        Machine::get().expectUniform(threads, 0, "its number of registers");
        moveRegisters(count, Increases);
      });
}

void emulator::addWarpgroupHooks(HookTable &table) {
  table.addPacked(kProduct, [](Operands operands, Results results) {
    Machine::get().meet(kWarpgroupThreads, "a warpgroup's product", operands,
                        results, multiply);
  });
  table.addPacked(kWait, waitForSums);
  // `checkProductRegisters` has seen to the fences.
  table.add("nvvm.wgmma.fence.sync.aligned", [] {});
  table.add("nvvm.wgmma.commit_group.sync.aligned",
            [] { self().productGroups.push_back(self().lastProduct); });
  table.add("nvvm.wgmma.wait_group.sync.aligned", waitForGroups);
  table.add("nvvm.setmaxnreg.inc.sync.aligned.u32", setRegisters<true>);
  table.add("nvvm.setmaxnreg.dec.sync.aligned.u32", setRegisters<false>);
}
