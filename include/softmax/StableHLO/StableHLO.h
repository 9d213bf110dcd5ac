// StableHLO without its library: a reader for its text, and its meaning in
// upstream ops. docs/inputs.md lists the ops.

#ifndef SOFTMAX_STABLEHLO_STABLEHLO_H
#define SOFTMAX_STABLEHLO_STABLEHLO_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <variant>

namespace mlir::softmax {

/// Stands in for the dialects that JAX prints. Only our own tools call this: a
/// host that links us may have the real ones.
void registerStableHLOReader(DialectRegistry &registry);

/// Whether the reader has made `op`.
bool isStableHLO(Operation *op);
bool holdsStableHLO(Operation *root);

/// Replaces each op that has a lowering with linalg, tensor, arith and scf ops.
void lowerStableHLO(Operation *root);

/// On a function: its arguments from this number on are cotangents.
constexpr llvm::StringLiteral kCotangentsAttr = "softmax.first_cotangent";

/// While this lives, one upstream op describes each op of StableHLO that a
/// rewrite could take or pass an exponent through. Then what is left of them
/// is StableHLO again.
class StableHLOView {
public:
  explicit StableHLOView(Operation *root);
  StableHLOView(const StableHLOView &) = delete;
  ~StableHLOView();

  struct Origin {
    /// Without its operands.
    OwningOpRef<Operation *> op;
    /// For each of those: the description's number for it, or its constant.
    SmallVector<std::variant<unsigned, TypedAttr>> operands;
  };

private:
  Operation *root;
  /// By the number that a description has as `softmax.node`.
  std::vector<Origin> origins;
  bool hasChanged = false;
};

} // namespace mlir::softmax

#endif // SOFTMAX_STABLEHLO_STABLEHLO_H
