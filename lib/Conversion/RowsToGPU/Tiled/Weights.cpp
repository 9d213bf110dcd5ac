#include "Weights.h"

#include "../Tiles/Patch.h"
#include "Places.h"

using namespace mlir;
using namespace mlir::softmax;

Weights::Weights(const Share &share, const Fragment &fragment)
    : share(share), context(share.context), plan(share.plan), tiled(plan.tiled),
      fragment(fragment), inputs(plan.listLoaded()),
      segments(tiled.segments ? tiled.segments : tiled.crossSegments),
      perLine(fragment.queries.size()) {
  emitPerLine(plan.locate(share.group), /*perStep=*/false);
}

/// Threads past the last line repeat it.
Position Weights::locate(Position position, size_t line) const {
  position[tiled.lineDim] =
      min(share.firstLine + fragment.queries[line], plan.lines - 1)
          .assume(0, kMaxQueries);
  return position;
}

void Weights::emitPerLine(const Position &position, bool perStep) {
  auto sources = llvm::filter_to_vector(tiled.listSources(), [&](Value source) {
    DimSet dims = context.problem.variation.getDims(source);
    return !dims.test(tiled.columnDim) &&
           perStep == llvm::any_of(tiled.walkDims, [&](unsigned dim) {
             return dims.test(dim);
           });
  });
  for (auto [line, known] : llvm::enumerate(perLine)) {
    Evaluator row = evaluateAt(
        context, locate(position, line),
        [&known = known](Value value) { return known.lookup(value); });
    for (Value input : perStep ? plan.listStaged(tiled.lineDim)
                               : SmallVector<BlockArgument>())
      row.bind(input, context.hardware.load(context.hardware.advance(
                                                staged, input.getType(),
                                                fragment.queries[line] +
                                                    plan.locateStaged(input)),
                                            input.getType()));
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
    const Int &stride =
        context.problem.buffers[input.getArgNumber()].strides[tiled.columnDim];
    for (size_t line = 0; line < perLine.size(); ++line) {
      Position position = locate(step.position, line);
      Value pointer;
      for (auto [column, offset] : llvm::enumerate(fragment.keys.offsets)) {
        if (isInside && pointer) {
          pointer = hardware.advance(
              pointer, type,
              stride * (offset - fragment.keys.offsets[column - 1]));
        } else {
          position[tiled.columnDim] =
              max(min(getColumn(column), plan.columns - 1), 0);
          pointer = context.getPointer(input.getArgNumber(), position);
        }
        elements.push_back(hardware.load(pointer, type));
      }
    }
  }
  return elements;
}

void Weights::prepare(const Share::Step &next, const Int &ownStage,
                      Value floats) {
  step = next;
  stage = ownStage;
  staged = floats;
  emitPerLine(step.position, /*perStep=*/true);
  if (plan.countStagedBytes()) {
    Type word = context.b.getI32Type();
    Value packed = context.hardware.load(
        context.hardware.advance(staged, word, plan.locateNotes().look), word);
    look = Share::Look::unpack(
        context.instructions.maxOverLanes({context.b, packed, 0, 7}));
    look.needsMask = segments ? look.needsMask : true;
  } else {
    look = share.look(step);
  }
  // Registers for what is seldom read would make the tiles smaller.
  if (!segments)
    loadAll();
}

void Weights::loadAll() {
  if (inputs.empty())
    return;
  Bool isInside = (0 <= step.firstColumn) &
                  (step.firstColumn + plan.tiles.keys <= plan.columns);
  loaded = toGrid(emitEither(
                      context.b, isInside, [&] { return load(true); },
                      [&] { return load(false); }),
                  inputs.size() * perLine.size());
}

/// A thread's columns come in pairs.
Value Weights::readStaged(int64_t place, Type type, size_t column) const {
  Value own = context.hardware.advance(staged, type, fragment.keys.first);
  int64_t offset = place + fragment.keys.offsets[column - column % 2];
  Value pair = context.hardware.load(
      context.hardware.advance(own, type, offset), withLanes(type, 2));
  return splitLanes(context.b, pair)[column % 2];
}

Grid Weights::subtractFarPivots(const Grid &dots) const {
  auto subtract = [&] {
    FloatBuilder &f = context.f;
    Grid grid = dots;
    for (size_t column = 0; column < fragment.keys.size(); ++column) {
      Value pivot =
          readStaged(plan.locateStaged(plan.fold->pivot), tiled.type, column);
      for (Values &row : grid)
        row[column] = f.min(f.sub(row[column], pivot), f.like(pivot, 0));
    }
    return flatten(grid);
  };
  return toGrid(emitIfElse(context.b, look.isFar, subtract, flatten(dots)),
                dots.size());
}

