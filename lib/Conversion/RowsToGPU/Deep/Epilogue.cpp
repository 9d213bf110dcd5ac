#include "Epilogue.h"

#include "../Tiled/Places.h"
#include "../Tiles/Runs.h"

using namespace mlir;
using namespace mlir::softmax;

/// A gather's element joins the state where it is found.
static Value leaveGather(const Sweep::Sum & /*sum*/) { return nullptr; }

Epilogue::Epilogue(TileContext &context, const DeepLayout &layout,
                   const Job &job, const Fragment &fragment)
    : context(context), b(context.b), layout(layout), job(job),
      fragment(fragment) {
  const Deep &deep = layout.deep;
  const Variation &variation = layout.problem.variation;
  Block *body = RowsOp(deep.op).getBody();
  Values all(body->getArguments());
  for (Operation &op : *body)
    llvm::append_range(all, op.getResults());
  for (size_t number = 0; number < fragment.queries.size(); ++number) {
    Line &line = lines.emplace_back();
    line.number = job.firstLine + fragment.queries[number];
    Int read = min(line.number, layout.lines - 1);
    Evaluator &values =
        line.values.emplace(evaluateAt(context, layout.locate(read, 0)));
    for (Value value : all)
      if (DimSet dims = variation.getDims(value);
          !dims.test(deep.columns.dim) && !dims.test(deep.depthDim) &&
          variation.getDepth(value) == 0)
        line.known[value] = values.get(value);
    if (arith::SelectOp guessed = deep.guessed) {
      Type type = guessed.getType();
      Value truth = context.hardware.load(
          context.hardware.advance(layout.truths, type, read), type,
          layout.isSecondRound);
      Value own = context.f.select(layout.isSecondRound.emit(b), truth,
                                   values.get(guessed.getTrueValue()));
      line.known[guessed] = own;
      values.bind(guessed, own);
    }
    line.merger.emplace(b, deep.sweep, values, leaveGather);
  }
}

Values Epilogue::begin() const {
  Values state;
  for (const Line &line : lines)
    state.append(line.merger->getIdentity().flatten());
  return state;
}

/// Places past the matrix repeat its last.
Evaluator Epilogue::evaluate(const Line &line, const Int &column, Value dot,
                             bool isInside, const Bool &exists) const {
  Evaluator element = evaluateAt(
      context,
      layout.locate(min(line.number, layout.lines - 1),
                    isInside ? column : min(column, layout.columns - 1)),
      [&line](Value value) { return line.known.lookup(value); });
  element.bind(DotOp(layout.deep.dot), dot);
  for (const Sweep::Maximum &maximum : layout.deep.sweep.maxima)
    if (Value score = maximum.getNarrowScore();
        !isInside && isa<BlockArgument>(score)) {
      Value own = element.get(score);
      element.bind(score, context.f.select(exists.emit(b), own,
                                           context.f.like(own, -kInfinity)));
    }
  return element;
}

/// Few tiles hold the position of any line of a warp.
void Epilogue::gather(Partial &state, const Line &line, ValueRange dots,
                      const Places &columns) const {
  for (auto [sum, found] : llvm::zip(layout.deep.sweep.sums, state.sums)) {
    if (!sum.position)
      continue;
    Int position(b, line.known.lookup_or(sum.position, sum.position));
    Int offset = min(max(position, -1), layout.columns) - columns.first;
    Int near = min(max(offset, -1), layout.tiles.keys);
    auto search = [&] {
      Value own = dots.front();
      Bool isOwn = false;
      for (auto [place, dot] : llvm::zip(columns.offsets, dots)) {
        Bool isHere = near.equals(place);
        own = context.f.select(isHere.emit(b), dot, own);
        isOwn = isOwn | isHere;
      }
      Int column = min(max(position, 0), layout.columns - 1);
      return Values{context.f.select(
          isOwn.emit(b),
          evaluate(line, column, own, /*isInside=*/true).get(sum.weight),
          found)};
    };
    Bool isNear = (0 <= offset) & (offset <= columns.offsets.back());
    found = emitIfElse(b, context.instructions.inAnyLane(isNear), search, found)
                .front();
  }
}

Partial Epilogue::takeChunk(const Partial &state, const Line &line,
                            ValueRange dots, const Places &columns,
                            bool isInside) const {
  const Problem &problem = layout.problem;
  RowsOp op = problem.op;
  std::deque<Evaluator> elements;
  SmallVector<RegisterSlice> slices;
  Int left = min(max(layout.columns - columns.first, 0), layout.tiles.keys);
  // Without pins, LLVM would start on all dots before the first store, put all
  // sums off until after the last, and run out of registers.
  Values pinned = context.instructions.pin(dots);
  for (auto [number, dot] : llvm::enumerate(pinned)) {
    Int column = columns[number];
    Bool exists = isInside ? true : columns.offsets[number] < left;
    elements.push_back(evaluate(line, column, dot, isInside, exists));
    slices.push_back({&elements.back(), exists});
  }
  Partial next = line.merger->merge(
      {state, line.merger->reduce(slices, /*peers=*/{}, /*kept=*/nullptr)});
  next = line.merger->unflatten(context.instructions.pin(next.flatten()));

  for (auto [operand, buffer] : llvm::enumerate(problem.buffers)) {
    if (!buffer.isOutput || !buffer.spansRows)
      continue;
    Value yielded = op.getYielded()[operand - op.getInputs().size()];
    bool inPairs = isInside && layout.tiles.aligned && columns.inQuads;
    Runs runs(context, columns,
              llvm::map_to_vector(
                  elements, [&](Evaluator &each) { return each.get(yielded); }),
              inPairs ? 2 : 1);
    runs.widen(getStoreUnit(buffer, layout.tiles.keys), /*endsLine=*/false);
    runs.store(context.getPointer(operand, layout.locate(line.number, 0)),
               layout.tiles.aligned && columns.inQuads
                   ? 1
                   : buffer.strides[layout.deep.columns.dim],
               Int::select(line.number < layout.lines, layout.columns, 0));
  }
  return next;
}

