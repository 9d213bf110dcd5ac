// What the emulated GPU keeps for a thread and for a block.

#ifndef SOFTMAX_LIB_EMULATOR_STATE_H
#define SOFTMAX_LIB_EMULATOR_STATE_H

#include "Fiber.h"
#include "softmax/Emulator/Emulator.h"
#include "llvm/ADT/DenseMap.h"

#include <array>
#include <map>

namespace mlir::softmax::emulator {

constexpr int kLanes = 32, kWarpgroupThreads = 128, kMaxThreads = 1024;
/// Copies and matrix instructions move shared memory in pieces of this size.
constexpr uint64_t kChunkBytes = 16;

struct Thread;
struct ThreadBlock;

/// What acts in a block, each with a time of its own: the launch before this
/// one, the products of each warpgroup, each thread, and after the threads the
/// copies of each barrier in memory.
enum Agent : uint8_t {
  kEarlierLaunch,
  kFirstWarpgroup,
  kFirstThread = kFirstWarpgroup + kMaxThreads / kWarpgroupThreads
};

/// A vector clock: for each agent, the last time known to have passed. Kernels
/// that meet only as whole blocks leave theirs empty.
class Clock {
public:
  uint32_t operator[](size_t agent) const {
    return agent < times.size() ? times[agent] : 0;
  }
  void raise(size_t agent, uint32_t time) {
    times.resize(std::max(times.size(), agent + 1));
    times[agent] = std::max(times[agent], time);
  }
  void join(const Clock &other) {
    times.resize(std::max(times.size(), other.times.size()));
    std::transform(other.times.begin(), other.times.end(), times.begin(),
                   times.begin(),
                   [](uint32_t a, uint32_t b) { return std::max(a, b); });
  }

private:
  SmallVector<uint32_t, 2> times;
};

/// The clocks of other blocks, as far as their arrivals have told.
using FarClocks = std::map<const ThreadBlock *, Clock>;

enum class Action : uint8_t { Load, Product, Send, Store, Copy };

inline bool isWrite(Action action) { return action >= Action::Store; }

/// Who accessed shared memory, and when.
struct Stamp {
  /// The time of a copy that has not landed, which comes before nothing.
  static constexpr uint32_t kInFlight = UINT32_MAX;

  const Thread *thread;
  uint32_t agent, time;
  /// The thread's counts of block and cluster barriers.
  uint32_t barriers, arrivals;
  Action action;
  /// Whether the access goes on after its instruction, so that only the clock
  /// of `agent` tells that it has ended.
  bool isAsync = false;
  /// Whether it initializes a barrier.
  bool isBarrier = false;
  /// Two such accesses do not race.
  bool isAtomic = false;
  /// The bytes of a chunk that it covers, as bits.
  uint16_t bytes = 0;
};

/// The accesses to a chunk of shared memory that a later one could race with.
struct History {
  SmallVector<Stamp, 1> writes, reads;
};

/// An instruction's operands and results, a word each.
using Operands = const uint64_t *;
using Results = uint64_t *;

/// A `cp.async`, which fills up its chunk with zeros.
struct ChunkCopy {
  uint64_t to;
  const void *from;
  uint32_t size, bytes, group;
};

/// A bulk copy to global memory, which may add f32 numbers there.
struct BulkCopy {
  uint64_t to, from, bytes;
  bool adds;
  /// Empty until it has read its source.
  std::vector<float> numbers;
};

struct Thread {
  uint32_t getAgent() const { return kFirstThread + id; }
  Stamp stamp(Action action) const {
    return {this, getAgent(), time, barriers, arrivals, action};
  }
  /// Puts all that the thread has done or seen before whoever joins `clock`.
  void release(Clock &clock) {
    clock.join(known);
    clock.raise(getAgent(), time++);
  }

  ThreadBlock *block;
  int64_t id;
  Fiber *fiber;
  /// What it is blocked at, or null.
  const char *waitsAt = nullptr;
  /// Of the instruction at which it meets its warp or warpgroup.
  Operands operands = nullptr;
  Results results = nullptr;
  bool exited = false;

