// A tensor of one of Python's libraries, as the C API needs to see it.

#ifndef SOFTMAX_PYTHON_OPERAND_H
#define SOFTMAX_PYTHON_OPERAND_H

#include "DLPack.h"
#include "Object.h"
#include "softmax-c/softmax.h"

#include <string>
#include <vector>

namespace softmaxpy {

/// The number of a GPU, or this.
constexpr int32_t kHost = -1;

/// The hooks of a `_libraries.Library`, as they apply to one type of tensor.
struct Library {
  /// Asks `_libraries.find`, once for each type.
  static const Library *find(PyObject *tensor);

  PyObject *name, *lend, *empty, *stream, *finish;
  /// Null unless tensors of the type can be read without calling Python.
  const dlpack::Exchange *exchange;
};

struct Operand {
  /// Describes `tensor`. If it is `trusted`, the library may skip its checks.
  bool read(PyObject *tensor, const Library &library, bool isOutput,
            bool trusted);
  bool check(const SoftmaxTensorType &type) const;
  /// True if the two certainly share memory, but do not start together.
  bool overlapsInPart(const Operand &other) const;

  SoftmaxTensor getTensor() const {
    return {data, shape.data(), shape.data() + getRank()};
  }
  int64_t getRank() const { return std::ssize(shape) / 2; }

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
