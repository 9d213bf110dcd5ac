// The functions that stand in for NVVM intrinsics, under the intrinsics' names.

#include "Machine.h"

#include <bit>
#include <cmath>

using namespace mlir;
using namespace mlir::softmax::emulator;

static const Thread &self() { return Machine::get().getThread(); }
static const SoftmaxRtLaunch &grid() { return Machine::get().getLaunch(); }

static float flushSubnormal(float x) {
  return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x;
}

template <typename T>
static T shuffleXor(uint32_t members, T value, uint32_t mask, uint32_t clamp) {
  if (members != UINT32_MAX || clamp != kLanes - 1)
    Machine::get().fault("only shuffles of a whole warp are emulated");
  return std::bit_cast<T>(
      Machine::get().shuffle(std::bit_cast<uint32_t>(value), mask));
}

template <int Axis>
static void addRegisters(llvm::StringMap<void *> &hooks) {
  auto add = [&](StringRef name, int64_t (*read)()) {
    hooks[("nvvm.read.ptx.sreg." + name + "." + Twine("xyz"[Axis])).str()] =
        reinterpret_cast<void *>(read);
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
  llvm::StringMap<void *> hooks;
  auto add = [&](StringRef name, auto function) {
    hooks[name] = reinterpret_cast<void *>(+function);
  };
  addRegisters<0>(hooks);
  addRegisters<1>(hooks);
  addRegisters<2>(hooks);
  add("emulator.access",
      [](uint64_t address, uint64_t bytes, uint64_t alignment, uint64_t flags) {
        return Machine::get().access(address, bytes, alignment, flags);
      });
  add("__assertfail", [](const char *message) {
    Machine::get().fault(std::string("failed assertion: ") + message);
  });
  add("nvvm.shfl.sync.bfly.f32", shuffleXor<float>);
  add("nvvm.shfl.sync.bfly.i32", shuffleXor<uint32_t>);
  add("nvvm.barrier.cta.sync.aligned.all",
      [](uint32_t) { Machine::get().syncBlock(); });
  add("nvvm.barrier.cluster.arrive",
      [] { Machine::get().arriveAtCluster(/*publish=*/true); });
  add("nvvm.barrier.cluster.arrive.relaxed",
      [] { Machine::get().arriveAtCluster(/*publish=*/false); });
  add("nvvm.barrier.cluster.wait", [] { Machine::get().waitForCluster(); });
  add("nvvm.mapa.shared.cluster", [](uint64_t address, uint32_t rank) {
    return address | (uint64_t{rank} + 1) << kRankShift;
  });
  // Launches run one after another.
  add("nvvm.griddepcontrol.wait", [] {});
  add("nvvm.griddepcontrol.launch.dependents", [] {});
  add("nvvm.ex2.approx.ftz.f32",
      [](float x) { return flushSubnormal(std::exp2(x)); });
  add("nvvm.rcp.approx.ftz.f",
      [](float x) { return flushSubnormal(1 / flushSubnormal(x)); });
  return hooks;
}

const llvm::StringMap<void *> &softmax::emulator::getHooks() {
  static const llvm::StringMap<void *> hooks = listHooks();
  return hooks;
}
