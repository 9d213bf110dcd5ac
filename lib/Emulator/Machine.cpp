// Schedules fibers, and lets warps, blocks and clusters meet.

#include "Machine.h"
#include "llvm/ADT/SmallPtrSet.h"
#include "llvm/ADT/StringExtras.h"

#include <sys/mman.h>

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::emulator;

/// Only the pages that a thread touches are ever backed by memory. The odd
/// number of cache lines keeps the stacks' tops from evicting each other.
constexpr size_t kStackBytes = (256 << 10) + 13 * 64;

static thread_local Machine *active = nullptr;

Machine &Machine::get() { return *active; }

Machine::Machine(const HostKernel &kernel, const SoftmaxRtLaunch &launch,
                 ArrayRef<Allocation> memory, const Unfinished &earlier,
                 uint64_t seed)
    : kernel(kernel), launch(launch), memory(memory), shared(kernel.shared),
      random(seed), earlier(earlier), footprints(memory.size()),
      outlastsEarlier(!launch.overlaps) {
  llvm::append_range(this->memory, kernel.constants);
  if (kernel.dynamicShared)
    shared.push_back({"dynamic shared memory", kernel.dynamicShared,
                      static_cast<uint64_t>(launch.sharedBytes),
                      /*writable=*/true});
  active = this;
}

Machine::~Machine() {
  active = nullptr;
  if (!stacks.empty())
    munmap(stacks.data(), stacks.size());
}

std::string Machine::describe(const Thread &thread) const {
  return llvm::formatv("thread ({0}, {1}) of block ({2}, {3})",
                       thread.id % launch.block[0], thread.id / launch.block[0],
                       thread.block->id[0], thread.block->id[1]);
}

void Machine::fault(std::string message) {
  failure = describe(*current) + ": " + message;
  std::string().swap(message);
  current->fiber->switchTo(scheduler);
  llvm_unreachable("nothing resumes a thread after a fault");
}

/// A fiber runs one thread of each block in turn.
void Machine::enter() {
  for (Machine &machine = get();;) {
    machine.kernel.entry(machine.launch.getArguments());
    machine.leave();
  }
}

void Machine::leave() {
  if (!current->copies.empty() || !current->bulkCopies.empty())
    fault("exits with a copy in flight");
  if (current->lastProduct >
      current->known[kFirstWarpgroup + current->id / kWarpgroupThreads])
    fault("exits with a product in flight");
  current->exited = true;
  if (--current->block->running == 0)
    for (auto &[address, barrier] : current->block->memoryBarriers)
      if (!barrier.copies.empty())
        fault(llvm::formatv("the block exits with a copy in flight, for the "
                            "barrier at address {0}",
                            address));
  current->fiber->switchTo(scheduler);
}

void Machine::block(std::vector<Thread *> &queue, const char *reason) {
  current->waitsAt = reason;
  queue.push_back(current);
  current->fiber->switchTo(scheduler);
  current->waitsAt = nullptr;
}

void Machine::wake(std::vector<Thread *> &queue) {
  llvm::append_range(ready, queue);
  queue.clear();
}

void Machine::meet(int size, const char *instruction, Operands operands,
                   Results results,
                   function_ref<void(MutableArrayRef<Thread>)> execute) {
  ThreadBlock &own = *current->block;
  Team &team = size == kLanes
                   ? own.warps[current->id / kLanes]
                   : own.warpgroups[current->id / kWarpgroupThreads].team;
  if (team.waiting.empty())
    team.instruction = instruction;
  if (team.instruction != instruction)
    fault(llvm::formatv("reaches {0} while {1} waits for it at {2}",
                        instruction, describe(*team.waiting.front()),
                        team.instruction));
  current->operands = operands;
  current->results = results;
  if (static_cast<int>(team.waiting.size()) + 1 < size)
    return block(team.waiting, instruction);
  execute(own.getTeam(*current, size));
  wake(team.waiting);
}

void Machine::expectUniform(ArrayRef<Thread> team, size_t operand,
                            const char *what) {
  for (const Thread &thread : team)
    if (thread.operands[operand] != current->operands[operand])
      fault(llvm::formatv("has {0:x} for {1}, but {2} has {3:x}",
                          current->operands[operand], what, describe(thread),
                          thread.operands[operand]));
}

void Machine::syncBlock() {
  ThreadBlock &own = *current->block;
  if (own.namedBarriers[0].arrived)
    fault("a block barrier while barrier 0 is in use by a part of the block");
  if (own.atBarrier.size() + 1 < own.threads.size()) {
    block(own.atBarrier, "a block barrier");
  } else {
    // The count of barriers orders the threads' own accesses. This passes on
    // what they know of copies and products.
    Clock known;
    for (const Thread &thread : own.threads)
      known.join(thread.known);
    for (Thread &thread : own.threads)
      thread.known = known;
    wake(own.atBarrier);
  }
  ++current->barriers;
}

void Machine::arriveAtCluster(bool publish) {
  if (!launch.cluster)
    fault("a cluster barrier in a launch without clusters");
  if (current->arrivals++ != current->waits)
    fault("arrives at the cluster barrier twice without waiting");
  allPublished &= publish;
  if (++arrived < blocks.size() * blocks.front().threads.size())
    return;
  ++phases;
  if (allPublished)
    publishedPhase = phases;
  arrived = 0;
  allPublished = true;
  wake(atCluster);
}

