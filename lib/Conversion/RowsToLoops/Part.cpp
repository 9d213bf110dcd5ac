#include "Part.h"

#include "softmax/Analysis/Shift.h"
#include "softmax/Support/Storage.h"

using namespace mlir;
using namespace mlir::softmax;

/// Adjacent vectors go to different accumulators, which hides the latency of
/// each. It also limits a plain sum to 32 terms, and so its error to 2e-6.
constexpr size_t kSumChains = 2, kMaxChains = 4;

Part::Part(const RowGroup &group, const Int &begin, const Int &columns)
    : group(group), nest(group.nest), b(nest.b), f(b), cpu(b), begin(begin),
      end(min(begin + columns, nest.domain.width)) {
  RowsOp op = nest.op;
  for (auto [output, value] : llvm::enumerate(op.getYielded())) {
    unsigned operand = op.getInputs().size() + output;
    if (!op.spansRows(operand))
      continue;
    outputs.push_back(operand);
    written.push_back(value);
  }
  written = nest.findSources(written);
  if (Stretch::takesSeveral(group).isTrue())
    return;
  for (Value value : written)
    if (auto shift = matchShiftedExp(value); shift && shift->isClamped())
      kept.push_back({value, shift->score, shift->rate});
}

Values Part::forEachStretch(ArrayRef<Value> sources, ValueRange carried,
                            function_ref<Values(Stretch &, ValueRange)> body) {
  return emitFor(b, begin, end, Stretch::getMaxColumns(group.across), carried,
                 [&](const Int &first, ValueRange state) {
                   Stretch stretch(group, buffers, first, end);
                   stretch.read(sources);
                   return body(stretch, state);
                 });
}

/// Combines terms lane by lane, and at the end the lanes of each row. The
/// accumulators take turns, which needs no unrolling.
Values Part::accumulate(Stretch &stretch, const Values &identities,
                        size_t chains, Combiner combine,
                        function_ref<Values(const Vector &)> getTerms) {
  size_t count = identities.size();
  if (count == 0)
    return {};
  Values all;
  for (size_t chain = 0; chain < chains; ++chain)
    all.append(identities);
  all = stretch.forEachVector(all, [&](const Vector &vector, ValueRange old) {
    Values next = old.drop_front(count);
    for (auto [total, term] : llvm::zip(old, getTerms(vector)))
      next.push_back(combine(total, term));
    return next;
  });
  for (size_t half = all.size() / 2; half >= count; half /= 2)
    for (size_t each = 0; each < half; ++each)
      all[each] = combine(all[each], all[each + half]);
  return llvm::map_to_vector(ArrayRef(all).take_front(count), [&](Value total) {
    return foldLanes(b, total, group.rowValues.getLanes(), combine);
  });
}

/// Where `vector` leaves its exponentials for `maximum`, or null.
Value Part::findKept(const Sweep::Maximum &maximum, const Vector &vector) {
  auto *found = llvm::find_if(kept, [&](const Kept &each) {
    return each.score == maximum.score && each.rate == maximum.rate;
  });
  if (!maximum.isPivot || found == kept.end())
    return nullptr;
  Type type = maximum.score.getType();
  found->buffer = cpu.allocate(type, kStretchVectors * kLanes);
  return (*found->buffer + vector.number * (kLanes * getStorageBytes(type)))
      .emit(b);
}

void Part::reuseExponentials(const Vector &vector) {
  for (const Kept &each : kept) {
    if (!each.buffer)
      continue;
    Type type = each.exponential.getType();
    Int address =
        *each.buffer + vector.number * (kLanes * getStorageBytes(type));
    auto recompute = [&]() -> Values {
      return {Evaluator(vector.values).get(each.exponential)};
    };
    Value stored = cpu.load(type, address.emit(b), kLanes);
    vector.values.bind(
        each.exponential,
        emitIfElse(b, Stretch::takesSeveral(group), recompute, stored).front());
  }
}

