// A row program together with its reverse sweep. It is scratch: sums may run
// along any dimensions, and programs that can run are extracted from it.

#ifndef SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_JOINT_H
#define SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_JOINT_H

#include "mlir/IR/OwningOpRef.h"
#include "softmax/Dialect/SoftmaxOps.h"
#include "softmax/Support/Float.h"
#include "softmax/Support/Int.h"

namespace mlir::softmax {

/// `constant` times the factors over the divisors, and 0 where a mask fails. It
/// stays in parts, so that a sum can leave out those that do not vary along it.
struct Product {
  struct Mask {
    Value condition;
    bool holds = true;

    bool operator==(const Mask &) const = default;
  };

  Product times(double number) const;
  Product times(Value factor) const;
  Product over(Value divisor) const;
  Product where(Value condition, bool holds = true) const;
  /// Moves the parts for which `isTaken` holds into a product of their own.
  Product take(function_ref<bool(Value)> isTaken);
  /// Removes `divisor`, and the masks against its being 0.
  void dropGuarded(Value divisor);
  bool isNumber() const {
    return factors.empty() && divisors.empty() && masks.empty();
  }

  double constant = 1;
  Values factors, divisors;
  SmallVector<Mask, 2> masks;
  /// Whether it has an exponential of the value that it is the adjoint of.
  bool isOfScore = false;
};

class Joint {
public:
  /// In a `fused` one, the program is stable attention, and its gradients are
  /// to suit the generators for tiles.
  Joint(RowsOp program, bool fused);
  Joint(const Joint &) = delete;

  /// A tensor, and its map from the domain.
  struct Operand {
    Value tensor;
    AffineMap map;
  };
  Value read(const Operand &operand);
  const Operand &getOperand(BlockArgument argument) const {
    return operands[argument.getArgNumber()];
  }

  DimSet getDims(Value value);
  void setDims(Value value, const DimSet &own) { dims[value] = own; }
  bool variesInRow(Value value) { return getDims(value).anyCommon(axes); }
  bool variesOnSide(Value value) { return getDims(value).anyCommon(sides); }
  /// The dimensions that an op of the row's kind reduces.
  DimSet getAxes(Operation *reduction) const {
    return ownAxes.lookup_or(reduction, axes);
  }

  /// Whether a quotient by `divisor` is taken in the exponent, which saves an
  /// instruction per score. Only 16-bit operands hide its rounding.
  bool canJoinExponent(Value divisor) const;
  Value emit(const Product &product);
  /// `total`, which may be null, plus `term`.
  Value add(Value total, Value term);
  /// The sum along one side dimension.
  Product sumSide(Product product, unsigned dim);
  /// The sum along dimensions that are not on the side.
  Product sum(Product product, const DimSet &dims);
  /// The maximum along any dimensions, which takes a program of its own.
  Value findMaximum(Value value, const DimSet &dims);
  /// `value` as a product of its own parts, where that helps.
  Product factorize(Value value);

  /// Lets one of equal elementwise ops stand for all, so that its value is
  /// stored once. Gives what replaces each of the others.
  DenseMap<Value, Value> mergeEqualOps();

  Value constant(double number) { return f.constant(compute, number); }
  Value widen(Value value) { return f.convert(value, compute); }

  RowsOp program;
  const bool fused;
  /// The copy of the program, and its ops as they were written.
  OwningOpRef<RowsOp> copy;
  SmallVector<Operation *> forward;
  ImplicitLocOpBuilder b;
  FloatBuilder f;
  Type compute;
  DimSet axes, sides;
  /// The arguments that hold values of the forward pass.
  DenseMap<Value, Value> stored;
  /// Values that a program of their own stores, with the reduction that it
  /// takes.
  DenseMap<Value, Operation *> apart;

private:
  Value multiply(const Product &product, Value first, bool guards);
  void joinExponent(Product &product);
  Value emitOperand(const Product &product);
  Value emitTerm(Product product, const DimSet &along, Product &outside);

  SmallVector<Operand> operands;
  DenseMap<Value, DimSet> dims;
  DenseMap<Operation *, DimSet> ownAxes;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_JOINT_H
