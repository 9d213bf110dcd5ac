/* The context and the streams that the tests launch on. With SOFTMAX_TEST_SMS,
 * that is a green context with so many multiprocessors. */

#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define DRIVER(call)                                                           \
  do {                                                                         \
    CUresult result = (call);                                                  \
    if (result != CUDA_SUCCESS) {                                              \
      fprintf(stderr, "%s gave %d\n", #call, result);                          \
      exit(1);                                                                 \
    }                                                                          \
  } while (0)

static CUcontext primaryContext;
static CUgreenCtx greenContext;

static void openContexts(void) {
  DRIVER(cuInit(0));
  DRIVER(cuDevicePrimaryCtxRetain(&primaryContext, 0));
  const char *text = getenv("SOFTMAX_TEST_SMS");
  if (!text)
    return;
  unsigned count = atoi(text), groups = 1;
  /* Such a share has room only for the smallest clusters. */
  unsigned flags =
      count % 8 ? CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING : 0;
  CUdevResource all, share;
  CUdevResourceDesc description;
  DRIVER(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
  DRIVER(
      cuDevSmResourceSplitByCount(&share, &groups, &all, NULL, flags, count));
  DRIVER(cuDevResourceGenerateDesc(&description, &share, 1));
  DRIVER(cuGreenCtxCreate(&greenContext, description, 0,
                          CU_GREEN_CTX_DEFAULT_STREAM));
}

/* Leaves the thread in the primary context, as PyTorch does. */
static inline void *createStream(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, openContexts);
  DRIVER(cuCtxSetCurrent(primaryContext));
  CUstream stream;
  DRIVER(greenContext ? cuGreenCtxStreamCreate(&stream, greenContext,
                                               CU_STREAM_NON_BLOCKING, 0)
                      : cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}
