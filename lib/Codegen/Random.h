// `softmax.random_key` and `softmax.random_bits` in integer arithmetic, on
// scalars or vectors.

#ifndef SOFTMAX_LIB_CODEGEN_RANDOM_H
#define SOFTMAX_LIB_CODEGEN_RANDOM_H

#include "mlir/IR/Builders.h"

namespace mlir::softmax {

Value emitRandomKey(ImplicitLocOpBuilder &b, Value seed, Value stream);
Value emitRandomBits(ImplicitLocOpBuilder &b, Value key, Value row,
                     Value column);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CODEGEN_RANDOM_H
