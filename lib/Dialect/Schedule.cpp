// The one verifier of schedules. The numbers are those in docs/schedules.md.

#include "softmax/Dialect/Schedule.h"

#include "softmax/Dialect/Variation.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::softmax;
using llvm::formatv;

/// The most accumulators that the partial state of a reduction has.
static int64_t countStateValues(Operation *reduction, int64_t side) {
  if (isa<LargestOp>(reduction))
    return 2 * side;
  // Its two ends and a count, and two sets of 64 bits.
  if (isa<SurveyOp>(reduction))
    return 7;
  // A maximum for each score, and a sum for each subset of the factors.
  if (auto moment = dyn_cast<OnlineMomentOp>(reduction))
    return std::ssize(moment.getFactors()) + 1 +
           (1 << moment.getFactors().size());
  return reduction->getNumResults();
}

RowProfile::RowProfile(RowsOp op)
    : rows(op.getStaticRows()), width(op.getStaticWidth()),
      operands(op.getNumOperands()) {
  SmallVector<int64_t> sizes = op.getStaticDomain();
  DimSet reduced = op.getReducedDims(), side = op.getSideDims();
  unsigned largest = 0;
  for (auto [operand, type] : llvm::enumerate(op.getOperandTypes())) {
    DimSet span = op.getSpan(operand);
    if (!span.anyCommon(side) && span.count() > op.getSpan(largest).count())
      largest = operand;
    if (!op.spansRows(operand)) {
      sharedOperands += span.anyCommon(reduced);
      continue;
    }
    int64_t bytes = getStorageBytes(type);
    elementBytes = std::max(elementBytes, bytes);
    (operand < op.getInputs().size() ? inputBytes : outputBytes) += bytes;
  }

  // Dimensions of size 1 say nothing about the layout.
  for (AffineExpr result : op.getMap(largest).getResults()) {
    auto dim = dyn_cast<AffineDimExpr>(result);
    if (!dim || sizes[dim.getPosition()] == 1 || side.test(dim.getPosition()))
      continue;
    contiguous = reduced.test(dim.getPosition()) ? Lanes::Reduced : Lanes::Row;
    if (contiguous == Lanes::Row) {
      laneDim = dim.getPosition();
      laneSize = sizes[dim.getPosition()];
    }
  }

  onlyGathers = outputBytes == 0 && !op.getOps<GatherOp>().empty();
  Variation variation(op);
  for (Operation &inner : *op.getBody()) {
    elementOps += llvm::any_of(inner.getResults(), [&](Value result) {
      return variation.variesInRow(result);
    });
    ops += !inner.hasTrait<OpTrait::ConstantLike>();
    if (!inner.hasTrait<Reduction>())
      continue;
    Value kept =
        isa<ChoiceOp>(inner) ? inner.getOperand(0) : inner.getResult(0);
    int64_t bytes = getStorageBytes(kept.getType());
    accumulatorBytes = std::max(accumulatorBytes, bytes);
    stateBytes += bytes * countStateValues(&inner, op.getSideSize());
    onlyGathers &= isa<GatherOp>(inner);
    surveys |= isa<SurveyOp>(inner);
    if (isa<LargestOp>(inner))
      ranked = op.getSideSize();
  }
}

Schedule Schedule::from(ScheduleAttr attr) {
  return {attr.getLanes(),    attr.getAccess(),    attr.getVector(),
          attr.getVectors(),  attr.getThreads(),   attr.getRows(),
          attr.getBatch(),    attr.getBlocks(),    attr.getExchange(),
          attr.getKeep(),     attr.getRegisters(), attr.getElastic(),
          attr.getMaxWidth(), attr.getMaxRows()};
}

ScheduleAttr Schedule::toAttr(MLIRContext *context) const {
  return ScheduleAttr::get(context, lanes, access, vector, vectors, threads,
                           rows, batch, blocks, exchange, keep, registers,
                           elastic, maxWidth, maxRows);
}

LogicalResult ScheduleAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                   Lanes lanes, Access access, int64_t vector,
                                   int64_t vectors, int64_t threads,
                                   int64_t rows, int64_t batch, int64_t blocks,
                                   Exchange exchange, Keep keep,
                                   int64_t registers, bool elastic,
                                   int64_t maxWidth, int64_t maxRows) {
  Schedule schedule{lanes,     access,  vector,   vectors,  threads,
                    rows,      batch,   blocks,   exchange, keep,
                    registers, elastic, maxWidth, maxRows};
  if (std::optional<std::string> fault = schedule.findFault())
    return emitError() << "illegal schedule: " << *fault;
  return success();
}

bool Schedule::needsRoom() const {
  if (usesWorkspace())
    return !(streams() && elastic);
  return blocks > kPortableClusterBlocks;
}

int64_t Schedule::getMaxWidth() const {
  if (streams())
    return std::numeric_limits<int64_t>::max();
  // A ragged row's ends are held apart from its whole vectors.
  int64_t ends = hasEnds() ? vector - 1 : 0;
  return getTileWidth() * vectors * threads * blocks + ends;
}

int64_t Schedule::getExchangeBytes(const RowProfile &profile) const {
  // Two rounds are in flight, and each word travels with a tag of its own size.
  return 4 * rows * getTileRows() * profile.stateBytes;
}

