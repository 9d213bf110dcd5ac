// The rules that all named ops share. The numbers are those in
// SoftmaxDialect.td.

#ifndef SOFTMAX_LIB_DIALECT_SHAPECHECKER_H
#define SOFTMAX_LIB_DIALECT_SHAPECHECKER_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// Holds a named op's tensors against its input, which is its first operand.
/// A size that is dynamic there is taken from the first tensor that knows it,
/// so all static sizes must agree. `name` is how an error calls a tensor.
///
/// The first broken rule emits an error, and all later checks do nothing, so
/// each may rely on those before it.
class ShapeChecker {
public:
  /// Refuses tensors with an encoding.
  explicit ShapeChecker(Operation *op, StringRef inputName = "input");

  operator LogicalResult() const { return success(isValid); }

  /// (C1)
  ShapeChecker &axes(ArrayRef<int64_t> written);
  ShapeChecker &oneAxis(ArrayRef<int64_t> written);
  /// (C2)
  ShapeChecker &whole(StringRef name, Value tensor);
  /// The input's shape, with `size` along the one axis.
  ShapeChecker &resized(StringRef name, Value tensor, int64_t size);
  /// (C3)
  ShapeChecker &perRow(StringRef name, Value tensor);
  ShapeChecker &perRowOrScalar(StringRef name, Value tensor);
  /// (C4)
  ShapeChecker &temperature(Value operand, FloatAttr constant);
  ShapeChecker &scalar(StringRef name, Value tensor);
  /// One dimension, as long as the one axis. `tensor` may be null.
  ShapeChecker &perClass(StringRef name, Value tensor);
  /// Broadcasts to the input as in NumPy. `tensor` may be null.
  ShapeChecker &broadcast(StringRef name, Value tensor);
  /// Lies in a domain that starts with the input's dimensions, as `map` says.
  /// `tensor` may be null.
  ShapeChecker &mapped(StringRef name, Value tensor, AffineMap map);

  /// The one axis, counted from the front, and its size as far as it is known.
  int64_t getAxis() const { return reduced.find_first(); }
  int64_t getWidth() const { return sizes[getAxis()].value; }

private:
  struct Size {
    int64_t value;
    /// The tensor that it comes from.
    StringRef source;
  };

  InFlightDiagnostic fail();
  bool hasRank(StringRef name, Value tensor, int64_t rank);
  void match(StringRef name, Value tensor, int64_t own, int64_t dim);

  Operation *op;
  SmallVector<Size> sizes;
  DimSet reduced;
  bool isValid = true;
};

inline ArrayRef<int64_t> getShapeOf(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}

/// A size as a type spells it.
inline std::string formatSize(int64_t size) {
  return ShapedType::isDynamic(size) ? "?" : std::to_string(size);
}

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_DIALECT_SHAPECHECKER_H
