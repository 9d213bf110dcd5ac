// clang-format off
// RUN: cc -std=c99 -O1 %s -I%root/include %build/lib/libsoftmax_c.so.1 -Wl,-rpath,%build/lib -lm -pthread -o %t
// RUN: %t
// clang-format on

#include "Inputs/endurance.h"

static void *createStream(void) { return NULL; }
static void *allocate(size_t bytes) { return malloc(bytes); }
static size_t countDeviceBytes(void) { return 0; }

static void copy(void *to, const void *from, size_t bytes, void *stream) {
  memcpy(to, from, bytes);
}

int main(void) {
  endure(SOFTMAX_DEVICE_CPU,
         (int64_t[][2]){{5, 3}, {8, 128}, {3, 1000}, {32, 2048}});
  return 0;
}
