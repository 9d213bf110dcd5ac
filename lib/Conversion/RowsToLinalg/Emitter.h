// A few linalg ops for each sweep of a row program. Only what is the same along
// the row is stored between them, and the scores of a program that contracts.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOLINALG_EMITTER_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOLINALG_EMITTER_H

#include "../../Codegen/Merge.h"
#include "Generic.h"
#include "softmax/Conversion/Passes.h"

namespace mlir::softmax {

class LinalgEmitter {
public:
  LinalgEmitter(RowsOp op, const RowsToLinalgPassOptions &options)
      : op(op), options(options), variation(op), space(op),
        rowDims(op.getRowDims()), elementDims(~op.getSideDims()),
        listDims(~op.getReducedDims()),
        ownPlace(op.contracts() ? 0 : op.getSideSize()) {
    if (op.contracts())
      listDims.reset(op.getSide().front());
  }

  /// Gives the op's results.
  Values emit();

private:
  /// A generic op in whose body the row program's values can be had.
  struct Scope : Generic {
    Scope(LinalgEmitter &emitter, DimSet loops, Window window = Window())
        : Generic(emitter.space, std::move(loops), std::move(window)),
          values(b, emitter.op, emitter.variation, /*lanes=*/1,
                 [this, &emitter](Value value, int64_t side) {
                   return emitter.emitLeaf(*this, value, side);
                 }) {}

    /// The lowering finds gathers itself, as sums with one term.
    Merger getMerger(const Sweep &sweep) {
      return {b, sweep, values, [](const Sweep::Sum &) { return Value(); }};
    }

    Evaluator values;
  };

  Value emitLeaf(Scope &scope, Value value, int64_t side);
  Views store(Scope &scope, ValueRange perRow);
  Views startMaxima(const Sweep &sweep);
  View startSum(const Sweep::Sum &sum);
  Values emitTerms(Scope &scope, const Sweep &sweep, const Views &maxima);
  /// These go on from `start`, or without that from nothing.
  Views emitMaxima(const Sweep &sweep, const Window &window, Views start = {});
  Views emitSums(const Sweep &sweep, const Window &window, const Views &maxima,
                 Views start = {});
  Views emitStep(const Sweep &sweep, const Window &window,
                 const Views &carried);
  Views emitOnline(const Sweep &sweep);
  Views findNext(LargestOp largest, const Views &list);
  void emitRanking(LargestOp largest);

  // In Selections.cpp.
  View addUnits(Value weight, function_ref<Bool(Scope &)> counts);
  View bisect(int64_t bits, Value weight, const View &limit,
              arith::CmpIPredicate holds,
              function_ref<Bool(Scope &, Value)> counts);
  void emitThreshold(ThresholdOp threshold);
  void emitChoice(ChoiceOp choice);

  // For a program that contracts, in Products.cpp.
  void emitScores(const Window &window);
  Views forAllKeys(const Views &carried, Space::TileBody body);
  View emitProduct(const Sweep &sweep, const Window &window,
                   const Views &maxima, const View &start);
  Views emitContraction(const Sweep &sweep);

  void emitSweep(Sweep sweep);
  void emitChecks();
  void emitOutputs(const DimSet &span, Values &results);

  RowsOp op;
  RowsToLinalgPassOptions options;
  Variation variation;
  Space space;
  DimSet rowDims, elementDims, listDims;
  /// The evaluator unrolls the side dimension. This number, one past its last
  /// place, stands for the place that a loop along the side is at. A
  /// program that contracts has only such loops, and uses 0.
  int64_t ownPlace;
  /// Where the results of reductions are, once their sweep is done.
  DenseMap<Value, View> stored;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOLINALG_EMITTER_H
