// What a thread does with its share of a tile of dots, and how the states of a
// line's runs become its results.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_DEEP_EPILOGUE_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_DEEP_EPILOGUE_H

#include "../../../Codegen/Merge.h"
#include "Layout.h"

#include <deque>

namespace mlir::softmax {

/// All lanes of a warp must reach each call. A `state` is that of all the
/// thread's lines.
class Epilogue {
public:
  /// Starts the loads of what is the same along each line.
  Epilogue(TileContext &context, const DeepLayout &layout, const Job &job,
           const Fragment &fragment);

  Values begin() const;
  /// Reduces the dots of the job's `tile`, and stores their outputs.
  Values take(ValueRange state, const Grid &dots, const Int &tile);
  void finish(ValueRange state, const Int &turn = 0) const;

private:
  struct Line {
    Int number;
    DenseMap<Value, Value> known;
    std::optional<Evaluator> values;
    std::optional<Merger> merger;
  };
  Evaluator evaluate(const Line &line, const Int &column, Value dot,
                     bool isInside, const Bool &exists = true) const;
  void gather(Partial &state, const Line &line, ValueRange dots,
              const Places &columns) const;
  Partial takeChunk(const Partial &state, const Line &line, ValueRange dots,
                    const Places &columns, bool isInside) const;

  TileContext &context;
  ImplicitLocOpBuilder &b;
  const DeepLayout &layout;
  const Job &job;
  Fragment fragment;
  std::deque<Line> lines;
};

/// The body of the second launch, in which a warp takes a line.
void emitMerge(TileContext &context, const DeepLayout &layout, const Int &line);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_DEEP_EPILOGUE_H
