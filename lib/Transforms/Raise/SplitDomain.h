// The domain of an attention, whose row dimensions split as reshapes require.

#ifndef SOFTMAX_LIB_TRANSFORMS_RAISE_SPLITDOMAIN_H
#define SOFTMAX_LIB_TRANSFORMS_RAISE_SPLITDOMAIN_H

#include "Shapes.h"

namespace mlir::softmax {

/// An index into a dimension of a tensor, as digits: dimensions of the domain,
/// the slowest first. With none it is 0.
using Digits = SmallVector<unsigned, 2>;
/// An index for each dimension of a tensor, or for each loop of an op.
using Position = SmallVector<Digits, 4>;

bool spans(const Position &position, unsigned dim);
/// The position in an operand, from that in the loops.
Position project(AffineMap map, const Position &loops);

class SplitDomain {
public:
  /// These are never split. All others are row dimensions.
  static constexpr unsigned kKey = 0, kDepth = 1, kFeatures = 2;

  explicit SplitDomain(const Shapes &shapes)
      : sizes(3), shapes(shapes), parts(3) {}

  unsigned addRowDim(Shapes::Size size);
  /// The dimensions that `dim` has been split into.
  Digits getParts(unsigned dim) const;

  /// Takes a position from the result of a reshape to its source, or the other
  /// way. Where a dimension has to be split first, it does that and fails.
  std::optional<Position> crossReshape(Operation *op, const Position &position,
                                       bool toSource);

  /// By dimension. A split adds some, and outdates all positions.
  SmallVector<Shapes::Size> sizes;

private:
  void split(unsigned dim, ArrayRef<Shapes::Size> into);
  size_t countDigits(ArrayRef<unsigned> digits, Shapes::Size size,
                     bool atFront);
  bool distribute(ArrayRef<unsigned> digits, Value tensor,
                  ArrayRef<int64_t> dims, Position &position);

  const Shapes &shapes;
  SmallVector<Digits> parts;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_RAISE_SPLITDOMAIN_H
