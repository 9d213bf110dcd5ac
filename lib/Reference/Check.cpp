// Holds a result against the exact one.

#include "Contract.h"
#include "softmax/Reference/Reference.h"
#include "llvm/Support/Format.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

Expected<Tensor> reference::round(const Exact &exact) {
  Expected<Tensor> tensor = Tensor::create(exact.element, exact.shape);
  for (int64_t index = 0; tensor && index < tensor->size(); ++index) {
    if (exact.element.isInteger())
      tensor->setInteger(index, exact.integers[index]);
    else
      tensor->setFloat(index, exact.values[index]);
  }
  return tensor;
}

/// The error as a fraction of what is allowed, so that 1 is the limit.
static double measure(double found, double exact, double bound, Type type) {
  if (found == exact || (std::isnan(found) && std::isnan(exact)) ||
      std::isinf(bound))
    return 0;
  if (std::isnan(found) || !std::isfinite(exact))
    return INFINITY;
  if (std::isinf(found))
    return (found > 0 ? exact : -exact) + bound > getLargest(type) ? 0
                                                                   : INFINITY;
  // A subnormal magnitude may become 0, or be rounded to the few bits it has.
  if (exact != 0 && std::abs(exact) - bound < getSmallestNormal(type)) {
    if (found == 0)
      return 0;
    bound += getUlp(0, type);
  }
  return std::abs(found - exact) / bound;
}

static bool isAllowed(double found, Overflow overflow) {
  return (overflow == Overflow::Up && found == INFINITY) ||
         (overflow == Overflow::Down && found == -INFINITY) ||
         (overflow == Overflow::Either && !std::isfinite(found));
}

static double measure(const Tensor &found, const Exact &exact, int64_t index) {
  if (exact.element.isInteger())
    return found.getInteger(index) == exact.integers[index] ||
                   std::isinf(exact.bounds[index])
               ? 0
               : INFINITY;
  if (isAllowed(found.getFloat(index), exact.overflows[index]))
    return 0;
  return measure(found.getFloat(index), exact.values[index],
                 exact.bounds[index], exact.element);
}

Expected<double> reference::check(const Tensor &found, const Exact &exact) {
  if (found.getShape() != ArrayRef(exact.shape))
    return makeError("expected shape {0}, but found {1}",
                     formatShape(exact.shape), formatShape(found.getShape()));
  double worst = 0;
  int64_t wrong = 0, first = 0;
  for (int64_t index = found.size() - 1; index >= 0; --index) {
    double error = measure(found, exact, index);
    worst = std::max(worst, error);
    if (!(error <= 1)) {
      ++wrong;
      first = index;
    }
  }
  if (wrong == 0)
    return worst;

  std::string detail;
  llvm::raw_string_ostream os(detail);
  if (exact.element.isInteger())
    os << exact.integers[first] << ", but found " << found.getInteger(first);
  else
    os << llvm::format("%.17g within %.2g, but found %.17g",
                       exact.values[first], exact.bounds[first],
                       found.getFloat(first));
  return makeError("{0} of {1} values are wrong; at {2}, expected {3}", wrong,
                   found.size(), formatPosition(exact.shape, first), detail);
}
