// The functions of `math` that few programs spend their time in, for a GPU.

#ifndef SOFTMAX_LIB_CONVERSION_TOLLVM_ELEMENTARY_H
#define SOFTMAX_LIB_CONVERSION_TOLLVM_ELEMENTARY_H

#include "mlir/IR/Builders.h"

namespace mlir::softmax {

/// Writes each of them under `root` in f64, with arithmetic, exponentials and
/// logarithms, to 4 units in the last place for any argument.
void expandElementary(Operation *root);

/// x^y from abs(x)^y, with the special cases of C's `pow`.
Value completePower(ImplicitLocOpBuilder &b, Value x, Value y, Value magnitude);
bool isSquareOrCube(Value exponent);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_TOLLVM_ELEMENTARY_H
