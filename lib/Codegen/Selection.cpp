#include "Selection.h"

#include "Cut.h"
#include "IndexChecks.h"
#include "Keys.h"

#include <deque>

using namespace mlir;
using namespace mlir::softmax;
using enum arith::CmpIPredicate;
using Loaded = TeamRow::Loaded;

namespace {

/// An entry of a ranking is a key, and below it a position that counts down.
struct Entries {
  Entries(ImplicitLocOpBuilder &b, Value source)
      : b(b), keys(b, source),
        type(b.getIntegerType(2 * keys.type.getWidth())) {}

  Value constant(int64_t number) const {
    return arith::ExtSIOp::create(b, type, keys.constant(number));
  }
  Value join(Value key, const Int &column) const {
    Value high = arith::ShLIOp::create(b, arith::ExtSIOp::create(b, type, key),
                                       constant(keys.type.getWidth()));
    Value low = (kLast - column).assume(0, kLast).emit(b, b.getI32Type());
    return arith::OrIOp::create(b, high, arith::ExtUIOp::create(b, type, low));
  }
  Value getValue(Value entry) const {
    Value high =
        arith::ShRUIOp::create(b, entry, constant(keys.type.getWidth()));
    return keys.decode(arith::TruncIOp::create(b, keys.type, high));
  }
  Int getColumn(Value entry) const {
    return kLast -
           Int(b, arith::TruncIOp::create(b, b.getI32Type(), entry), 0, kLast);
  }

  static constexpr int64_t kLast = INT32_MAX;
  ImplicitLocOpBuilder &b;
  Keys keys;
  IntegerType type;
};

class Selector {
public:
  Selector(ImplicitLocOpBuilder &b, RowsOp op, const Domain &domain,
           const Int &number, Team &team)
      : b(b), f(b), op(op), team(team), row(b, op, domain, number, team),
        values(row.values) {}

  void emit();

private:
  void reduce(Sweep sweep);
  void gather(const Sweep::Sum &sum);
  void cut(ThresholdOp threshold);
  void sort(Value list, Type type, int64_t length);
  void rank(LargestOp largest);
  void store(const Loaded &loaded, const Int &place, const DimSet &span);
  void finish();

  ImplicitLocOpBuilder &b;
  FloatBuilder f;
  RowsOp op;
  Team &team;
  TeamRow row;
  Evaluator &values;
  /// By the value that they are the maximum of.
  DenseMap<Value, Value> maxima;
};

} // namespace

/// Also finds the maxima that the sweep's searches start from.
void Selector::reduce(Sweep sweep) {
  auto need = [&](Value score) {
    if (!maxima.contains(score) &&
        llvm::none_of(sweep.maxima, [&](const Sweep::Maximum &maximum) {
          return maximum.score == score;
        }))
      sweep.maxima.push_back({score});
  };
  for (LargestOp largest : std::exchange(sweep.rankings, {}))
    need(largest.getValue());
  for (ThresholdOp threshold : sweep.thresholds)
    need(threshold.getValue());
  if (sweep.maxima.empty() && sweep.surveys.empty() &&
      llvm::all_of(sweep.sums, [](const Sweep::Sum &sum) {
        return sum.position != nullptr;
      }))
    return;

  Merger merger(b, sweep, values, [](const Sweep::Sum &) { return Value(); });
  auto step = [&](ArrayRef<Loaded> pieces, ValueRange carried) {
    std::deque<Evaluator> evaluators;
    SmallVector<RegisterSlice> slices;
    for (const Loaded &piece : pieces)
      slices.push_back({&evaluators.emplace_back(row.evaluate(piece)),
                        piece.valid, [&piece] { return piece.column; }});
    return merger.step(carried, slices);
  };
  Partial whole =
      team.merge(merger, merger.finish(row.sweepSteps(merger.begin(), step)));
  merger.bind(whole);
  for (auto [maximum, max] : llvm::zip(sweep.maxima, whole.maxima))
    maxima[maximum.score] = max;
}

void Selector::gather(const Sweep::Sum &sum) {
  Int column(b, values.get(sum.position));
  Bool isInside = row.domain.hasColumn(column);
  Loaded loaded =
      row.load({Int::select(isInside, column, 0).assume(0, kMaxSelectedWidth),
                1, isInside});
  Value found = row.evaluate(loaded).get(sum.weight);
  found = f.select(isInside.emit(b), found, f.like(found, NAN));
  for (Value result : sum.results)
    values.bind(result, found);
}

void Selector::cut(ThresholdOp threshold) {
  Value share =
      threshold.getShare() ? values.get(threshold.getShare()) : nullptr;
  Int count = share ? 1 : max(Int(b, values.get(threshold.getCount())), 1);
  Bool cuts = share ? Bool(b, f.compare(arith::CmpFPredicate::OLT, share, 1))
                    : count < row.domain.width;
  Values found = emitThreshold(
      row, threshold.getValue(), threshold.getWeight(),
      maxima.at(threshold.getValue()), cuts, [&](const Int &total) {
        return share ? emitShareOf(b, share, total) : count;
      });
  for (auto [result, value] : llvm::zip(threshold.getResults(), found))
    values.bind(result, value);
}

