// Upstream's interfaces for named ops and row programs.

#ifndef SOFTMAX_DIALECT_EXTERNALMODELS_H
#define SOFTMAX_DIALECT_EXTERNALMODELS_H

#include "softmax/Dialect/NamedOps.h"

namespace mlir::softmax {

/// `ReifyRankedShapedTypeOpInterface`.
void registerShapeModels(DialectRegistry &registry);
/// `TilingInterface`, along the dimensions that tell rows apart.
void registerTilingModels(DialectRegistry &registry);

/// Attaches `Model<Op>` to each named op.
template <template <typename> class Model>
void attachToNamedOps(MLIRContext &context) {
  forEachNamedOp([&]<typename Op>(Op) {
    Op::template attachInterface<Model<Op>>(context);
  });
}

} // namespace mlir::softmax

#endif // SOFTMAX_DIALECT_EXTERNALMODELS_H
