// Output files that appear whole, or not at all.

#ifndef SOFTMAX_TOOLS_IO_OUTPUTS_H
#define SOFTMAX_TOOLS_IO_OUTPUTS_H

#include "softmax/Support/Error.h"

namespace mlir::softmax {

struct Output {
  /// `-` is the standard output.
  std::string path;
  std::function<void(raw_ostream &)> write;
};

/// Writes every file beside its place, and moves them in only if all went well.
Error writeOutputs(ArrayRef<Output> outputs);

} // namespace mlir::softmax

#endif // SOFTMAX_TOOLS_IO_OUTPUTS_H
