// The rows that a task works on, and access to single elements of them.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_ROWGROUP_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_ROWGROUP_H

#include "../../Codegen/Evaluator.h"
#include "Nest.h"

namespace mlir::softmax {

/// One row, or with lanes `across` rows, up to `kLanes` neighbours. Lanes that
/// are left over repeat the last of them, so every lane holds real data.
class RowGroup {
public:
  static Int count(const Nest &nest, bool across);

  RowGroup(const Nest &nest, bool across, const Int &number);
  RowGroup(const RowGroup &) = delete;

  /// The elements of `operand` from `column` on, which must lie in one run.
  Patch getPatch(unsigned operand, const Int &column, const Int &columns) const;
  Int getRowStride(unsigned operand) const;

  /// Emits a leaf of an evaluator. `column` is an i64, or one for each lane.
  Value emitLeaf(Value value, Value column, int64_t side) const;
  /// The result of a gather, for each row.
  Value gather(const Sweep::Sum &sum);
  /// Stores the outputs that do not span the row.
  void storeRowResults();

  const Nest &nest;
  const bool across;
  Int rows = 1;
  /// Evaluates what is the same along a row.
  Evaluator rowValues;

private:
  Value getCoordinate(unsigned dim, Value column, int64_t side) const;
  Value getAddress(unsigned operand, Value column, int64_t side) const;

  ImplicitLocOpBuilder &b;
  Cpu cpu;
  /// That of the first element of the first row.
  Position origin;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_ROWGROUP_H
