// A real GPU, through the same runtime that compiled libraries use.

#include "Timing.h"
#include "softmax/Execution/Executable.h"
#include "softmax/Runtime/Driver.h"
#include "llvm/ADT/ScopeExit.h"

using namespace mlir;
using namespace mlir::softmax;
using softmaxrt::DevicePointer;
using softmaxrt::Driver;
using softmaxrt::Handle;

/// Takes the runtime's failure, if driver calls did not all succeed.
static Error toError(bool succeeded) {
  if (succeeded)
    return Error::success();
  Error error = makeError("{0}", softmaxRtError());
  softmaxrt::beginCall(nullptr);
  return error;
}

namespace {

class CudaDevice final : public Device {
public:
  CudaDevice(const Driver &cuda, StringRef model) : cuda(cuda), model(model) {}

  ~CudaDevice() override {
    for (DevicePointer memory : allocations)
      (void)cuda.cuMemFree(memory);
  }

  std::string getName() const override { return "cuda (" + model + ")"; }

  Expected<char *> allocate(size_t bytes, StringRef name, bool) override {
    DevicePointer memory = 0;
    if (Error error =
            toError(cuda.cuMemAlloc(&memory, std::max<size_t>(bytes, 1))))
      return addContext(name + " needs " + Twine(bytes) +
                            " bytes of GPU memory",
                        std::move(error));
    allocations.push_back(memory);
    return reinterpret_cast<char *>(memory);
  }

  Error upload(char *to, ArrayRef<char> from) override {
    return toError(from.empty() ||
                   cuda.cuMemcpyHtoD(reinterpret_cast<DevicePointer>(to),
                                     from.data(), from.size()));
  }

  Error download(MutableArrayRef<char> to, const char *from) override {
    return toError(
        cuda.cuCtxSynchronize() &&
        (to.empty() ||
         cuda.cuMemcpyDtoH(to.data(), reinterpret_cast<DevicePointer>(from),
                           to.size())));
  }

  Expected<double> time(int64_t calls, TimedCall call) override;

  void launch(Executable &executable, SoftmaxRtKernel &kernel,
              const SoftmaxRtLaunch &launch) override {
    if (compile(executable, kernel))
      softmaxRtLaunch(&kernel, &launch);
  }

  int64_t read(int64_t address, int64_t bytes) override {
    return softmaxRtRead(address, bytes);
  }

  int64_t countResidentBlocks(Executable &executable, SoftmaxRtKernel &kernel,
                              int64_t threads, int64_t cluster,
                              int64_t sharedBytes) override {
    return compile(executable, kernel)
               ? softmaxRtResidentBlocksV2(&kernel, threads, cluster,
                                           sharedBytes)
               : 0;
  }

private:
  static bool compile(Executable &executable, SoftmaxRtKernel &kernel) {
    Error error = executable.compileKernel(kernel);
    return !error || softmaxrt::fail(SOFTMAX_DEVICE_ERROR, "%s",
                                     llvm::toString(std::move(error)).c_str());
  }

  const Driver &cuda;
  std::string model;
  std::vector<DevicePointer> allocations;
};

} // namespace

/// Replays the calls as a graph, so that the host's speed does not count.
Expected<double> CudaDevice::time(int64_t calls, TimedCall call) {
  Handle stream = nullptr, graph = nullptr, replay = nullptr;
  Handle start = nullptr, stop = nullptr;
  llvm::scope_exit release([&] {
    for (auto [handle, destroy] : {std::pair{start, cuda.cuEventDestroy},
                                   {stop, cuda.cuEventDestroy},
                                   {replay, cuda.cuGraphExecDestroy},
                                   {graph, cuda.cuGraphDestroy},
                                   {stream, cuda.cuStreamDestroy}})
      if (handle)
        (void)destroy(handle);
  });
  if (Error error = toError(
          cuda.cuCtxSynchronize() && cuda.cuEventCreate(&start, 0) &&
          cuda.cuEventCreate(&stop, 0) && cuda.cuStreamCreate(&stream, 0) &&
          cuda.cuStreamBeginCapture(stream, 0)))
    return error;
  for (int64_t n = 0; n < calls; ++n) {
    if (Error error = call(n, stream)) {
      (void)cuda.cuStreamEndCapture(stream, &graph);
      return error;
    }
  }
  if (Error error = toError(cuda.cuStreamEndCapture(stream, &graph) &&
                            cuda.cuGraphInstantiate(&replay, graph, 0)))
    return error;
  return takeMedian([&]() -> Expected<double> {
    float milliseconds = 0;
    if (Error error = toError(
            cuda.cuEventRecord(start, stream) &&
            cuda.cuGraphLaunch(replay, stream) &&
            cuda.cuEventRecord(stop, stream) && cuda.cuCtxSynchronize() &&
            cuda.cuEventElapsedTime(&milliseconds, start, stop)))
      return error;
    return 1e-3 * milliseconds / static_cast<double>(calls);
  });
}

Expected<std::unique_ptr<Device>> softmax::openCudaDevice(std::string &arch) {
  softmaxrt::beginCall(nullptr);
  const Driver *cuda = softmaxrt::getDriver();
  int device = 0, major = 0;
  std::array<char, 256> model{};
  if (Error error =
          toError(cuda && softmaxrt::getContext(*cuda) &&
                  cuda->cuCtxGetDevice(&device) &&
                  cuda->cuDeviceGetName(model.data(), model.size(), device) &&
                  cuda->cuDeviceGetAttribute(
                      &major, softmaxrt::kComputeCapabilityMajor, device)))
    return error;
  if (major < 8)
    return makeError(
        "expected a GPU of compute capability 8.0 or newer, but {0} "
        "has {1}.x",
        model.data(), major);
  arch = major == 8 ? "sm_80" : major == 9 ? "sm_90a" : "sm_90";
  return std::make_unique<CudaDevice>(*cuda, model.data());
}
