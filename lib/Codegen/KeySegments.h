// The segments of a row that `softmax.survey` tells of, as the bits of an i64.

#ifndef SOFTMAX_LIB_CODEGEN_KEYSEGMENTS_H
#define SOFTMAX_LIB_CODEGEN_KEYSEGMENTS_H

#include "softmax/Support/Int.h"

namespace mlir::softmax {

class KeySegments {
public:
  static constexpr int64_t kLeastLength = 128;

  /// For a row of `size` places. Other rows than those of keys may have a
  /// `leastLength` of their own.
  KeySegments(ImplicitLocOpBuilder &b, const Int &size,
              int64_t leastLength = kLeastLength);

  /// The segments of the places from `first` to `last`, which may lie outside.
  Value span(const Int &first, const Int &last) const;
  Bool meets(Value bits, const Int &first, const Int &last) const;
  /// The last place before `end` whose segment is among `bits`, or -1.
  Int findLast(Value bits, const Int &end) const;

  /// How many places the segments in `bits` have.
  Int count(Value bits) const;
  /// The place that has `number` of these before it.
  Int find(Value bits, const Int &number) const;

private:
  Int getSegment(const Int &place) const;
  Int getStart(const Int &segment) const;

  ImplicitLocOpBuilder &b;
  Int size;
  /// The logarithm of a segment's length.
  Value shift;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CODEGEN_KEYSEGMENTS_H
