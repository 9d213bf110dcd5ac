// The GPU architectures that code is generated for.

#ifndef SOFTMAX_SUPPORT_ARCH_H
#define SOFTMAX_SUPPORT_ARCH_H

#include "mlir/IR/Diagnostics.h"

namespace mlir::softmax {

struct Arch {
  StringRef name;
  /// The oldest PTX that has what the generator emits, as an LLVM feature.
  StringRef features;
  /// The shared memory that a block can have on every GPU that runs its PTX.
  int64_t sharedBytes;
  /// Clusters come together with launches that overlap.
  bool hasClusters;
  /// `wgmma` runs on this very architecture, and on no newer one.
  bool hasWarpgroups = false;
};

/// Emits an error at `loc` if `name` is not a supported architecture.
FailureOr<Arch> lookupArch(StringRef name, Location loc);

} // namespace mlir::softmax

#endif // SOFTMAX_SUPPORT_ARCH_H
