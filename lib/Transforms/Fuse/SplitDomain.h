// The domain of a row program while it grows. Its dimensions split as reshapes
// require, since a split is a view of any operand and a merge may need a copy.

#ifndef SOFTMAX_LIB_TRANSFORMS_FUSE_SPLITDOMAIN_H
#define SOFTMAX_LIB_TRANSFORMS_FUSE_SPLITDOMAIN_H

#include "Shapes.h"

namespace mlir::softmax {

/// An index into a dimension of a tensor, as digits: dimensions of the domain,
/// the slowest first. With none it is 0.
using Digits = SmallVector<unsigned, 2>;
/// An index for each dimension of a tensor, or for each loop of an op.
using Position = SmallVector<Digits, 4>;

Digits flatten(const Position &position);
bool spans(const Position &position, unsigned dim);
/// The position in an operand, from that in the loops.
Position project(AffineMap map, const Position &loops);
/// The inverse, for the loops that `map` uses.
Position unproject(AffineMap map, const Position &position);

class SplitDomain {
public:
  enum class Role : uint8_t { Row, Axis, Side };

  explicit SplitDomain(const Shapes &shapes) : shapes(&shapes) {}

  unsigned add(Shapes::Size size, Role role, bool maySplit);
  Shapes::Size getSize(unsigned dim) const { return dims[dim].size; }
  void setSize(unsigned dim, Shapes::Size size) { dims[dim].size = size; }
  Role getRole(unsigned dim) const { return dims[dim].role; }
  /// The dimensions that `dim` has been split into.
  Digits getParts(unsigned dim) const;
  /// The digits, in the program's order.
  Digits getAll() const;
  Digits getAll(Role role) const;
  /// Whether `position` has every digit of this role, or any.
  bool spansAll(const Position &position, Role role) const;
  bool spansAny(const Position &position, Role role) const;
  /// Each split outdates all positions.
  unsigned countSplits() const { return splits; }

  /// Digits of the axes that make up `size` and are not `taken`, if any do.
  Digits findAxes(Shapes::Size size, const Position &taken) const;

  /// Takes a position from the result of a reshape to its source, or the other
  /// way. Where a dimension has to be split first, it fails, and does that if
  /// `mayUse` holds for the sizes of the parts.
  std::optional<Position> crossReshape(Operation *op, const Position &position,
                                       bool toSource,
                                       function_ref<bool(Shapes::Size)> mayUse);

private:
  struct Dim {
    Shapes::Size size;
    Role role;
    bool maySplit;
    Digits parts;
  };

  void split(unsigned dim, ArrayRef<Shapes::Size> into);
  size_t countDigits(ArrayRef<unsigned> digits, Shapes::Size size,
                     bool atFront);
  bool distribute(ArrayRef<unsigned> digits, Value tensor,
                  ArrayRef<int64_t> own, Position &position);

  const Shapes *shapes;
  SmallVector<Dim> dims;
  Digits roots;
  unsigned splits = 0;
  /// Valid during `crossReshape`.
  function_ref<bool(Shapes::Size)> isUsable;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_FUSE_SPLITDOMAIN_H
