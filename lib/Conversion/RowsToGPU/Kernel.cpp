// The sweeps of a kernel: load, reduce, meet, and store.

#include "Kernel.h"

#include "../../Codegen/IndexChecks.h"
#include "CrossThreadMerge.h"
#include "Row.h"
#include "Staging.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "softmax/Analysis/Shift.h"

#include <deque>

using namespace mlir;
using namespace mlir::softmax;

KernelContext::KernelContext(ImplicitLocOpBuilder &b, gpu::GPUFuncOp kernel,
                             const Problem &problem, const Launch &launch)
    : b(b), hardware(b, kernel), problem(problem), launch(launch),
      schedule(launch.schedule), geometry(launch.geometry) {
  using enum gpu::Dimension;
  auto below = [&](Value id, const Int &count) {
    return Int(b, id, 0, count.getHigh() - 1);
  };
  bool alongRow = schedule.lanes == Lanes::Reduced;
  thread =
      below(gpu::ThreadIdOp::create(b, alongRow ? x : y), geometry.threads);
  rowSlot = below(gpu::ThreadIdOp::create(b, alongRow ? y : x), geometry.rows);
  if (schedule.usesWorkspace()) {
    part = below(gpu::BlockIdOp::create(b, x), geometry.blocks);
    groupSlot = below(gpu::BlockIdOp::create(b, y), launch.launchedGroups);
  } else {
    // Not from the cluster's own registers: ptxas derives those in floating
    // point, which goes wrong in a grid of more than 2^24 blocks.
    int64_t groups =
        launch.launchedGroups.getHigh() + launch.checkingGroups.getHigh();
    Int block =
        below(gpu::BlockIdOp::create(b, x), geometry.blocks.getHigh() * groups);
    part = block % geometry.blocks;
    groupSlot = (block / geometry.blocks).assume(0, groups - 1);
  }
  for (const Buffer &buffer : problem.buffers)
    bases.push_back(buffer.getBase(hardware));
}

namespace {

/// One thread's work on one row.
class RowWork {
public:
  RowWork(KernelContext &context, const Int &group, int64_t member,
          ValueRange staging);
  RowWork(const RowWork &) = delete;

  void loadResident();
  void reduce(unsigned depth, CrossThreadMerge &crossThreadMerge);
  void store();
  void checkIndices();

private:
  /// A slice whose inputs are in registers.
  struct Loaded {
    Place place;
    /// By input; empty for those that are the same along the row.
    SmallVector<Values> words;
    /// Its number among the slices that stay on chip.
    size_t number;
    std::optional<Evaluator> evaluator;
  };
  using Chunk = std::deque<Loaded>;

  /// Exponentials that an online sum has left in registers.
  struct Kept {
    /// The maximum over the part of the row that they are relative to.
    Value max;
    Values slices;
  };

  Chunk load(ArrayRef<Place> places);
  void forget(Chunk &chunk);
  Value emitLeaf(Value value, const Row &source, const Place &place,
                 Loaded *slice);
  Value gatherOne(const Sweep::Sum &sum, int64_t lane);
  Value gather(const Sweep::Sum &sum);
  Value reuseExponential(Value value, const Loaded &slice);
  Value compareColumns(arith::CmpIOp compare, const Place &place);
  SmallVector<RegisterSlice> getTiles(Chunk &chunk);
  Values stream(unsigned depth, ValueRange carried,
                function_ref<Values(Chunk &, ValueRange)> body);
  void storeResults(Evaluator &evaluator, Place place, bool perElement);

  KernelContext &context;
  const Problem &problem;
  RowsOp op;
  Row row;
  /// The same row in global memory, where `row` is staged.
  Row unstaged;
  Evaluator rowValues;
  /// The whole of the thread's part of the row, unless it streams.
  Chunk resident;
  /// By score and rate.
  DenseMap<std::pair<Value, Value>, Kept> keptByScore;
};

} // namespace

RowWork::RowWork(KernelContext &context, const Int &group, int64_t member,
                 ValueRange staging)
    : context(context), problem(context.problem), op(problem.op),
      row(context, group, member, staging),
      unstaged(context, group, member, Values(staging.size())),
      rowValues(context.b, op, problem.variation,
                context.schedule.getTileRows(),
                [this](Value value, int64_t side) {
                  Place place = row.getOrigin();
                  place.side = side;
                  return emitLeaf(value, row, place, nullptr);
                }) {}