/// By the stage's notes, which also know where the matrix ends.
Bool Weights::crosses(size_t line, size_t column) const {
  auto read = [&](int64_t place) {
    return Int(context.b, readStaged(place, context.b.getI32Type(), column), 0,
               kMaxKeys);
  };
  Int own = share.firstLine + fragment.queries[line];
  Plan::Notes notes = plan.locateNotes();
  return (read(notes.begins) <= own) & (own < read(notes.ends));
}

SmallVector<Grid> Weights::weigh(ArrayRef<Grid> scores, bool isInside,
                                 bool isShort) const {
  ImplicitLocOpBuilder &b = context.b;
  SmallVector<Grid> weights(tiled.sums.size(), Grid(perLine.size()));
  bool isNoted = plan.countStagedBytes() && !tiled.crossLimits.empty();
  Known known;
  for (const Limit &limit : llvm::concat<const Limit>(
           ArrayRef(tiled.limits), isInside || isNoted
                                       ? ArrayRef(tiled.crossLimits)
                                       : ArrayRef<Limit>()))
    known[limit.comparison] = Bool(limit.holds).emit(b);
  // On an edge, the columns that count for each line, from the thread's first.
  SmallVector<KeyRange, 2> ranges;
  for (size_t line = 0; !isInside && line < perLine.size(); ++line) {
    Evaluator row =
        evaluateAt(context, locate(step.position, line),
                   [&](Value value) { return perLine[line].lookup(value); });
    KeyRange range = KeyRange::find(b, tiled.limits, row, plan.columns);
    if (plan.isOnGrid)
      range.end = Int::select(
          share.firstLine + fragment.queries[line] < plan.lines, range.end, 0);
    Int first = step.firstColumn + fragment.keys.first;
    ranges.push_back({range.begin - first, range.end - first});
  }
  if (isShort)
    known[NeedsMaskOp(segments)] = Bool(false).emit(b);
  llvm::MapVector<Value, Grid> patches;
  for (size_t column = 0; column < fragment.keys.size(); ++column) {
    for (Value input : plan.listStaged(tiled.columnDim))
      known[input] =
          readStaged(plan.locateStaged(input), input.getType(), column);
    for (const Tiled::Matrix &patch :
         ArrayRef(plan.matrices).drop_front(tiled.listMatrices().size()))
      if (column % 4 == 0 && !isShort)
        patches[RowsOp(tiled.op).getBody()->getArgument(patch.input)] =
            readPatch(context, share.getTile(patch, stage), fragment,
                      static_cast<int64_t>(column / 4),
                      /*isTransposed=*/patch.dim == tiled.columnDim);
    for (auto [line, own] : llvm::enumerate(perLine)) {
      for (auto [dot, grid] : llvm::zip(tiled.dots, scores))
        known[dot.result] = grid[line][column];
      for (auto [number, input] :
           llvm::enumerate(isShort ? ArrayRef<BlockArgument>() : inputs))
        known[input] = loaded[number * perLine.size() + line][column];
      for (auto &[input, grid] : patches)
        known[input] = grid[line][column % 4];
      Position position = locate(step.position, line);
      position[tiled.columnDim] = getColumn(column);
      // What is read though the mask is not is read where it is needed.
      if (isShort && !isInside)
        position[tiled.columnDim] =
            max(min(getColumn(column), plan.columns - 1), 0);
      Evaluator element =
          evaluateAt(context, position, [&, &own = own](Value value) {
            return known.lookup_or(value, own.lookup(value));
          });
      if (const std::optional<Fold> &fold = plan.fold)
        element.bind(fold->exponential,
                     fold->emit(b, element.get(fold->score),
                                readStaged(plan.locateNotes().offsets,
                                           tiled.type, column)));
      Bool exists = isInside || !isNoted ? true : crosses(line, column);
      if (int64_t offset = fragment.keys.offsets[column];
          !isInside && (!isNoted || !tiled.limits.empty()))
        exists = exists & (ranges[line].begin <= offset) &
                 (offset < ranges[line].end);
      for (auto [sum, grid] : llvm::zip(tiled.sums, weights)) {
        Value weight = element.get(sum.weight);
        grid[line].push_back(exists.isTrue()
                                 ? weight
                                 : context.f.select(exists.emit(b), weight,
                                                    context.f.like(weight, 0)));
      }
    }
  }
  return weights;
}

Values Weights::emit(ArrayRef<Grid> dots,
                     function_ref<Values(ArrayRef<Grid>)> use) {
  SmallVector<Grid> scores(dots);
  if (plan.fold)
    scores[plan.fold->dot] = subtractFarPivots(dots[plan.fold->dot]);
  auto emitBoth = [&](bool isShort) {
    if (segments && !isShort)
      loadAll();
    return emitEither(
        context.b, look.isOnEdge,
        [&] { return use(weigh(scores, /*isInside=*/false, isShort)); },
        [&] { return use(weigh(scores, /*isInside=*/true, isShort)); });
  };
  return emitEither(
      context.b, !look.needsMask, [&] { return emitBoth(true); },
      [&] { return emitBoth(false); });
}