Values Part::rank(const Sweep &sweep, Stretch &stretch, ValueRange keys) {
  int64_t length = group.rowValues.getSideSize();
  Values ranked;
  for (LargestOp op : sweep.rankings) {
    Ranking ranking(b, op, length);
    ranked.append(stretch.forEachVector(
        keys.slice(ranked.size(), length),
        [&](const Vector &vector, ValueRange list) {
          return ranking.admitLanes(list, vector.values, vector.valid,
                                    vector.column);
        }));
  }
  return ranked;
}

/// The maxima and sums of `stretch` alone, and `keys` with its elements added.
Partial Part::reduceStretch(const Sweep &sweep, Stretch &stretch,
                            ValueRange keys) {
  // To this merger each lane is a row, so it leaves the lanes of a term apart.
  Evaluator perLane(b, nest.op, nest.variation, kLanes, nullptr,
                    &group.rowValues);
  Merger lanes(b, sweep, perLane, noGather);
  Partial state = lanes.getIdentity();

  // A lane that repeats an element does no harm to a maximum.
  auto getScores = [&](const Vector &vector) {
    return llvm::map_to_vector(sweep.maxima, [&](const Sweep::Maximum &each) {
      return vector.values.get(each.score);
    });
  };
  auto max = [&](Value x, Value y) -> Value {
    // Ordering the two zeros would double the instructions.
    return arith::MaximumFOp::create(b, x, y, arith::FastMathFlags::nsz);
  };
  state.maxima = accumulate(stretch, state.maxima, kMaxChains, max, getScores);

  Values pivots =
      llvm::map_to_vector(state.maxima, [&](Value m) { return f.pivot(m); });
  auto getTerms = [&](const Vector &vector) {
    stretch.prefetch(vector, outputs);
    SmallVector<Values> exponentials;
    Values terms = lanes.emitSums(RegisterSlice{&vector.values, true}, pivots,
                                  &exponentials);
    for (auto [maximum, exponential] : llvm::zip(sweep.maxima, exponentials))
      if (Value address = findKept(maximum, vector))
        cpu.store(exponential.front(), address);
    auto dropRepeats = [&] {
      return llvm::map_to_vector(terms, [&](Value term) {
        return f.select(vector.valid, term, f.like(term, 0));
      });
    };
    return emitIfElse(b, !vector.whole, dropRepeats, terms);
  };
  auto add = [&](Value x, Value y) { return f.add(x, y); };
  state.sums = accumulate(stretch, state.sums, kSumChains, add, getTerms);
  state.keys = rank(sweep, stretch, keys);
  return state;
}

Partial Part::reduce(const Sweep &sweep, const Merger &merger) {
  Values reduced;
  for (const Sweep::Maximum &maximum : sweep.maxima)
    reduced.push_back(maximum.score);
  for (const Sweep::Sum &sum : sweep.sums)
    if (!sum.position)
      reduced.append({sum.weight, sum.mask});
  for (LargestOp op : sweep.rankings)
    reduced.push_back(op.getValue());
  Partial none = merger.getIdentity();
  if (reduced.empty())
    return none;

  // The loop carries the last stretch's state, and then the recurrence, which a
  // row of one stretch can do without.
  Bool several = Stretch::takesSeveral(group);
  Values carried = none.flatten();
  size_t size = carried.size();
  carried.append(merger.begin());
  carried.pop_back_n(none.keys.size());
  carried = forEachStretch(
      nest.findSources(reduced), carried,
      [&](Stretch &stretch, ValueRange old) {
        Partial own = reduceStretch(
            sweep, stretch, merger.unflatten(old.take_front(size)).keys);
        ValueRange stream = old.drop_front(size);
        Values next = own.flatten();
        next.append(emitIfElse(
            b, several, [&] { return merger.absorb(stream, own); }, stream));
        return next;
      });
  ValueRange last = ValueRange(carried).take_front(size);
  auto finish = [&] {
    Partial whole = merger.finish(ValueRange(carried).drop_front(size));
    whole.keys = merger.unflatten(last).keys;
    return whole.flatten();
  };
  return merger.unflatten(emitIfElse(b, several, finish, last));
}

void Part::store() {
  if (outputs.empty())
    return;
  forEachStretch(written, {}, [&](Stretch &stretch, ValueRange) {
    stretch.write(outputs,
                  [&](const Vector &each) { reuseExponentials(each); });
    return Values();
  });
}
