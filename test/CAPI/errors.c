// clang-format off
// Each mistake gives a status and a message, and nothing on standard error.
// RUN: cc -std=c99 -Wall -Wextra -Werror %s -I%root/include %build/lib/libsoftmax_c.so.1 -Wl,-rpath,%build/lib -lm -pthread -o %t
// RUN: env CUDA_VISIBLE_DEVICES= %t 2> %t.stderr | FileCheck %s
// RUN: count 0 < %t.stderr

#include "Inputs/common.h"

static void show(int32_t status) { printf("%d [%s]\n", status, softmaxGetMessage()); }

static void tryCompile(const char *source, const SoftmaxOptions *options) {
  SoftmaxFunction *function = (SoftmaxFunction *)&function;
  int32_t status = softmaxCompile(source, strlen(source), options, &function);
  EXPECT((status == SOFTMAX_OK) == (function != NULL));
  show(status);
  softmaxDestroy(function);
}

#define OPTIONS(...) &(SoftmaxOptions){.size = sizeof(SoftmaxOptions), __VA_ARGS__}
#define CHAIN(name, axis)                                                        \
  "func.func @" name "(%x: tensor<2x3xf32>) -> tensor<3xf32> {\n"                \
  "  %y = softmax.softmax %x axis " axis " : tensor<2x3xf32> -> tensor<2x3xf32>\n" \
  "  %z = softmax.logsumexp %y axis 0 : tensor<2x3xf32> -> tensor<3xf32>\n"      \
  "  return %z : tensor<3xf32>\n"                                                \
  "}\n"

static void testSources(void) {
  // CHECK: 64 [<source>:1:{{[0-9]+}}: error: expected
  tryCompile("func.func @f(", NULL);
  //      CHECK: 64 [model.mlir:2:8: error: 'softmax.softmax' op expects an axis
  // CHECK-NEXT: %y = softmax.softmax %x axis 2
  tryCompile(CHAIN("f", "2"), OPTIONS(.sourceName = "model.mlir"));
  // CHECK: 64 [<source>:1:{{[0-9]+}}: error:
  tryCompile("func.func @f(%x: tensor<*xf32>) -> tensor<*xf32> { return %x : tensor<*xf32> }", NULL);
  // CHECK: 64 [{{.*}}expected a public function, but found none]
  tryCompile("", NULL);

  const char *two = CHAIN("f", "1") CHAIN("g", "0");
  // CHECK-NEXT: 64 [{{.*}}choose a function with the option entry: found @f, @g]
  tryCompile(two, NULL);
  // CHECK-NEXT: 64 [{{.*}}expected a public function @h, but found @f, @g]
  tryCompile(two, OPTIONS(.entry = "h"));
  // CHECK-NEXT: 0 []
  tryCompile(two, OPTIONS(.entry = "g"));

  // Only `length` bytes are read.
  // CHECK-NEXT: 0 []
  SoftmaxFunction *function = NULL;
  show(softmaxCompile(two, strlen(CHAIN("f", "1")), NULL, &function));
  softmaxDestroy(function);
  // CHECK-NEXT: 1 [source is NULL]
  show(softmaxCompile(NULL, 1, NULL, &function));
  // CHECK-NEXT: 1 [function is NULL]
  show(softmaxCompile("", 0, NULL, NULL));
}

static void testOptions(void) {
  // CHECK-NEXT: 1 [options: expected SOFTMAX_DEVICE_CPU or SOFTMAX_DEVICE_CUDA, but found device 9]
  tryCompile(kSoftmax, OPTIONS(.device = 9));
  // CHECK-NEXT: 3 [{{.*}}no CUDA GPU is available
  tryCompile(kSoftmax, OPTIONS(.device = SOFTMAX_DEVICE_CUDA));
  // CHECK-NEXT: 64 [{{.*}}unknown architecture 'sm_1'
  tryCompile(kSoftmax, OPTIONS(.arch = "sm_1"));
  // CHECK-NEXT: 1 [options: expected size to be sizeof(SoftmaxOptions), but found 0]
  tryCompile(kSoftmax, &(SoftmaxOptions){.size = 0});

  // An older caller has fewer fields, and a newer one more.
  // CHECK-NEXT: 0 []
  tryCompile(kSoftmax, &(SoftmaxOptions){.size = offsetof(SoftmaxOptions, arch), .arch = "sm_1"});
  struct { SoftmaxOptions known; int64_t added; } newer = {{.size = sizeof newer}, 0};
  // CHECK-NEXT: 0 []
  tryCompile(kSoftmax, &newer.known);
  newer.added = 1;
  // CHECK-NEXT: 4 [options: a field is set that version [[VERSION:[0-9.]+]] of the library does not know]
  tryCompile(kSoftmax, &newer.known);
  // CHECK-NEXT: [[VERSION]]
  puts(softmaxGetVersion());
}

static void testLaunches(void) {
  SoftmaxFunction *f = compile(CHAIN("f", "1"), SOFTMAX_DEVICE_CPU);
  float x[6] = {0}, z[3];
  int64_t wrong[] = {2, 4};
  SoftmaxTensor input = {x, NULL, NULL}, output = {z, NULL, NULL};
  size_t bytes = 0;
  // CHECK-NEXT: 0 []
  show(softmaxQuery(f, &input, NULL, &bytes));
  void *workspace = malloc(bytes);
  // CHECK-NEXT: 2 [workspace: expected {{[0-9]+}} bytes, but found 1]
  show(softmaxLaunch(f, &input, &output, workspace, 1, NULL));
  // CHECK-NEXT: 1 [input 0: expected size 3 in dimension 1, but found 4]
  show(softmaxLaunch(f, &(SoftmaxTensor){x, wrong, NULL}, &output, workspace, bytes, NULL));
  // CHECK-NEXT: 1 [outputs is NULL]
  show(softmaxLaunch(f, &input, NULL, workspace, bytes, NULL));
  // CHECK-NEXT: 1 [function is NULL]
  show(softmaxLaunch(NULL, &input, &output, workspace, bytes, NULL));
  // CHECK-NEXT: 1 [function is NULL]
  show(softmaxQuery(NULL, &input, NULL, NULL));
  // CHECK-NEXT: 0 []
  show(softmaxLaunch(f, &input, &output, workspace, bytes, NULL));
  EXPECT(fabs(z[2] - (1.0 / 3 + log(2))) < 1e-6);
  EXPECT(!softmaxGetInputCount(NULL) && !softmaxGetOutputType(NULL, 0) && !softmaxAllowsInPlace(NULL, 0, 0));
  softmaxDestroy(f);
}

int main(void) {
  testSources();
  testOptions();
  testLaunches();
  return 0;
}
