// One walk along the keys. Between the two products of each tile, the row
// generator's merge keeps the state of the softmax.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_ATTENTION_WALKER_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_ATTENTION_WALKER_H

#include "../../../Codegen/Merge.h"
#include "Products.h"

namespace mlir::softmax {

class Walker {
public:
  /// `transposed` holds the queries.
  Walker(Queries &queries, const Contraction &parts, const Lines &transposed,
         const Walk &walk);

  /// Gives the reductions their results, and returns the sum of values.
  std::optional<Total> emit();

private:
  Values step(const KeyTile &tile, ValueRange state);
  void readInputs(const KeyTile &tile);
  Evaluator atKey(const KeyTile &tile, const Int &key) const;
  Values emitMaxima(const KeyTile &tile) const;
  Values emitSums(const KeyTile &tile, ValueRange pivots) const;
  Value emitFactor(ValueRange from, ValueRange to) const;

  Queries &queries;
  const Contraction &parts;
  const Lines &transposed;
  Products products;
  const Walk &walk;
  const Nest &nest;
  ImplicitLocOpBuilder &b;
  FloatBuilder f;
  Merger merger;
  /// By key of the tile: the dot product and the other inputs; what each
  /// maximum is taken of; and the factors of the values.
  DenseMap<Value, Lines> inputs;
  SmallVector<Lines, 1> scores;
  std::optional<Lines> weights;
  std::optional<ValueSums> sums;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_ATTENTION_WALKER_H
