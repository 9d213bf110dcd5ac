// The one list of the named ops, which is that of the .td files.

#ifndef SOFTMAX_DIALECT_NAMEDOPS_H
#define SOFTMAX_DIALECT_NAMEDOPS_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

namespace detail {
template <typename... Ops, typename Visitor>
void forEachNamed(Visitor visit) {
  auto filter = [&]<typename Op>(Op none) {
    if constexpr (Op::template hasTrait<Named>())
      visit(none);
  };
  (filter(Ops()), ...);
}
} // namespace detail

/// Calls `visit` with a null op of each named kind.
template <typename Visitor>
void forEachNamedOp(Visitor visit) {
  detail::forEachNamed<
#define GET_OP_LIST
#include "softmax/Dialect/SoftmaxOps.cpp.inc"
      >(visit);
}

/// Calls `visit` with `op` as its own kind, if it is a named op.
template <typename Visitor>
void visitNamedOp(Operation *op, Visitor visit) {
  forEachNamedOp([&]<typename Op>(Op) {
    if (auto named = dyn_cast<Op>(op))
      visit(named);
  });
}

} // namespace mlir::softmax

#endif // SOFTMAX_DIALECT_NAMEDOPS_H
