// What a thread computes between a step's products: scores go in, and a weight
// for each sum comes out.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_WEIGHTS_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_WEIGHTS_H

#include "Share.h"

namespace mlir::softmax {

class Weights {
public:
  /// Emits what is the same in all steps.
  Weights(const Share &share, const Fragment &fragment);

  /// Starts the loads of a step, so that its first products hide them. `staged`
  /// points to the floats of its stage, if that has any.
  void prepare(const Share::Step &step, const Int &stage, Value staged);
  /// `dots` has a grid for each, and `use` takes one for each sum.
  Values emit(ArrayRef<Grid> dots, function_ref<Values(ArrayRef<Grid>)> use);

private:
  using Known = DenseMap<Value, Value>;

  Position locate(Position position, size_t line) const;
  Int getColumn(size_t column) const {
    return step.firstColumn + fragment.keys.first +
           fragment.keys.offsets[column];
  }
  void emitPerLine(const Position &position, bool perStep);
  Values load(bool isInside) const;
  void loadAll();
  Value readStaged(int64_t place, Type type, size_t column) const;
  Grid subtractFarPivots(const Grid &dots) const;
  Bool crosses(size_t line, size_t column) const;
  SmallVector<Grid> weigh(ArrayRef<Grid> scores, bool isInside,
                          bool isShort) const;

  const Share &share;
  TileContext &context;
  const Plan &plan;
  const Tiled &tiled;
  Fragment fragment;
  SmallVector<BlockArgument> inputs;
  /// May be null.
  NeedsMaskOp segments;
  Share::Step step;
  Share::Look look;
  Int stage;
  Value staged;
  SmallVector<Known> perLine;
  /// A row for each input and line.
  Grid loaded;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_WEIGHTS_H
