// Where compiled code runs: a GPU, the emulator, or the CPU.

#ifndef SOFTMAX_EXECUTION_DEVICE_H
#define SOFTMAX_EXECUTION_DEVICE_H

#include "softmax/Emulator/Emulator.h"

namespace mlir::softmax {

class Executable;

/// Makes call number `n` of a benchmark, on a stream.
using TimedCall = function_ref<Error(int64_t n, void *stream)>;

class Device {
public:
  virtual ~Device() = default;

  virtual std::string getName() const = 0;

  /// Memory that lasts as long as the device, aligned to 256 bytes.
  virtual Expected<char *> allocate(size_t bytes, StringRef name,
                                    bool writable) = 0;
  virtual Error upload(char *to, ArrayRef<char> from) = 0;
  /// Waits for all launches first.
  virtual Error download(MutableArrayRef<char> to, const char *from) = 0;

  /// The median time of one call, in seconds, over rounds of `calls` calls.
  virtual Expected<double> time(int64_t calls, TimedCall call) = 0;

  // The runtime's functions of the same names, for generated code to call. They
  // report failure as the runtime does.
  virtual void launch(Executable &executable, SoftmaxRtKernel &kernel,
                      const SoftmaxRtLaunch &launch) = 0;
  virtual int64_t read(int64_t address, int64_t bytes) = 0;
  virtual int64_t countResidentBlocks(Executable &executable,
                                      SoftmaxRtKernel &kernel, int64_t threads,
                                      int64_t cluster, int64_t sharedBytes) = 0;
};

/// Opens GPU 0, and gives the newest architecture whose code it runs.
Expected<std::unique_ptr<Device>> openCudaDevice(std::string &arch);
std::unique_ptr<Device> openEmulator(const emulator::Options &options);
std::unique_ptr<Device> openCpuDevice();

} // namespace mlir::softmax

#endif // SOFTMAX_EXECUTION_DEVICE_H
