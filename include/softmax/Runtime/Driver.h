// The part of the CUDA driver API that is used, loaded with dlopen. The types
// and numbers restate cuda.h, so that no CUDA Toolkit is needed to build.

#ifndef SOFTMAX_RUNTIME_DRIVER_H
#define SOFTMAX_RUNTIME_DRIVER_H

#include "softmax/Runtime/Status.h"

namespace softmaxrt {

/// A context, stream, library, kernel, function, event or graph.
using Handle = void *;
using DevicePointer = uint64_t;

constexpr int kMultiprocessorCount = 16;
constexpr int kComputeCapabilityMajor = 75;
constexpr int kComputeCapabilityMinor = 76;
constexpr int kNonPortableClusterSizeAllowed = 14;
constexpr int kMaxDynamicSharedBytes = 8;
constexpr int kLaunchCooperative = 2;
constexpr int kLaunchClusterDimension = 4;
constexpr int kLaunchProgrammaticSerialization = 6;
constexpr int kResourceMultiprocessors = 1;
constexpr int kTensorMapUint16 = 1, kTensorMapSwizzle128 = 3,
              kTensorMapPromoteTo128 = 2;

constexpr int kNoBinaryForGpu = 209;
constexpr int kInvalidPtx = 218;
constexpr int kUnsupportedPtxVersion = 222;
constexpr int kInvalidClusterSize = 912;

struct alignas(128) TensorMap {
  char opaque[128];
};

struct LaunchAttribute {
  int id;
  alignas(8) unsigned value[16];
};

struct LaunchConfig {
  unsigned grid[3], block[3], sharedBytes;
  Handle stream;
  LaunchAttribute *attributes;
  unsigned attributeCount;
};

/// A context's share of its device.
struct Resource {
  char header[96];
  unsigned multiprocessors;
  char rest[44];
};

// Each entry is a name, the suffix of the version to load, and the parameters.
#define SOFTMAX_DRIVER_FUNCTIONS(X)                                            \
  X(cuInit, "", unsigned)                                                      \
  X(cuDriverGetVersion, "", int *)                                             \
  X(cuGetErrorName, "", int, const char **)                                    \
  X(cuGetErrorString, "", int, const char **)                                  \
  X(cuDeviceGet, "", int *, int)                                               \
  X(cuDeviceGetName, "", char *, int, int)                                     \
  X(cuDeviceGetAttribute, "", int *, int, int)                                 \
  X(cuDevicePrimaryCtxRetain, "", Handle *, int)                               \
  X(cuCtxGetCurrent, "", Handle *)                                             \
  X(cuCtxSetCurrent, "", Handle)                                               \
  X(cuCtxGetDevice, "", int *)                                                 \
  X(cuCtxGetId, "", Handle, unsigned long long *)                              \
  X(cuCtxSynchronize, "")                                                      \
  X(cuStreamGetCtx, "", Handle, Handle *)                                      \
  X(cuLibraryLoadData, "", Handle *, const void *, void *, void **, unsigned,  \
    void *, void **, unsigned)                                                 \
  X(cuLibraryUnload, "", Handle)                                               \
  X(cuLibraryGetKernel, "", Handle *, Handle, const char *)                    \
  X(cuKernelGetFunction, "", Handle *, Handle)                                 \
  X(cuFuncSetAttribute, "", Handle, int, int)                                  \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, "", int *, Handle, int,       \
    size_t)                                                                    \
  X(cuOccupancyMaxActiveClusters, "", int *, Handle, const LaunchConfig *)     \
  X(cuLaunchKernelEx, "", const LaunchConfig *, Handle, void **, void **)      \
  X(cuTensorMapEncodeTiled, "", void *, int, unsigned, DevicePointer,          \
    const int64_t *, const int64_t *, const unsigned *, const unsigned *, int, \
    int, int, int)                                                             \
  X(cuMemAlloc, "_v2", DevicePointer *, size_t)                                \
  X(cuMemFree, "_v2", DevicePointer)                                           \
  X(cuMemcpyHtoD, "_v2", DevicePointer, const void *, size_t)                  \
  X(cuMemcpyDtoH, "_v2", void *, DevicePointer, size_t)                        \
  X(cuMemcpyDtoHAsync, "_v2", void *, DevicePointer, size_t, Handle)           \
  X(cuStreamSynchronize, "", Handle)                                           \
  X(cuStreamCreate, "", Handle *, unsigned)                                    \
  X(cuStreamDestroy, "_v2", Handle)                                            \
  X(cuStreamBeginCapture, "_v2", Handle, int)                                  \
  X(cuStreamEndCapture, "", Handle, Handle *)                                  \
  X(cuGraphInstantiate, "WithFlags", Handle *, Handle, unsigned long long)     \
  X(cuGraphLaunch, "", Handle, Handle)                                         \
  X(cuGraphDestroy, "", Handle)                                                \
  X(cuGraphExecDestroy, "", Handle)                                            \
  X(cuEventCreate, "", Handle *, unsigned)                                     \
  X(cuEventDestroy, "_v2", Handle)                                             \
  X(cuEventRecord, "", Handle, Handle)                                         \
  X(cuEventElapsedTime, "", float *, Handle, Handle)

/// Turns a driver's return code into the call's status. True on success.
bool checkResult(int result, const char *name);

/// A driver function whose failure always becomes the status of the call.
template <typename... Parameters>
struct Checked {
  [[nodiscard]] bool operator()(Parameters... arguments) const {
    return checkResult(unchecked(arguments...), name);
  }

  int (*unchecked)(Parameters...);
  const char *name;
};

struct Driver {
#define SOFTMAX_DECLARE(name, suffix, ...) Checked<__VA_ARGS__> name;
  SOFTMAX_DRIVER_FUNCTIONS(SOFTMAX_DECLARE)
#undef SOFTMAX_DECLARE
  /// Null before CUDA 12.4.
  Checked<Handle, Resource *, int> cuCtxGetDevResource;
};

/// The initialized driver. Null, with the call failed, if there is no usable
/// GPU.
const Driver *getDriver();

/// The thread's current context. A thread that has none takes the primary
/// context of device 0, as it does in the CUDA runtime.
Handle getContext(const Driver &driver);

/// Releases what the runtime holds for a kernel that will not run again.
void unloadKernel(SoftmaxRtKernel *kernel);

} // namespace softmaxrt

#endif // SOFTMAX_RUNTIME_DRIVER_H
