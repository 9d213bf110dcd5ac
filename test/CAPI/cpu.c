// clang-format off
// Signatures, launches and threads, on the cpu device. The library prints nothing.
// RUN: cc -std=c99 -Wall -Wextra -Werror %s -I%root/include %build/lib/libsoftmax_c.so.1 -Wl,-rpath,%build/lib -lm -pthread -o %t
// RUN: %t 2>&1 | count 0

// It exports what the header declares, and nothing else but the type ids of TypeIds.map under GCC.
// RUN: nm -D --defined-only %build/lib/libsoftmax_c.so.1 | awk '$2 != "A" && $3 !~ /TypeIDResolver.*@SOFTMAX_INTERNAL/ { sub(/@.*/, "", $3); print $3 }' | sort > %t.exported
// RUN: grep -o 'softmax[A-Z][A-Za-z]*(' %root/include/softmax-c/softmax.h | tr -d '(' | sort | diff - %t.exported
// clang-format on

#include "Inputs/common.h"

static void expectType(const SoftmaxTensorType *type, int32_t kind,
                       int32_t bits, int64_t rank) {
  EXPECT(type && type->elementKind == kind && type->elementBits == bits &&
         type->rank == rank);
}

static void testSignature(void) {
  SoftmaxFunction *f = compile(
      "func.func @f(%x: tensor<?x5xbf16>, %m: tensor<3xi1>, %i: tensor<i64>,\n"
      "    %h: tensor<2xf16>) -> (tensor<?x5xbf16>, tensor<?xf32>) {\n"
      "  %y = softmax.softmax %x axis 1\n"
      "      : tensor<?x5xbf16> -> tensor<?x5xbf16>\n"
      "  %l = softmax.logsumexp %x axis 1 : tensor<?x5xbf16> -> tensor<?xf32>\n"
      "  return %y, %l : tensor<?x5xbf16>, tensor<?xf32>\n"
      "}",
      SOFTMAX_DEVICE_CPU);
  EXPECT(softmaxGetInputCount(f) == 4 && softmaxGetOutputCount(f) == 2);
  expectType(softmaxGetInputType(f, 0), SOFTMAX_ELEMENT_BFLOAT, 16, 2);
  expectType(softmaxGetInputType(f, 1), SOFTMAX_ELEMENT_BOOL, 8, 1);
  expectType(softmaxGetInputType(f, 2), SOFTMAX_ELEMENT_INT, 64, 0);
  expectType(softmaxGetInputType(f, 3), SOFTMAX_ELEMENT_FLOAT, 16, 1);
  expectType(softmaxGetOutputType(f, 1), SOFTMAX_ELEMENT_FLOAT, 32, 1);
  const int64_t *declared = softmaxGetInputType(f, 0)->sizes;
  EXPECT(declared[0] == SOFTMAX_DYNAMIC && declared[1] == 5);
  EXPECT(!softmaxGetInputType(f, 4) && !softmaxGetInputType(f, -1) &&
         !softmaxGetOutputType(f, 2));
  EXPECT(!softmaxAllowsInPlace(f, 0, 1));

  int64_t sizes[] = {7, 5}, first[2], second[1], *found[] = {first, second};
  SoftmaxTensor inputs[4] = {{.sizes = sizes}};
  EXPECT(softmaxQuery(f, inputs, found, NULL) == SOFTMAX_OK);
  EXPECT(first[0] == 7 && first[1] == 5 && second[0] == 7);
  softmaxDestroy(f);
}

static void launch(const SoftmaxFunction *f, int64_t rows, int64_t width) {
  float x[2000], y[2000];
  int64_t sizes[] = {rows, width};
  SoftmaxTensor input = {x, sizes, NULL}, output = {y, NULL, NULL};
  size_t bytes = 0;
  EXPECT(softmaxQuery(f, &input, NULL, &bytes) == SOFTMAX_OK);
  void *workspace = malloc(bytes);
  fill(x, rows * width);
  EXPECT(softmaxLaunch(f, &input, &output, workspace, bytes, NULL) ==
         SOFTMAX_OK);
  expectSoftmax(x, y, rows, width);

  EXPECT(softmaxAllowsInPlace(f, 0, 0));
  EXPECT(softmaxLaunch(f, &input, &input, workspace, bytes, NULL) ==
         SOFTMAX_OK);
  EXPECT(memcmp(x, y, rows * width * sizeof *x) == 0);
  free(workspace);
}

static void *compileAndLaunch(void *number) {
  for (int round = 0; round < 3; ++round) {
    SoftmaxFunction *f = compile(kSoftmax, SOFTMAX_DEVICE_CPU);
    launch(f, 1 + (intptr_t)number, 33);
    softmaxDestroy(f);
  }
  return NULL;
}

static SoftmaxFunction *shared;

/* Odd threads keep failing, which the even ones must not see. */
static void *launchShared(void *number) {
  for (int round = 1; round < 400; ++round) {
    if ((intptr_t)number % 2) {
      EXPECT(softmaxQuery(shared, NULL, NULL, NULL) == SOFTMAX_BAD_ARGUMENT);
      EXPECT(strcmp(softmaxGetMessage(), "inputs is NULL") == 0);
    }
    launch(shared, 1 + (intptr_t)number, round);
    EXPECT(!*softmaxGetMessage());
  }
  return NULL;
}

int main(void) {
  // First, so that the threads also race to set the library up.
  runThreads(compileAndLaunch);
  testSignature();
  shared = compile(kSoftmax, SOFTMAX_DEVICE_CPU);
  runThreads(launchShared);
  softmaxDestroy(shared);
  return 0;
}
