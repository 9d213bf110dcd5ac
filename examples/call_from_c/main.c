/* Calls a softmax that was compiled ahead of time. It links no LLVM, and needs
 * no CUDA Toolkit. CMakeLists.txt builds it, and so does this:
 *
 *   softmax-compile examples/softmax.mlir --emit=shared -o libkernels.so \
 *       --header=kernels.h
 *   cc examples/call_from_c/main.c -I. -L. -lkernels -ldl -o call_from_c
 *   LD_LIBRARY_PATH=. ./call_from_c
 */

#include "kernels.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

/* A program that has the Toolkit would use cudaMallocManaged and
 * cudaDeviceSynchronize. This one takes their like from the driver. */
static void *driver;
#define CUDA(name, ...) ((int (*)(__VA_ARGS__))dlsym(driver, #name))

static void checkCuda(int result) {
  if (result != 0) {
    fprintf(stderr, "error: the CUDA driver gave error %d\n", result);
    exit(1);
  }
}

/* Makes GPU 0 current. Leaves `driver` NULL if there is no GPU. */
static void openGpu(void) {
  driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (!driver || CUDA(cuInit, unsigned)(0) != 0) {
    driver = NULL;
    return;
  }
  void *context = NULL;
  checkCuda(CUDA(cuDevicePrimaryCtxRetain, void **, int)(&context, 0));
  checkCuda(CUDA(cuCtxSetCurrent, void *)(context));
}

/* Memory that both the host and the GPU, if there is one, can reach. */
static void *allocate(size_t bytes) {
  void *memory = NULL;
  if (!driver)
    return malloc(bytes);
  if (bytes > 0)
    checkCuda(
        CUDA(cuMemAllocManaged, void **, size_t, unsigned)(&memory, bytes, 1));
  return memory;
}

int main(void) {
  openGpu();
  int64_t sizes[] = {1, 3};
  float *row = allocate(3 * sizeof *row);
  for (int i = 0; i < 3; ++i)
    row[i] = 1000.0f + (float)i;

  SoftmaxTensor x = {row, sizes, NULL};
  size_t bytes = 0;
  int32_t status = softmax_softmax_query(&x, NULL, &bytes);
  /* In place, on the default stream. */
  if (status == SOFTMAX_OK)
    status = softmax_softmax(&x, &x, allocate(bytes), bytes, NULL);
  if (status == SOFTMAX_NO_DEVICE) {
    printf("no device: %s\n", softmax_softmax_error());
    return 0;
  }
  if (status != SOFTMAX_OK) {
    fprintf(stderr, "error: %s\n", softmax_softmax_error());
    return 1;
  }

  checkCuda(CUDA(cuCtxSynchronize, void)());
  printf("%.4f %.4f %.4f\n", row[0], row[1], row[2]);
  return 0;
}
