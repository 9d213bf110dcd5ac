#include "Companion.h"

#include "../../../Codegen/KeyRange.h"
#include "../Tiles/Wgmma.h"
#include "Places.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

/// Compares values of two programs on one domain.
struct Comparison {
  bool areEqual(unsigned input, unsigned other) {
    return first.getOperand(input) == second.getOperand(other) &&
           first.getMap(input) == second.getMap(other);
  }
  bool areEqual(Value x, Value y);

  RowsOp first, second;
  DenseSet<std::pair<Value, Value>> equal;
};

} // namespace

bool Comparison::areEqual(Value x, Value y) {
  if (x == y || equal.contains({x, y}))
    return true;
  if (x.getParentBlock() != first.getBody() ||
      y.getParentBlock() != second.getBody())
    return false;
  Operation *left = x.getDefiningOp(), *right = y.getDefiningOp();
  if (!left || !right)
    return !left && !right &&
           areEqual(cast<BlockArgument>(x).getArgNumber(),
                    cast<BlockArgument>(y).getArgNumber());
  bool isEqual =
      left->getName() == right->getName() && x.getType() == y.getType() &&
      left->getNumResults() == 1 &&
      left->getAttrDictionary() == right->getAttrDictionary() &&
      llvm::equal(left->getOperands(), right->getOperands(),
                  [&](Value own, Value other) { return areEqual(own, other); });
  return isEqual && equal.insert({x, y}).second;
}

/// Whether the lines that a tile of columns counts for are neighbours.
static bool isBanded(const Tiled &tiled) {
  RowsOp op = tiled.op;
  Variation variation(op, DimSet(op.getDomainRank()).set(tiled.lineDim));
  return llvm::all_of(tiled.limits, [&](const Limit &limit) {
    return llvm::all_of(limit.terms, [&](auto term) {
      return Linear::match(term.first, variation).has_value();
    });
  });
}

/// Whether a tensor ends the columns of all lines. Nothing past it may be read.
static bool hasLength(const Problem &problem, const Tiled &tiled) {
  return llvm::any_of(listLoads(tiled.limits), [&](Value input) {
    return !problem.variation.getDims(input).test(tiled.lineDim);
  });
}

std::optional<Companion>
Companion::match(const Plan &plan, const Problem &problem, const Tiled &other) {
  const Tiled &tiled = plan.tiled;
  if (other.sums.size() != 1 || !other.sums[0].isRounded ||
      !other.walkDims.empty() || !tiled.reducesColumns ||
      other.lineDim != tiled.columnDim || other.columnDim != tiled.lineDim ||
      !isBanded(tiled) || tiled.segments || hasLength(problem, other) ||
      RowsOp(other.op).getSideDims() != RowsOp(tiled.op).getSideDims())
    return std::nullopt;
  const Tiled::Sum &wanted = other.sums.front();
  Comparison comparison{tiled.op, other.op};
  const auto *sum = llvm::find_if(tiled.sums, [&](const Tiled::Sum &each) {
    return each.isRounded && comparison.areEqual(each.weight, wanted.weight);
  });
  const auto *dot = llvm::find_if(tiled.dots, [&](const Tiled::Dot &each) {
    return wanted.factor &&
           comparison.areEqual(each.lines.input, wanted.factor->input);
  });
  if (sum == tiled.sums.end() || dot == tiled.dots.end() ||
      plan.isStreamed(dot->lines))
    return std::nullopt;
  int64_t columns = plan.tiles.keys;
  Type element = dot->lines.element;
  int64_t partBytes = 2 * countTileBytes(columns, dot->lines.width, element);
  if (plan.tiles.queries != 2 * kGroupQueries || columns < kGroupQueries ||
      partBytes > 32 << 10)
    return std::nullopt;
  return Companion{&problem,
                   other,
                   static_cast<size_t>(sum - tiled.sums.begin()),
                   dot->lines,
                   countTileBytes(plan.tiles.queries, columns, element),
                   partBytes};
}

