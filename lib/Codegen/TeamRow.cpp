#include "TeamRow.h"

#include "Keys.h"

using namespace mlir;
using namespace mlir::softmax;

Int Team::scan(const Int &first, const Int &end, const Int &units,
               Weigh weigh) {
  auto step = [&](const Int &column, ValueRange state) {
    Int left(b, state[0]);
    auto take = [&] {
      Int next = left - weigh(column);
      return Values{next.emit(b), Int::select(0 < next, -1, column).emit(b)};
    };
    return emitIfElse(b, 0 < left, take, state);
  };
  Values start{units.emit(b), Int(-1).emit(b)};
  return {b, emitFor(b, first, end, 1, start, step).back(), -1,
          kMaxSelectedWidth};
}

TeamRow::TeamRow(ImplicitLocOpBuilder &b, RowsOp op, const Domain &domain,
                 const Int &row, Team &team)
    : b(b), op(op), domain(domain), team(team), variation(op),
      values(makeEvaluator(none, 0, nullptr)), origin(domain.sizes.size()) {
  domain.delinearize(row, domain.rowDims, origin);
  first = loadAll(team.listFirst());
}

Position TeamRow::locate(const Int &column, const Int &place) const {
  Position position = origin;
  for (int64_t dim : RowsOp(op).getSide())
    position[dim] = place;
  domain.delinearize(column, domain.reducedDims, position);
  return position;
}

TeamRow::Loaded TeamRow::fill(const Piece &piece,
                              function_ref<Value(unsigned)> getInput) {
  Loaded loaded{piece};
  for (BlockArgument input : op.getBody()->getArguments())
    loaded.inputs.push_back(variation.variesInRow(input)
                                ? getInput(input.getArgNumber())
                                : nullptr);
  return loaded;
}

/// Loads that nothing uses are erased later.
TeamRow::Loaded TeamRow::load(const Piece &piece) {
  return fill(piece, [&](unsigned input) {
    return team.load(input, locate(piece.column), piece.lanes, piece.valid);
  });
}

Values TeamRow::loadAll(ArrayRef<Piece> pieces) {
  Values all;
  for (const Piece &piece : pieces)
    llvm::copy_if(load(piece).inputs, std::back_inserter(all),
                  [](Value input) { return input != nullptr; });
  return all;
}

Values
TeamRow::sweepSteps(ValueRange carried,
                    function_ref<Values(ArrayRef<Loaded>, ValueRange)> body) {
  auto step = [&](ArrayRef<Piece> pieces, ValueRange old) {
    Values next = loadAll(team.listNext(pieces));
    auto ahead = old.begin();
    SmallVector<Loaded> loaded;
    for (const Piece &piece : pieces)
      loaded.push_back(first.empty() ? load(piece) : fill(piece, [&](unsigned) {
        return *ahead++;
      }));
    next.append(body(loaded, old.drop_front(first.size())));
    return next;
  };
  Values start = first;
  llvm::append_range(start, carried);
  return Values(llvm::drop_begin(team.sweep(start, step), first.size()));
}

Values TeamRow::sweep(ValueRange carried,
                      function_ref<Values(const Loaded &, ValueRange)> body) {
  return sweepSteps(carried, [&](ArrayRef<Loaded> pieces, ValueRange old) {
    Values state = old;
    for (const Loaded &loaded : pieces)
      state = body(loaded, state);
    return state;
  });
}

Evaluator TeamRow::makeEvaluator(const Loaded &loaded, const Int &place,
                                 const Evaluator *parent) {
  Evaluator evaluator(
      b, op, variation, loaded.lanes,
      [this, &loaded, place](Value value, int64_t) {
        return emitLeaf(value, loaded, place);
      },
      parent);
  evaluator.loopAlongSide();
  return evaluator;
}

Evaluator TeamRow::evaluate(const Loaded &loaded, const Int &place) {
  return makeEvaluator(loaded, place, &values);
}

/// One subtraction serves all lanes, which then compare in 32 bits.
Value TeamRow::compareColumns(arith::CmpIOp compare, const Loaded &loaded) {
  auto index = compare.getLhs().getDefiningOp<IndexOp>();
  Value bound = compare.getRhs();
  if (!index || domain.reducedDims.size() != 1 ||
      index.getDim() != domain.reducedDims.front() ||
      compare.getPredicate() > arith::CmpIPredicate::sge ||
      variation.variesInRow(bound) || variation.variesOnSide(bound))
    return nullptr;
  Int limit =
      min(max(Int(b, evaluate(none).get(bound)), -1), kMaxSelectedWidth);
  Value right = (limit - loaded.column).emit(b, b.getI32Type());
  Values lanes;
  for (int64_t lane = 0; lane < loaded.lanes; ++lane)
    lanes.push_back(arith::CmpIOp::create(
        b, compare.getPredicate(), Int(lane).emit(b, b.getI32Type()), right));
  return joinLanes(b, lanes);
}

Value TeamRow::emitLeaf(Value value, const Loaded &loaded, const Int &place) {
  if (auto input = dyn_cast<BlockArgument>(value))
    return variation.variesInRow(input)
               ? loaded.inputs[input.getArgNumber()]
               : team.load(input.getArgNumber(), locate(0, place), 1, true);
  if (auto found = ranked.find(value); found != ranked.end())
    return found->second(place);
  Type index = b.getIndexType();
  if (auto size = value.getDefiningOp<SizeOp>())
    return domain.sizes[size.getDim()].emit(b, index);
  if (auto own = value.getDefiningOp<IndexOp>()) {
    Values lanes;
    for (int64_t lane = 0; lane < loaded.lanes; ++lane)
      lanes.push_back(
          locate(loaded.column + lane, place)[own.getDim()].emit(b, index));
    return joinLanes(b, lanes);
  }
  if (auto compare = value.getDefiningOp<arith::CmpIOp>())
    return compareColumns(compare, loaded);
  auto sum = value.getDefiningOp<SideSumOp>();
  if (!sum)
    return nullptr;
  FloatBuilder f(b);
  Value zero = f.constant(withLanes(sum.getType(), loaded.lanes), 0);
  auto add = [&](const Int &each, ValueRange state) {
    auto [total, excess] = addCompensated(
        f, state[0], state[1], evaluate(loaded, each).get(sum.getValue()));
    return Values{total, excess};
  };
  return emitFor(b, 0, op.getSideSize(), 1, Values{zero, zero}, add).front();
}
