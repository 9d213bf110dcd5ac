// One call of a compiled function on Python's tensors.

#ifndef SOFTMAX_PYTHON_CALL_H
#define SOFTMAX_PYTHON_CALL_H

#include "Object.h"
#include "softmax-c/softmax.h"

#include <vector>

namespace softmaxpy {

/// A compiled function. It is never destroyed, since a stream or a graph may
/// still hold its kernels.
struct Kernel {
  static constexpr const char *kCapsuleName = "softmax_mlir.Kernel";

  explicit Kernel(SoftmaxFunction *function);

  SoftmaxFunction *function;
  /// For each output, the name of its type of element.
  std::vector<PyObject *> outputElements;
};

/// An instance of `_native.Launcher`. Its subclass supplies `_load(device)`
/// and `_blame(error, kind, number)`.
struct Launcher {
  PyObject base;
  /// From the number of a device to the capsule of a `Kernel`.
  PyObject *kernels;
};

/// `out` may be null. Tensors that are `trusted` skip their library's checks.
/// `views` is a tuple with an entry for each input and output: None, or bytes
/// with the sizes and strides to take it at.
PyObject *launch(Launcher &launcher, PyObject *inputs, PyObject *out,
                 bool trusted, PyObject *views = nullptr);

} // namespace softmaxpy

#endif // SOFTMAX_PYTHON_CALL_H
