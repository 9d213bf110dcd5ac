// What is known of a row program before its loops start.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_NEST_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_NEST_H

#include "../../Codegen/Domain.h"
#include "Cpu.h"
#include "softmax/Analysis/Sweeps.h"

namespace mlir::softmax {

/// An operand, with a stride for each dimension of the domain.
struct Operand : ByteLayout {
  using ByteLayout::ByteLayout;

  /// A row consists of runs of this length, in which one stride leads from each
  /// element to the next.
  Int run, columnStride;
};

struct Nest {
  /// Emits code that reads sizes, strides and addresses.
  Nest(ImplicitLocOpBuilder &b, RowsOp op);

  /// Emits whether lanes do better across neighbouring rows than along one.
  Bool prefersLanesAcross() const;

  /// What varies along the row among `values`, which may be null, and all that
  /// they are computed from.
  Values findSources(ArrayRef<Value> values) const;

  ImplicitLocOpBuilder &b;
  RowsOp op;
  Variation variation;
  SmallVector<Sweep, 0> sweeps;
  /// The dimension that lanes across rows run along comes last among its rows.
  Domain domain;
  SmallVector<Operand, 0> operands;

private:
  void joinRows();
  Bool interleavesRows() const;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_NEST_H
