// Which sizes in a block are equal, and so which tensors are the same.

#ifndef SOFTMAX_LIB_TRANSFORMS_RAISE_SHAPES_H
#define SOFTMAX_LIB_TRANSFORMS_RAISE_SHAPES_H

#include "../Builder/Views.h"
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
  /// From the ops that decide it. That keeps no op alive for its shape alone.
  OpFoldResult emit(ImplicitLocOpBuilder &b, Size size) const;
  /// Lets `replacement` have the sizes of `tensor`.
  void inherit(Value replacement, Value tensor);

  /// Whether the result of `op` has the elements of another tensor: it is a
  /// unit view, or a guard for a broadcast that never changes a size.
  bool isView(Operation *op) const;
  /// The tensor behind all views, and `map` for that.
  std::pair<Value, AffineMap> lookThrough(Value tensor, AffineMap map) const;
  Value findSource(Value tensor) const;

  /// A tensor, and a map to it from the dimensions of its copy.
  using Copy = std::pair<Value, AffineMap>;
  /// What `op` copies, if it is a view or a broadcast by `tensor.extract`.
  std::optional<Copy> matchCopy(Operation *op) const;

private:
  /// A size times a number.
  using Multiple = std::pair<Size, int64_t>;

  void unite(Size x, Size y);
  std::optional<Multiple> findMultiple(Size size);
  void learnScaling(Size result, Size size, int64_t factor, bool divides);
  void learnInteger(Operation *op);
  void learnGroups(Value expanded, Value collapsed,
                   ArrayRef<ReassociationIndices> groups);
  void learnReshape(Operation *op);
  void learnDefinition(Operation *op);
  void learnConstraints(Operation *op);
  Value findEarlierShape(Value tensor) const;
  bool isIdleGuard(Operation *op) const;
  std::optional<Copy> matchExtraction(Operation *op) const;

  llvm::EquivalenceClasses<Size> classes;
  /// By the leader of a class.
  DenseMap<Size, Multiple> multiples;
  DenseSet<Operation *> guards;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_RAISE_SHAPES_H