void RowWork::loadResident() {
  if (context.schedule.streams())
    return;
  SmallVector<Place> places = row.getTiles(/*chunk=*/0);
  places.append(row.getEnds());
  resident = load(places);
}

/// Issues every load before anything uses one. Unused ones are erased later.
RowWork::Chunk RowWork::load(ArrayRef<Place> places) {
  Chunk chunk;
  for (const Place &place : places) {
    Loaded &slice = chunk.emplace_back(Loaded{place, {}, chunk.size()});
    for (BlockArgument input : op.getBody()->getArguments())
      slice.words.push_back(problem.variation.variesInRow(input)
                                ? row.load(input.getArgNumber(), place)
                                : Values());
  }
  return chunk;
}

/// With `keep = input`, a sweep starts again from the words that were loaded.
void RowWork::forget(Chunk &chunk) {
  if (context.schedule.keep != Keep::Input)
    return;
  for (Loaded &slice : chunk) {
    if (!slice.evaluator)
      continue;
    slice.evaluator.reset();
    for (Values &input : slice.words)
      for (Value &words : input)
        words = context.hardware.forget(words);
  }
}

/// exp(s - p) = exp(s - own) * exp(own - p), and the first factor was kept.
Value RowWork::reuseExponential(Value value, const Loaded &slice) {
  std::optional<Shift> shift = matchShiftedExp(value);
  auto kept =
      shift ? keptByScore.find({shift->score, shift->rate}) : keptByScore.end();
  if (!shift || kept == keptByScore.end())
    return nullptr;
  Value exponential = kept->second.slices[slice.number];
  if (shift->isClamped() && kept->second.max == rowValues.get(shift->max))
    return exponential;
  FloatBuilder f(context.b);
  Value own = f.pivot(kept->second.max);
  Value rate = shift->rate ? rowValues.get(shift->rate) : nullptr;
  Value factor =
      f.quickExp(f.scale(f.sub(own, rowValues.get(shift->pivot)), rate));
  return f.mul(exponential, f.broadcast(factor, slice.place.lanes));
}

/// The predicate that holds with the operands swapped.
static arith::CmpIPredicate mirror(arith::CmpIPredicate predicate) {
  using enum arith::CmpIPredicate;
  for (auto [one, other] :
       {std::pair{slt, sgt}, {sle, sge}, {ult, ugt}, {ule, uge}})
    if (predicate == one || predicate == other)
      return predicate == one ? other : one;
  return predicate;
}

/// Causal masks and labels compare the column with an index per row. As
/// written, that takes several 64-bit instructions for each element.
Value RowWork::compareColumns(arith::CmpIOp compare, const Place &place) {
  ArrayRef<unsigned> reduced = problem.domain.reducedDims;
  if (context.schedule.lanes != Lanes::Reduced || reduced.size() != 1)
    return nullptr;
  for (unsigned side : {0, 1}) {
    auto column = compare.getOperand(side).getDefiningOp<IndexOp>();
    Value bound = compare.getOperand(1 - side);
    if (column && column.getDim() == reduced.front() &&
        !problem.variation.variesInRow(bound))
      return row.compareColumns(side ? mirror(compare.getPredicate())
                                     : compare.getPredicate(),
                                rowValues.get(bound, place.side), place);
  }
  return nullptr;
}

Value RowWork::emitLeaf(Value value, const Row &source, const Place &place,
                        Loaded *slice) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    unsigned input = argument.getArgNumber();
    return source.unpack(
        input, slice ? slice->words[input] : source.load(input, place), place);
  }
  if (auto index = value.getDefiningOp<IndexOp>())
    return source.getIndex(index.getDim(), place);
  if (auto size = value.getDefiningOp<SizeOp>())
    return problem.domain.sizes[size.getDim()].emit(context.b,
                                                    context.b.getIndexType());
  if (auto compare = value.getDefiningOp<arith::CmpIOp>(); compare && slice)
    return compareColumns(compare, place);
  return slice ? reuseExponential(value, *slice) : nullptr;
}

