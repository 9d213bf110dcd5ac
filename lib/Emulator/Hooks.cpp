// The functions that stand in for NVVM intrinsics, under the intrinsics' names.

#include "Hooks.h"

#include <cmath>

using namespace mlir;
using namespace mlir::softmax::emulator;

static const SoftmaxRtLaunch &grid() { return Machine::get().getLaunch(); }

static float flushSubnormal(float x) {
  return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x;
}

template <int Axis>
static void addRegisters(HookTable &table) {
  auto add = [&](StringRef name, int64_t (*read)()) {
    table.add("nvvm.read.ptx.sreg." + name + "." + Twine("xyz"[Axis]), read);
  };
  add("tid", [] {
    int64_t id = self().id;
    for (int axis = 0; axis < Axis; ++axis)
      id /= grid().block[axis];
    return id % grid().block[Axis];
  });
  add("ntid", [] { return grid().block[Axis]; });
  add("ctaid", [] { return self().block->id[Axis]; });
  add("nctaid", [] { return grid().grid[Axis]; });
}

static llvm::StringMap<void *> listHooks() {
  HookTable table;
  addRegisters<0>(table);
  addRegisters<1>(table);
  addRegisters<2>(table);
  addWarpHooks(table);
  addBarrierHooks(table);
  addCopyHooks(table);
  addMatrixHooks(table);
  addWarpgroupHooks(table);
  table.add("emulator.access", [](uint64_t address, uint64_t bytes,
                                  uint64_t alignment, uint64_t flags) {
    return Machine::get().access(address, bytes, alignment, flags);
  });
  table.add("emulator.window", [] { return self().block->window; });
  table.add("__assertfail", [](const char *message) {
    fault("failed assertion: {0}", message);
  });
  table.add("nvvm.exit",
            [] { fault("exit is emulated only after a failed assertion"); });
  table.add("nvvm.griddepcontrol.wait",
            [] { Machine::get().waitForEarlierLaunch(); });
  table.add("nvvm.griddepcontrol.launch.dependents",
            [] { self().block->hasReleased = true; });
  table.add("nvvm.mapa.shared.cluster", [](uint64_t address, uint32_t rank) {
    return address % kBlockBytes + rank * kBlockBytes;
  });
  table.add("nvvm.prmt", [](uint32_t low, uint32_t high, uint32_t places) {
    if (places & 0x8888)
      fault("a permutation of bytes that spreads a sign is not emulated");
    uint64_t bytes = uint64_t{high} << 32 | low;
    uint32_t word = 0;
    for (int byte = 0; byte < 4; ++byte)
      word |= (bytes >> 8 * (places >> 4 * byte & 7) & 0xff) << 8 * byte;
    return word;
  });
  table.add("nvvm.ex2.approx.ftz.f32",
            [](float x) { return flushSubnormal(std::exp2(x)); });
  table.add("nvvm.rcp.approx.ftz.f",
            [](float x) { return flushSubnormal(1 / flushSubnormal(x)); });
  return std::move(table.hooks);
}

const llvm::StringMap<void *> &softmax::emulator::getHooks() {
  static const llvm::StringMap<void *> hooks = listHooks();
  return hooks;
}
