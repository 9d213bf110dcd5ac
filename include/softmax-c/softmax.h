/* Compiles MLIR while a program runs, and launches the result. Link with
 * libsoftmax_c.so.
 *
 * Any number of threads may call these functions at once, also on one
 * SoftmaxFunction. None prints. Later versions only add: functions, constants,
 * and fields at the end of the structs below. */

#ifndef SOFTMAX_C_SOFTMAX_H
#define SOFTMAX_C_SOFTMAX_H

#include "softmax/Runtime/softmax.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* A status, beside those of compiled code: the source is malformed, or cannot
 * be compiled with these options. */
enum { SOFTMAX_COMPILE_ERROR = 64 };

enum {
  /* Tensors are in host memory, and a launch returns when it is done. */
  SOFTMAX_DEVICE_CPU = 0,
  /* Tensors are in device memory, and a launch enqueues work on a stream. */
  SOFTMAX_DEVICE_CUDA = 1
};

/* Zero is the default of every field but the first:
 *
 *   SoftmaxOptions options = {.size = sizeof options}; */
typedef struct SoftmaxOptions {
  /* sizeof(SoftmaxOptions), which tells the library what fields there are. */
  size_t size;
  int64_t device;
  /* The function to compile. By default, the only public one. */
  const char *entry;
  /* What diagnostics call the source. By default, "<source>". */
  const char *sourceName;
  /* "sm_80", "sm_90" or "sm_90a". By default, that of the current GPU. */
  const char *arch;
  /* The path of a tuning file, to use in place of the built-in table. */
  const char *tuning;
  /* A folder that keeps compiled code for later calls and other processes. By
   * default there is none. What is in it is run, so keep others out. */
  const char *cache;
  /* If not 0, a crash or a stack overflow of the compiler gives a status. While
   * it compiles, the library then handles LLVM's fatal errors and the process's
   * faults, such as SIGSEGV. */
  int64_t recover;
  /* If not 0, only LLVM's fatal errors give a status, and no signal is handled.
   * The library then replaces any handler that the process has given LLVM. */
  int64_t catchFatalErrors;
  /* If not 0, an exponential that may overflow on the way to a result is an
   * error, and not a warning. */
  int64_t strict;
} SoftmaxOptions;

/* Kinds of element. The numbers are those of DLPack's DLDataTypeCode. */
enum {
  SOFTMAX_ELEMENT_INT = 0,
  SOFTMAX_ELEMENT_UINT = 1,
  SOFTMAX_ELEMENT_FLOAT = 2,
  SOFTMAX_ELEMENT_BFLOAT = 4,
  SOFTMAX_ELEMENT_BOOL = 6
};

enum { SOFTMAX_DYNAMIC = -1 };

/* The declared type of an input or output. Only the library makes these. */
typedef struct SoftmaxTensorType {
  int32_t elementKind;
  /* What one element takes in memory: 8 for a bool. */
  int32_t elementBits;
  int64_t rank;
  /* One per dimension: a size, or SOFTMAX_DYNAMIC. */
  const int64_t *sizes;
  /* If not 0, it is an input that lies in host memory, on any device. */
  int64_t isScalar;
} SoftmaxTensorType;

typedef struct SoftmaxFunction SoftmaxFunction;

/* The library's version, such as "0.1.0". */
const char *softmaxGetVersion(void);

/* The errors and warnings of this thread's last call that gave a status, or "".
 * Valid until its next such call. */
const char *softmaxGetMessage(void);

/* Compiles `length` bytes of MLIR, as text or bytecode. `options` may be NULL.
 * On failure *function is NULL. */
int32_t softmaxCompile(const char *source, size_t length,
                       const SoftmaxOptions *options,
                       SoftmaxFunction **function);

/* Only parses and verifies the source, and finds its entry. Needs no GPU. */
int32_t softmaxVerify(const char *source, size_t length,
                      const SoftmaxOptions *options);

/* For the Python package, and it may change. Stabilizes and outlines a graph
 * that a host compiler has described. The message is then the result, as JSON.
 */
int32_t softmaxInternalOutline(const char *source, size_t length,
                               const SoftmaxOptions *options);

/* The same for a module of StableHLO. */
int32_t softmaxInternalOutlineStableHLO(const char *source, size_t length,
                                        const SoftmaxOptions *options);

/* The same for the summaries of one function's masks, which layers can share.
 */
int32_t softmaxInternalOutlineSummaries(const char *source, size_t length,
                                        const SoftmaxOptions *options);

/* Rewrites an outlined function for a chunk of its rows. */
int32_t softmaxInternalCutProgram(const char *source, size_t length,
                                  const SoftmaxOptions *options);

/* No other call may be using the function, and its work on the GPU, in graphs
 * too, must be done. Does nothing with NULL. */
void softmaxDestroy(SoftmaxFunction *function);

/* These give 0 for NULL. */
int64_t softmaxGetInputCount(const SoftmaxFunction *function);
int64_t softmaxGetOutputCount(const SoftmaxFunction *function);

/* NULL if there is no such operand. A type lasts as long as its function. */
const SoftmaxTensorType *softmaxGetInputType(const SoftmaxFunction *function,
                                             int64_t input);
const SoftmaxTensorType *softmaxGetOutputType(const SoftmaxFunction *function,
                                              int64_t output);

/* 1 if the output may be the input's memory, with the same strides; else 0. */
int32_t softmaxAllowsInPlace(const SoftmaxFunction *function, int64_t input,
                             int64_t output);

/* Reads only the inputs' sizes, and scalars. Writes the sizes of output i to
 * outputSizes[i]. Results that are not wanted may be NULL. */
int32_t softmaxQuery(const SoftmaxFunction *function,
                     const SoftmaxTensor *inputs, int64_t *const *outputSizes,
                     size_t *workspaceBytes);

/* As a function that was compiled ahead of time. `stream` is a CUstream or a
 * cudaStream_t, which the CPU ignores. The workspace is aligned to 16 bytes. */
int32_t softmaxLaunch(const SoftmaxFunction *function,
                      const SoftmaxTensor *inputs, const SoftmaxTensor *outputs,
                      void *workspace, size_t workspaceBytes, void *stream);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif /* SOFTMAX_C_SOFTMAX_H */