/// Batcher's network, into falling order. `length` is a power of two.
void Selector::sort(Value list, Type type, int64_t length) {
  Type word = b.getI32Type();
  auto power = [&](const Int &exponent) {
    return Int(
        b,
        arith::ShLIOp::create(b, Int(1).emit(b, word), exponent.emit(b, word)),
        1, length);
  };
  auto mask = [&](const Int &x, const Int &y) {
    return Int(b, arith::AndIOp::create(b, x.emit(b, word), y.emit(b, word)), 0,
               length);
  };
  emitFor(b, 1, llvm::Log2_64(length) + 1, 1, [&](const Int &stage) {
    emitFor(b, 0, stage, 1, [&](const Int &step) {
      Int distance = power(stage - 1 - step);
      Int next = Int::select(distance.equals(1), power(stage), distance);
      auto order = [&](const Int &pair) {
        Int first = 2 * pair - mask(pair, distance - 1),
            second = first + distance;
        Value x = team.read(list, type, first),
              y = team.read(list, type, second);
        Value swaps =
            arith::XOrIOp::create(b, arith::CmpIOp::create(b, sgt, x, y),
                                  mask(first, power(stage)).equals(0).emit(b));
        team.write(list, first, f.select(swaps, y, x));
        team.write(list, second, f.select(swaps, x, y));
      };
      team.shareInBlock(length / 2, order,
                        (next <= Team::kNeighbours) & (next < length));
    });
  });
}

/// A threshold leaves exactly as many elements as there are places.
void Selector::rank(LargestOp largest) {
  Value source = largest.getValue();
  int64_t count = op.getSideSize();
  auto length = static_cast<int64_t>(llvm::PowerOf2Ceil(count));
  Values cut = emitThreshold(row, source, /*weight=*/nullptr, maxima.at(source),
                             true, [&](const Int &) { return Int(count); });
  Entries entries(b, source);
  Value last = entries.join(entries.keys.encode(cut[0]),
                            Int(b, cut[1], 0, kMaxSelectedWidth));
  auto fill = [&](Team::Append append) {
    row.sweep({}, [&](const Loaded &loaded, ValueRange) {
      Value own = row.evaluate(loaded).get(source);
      Value isNear = arith::CmpFOp::create(b, arith::CmpFPredicate::UGE, own,
                                           f.broadcast(cut[0], loaded.lanes));
      emitIf(b, loaded.valid & emitAny(b, isNear), [&] {
        int64_t lane = 0;
        for (Value key : splitLanes(b, entries.keys.encode(own))) {
          Value entry = entries.join(key, loaded.column + lane++);
          emitIf(b, Bool(b, arith::CmpIOp::create(b, sge, entry, last)),
                 [&] { append(entry); });
        }
      });
      return Values();
    });
  };
  Value list = team.collect(entries.type, count, length, fill);
  team.shareInBlock(
      length - count,
      [&](const Int &place) {
        team.write(list, place + count,
                   entries.join(entries.keys.getLowest(), Entries::kLast));
      },
      /*isLocal=*/false);
  sort(list, entries.type, length);
  row.ranked[largest.getResult()] = [=, this](const Int &place) {
    return entries.getValue(team.read(list, entries.type, place));
  };
  row.ranked[largest.getPosition()] = [=, this](const Int &place) {
    return entries.getColumn(team.read(list, entries.type, place))
        .emit(b, b.getIndexType());
  };
}

/// Writes the outputs that span `span`.
void Selector::store(const Loaded &loaded, const Int &place,
                     const DimSet &span) {
  Evaluator own = row.evaluate(loaded, place);
  SmallVector<std::pair<unsigned, Value>> found;
  for (auto [output, value] : llvm::enumerate(op.getYielded()))
    if (unsigned operand = op.getInputs().size() + output;
        op.getSpan(operand) == span)
      found.emplace_back(operand, own.get(value));
  for (auto [operand, value] : found)
    team.store(operand, row.locate(loaded.column, place), value, loaded.valid);
}

void Selector::finish() {
  team.finishReading();
  team.share(op.getSideSize(), [&](const Int &place) {
    Evaluator own = row.evaluate(row.none, place);
    for (CheckIndexOp check : op.getOps<CheckIndexOp>())
      emitIndexFailure(b, check.getMessage(), emitIndexTest(b, check, own, 0));
    if (!op.getSide().empty())
      store(row.none, place, ~op.getReducedDims());
    emitIf(b, place.equals(0), [&] { store(row.none, 0, op.getRowDims()); });
  });
  if (writesRows(op) && !op.getAxes().empty())
    row.sweep({}, [&](const Loaded &loaded, ValueRange) {
      store(loaded, 0, ~op.getSideDims());
      return Values();
    });
}

void Selector::emit() {
  unsigned depth = 0;
  values.emitRowValues(depth);
  for (const Sweep &sweep : planSweeps(op, row.variation)) {
    reduce(sweep);
    for (const Sweep::Sum &sum : sweep.sums)
      if (sum.position)
        gather(sum);
    for (ThresholdOp threshold : sweep.thresholds)
      cut(threshold);
    for (LargestOp largest : sweep.rankings)
      rank(largest);
    for (ChoiceOp choice : sweep.choices)
      values.bind(choice, emitChoice(row, choice.getWeight(),
                                     values.get(choice.getBits()))
                              .emit(b, b.getIndexType()));
    values.emitRowValues(++depth);
  }
  finish();
}

void softmax::emitSelection(ImplicitLocOpBuilder &b, RowsOp op,
                            const Domain &domain, const Int &row, Team &team) {
  Selector(b, op, domain, row, team).emit();
}
