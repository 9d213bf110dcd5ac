/* Adds memory to the stand-in driver of two_gpus.c. It is linked first, so that
 * its functions win. No kernel runs: a download gives the softmax of the last
 * upload, in rows of 1000, if there has been a launch on that GPU since. WRONG
 * names a GPU on which one value comes back as NaN. */

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

int cuCtxGetDevice(int *device);

static float *uploaded;
static int launchedOn;

int cuDriverGetVersion(int *version) { return *version = 12080, 0; }
int cuDeviceGetCount(int *count) { return *count = 2, 0; }
int cuDeviceGetName(char *name) { return strcpy(name, "Stand-in"), 0; }
int cuEventDestroy_v2(void) { return 0; }
int cuLaunchKernelEx(void) { return cuCtxGetDevice(&launchedOn); }

/* As on a GPU, the host cannot touch it. */
int cuMemAlloc_v2(void **memory, size_t bytes) {
  int device;
  *memory = mmap(0, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return cuCtxGetDevice(&device);
}

int cuMemcpyHtoD_v2(void *to, const void *from, size_t bytes) {
  int device;
  uploaded = memcpy(realloc(uploaded, bytes), from, bytes);
  launchedOn = -1;
  return cuCtxGetDevice(&device);
}

int cuMemcpyDtoH_v2(float *to, const void *from, size_t bytes) {
  int device;
  if (cuCtxGetDevice(&device) || device != launchedOn)
    return 1;
  for (size_t row = 0; row < bytes / sizeof(float); row += 1000) {
    double sum = 0;
    for (size_t i = row; i < row + 1000; ++i)
      sum += exp(uploaded[i] - 1000.0);
    for (size_t i = row; i < row + 1000; ++i)
      to[i] = exp(uploaded[i] - 1000.0) / sum;
  }
  if (getenv("WRONG") && atoi(getenv("WRONG")) == device)
    to[5] = NAN;
  return 0;
}
