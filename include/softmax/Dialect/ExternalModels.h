// Upstream's interfaces for named ops and row programs.

#ifndef SOFTMAX_DIALECT_EXTERNALMODELS_H
#define SOFTMAX_DIALECT_EXTERNALMODELS_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// `ReifyRankedShapedTypeOpInterface`.
void registerShapeModels(DialectRegistry &registry);
/// `TilingInterface`, along the dimensions that tell rows apart.
void registerTilingModels(DialectRegistry &registry);

namespace detail {
template <template <typename> class Model, typename... Ops>
void attachToNamed(MLIRContext &context) {
  auto attach = [&]<typename Op>(Op *) {
    if constexpr (Op::template hasTrait<Named>())
      Op::template attachInterface<Model<Op>>(context);
  };
  (attach(static_cast<Ops *>(nullptr)), ...);
}
} // namespace detail

/// Attaches `Model<Op>` to each named op.
template <template <typename> class Model>
void attachToNamedOps(MLIRContext &context) {
  detail::attachToNamed<Model,
#define GET_OP_LIST
#include "softmax/Dialect/SoftmaxOps.cpp.inc"
                        >(context);
}

} // namespace mlir::softmax

#endif // SOFTMAX_DIALECT_EXTERNALMODELS_H
