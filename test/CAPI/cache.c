// clang-format off
// What the cache's key holds, against a stand-in driver. Each count is of functions stored so far.
// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: cc -shared -fPIC -Wl,-soname,libcuda.so.1 -DJUST_IN_TIME %root/test/Runtime/Inputs/driver.c -o libcuda.so.1
// RUN: cc -std=c99 %s -I%root/include %build/lib/libsoftmax_c.so.1 -Wl,-rpath,%build/lib -lm -pthread -o main
// RUN: cp %root/tuning/h100.mlir tuning.mlir
// RUN: env LD_PRELOAD=./libcuda.so.1 ./main | FileCheck %s --match-full-lines
// clang-format on

#include "Inputs/common.h"

#include <glob.h>

static const char kSmall[] =
    "func.func @f(%x: tensor<2x8xf32>) -> tensor<2x8xf32> {\n"
    "  %y = softmax.softmax %x axis 1 : tensor<2x8xf32> -> tensor<2x8xf32>\n"
    "  return %y : tensor<2x8xf32>\n"
    "}\n";

static void countAfter(SoftmaxOptions options) {
  options.size = sizeof options;
  options.cache = "cache";
  SoftmaxFunction *function = NULL;
  EXPECT(softmaxCompile(kSmall, strlen(kSmall), &options, &function) ==
         SOFTMAX_OK);
  softmaxDestroy(function);
  glob_t found;
  EXPECT(glob("cache/llvmcache-*", 0, NULL, &found) == 0);
  printf("%zu\n", found.gl_pathc);
  globfree(&found);
}

int main(void) {
  SoftmaxOptions options = {0};
  // CHECK: 1
  countAfter(options);
  // CHECK-NEXT: 1
  countAfter(options);
  // CHECK-NEXT: 2
  options.device = SOFTMAX_DEVICE_CUDA;
  countAfter(options);
  // CHECK-NEXT: 3
  options.arch = "sm_80";
  countAfter(options);
  // CHECK-NEXT: 4
  options.arch = "sm_90";
  options.tuning = "tuning.mlir";
  countAfter(options);
  // CHECK-NEXT: 5
  FILE *tuning = fopen(options.tuning, "a");
  EXPECT(tuning && fputs("// Edited.\n", tuning) >= 0 && fclose(tuning) == 0);
  countAfter(options);
}
