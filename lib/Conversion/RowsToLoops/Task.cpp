// A task is a group of rows, or a part of one where long rows are few. The
// shape alone decides the parts, so any number of threads gives the same bits.

#include "Task.h"

#include "../../Codegen/IndexChecks.h"
#include "Part.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "softmax/Dialect/Schedule.h"

using namespace mlir;
using namespace mlir::softmax;

/// Fewer groups than this are split, into at most `kMaxTasks` parts in all.
constexpr int64_t kFewGroups = 16, kMaxTasks = 64;
constexpr int64_t kMinPartElements = 8192;

static size_t countValues(const Sweep &sweep) {
  return sweep.maxima.size() + sweep.sums.size();
}

namespace {

/// How rows are split. The parts of a row meet between phases: in each, they
/// post their states of one sweep, and the last phase stores.
struct Split {
  Split(const Nest &nest, bool across);

  Int groups, parts = 1, partColumns;
  Bool isSplit = false;
  /// The posted states: by value of each sweep in turn, then by task.
  Int board;
  int64_t slotBytes = 0;
};

class Task {
public:
  Task(const Nest &nest, bool across, const Split &split, const Int &phase,
       const Int &number);

  /// Emits the sweeps from `depth` on, and then the stores.
  void emitFrom(unsigned depth);

private:
  Value getSlot(unsigned depth, size_t value, const Int &task);
  void gather(const Sweep &sweep, Partial &state);
  Values collect(unsigned depth, const Merger &merger);

  const Nest &nest;
  const Split &split;
  ImplicitLocOpBuilder &b;
  Cpu cpu;
  /// `place` numbers the parts of one group.
  Int phase, number, place;
  RowGroup group;
  Part part;
};

} // namespace

Split::Split(const Nest &nest, bool across)
    : groups(RowGroup::count(nest, across)), partColumns(nest.domain.width) {
  // Merging the lists of a ranking would take more code than all the rest.
  if (llvm::any_of(nest.sweeps, [](auto &s) { return !s.rankings.empty(); }))
    return;
  const Int &width = nest.domain.width;
  int64_t groupRows = across ? kLanes : 1;
  Int most = width / (kMinPartElements / groupRows);
  parts = Int::select(groups < kFewGroups,
                      max(min(most, kMaxTasks / max(groups, 1)), 1), 1);
  isSplit = 1 < parts;
  if (isSplit.isFalse())
    return;
  int64_t unit = Stretch::getMaxColumns(across);
  partColumns = width.ceilDiv(parts * unit) * unit;

  slotBytes = groupRows * RowProfile(nest.op).accumulatorBytes;
  int64_t bytes = 0;
  for (const Sweep &sweep : nest.sweeps)
    bytes += countValues(sweep) * kMaxTasks * slotBytes;
  if (bytes == 0)
    return;
  ImplicitLocOpBuilder &b = nest.b;
  // The workspace is asked for by sizes alone, but strides shape the groups.
  Bool maySplit = 1 < most;
  maySplit = maySplit & (nest.domain.rows < kFewGroups * groupRows);
  Value size = Int::select(maySplit, bytes, 0).emit(b, b.getIndexType());
  auto type = MemRefType::get({ShapedType::kDynamic}, b.getI8Type());
  board = ByteLayout(b, memref::AllocOp::create(b, type, size)).address;
}

Task::Task(const Nest &nest, bool across, const Split &split, const Int &phase,
           const Int &number)
    : nest(nest), split(split), b(nest.b), cpu(b), phase(phase), number(number),
      place(number % split.parts), group(nest, across, number / split.parts),
      part(group, place * split.partColumns, split.partColumns) {}

/// The first part reads the element, which then travels as a sum does. In a
/// later phase, another part may have overwritten it.
void Task::gather(const Sweep &sweep, Partial &state) {
  for (auto [sum, value] : llvm::zip(sweep.sums, state.sums)) {
    if (!sum.position)
      continue;
    auto read = [&]() -> Values { return {group.gather(sum)}; };
    value = emitIfElse(b, place.equals(0), read, value).front();
  }
}

Value Task::getSlot(unsigned depth, size_t value, const Int &task) {
  for (const Sweep &earlier : ArrayRef(nest.sweeps).take_front(depth))
    value += countValues(earlier);
  Int slot = task + static_cast<int64_t>(value) * kMaxTasks;
  return (split.board + slot * split.slotBytes).emit(b);
}

/// The state of the whole row, from those that its parts have posted.
Values Task::collect(unsigned depth, const Merger &merger) {
  Int first = number - place;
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

void Task::emitFrom(unsigned depth) {
  group.rowValues.emitRowValues(depth);
  if (depth == nest.sweeps.size()) {
    part.store();
    return emitIf(b, place.equals(0), [&] {
      group.storeRowResults();
      emitIndexChecks(b, nest.op, group.rowValues);
    });
  }
  const Sweep &sweep = nest.sweeps[depth];
  Merger merger(b, sweep, group.rowValues, noGather);
  auto reduce = [&] {
    Partial own = part.reduce(sweep, merger);
    gather(sweep, own);
    return own.flatten();
  };
  Bool alone = !split.isSplit, isDue = phase.equals(depth);
  Values state =
      emitIfElse(b, alone | isDue, reduce, merger.getIdentity().flatten());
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
  Split split(nest, across);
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
