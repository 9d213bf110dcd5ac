// Instructions by which the lanes of a warp exchange values.

#include "Hooks.h"

#include <bit>

using namespace mlir;
using namespace mlir::softmax::emulator;

static void expectWholeWarp(bool isWhole) {
  if (!isWhole)
    fault("only instructions of a whole warp are emulated");
}

/// Gives the value that lane `source` offers.
template <typename T>
static T shuffle(uint32_t members, T value, uint32_t source, uint32_t clamp) {
  expectWholeWarp(members == UINT32_MAX && clamp == kLanes - 1);
  uint64_t operands[] = {std::bit_cast<uint32_t>(value), source % kLanes};
  uint64_t result = 0;
  Machine::get().meet(kLanes, "a shuffle", operands, &result,
                      [](MutableArrayRef<Thread> warp) {
                        for (Thread &lane : warp)
                          lane.results[0] = warp[lane.operands[1]].operands[0];
                      });
  return std::bit_cast<T>(static_cast<uint32_t>(result));
}

template <typename T>
static T shuffleXor(uint32_t members, T value, uint32_t mask, uint32_t clamp) {
  return shuffle(members, value, self().id ^ mask, clamp);
}

static int32_t findMax(const char *instruction, uint32_t members,
                       int32_t value) {
  expectWholeWarp(members == UINT32_MAX);
  uint64_t operand = value, result = 0;
  Machine::get().meet(
      kLanes, instruction, &operand, &result, [](MutableArrayRef<Thread> warp) {
        int32_t most = INT32_MIN;
        for (const Thread &lane : warp)
          most = std::max(most, static_cast<int32_t>(lane.operands[0]));
        for (Thread &lane : warp)
          lane.results[0] = most;
      });
  return static_cast<int32_t>(result);
}

static void syncWarp(uint32_t members) {
  expectWholeWarp(members == UINT32_MAX);
  Machine::get().meet(kLanes, "a warp barrier", nullptr, nullptr,
                      [](MutableArrayRef<Thread> warp) {
                        Clock clock;
                        for (Thread &lane : warp)
                          lane.release(clock);
                        for (Thread &lane : warp)
                          lane.known = clock;
                      });
}

void softmax::emulator::addWarpHooks(HookTable &table) {
  table.add("nvvm.shfl.sync.bfly.f32", shuffleXor<float>);
  table.add("nvvm.shfl.sync.bfly.i32", shuffleXor<uint32_t>);
  table.add("nvvm.shfl.sync.idx.f32", shuffle<float>);
  table.add("nvvm.shfl.sync.idx.i32", shuffle<uint32_t>);
  // Only the lowest bit of an `i1` is defined.
  table.add("nvvm.vote.any.sync", [](uint32_t members, int32_t condition) {
    return findMax("a vote", members, condition & 1);
  });
  table.add("nvvm.redux.sync.max", [](int32_t value, uint32_t members) {
    return findMax("a reduction", members, value);
  });
  table.add("nvvm.bar.warp.sync", syncWarp);
}
