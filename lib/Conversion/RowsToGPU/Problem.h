// What host code knows of a row program at run time, and a kernel is given.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_PROBLEM_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_PROBLEM_H

#include "../../Codegen/Domain.h"
#include "Hardware.h"
#include "softmax/Analysis/Sweeps.h"
#include "softmax/Dialect/Schedule.h"

namespace mlir::softmax {

/// An operand in the device's memory.
struct Buffer {
  Type element;
  DimSet span;
  /// Whether it has an element for each element of each row.
  bool spansRows;
  bool isOutput;
  /// The address of the first element, as a number and as a pointer. A constant
  /// has no pointer: it lives in the kernel, as if that put it at address 0.
  Int address;
  Value pointer;
  DenseElementsAttr constant;
  /// In elements, by dimension of the domain; 0 along those it does not span.
  SmallVector<Int> strides;

  int64_t getBytes() const { return getStorageBytes(element); }
  /// In a kernel, the pointer to its first element.
  Value getBase(Hardware &hardware) const;
};

struct Problem {
  /// Emits host code that reads sizes, strides and addresses.
  Problem(ImplicitLocOpBuilder &b, RowsOp op);

  /// Whether `schedule` accesses `buffer` in vectors. Other operands are
  /// accessed element by element, and may have any layout.
  bool usesVectors(const Schedule &schedule, const Buffer &buffer) const;

  /// Whether its vectors may start anywhere, and so are loaded in pieces.
  bool isSkewed(const Schedule &schedule, const Buffer &buffer) const;

  /// The operand whose address a ragged row is aligned by, if any.
  std::optional<unsigned> findAnchor() const;

  /// Emits whether the sizes, layouts and alignments allow `schedule`.
  Bool allows(const Schedule &schedule) const;

  RowsOp op;
  RowProfile profile;
  Variation variation;
  SmallVector<Sweep, 0> sweeps;
  /// The dimension that `lanes = row` runs along comes last among its rows.
  Domain domain;
  SmallVector<Buffer, 0> buffers;

private:
  Bool isContiguous(const Buffer &buffer, ArrayRef<unsigned> dims) const;
  Bool allowsVectors(const Schedule &schedule, const Buffer &buffer) const;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_PROBLEM_H
