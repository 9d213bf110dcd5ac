// A task is a group of rows, or a part of one where long rows are few. The
// shape alone decides the parts, so any number of threads gives the same bits.

#include "Task.h"

#include "../Common/Merge.h"
#include "Stretch.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::softmax;

/// Fewer groups than this are split, into at most `kMaxTasks` parts in all.
constexpr int64_t kFewGroups = 16, kMaxTasks = 64;
constexpr int64_t kMinPartElements = 8192;
/// The room for one value of a partial state.
constexpr int64_t kSlotBytes = kLanes * sizeof(double);

/// Adjacent vectors go to different accumulators, which hides the latency of
/// each. It also limits a plain sum to 32 terms, and so its error to 2e-6.
constexpr size_t kSumChains = 2, kMaxChains = 4;

static size_t countValues(const Sweep &sweep) {
  return sweep.maxima.size() + sweep.sums.size();
}

static Value noGather(const Sweep::Sum &) { return nullptr; }

namespace {

/// How rows are split. The parts of a row meet between phases: in each, they
/// post their states of one sweep, and the last phase stores.
struct Split {
  Split(const Nest &nest, bool across, const Bool &condition);

  Int groups, parts = 1, partColumns;
  Bool isSplit = false;
  /// The posted states: by value of each sweep in turn, then by task.
  Int board;
};

class Task {
public:
  Task(const Nest &nest, bool across, const Split &split, const Int &phase,
       const Int &number);

  /// Emits the sweeps from `depth` on, and then the stores.
  void emitFrom(unsigned depth);

private:
  Values forEachStretch(ArrayRef<Value> needed, ValueRange carried,
                        function_ref<Values(Stretch &, ValueRange)> body);
  Values accumulate(Stretch &stretch, const Values &identities, size_t chains,
                    Combiner combine,
                    function_ref<Values(const Stretch::Vector &)> getTerms);
  Values findMaxima(const Sweep &sweep, Stretch &stretch, const Merger &lanes);
  Values findSums(Stretch &stretch, const Merger &lanes, ValueRange pivots);
  Values rank(const Sweep &sweep, Stretch &stretch, ValueRange keys);
  Values reduce(const Sweep &sweep);
  Value getSlot(unsigned depth, size_t value, const Int &task);
  Values collect(unsigned depth, const Merger &merger);
  void store();

  const Nest &nest;
  const Split &split;
  ImplicitLocOpBuilder &b;
  FloatBuilder f;
  Cpu cpu;
  Int phase, number, part;
  Group group;
  Buffers buffers;
};

} // namespace

Split::Split(const Nest &nest, bool across, const Bool &condition)
    : groups(Group::count(nest, across)), partColumns(nest.domain.width) {
  // Merging the lists of a ranking would take more code than all the rest.
  if (llvm::any_of(nest.sweeps, [](auto &s) { return !s.rankings.empty(); }))
    return;
  const Int &width = nest.domain.width;
  Int most = width / (kMinPartElements / (across ? kLanes : 1));
  parts = Int::select(groups < kFewGroups,
                      max(min(most, kMaxTasks / max(groups, 1)), 1), 1);
  isSplit = 1 < parts;
  if (isSplit.isFalse())
    return;
  int64_t unit = Stretch::getMaxColumns(across);
  partColumns = width.ceilDiv(parts * unit) * unit;

  int64_t bytes = 0;
  for (const Sweep &sweep : nest.sweeps)
    bytes += countValues(sweep) * kMaxTasks * kSlotBytes;
  if (bytes == 0)
    return;
  ImplicitLocOpBuilder &b = nest.b;
  Value size =
      Int::select(condition & isSplit, bytes, 0).emit(b, b.getIndexType());
  auto type = MemRefType::get({ShapedType::kDynamic}, b.getI8Type());
  board = Layout(b, memref::AllocOp::create(b, type, size)).address;
}