Values Epilogue::take(ValueRange state, const Grid &dots, const Int &tile) {
  const Problem &problem = layout.problem;
  int64_t width = layout.tiles.keys;
  Int first = ((job.firstTile + tile) * width).assume(0, kMaxKeys);
  Places columns = fragment.keys;
  columns.first = columns.first + first;
  SmallVector<Partial> states;
  for (auto [line, own, row] :
       llvm::zip(lines, toGrid(state, lines.size()), dots))
    gather(states.emplace_back(line.merger->unflatten(own)), line, row,
           columns);

  // What is loaded or stored for each column takes registers.
  bool isBare = llvm::count_if(problem.buffers, [&](const Buffer &buffer) {
                  return buffer.span.test(layout.deep.columns.dim);
                }) == 1;
  size_t chunk = isBare ? columns.size() : std::min<size_t>(columns.size(), 16);
  auto takeAll = [&](bool isInside) {
    SmallVector<Partial> next = states;
    for (size_t start = 0; start < columns.size(); start += chunk) {
      size_t count = std::min(chunk, columns.size() - start);
      Places part = columns;
      part.offsets.assign(ArrayRef(columns.offsets).slice(start, count));
      for (auto [own, line, row] : llvm::zip(next, lines, dots))
        own = takeChunk(own, line, ArrayRef(row).slice(start, count), part,
                        isInside);
    }
    return flatten(llvm::map_to_vector(
        next, [](const Partial &own) { return own.flatten(); }));
  };
  return emitEither(
      b, first + width <= layout.columns, [&] { return takeAll(true); },
      [&] { return takeAll(false); });
}

void Epilogue::finish(ValueRange state, const Int &turn) const {
  if (!layout.reduces())
    return;
  for (auto [line, own] : llvm::zip(lines, toGrid(state, lines.size()))) {
    Values whole = line.merger
                       ->merge(line.merger->unflatten(own),
                               context.getLanes(fragment.peers))
                       .flatten();
    emitIf(b,
           fragment.keys.first.equals(0) & (line.number < layout.lines) &
               (0 < job.tiles),
           [&] {
             Value place = layout.locateState(context, line.number,
                                              job.run * layout.turns + turn);
             for (Value value : whole) {
               context.hardware.store(place, value);
               place = context.hardware.advance(place, b.getI8Type(),
                                                layout.slotBytes);
             }
           });
  }
}

void softmax::emitMerge(TileContext &context, const DeepLayout &layout,
                        const Int &line) {
  ImplicitLocOpBuilder &b = context.b;
  FloatBuilder &f = context.f;
  Hardware &hardware = context.hardware;
  const Deep &deep = layout.deep;
  RowsOp op = deep.op;
  Position position = layout.locate(line, 0);
  Evaluator values = evaluateAt(context, position);
  Merger merger(b, deep.sweep, values, leaveGather);
  auto absorb = [&](const Int &number, ValueRange carried) {
    Value place = layout.locateState(context, line, number);
    Values state;
    for (Type type : layout.listState()) {
      state.push_back(hardware.load(place, type));
      place = hardware.advance(place, b.getI8Type(), layout.slotBytes);
    }
    return merger.absorb(carried, merger.unflatten(state));
  };
  Partial whole =
      merger.merge(merger.finish(emitFor(b, context.lane, layout.countStates(),
                                         kWarpSize, merger.begin(), absorb)),
                   context.getLanes(kWarpSize));
  merger.bind(whole);
  for (auto [sum, found] : llvm::zip(deep.sweep.sums, whole.sums))
    for (Value result :
         sum.position ? ArrayRef(sum.results) : ArrayRef<Value>()) {
      Int place(b, values.get(sum.position));
      values.bind(result,
                  f.select(((0 <= place) & (place < layout.columns)).emit(b),
                           found, f.like(found, NAN)));
    }

  emitIf(b, context.lane.equals(0), [&] {
    for (auto [number, yielded] : llvm::enumerate(op.getYielded()))
      if (unsigned operand = op.getInputs().size() + number;
          !op.spansRows(operand))
        hardware.store(context.getPointer(operand, position),
                       values.get(yielded));
    arith::SelectOp guessed = deep.guessed;
    if (!guessed)
      return;
    Bool isRight(b, values.get(guessed.getCondition()));
    if (deep.isIdle)
      isRight = isRight | Bool(b, values.get(deep.isIdle));
    hardware.store(hardware.advance(layout.verdicts, b.getI8Type(), line),
                   (!isRight).emit(b));
    hardware.store(hardware.advance(layout.truths, guessed.getType(), line),
                   values.get(guessed));
  });
}
