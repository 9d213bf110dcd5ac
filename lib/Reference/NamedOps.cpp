// Named ops in f64, by their stable definitions.

#include "Contract.h"
#include "Ops.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

namespace {

/// Neumaier's compensated sum.
class Sum {
public:
  void add(double term) {
    double next = total + term;
    lost += std::abs(total) >= std::abs(term) ? (total - next) + term
                                              : (term - next) + total;
    total = next;
  }
  double get() const { return std::isfinite(total) ? total + lost : total; }

private:
  double total = 0, lost = 0;
};

} // namespace

/// Calls `visit` with the indices of each row along `axis`.
static void forEachRow(ArrayRef<int64_t> shape, int64_t axis,
                       function_ref<void(ArrayRef<int64_t>)> visit) {
  if (shape.empty())
    return visit({0});
  if (llvm::is_contained(shape, 0))
    return;
  axis = normalizeAxis(axis, std::ssize(shape));
  SmallVector<int64_t> strides = getDenseStrides(shape), starts(shape);
  starts[axis] = 1;
  std::vector<int64_t> row(shape[axis]);
  forEachOffset(starts, strides, [&](int64_t, int64_t start) {
    for (int64_t column = 0; column < shape[axis]; ++column)
      row[column] = start + column * strides[axis];
    visit(row);
  });
}

Exact reference::evaluateSoftmax(const Exact &x, int64_t axis, Type element) {
  Exact y = makeZeros(element, x.shape);
  forEachRow(x.shape, axis, [&](ArrayRef<int64_t> row) {
    double max = -INFINITY;
    for (int64_t i : row)
      max = std::max(max, x.values[i]);
    // NaN, +inf and a row of -inf each make a term, and so the sum, NaN.
    Sum sum, inherited;
    for (int64_t i : row) {
      y.values[i] = std::exp(x.values[i] - max);
      sum.add(y.values[i]);
      inherited.add(y.values[i] == 0 ? 0 : y.values[i] * x.bounds[i]);
    }
    for (int64_t i : row) {
      double p = y.values[i] /= sum.get();
      double relative = getProbabilityError(max - x.values[i], element) +
                        std::expm1(x.bounds[i] + inherited.get() / sum.get());
      // -inf gives an exact 0.
      if (std::isfinite(x.values[i]))
        y.bounds[i] = (p > 0 ? p * relative : 0) + getStorageError(p, element);
    }
  });
  return y;
}
