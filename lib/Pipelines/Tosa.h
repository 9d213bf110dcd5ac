// Registers what takes TOSA in.

#ifndef SOFTMAX_LIB_PIPELINES_TOSA_H
#define SOFTMAX_LIB_PIPELINES_TOSA_H

#include "mlir/IR/DialectRegistry.h"

namespace mlir::softmax {

void registerTosaDialect(DialectRegistry &registry);
void registerTosaPass();

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_PIPELINES_TOSA_H
