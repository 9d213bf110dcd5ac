/* A stand-in for libcuda.so.1 that prints what it is asked to do. The function
 * that the environment's FAIL names gives an error. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int result(const char *name) {
  const char *failing = getenv("FAIL");
  return failing && strcmp(failing, name) == 0 ? 999 : 0;
}

#define SUCCEED(name)                                                          \
  int name(void) { return result(#name); }
#define GIVE(name, type, value)                                                \
  int name(type *out) {                                                        \
    *out = (type)(value);                                                      \
    return result(#name);                                                      \
  }

SUCCEED(cuInit)
SUCCEED(cuDriverGetVersion)
SUCCEED(cuTensorMapEncodeTiled)
SUCCEED(cuCtxSetCurrent)
SUCCEED(cuCtxGetId)
SUCCEED(cuLibraryUnload)
SUCCEED(cuFuncSetAttribute)
GIVE(cuCtxGetCurrent, intptr_t, 0)
GIVE(cuDevicePrimaryCtxRetain, intptr_t, 1)
GIVE(cuDeviceGet, int, 0)
GIVE(cuCtxGetDevice, int, 0)
GIVE(cuDeviceGetAttribute, int, 10)
GIVE(cuOccupancyMaxActiveBlocksPerMultiprocessor, int, 2)
GIVE(cuLibraryGetKernel, intptr_t, 1)
GIVE(cuKernelGetFunction, intptr_t, 1)

int cuGetErrorName(int code, const char **text) {
  *text = "CUDA_ERROR_UNKNOWN";
  return code == 0;
}

int cuGetErrorString(int code, const char **text) {
  *text = "planted";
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

int cuLaunchKernelEx(const struct Config *c) {
  printf("launch %ux%u blocks of %u on %p%s\n", c->grid[0], c->grid[1],
         c->block[0], c->stream,
         c->count && c->attributes[0] == 2 ? ", cooperative" : "");
  return result("cuLaunchKernelEx");
}

/* The runtime looks these up, but a compiled function must not call them. */
#define FORBID(name)                                                           \
  int name(void) { abort(); }
FORBID(cuCtxSynchronize)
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
FORBID(cuMemAlloc_v2)
FORBID(cuMemFree_v2)
FORBID(cuMemcpyDtoH_v2)
FORBID(cuMemcpyHtoD_v2)
FORBID(cuOccupancyMaxActiveClusters)
FORBID(cuStreamBeginCapture_v2)
FORBID(cuStreamCreate)
FORBID(cuStreamDestroy_v2)
FORBID(cuStreamEndCapture)
