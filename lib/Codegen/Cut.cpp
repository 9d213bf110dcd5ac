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

/// A weight, which is computed only for stretches in which some element counts.
class Weights {
public:
  Weights(TeamRow &row, Value weight);

  /// `body` takes the amounts of a stretch, and for each lane whether it counts.
  /// `only` may be null.
  using Body = function_ref<Values(ValueRange amounts, ArrayRef<Bool> counts)>;
  Values visit(const Loaded &loaded, Value only, ValueRange state, Body body) const;
  /// `total` plus the amounts that count.
  Value add(Value total, ValueRange amounts, ArrayRef<Bool> counts) const;
  /// The column where the running sum reaches its limit.
  Int findColumn(function_ref<Value(const Loaded &)> getOnly,
                 Team::Limit getLimit) const;

  Value getZero() const {
    return Int(0).emit(b, weight ? b.getI64Type() : b.getI32Type());
  }

private:
  TeamRow &row;
  ImplicitLocOpBuilder &b;
  Value weight;
  std::optional<LinearStep> mask;
};

/// The keys from `top` down to `top - span`, in bins of `2^shift`.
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
  /// The span of `bins` from `top`, which ends at the lowest key.
  Value getSpan(Value top, int64_t bins, Value shift);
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
    if ((mask = LinearStep::match(select->getOpOperand(operand))))
      this->weight = mask->use->get();
}

Values Weights::visit(const Loaded &loaded, Value only, ValueRange state,
                      Body body) const {
  SmallVector<Bool> counts(loaded.lanes, true);
  auto require = [&](Value lanes, bool holds) {
    for (auto [count, lane] : llvm::zip(counts, splitLanes(b, lanes)))
      count = count & (holds ? Bool(b, lane) : !Bool(b, lane));
  };
  if (only)
    require(only, true);
  if (mask)
    require(row.evaluate(loaded).get(mask->other), mask->holds);
  Bool any = false;
  for (const Bool &count : counts)
    any = any | count;
  auto take = [&] {
    if (!weight)
      return body(Values(loaded.lanes, Int(1).emit(b, b.getI32Type())), counts);
    return body(splitLanes(b, emitUnits(b, row.evaluate(loaded).get(weight))),
                counts);
  };
  if (!state.empty())
    return emitIfElse(b, loaded.valid & any, take, state);
  emitIf(b, loaded.valid & any, take);
  return {};
}

Value Weights::add(Value total, ValueRange amounts, ArrayRef<Bool> counts) const {
  Tree<Value> sum([&](Value x, Value y) { return arith::AddIOp::create(b, x, y); });
  for (auto [amount, count] : llvm::zip(amounts, counts))
    sum.add(count.isTrue()
                ? amount
                : FloatBuilder(b).select(count.emit(b), amount, getZero()));
  return arith::AddIOp::create(b, total, sum.finish());
}

Int Weights::findColumn(function_ref<Value(const Loaded &)> getOnly,
                        Team::Limit getLimit) const {
  auto addUp = [&](const Loaded &loaded, ValueRange total) {
    return visit(loaded, getOnly ? getOnly(loaded) : nullptr, total,
                 [&](ValueRange amounts, ArrayRef<Bool> counts) {
                   return Values{add(total.front(), amounts, counts)};
                 });
  };
  Int own = asUnits(b, row.sweep(getZero(), addUp).front());
  return row.team.findColumn(own, getLimit, [&](const Int &column) {
    return asUnits(b, addUp(row.load({column}), getZero()).front());
  });
}

Value Search::getSpan(Value top, int64_t bins, Value shift) {
  Value size = arith::ShLIOp::create(b, keys.constant(bins), shift);
  return arith::MinUIOp::create(b, minus(size, keys.constant(1)),
                                minus(top, keys.getLowest()));
}

