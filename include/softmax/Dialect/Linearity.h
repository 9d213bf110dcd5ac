// What is linear in what. A factor may move across a sum or a dot product only
// where this says so.

#ifndef SOFTMAX_DIALECT_LINEARITY_H
#define SOFTMAX_DIALECT_LINEARITY_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// Whether the owner of `use` is linear in it, while its other operands stay as
/// they are. A rounding is not.
bool isLinear(OpOperand &use);

/// One elementwise op on the way from a core to its multiple.
struct LinearStep {
  enum class Kind : uint8_t { Widen, Negate, Multiply, Divide, Mask };

  /// Null unless the owner of `use` is such an op, and linear in it.
  static std::optional<LinearStep> match(OpOperand &use);

  Kind kind;
  OpOperand *use;
  /// The factor, the divisor, or the mask's condition.
  Value other;
  /// What the condition is where a mask keeps its operand.
  bool holds = true;
};

/// A value as `core`, taken through steps whose other operands do not vary.
struct Multiple {
  /// `varies` holds for the core and for all that depends on it. `follow` gives
  /// the operand that a step leads back to, or null to stop at that step.
  Multiple(Value value, function_ref<bool(Value)> varies,
           function_ref<Value(const LinearStep &)> follow = nullptr);
  /// Takes steps of these kinds only.
  Multiple(Value value, function_ref<bool(Value)> varies,
           ArrayRef<LinearStep::Kind> kinds)
      : Multiple(value, varies, [&](const LinearStep &step) {
          return llvm::is_contained(kinds, step.kind) ? step.use->get()
                                                      : Value();
        }) {}

  Value core;
  /// From the value back to the core.
  SmallVector<LinearStep, 4> steps;
};

} // namespace mlir::softmax

#endif // SOFTMAX_DIALECT_LINEARITY_H
