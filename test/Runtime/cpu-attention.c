// clang-format off
// Attention gives the same bits for any number of threads, and in the versions
// for older CPUs, whose products take other blocks.

// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: softmax-compile %S/Inputs/cpu-attention.mlir --device=cpu --emit=object -o attend.o --header=attend.h
// RUN: cc -I. -Wall -Werror %s attend.o %runtime -Wl,--wrap=softmaxRtCpuLevel -ldl -lm -pthread -o test
// RUN: env SOFTMAX_NUM_THREADS=1 ./test 4 > one
// RUN: env SOFTMAX_NUM_THREADS=4 ./test 4 | diff - one
// RUN: env SOFTMAX_NUM_THREADS=3 ./test 3 | diff - one
// RUN: env SOFTMAX_NUM_THREADS=2 ./test 1 | diff - one
// clang-format on

#include "attend.h"

#include <stdio.h>
#include <stdlib.h>

enum { kCount = 3 * 150 * 20 };
static float x[kCount], y[kCount];
static long level;

long __real_softmaxRtCpuLevel(void);
long __wrap_softmaxRtCpuLevel(void) {
  return __real_softmaxRtCpuLevel() < level ? 1 : level;
}

int main(int argc, char **argv) {
  level = atoi(argv[1]);
  for (int i = 0; i < kCount; ++i)
    x[i] = (float)(i * 7919 % 1009) / 500 - 1;
  int64_t sizes[] = {3, 150, 20};
  SoftmaxTensor input = {x, sizes}, output = {y};
  if (softmax_attend(&input, &output, NULL, 0, NULL) != SOFTMAX_OK)
    return 1;
  for (int i = 0; i < kCount; ++i)
    printf("%a\n", y[i]);
  // The first query sees only the first key.
  return y[19] != x[19];
}
