/* What the tests of the C API share. */

#include "softmax-c/softmax.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef THREADS
#define THREADS 4
#endif

#define EXPECT(condition)                                                      \
  do {                                                                         \
    if (!(condition)) {                                                        \
      fprintf(stderr, "%s:%d: expected %s\n%s\n", __FILE__, __LINE__,          \
              #condition, softmaxGetMessage());                                \
      exit(1);                                                                 \
    }                                                                          \
  } while (0)

static const char kSoftmax[] =
    "func.func @f(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {\n"
    "  %y = softmax.softmax %x axis 1 : tensor<?x?xf32> -> tensor<?x?xf32>\n"
    "  return %y : tensor<?x?xf32>\n"
    "}\n";

static inline SoftmaxFunction *compile(const char *source, int64_t device) {
  SoftmaxOptions options = {.size = sizeof options, .device = device};
  SoftmaxFunction *function = NULL;
  EXPECT(softmaxCompile(source, strlen(source), &options, &function) ==
         SOFTMAX_OK);
  EXPECT(!*softmaxGetMessage());
  return function;
}

/* Scores that overflow unless the maximum is subtracted. */
static inline void fill(float *x, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    x[i] = 1000.0f + (float)(i * 7 % 31) / 4;
}

static inline void expectSoftmax(const float *x, const float *y, int64_t rows,
                                 int64_t width) {
  for (int64_t row = 0; row < rows; ++row, x += width, y += width) {
    double sum = 0;
    for (int64_t i = 0; i < width; ++i)
      sum += exp(x[i] - 1000.0);
    for (int64_t i = 0; i < width; ++i)
      EXPECT(fabs(y[i] * sum / exp(x[i] - 1000.0) - 1) < 1e-5);
  }
}

/* Runs `work` on several threads at once, each with its number. */
static inline void runThreads(void *(*work)(void *)) {
  pthread_t threads[THREADS];
  for (intptr_t i = 0; i < THREADS; ++i)
    EXPECT(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
  for (int i = 0; i < THREADS; ++i)
    EXPECT(pthread_join(threads[i], NULL) == 0);
}
