#include "Places.h"

#include "../../../Codegen/KeyRange.h"
#include "../Tiles/Runs.h"

using namespace mlir;
using namespace mlir::softmax;

Evaluator softmax::evaluateAt(TileContext &context, Position position,
                              std::function<Value(Value)> known) {
  auto leaf = [&context, position = std::move(position),
               known = std::move(known)](Value value, int64_t) -> Value {
    ImplicitLocOpBuilder &b = context.b;
    if (Value found = known ? known(value) : nullptr)
      return found;
    if (auto input = dyn_cast<BlockArgument>(value))
      return context.hardware.load(
          context.getPointer(input.getArgNumber(), position), value.getType());
    if (auto index = value.getDefiningOp<IndexOp>())
      return position[index.getDim()].emit(b, b.getIndexType());
    if (auto size = value.getDefiningOp<SizeOp>())
      return context.problem.domain.sizes[size.getDim()].emit(b,
                                                              b.getIndexType());
    return nullptr;
  };
  return {context.b, context.problem.op, context.problem.variation, /*lanes=*/1,
          leaf};
}

void softmax::storeOutputs(TileContext &context, const Tiled &tiled,
                           const Tiled::Sum &sum, Position position,
                           const Totals &totals, const Bool &stores) {
  const Problem &problem = context.problem;
  RowsOp op = problem.op;
  unsigned dim = sum.factor ? sum.factor->sideDim : tiled.columnDim;
  Int lines = problem.domain.sizes[tiled.lineDim].assume(0, kMaxQueries);
  Int length = problem.domain.sizes[dim].assume(0, kMaxKeys);
  for (auto [number, values] : llvm::enumerate(totals.values)) {
    Int line = totals.lines[number];
    position[tiled.lineDim] = min(line, lines - 1);
    for (unsigned output : sum.outputs) {
      const Buffer &buffer = problem.buffers[output];
      Values elements;
      for (auto [place, total] : llvm::enumerate(values)) {
        position[dim] = min(max(totals.places[place], 0), length - 1);
        Evaluator element = evaluateAt(context, position);
        element.bind(sum.result, total);
        elements.push_back(
            element.get(op.getYielded()[output - op.getInputs().size()]));
      }
      Runs runs(context, totals.places, elements, totals.run);
      runs.widen(getStoreUnit(buffer, length), sum.factor.has_value());
      position[dim] = 0;
      emitIf(context.b, stores & (line < lines), [&] {
        runs.store(context.getPointer(output, position),
                   totals.run > 1 ? 1 : buffer.strides[dim],
                   buffer.span.test(dim) ? length : 1);
      });
    }
  }
}
