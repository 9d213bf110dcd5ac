/* Calls a compiled softmax from C, with the CUDA runtime for memory:
 *
 *   softmax-compile examples/softmax.mlir --emit=shared -o libkernels.so \
 *       --header=kernels.h
 *   nvcc examples/call_from_c.c -I. -L. -lkernels -o call_from_c
 *   LD_LIBRARY_PATH=. ./call_from_c
 */

#include "kernels.h"

#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

static void checkCuda(cudaError_t status) {
  if (status != cudaSuccess) {
    fprintf(stderr, "error: %s\n", cudaGetErrorString(status));
    exit(1);
  }
}

static void checkSoftmax(int32_t status) {
  if (status != SOFTMAX_OK) {
    fprintf(stderr, "error: %s\n", softmax_softmax_error());
    exit(1);
  }
}

int main(void) {
  float row[] = {1000, 1001, 1002};
  int64_t sizes[] = {1, 3};
  SoftmaxTensor x = {NULL, sizes, NULL};
  void *workspace = NULL;
  size_t bytes = 0;
  checkSoftmax(softmax_softmax_query(&x, NULL, &bytes));
  checkCuda(cudaMalloc(&workspace, bytes));
  checkCuda(cudaMalloc(&x.data, sizeof row));
  checkCuda(cudaMemcpy(x.data, row, sizeof row, cudaMemcpyHostToDevice));

  /* In place, on the default stream. */
  checkSoftmax(softmax_softmax(&x, &x, workspace, bytes, NULL));

  checkCuda(cudaMemcpy(row, x.data, sizeof row, cudaMemcpyDeviceToHost));
  printf("%.4f %.4f %.4f\n", row[0], row[1], row[2]);
  return 0;
}
