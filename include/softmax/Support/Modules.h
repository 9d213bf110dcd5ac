// Modules inside modules.

#ifndef SOFTMAX_SUPPORT_MODULES_H
#define SOFTMAX_SUPPORT_MODULES_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::softmax {

/// The modules under `root`, inner ones first, and then `root` if it is one.
SmallVector<ModuleOp> listModules(Operation *root);

/// Moves the contents of inner modules up. A name that is taken gets its
/// module's name in front.
LogicalResult flattenModules(ModuleOp module);

/// Erases all but the functions that `--softmax-outline` has made, and makes
/// those public. With a `name`, it does so only if that is one of them.
void keepOutlined(ModuleOp module, StringRef name = "");

} // namespace mlir::softmax

#endif // SOFTMAX_SUPPORT_MODULES_H
