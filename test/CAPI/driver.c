// clang-format off
// The cuda device, against a stand-in driver.
// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: cc -shared -fPIC -Wl,-soname,libcuda.so.1 -DJUST_IN_TIME %root/test/Runtime/Inputs/driver.c -o libcuda.so.1
// RUN: cc -std=c99 %s -I%root/include %build/lib/libsoftmax_c.so.1 -Wl,-rpath,%build/lib -lm -pthread -o main
// RUN: env LD_PRELOAD=./libcuda.so.1 ./main | FileCheck %s --implicit-check-not=load
// RUN: env LD_PRELOAD=./libcuda.so.1 FAIL=cuLaunchKernelEx ./main | FileCheck %s --check-prefix=FAILS
// clang-format on

#include "Inputs/common.h"

static SoftmaxFunction *shared;

static void *launch(void *number) {
  int64_t sizes[] = {64, 128};
  SoftmaxTensor x = {(void *)0x1000000, sizes, NULL};
  int32_t status = softmaxLaunch(shared, &x, &x, (void *)0x9000000, 1 << 20,
                                 (void *)(0x50 + (intptr_t)number));
  printf("status %d [%s]\n", status, softmaxGetMessage());
  return NULL;
}

// Threads that need a kernel at once load it once, and use their own streams.
// CHECK: load PTX
// CHECK-DAG: launch {{.*}} on 0x50
// CHECK-DAG: launch {{.*}} on 0x51
// CHECK-DAG: launch {{.*}} on 0x52
// CHECK-DAG: launch {{.*}} on 0x53
// CHECK: status 0 []
// FAILS-COUNT-4: status 5 [cuLaunchKernelEx failed: planted
int main(void) {
  shared = compile(kSoftmax, SOFTMAX_DEVICE_CUDA);
  runThreads(launch);
  softmaxDestroy(shared);
  return 0;
}
