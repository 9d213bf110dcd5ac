/* 100000 launches from 8 threads give the same bits, and leak nothing. The file
 * that includes this defines how its device's memory is handled. */

#define THREADS 8
#include "common.h"

#include <malloc.h>

static void *createStream(void);
static void *allocate(size_t bytes);
/* Waits for the stream. */
static void copy(void *to, const void *from, size_t bytes, void *stream);
static size_t countDeviceBytes(void);

enum { kCases = 4, kLaunches = 100000, kPerCheck = 25 };

struct Case {
  int64_t sizes[2];
  size_t bytes, workspaceBytes;
  void *input, *output, *workspace;
  float *found, *poison;
};

static SoftmaxFunction *shared;
static struct Case cases[THREADS][kCases];
static float *expected[kCases];
static void *streams[THREADS];
static int checks;

static void launch(struct Case *c, void *stream, int count) {
  SoftmaxTensor x = {c->input, c->sizes, NULL}, y = {c->output, NULL, NULL};
  copy(c->output, c->poison, c->bytes, stream);
  while (count-- > 0)
    EXPECT(softmaxLaunch(shared, &x, &y, c->workspace, c->workspaceBytes,
                         stream) == SOFTMAX_OK);
  copy(c->found, c->output, c->bytes, stream);
}

static void *launchMany(void *number) {
  intptr_t thread = (intptr_t)number;
  for (int check = 0; check < checks; ++check) {
    int which = (check + thread) % kCases;
    struct Case *c = &cases[thread][which];
    launch(c, streams[thread], kPerCheck);
    EXPECT(memcmp(c->found, expected[which], c->bytes) == 0);
  }
  return NULL;
}

static void prepare(int thread, int which, const int64_t *sizes) {
  struct Case *c = &cases[thread][which];
  *c = (struct Case){.sizes = {sizes[0], sizes[1]},
                     .bytes = sizes[0] * sizes[1] * sizeof(float)};
  SoftmaxTensor shape = {NULL, c->sizes, NULL};
  EXPECT(softmaxQuery(shared, &shape, NULL, &c->workspaceBytes) == SOFTMAX_OK);
  c->input = allocate(c->bytes);
  c->output = allocate(c->bytes);
  c->workspace = allocate(c->workspaceBytes);
  c->found = malloc(c->bytes);
  c->poison = memset(malloc(c->bytes), 0xff, c->bytes);
  float *x = malloc(c->bytes);
  fill(x, sizes[0] * sizes[1]);
  copy(c->input, x, c->bytes, streams[thread]);
  if (thread == 0) {
    launch(c, streams[0], 1);
    expectSoftmax(x, c->found, sizes[0], sizes[1]);
    expected[which] = memcpy(malloc(c->bytes), c->found, c->bytes);
  }
  free(x);
}

static int64_t countHostBytes(void) {
  struct mallinfo2 heap = mallinfo2();
  return (int64_t)(heap.uordblks + heap.hblkhd);
}

static void endure(int64_t device, const int64_t shapes[kCases][2]) {
  shared = compile(kSoftmax, device);
  for (int thread = 0; thread < THREADS; ++thread) {
    streams[thread] = createStream();
    for (int which = 0; which < kCases; ++which)
      prepare(thread, which, shapes[which]);
  }
  /* What is set up once is set up now. */
  checks = 10 * kCases;
  runThreads(launchMany);
  int64_t host = countHostBytes(), own = (int64_t)countDeviceBytes();

  checks = kLaunches / THREADS / kPerCheck;
  runThreads(launchMany);
  host = countHostBytes() - host;
  own = (int64_t)countDeviceBytes() - own;
  printf("growth: %ld bytes on the host, %ld on the device\n", host, own);
  /* The smallest block of the heap has 32 bytes. */
  EXPECT(host < 4 * kLaunches && own <= 0);
  softmaxDestroy(shared);
}
