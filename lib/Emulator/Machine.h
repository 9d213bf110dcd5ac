// The emulated GPU: a fiber per thread, for the blocks that run together.

#ifndef SOFTMAX_LIB_EMULATOR_MACHINE_H
#define SOFTMAX_LIB_EMULATOR_MACHINE_H

#include "State.h"

#include <random>

namespace mlir::softmax::emulator {

/// As on the GPU, a shared address has its block's rank in the cluster from
/// this bit up, also when it is the thread's own block.
constexpr int kRankShift = 24;
constexpr uint64_t kBlockBytes = uint64_t{1} << kRankShift;

/// The bits of the `flags` that an instrumented access passes.
enum AccessFlag : uint8_t { kWrite = 1, kShared = 2, kAtomic = 4 };

class Machine {
public:
  Machine(const HostKernel &kernel, const SoftmaxRtLaunch &launch,
          ArrayRef<Allocation> memory, const Unfinished &earlier,
          uint64_t seed);
  Machine(const Machine &) = delete;
  ~Machine();

  /// Runs `count` blocks together, from the one with flat index `first` on.
  Error run(int64_t first, int64_t count);

  /// What this launch leaves to the next.
  Unfinished getUnfinished() const;

  /// The machine and the thread that are running now.
  static Machine &get();
  Thread &getThread() const { return *current; }
  const HostKernel &getKernel() const { return kernel; }
  const SoftmaxRtLaunch &getLaunch() const { return launch; }
  /// A number below `count` that the seed decides.
  size_t choose(size_t count) { return random() % count; }

  /// Suspends the thread until another wakes `queue`.
  void block(std::vector<Thread *> &queue, const char *reason);
  void wake(std::vector<Thread *> &queue);
  /// Waits for the `size` threads of the warp or warpgroup. The last of them
  /// calls `execute` for all. This alone orders no accesses to memory.
  void meet(int size, const char *instruction, Operands operands,
            Results results,
            function_ref<void(MutableArrayRef<Thread>)> execute);
  /// Faults unless the threads that have met agree on an operand.
  void expectUniform(ArrayRef<Thread> team, size_t operand, const char *what);

  void syncBlock();
  void arriveAtCluster(bool publish);
  void waitForCluster();
  void waitForEarlierLaunch();

  /// Checks a load or a store, and returns the host memory for it.
  void *access(uint64_t address, uint64_t bytes, uint64_t alignment,
               unsigned flags);
  /// The same for any access to the block's own shared memory, which the
  /// accesses it conflicts with must precede for each of `observers`.
  char *accessShared(uint64_t address, uint64_t bytes, uint64_t alignment,
                     const Stamp &stamp, ArrayRef<Thread> observers);
  /// Stores a word in any block of the cluster, and reports it to a barrier
  /// there.
  void send(uint64_t address, const void *word, uint64_t bytes,
            uint64_t barrierAddress);
  /// Where `address` is in the block's own shared memory, as it must be.
  uint64_t getOffset(uint64_t address);
  /// The block whose shared memory has `address`, which must be running.
  ThreadBlock &findOwner(uint64_t address);
  /// A barrier in any block of the cluster, which the thread must know of.
  MemoryBarrier &findBarrier(uint64_t address);
  /// Starts a copy to any block's shared memory. Any access there is a race
  /// until it lands.
  void startCopy(uint64_t address, uint64_t bytes, uint64_t alignment);
  /// Ends one in the own block at the time of `stamp`, and returns the host
  /// memory to fill.
  char *landCopy(uint64_t offset, uint64_t bytes, Stamp stamp);

  /// Ends the launch with an error. Fibers are not unwound, so `message` must
  /// be the only thing on the stack that owns memory.
  [[noreturn]] void fault(std::string message);

private:
  static void enter();
  void initialize(ThreadBlock &block, int64_t flat);
  Error createFibers(size_t count);
  void leave();
  std::string describe(const Thread &thread) const;
  std::string describeDeadlock() const;

  void checkAlignment(uint64_t address, uint64_t bytes, uint64_t alignment,
                      Action action);
  /// Gives the index of the region.
  size_t checkBounds(ArrayRef<Allocation> regions, uint64_t address,
                     uint64_t bytes, Action action);
  void checkRace(const Stamp &earlier, const Stamp &now,
                 ArrayRef<Thread> observers, uint64_t address);
  void record(History &history, const Stamp &now, ArrayRef<Thread> observers,
              uint64_t address);
  char *accessBlock(ThreadBlock &owner, uint64_t address, uint64_t bytes,
                    Stamp stamp, ArrayRef<Thread> observers);
  void checkOverlap(size_t region, uint64_t address, uint64_t bytes,
                    Action action);
  void poll(uint64_t address);

  const HostKernel &kernel;
  const SoftmaxRtLaunch &launch;
  std::vector<Allocation> memory, shared;
  std::mt19937_64 random;

  const Unfinished &earlier;
  std::vector<Footprint> footprints;
  /// Whether the launch before must end before the next can start.
  bool outlastsEarlier;

  MutableArrayRef<char> stacks;
  Fiber scheduler;
  std::vector<Fiber> fibers;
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
