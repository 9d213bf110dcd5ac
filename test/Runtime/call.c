// clang-format off
// The C interface, linked with the C compiler alone, against a stand-in driver.

// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: cc -shared -fPIC %S/Inputs/driver.c -o libcuda.so.1
// RUN: softmax-compile %S/Inputs/kernels.mlir --emit=object -o kernels.o --header=kernels.h
// RUN: cc -I. %s kernels.o %runtime -ldl -pthread -o static
// RUN: env LD_LIBRARY_PATH=. ./static | FileCheck %s
// RUN: softmax-compile %S/Inputs/kernels.mlir --emit=shared -o libkernels.so
// RUN: cc -I. %s -L. -lkernels -o shared
// RUN: env LD_LIBRARY_PATH=. ./shared | FileCheck %s
// RUN: env LD_LIBRARY_PATH=. ldd libkernels.so | FileCheck %s --check-prefix=NEEDS --implicit-check-not='{{LLVM|MLIR|stdc}}'
// NEEDS: libc.so

// A driver before CUDA 12.4 can only count the multiprocessors of the whole GPU.
// RUN: mkdir old && cc -shared -fPIC -DBEFORE_GREEN_CONTEXTS %S/Inputs/driver.c -o old/libcuda.so.1
// RUN: env LD_LIBRARY_PATH=old ./static | FileCheck %s

// Each of the driver's failures reaches the caller.
// DEFINE: %{name} =
// DEFINE: %{fails} = env LD_LIBRARY_PATH=. FAIL=%{name} ./static | FileCheck %s --check-prefix=FAILS -DNAME=%{name}
// REDEFINE: %{name} = cuInit
// RUN: %{fails}
// REDEFINE: %{name} = cuStreamGetCtx
// RUN: %{fails}
// REDEFINE: %{name} = cuLibraryLoadData
// RUN: %{fails}
// REDEFINE: %{name} = cuKernelGetFunction
// RUN: %{fails}
// REDEFINE: %{name} = cuOccupancyMaxActiveBlocksPerMultiprocessor
// RUN: %{fails}
// REDEFINE: %{name} = cuCtxGetDevResource
// RUN: %{fails}
// REDEFINE: %{name} = cuLaunchKernelEx
// RUN: %{fails}
// FAILS: first: {{[35]}} {{.*}}[[NAME]] failed: planted (CUDA_ERROR_UNKNOWN)

//      CHECK: query: 0
// CHECK-NEXT: output 9x1024
// CHECK-NEXT: load PTX
// CHECK-NEXT: load PTX
// CHECK-NEXT: launch 1x1 blocks of 256 on 0x50
// CHECK-NEXT: launch 4x5 blocks of 32 on 0x50, cooperative
// CHECK-NEXT: first: 0
// CHECK-NEXT: launch 1x1
// CHECK-NEXT: launch 4x5
// CHECK-NEXT: in place: 0
// CHECK-NEXT: small workspace: 2 workspace: expected {{[0-9]+}} bytes, but found 16
// CHECK-NEXT: over another input: 1 output 0: it cannot be the memory of input 1
// CHECK-NEXT: other strides: 1 output 0: it cannot be the memory of input 0 with other strides
// CHECK-NEXT: broadcast output: 1 output 0: a stride of 0 makes its elements overlap
// CHECK-NEXT: shifted: 1 output 0: it overlaps input 0
// CHECK-NEXT: rows that overlap: 1 output 0: it overlaps itself
// CHECK-NEXT: over the workspace: 1 workspace: it overlaps output 0
// CHECK-NEXT: huge stride: 1 output 0: its strides reach beyond any memory
// CHECK-NEXT: output size: 1 output 0: expected size 9 in dimension 0, but found 8
// CHECK-NEXT: misaligned: 1 output 0: data is not aligned to the size of an element
// CHECK-NEXT: null: 1 output 0: data is NULL
// CHECK-NEXT: load PTX
// CHECK-NEXT: launch 9x1 blocks of 256 on 0x50
// CHECK-NEXT: offset: 0
// CHECK-NEXT: sizes differ: 1 input 1: expected size 9 in dimension 0, but found 7
// CHECK-NEXT: no rows: 0
// CHECK-NEXT: negative: 1 input 0: a size is negative
// CHECK-NEXT: static size: 1 input 0: expected size 1024 in dimension 1, but found 5
// CHECK-NEXT: no sizes: 1 input 0: its shape is dynamic, but sizes is NULL
// clang-format on

#include "kernels.h"

#include <stdio.h>

static int64_t xSizes[] = {9, 1024}, wSizes[] = {9};
static SoftmaxTensor inputs[] = {{(void *)0x1000000, xSizes, NULL},
                                 {(void *)0x2000000, wSizes, NULL}};
static size_t bytes;

static void report(const char *name, int32_t status) {
  printf("%s: %d %s\n", name, status, softmax_main_error());
}

static void call(const char *name, uintptr_t data, const int64_t *sizes,
                 const int64_t *strides) {
  SoftmaxTensor output = {(void *)data, sizes, strides};
  report(name,
         softmax_main(inputs, &output, (void *)0x9000000, bytes, (void *)0x50));
}

int main(void) {
  int64_t ySizes[2], *outputSizes[] = {ySizes};
  report("query", softmax_main_query(inputs, outputSizes, &bytes));
  printf("output %ldx%ld\n", ySizes[0], ySizes[1]);
  call("first", 0x3000000, ySizes, NULL);
  call("in place", 0x1000000, NULL, NULL);

  size_t enough = bytes;
  bytes = 16;
  call("small workspace", 0x3000000, NULL, NULL);
  bytes = enough;
  call("over another input", 0x2000000, NULL, NULL);
  call("other strides", 0x1000000, NULL, (int64_t[]){1, 9});
  call("broadcast output", 0x3000000, NULL, (int64_t[]){0, 1});
  call("shifted", 0x1000004, NULL, NULL);
  call("rows that overlap", 0x3000000, NULL, (int64_t[]){1023, 1});
  call("over the workspace", 0x9000000 - 9 * 4096 + 4, NULL, NULL);
  call("huge stride", 0x3000000, NULL, (int64_t[]){INT64_MIN, 1});
  call("output size", 0x3000000, (int64_t[]){8, 1024}, NULL);
  call("misaligned", 0x3000002, NULL, NULL);
  call("null", 0, NULL, NULL);
  call("offset", 0x3000004, NULL, NULL);

  wSizes[0] = 7;
  call("sizes differ", 0x3000000, NULL, NULL);
  xSizes[0] = wSizes[0] = 0;
  call("no rows", 0, NULL, NULL);
  xSizes[0] = -1;
  call("negative", 0x3000000, NULL, NULL);
  xSizes[0] = 9;
  xSizes[1] = 5;
  call("static size", 0x3000000, NULL, NULL);
  inputs[0].sizes = NULL;
  call("no sizes", 0x3000000, NULL, NULL);
  return 0;
}
