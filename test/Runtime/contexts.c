// clang-format off
// Which context a call runs in, and which GPUs it refuses, against a stand-in driver.

// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: cc -shared -fPIC %S/Inputs/driver.c -o libcuda.so.1
// RUN: softmax-compile %S/Inputs/kernels.mlir --emit=object --arch=sm_90a -o kernels.o --header=kernels.h
// RUN: cc -I. %s kernels.o %runtime ./libcuda.so.1 -ldl -pthread -o main
// RUN: env LD_LIBRARY_PATH=. GPU=90 ./main | grep -v ^l | FileCheck %s
//      CHECK: stream 0x50: 0 [], then in context 0
// CHECK-NEXT: stream 0x60: 0 [], then in context 0
// CHECK-NEXT: stream 0: 0 [], then in context 0x1
// CHECK-NEXT: stream 0x50: 0 [], then in context 0x1

// RUN: env LD_LIBRARY_PATH=. GPU=100 ./main | FileCheck %s --check-prefix=OTHER --implicit-check-not=launch
// OTHER: stream 0x50: 4 [the kernel was compiled for sm_90a, which needs a GPU of compute capability 9.0 exactly, but GPU 0 has 10.0], then in context 0
// clang-format on

#include "kernels.h"

#include <stdio.h>

int cuCtxGetCurrent(uintptr_t *context);

static void call(uintptr_t stream) {
  int64_t sizes[] = {9, 1024};
  SoftmaxTensor inputs[] = {{(void *)0x1000000, sizes, NULL},
                            {(void *)0x2000000, sizes, NULL}};
  int32_t status =
      softmax_main(inputs, inputs, (void *)0x9000000, 1 << 20, (void *)stream);
  uintptr_t context = 0;
  cuCtxGetCurrent(&context);
  printf("stream %#lx: %d [%s], then in context %#lx\n", stream, status,
         softmax_main_error(), context);
}

int main(void) {
  call(0x50);
  call(0x60);
  call(0);
  call(0x50);
  return 0;
}