Bool Companion::isAligned() const {
  Bool aligned = true;
  for (unsigned output : tiled.sums.front().outputs)
    aligned = aligned & Bool(problem->buffers[output].getBytes() == 2) &
              softmax::isAligned(*problem, output, factor.sideDim, 8);
  return aligned;
}

void Companion::allocate(ImplicitLocOpBuilder &b, const Plan &plan) {
  tiles = ((plan.groups * plan.walks).assume(0, kMaxQueries) * plan.columnTiles)
              .assume(0, kMaxQueries);
  counters = reserveWorkspace(b, (tiles + 1) * 4);
  parts = reserveWorkspace(b, tiles * partBytes);
}

Int Companion::getTile(const Plan &plan, const Int &group, const Int &walk,
                       const Int &columnTile) {
  Int head = (group * plan.walks + walk).assume(0, kMaxQueries);
  return (head * plan.columnTiles + columnTile).assume(0, kMaxQueries);
}

Value Companion::getCounter(TileContext &context, const Int &tile) const {
  return context.hardware.advance(counters, context.b.getI32Type(), tile + 1);
}

Value Companion::getPart(TileContext &context, const Int &tile) const {
  return context.hardware.advance(parts, context.b.getI8Type(),
                                  tile * partBytes);
}

void Companion::clear(ImplicitLocOpBuilder &b,
                      const Destination &destination) const {
  clearCounters(b, destination, problem->op, counters, tiles + 1);
}

/// A part has the registers of each warpgroup in turn, four at a time for all
/// its threads. Four neighbouring threads there have 8 features of two lines.
void Companion::finish(ImplicitLocOpBuilder &b, const Destination &destination,
                       const Plan &plan) const {
  constexpr int64_t kRun = 8, kQuads = kGroupThreads / 4;
  int64_t runs = countFeatures() / kRun;
  int64_t threads = 2 * kQuads * runs;
  gpu::GPUFuncOp kernel =
      addKernel(destination.kernels, problem->op, "_finish", threads);
  launchFlat(b, kernel, tiles, threads, /*sharedBytes=*/0, [&] {
    TileSchedule unused{};
    TileContext context(b, kernel, *problem, unused, threads);
    context.hardware.awaitPredecessor();
    Int tile = context.getBlock(tiles);
    Hardware &hardware = context.hardware;
    Int run = context.thread % runs, quad = context.thread / runs % kQuads,
        half = context.thread / (runs * kQuads);
    Type vector = withLanes(b.getF32Type(), 4);
    Value start =
        hardware.advance(getPart(context, tile), vector,
                         (half * runs + run) * kGroupThreads + quad * 4);
    auto load = [&] {
      Values registers;
      for (int64_t thread = 0; thread < 4; ++thread)
        registers.append(splitLanes(
            b, hardware.load(hardware.advance(start, vector, thread), vector)));
      return registers;
    };
    // No line may see these columns.
    Int turn(b, hardware.load(getCounter(context, tile), b.getI32Type()));
    Values zeros(2 * kRun, context.f.constant(b.getF32Type(), 0));
    Grid values = byQuery(emitIfElse(b, !turn.equals(0), load, zeros));

    bool splitsColumns = plan.tiles.keys > kGroupQueries;
    Int columnTiles = max(plan.columnTiles, 1), walks = max(plan.walks, 1);
    Int head = tile / columnTiles;
    Int line = tile % columnTiles * plan.tiles.keys + quad / 8 * 16 + quad % 8 +
               (splitsColumns ? half * kGroupQueries : 0);
    Int feature = run * kRun + (splitsColumns ? 0 : half * countFeatures());
    storeOutputs(
        context, tiled, tiled.sums.front(),
        plan.locate(head / walks, head % walks),
        {{line, {0, 8}}, Places::inRuns(feature, kRun, kRun, 0), kRun, values});
  });
}
