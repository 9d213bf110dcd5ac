// Takes the StableHLO under an op to upstream ops, with its control flow.

#ifndef SOFTMAX_LIB_STABLEHLO_LOWERING_H
#define SOFTMAX_LIB_STABLEHLO_LOWERING_H

#include "softmax/StableHLO/StableHLO.h"

namespace mlir::softmax {

/// With `origins` it only describes, and keeps the originals there. Returns
/// whether it has replaced any op.
bool lowerOps(Operation *root, std::vector<StableHLOView::Origin> *origins);

/// JAX makes a function of each jitted helper, which would cut formulas apart.
/// A composite op counts as a call if it may hold an exponential, or with
/// `opensComposites`.
void inlineHelpers(ModuleOp module, bool opensComposites);

/// For a GPU, JAX writes a running sum as `chlo.scan`. This writes it as the
/// window that other devices get. With `onlyFloats`, integers keep their op.
void respellRunningSums(Operation *root, bool onlyFloats);

/// Erases the upstream ops that lowering has left without a use.
void eraseDeadHelpers(Operation *root);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_STABLEHLO_LOWERING_H
