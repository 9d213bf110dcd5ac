// What a reduction is given: elements in registers, and the threads next door.

#ifndef SOFTMAX_LIB_CODEGEN_REGISTERSLICE_H
#define SOFTMAX_LIB_CODEGEN_REGISTERSLICE_H

#include "Evaluator.h"
#include "softmax/Support/Int.h"

namespace mlir::softmax {

/// Elements that one evaluator covers. They count only where `valid` holds.
/// Elsewhere, floating-point inputs must read as -inf.
struct RegisterSlice {
  Evaluator *evaluator;
  Bool valid;
  /// Emits the position in the row of its first element.
  std::function<Int()> getColumn;
};

/// Threads of one warp that share their rows. By default, a thread is alone.
struct Peers {
  /// A power of two.
  Int count = 1;
  /// The value of the peer whose number differs by xor `distance`.
  std::function<Value(Value, const Int &distance)> exchange;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CODEGEN_REGISTERSLICE_H
