// The GPU architectures that code is generated for.

#ifndef SOFTMAX_SUPPORT_ARCH_H
#define SOFTMAX_SUPPORT_ARCH_H

#include "mlir/IR/Diagnostics.h"

namespace mlir::softmax {

struct Arch {
  StringRef name;
  /// The oldest PTX that has what the generator emits, as an LLVM feature.
  StringRef features;
  bool hasClusters;
};

/// Emits an error at `loc` if `name` is not a supported architecture.
FailureOr<Arch> lookupArch(StringRef name, Location loc);

} // namespace mlir::softmax

#endif // SOFTMAX_SUPPORT_ARCH_H
