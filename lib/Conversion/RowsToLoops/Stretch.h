// A piece of a group's rows that fits the first-level cache, as vectors.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_STRETCH_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_STRETCH_H

#include "RowGroup.h"

namespace mlir::softmax {

constexpr int64_t kStretchVectors = 64;

/// The address of each operand's room on the stack, once it has any.
using Buffers = DenseMap<unsigned, Int>;

/// Loops over a stretch see only whole, contiguous vectors. An operand that
/// does not have those is copied through a buffer, so one loop serves every
/// layout. Along a row, the last vector overlaps the one before it.
class Stretch {
public:
  struct Vector {
    Evaluator &values;
    /// Its number in the stretch, and its first column in the row.
    Int number, column;
    /// Whether all lanes are elements that no other vector has, and which are.
    Bool whole;
    Value valid;
  };

  static int64_t getMaxColumns(bool across) {
    return across ? kStretchVectors : kStretchVectors * kLanes;
  }

  /// Emits whether a row takes more than one stretch.
  static Bool takesSeveral(const RowGroup &group) {
    return getMaxColumns(group.across) < group.nest.domain.width;
  }

  /// The stretch of `group` that starts at `first` and stops by `end`.
  Stretch(const RowGroup &group, Buffers &buffers, const Int &first,
          const Int &end);

  /// Comes before the loops that use the inputs among `sources`.
  void read(ArrayRef<Value> sources);
  Values forEachVector(ValueRange carried,
                       function_ref<Values(const Vector &, ValueRange)> body);
  /// Asks for what follows the stretch in the inputs, and for the stretch
  /// itself in `outputs`, so that the wait for memory overlaps with arithmetic.
  void prefetch(const Vector &vector, ArrayRef<unsigned> outputs) const;
  /// Emits a loop that computes and stores these outputs. `prepare` may bind
  /// values of each vector first.
  void write(ArrayRef<unsigned> outputs,
             function_ref<void(const Vector &)> prepare);

private:
  /// Where the vectors of an operand are: in place if `direct`, else buffered.
  struct View {
    Bool direct;
    Int address, columnStride;
  };

  const View &addView(unsigned operand);
  Int getAddress(unsigned operand, const Int &column) const;
  void copy(unsigned operand, bool toBuffer) const;

  const RowGroup &group;
  const Nest &nest;
  ImplicitLocOpBuilder &b;
  Cpu cpu;
  Buffers &buffers;
  Int first, columns;
  llvm::MapVector<unsigned, View> views;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_STRETCH_H
