// Lets equal row programs, such as those of a model's layers, compile once.

#ifndef SOFTMAX_LIB_CONVERSION_DUPLICATES_H
#define SOFTMAX_LIB_CONVERSION_DUPLICATES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::softmax {

/// Erases each of `functions` that equals an earlier one in all but its name,
/// and has `module` use that one. They are generated code, so this holds
/// whatever a generator has read off a program's surroundings.
void mergeDuplicates(ModuleOp module, ArrayRef<FunctionOpInterface> functions);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_DUPLICATES_H
