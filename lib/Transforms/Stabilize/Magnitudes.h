// Where a formula, as it is written, can go wrong by leaving the range.
//
// A value that comes from an exponential may have become 0 or infinite. That is
// harmless while it is only added up or returned, and a *hazard* where it meets
// a logarithm, a quotient or a factor that would have brought it back.
// docs/numerics.md states what follows from these rules.

#ifndef SOFTMAX_LIB_TRANSFORMS_STABILIZE_MAGNITUDES_H
#define SOFTMAX_LIB_TRANSFORMS_STABILIZE_MAGNITUDES_H

#include "Interval.h"
#include <unordered_map>

namespace mlir::softmax {

/// Inputs of an op on tensors, by bit. The last stands for all later ones too.
using Inputs = uint64_t;
inline Inputs getInputBit(size_t number) {
  return Inputs{1} << std::min<size_t>(number, 63);
}

/// What is known of a scalar, or of each element of a tensor.
struct Magnitude {
  bool isAtRisk() const { return mayUnderflow || mayOverflow; }
  /// Makes it an ordinary number.
  void settle();
  /// What a product with ordinary weights, or an unknown op, makes of it.
  void dilute(unsigned steps);
  void join(const Magnitude &other);

  /// Of the true value.
  Interval bounds;
  bool isExponential = false, mayUnderflow = false, mayOverflow = false;
  /// How far it has been mixed with ordinary numbers by matrix products. It is
  /// followed only so far, or a network would be one formula.
  unsigned dilution = 0;
  /// Whether bare exponentials went into such a product. Their overflow is no
  /// result, and is followed further.
  bool hasBareTerms = false;
  /// Whether it is a quotient by a guard such as `p + 1e-9`, or has a huge
  /// constant factor, and so would show the underflow of what it multiplies.
  bool magnifies = false;
  /// Whether a mask has taken the bound of such a guard from it.
  bool hasMaskedGuard = false;
  /// The places of the exponentials that it grows with, and falls with.
  SmallVector<LocationAttr, 1> rises, falls;
  /// The inputs whose loss of range it would share.
  Inputs inputs = 0;
  /// An op on the way that takes no exponent along.
  std::optional<Location> blocker;

  /// Whether it may be infinite or NaN just where an exponential is 0: as the
  /// logarithm of one, and as the difference of two hidden scores.
  bool isLogarithmic = false, isGap = false;
  /// Whether it is a boolean, as 0 or 1.
  bool isMask = false;
  /// Whether it is the exponent of a pair, and a sum of several.
  bool isRounded = false;

  /// A value that it grows with, so that it is large only where that is. For a
  /// comparison with a small constant: the value that is compared.
  Value root;
  /// What that comparison gives where `root` is at most `limit`.
  std::optional<bool> whereSmall;
  double limit = 0;
};

/// What an op needs in order to be right.
struct Hazard {
  explicit operator bool() const { return isReal; }
  void join(const Hazard &other);

  bool isReal = false;
  /// The inputs that must keep their range. For `shares`, it is enough to be
  /// right beside the largest exponential of a row.
  Inputs whole = 0, shares = 0;
  /// Ops that have lost a range, or that need one and cannot have it.
  SmallVector<Location, 0> losses;
  /// For a product or a quotient: the operand whose 0 hides the other.
  std::optional<unsigned> hiding;
};

class Magnitudes {
public:
  /// Values of `scope` are analysed on first use. With `contracts`, products
  /// are the terms of a matrix product.
  explicit Magnitudes(Block *scope = nullptr, bool contracts = false)
      : scope(scope), contracts(contracts) {}

  const Magnitude &get(Value value);
  void set(Value value, const Magnitude &magnitude);
  /// Analyses a scalar op.
  Hazard visit(Operation *op);
  /// Takes `term` to its sum along a row.
  Hazard addUp(Magnitude &term, Type type) const;
  /// The same for a product.
  static Hazard multiplyUp(Magnitude &factor);

private:
  Hazard combine(Operation *op, ArrayRef<Magnitude> x, Magnitude &result) const;
  Hazard multiply(const Magnitude &x, const Magnitude &y, bool isSquare,
                  Magnitude &result) const;

  Block *scope;
  bool contracts;
  std::unordered_map<void *, Magnitude> known;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_STABILIZE_MAGNITUDES_H
