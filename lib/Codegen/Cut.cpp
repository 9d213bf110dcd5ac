#include "Cut.h"

#include "Keys.h"
#include "Tree.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "softmax/Dialect/Linearity.h"

using namespace mlir;
using namespace mlir::softmax;
using enum arith::CmpIPredicate;
using Loaded = TeamRow::Loaded;

Bool softmax::emitAny(ImplicitLocOpBuilder &b, Value lanes) {
  Bool any = false;
  for (Value lane : splitLanes(b, lanes))
    any = any | Bool(b, lane);
  return any;
}

namespace {

/// A weight, which is computed only for pieces in which some element counts.
class Weights {
public:
  Weights(TeamRow &row, Value weight);

  /// Emits a test of each lane.
  using Test = function_ref<Value(const Loaded &)>;
  /// `body` takes the amounts of a piece, which are 0 where the weight is
  /// hidden. It is left out where no lane `isNear`, which may be null.
  Values visit(const Loaded &loaded, Test isNear, ValueRange state,
               function_ref<Values(ValueRange amounts)> body) const;
  /// The column where the running sum reaches its limit. Only those elements
  /// count that are near and `counts`, if these are given.
  Int findColumn(Test isNear, Test counts, Team::Limit getLimit) const;

private:
  Value getZero() const {
    return Int(0).emit(b, weight ? b.getI64Type() : b.getI32Type());
  }

  TeamRow &row;
  ImplicitLocOpBuilder &b;
  Value weight;
  std::optional<LinearStep> mask;
};

/// `span` keys from `top` down, in bins of `2^shift`.
struct Range {
  Value top, span, shift;
};

class Search {
public:
  Search(TeamRow &row, Value value, Value weight)
      : row(row), b(row.b), f(b), value(value), keys(b, value),
        weights(row, weight) {}

  Values emit(Value max, Team::Limit getLimit);

private:
  Value getKeys(const Loaded &loaded) {
    return keys.encode(row.evaluate(loaded).get(value));
  }
  Value minus(Value x, Value y) { return arith::SubIOp::create(b, x, y); }
  Value shiftLeft(Value x, Value y) { return arith::ShLIOp::create(b, x, y); }
  void fillBins(const Range &range, bool isFirst);
  Values emitRound(const Range &range, bool isFirst, Team::Limit getLimit);

  TeamRow &row;
  ImplicitLocOpBuilder &b;
  FloatBuilder f;
  Value value;
  Keys keys;
  Weights weights;
};

} // namespace

Weights::Weights(TeamRow &row, Value weight)
    : row(row), b(row.b), weight(weight) {
  auto select = weight ? weight.getDefiningOp<arith::SelectOp>() : nullptr;
  for (unsigned operand = 1; select && !mask && operand < 3; ++operand)
    mask = LinearStep::match(select->getOpOperand(operand));
  if (mask)
    this->weight = mask->use->get();
}

Values Weights::visit(const Loaded &loaded, Test isNear, ValueRange state,
                      function_ref<Values(ValueRange)> body) const {
  FloatBuilder f(b);
  Value isShown = mask ? row.evaluate(loaded).get(mask->other) : nullptr;
  if (mask && !mask->holds)
    isShown = arith::XOrIOp::create(
        b, isShown, f.broadcast(Bool(true).emit(b), loaded.lanes));
  // One test is enough to leave most pieces out.
  Bool isNeeded = isNear ? emitAny(b, isNear(loaded))
                  : mask ? emitAny(b, isShown)
                         : true;
  auto take = [&] {
    if (!weight)
      return body(Values(loaded.lanes, Int(1).emit(b, b.getI32Type())));
    Value own = row.evaluate(loaded).get(weight);
    own = mask ? f.select(isShown, own, f.like(own, 0)) : own;
    return body(splitLanes(b, emitUnits(b, own, weight)));
  };
  if (!state.empty())
    return emitIfElse(b, loaded.valid & isNeeded, take, state);
  emitIf(b, loaded.valid & isNeeded, [&] { take(); });
  return {};
}

Int Weights::findColumn(Test isNear, Test counts, Team::Limit getLimit) const {
  auto addUp = [&](const Loaded &loaded, ValueRange total) {
    return visit(loaded, isNear, total, [&](Values amounts) {
      if (counts)
        for (auto [amount, own] :
             llvm::zip(amounts, splitLanes(b, counts(loaded))))
          amount = FloatBuilder(b).select(own, amount, getZero());
      Tree<Value> sum(
          [&](Value x, Value y) { return arith::AddIOp::create(b, x, y); });
      for (Value amount : amounts)
        sum.add(amount);
      return Values{arith::AddIOp::create(b, total.front(), sum.finish())};
    });
  };
  Int own = asUnits(b, row.sweep(getZero(), addUp).front());
  return row.team.findColumn(own, getLimit, [&](const Int &column) {
    return asUnits(b, addUp(row.load({column}), getZero()).front());
  });
}

