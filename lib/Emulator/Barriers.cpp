// Barriers among a part of a block: the numbered ones, and those in memory.

#include "Assembly.h"
#include "Hooks.h"

#include <cstring>

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::emulator;

/// The barrier counts whole warps, so one lane stands for each.
static void arriveAsWarp(MutableArrayRef<Thread> warp, uint32_t id,
                         uint32_t threads, bool waits) {
  Machine &machine = Machine::get();
  ThreadBlock &block = *self().block;
  machine.expectUniform(warp, 0, "the number of a barrier");
  machine.expectUniform(warp, 1, "the threads of a barrier");
  if (id >= block.namedBarriers.size() || !threads || threads % kLanes)
    fault("expected a barrier below 16 among whole warps, but found barrier "
          "{0} among {1} threads",
          id, threads);
  if (id == 0 && !block.atBarrier.empty())
    fault("uses barrier 0 while others wait at it for the whole block");
  NamedBarrier &barrier = block.namedBarriers[id];
  if (barrier.arrived && barrier.expected != threads)
    fault("expects {0} threads at barrier {1}, but others expect {2}", threads,
          id, barrier.expected);

  for (Thread &lane : warp)
    lane.release(barrier.clock);
  barrier.expected = threads;
  barrier.arrived += kLanes;
  if (barrier.arrived < threads) {
    if (waits)
      machine.block(barrier.waiting, "a named barrier");
    return;
  }
  auto acquire = [&](const Thread &member) {
    for (Thread &lane : block.getTeam(member, kLanes))
      lane.known.join(barrier.clock);
  };
  for (const Thread *member : barrier.waiting)
    acquire(*member);
  if (waits)
    acquire(self());
  machine.wake(barrier.waiting);
  barrier = {};
}

template <bool Waits>
static void arriveAtNamed(uint32_t id, uint32_t threads) {
  uint64_t operands[] = {id, threads};
  Machine::get().meet(
      kLanes, Waits ? "a named barrier" : "an arrival at a named barrier",
      operands, nullptr, [&](MutableArrayRef<Thread> warp) {
        arriveAsWarp(warp, id, threads, Waits);
      });
}

/// What a barrier's memory holds, so that a store over it shows.
constexpr uint64_t kBarrierMark = 0x7ff1ba221e2ba221;
/// The limit on a barrier's counts of arrivals and of bytes.
constexpr int64_t kMaxCount = (1 << 20) - 1;

static char *touch(uint64_t address, Action action) {
  Stamp stamp = self().stamp(action);
  stamp.isBarrier = action == Action::Store;
  return Machine::get().accessShared(address, sizeof(kBarrierMark),
                                     sizeof(kBarrierMark), stamp, self());
}

static void initialize(uint64_t address, uint32_t count) {
  if (count < 1 || count > kMaxCount)
    fault("expected a barrier for 1 to {0} arrivals, but found {1}", kMaxCount,
          count);
  std::memcpy(touch(address, Action::Store), &kBarrierMark,
              sizeof(kBarrierMark));
  ThreadBlock &block = *self().block;
  MemoryBarrier &barrier = block.memoryBarriers[address % kBlockBytes];
  if (!barrier.copies.empty() || !barrier.waiting.empty())
    fault("initializes the barrier at address {0}, which is in use", address);
  barrier = {self().stamp(Action::Store), block.agents++, count, count};
}

MemoryBarrier &emulator::getMemoryBarrier(uint64_t address) {
  auto found =
      self().block->memoryBarriers.find(Machine::get().getOffset(address));
  if (found == self().block->memoryBarriers.end())
    fault("no barrier has been initialized at address {0}", address);
  if (std::memcmp(touch(address, Action::Load), &kBarrierMark,
                  sizeof(kBarrierMark)) != 0)
    fault("the barrier at address {0} has been overwritten", address);
  return found->second;
}

