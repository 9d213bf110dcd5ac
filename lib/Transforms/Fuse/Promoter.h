// Copies scalar code from upstream ops into a row program.

#ifndef SOFTMAX_LIB_TRANSFORMS_FUSE_PROMOTER_H
#define SOFTMAX_LIB_TRANSFORMS_FUSE_PROMOTER_H

#include "RowsBuilder.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::softmax {

/// JAX wraps the scalars of a body in tensors of rank 0.
Value unwrap(Value value);

/// Holds each f16 and bf16 value as f32.
class Promoter {
public:
  explicit Promoter(RowsBuilder &builder) : b(builder.b), f(builder.b) {}

  Value widen(Value value) {
    return isNarrow(value.getType())
               ? b.createOrFold<arith::ExtFOp>(b.getF32Type(), value)
               : value;
  }
  void bind(Value value, Value copy) { copies.map(value, widen(copy)); }
  Value get(Value value);
  void copy(Operation *op);
  Value combine(Operation *combiner, Value element, Value start);
  Value reduce(Operation *combiner, Value element, Value start);

private:
  static bool isNarrow(Type type) { return type.isF16() || type.isBF16(); }
  Value fold(Value value);
  Value findLargest(Value element, Value start, bool skipsNaN);

  ImplicitLocOpBuilder &b;
  FloatBuilder f;
  IRMapping copies;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_FUSE_PROMOTER_H
