// clang-format off
// REQUIRES: nvcc
// RUN: nvcc %s -I%root/include -L%build/lib -Xlinker -l:libsoftmax_c.so.1 -Xlinker -rpath=%build/lib -L%cuda/lib64/stubs -lcuda -lm -lpthread -o %t
// RUN: %t
// clang-format on

#include "../CAPI/Inputs/endurance.h"
#include "Inputs/streams.h"

#include <cuda_runtime_api.h>

#define CUDA(call) EXPECT((call) == cudaSuccess)

static void *allocate(size_t bytes) {
  void *memory = NULL;
  CUDA(cudaMalloc(&memory, bytes));
  return memory;
}

static void copy(void *to, const void *from, size_t bytes, void *stream) {
  CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
  CUDA(cudaStreamSynchronize(stream));
}

/* This counts other processes too, so the test needs the GPU to itself. */
static size_t countDeviceBytes(void) {
  size_t unused = 0, total = 0;
  CUDA(cudaMemGetInfo(&unused, &total));
  return total - unused;
}

/* Rows for a warp, a block, a cluster, and blocks that meet in the workspace.
 */
int main(void) {
  endure(SOFTMAX_DEVICE_CUDA,
         (int64_t[][2]){{64, 128}, {16, 4096}, {4, 50257}, {1, 1000000}});
  return 0;
}
