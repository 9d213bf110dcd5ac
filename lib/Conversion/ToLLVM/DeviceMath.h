// Expands transcendental functions, so that no kernel needs libdevice, and no
// vector on the CPU goes through libm lane by lane.

#ifndef SOFTMAX_LIB_CONVERSION_TOLLVM_DEVICEMATH_H
#define SOFTMAX_LIB_CONVERSION_TOLLVM_DEVICEMATH_H

#include "mlir/IR/Operation.h"

namespace mlir::softmax {

/// Leaves only math ops that are one instruction. Emits an error for any that
/// it cannot expand.
LogicalResult expandDeviceMath(Operation *root);

/// Leaves what it cannot expand to libm.
void expandHostMath(Operation *root);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_TOLLVM_DEVICEMATH_H