std::optional<std::string> Schedule::findFault() const {
  using Bound = std::tuple<const char *, int64_t, int64_t, int64_t>;
  constexpr int64_t unbounded = std::numeric_limits<int64_t>::max();
  for (auto [name, value, least, most] :
       {Bound{"vector", vector, 1, 16}, Bound{"vectors", vectors, 1, 256},
        Bound{"threads", threads, 1, kMaxBlockThreads},
        Bound{"rows", rows, 1, kMaxBlockThreads}, Bound{"batch", batch, 1, 32},
        Bound{"blocks", blocks, 1, 4096},
        Bound{"registers", registers, registers ? 24 : 0, 255},
        Bound{"max_width", maxWidth, 0, unbounded},
        Bound{"max_rows", maxRows, 0, unbounded}})
    if (value < least || value > most) // (S1)
      return formatv("{0} must be in [{1}, {2}], but is {3}", name, least, most,
                     value);
  if (!llvm::isPowerOf2_64(vector)) // (S2)
    return formatv("vector must be a power of two, but is {0}", vector);
  int64_t block = threads * rows;
  if (block > kMaxBlockThreads || block % kWarpSize != 0) // (S3)
    return formatv("a block must be whole warps and at most {0} threads, but "
                   "threads * rows is {1}",
                   kMaxBlockThreads, block);
  int64_t adjacent = lanes == Lanes::Row ? rows : threads;
  if (kWarpSize % adjacent != 0 && adjacent % kWarpSize != 0) // (S4)
    return formatv("{0} must divide the warp size of 32 or be a multiple of "
                   "it, but is {1}",
                   lanes == Lanes::Row ? "rows" : "threads", adjacent);
  if (usesCluster() && blocks > kMaxClusterBlocks) // (S5)
    return formatv("a cluster holds at most {0} blocks, but blocks is {1}",
                   kMaxClusterBlocks, blocks);
  // A thread merges its share of the blocks one by one, and rounds each time.
  if (usesWorkspace() && blocks > 16 * threads) // (S5)
    return formatv("a thread merges at most 16 blocks, but blocks is {0} and "
                   "threads is {1}",
                   blocks, threads);
  if (access != Access::Aligned && (lanes == Lanes::Row || vector == 1)) // (S6)
    return formatv("access = {0} needs lanes = reduced and vector > 1",
                   stringifyAccess(access));
  if ((access == Access::Staged || batch > 1) &&
      (blocks > 1 || streams())) // (S7)
    return formatv("{0} needs rows that stay on chip in one block",
                   batch > 1 ? "batch > 1" : "access = staged");
  if (access == Access::Staged && rows * batch % vector != 0) // (S8)
    return formatv("access = staged needs rows * batch to be a multiple of "
                   "vector = {0}, but it is {1}",
                   vector, rows * batch);
  return std::nullopt;
}

int64_t Schedule::countRowRegisters(const RowProfile &profile) const {
  int64_t bytes = profile.inputBytes;
  if (keep == Keep::Exponentials)
    bytes = std::max(bytes, profile.accumulatorBytes);
  return std::max<int64_t>(getTileLanes() * bytes / 4, 1) * vectors * batch;
}

static int64_t countSharedBytes(const Schedule &schedule,
                                const RowProfile &profile) {
  int64_t warps = schedule.threads / schedule.getWarpShare();
  int64_t partials = warps > 1 ? warps : 0;
  if (schedule.usesWorkspace())
    partials *= 2;
  if (schedule.usesCluster())
    partials += schedule.blocks;
  int64_t perRow = partials * schedule.getTileRows() * profile.stateBytes;
  if (schedule.access == Access::Staged)
    perRow +=
        schedule.getMaxWidth() * (profile.inputBytes + profile.outputBytes);
  // A barrier for each sweep, of which each has a word of state at least.
  int64_t barriers = schedule.usesCluster() ? 4 * profile.stateBytes : 0;
  return perRow * schedule.rows * schedule.batch + barriers;
}

std::optional<std::string>
Schedule::findFault(const RowProfile &profile) const {
  if (vector * profile.elementBytes > kMaxAccessBytes) // (S9)
    return formatv("an access is at most {0} bytes, but vector = {1} of "
                   "{2}-byte elements takes {3}",
                   kMaxAccessBytes, vector, profile.elementBytes,
                   vector * profile.elementBytes);
  int64_t extent = lanes == Lanes::Row ? profile.laneSize : profile.width;
  if (access == Access::Aligned && ShapedType::isStatic(extent) &&
      extent % vector != 0) // (S10)
    return formatv("access = aligned needs whole vectors, but vector = {0} "
                   "does not divide the {1} elements that lanes run along",
                   vector, extent);
  if (ShapedType::isStatic(profile.width) &&
      profile.width > getMaxWidth()) // (S11)
    return formatv("it holds rows of at most {0} elements on chip, but they "
                   "have {1}",
                   getMaxWidth(), profile.width);

  // The rest of the thread's registers go to addresses and the partial state.
  constexpr int64_t reserved = 16;
  int64_t most =
      std::min<int64_t>(255, kBlockRegisters / (threads * rows) / 8 * 8);
  int64_t needed = std::max(registers, countRowRegisters(profile) + reserved);
  if (registers)
    most = std::min(most, registers);
  if (needed > most) // (S12)
    return formatv("each of a block's {0} threads has at most {1} registers, "
                   "but needs {2}",
                   threads * rows, most, needed);
  int64_t shared = countSharedBytes(*this, profile);
  if (shared > kMaxSharedBytes) // (S13)
    return formatv("a block has {0} bytes of shared memory, but it needs {1}",
                   kMaxSharedBytes, shared);
  int64_t workspace = usesWorkspace() ? blocks * getExchangeBytes(profile) : 0;
  if (workspace > kMaxExchangeBytes) // (S14)
    return formatv("blocks meet in at most {0} bytes of workspace, but these "
                   "need {1}",
                   kMaxExchangeBytes, workspace);
  if ((profile.ranked || profile.surveys) && getTileRows() > 1) // (S15)
    return formatv(
        "softmax.{0} needs vector = 1 with lanes = row, but it is {1}",
        profile.ranked ? "largest" : "survey", vector);
  return std::nullopt;
}
