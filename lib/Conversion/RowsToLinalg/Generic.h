// A linalg.generic whose operands are added while its body is written.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOLINALG_GENERIC_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOLINALG_GENERIC_H

#include "Space.h"
#include "softmax/Support/Float.h"

namespace mlir::softmax {

class Generic {
public:
  /// Loops over the dimensions `loops` of the domain, within `window`. Those
  /// that the outputs lack are reductions.
  Generic(Space &space, DimSet loops, Window window = Window());
  Generic(const Generic &) = delete;

  Value read(const View &view);
  Values read(const Views &views);
  /// The element at a fixed place along the side, which need not be a loop.
  Value readAside(const View &view, int64_t place);
  /// Adds an output, and gives the element that it holds so far.
  Value update(const View &view);
  Values update(const Views &views);

  /// The position along a dimension of the domain, and the size of that.
  Value index(unsigned dim);
  Value size(unsigned dim);
  /// The position in the row, and the length of that.
  Value column();
  Value width();

  /// Emits the op, less what `yielded` does not need, and gives its outputs.
  Views finish(ValueRange yielded);

  /// These emit into the body.
  ImplicitLocOpBuilder b;
  FloatBuilder f;

private:
  void pruneInputs();

  Space &space;
  DimSet loops;
  Window window;
  std::unique_ptr<Block> body;
  Views inputs, outputs;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOLINALG_GENERIC_H