/// Gives the barrier's state, which kernels do not use.
static uint64_t arrive(uint64_t address, uint32_t bytes) {
  Machine &machine = Machine::get();
  bool isNear = &machine.findOwner(address) == self().block;
  MemoryBarrier &barrier =
      isNear ? getMemoryBarrier(address) : machine.findBarrier(address);
  if (!barrier.missingArrivals)
    fault("arrives at the barrier at address {0}, whose phase {1} already has "
          "its {2} arrivals",
          address, barrier.phase, barrier.expected);
  barrier.missingBytes += bytes;
  if (barrier.missingBytes > kMaxCount)
    fault("expected at most {0} bytes for a barrier, but found {1}", kMaxCount,
          barrier.missingBytes);
  self().release(isNear ? barrier.arrived : barrier.arrivedAfar[self().block]);
  --barrier.missingArrivals;
  if (barrier.advance())
    machine.wake(barrier.waiting);
  return 0;
}

/// A try may time out. So the first one on an open phase fails, and only the
/// next one sleeps.
static uint32_t tryWait(uint64_t address, uint32_t parity) {
  if (parity > 1)
    fault("expected a parity of 0 or 1, but found {0}", parity);
  MemoryBarrier &barrier = getMemoryBarrier(address);
  auto isOpen = [&] { return barrier.phase % 2 == parity; };
  if (isOpen() && !std::exchange(self().hasTried, true))
    return false;
  while (isOpen()) {
    landBoxes(barrier);
    if (isOpen())
      Machine::get().block(barrier.waiting, "a barrier in memory");
  }
  self().hasTried = false;
  self().known.join(barrier.completed);
  for (const auto &[block, clock] : barrier.completedAfar)
    self().knownAfar[block].join(clock);
  return true;
}

template <typename Word>
static void send(uint32_t address, Word word, uint32_t barrier) {
  Machine::get().send(address, &word, sizeof(word), barrier);
}

void emulator::addBarrierHooks(HookTable &table) {
  table.add("nvvm.barrier.cta.sync.aligned.all",
            [](uint32_t) { Machine::get().syncBlock(); });
  table.add("nvvm.barrier.cluster.arrive",
            [] { Machine::get().arriveAtCluster(/*publish=*/true); });
  table.add("nvvm.barrier.cluster.arrive.relaxed",
            [] { Machine::get().arriveAtCluster(/*publish=*/false); });
  table.add("nvvm.barrier.cluster.wait",
            [] { Machine::get().waitForCluster(); });

  table.add("nvvm.barrier.cta.sync.aligned.count", arriveAtNamed<true>);
  table.add("nvvm.barrier.cta.arrive.aligned.count", arriveAtNamed<false>);

  table.add("nvvm.mbarrier.init.shared", initialize);
  table.add("nvvm.mbarrier.arrive.shared",
            [](uint64_t address) { return arrive(address, 0); });
  table.add("nvvm.mbarrier.arrive.scope.cta.space.cluster",
            [](uint64_t address, uint32_t count) {
              if (count != 1)
                fault("only single arrivals are emulated");
              arrive(address, 0);
            });
  table.add("nvvm.mbarrier.arrive.expect.tx.scope.cta.space.cta", arrive);
  table.add("nvvm.mbarrier.try.wait.parity.scope.cta.space.cta", tryWait);
  table.add("nvvm.mbarrier.try.wait.parity.tl.scope.cta.space.cta",
            [](uint64_t barrier, uint32_t parity, uint32_t /*limit*/) {
              return tryWait(barrier, parity);
            });

  table.add(kSend, send<uint32_t>);
  table.add(kWideSend, send<uint64_t>);

  table.add("nvvm.fence.mbarrier_init.release.cluster",
            [] { self().barriersFenced = self().time++; });
  table.add("nvvm.fence.proxy.async.global", [] {});
  for (StringRef space : {"", ".shared_cta"})
    table.add("nvvm.fence.proxy.async" + space, [] {
      self().storesFenced = self().barriersFenced = self().time++;
    });
}
