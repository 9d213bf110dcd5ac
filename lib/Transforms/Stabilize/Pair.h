// A tensor as two: a significand and an exponent.

#ifndef SOFTMAX_LIB_TRANSFORMS_STABILIZE_PAIR_H
#define SOFTMAX_LIB_TRANSFORMS_STABILIZE_PAIR_H

#include "../Fuse/RowsBuilder.h"

namespace mlir::softmax {

/// A tensor that spans only the dimensions that it varies along, or null.
struct PairPart {
  explicit operator bool() const { return static_cast<bool>(tensor); }
  /// The same elements, from a domain that `outer` maps to this one.
  PairPart from(AffineMap outer) const {
    return tensor ? PairPart{tensor, map.compose(outer)} : *this;
  }

  Value tensor;
  AffineMap map;
};

/// A tensor as `significand * exp(times * ceiling)`, which takes no maximum of
/// its own. Terms that are negligible beside their ceiling may be lost, so a
/// reader uses it only where nothing magnifies them.
struct Shortcut {
  explicit operator bool() const { return static_cast<bool>(significand); }

  Value significand, ceiling;
  double times = 0;
  /// Whether `significand` is by segment, and has yet to be gathered.
  bool isScattered = false;
};

/// `significand * exp(exponent)`. The maps start from the dimensions of `type`.
struct Pair {
  /// An ordinary tensor, which has no exponent.
  static Pair of(ImplicitLocOpBuilder &b, Value tensor);
  /// Two tensors with the shape of `type`, of which either may be null.
  static Pair of(ImplicitLocOpBuilder &b, Type type, Value significand,
                 Value exponent);

  AffineMap getIdentity() const {
    return AffineMap::getMultiDimIdentityMap(type.getRank(), type.getContext());
  }
  /// f32, or f64 if the tensor or a part is.
  Type getComputeType() const;
  /// A tensor to write into, with the dimensions that `map` gives.
  Value emitEmpty(ImplicitLocOpBuilder &b, Type element, AffineMap map) const;
  Value emitSplat(ImplicitLocOpBuilder &b, Type element, double number) const;

  RankedTensorType type;
  SmallVector<OpFoldResult> sizes;
  PairPart significand, exponent;
  Shortcut shortcut;
};

/// Writes a small row program over the dimensions of a pair.
class PairProgram : public RowsBuilder {
public:
  /// It goes before `op`, and computes in `type`.
  PairProgram(Operation *op, const Pair &pair, Type type,
              ArrayRef<int64_t> axes = {});

  /// An element of `part`, or `otherwise` if that is null.
  Value get(const PairPart &part, double otherwise);
  /// The exponent, or -inf where the significand is 0.
  Value getShownExponent();
  /// The value over `exp(top)`, where `top` is no less than `exponent`.
  Value getShare(Value exponent, Value top);
  /// Adds an output, for each element or for each row.
  void give(Value value, Type element, bool isPerRow = false);
  SmallVector<PairPart> finishParts();

private:
  Operation *op;
  const Pair &pair;
  Type type;
  SmallVector<AffineMap> maps;
};

/// A part with an element of type `element` for each of the pair's. `otherwise`
/// stands for a null part.
Value emitWhole(Operation *op, const Pair &pair, const PairPart &part,
                Type element, double otherwise);

/// Lets `made` be computed when `op` is, and says that it needs no stabilizing.
void markDerived(RowsOp made, Operation *op);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_STABILIZE_PAIR_H
