// Applies CUDA's limits to a launch, and runs its blocks.

#include "Hooks.h"

#include <numeric>

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::emulator;

/// Every resident thread is a fiber, so the emulated device is a small one.
constexpr int64_t kMaxResidentThreads = 65536;

int64_t emulator::countResidentBlocks(const Options &options, int64_t threads,
                                      int64_t cluster) {
  int64_t blocks =
      std::min(options.residentBlocks,
               kMaxResidentThreads / std::max<int64_t>(threads, 1));
  return blocks - blocks % std::max<int64_t>(cluster, 1);
}

static Error checkSharedMemory(const HostKernel &kernel,
                               const SoftmaxRtLaunch &launch) {
  int64_t bytes = 0;
  for (const Allocation &region : kernel.shared)
    bytes += region.bytes;
  if (bytes > 48 << 10)
    return makeError("expected at most 48 KiB of static shared memory, but "
                     "found {0} bytes",
                     bytes);
  if (launch.sharedBytes < 0 ||
      launch.sharedBytes > kernel.maxSharedBytes - bytes)
    return makeError("expected at most {0} bytes of dynamic shared memory, but "
                     "found {1}",
                     kernel.maxSharedBytes - bytes, launch.sharedBytes);
  return Error::success();
}

static Error checkTensorMaps(const HostKernel &kernel,
                             const SoftmaxRtLaunch &launch) {
  if (launch.tensorMaps != kernel.tensorMaps)
    return makeError("expected {0} tensor maps, but found {1}",
                     kernel.tensorMaps, launch.tensorMaps);
  if (launch.tensorMaps > kSoftmaxRtMaxTensorMaps)
    return makeError("expected at most {0} tensor maps, but found {1}",
                     kSoftmaxRtMaxTensorMaps, launch.tensorMaps);
  for (int64_t index = 0; index < launch.tensorMaps; ++index)
    if (Error error =
            checkTensorMap(*reinterpret_cast<const SoftmaxRtTensorMap *>(
                launch.getArguments()[index])))
      return addContext("tensor map " + std::to_string(index),
                        std::move(error));
  return Error::success();
}

static Error checkLimits(const HostKernel &kernel,
                         const SoftmaxRtLaunch &launch,
                         const Options &options) {
  constexpr std::array<int64_t, 3> kMaxGrid{INT32_MAX, 65535, 65535};
  constexpr std::array<int64_t, 3> kMaxBlock{1024, 1024, 64};
  for (int axis = 0; axis < 3; ++axis) {
    if (launch.grid[axis] < 1 || launch.grid[axis] > kMaxGrid[axis])
      return makeError("expected 1 to {0} blocks along {1}, but found {2}",
                       kMaxGrid[axis], "xyz"[axis], launch.grid[axis]);
    if (launch.block[axis] < 1 || launch.block[axis] > kMaxBlock[axis])
      return makeError("expected 1 to {0} threads along {1}, but found {2}",
                       kMaxBlock[axis], "xyz"[axis], launch.block[axis]);
  }
  int64_t threads = launch.block[0] * launch.block[1] * launch.block[2];
  int64_t most = std::min<int64_t>(kernel.maxThreads, kMaxThreads);
  if (threads > most)
    return makeError("expected at most {0} threads in a block, but found {1}",
                     most, threads);
  if (launch.argumentCount != kernel.argumentCount)
    return makeError("expected {0} arguments, but found {1}",
                     kernel.argumentCount, launch.argumentCount);
  if (Error error = checkSharedMemory(kernel, launch))
    return error;
  if (Error error = checkTensorMaps(kernel, launch))
    return error;
  if (launch.cluster && (launch.cluster < 0 || launch.cluster > 16 ||
                         launch.grid[0] % launch.cluster || launch.cooperative))
    return makeError(
        "expected clusters of at most 16 blocks that divide a grid "
        "that is not cooperative, but found {0} of {1}",
        launch.cluster, launch.grid[0]);
  int64_t blocks = launch.grid[0] * launch.grid[1] * launch.grid[2];
  int64_t resident = countResidentBlocks(options, threads, 1);
  if (launch.cluster > resident)
    return makeError("expected at most {0} blocks in a cluster, but found {1}",
                     resident, launch.cluster);
  if (launch.cooperative && blocks > resident)
    return makeError("expected at most {0} blocks in a cooperative launch, but "
                     "found {1}",
                     resident, blocks);
  return Error::success();
}

Error emulator::launch(const HostKernel &kernel, const SoftmaxRtLaunch &launch,
                       ArrayRef<Allocation> memory, const Options &options,
                       Unfinished &unfinished) {
  if (Error error = checkLimits(kernel, launch, options))
    return addContext("illegal launch", std::move(error));
  int64_t blocks = launch.grid[0] * launch.grid[1] * launch.grid[2];
  int64_t together =
      launch.cooperative ? blocks : std::max<int64_t>(launch.cluster, 1);
  // A GPU promises no order among blocks.
  std::vector<int64_t> order(blocks / together);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::mt19937_64(options.seed));
  Machine machine(kernel, launch, memory, unfinished, options.seed);
  for (int64_t index : order)
    if (Error error = machine.run(index * together, together))
      return error;
  unfinished = machine.getUnfinished();
  return Error::success();
}
