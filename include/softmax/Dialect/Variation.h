// Which dimensions each value of a row program varies along.

#ifndef SOFTMAX_DIALECT_VARIATION_H
#define SOFTMAX_DIALECT_VARIATION_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// Says where each value of a row program varies, and when it is known. This is
/// why the IR needs no broadcasts. Ops added to the body later are analysed on
/// first use; the answer for an existing value is never revised.
class Variation {
public:
  explicit Variation(RowsOp op) : Variation(op, op.getReducedDims()) {}
  /// As if the row ran along `reduced`.
  Variation(RowsOp op, DimSet reduced);

  DimSet getDims(Value value) const { return lookup(value).dims; }

  /// Whether `value` can differ between the elements of one row.
  bool variesInRow(Value value) const {
    return lookup(value).dims.anyCommon(reduced);
  }

  bool variesOnSide(Value value) const {
    return lookup(value).dims.anyCommon(side);
  }

  /// How many sweeps of the row must finish before `value` is known.
  unsigned getDepth(Value value) const { return lookup(value).depth; }

private:
  struct Facts {
    DimSet dims;
    unsigned depth = 0;
  };

  Facts lookup(Value value) const;
  bool isUnseen(Value value) const;
  void visit(Operation *op) const;

  Block *body;
  DimSet reduced, side;
  mutable DenseMap<Value, Facts> facts;
};

} // namespace mlir::softmax

#endif // SOFTMAX_DIALECT_VARIATION_H
