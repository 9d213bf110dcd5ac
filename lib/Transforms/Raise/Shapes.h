// Which sizes in a block are equal, and so which tensors are the same.

#ifndef SOFTMAX_LIB_TRANSFORMS_RAISE_SHAPES_H
#define SOFTMAX_LIB_TRANSFORMS_RAISE_SHAPES_H

#include "mlir/IR/AffineMap.h"
#include "mlir/IR/Operation.h"
#include "llvm/ADT/EquivalenceClasses.h"

namespace mlir::softmax {

class Shapes {
public:
  /// A dimension of a tensor, an index value with -1, or null with a number.
  using Size = std::pair<Value, int64_t>;

  explicit Shapes(Block &block);

  static Size of(Value tensor, int64_t dim);
  /// Whether the two are equal in every run that is valid.
  bool areEqual(Size x, Size y) const {
    return x == y || classes.isEquivalent(x, y);
  }
  /// Lets `replacement` have the sizes of `tensor`.
  void inherit(Value replacement, Value tensor);

  /// Whether the result of `op` has the elements of another tensor: it is a
  /// unit view, or a guard for a broadcast that never changes a size.
  bool isView(Operation *op) const;
  /// The tensor behind all views, and `map` for that.
  std::pair<Value, AffineMap> lookThrough(Value tensor, AffineMap map) const;
  Value findSource(Value tensor) const;

private:
  void learnDefinition(Operation *op);
  void learnConstraints(Operation *op);
  bool isIdleGuard(Operation *op) const;

  llvm::EquivalenceClasses<Size> classes;
  DenseSet<Operation *> guards;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_RAISE_SHAPES_H
