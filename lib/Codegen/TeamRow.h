// The values of a selecting program in one row, for one thread of its team.

#ifndef SOFTMAX_LIB_CODEGEN_TEAMROW_H
#define SOFTMAX_LIB_CODEGEN_TEAMROW_H

#include "Team.h"

namespace mlir::softmax {

/// The side dimension is a loop here, and is not unrolled.
class TeamRow {
public:
  /// A piece whose inputs are loaded.
  struct Loaded : Piece {
    /// By input; null for those that are the same along the row.
    Values inputs;
  };

  TeamRow(ImplicitLocOpBuilder &b, RowsOp op, const Domain &domain,
          const Int &row, Team &team);
  TeamRow(const TeamRow &) = delete;

  Loaded load(const Piece &piece);
  /// A new evaluator, which a branch can have to itself. `loaded` must outlive
  /// it.
  Evaluator evaluate(const Loaded &loaded, const Int &place = 0);
  /// Visits the thread's part of the row, some pieces at a time.
  Values sweepSteps(ValueRange carried,
                    function_ref<Values(ArrayRef<Loaded>, ValueRange)> body);
  /// Visits each piece of the thread's part of the row.
  Values sweep(ValueRange carried,
               function_ref<Values(const Loaded &, ValueRange)> body);
  Position locate(const Int &column, const Int &place = 0) const;

  ImplicitLocOpBuilder &b;
  RowsOp op;
  const Domain &domain;
  Team &team;
  Variation variation;
  /// The results of rankings, at a place along the side.
  DenseMap<Value, std::function<Value(const Int &)>> ranked;
  /// No element, for what is the same along the row, and the evaluator of that.
  Loaded none;
  Evaluator values;

private:
  Evaluator makeEvaluator(const Loaded &loaded, const Int &place,
                          const Evaluator *parent);
  Loaded fill(const Piece &piece, function_ref<Value(unsigned)> getInput);
  Values loadAll(ArrayRef<Piece> pieces);
  Value emitLeaf(Value value, const Loaded &loaded, const Int &place);
  Value compareColumns(arith::CmpIOp compare, const Loaded &loaded);

  Position origin;
  /// What each sweep begins with. Where rows are few, that is all it reads.
  Values first;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CODEGEN_TEAMROW_H
