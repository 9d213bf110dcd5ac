// The devices that work in this process's memory: the CPU and the emulator.

#include "Timing.h"
#include "softmax/Execution/Executable.h"
#include "softmax/Runtime/Status.h"

#include <chrono>

using namespace mlir;
using namespace mlir::softmax;

constexpr size_t kAlignment = 256;

namespace {

class CpuDevice : public Device {
public:
  std::string getName() const override { return "cpu"; }

  Expected<char *> allocate(size_t bytes, StringRef name,
                            bool writable) override {
    // The spare bytes keep any two regions from touching.
    auto *memory = static_cast<char *>(std::aligned_alloc(
        kAlignment, llvm::alignTo(bytes, kAlignment) + kAlignment));
    if (!memory)
      return makeError("out of memory: {0} needs {1} bytes", name, bytes);
    allocations.emplace_back(memory, &std::free);
    regions.push_back(
        {name.str(), reinterpret_cast<uint64_t>(memory), bytes, writable});
    return memory;
  }

  Error upload(char *to, ArrayRef<char> from) override {
    llvm::copy(from, to);
    return Error::success();
  }

  Error download(MutableArrayRef<char> to, const char *from) override {
    std::copy_n(from, to.size(), to.begin());
    return Error::success();
  }

  Expected<double> time(int64_t calls, TimedCall call) override {
    return takeMedian([&]() -> Expected<double> {
      auto start = std::chrono::steady_clock::now();
      for (int64_t n = 0; n < calls; ++n)
        if (Error error = call(n, nullptr))
          return error;
      std::chrono::duration<double> took =
          std::chrono::steady_clock::now() - start;
      return took.count() / static_cast<double>(calls);
    });
  }

  void launch(Executable &, SoftmaxRtKernel &,
              const SoftmaxRtLaunch &) override {
    softmaxrt::fail(SOFTMAX_INCOMPATIBLE,
                    "the cpu cannot run GPU kernels; use --device=emulator");
  }

  int64_t read(int64_t address, int64_t bytes) override {
    int64_t bits = 0;
    if (!softmaxrt::hasFailed())
      std::memcpy(&bits, reinterpret_cast<const void *>(address), bytes);
    return bits;
  }

  int64_t countResidentBlocks(Executable &, SoftmaxRtKernel &, int64_t, int64_t,
                              int64_t) override {
    return 0;
  }

protected:
  std::vector<emulator::Allocation> regions;

private:
  std::vector<std::unique_ptr<char, decltype(&std::free)>> allocations;
};

class Emulator final : public CpuDevice {
public:
  explicit Emulator(const emulator::Options &options) : options(options) {}

  std::string getName() const override { return "emulator"; }

  Expected<double> time(int64_t, TimedCall) override {
    return makeError("the emulator's speed says nothing of a GPU's; benchmark "
                     "on cuda or cpu");
  }

  void launch(Executable &executable, SoftmaxRtKernel &kernel,
              const SoftmaxRtLaunch &launch) override {
    Error error = compile(executable, kernel.name);
    if (!error)
      error = emulator::launch(kernels.at(kernel.name), launch, regions,
                               options, unfinished);
    if (error)
      softmaxrt::fail(SOFTMAX_DEVICE_ERROR, "emulator: kernel %s: %s",
                      kernel.name, llvm::toString(std::move(error)).c_str());
    // A second run meets its threads in another order.
    ++options.seed;
  }

  int64_t countResidentBlocks(Executable &, SoftmaxRtKernel &, int64_t threads,
                              int64_t cluster, int64_t) override {
    return emulator::countResidentBlocks(options, threads, cluster);
  }

private:
  Error compile(Executable &executable, StringRef name) {
    if (kernels.contains(name))
      return Error::success();
    std::unique_ptr<llvm::Module> module =
        executable.getProgram().extractKernel(name);
    Expected<emulator::HostKernel> kernel =
        emulator::instrument(*module, name, executable.getProgram().chip);
    if (!kernel)
      return kernel.takeError();
    if (Error error = executable.addModule(std::move(module), "verify"))
      return error;
    void *address = nullptr;
    for (emulator::Allocation &constant : kernel->constants) {
      if (Error error = executable.lookup(constant.name).moveInto(address))
        return error;
      constant.begin = reinterpret_cast<uint64_t>(address);
    }
    if (Error error = executable.lookup(kernel->entryName).moveInto(address))
      return error;
    kernel->entry = reinterpret_cast<decltype(kernel->entry)>(address);
    kernels[name] = std::move(*kernel);
    return Error::success();
  }

  emulator::Options options;
  emulator::Unfinished unfinished;
  llvm::StringMap<emulator::HostKernel> kernels;
};

} // namespace

std::unique_ptr<Device> softmax::openCpuDevice() {
  return std::make_unique<CpuDevice>();
}

std::unique_ptr<Device>
softmax::openEmulator(const emulator::Options &options) {
  return std::make_unique<Emulator>(options);
}
