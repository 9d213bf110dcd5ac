/* A stand-in for libcuda.so.1 that prints what it is asked to do. The function
 * that the environment's FAIL names gives an error, whose number is CODE. GPU
 * is the compute capability, such as 90. A stream is its own context, and that
 * of stream 0x70 is a green one, with 1 of the GPU's 10 multiprocessors. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int number(const char *variable, int otherwise) {
  const char *text = getenv(variable);
  return text ? atoi(text) : otherwise;
}

static int result(const char *name) {
  const char *failing = getenv("FAIL");
  return failing && strcmp(failing, name) == 0 ? number("CODE", 999) : 0;
}

#define SUCCEED(name)                                                          \
  int name(void) { return result(#name); }
#define GIVE(name, type, value)                                                \
  int name(type *out) {                                                        \
    *out = (type)(value);                                                      \
    return result(#name);                                                      \
  }

static _Thread_local intptr_t current;

static unsigned countMultiprocessors(intptr_t context) {
  return context == 0x70 ? 1 : 10;
}

/* A multiprocessor runs two blocks, if they fit its shared memory. */
static unsigned countBlocks(size_t sharedBytes) {
  return sharedBytes > 114 << 10 ? 1 : 2;
}

SUCCEED(cuInit)
SUCCEED(cuDriverGetVersion)
SUCCEED(cuTensorMapEncodeTiled)
SUCCEED(cuLibraryUnload)
SUCCEED(cuFuncSetAttribute)
GIVE(cuCtxGetCurrent, intptr_t, current)
GIVE(cuDevicePrimaryCtxRetain, intptr_t, 1)
GIVE(cuDeviceGet, int, 0)
GIVE(cuCtxGetDevice, int, 0)
GIVE(cuLibraryGetKernel, intptr_t, 1)
GIVE(cuKernelGetFunction, intptr_t, 1)

int cuCtxSetCurrent(intptr_t context) {
  current = context;
  return result("cuCtxSetCurrent");
}

int cuCtxGetId(intptr_t context, uint64_t *id) {
  *id = context;
  return result("cuCtxGetId");
}

#ifndef BEFORE_GREEN_CONTEXTS
int cuCtxGetDevResource(intptr_t context, unsigned *resource) {
  resource[24] = countMultiprocessors(context);
  return result("cuCtxGetDevResource");
}
#endif

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *count, void *function,
                                                int threads, size_t bytes) {
  *count = countBlocks(bytes);
  return result("cuOccupancyMaxActiveBlocksPerMultiprocessor");
}

int cuDeviceGetAttribute(int *value, int attribute) {
  int gpu = number("GPU", 100);
  *value = attribute == 75 ? gpu / 10 : attribute == 76 ? gpu % 10 : 10;
  return result("cuDeviceGetAttribute");
}

int cuGetErrorName(int code, const char **text) {
  *text = "CUDA_ERROR_UNKNOWN";
  return code == 0;
}

int cuGetErrorString(int code, const char **text) {
  *text = code == 2 ? "out of memory" : "planted";
  return code == 0;
}

int cuStreamGetCtx(void *stream, void **context) {
  *context = stream;
  return result("cuStreamGetCtx");
}

int cuLibraryLoadData(void **library, const char *image) {
  *library = library;
  printf("load %s\n", strstr(image, ".entry") ? "PTX" : "something else");
  return result("cuLibraryLoadData");
}

struct Config {
  unsigned grid[3], block[3], shared;
  void *stream;
  const int *attributes;
  unsigned count;
};

static unsigned countResident(const struct Config *c) {
  return countMultiprocessors(current) * countBlocks(c->shared);
}

int cuOccupancyMaxActiveClusters(int *count, void *function,
                                 const struct Config *c) {
  printf("room for clusters of %d?\n", c->attributes[2]);
  *count = countResident(c) / c->attributes[2];
  return result("cuOccupancyMaxActiveClusters");
}

int cuLaunchKernelEx(const struct Config *c) {
  int attribute = c->count ? c->attributes[0] : 0;
  printf("launch %ux%u blocks of %u on %p%s\n", c->grid[0], c->grid[1],
         c->block[0], c->stream,
         attribute == 2   ? ", cooperative"
         : attribute == 4 ? ", in clusters"
                          : "");
  if (c->stream && (intptr_t)c->stream != current)
    return 400;
  if (attribute == 2 && c->grid[0] * c->grid[1] > countResident(c))
    return 720;
  if (attribute == 4 && (unsigned)c->attributes[2] > countResident(c))
    return 912;
  return result("cuLaunchKernelEx");
}

/* The runtime looks these up, but a compiled function must not call them. */
#define FORBID(name)                                                           \
  int name(void) { abort(); }
#ifdef RUNNER
static intptr_t allocations;
GIVE(cuMemAlloc_v2, intptr_t, ++allocations << 24)
SUCCEED(cuMemFree_v2)
SUCCEED(cuMemcpyHtoD_v2)
#else
FORBID(cuMemAlloc_v2)
FORBID(cuMemFree_v2)
FORBID(cuMemcpyHtoD_v2)
#endif
FORBID(cuCtxSynchronize)
FORBID(cuMemcpyDtoHAsync_v2)
FORBID(cuStreamSynchronize)
#ifdef JUST_IN_TIME
SUCCEED(cuDeviceGetName)
#else
FORBID(cuDeviceGetName)
#endif
FORBID(cuEventCreate)
FORBID(cuEventDestroy_v2)
FORBID(cuEventElapsedTime)
FORBID(cuEventRecord)
FORBID(cuGraphDestroy)
FORBID(cuGraphExecDestroy)
FORBID(cuGraphInstantiateWithFlags)
FORBID(cuGraphLaunch)
FORBID(cuMemcpyDtoH_v2)
FORBID(cuStreamBeginCapture_v2)
FORBID(cuStreamCreate)
FORBID(cuStreamDestroy_v2)
FORBID(cuStreamEndCapture)
