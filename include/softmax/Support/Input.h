// What any input goes through before a pass sees it: decoding, and the limits
// that docs/limits.md states.

#ifndef SOFTMAX_SUPPORT_INPUT_H
#define SOFTMAX_SUPPORT_INPUT_H

#include "mlir/IR/Operation.h"
#include "softmax/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::softmax {

/// As in NumPy and PyTorch.
constexpr size_t kMaxRank = 64;

using SourceBuffer = std::unique_ptr<llvm::MemoryBuffer>;

/// IR as MLIR's parser takes it: UTF-8 with no byte-order mark, or bytecode.
/// Refuses text whose nesting would overflow the parser's stack.
Expected<SourceBuffer> decodeSource(SourceBuffer source);

/// Reads and decodes a file, or standard input for `-`.
Expected<SourceBuffer> readSource(StringRef path);

/// Emits an error if a tensor under `root` has too many dimensions or elements.
LogicalResult checkTensorLimits(Operation *root);

} // namespace mlir::softmax

#endif // SOFTMAX_SUPPORT_INPUT_H
