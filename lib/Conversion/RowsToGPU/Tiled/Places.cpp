#include "Places.h"

#include "../../../Codegen/KeyRange.h"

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
    position[tiled.lineDim] = totals.lines[number];
    for (unsigned output : sum.outputs) {
      const Buffer &buffer = problem.buffers[output];
      auto emitRun = [&, &values = values](size_t first) {
        Values lanes;
        for (int64_t lane = 0; lane < totals.run; ++lane) {
          position[dim] = min(max(totals.places[first + lane], 0), length - 1);
          Evaluator element = evaluateAt(context, position);
          element.bind(sum.result, values[first + lane]);
          lanes.push_back(
              element.get(op.getYielded()[output - op.getInputs().size()]));
        }
        return joinLanes(context.b, lanes);
      };
      emitIf(
          context.b, stores & (position[tiled.lineDim] < lines),
          [&, &values = values] {
            Values runs;
            for (size_t first = 0; first < values.size(); first += totals.run)
              runs.push_back(emitRun(first));
            position[dim] = 0;
            Int stride = totals.run > 1 ? 1 : buffer.strides[dim];
            Value start = context.hardware.advance(
                context.getPointer(output, position), buffer.element,
                totals.places.first * stride);
            for (auto [place, lanes] : llvm::enumerate(runs)) {
              Int own = totals.places[place * totals.run];
              context.hardware.store(
                  context.hardware.advance(
                      start, buffer.element,
                      stride * totals.places.offsets[place * totals.run]),
                  lanes,
                  buffer.span.test(dim) ? (0 <= own) & (own < length) : true);
            }
          });
    }
  }
}
