// What generated host code and the runtime expect of each other. Users never
// call this, but their stored objects do: change it only by adding a version.

#ifndef SOFTMAX_RUNTIME_ABI_H
#define SOFTMAX_RUNTIME_ABI_H

#include "softmax/Runtime/softmax.h"

/// The runtime takes this one and all before it. Version 2 has scalar inputs.
constexpr int64_t kSoftmaxRtVersion = 2;

/// A host function. `arguments` are the words of its memref descriptors.
using SoftmaxRtThunk = void (*)(const int64_t *arguments, int64_t *results);

/// The lanes of a vector on the CPU, whatever its registers hold.
constexpr int64_t kSoftmaxRtLanes = 16;

using SoftmaxRtTask = void (*)(const void *context, int64_t number);

struct SoftmaxRtFunction {
  int64_t version;
  const char *name;
  int64_t inputs, outputs;
  /// For each input, then each output: bytes per element, rank, and the sizes,
  /// which are negative where dynamic. The bytes of a scalar are negative.
  const int64_t *types;
  /// Pairs of an input and an output that may be the same memory.
  int64_t inPlaceCount;
  const int64_t *inPlace;
  /// See Conversion/HostFunction.h.
  SoftmaxRtThunk sizes, workspace, run;
};

struct SoftmaxRtKernel {
  const char *name;
  /// PTX, which is loaded on the first launch.
  const char *image;
  /// The runtime's own; starts as null.
  void *state;
};

/// A tensor of 16-bit elements, for the copy engine. One copy takes 64 elements
/// of `rows` neighbours along the second dimension, with a swizzle of 128 bytes
/// and zeros for what is outside.
struct SoftmaxRtTensorMap {
  int64_t address, rank, rows;
  /// From the contiguous dimension outwards. `strides`, in bytes, leave it out.
  int64_t sizes[5], strides[4];
};

/// The most that one kernel takes.
constexpr int64_t kSoftmaxRtMaxTensorMaps = 8;

/// Followed in memory by the kernel's arguments, one word each.
struct SoftmaxRtLaunch {
  int64_t grid[3], block[3];
  /// Blocks per cluster, or 0 for a launch without clusters.
  int64_t cluster;
  int64_t cooperative;
  /// Whether the kernel waits for the one before it by itself, and so may be
  /// launched while that one drains.
  int64_t overlaps;
  int64_t sharedBytes;
  /// How many arguments, from the first on, are the address of a
  /// `SoftmaxRtTensorMap`. The kernel is given the driver's encoding, by value.
  int64_t tensorMaps;
  int64_t argumentCount;

  const int64_t *getArguments() const { return &argumentCount + 1; }
};

extern "C" {

// The exported functions forward to these.
int32_t softmaxRtCall(const SoftmaxRtFunction *function,
                      const SoftmaxTensor *inputs, const SoftmaxTensor *outputs,
                      void *workspace, size_t workspaceBytes, void *stream);
int32_t softmaxRtQuery(const SoftmaxRtFunction *function,
                       const SoftmaxTensor *inputs, int64_t *const *outputSizes,
                       size_t *workspaceBytes);
const char *softmaxRtError();

// Host functions call these. After a failure the rest of the call does nothing.
void softmaxRtExpect(int64_t holds, const char *message);
void softmaxRtExpectSize(int64_t found, int64_t expected, int64_t input,
                         int64_t dim);
void softmaxRtExpectWidth(int64_t width, int64_t least, int64_t most);
/// 1 until the call has failed.
int64_t softmaxRtIsAlive();
/// Waits for the call's stream, and gives so many bytes of device memory.
int64_t softmaxRtRead(int64_t address, int64_t bytes);
void softmaxRtLaunch(SoftmaxRtKernel *kernel, const SoftmaxRtLaunch *launch);
/// How many blocks the context of the call's stream runs at once, each with
/// `sharedBytes` of dynamic shared memory. 0 if it has no room for one cluster.
int64_t softmaxRtResidentBlocksV2(SoftmaxRtKernel *kernel, int64_t threads,
                                  int64_t cluster, int64_t sharedBytes);
/// The same without dynamic shared memory. Stored objects call it.
int64_t softmaxRtResidentBlocks(SoftmaxRtKernel *kernel, int64_t threads,
                                int64_t cluster);

// Code for the CPU calls these.

/// Calls `task` with each number below `count`, on any threads, and waits. A
/// task should take at least a microsecond or two.
void softmaxRtParallel(SoftmaxRtTask task, const void *context, int64_t count);

/// Fails the call, which still runs to its end. Tasks may call this too.
void softmaxRtBadIndex(const char *message, int64_t index, int64_t low,
                       int64_t high);
/// The same, for a message that needs no numbers.
void softmaxRtBadValue(const char *message);

/// The level of x86-64 that this CPU has: 4, 3, or else 1.
int64_t softmaxRtCpuLevel();

/// LLVM calls these where the CPU lacks the instruction, and libgcc has them
/// only from version 13. A bf16 is returned in the low half of a float's
/// register.
float softmaxRtFloatToBFloat(float number) asm("__truncsfbf2");
float softmaxRtDoubleToBFloat(double number) asm("__truncdfbf2");

/// Copies elements of `bytes` each from `data`, whose strides are in bytes, to
/// `buffer[column * pitch + row]`. The last row repeats up to the pitch. With a
/// pitch of 1, the last column repeats up to `kSoftmaxRtLanes`.
void softmaxRtPack(char *buffer, int64_t pitch, const char *data, int64_t bytes,
                   int64_t columns, int64_t columnStride, int64_t rows,
                   int64_t rowStride);
/// Copies them back.
void softmaxRtUnpack(const char *buffer, int64_t pitch, char *data,
                     int64_t bytes, int64_t columns, int64_t columnStride,
                     int64_t rows, int64_t rowStride);
}

#endif // SOFTMAX_RUNTIME_ABI_H
