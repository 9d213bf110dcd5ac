// The largest values of a part of a row, as a sorted list in registers.

#ifndef SOFTMAX_LIB_CODEGEN_RANKING_H
#define SOFTMAX_LIB_CODEGEN_RANKING_H

#include "RegisterSlice.h"
#include "softmax/Support/Float.h"

namespace mlir::softmax {

/// A list holds keys, the largest first. A key is an integer that orders
/// elements by value and then by lower position, so no two are equal and the
/// result does not depend on how a row is split.
class Ranking {
public:
  Ranking(ImplicitLocOpBuilder &b, LargestOp op, int64_t length);

  Values getEmpty() const;
  /// Adds the elements of `slices`. All of `peers` must take part.
  Values admit(Values list, ArrayRef<RegisterSlice> slices,
               const Peers &peers) const;
  /// Adds the lanes of one vector, which starts at `column`, where `valid`
  /// holds.
  Values admitLanes(const Values &list, Evaluator &slice, Value valid,
                    const Int &column) const;
  /// The lists must be of different elements.
  Values merge(const Values &x, const Values &y) const;
  Values mergeWithPeers(const Values &list, const Peers &peers) const;
  /// Gives the op's results, from the list of the whole row.
  void bind(const Values &list, Evaluator &row) const;

private:
  Value integer(Type type, int64_t number) const;
  Value flipNegative(Value bits) const;
  Value encode(Value value, Value column) const;
  Value decodeValue(Value key) const;
  Values getElements(const RegisterSlice &slice) const;
  Value findThreshold(const Values &list, ArrayRef<RegisterSlice> slices,
                      const Peers &peers) const;
  Value choose(ArrayRef<Value> options, Value number) const;
  Values admitGroup(const Values &list, ArrayRef<RegisterSlice> slices,
                    Value threshold) const;
  Values admitMarked(const Values &list, Value marks,
                     function_ref<Value(Value number)> getKey) const;
  Values insert(ValueRange list, Value key) const;
  void sortBitonic(MutableArrayRef<Value> keys) const;

  ImplicitLocOpBuilder &b;
  FloatBuilder f;
  Value source;
  ValueRange results;
  int64_t length;
  IntegerType i32, bitsType, keyType;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CODEGEN_RANKING_H
