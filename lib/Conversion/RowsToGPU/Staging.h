// Moves a group of short rows between global and shared memory in whole
// vectors, whatever the rows' length.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_STAGING_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_STAGING_H

#include "Kernel.h"

namespace mlir::softmax {

/// Does nothing unless the schedule has `access = staged`.
class Staging {
public:
  Staging(KernelContext &context, const Int &group);

  /// For each operand, its place in shared memory or null.
  ValueRange getCopies() const { return copies; }

  void fill();
  void drain();

private:
  void copy(bool outputs);

  KernelContext &context;
  Values copies;
  /// The group's first element and their number, with operands seen as flat.
  Int first, count;
  int64_t capacity = 0;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_STAGING_H
