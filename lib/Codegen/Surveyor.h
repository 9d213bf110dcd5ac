// `softmax.survey` over a part of a row. A slice's conditions become the bits
// of a word, so that all else is done once for each slice.

#ifndef SOFTMAX_LIB_CODEGEN_SURVEYOR_H
#define SOFTMAX_LIB_CODEGEN_SURVEYOR_H

#include "RegisterSlice.h"

namespace mlir::softmax {

class Surveyor {
public:
  /// The values of a state.
  static constexpr size_t kValues = 5;

  Surveyor(ImplicitLocOpBuilder &b, SurveyOp op, Evaluator &row)
      : b(b), op(op), row(row) {}

  Values getEmpty() const;
  Values admit(Values state, ArrayRef<RegisterSlice> slices) const;
  Values merge(ValueRange x, ValueRange y) const;
  /// Gives the op's results, from the state of the whole row.
  void bind(ValueRange state) const;

private:
  ImplicitLocOpBuilder &b;
  mutable SurveyOp op;
  Evaluator &row;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CODEGEN_SURVEYOR_H
