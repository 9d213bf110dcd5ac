// Tensors in host memory, and the ways they come and go.

#ifndef SOFTMAX_DATA_TENSOR_H
#define SOFTMAX_DATA_TENSOR_H

#include "mlir/IR/BuiltinTypes.h"
#include "softmax/Support/Error.h"
#include "softmax/Support/Storage.h"

namespace mlir::softmax {

/// A dense, row-major tensor in the host's byte order. An i1 takes a byte.
class Tensor {
public:
  /// A tensor of zeros. Fails if it would not fit in memory, or its rank is
  /// past the limit.
  static Expected<Tensor> create(Type element, ArrayRef<int64_t> shape);
  static Error checkFits(Type element, ArrayRef<int64_t> shape);
  static bool fitsInMemory(int64_t elementBytes, ArrayRef<int64_t> shape);

  Type getElementType() const { return element; }
  ArrayRef<int64_t> getShape() const { return shape; }
  int64_t getElementBytes() const { return elementBytes; }
  int64_t size() const { return std::ssize(bytes) / elementBytes; }
  ArrayRef<char> getBytes() const { return bytes; }
  MutableArrayRef<char> getBytes() { return bytes; }

  /// Takes the same bits as integers with another signedness.
  void reinterpret(Type other) { element = other; }

  double getFloat(int64_t index) const;
  /// Rounds to the nearest value of the element type.
  void setFloat(int64_t index, double value);
  int64_t getInteger(int64_t index) const;
  void setInteger(int64_t index, int64_t value);

private:
  Tensor() = default;

  Type element;
  SmallVector<int64_t> shape;
  int64_t elementBytes = 1;
  std::vector<char> bytes;
};

/// The strides of a dense, row-major tensor, in elements.
SmallVector<int64_t> getDenseStrides(ArrayRef<int64_t> shape);

/// Calls `visit` with each element's row-major index and its offset under
/// `strides`.
void forEachOffset(ArrayRef<int64_t> shape, ArrayRef<int64_t> strides,
                   function_ref<void(int64_t, int64_t)> visit);

/// `4x?x8`, or `()` for rank 0.
std::string formatShape(ArrayRef<int64_t> shape);
/// `[3, 17]`, for the element with row-major `index`.
std::string formatPosition(ArrayRef<int64_t> shape, int64_t index);
std::string formatType(Type type);

/// Prints nested lists. A large tensor shows only its corners.
void print(const Tensor &tensor, raw_ostream &os);

/// Reads a NumPy file of version 1, 2 or 3 that holds values of `element`, or
/// of f64, which is what NumPy makes unless it is told otherwise, if `element`
/// is a float. The tensor has the type that the file has.
Expected<Tensor> readNpy(StringRef path, Type element);
Expected<Tensor> parseNpy(StringRef data, Type element);
void writeNpy(const Tensor &tensor, raw_ostream &os);

/// Parses a number or nested lists of numbers.
Expected<Tensor> parseLiteral(StringRef text, Type element);

/// A tensor of a shape such as `4x1024`. Floats are normal with a deviation of
/// 4, and integers uniform in [0, 8).
Expected<Tensor> generateRandom(StringRef shape, Type element, uint64_t seed);

} // namespace mlir::softmax

#endif // SOFTMAX_DATA_TENSOR_H
