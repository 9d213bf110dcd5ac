// Instructions by which the lanes of a warp exchange values.

#include "Hooks.h"

#include <bit>

using namespace mlir;
using namespace mlir::softmax::emulator;

static void expectWholeWarp(bool isWhole) {
  if (!isWhole)
    fault("only instructions of a whole warp are emulated");
}

template <typename T>
static T shuffleXor(uint32_t members, T value, uint32_t mask, uint32_t clamp) {
  expectWholeWarp(members == UINT32_MAX && clamp == kLanes - 1);
  uint64_t operands[] = {std::bit_cast<uint32_t>(value),
                         static_cast<uint64_t>(self().id ^ mask) % kLanes};
  uint64_t result = 0;
  Machine::get().meet(kLanes, "a shuffle", operands, &result,
                      [](MutableArrayRef<Thread> warp) {
                        for (Thread &lane : warp)
                          lane.results[0] = warp[lane.operands[1]].operands[0];
                      });
  return std::bit_cast<T>(static_cast<uint32_t>(result));
}

static int32_t getMax(int32_t x, int32_t y) { return std::max(x, y); }
static int32_t getUnion(int32_t x, int32_t y) { return x | y; }
static int32_t getSum(int32_t x, int32_t y) {
  return static_cast<int32_t>(int64_t{x} + y);
}

template <auto Combine>
static int32_t reduce(const char *instruction, uint32_t members,
                      int32_t value) {
  expectWholeWarp(members == UINT32_MAX);
  uint64_t operand = value, result = 0;
  Machine::get().meet(
      kLanes, instruction, &operand, &result, [](MutableArrayRef<Thread> warp) {
        auto all = static_cast<int32_t>(warp.front().operands[0]);
        for (const Thread &lane : warp.drop_front())
          all = Combine(all, static_cast<int32_t>(lane.operands[0]));
        for (Thread &lane : warp)
          lane.results[0] = all;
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
  // Only the lowest bit of an `i1` is defined.
  table.add("nvvm.vote.any.sync", [](uint32_t members, int32_t condition) {
    return reduce<getUnion>("a vote", members, condition & 1);
  });
  table.add("nvvm.redux.sync.max", [](int32_t value, uint32_t members) {
    return reduce<getMax>("a reduction", members, value);
  });
  table.add("nvvm.redux.sync.or", [](int32_t value, uint32_t members) {
    return reduce<getUnion>("a union", members, value);
  });
  table.add("nvvm.redux.sync.add", [](int32_t value, uint32_t members) {
    return reduce<getSum>("a sum", members, value);
  });
  table.add("nvvm.bar.warp.sync", syncWarp);
}