void Machine::waitForCluster() {
  if (++current->waits != current->arrivals)
    fault("waits at the cluster barrier without having arrived");
  if (phases < current->waits)
    block(atCluster, "the cluster barrier");
  current->acquired = publishedPhase;
}

/// Launches run one after another, so this only makes memory safe to touch.
void Machine::waitForEarlierLaunch() {
  current->known.raise(kEarlierLaunch, 1);
  outlastsEarlier |= !current->block->hasReleased;
}

Unfinished Machine::getUnfinished() const {
  return outlastsEarlier ? Unfinished(footprints) : std::nullopt;
}

/// A loop that has read the same address three times, with no atomic store
/// anywhere since the first, has seen all it can and sleeps until there is one.
void Machine::poll(uint64_t address) {
  if (current->pollsSince == atomicStores && ++current->polls[address] >= 3)
    block(polling, "a loop that polls global memory");
  if (current->pollsSince != atomicStores) {
    current->polls.clear();
    current->pollsSince = atomicStores;
  }
}

void Machine::initialize(ThreadBlock &block, int64_t flat) {
  const int64_t *grid = launch.grid;
  block.id = {flat % grid[0], flat / grid[0] % grid[1],
              flat / grid[0] / grid[1]};

  block.running = launch.block[0] * launch.block[1] * launch.block[2];
  block.threads.assign(block.running, Thread());
  block.warps.resize(llvm::divideCeil(block.running, kLanes));
  block.warpgroups.assign(llvm::divideCeil(block.running, kWarpgroupThreads),
                          {});
  block.namedBarriers = {};
  block.memoryBarriers.clear();
  block.agents = kFirstThread + block.running;
  block.spareRegisters = 0;
  block.hasReleased = false;

  uint64_t bytes =
      shared.empty() ? 0 : shared.back().begin + shared.back().bytes;
  block.window = launch.cluster ? flat % launch.cluster * kBlockBytes : 0;
  block.shared.resize(bytes);
  block.history.resize(llvm::divideCeil(bytes, kChunkBytes));
  for (History &history : block.history) {
    history.writes.clear();
    history.reads.clear();
  }
}

Error Machine::createFibers(size_t count) {
  void *mapped = mmap(nullptr, count * kStackBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED)
    return makeError("no memory for the threads' stacks");
  stacks = {static_cast<char *>(mapped), count * kStackBytes};
  madvise(stacks.data(), stacks.size(), MADV_NOHUGEPAGE);
  for (size_t index = 0; index < count; ++index)
    fibers.emplace_back(std::span(&stacks[index * kStackBytes], kStackBytes),
                        enter);
  return Error::success();
}

/// Names the first thread at each kind of wait. Empty if all have exited.
std::string Machine::describeDeadlock() const {
  SmallVector<std::string> waits;
  llvm::SmallPtrSet<const char *, 4> reasons;
  for (const ThreadBlock &block : blocks) {
    for (const Thread &thread : block.threads)
      if (!thread.exited && reasons.insert(thread.waitsAt).second)
        waits.push_back(llvm::formatv("{0} waits at {1} for ever",
                                      describe(thread), thread.waitsAt));
    for (auto [id, barrier] : llvm::enumerate(block.namedBarriers))
      if (!barrier.waiting.empty())
        waits.push_back(llvm::formatv("barrier {0} has {1} of {2} threads", id,
                                      barrier.arrived, barrier.expected));
    for (const auto &[address, barrier] : block.memoryBarriers)
      if (!barrier.waiting.empty())
        waits.push_back(llvm::formatv(
            "phase {0} of the barrier at address {1} lacks {2} arrivals and "
            "{3} bytes",
            barrier.phase, address, barrier.missingArrivals,
            barrier.missingBytes));
  }
  return llvm::join(waits, "; ");
}

Error Machine::run(int64_t first, int64_t count) {
  blocks.resize(count);
  for (auto [index, block] : llvm::enumerate(blocks))
    initialize(block, first + static_cast<int64_t>(index));
  if (fibers.empty())
    if (Error error = createFibers(count * blocks.front().threads.size()))
      return error;
  for (ThreadBlock &block : blocks) {
    for (auto [id, thread] : llvm::enumerate(block.threads)) {
      thread.block = &block;
      thread.id = static_cast<int64_t>(id);
      thread.fiber = &fibers[ready.size()];
      ready.push_back(&thread);
    }
  }
  phases = publishedPhase = arrived = 0;
  allPublished = true;

  for (uint64_t seen = atomicStores; failure.empty();) {
    if (ready.empty() && std::exchange(seen, atomicStores) != atomicStores)
      wake(polling);
    if (ready.empty())
      break;
    std::swap(ready[choose(ready.size())], ready.back());
    current = ready.back();
    ready.pop_back();
    scheduler.switchTo(*current->fiber);
  }
  if (!failure.empty())
    return makeError("{0}", failure);
  if (std::string waits = describeDeadlock(); !waits.empty())
    return makeError("deadlock: {0}", waits);
  return Error::success();
}
