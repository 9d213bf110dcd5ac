// The emulated GPU: a fiber per thread, for the blocks that run together.

#ifndef SOFTMAX_LIB_EMULATOR_MACHINE_H
#define SOFTMAX_LIB_EMULATOR_MACHINE_H

#include "softmax/Emulator/Emulator.h"
#include "llvm/ADT/DenseMap.h"

#include <array>
#include <random>
#include <ucontext.h>

namespace mlir::softmax::emulator {

constexpr int kLanes = 32;
/// A shared address with a block's rank plus one from this bit up is in that
/// block of the cluster.
constexpr int kRankShift = 32;

/// The bits of the `flags` that an instrumented access passes.
enum AccessFlag : uint8_t { kWrite = 1, kShared = 2, kAtomic = 4 };

struct ThreadBlock;

struct Thread {
  ThreadBlock *block;
  int64_t id;
  ucontext_t context;
  /// What it is blocked at, or null.
  const char *waitsAt = nullptr;
  bool exited = false;
  /// How many block barriers it has passed, and cluster barriers arrived at.
  uint32_t barriers = 0, arrivals = 0;
  /// The last cluster barrier it has waited for, and the last such that
  /// published all writes before it.
  uint32_t waits = 0, acquired = 0;
  /// How often it has polled each address since the grid's last atomic store.
  llvm::SmallDenseMap<uint64_t, int, 2> polls;
  uint64_t pollsSince = 0;
};

/// When an access happened, in terms of the barriers its thread had passed.
struct Stamp {
  const Thread *thread = nullptr;
  uint32_t barriers = 0, arrivals = 0;
};

/// The accesses to a byte of shared memory that a later one could race with.
struct History {
  Stamp write;
  std::array<Stamp, 2> reads;
};

struct Warp {
  std::array<uint32_t, kLanes> offered, received, masks;
  std::vector<Thread *> waiting;
};

struct ThreadBlock {
  std::array<int64_t, 3> id;

  std::vector<Thread> threads;
  std::vector<Warp> warps;
  std::vector<Thread *> atBarrier;
  size_t running;
  std::vector<char> shared;
  std::vector<History> history;
};

class Machine {
public:
  Machine(const HostKernel &kernel, const SoftmaxRtLaunch &launch,
          ArrayRef<Allocation> memory, uint64_t seed);
  Machine(const Machine &) = delete;
  ~Machine();

  /// Runs `count` blocks together, from the one with flat index `first` on.
  Error run(int64_t first, int64_t count);

  /// The machine and the thread that are running now.
  static Machine &get();
  Thread &getThread() const { return *current; }
  const SoftmaxRtLaunch &getLaunch() const { return launch; }

  // What a thread can do. Each may switch to another thread.
  uint32_t shuffle(uint32_t value, uint32_t mask);
  void syncBlock();
  void arriveAtCluster(bool publish);
  void waitForCluster();
  /// Checks an access, and returns the host memory for it.
  void *access(uint64_t address, uint64_t bytes, uint64_t alignment,
               unsigned flags);

  /// Ends the launch with an error. Fibers are not unwound, so `message` must
  /// be the only thing on the stack that owns memory.
  [[noreturn]] void fault(std::string message);

private:
  static void enter();
  void block(std::vector<Thread *> &queue, const char *reason);
  void wake(std::vector<Thread *> &queue);
  std::string describe(const Thread &thread) const;
  void checkBounds(ArrayRef<Allocation> regions, uint64_t address,
                   uint64_t bytes, unsigned flags);
  void checkRace(const Stamp &earlier, bool wasWrite, bool isWrite,
                 uint64_t address);
  void *accessShared(uint64_t address, uint64_t bytes, unsigned flags);
  void poll(uint64_t address);

  const HostKernel &kernel;
  const SoftmaxRtLaunch &launch;
  std::vector<Allocation> memory;
  std::mt19937_64 random;

  char *stacks = nullptr;
  size_t stackBytes = 0;
  ucontext_t scheduler;
  std::vector<ThreadBlock> blocks;
  std::vector<Thread *> ready, atCluster, polling;
  Thread *current = nullptr;
  std::string failure;

  /// The cluster barrier: its completed phases, and the state of the next.
  uint32_t phases = 0, publishedPhase = 0;
  size_t arrived = 0;
  bool allPublished = true;
  uint64_t atomicStores = 0;
};

} // namespace mlir::softmax::emulator

#endif // SOFTMAX_LIB_EMULATOR_MACHINE_H
