// Which generator can run a row program. The verifier checks meaning alone, so
// a legal program may suit none, and then takes the plain schedule.

#ifndef SOFTMAX_DIALECT_FORMS_H
#define SOFTMAX_DIALECT_FORMS_H

#include "softmax/Dialect/Variation.h"

namespace mlir::softmax {

enum class Form : uint8_t {
  /// For the row generators: (F1) to (F3) of RowOps.td.
  Rows,
  /// For the attention generators: (A1) to (A4).
  Attention,
  General
};

Form getForm(RowsOp op);

/// A rule of a form that a program breaks, and the op that breaks it.
struct Breach {
  Operation *op;
  std::string expectation;
};

/// `form` is not the general one. This reads the operands and their maps alone,
/// so a pass can ask before it has a body.
std::optional<Breach> findOperandBreach(RowsOp op, Form form);
/// The same for all rules of the form.
std::optional<Breach> findBreach(RowsOp op, Form form);

} // namespace mlir::softmax

#endif // SOFTMAX_DIALECT_FORMS_H
