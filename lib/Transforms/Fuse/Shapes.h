// Which sizes in a block are equal, and so which tensors are the same.

#ifndef SOFTMAX_LIB_TRANSFORMS_FUSE_SHAPES_H
#define SOFTMAX_LIB_TRANSFORMS_FUSE_SHAPES_H

#include "Views.h"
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
  /// The equal size that is known first. Those of arguments come before all.
  Size findEarliest(Size size) const;

  /// The number of an op in the block, of the op that gives a value, and of the
  /// one after which a size is known. It is -1 for what comes from outside.
  int64_t getPosition(Operation *op) const {
    return positions.lookup_or(op, -1);
  }
  int64_t getPosition(Value value) const {
    return getPosition(value.getDefiningOp());
  }
  int64_t getPosition(Size size) const {
    Value value = findEarliest(size).first;
    return value ? getPosition(value) : -1;
  }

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
  void inherit(Value result, Value tensor);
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

  Block &block;
  DenseMap<Operation *, int64_t> positions;
  llvm::EquivalenceClasses<Size> classes;
  /// These two are by the leader of a class.
  mutable DenseMap<Size, Size> earliest;
  DenseMap<Size, Multiple> multiples;
  DenseSet<Operation *> guards;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_FUSE_SHAPES_H
