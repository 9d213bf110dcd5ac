// Schedules fibers, and carries out shuffles and barriers.

#include "Machine.h"

#include <sys/mman.h>

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::emulator;

/// Only the pages that a thread touches are ever backed by memory.
constexpr size_t kStackBytes = 256 << 10;

static thread_local Machine *active = nullptr;

Machine &Machine::get() { return *active; }

Machine::Machine(const HostKernel &kernel, const SoftmaxRtLaunch &launch,
                 ArrayRef<Allocation> memory, uint64_t seed)
    : kernel(kernel), launch(launch), memory(memory), random(seed),
      scheduler() {
  llvm::append_range(this->memory, kernel.constants);
  active = this;
}

Machine::~Machine() {
  active = nullptr;
  if (stacks)
    munmap(stacks, stackBytes);
}

std::string Machine::describe(const Thread &thread) const {
  return llvm::formatv("thread ({0}, {1}) of block ({2}, {3})",
                       thread.id % launch.block[0], thread.id / launch.block[0],
                       thread.block->id[0], thread.block->id[1]);
}

void Machine::fault(std::string message) {
  failure = describe(*current) + ": " + message;
  std::string().swap(message);
  setcontext(&scheduler);
  llvm_unreachable("setcontext does not return");
}

void Machine::enter() {
  Machine &machine = get();
  machine.kernel.entry(machine.launch.getArguments());
  machine.current->exited = true;
  --machine.current->block->running;
}

void Machine::block(std::vector<Thread *> &queue, const char *reason) {
  current->waitsAt = reason;
  queue.push_back(current);
  swapcontext(&current->context, &scheduler);
  current->waitsAt = nullptr;
}

void Machine::wake(std::vector<Thread *> &queue) {
  llvm::append_range(ready, queue);
  queue.clear();
}

uint32_t Machine::shuffle(uint32_t value, uint32_t mask) {
  Warp &warp = current->block->warps[current->id / kLanes];
  int64_t lane = current->id % kLanes;
  warp.offered[lane] = value;
  warp.masks[lane] = mask % kLanes;
  if (warp.waiting.size() + 1 < kLanes) {
    block(warp.waiting, "a shuffle");
  } else {
    for (unsigned each = 0; each < kLanes; ++each)
      warp.received[each] = warp.offered[each ^ warp.masks[each]];
    wake(warp.waiting);
  }
  return warp.received[lane];
}

void Machine::syncBlock() {
  ThreadBlock &own = *current->block;
  if (own.atBarrier.size() + 1 < own.threads.size())
    block(own.atBarrier, "a block barrier");
  else
    wake(own.atBarrier);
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

static void initialize(ThreadBlock &block, int64_t flat,
                       const HostKernel &kernel,
                       const SoftmaxRtLaunch &launch) {
  const int64_t *grid = launch.grid;
  block.id = {flat % grid[0], flat / grid[0] % grid[1],
              flat / grid[0] / grid[1]};

  block.running = launch.block[0] * launch.block[1] * launch.block[2];
  block.threads.resize(block.running);
  block.warps.resize(llvm::divideCeil(block.running, kLanes));
  uint64_t bytes = kernel.shared.empty() ? 0
                                         : kernel.shared.back().begin +
                                               kernel.shared.back().bytes;
  // All ones is NaN in every floating-point type.
  block.shared.assign(bytes, '\xff');
  block.history.assign(bytes, {});
}

Error Machine::run(int64_t first, int64_t count) {
  blocks.resize(count);
  for (auto [index, block] : llvm::enumerate(blocks))
    initialize(block, first + static_cast<int64_t>(index), kernel, launch);
  if (!stacks) {
    stackBytes = count * blocks.front().threads.size() * kStackBytes;
    void *mapped = mmap(nullptr, stackBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED)
      return makeError("no memory for the threads' stacks");
    stacks = static_cast<char *>(mapped);
    madvise(stacks, stackBytes, MADV_NOHUGEPAGE);
  }

  char *stack = stacks;
  for (ThreadBlock &block : blocks) {
    for (auto [id, thread] : llvm::enumerate(block.threads)) {
      thread = Thread();
      thread.block = &block;
      thread.id = static_cast<int64_t>(id);
      getcontext(&thread.context);
      thread.context.uc_stack.ss_sp = std::exchange(stack, stack + kStackBytes);
      thread.context.uc_stack.ss_size = kStackBytes;
      thread.context.uc_link = &scheduler;
      makecontext(&thread.context, enter, 0);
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
    std::swap(ready[random() % ready.size()], ready.back());
    current = ready.back();
    ready.pop_back();
    swapcontext(&scheduler, &current->context);
  }
  if (!failure.empty())
    return makeError("{0}", failure);
  for (const ThreadBlock &block : blocks)
    for (const Thread &thread : block.threads)
      if (!thread.exited)
        return makeError("deadlock: {0} waits at {1} for ever",
                         describe(thread), thread.waitsAt);
  return Error::success();
}
