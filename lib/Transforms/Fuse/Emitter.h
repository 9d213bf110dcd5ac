// Writes members of a group into a row program.

#ifndef SOFTMAX_LIB_TRANSFORMS_FUSE_EMITTER_H
#define SOFTMAX_LIB_TRANSFORMS_FUSE_EMITTER_H

#include "Group.h"

namespace mlir::softmax {

struct Emitted {
  RowsOp rows;
  /// For each output, in the type of its tensor.
  Results results;
};

/// Puts a program before `anchor`, if it is legal and `isKnown` holds for all
/// that it reads. `members` are in order, and other elements are loaded, from
/// their `replacements`. What it emits in vain is left dead.
std::optional<Emitted> emitProgram(const Group &group,
                                   ArrayRef<const Member *> members,
                                   ArrayRef<Element> outputs, Operation *anchor,
                                   const IRMapping &replacements,
                                   function_ref<bool(Value)> isKnown);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_FUSE_EMITTER_H
