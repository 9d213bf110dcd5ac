#include "Patch.h"

using namespace mlir;
using namespace mlir::softmax;

Grid softmax::readPatch(TileContext &context, const SharedTile &patch,
                        const Fragment &fragment, int64_t block,
                        bool isTransposed) {
  const Int &lane = context.lane;
  Int first = fragment.queries.first / 16 * 16;
  Value row =
      isTransposed
          ? patch.locate(lane / 16 * 8 + lane % 8,
                         first * 2 + lane / 8 % 2 * 16, block * 16)
          : patch.locate(first + lane % 16, lane / 16 * 16, 0, block * 32);
  Values words = context.instructions.loadMatrices(row, isTransposed);
  Grid elements(2);
  for (auto [number, word] : llvm::enumerate(words))
    elements[number % 2].append(splitLanes(
        context.b,
        context.hardware.fromWords(word, withLanes(patch.getElement(), 2))));
  return elements;
}

void softmax::orderForReuse(const Problem &problem,
                            SmallVectorImpl<unsigned> &dims, unsigned lineDim,
                            unsigned columnDim) {
  auto repeats = [&](unsigned dim) {
    return llvm::any_of(problem.buffers, [&](const Buffer &buffer) {
      return !buffer.isOutput && buffer.span.test(lineDim) &&
             buffer.span.test(columnDim) && !buffer.span.test(dim);
    });
  };
  auto last = llvm::filter_to_vector(dims, repeats);
  llvm::erase_if(dims, repeats);
  dims.append(last);
}
