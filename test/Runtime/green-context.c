// clang-format off
// Each launch is sized for its stream's context, against a stand-in driver. The thread stays in the
// primary context, which runs 20 blocks at once. The green one of stream 0x70 runs 2.

// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: cc -shared -fPIC %S/Inputs/driver.c -o libcuda.so.1
// RUN: softmax-compile %S/Inputs/green-context.mlir --emit=object --arch=sm_90a -o kernels.o --header=kernels.h
// RUN: cc -I. %s kernels.o %runtime -ldl -pthread -o main
// RUN: env LD_LIBRARY_PATH=. GPU=90 ./main | grep -v ^load | FileCheck %s --match-full-lines

// The driver is asked once for each context.
//      CHECK: room for clusters of 4?
// CHECK-NEXT: launch 12x1 blocks of 64 on (nil), in clusters
// CHECK-NEXT: room for clusters of 4?
// CHECK-NEXT: launch 3x1 blocks of 256 on 0x70
// CHECK-NEXT: launch 12x1 blocks of 64 on (nil), in clusters
// CHECK-NEXT: launch 3x1 blocks of 256 on 0x70
// CHECK-NEXT: cluster

// CHECK-NEXT: launch 1x1 blocks of 256 on (nil)
// CHECK-NEXT: launch 4x3 blocks of 64 on (nil), cooperative
// CHECK-NEXT: launch 3x1 blocks of 256 on 0x70
//      CHECK: held

//      CHECK: launch 4x3 blocks of 64 on (nil), cooperative
//      CHECK: launch 1x2 blocks of 64 on 0x70, cooperative
//      CHECK: streamed

// Its dynamic shared memory leaves room for one block on each multiprocessor.
// CHECK-NEXT: launch 10x1 blocks of 384 on (nil)
// CHECK-NEXT: launch 1x1 blocks of 384 on 0x70
//      CHECK: attention
// clang-format on

#include "kernels.h"

#include <stdio.h>

typedef int32_t Function(const SoftmaxTensor *, const SoftmaxTensor *, void *,
                         size_t, void *);

static void callOnBoth(const char *name, Function *function) {
  SoftmaxTensor input = {(void *)0x10000000}, output = {(void *)0x20000000};
  SoftmaxTensor inputs[] = {input, input, input};
  for (uintptr_t call = 0; call < 4; ++call)
    if (function(inputs, &output, (void *)0x30000000, 1 << 28,
                 (void *)(call % 2 * 0x70)))
      name = "failed";
  puts(name);
}

int main(void) {
  callOnBoth("cluster", softmax_cluster);
  callOnBoth("held", softmax_held);
  callOnBoth("streamed", softmax_streamed);
  callOnBoth("attention", softmax_attention);
  return 0;
}
