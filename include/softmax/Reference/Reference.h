// The oracle: it shares no code with the passes or the generators.

#ifndef SOFTMAX_REFERENCE_REFERENCE_H
#define SOFTMAX_REFERENCE_REFERENCE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "softmax/Data/Tensor.h"

namespace mlir::softmax::reference {

/// What a result may be in place of its value, because a term or a sum on the
/// way to it is too large for the type that it is computed in.
enum class Overflow : uint8_t {
  None,
  /// `+inf`
  Up,
  /// `-inf`
  Down,
  /// Either infinity, or the NaN that they add up to.
  Either
};

/// A tensor before it is rounded to its type, in row-major order.
struct Exact {
  Type element;
  SmallVector<int64_t> shape;
  /// Each value, and how far from it the numerical contract lets a result be.
  /// An infinite bound allows anything.
  std::vector<double> values, bounds;
  std::vector<Overflow> overflows;
  /// For an integer type, in place of `values`.
  std::vector<int64_t> integers;
};

/// Evaluates named ops in `long double` by their stable definitions, and all
/// others as written, in MPFR. Emits a located error for what it cannot
/// evaluate.
FailureOr<std::vector<Exact>> evaluate(func::FuncOp func,
                                       ArrayRef<Tensor> inputs);

Expected<Tensor> round(const Exact &exact);

/// Fails with the first element that breaks the contract. Otherwise gives the
/// largest error, as a fraction of its bound.
Expected<double> check(const Tensor &found, const Exact &exact);

} // namespace mlir::softmax::reference

#endif // SOFTMAX_REFERENCE_REFERENCE_H