Task::Task(const Nest &nest, bool across, const Split &split, const Int &phase,
           const Int &number)
    : nest(nest), split(split), b(nest.b), f(b), cpu(b), phase(phase),
      number(number), part(number % split.parts),
      group(nest, across, number / split.parts) {}

/// The stretches of this task's part, with the inputs that `needed` takes.
Values Task::forEachStretch(ArrayRef<Value> needed, ValueRange carried,
                            function_ref<Values(Stretch &, ValueRange)> body) {
  Int begin = part * split.partColumns;
  Int end = min(begin + split.partColumns, nest.domain.width);
  return emitFor(b, begin, end, Stretch::getMaxColumns(group.across), carried,
                 [&](const Int &first, ValueRange state) {
                   Stretch stretch(group, buffers, first, end);
                   stretch.read(nest.findInputs(needed));
                   return body(stretch, state);
                 });
}

/// Combines terms lane by lane, and at the end the lanes of each row. The
/// accumulators take turns, which needs no unrolling.
Values
Task::accumulate(Stretch &stretch, const Values &identities, size_t chains,
                 Combiner combine,
                 function_ref<Values(const Stretch::Vector &)> getTerms) {
  size_t count = identities.size();
  if (count == 0)
    return {};
  Values all;
  for (size_t chain = 0; chain < chains; ++chain)
    all.append(identities);
  all = stretch.forEachVector(
      all, [&](const Stretch::Vector &vector, ValueRange carried) {
        Values next = carried.drop_front(count);
        for (auto [total, term] : llvm::zip(carried, getTerms(vector)))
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

/// A lane that repeats an element does no harm here.
Values Task::findMaxima(const Sweep &sweep, Stretch &stretch,
                        const Merger &lanes) {
  auto max = [&](Value x, Value y) -> Value {
    // Ordering the two zeros would double the instructions.
    return arith::MaximumFOp::create(b, x, y, arith::FastMathFlags::nsz);
  };
  auto getScores = [&](const Stretch::Vector &vector) {
    return llvm::map_to_vector(sweep.maxima, [&](const Sweep::Maximum &each) {
      return vector.values.get(each.score);
    });
  };
  return accumulate(stretch, lanes.getIdentity().maxima, kMaxChains, max,
                    getScores);
}

Values Task::findSums(Stretch &stretch, const Merger &lanes,
                      ValueRange pivots) {
  auto getTerms = [&](const Stretch::Vector &vector) {
    stretch.prefetch(vector);
    Values terms = lanes.emitSums(Tile{&vector.values, true}, pivots, nullptr);
    if (!vector.whole.isTrue())
      for (Value &term : terms)
        term = f.select(vector.valid, term, f.like(term, 0));
    return terms;
  };
  return accumulate(
      stretch, lanes.getIdentity().sums, kSumChains,
      [&](Value x, Value y) { return f.add(x, y); }, getTerms);
}

Values Task::rank(const Sweep &sweep, Stretch &stretch, ValueRange keys) {
  int64_t length = group.rowValues.getSideSize();
  Values ranked;
  for (LargestOp op : sweep.rankings) {
    ranked.append(stretch.forEachVector(
        keys.slice(ranked.size(), length),
        [&](const Stretch::Vector &vector, ValueRange list) {
          return Ranking(b, op, length)
              .admitLanes(list, vector.values, vector.valid, vector.column);
        }));
  }
  return ranked;
}

/// The state of this task's part: the online recurrence, a stretch at a time.
Values Task::reduce(const Sweep &sweep) {
  Merger merger(b, sweep, group.rowValues, [&](const Sweep::Sum &sum) {
    Value found = group.gather(sum);
    return split.isSplit.isFalse()
               ? found
               : f.select(part.equals(0).emit(b), found, f.like(found, 0));
  });
  Values needed;
  for (const Sweep::Maximum &maximum : sweep.maxima)
    needed.push_back(maximum.score);
  for (const Sweep::Sum &sum : sweep.sums)
    if (!sum.position)
      needed.append({sum.weight, sum.mask});
  for (LargestOp op : sweep.rankings)
    needed.push_back(op.getValue());
  if (needed.empty())
    return merger.finish(merger.begin()).flatten();

  // To this one each lane is a row, so it leaves the lanes of a term apart.
  Evaluator perLane(b, nest.op, nest.variation, kLanes, nullptr,
                    &group.rowValues);
  Merger lanes(b, sweep, perLane, noGather);
  Values last = forEachStretch(
      needed, merger.begin(), [&](Stretch &stretch, ValueRange carried) {
        Values next = merger.advance(carried, findMaxima(sweep, stretch, lanes),
                                     [&](ValueRange pivots) {
                                       return findSums(stretch, lanes, pivots);
                                     });
        next.append(rank(sweep, stretch, carried.drop_front(next.size())));
        return next;
      });
  return merger.finish(last).flatten();
}

Value Task::getSlot(unsigned depth, size_t value, const Int &task) {
  for (const Sweep &earlier : ArrayRef(nest.sweeps).take_front(depth))
    value += countValues(earlier);
  return (split.board + (task + value * kMaxTasks) * kSlotBytes).emit(b);
}

/// The state of the whole row, from those that its parts have posted.
Values Task::collect(unsigned depth, const Merger &merger) {
  Int first = number - part;
  Values last =
      emitFor(b, 0, split.parts, 1, merger.begin(),
              [&](const Int &each, ValueRange carried) {
                Values posted = merger.getIdentity().flatten();
                for (auto [index, value] : llvm::enumerate(posted))
                  value = cpu.load(getElementTypeOrSelf(value),
                                   getSlot(depth, index, first + each),
                                   group.rowValues.getLanes());
                return merger.absorb(carried, merger.unflatten(posted));
              });
  return merger.finish(last).flatten();
}

void Task::store() {
  RowsOp op = nest.op;
  Values yielded;
  SmallVector<unsigned> outputs;
  for (auto [output, value] : llvm::enumerate(op.getYielded())) {
    unsigned operand = op.getInputs().size() + output;
    if (!op.spansRows(operand))
      continue;
    yielded.push_back(value);
    outputs.push_back(operand);
  }
  if (!outputs.empty())
    forEachStretch(yielded, {}, [&](Stretch &stretch, ValueRange) {
      return stretch.write(outputs), Values();
    });
  emitIf(b, part.equals(0), [&] { group.storeRowResults(); });
}

void Task::emitFrom(unsigned depth) {
  group.rowValues.emitRowValues(depth);
  if (depth == nest.sweeps.size())
    return store();
  const Sweep &sweep = nest.sweeps[depth];
  Merger merger(b, sweep, group.rowValues, noGather);
  Bool alone = !split.isSplit, isDue = phase.equals(depth);
  Values state = emitIfElse(
      b, alone | isDue, [&] { return reduce(sweep); },
      merger.getIdentity().flatten());
  emitIf(b, split.isSplit & isDue, [&] {
    for (auto [index, value] : llvm::enumerate(state))
      cpu.store(value, getSlot(depth, index, number));
  });
  emitIf(b, alone | (depth < phase), [&] {
    merger.bind(merger.unflatten(emitIfElse(
        b, split.isSplit, [&] { return collect(depth, merger); }, state)));
    emitFrom(depth + 1);
  });
}

void softmax::emitTasks(const Nest &nest, bool across, const Bool &condition) {
  if (condition.isFalse() || nest.domain.rows.is(0))
    return;
  ImplicitLocOpBuilder &b = nest.b;
  Split split(nest, across, condition);
  emitIf(b, condition, [&] {
    Int phases = Int::select(split.isSplit, std::ssize(nest.sweeps) + 1, 1);
    Int elements = (nest.domain.width / split.parts) * (across ? kLanes : 1);
    emitFor(b, 0, phases, 1, [&](const Int &phase) {
      Cpu(b).share(split.groups * split.parts, elements, [&](const Int &task) {
        Task(nest, across, split, phase, task).emitFrom(0);
      });
    });
  });
}
