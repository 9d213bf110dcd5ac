// clang-format off
// The C API on a GPU: threads that share a function, their own streams, and a graph.
// REQUIRES: nvcc
// RUN: nvcc %s -I%root/include -L%build/lib -Xlinker -l:libsoftmax_c.so.1 -Xlinker -rpath=%build/lib -L%cuda/lib64/stubs -lcuda -lm -lpthread -o %t
// RUN: %t 2>&1 | count 0
// clang-format on

#include "../CAPI/Inputs/common.h"
#include "Inputs/streams.h"

#include <cuda_runtime_api.h>

#define CUDA(call) EXPECT((call) == cudaSuccess)

static SoftmaxFunction *shared;

static void launch(int64_t rows, int64_t width, int inGraph) {
  size_t bytes = rows * width * sizeof(float), spare = 0;
  float *x = malloc(bytes), *y = malloc(bytes);
  int64_t sizes[] = {rows, width};
  SoftmaxTensor input = {NULL, sizes, NULL}, output = {NULL, NULL, NULL};
  void *workspace = NULL;
  cudaStream_t stream = createStream();
  EXPECT(softmaxQuery(shared, &input, NULL, &spare) == SOFTMAX_OK);
  CUDA(cudaMalloc(&input.data, bytes));
  CUDA(cudaMalloc(&output.data, bytes));
  CUDA(cudaMalloc(&workspace, spare));
  fill(x, rows * width);
  CUDA(cudaMemcpyAsync(input.data, x, bytes, cudaMemcpyHostToDevice, stream));

  if (inGraph)
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  EXPECT(softmaxLaunch(shared, &input, &output, workspace, spare, stream) ==
         SOFTMAX_OK);
  if (inGraph) {
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    size_t nodes = 0;
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaGraphGetNodes(graph, NULL, &nodes));
    EXPECT(nodes > 0);
    CUDA(cudaGraphInstantiateWithFlags(&replay, graph, 0));
    CUDA(cudaGraphLaunch(replay, stream));
  }

  CUDA(cudaMemcpyAsync(y, output.data, bytes, cudaMemcpyDeviceToHost, stream));
  CUDA(cudaStreamSynchronize(stream));
  expectSoftmax(x, y, rows, width);
}

/* The threads meet each kernel for the first time together. */
static void *launchAll(void *number) {
  int64_t widths[] = {3, 128, 1000, 8192, 50257};
  for (int i = 0; i < 5; ++i)
    launch(8 + (intptr_t)number, widths[i], 0);
  return NULL;
}

int main(void) {
  shared = compile(kSoftmax, SOFTMAX_DEVICE_CUDA);
  runThreads(launchAll);
  launch(64, 2048, 1);
  softmaxDestroy(shared);
  return 0;
}
