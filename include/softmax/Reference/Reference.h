// The oracle: it shares no code with the passes or the generators.

#ifndef SOFTMAX_REFERENCE_REFERENCE_H
#define SOFTMAX_REFERENCE_REFERENCE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "softmax/Data/Tensor.h"

namespace mlir::softmax::reference {

/// A tensor before it is rounded to its type, in row-major order.
struct Exact {
  Type element;
  SmallVector<int64_t> shape;
  /// For a float type: each value, and how far from it the numerical contract
  /// lets a result be. An infinite bound allows anything.
  std::vector<double> values, bounds;
  /// For an integer type.
  std::vector<int64_t> integers;
};

/// Evaluates named ops in f64 by their stable definitions, and row programs as
/// written, in MPFR. Emits a located error for what it cannot evaluate.
FailureOr<std::vector<Exact>> evaluate(func::FuncOp func,
                                       ArrayRef<Tensor> inputs);

Expected<Tensor> round(const Exact &exact);

/// Fails with the first element that breaks the contract. Otherwise gives the
/// largest error, as a fraction of its bound.
Expected<double> check(const Tensor &found, const Exact &exact);

} // namespace mlir::softmax::reference

#endif // SOFTMAX_REFERENCE_REFERENCE_H
