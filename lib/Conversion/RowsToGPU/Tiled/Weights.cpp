#include "Weights.h"

#include "Places.h"

using namespace mlir;
using namespace mlir::softmax;

Weights::Weights(const Share &share, const Fragment &fragment)
    : share(share), context(share.context), plan(share.plan), tiled(plan.tiled),
      fragment(fragment), inputs(plan.listInputs(/*spansLines=*/true)),
      perLine(fragment.queries.size()) {
  for (BlockArgument input : plan.listInputs(/*spansLines=*/false))
    if (!llvm::is_contained(plan.listStaged(), input))
      inputs.push_back(input);
  emitPerLine(plan.locate(share.group), /*perStep=*/false);
}

/// Threads past the last line repeat it.
Position Weights::locate(Position position, size_t line) const {
  position[tiled.lineDim] =
      min(share.firstLine + fragment.queries[line], plan.lines - 1).assume(0, kMaxQueries);
  return position;
}

void Weights::emitPerLine(const Position &position, bool perStep) {
  auto sources = llvm::filter_to_vector(tiled.listSources(), [&](Value source) {
    DimSet dims = context.problem.variation.getDims(source);
    return !dims.test(tiled.columnDim) &&
           perStep == llvm::any_of(tiled.walkDims, [&](unsigned dim) { return dims.test(dim); });
  });
  for (auto [line, known] : llvm::enumerate(perLine)) {
    Evaluator row = evaluateAt(context, locate(position, line),
                               [&known = known](Value value) { return known.lookup(value); });
    for (Value source : sources) {
      Value emitted = row.get(source);
      known[source] = emitted;
    }
  }
}

/// Inside the matrix, one addition leads from an element to the next.
Values Weights::load(bool isInside) const {
  Hardware &hardware = context.hardware;
  Values elements;
  for (BlockArgument input : inputs) {
    Type type = input.getType();
    const Int &stride = context.problem.buffers[input.getArgNumber()].strides[tiled.columnDim];
    for (size_t line = 0; line < perLine.size(); ++line) {
      Position position = locate(step.position, line);
      Value pointer;
      for (auto [column, offset] : llvm::enumerate(fragment.keys.offsets)) {
        if (isInside && pointer) {
          pointer = hardware.advance(pointer, type,
                                     stride * (offset - fragment.keys.offsets[column - 1]));
        } else {
          position[tiled.columnDim] = max(min(getColumn(column), plan.columns - 1), 0);
          pointer = context.getPointer(input.getArgNumber(), position);
        }
        elements.push_back(hardware.load(pointer, type));
      }
    }
  }
  return elements;
}

void Weights::prepare(const Share::Step &next) {
  step = next;
  emitPerLine(step.position, /*perStep=*/true);
  if (inputs.empty())
    return;
  Bool isInside = (0 <= step.firstColumn) & (step.firstColumn + plan.tiles.keys <= plan.columns);
  loaded = toGrid(emitEither(context.b, isInside, [&] { return load(true); },
                             [&] { return load(false); }),
                  inputs.size() * perLine.size());
}

/// A thread's columns come in pairs.
void Weights::readStaged(Value staged, size_t column, Known &known) const {
  Type type = context.b.getF32Type();
  for (auto [number, input] : llvm::enumerate(plan.listStaged())) {
    Value own = context.hardware.advance(staged, type, fragment.keys.first);
    int64_t offset = static_cast<int64_t>(number) * plan.tiles.keys +
                     fragment.keys.offsets[column - column % 2];
    Value pair = context.hardware.load(context.hardware.advance(own, type, offset),
                                       withLanes(type, 2));
    known[input] = splitLanes(context.b, pair)[column % 2];
  }
}

SmallVector<Grid> Weights::weigh(ArrayRef<Grid> scores, Value staged,
                                 bool isInside) const {
  ImplicitLocOpBuilder &b = context.b;
  SmallVector<Grid> weights(tiled.sums.size(), Grid(perLine.size()));
  Known known;
  for (const Limit &limit : isInside ? tiled.limits : ArrayRef<Limit>())
    known[limit.comparison] = Bool(limit.holds).emit(b);
  for (size_t column = 0; column < fragment.keys.size(); ++column) {
    readStaged(staged, column, known);
    for (auto [line, own] : llvm::enumerate(perLine)) {
      for (auto [dot, grid] : llvm::zip(tiled.dots, scores))
        known[dot.result] = grid[line][column];
      for (auto [number, input] : llvm::enumerate(inputs))
        known[input] = loaded[number * perLine.size() + line][column];
      Position position = locate(step.position, line);
      position[tiled.columnDim] = getColumn(column);
      Evaluator element = evaluateAt(context, position, [&, &own = own](Value value) {
        return known.lookup_or(value, own.lookup(value));
      });
      Bool exists = true;
      if (!isInside)
        exists = (0 <= getColumn(column)) & (getColumn(column) < plan.columns) &
                 (share.isOnGrid ? share.firstLine + fragment.queries[line] < plan.lines : true);
      for (auto [sum, grid] : llvm::zip(tiled.sums, weights)) {
        Value weight = element.get(sum.weight);
        grid[line].push_back(exists.isTrue() ? weight
                                             : context.f.select(exists.emit(b), weight,
                                                                context.f.like(weight, 0)));
      }
    }
  }
  return weights;
}

Values Weights::emit(ArrayRef<Grid> scores, Value staged,
                     function_ref<Values(ArrayRef<Grid>)> use) {
  return emitEither(
      context.b, share.isOnEdge(step),
      [&] { return use(weigh(scores, staged, /*isInside=*/false)); },
      [&] { return use(weigh(scores, staged, /*isInside=*/true)); });
}