void Search::fillBins(const Range &range, bool isFirst) {
  auto getDepth = [&](const Loaded &loaded) {
    return isFirst
               ? keys.getDepth(row.evaluate(loaded).get(value), range.top)
               : minus(f.broadcast(range.top, loaded.lanes), getKeys(loaded));
  };
  auto isInside = [&](const Loaded &loaded) -> Value {
    return arith::CmpIOp::create(b, ult, getDepth(loaded),
                                 f.broadcast(range.span, loaded.lanes));
  };
  row.team.clearBins();
  Int spare = row.team.getSpareBin();
  row.sweep({}, [&](const Loaded &loaded, ValueRange) {
    auto add = [&](ValueRange amounts) {
      SmallVector<Int> bins;
      for (auto [depth, inside] : llvm::zip(splitLanes(b, getDepth(loaded)),
                                            splitLanes(b, isInside(loaded))))
        bins.push_back(Int::select(
            Bool(b, inside),
            Int(b, arith::ShRUIOp::create(b, depth, range.shift), 0, kBins - 1),
            spare));
      row.team.addToBins(bins, amounts);
      return Values();
    };
    return weights.visit(loaded, isFirst ? Weights::Test() : isInside, {}, add);
  });
}

/// Gives the next range, the units that are left, and whether to go on. In the
/// first round, the last bin has all that lies below the range.
Values Search::emitRound(const Range &range, bool isFirst,
                         Team::Limit getLimit) {
  fillBins(range, isFirst);
  auto [bin, units] = row.team.findBin(/*takesSpare=*/isFirst, getLimit);
  Bool misses = isFirst ? bin.equals(kBins - 1) : false;
  Value top = minus(range.top,
                    f.select(misses.emit(b), range.span,
                             shiftLeft(bin.emit(b, keys.type), range.shift)));
  Value rest = minus(top, minus(keys.getLowest(), keys.constant(1)));
  Value span = f.select(misses.emit(b), rest,
                        arith::MinUIOp::create(
                            b, shiftLeft(keys.constant(1), range.shift), rest));
  Int shift(b, range.shift, 0, keys.type.getWidth());
  Int finer = Int::select(misses, keys.type.getWidth() - kBinBits,
                          max(shift - kBinBits, keys.grain));
  Bool goesOn = (0 < units) & (misses | (keys.grain < shift));
  return {top, span, finer.emit(b, keys.type), units.emit(b), goesOn.emit(b)};
}

Values Search::emit(Value max, Team::Limit getLimit) {
  constexpr int64_t kBitsPerOctave = 7;
  int64_t bits = std::max(keys.grain, keys.fraction - kBitsPerOctave);
  Value top = keys.getCeiling(max), shift = keys.constant(bits);
  Value bins = arith::MinUIOp::create(
      b, arith::ShRUIOp::create(b, keys.countShallow(top), shift),
      keys.constant(kBins - 1));
  Values first = emitRound({top, shiftLeft(bins, shift), shift},
                           /*isFirst=*/true, getLimit);
  auto test = [](OpBuilder &inner, Location loc, ValueRange state) {
    scf::ConditionOp::create(inner, loc, state.back(), state);
  };
  auto loop = scf::WhileOp::create(b, ValueRange(first).getTypes(), first, test,
                                   nullptr);
  {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(loop.getAfterBody());
    ValueRange state = loop.getAfterArguments();
    scf::YieldOp::create(
        b, emitRound({state[0], state[1], state[2]}, /*isFirst=*/false,
                     [&](const Int &) { return asUnits(b, state[3]); }));
  }
  Value key = loop.getResult(0);
  Value found = keys.decode(key);
  Int position = weights.findColumn(
      [&](const Loaded &loaded) -> Value {
        return arith::CmpFOp::create(b, arith::CmpFPredicate::UEQ,
                                     row.evaluate(loaded).get(value),
                                     f.broadcast(found, loaded.lanes));
      },
      [&](const Loaded &loaded) -> Value {
        return arith::CmpIOp::create(b, eq, getKeys(loaded),
                                     f.broadcast(key, loaded.lanes));
      },
      [&](const Int &) { return asUnits(b, loop.getResult(3)); });
  Bool isFound = 0 <= position;
  return {f.select(isFound.emit(b), found, f.like(found, -kInfinity)),
          Int::select(isFound, position, row.domain.width)
              .emit(b, b.getIndexType())};
}

Values softmax::emitThreshold(TeamRow &row, Value value, Value weight,
                              Value max, const Bool &cuts,
                              Team::Limit getLimit) {
  ImplicitLocOpBuilder &b = row.b;
  Values none{FloatBuilder(b).like(max, -kInfinity),
              row.domain.width.emit(b, b.getIndexType())};
  return emitIfElse(
      b, cuts, [&] { return Search(row, value, weight).emit(max, getLimit); },
      none);
}

Int softmax::emitChoice(TeamRow &row, Value weight, Value bits) {
  return Weights(row, weight)
      .findColumn(nullptr, nullptr, [&](const Int &total) {
        return emitDrawOf(row.b, bits, total);
      });
}