/// The gathered value of one of the thread's rows, read on its own.
Value RowWork::gatherOne(const Sweep::Sum &sum, int64_t lane) {
  ImplicitLocOpBuilder &b = context.b;
  auto getRowValue = [&](Value value, int64_t side) {
    Value all = rowValues.get(value, side);
    return rowValues.getLanes() == 1 ? all
                                     : vector::ExtractOp::create(b, all, lane);
  };
  Int column(b, getRowValue(sum.position, 0));
  Bool inside = problem.domain.hasColumn(column);
  Place place{.base = Int::select(inside, column, 0).assume(0, Int::kMax),
              .lanes = 1,
              .valid = context.isLeader() & inside,
              .firstRow = lane};
  Evaluator element(b, op, problem.variation, /*lanes=*/1,
                    [&](Value value, int64_t side) {
                      return problem.variation.variesInRow(value)
                                 ? emitLeaf(value, unstaged, place, nullptr)
                                 : getRowValue(value, side);
                    });
  FloatBuilder f(b);
  Value found = element.get(sum.weight);
  found = f.select(inside.emit(b), found, f.like(found, NAN));
  return f.select(context.isLeader().emit(b), found, f.like(found, 0));
}

Value RowWork::gather(const Sweep::Sum &sum) {
  Values lanes;
  for (int64_t lane = 0; lane < rowValues.getLanes(); ++lane)
    lanes.push_back(gatherOne(sum, lane));
  return joinLanes(context.b, lanes);
}

SmallVector<RegisterSlice> RowWork::getTiles(Chunk &chunk) {
  SmallVector<RegisterSlice> slices;
  for (Loaded &slice : chunk) {
    auto leaf = [this, &slice](Value value, int64_t side) {
      Place place = slice.place;
      place.side = side;
      return emitLeaf(value, row, place, &slice);
    };
    Evaluator &evaluator =
        slice.evaluator
            ? *slice.evaluator
            : slice.evaluator.emplace(context.b, op, problem.variation,
                                      slice.place.lanes, leaf, &rowValues);
    slices.push_back({&evaluator, slice.place.valid,
                      [&slice] { return slice.place.getColumn(); }});
  }
  return slices;
}

/// Reads the row again, a chunk at a time. Sweeps alternate in direction, so
/// that each starts on what the last has left in the L2 cache.
Values RowWork::stream(unsigned depth, ValueRange carried,
                       function_ref<Values(Chunk &, ValueRange)> body) {
  Chunk ends = load(row.getEnds());
  Int count = row.countChunks();
  Values last = emitFor(
      context.b, 0, count, 1, carried, [&](const Int &step, ValueRange state) {
        Int index = depth % 2 == 0 ? step : count - 1 - step;
        Chunk chunk = load(row.getTiles(index.assume(0, Int::kMax)));
        return body(chunk, state);
      });
  return ends.empty() ? last : body(ends, last);
}

void RowWork::reduce(unsigned depth, CrossThreadMerge &crossThreadMerge) {
  const Schedule &schedule = context.schedule;
  const Sweep &sweep = problem.sweeps[depth];
  rowValues.emitRowValues(depth);
  Merger merger(context.b, sweep, rowValues,
                [&](const Sweep::Sum &sum) { return gather(sum); });

  Partial state;
  if (schedule.streams()) {
    Values last =
        stream(depth, merger.begin(), [&](Chunk &chunk, ValueRange carried) {
          return merger.step(carried, getTiles(chunk),
                             crossThreadMerge.getWarp());
        });
    state = merger.merge(merger.finish(last), crossThreadMerge.getWarp());
  } else {
    forget(resident);
    SmallVector<Values> exponentials;
    state = merger.reduce(getTiles(resident), crossThreadMerge.getWarp(),
                          &exponentials);
    for (auto [maximum, max, slices] :
         llvm::zip(sweep.maxima, state.maxima, exponentials))
      if (maximum.isPivot && schedule.keep == Keep::Exponentials)
        keptByScore[{maximum.score, maximum.rate}] = {max, slices};
  }
  merger.bind(crossThreadMerge.acrossRow(merger, state));
}

void RowWork::storeResults(Evaluator &evaluator, Place place, bool perElement) {
  for (auto [output, value] : llvm::enumerate(op.getYielded())) {
    unsigned operand = op.getInputs().size() + output;
    if (problem.buffers[operand].spansRows == perElement)
      for (place.side = 0; place.side < op.getSideSize(operand); ++place.side)
        row.store(operand, place, evaluator.get(value, place.side));
  }
}

