/* The types that every compiled function takes and returns. */

#ifndef SOFTMAX_RUNTIME_SOFTMAX_H
#define SOFTMAX_RUNTIME_SOFTMAX_H

#include <stddef.h>
#include <stdint.h>

/* Element (i, j, ...) is at data + i * strides[0] + j * strides[1] + ... */
typedef struct SoftmaxTensor {
  /* Device memory, aligned to the size of one element. An input that is a
   * scalar lies in host memory. */
  void *data;
  /* One per dimension. May be NULL for an output, or for a static shape. */
  const int64_t *sizes;
  /* One per dimension, in elements. NULL means dense, last dimension fastest.
   */
  const int64_t *strides;
} SoftmaxTensor;

/* Later versions may add statuses. All but SOFTMAX_OK are failures. */
enum {
  SOFTMAX_OK = 0,
  SOFTMAX_BAD_ARGUMENT = 1,
  SOFTMAX_WORKSPACE_TOO_SMALL = 2,
  /* No CUDA driver, one older than CUDA 12, or no GPU. */
  SOFTMAX_NO_DEVICE = 3,
  /* The code was compiled for another GPU, or for a newer runtime. */
  SOFTMAX_INCOMPATIBLE = 4,
  SOFTMAX_DEVICE_ERROR = 5,
  /* On the CPU: a label or an index in a tensor is out of range. */
  SOFTMAX_BAD_INDEX = 6
};

#endif /* SOFTMAX_RUNTIME_SOFTMAX_H */