  /// How many block barriers it has passed, and cluster barriers arrived at.
  uint32_t barriers = 0, arrivals = 0;
  /// The last cluster barrier it has waited for, and the last such that
  /// published all writes before it.
  uint32_t waits = 0, acquired = 0;
  uint32_t time = 1;
  Clock known;
  FarClocks knownAfar;
  /// Up to which time copies and products can see its stores, and its barriers.
  uint32_t storesFenced = 0, barriersFenced = 0;

  /// How often it has polled each address since the grid's last atomic store.
  llvm::SmallDenseMap<uint64_t, int, 2> polls;
  uint64_t pollsSince = 0;
  /// Whether its last try of a barrier in memory failed.
  bool hasTried = false;

  /// Its copies in flight, oldest first, and how many groups it has committed.
  std::vector<ChunkCopy> copies;
  uint32_t copyGroups = 0;
  std::vector<BulkCopy> bulkCopies;
  /// Its last product, and the last one of each group that it has not awaited.
  uint32_t lastProduct = 0;
  std::vector<uint32_t> productGroups;
};

/// Threads that carry out an instruction together.
struct Team {
  const char *instruction = nullptr;
  std::vector<Thread *> waiting;
};

struct Warpgroup {
  Team team;
  /// Per thread, or 0 while it has those of the launch.
  int64_t registers = 0;
  uint32_t products = 0;
  /// The 64 rows of sums of each product that no later one has taken over.
  struct Sums {
    uint32_t product;
    std::vector<float> values;
    /// How many of them no wait has handed out.
    size_t unread;
  };
  std::map<uint32_t, Sums> sums;
};

struct NamedBarrier {
  uint32_t expected = 0, arrived = 0;
  Clock clock;
  /// One thread for each warp.
  std::vector<Thread *> waiting;
};

/// A copy of a box of a tensor map.
struct BoxCopy {
  /// One of the block that it goes to.
  const Thread *thread;
  uint64_t to;
  const SoftmaxRtTensorMap *map;
  std::array<int64_t, 5> coordinates;
};

/// An `mbarrier`.
struct MemoryBarrier {
  Stamp initialized;
  uint32_t agent;
  int64_t expected, missingArrivals, missingBytes = 0;
  uint32_t phase = 0;
  /// What has arrived so far, and what had when the last phase ended.
  Clock arrived, completed;
  FarClocks arrivedAfar, completedAfar;
  std::vector<BoxCopy> copies;
  std::vector<Thread *> waiting;

  /// Ends the phase, if nothing is missing.
  bool advance() {
    if (missingArrivals || missingBytes)
      return false;
    arrived.raise(agent, ++phase);
    completed = arrived;
    completedAfar = arrivedAfar;
    missingArrivals = expected;
    return true;
  }
};

struct ThreadBlock {
  /// The warp or warpgroup that has `thread`.
  MutableArrayRef<Thread> getTeam(const Thread &thread, int size) {
    return MutableArrayRef(threads).slice(thread.id / size * size, size);
  }

  std::array<int64_t, 3> id;

  std::vector<Thread> threads;
  std::vector<Team> warps;
  std::vector<Warpgroup> warpgroups;
  size_t running;
  /// Whether it has let the next launch start.
  bool hasReleased;

  std::vector<Thread *> atBarrier;
  std::array<NamedBarrier, 16> namedBarriers;
  /// By offset.
  std::map<uint64_t, MemoryBarrier> memoryBarriers;
  uint32_t agents;

  /// Registers that warpgroups have given back, per thread of one.
  int64_t spareRegisters;
  std::vector<Thread *> atRegisters;

  /// The address at which its shared memory starts.
  uint64_t window;
  std::vector<char> shared;
  std::vector<History> history;
};

} // namespace mlir::softmax::emulator

#endif // SOFTMAX_LIB_EMULATOR_STATE_H