void RowWork::store() {
  unsigned depth = problem.sweeps.size();
  rowValues.emitRowValues(depth);
  auto storeChunk = [&](Chunk &chunk, ValueRange) {
    for (auto [slice, loaded] : llvm::zip(getTiles(chunk), chunk))
      storeResults(*slice.evaluator, loaded.place, /*perElement=*/true);
    return Values();
  };
  if (writesRows(op) && context.schedule.streams()) {
    stream(depth, {}, storeChunk);
  } else if (writesRows(op)) {
    forget(resident);
    storeChunk(resident, {});
  }

  Place first = row.getOrigin();
  first.valid = context.isLeader();
  storeResults(rowValues, first, /*perElement=*/false);
}

void RowWork::checkIndices() {
  // A row past the last one repeats that, unless it is staged and so padding.
  bool isStaged = context.schedule.access == Access::Staged;
  if (op.hasChecks())
    emitIf(context.b, isStaged ? row.doesExist() : true,
           [&] { emitIndexChecks(context.b, op, rowValues); });
}

static void emitGroup(KernelContext &context, const Int &group,
                      const Int &round) {
  CrossThreadMerge crossThreadMerge(context, round);
  Staging staging(context, group);
  staging.fill();
  std::deque<RowWork> batch;
  for (int64_t member = 0; member < context.schedule.batch; ++member)
    batch.emplace_back(context, group, member, staging.getCopies())
        .loadResident();
  for (unsigned depth = 0; depth < context.problem.sweeps.size(); ++depth)
    for (RowWork &row : batch)
      row.reduce(depth, crossThreadMerge);
  for (RowWork &row : batch)
    row.store();
  staging.drain();
  if (!checksApart(context.problem, context.schedule))
    for (RowWork &row : batch)
      row.checkIndices();
}

bool softmax::checksApart(const Problem &problem, const Schedule &schedule) {
  RowsOp op = problem.op;
  // Short rows would need too many more blocks. Without axes, a result may
  // replace the indices.
  if (!op.hasChecks() || schedule.threads < kWarpSize || op.getAxes().empty())
    return false;
  return llvm::all_of(op.getOps<CheckIndexOp>(), [&](CheckIndexOp check) {
    return llvm::all_of(check->getOperands(), [&](Value operand) {
      return problem.variation.getDepth(operand) == 0;
    });
  });
}

/// The threads that would share a row each take that row of another group.
static void emitCheckingGroup(KernelContext &context, const Int &number) {
  const Geometry &geometry = context.geometry;
  Int block = number * geometry.blocks + context.part;
  Int group =
      context.launch.firstGroup + block * geometry.threads + context.thread;
  Values unstaged(context.problem.buffers.size());
  for (int64_t member = 0; member < context.schedule.batch; ++member)
    RowWork(context, group, member, unstaged).checkIndices();
}

void softmax::emitFlatChecks(ImplicitLocOpBuilder &b, gpu::GPUFuncOp kernel,
                             const Problem &problem, const Int &blocks,
                             int64_t threads) {
  Schedule flat{.lanes = Lanes::Row, .threads = 1, .rows = threads};
  Launch launch{flat, fitGeometry(flat, problem.domain.width)};
  launch.launchedGroups = blocks;
  KernelContext context(b, kernel, problem, launch);
  emitCheckingGroup(context, context.groupSlot);
}

static void emitGroupOrChecks(KernelContext &context) {
  const Launch &launch = context.launch;
  const Int &slot = context.groupSlot, &working = launch.launchedGroups;
  auto work = [&] {
    emitGroup(context,
              launch.firstGroup + slot.assume(0, working.getHigh() - 1), 0);
    return Values();
  };
  auto check = [&] {
    emitCheckingGroup(context, (slot - working).assume(0, Int::kMax));
    return Values();
  };
  emitEither(context.b, launch.checkingGroups.is(0) ? true : slot < working,
             work, check);
}

void softmax::emitKernelBody(KernelContext &context) {
  const Launch &launch = context.launch;
  if (launch.overlaps)
    context.hardware.awaitPredecessor();
  if (!context.schedule.usesWorkspace())
    return emitGroupOrChecks(context);
  // Only as many blocks as run at once are launched, and they take turns.
  emitFor(context.b, context.groupSlot, launch.groups, launch.launchedGroups,
          [&](const Int &group) {
            emitGroup(context, group, group / launch.launchedGroups);
          });
}
