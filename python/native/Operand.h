// A tensor of one of Python's libraries, as the C API needs to see it.

#ifndef SOFTMAX_PYTHON_OPERAND_H
#define SOFTMAX_PYTHON_OPERAND_H

#include "Object.h"
#include "softmax-c/softmax.h"

#include <dlpack/dlpack.h>

#include <string>
#include <vector>

static_assert(DLPACK_MAJOR_VERSION == 1 && DLPACK_MINOR_VERSION >= 3,
              "dlpack.h must be of version 1.3 or a later 1.x");

namespace softmaxpy {

/// The number of a GPU, or this.
constexpr int32_t kHost = -1;

/// The hooks of a `_libraries.Library`, as they apply to one type of tensor.
struct Library {
  /// Asks `_libraries.find`, once for each type.
  static const Library *find(PyObject *tensor);

  PyObject *name, *lend, *empty, *stream, *finish;
  /// Null unless tensors of the type can be read without calling Python.
  const DLPackExchangeAPI *exchange;
  /// Whether a tensor's storage can shrink under it, as in PyTorch.
  bool isResizable;
  /// Whether a tensor of the type is also a number, as NumPy's scalars are.
  bool isNumber;
};

/// What a call does with a tensor.
enum class Access {
  Read,
  /// It writes the caller's tensor.
  Write,
  /// It writes one that it has allocated, though the library calls that
  /// read-only.
  Fill
};

struct Operand {
  /// Describes `tensor`. If it is `trusted`, the library may skip its checks.
  bool read(PyObject *tensor, const Library &library, Access access,
            bool trusted);
  bool check(const SoftmaxTensorType &type) const;
  /// Freed storage is at null, so a view of it has its offset for an address.
  bool mayBeFreed() const {
    constexpr uintptr_t kMaxOffset = uintptr_t{1} << 44;
    return reinterpret_cast<uintptr_t>(data) < kMaxOffset;
  }
  /// Checks that the storage of PyTorch's `tensor` holds all its elements.
  bool checkStorage(PyObject *tensor) const;

  SoftmaxTensor getTensor() const {
    return {data, shape.data(), shape.data() + getRank()};
  }
  int64_t getRank() const { return std::ssize(shape) / 2; }

  /// What was given in place of a tensor, or null.
  PyObject *number = nullptr;
  /// Keeps the memory alive.
  Object loan;
  char *data = nullptr;
  int32_t device = kHost;
  int32_t kind = 0, bits = 0;
  /// The sizes, and then the strides.
  std::vector<int64_t> shape;
};

/// NumPy's name for a type of element, such as "float32".
std::string nameElement(int32_t kind, int32_t bits);

} // namespace softmaxpy

#endif // SOFTMAX_PYTHON_OPERAND_H