/// Gives the next range, the units that are left, and whether to go on. In the
/// first round, the last bin has all that lies below the range.
Values Search::emitRound(const Range &range, bool isFirst, Team::Limit getLimit) {
  Team &team = row.team;
  team.clearBins(/*isAgain=*/!isFirst);
  auto count = [&](const Loaded &loaded, ValueRange rest) {
    Value depth = minus(f.broadcast(range.top, loaded.lanes), getKeys(loaded));
    Value isInside = arith::CmpIOp::create(b, ule, depth,
                                           f.broadcast(range.span, loaded.lanes));
    auto add = [&](ValueRange amounts, ArrayRef<Bool> counts) {
      SmallVector<Bool> outside;
      for (auto [own, inside, amount, counted] : llvm::zip(
               splitLanes(b, depth), splitLanes(b, isInside), amounts, counts)) {
        emitIf(b, counted & Bool(b, inside), [&, own = own, amount = amount] {
          team.addToBin(
              Int(b, arith::ShRUIOp::create(b, own, range.shift), 0, kBins - 1),
              amount);
        });
        outside.push_back(counted & !Bool(b, inside));
      }
      return isFirst ? Values{weights.add(rest.front(), amounts, outside)}
                     : Values();
    };
    return weights.visit(loaded, isFirst ? nullptr : isInside, rest, add);
  };
  Values rest = row.sweep(isFirst ? Values{weights.getZero()} : Values(), count);
  auto [bin, units] =
      team.findBin(isFirst ? asUnits(b, rest.front()) : 0, getLimit);

  Value top = minus(range.top,
                    arith::ShLIOp::create(b, bin.emit(b, keys.type), range.shift));
  Bool misses = isFirst ? bin.equals(kBins - 1) : false;
  Int shift(b, range.shift, 0, keys.type.getWidth());
  Int finer = Int::select(misses, keys.type.getWidth() - kBinBits,
                          max(shift - kBinBits, keys.grain));
  Value span = f.select(misses.emit(b), minus(top, keys.getLowest()),
                        getSpan(top, 1, range.shift));
  Bool goesOn = (0 < units) & (misses | (keys.grain < shift));
  return {top, span, finer.emit(b, keys.type), units.emit(b), goesOn.emit(b)};
}

Values Search::emit(Value max, Team::Limit getLimit) {
  constexpr int64_t kBitsPerOctave = 7;
  Value top = keys.encode(max);
  Value shift =
      keys.constant(std::max(keys.grain, keys.fraction - kBitsPerOctave));
  Values first = emitRound({top, getSpan(top, kBins - 1, shift), shift},
                           /*isFirst=*/true, getLimit);
  auto test = [](OpBuilder &inner, Location loc, ValueRange state) {
    scf::ConditionOp::create(inner, loc, state.back(), state);
  };
  auto loop =
      scf::WhileOp::create(b, ValueRange(first).getTypes(), first, test, nullptr);
  {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(loop.getAfterBody());
    ValueRange state = loop.getAfterArguments();
    scf::YieldOp::create(
        b, emitRound({state[0], state[1], state[2]}, /*isFirst=*/false,
                     [&](const Int &) { return asUnits(b, state[3]); }));
  }
  Value key = loop.getResult(0);
  Int position = weights.findColumn(
      [&](const Loaded &loaded) -> Value {
        return arith::CmpIOp::create(b, eq, getKeys(loaded),
                                     f.broadcast(key, loaded.lanes));
      },
      [&](const Int &) { return asUnits(b, loop.getResult(3)); });
  Bool isFound = 0 <= position;
  return {keys.decode(f.select(isFound.emit(b), key, keys.getLowest())),
          Int::select(isFound, position, row.domain.width)
              .emit(b, b.getIndexType())};
}

Values softmax::emitThreshold(TeamRow &row, Value value, Value weight, Value max,
                              const Bool &cuts, Team::Limit getLimit) {
  ImplicitLocOpBuilder &b = row.b;
  Values none{FloatBuilder(b).like(max, -kInfinity),
              row.domain.width.emit(b, b.getIndexType())};
  return emitIfElse(
      b, cuts, [&] { return Search(row, value, weight).emit(max, getLimit); },
      none);
}

Int softmax::emitChoice(TeamRow &row, Value weight, Value bits) {
  return Weights(row, weight).findColumn(nullptr, [&](const Int &total) {
    return emitDrawOf(row.b, bits, total);
  });
}
