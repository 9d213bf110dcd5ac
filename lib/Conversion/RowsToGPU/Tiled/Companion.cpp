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
                   partBytes,
                   columns > kGroupQueries};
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

namespace {
/// What a thread of the last launch has of a part: some features of two lines.
/// A part has the registers of each warpgroup in turn, four at a time for all
/// its threads.
struct Piece {
  /// It takes `vectors` of four registers, which are `apart`.
  Int firstVector;
  int64_t vectors, apart;
  Places lines, features;
};
} // namespace

constexpr int64_t kRun = 8;

/// Four neighbouring threads of the product have 8 features of two lines.
static Piece findPiece(const Int &thread, int64_t features) {
  constexpr int64_t kQuads = kGroupThreads / 4;
  int64_t runs = features / kRun;
  Int quad = thread / runs % kQuads,
      run = thread / (runs * kQuads) * runs + thread % runs;
  return {run * kGroupThreads + quad * 4, 4, 1,
          Places{quad / 8 * 16 + quad % 8, {0, 8}},
          Places::inRuns(run * kRun, kRun, kRun, 0)};
}

/// Every fourth lane of a warp has some of its 16 features for the same lines.
static Piece findTransposedPiece(const Int &thread) {
  Int warp = thread % 4, pair = thread / 4 % 4, eight = thread / 16;
  return {eight * kGroupThreads + warp * kWarpSize + pair, 8, 4,
          Places{eight * 8 + pair * 2, {0, 1}},
          Places::inRuns(warp * 16, 16, kRun, kRun)};
}

void Companion::finish(ImplicitLocOpBuilder &b, const Destination &destination,
                       const Plan &plan) const {
  int64_t threads = partBytes / kMaxAccessBytes / (isSolo ? 8 : 4);
  gpu::GPUFuncOp kernel =
      addKernel(destination.kernels, problem->op, "_finish", threads);
  launchFlat(b, kernel, tiles, threads, /*sharedBytes=*/0, [&] {
    TileSchedule unused{};
    TileContext context(b, kernel, *problem, unused, threads);
    context.hardware.awaitPredecessor();
    Int tile = context.getBlock(tiles);
    Hardware &hardware = context.hardware;
    Piece piece = isSolo ? findTransposedPiece(context.thread)
                         : findPiece(context.thread, countFeatures());
    Type vector = withLanes(b.getF32Type(), 4);
    Value start =
        hardware.advance(getPart(context, tile), vector, piece.firstVector);
    auto load = [&] {
      Grid grid(2, Values(2 * piece.vectors));
      for (int64_t number = 0; number < piece.vectors; ++number) {
        Value four = hardware.load(
            hardware.advance(start, vector, number * piece.apart), vector);
        for (auto [place, each] : llvm::enumerate(splitLanes(b, four)))
          (isSolo ? grid[place % 2][place / 2 * 8 + number]
                  : grid[place / 2][number * 2 + place % 2]) = each;
      }
      return flatten(grid);
    };
    // No line may see these columns.
    Int turn(b, hardware.load(getCounter(context, tile), b.getI32Type()));
    Values zeros(4 * piece.vectors, context.f.constant(b.getF32Type(), 0));
    Grid values = toGrid(emitIfElse(b, !turn.equals(0), load, zeros), 2);

    Int columnTiles = max(plan.columnTiles, 1), walks = max(plan.walks, 1);
    Int head = tile / columnTiles;
    piece.lines.first =
        piece.lines.first + tile % columnTiles * plan.tiles.keys;
    storeOutputs(context, tiled, tiled.sums.front(),
                 plan.locate(head / walks, head % walks),
                 {piece.lines, piece.features, kRun, values});
  });
}
