// A tensor between two ops of the reference.

#ifndef SOFTMAX_LIB_REFERENCE_ARRAY_H
#define SOFTMAX_LIB_REFERENCE_ARRAY_H

#include "Scalar.h"
#include "softmax/Reference/Reference.h"

namespace mlir::softmax::reference {

/// `fraction * 2^exponent`. It has the range of `Real` in a third of the space,
/// and needs no MPFR to convert.
struct Scaled {
  long double get() const;

  double fraction = 0;
  int64_t exponent = 0;
};

/// A value, and how far from it a correct result may be.
struct Element {
  static Element from(long double value, long double bound);
  long double getValue() const;
  /// The bound that a later op inherits.
  long double getBound() const;

  Scaled value;
  /// The digits that `value.fraction` has no room for.
  double rest = 0;
  Scaled bound;
  Overflow overflow = Overflow::None;
  Origin origin = Origin::Plain;
};

/// In row-major order. A scalar has rank 0.
struct Array {
  static Array zeros(Type element, ArrayRef<int64_t> shape);
  static Array from(const Tensor &tensor);
  /// Emits an error at `op` unless an array of `shape` fits in memory.
  static LogicalResult checkFits(Operation *op, ArrayRef<int64_t> shape);

  int64_t size() const { return std::ssize(elements); }
  Scalar get(int64_t index) const;
  void set(int64_t index, const Scalar &scalar);
  Exact toExact() const;

  Type element;
  SmallVector<int64_t> shape;
  /// For an integer type, these only say which of `integers` are unknown.
  std::vector<Element> elements;
  std::vector<int64_t> integers;
};

using Arrays = std::vector<Array>;

/// A list that takes over its arguments, which braces would copy.
template <typename... Ts>
Arrays listOf(Ts &&...arrays) {
  Arrays list;
  (list.push_back(std::forward<Ts>(arrays)), ...);
  return list;
}

} // namespace mlir::softmax::reference

#endif // SOFTMAX_LIB_REFERENCE_ARRAY_H
