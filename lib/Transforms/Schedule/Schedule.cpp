// --softmax-schedule: picks from the tuning table what a row program can meet.

#include "Streaming.h"
#include "TileChoice.h"
#include "TuningTable.h"
#include "softmax/Analysis/Deep.h"
#include "softmax/Analysis/Geometry.h"
#include "softmax/Analysis/Tiled.h"
#include "softmax/Dialect/Forms.h"
#include "softmax/Support/Remark.h"
#include "softmax/Transforms/Passes.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_SCHEDULEPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

/// Whether a program needs no more registers than the softmax that the table
/// was measured on. Any other would spill under the table's limits.
static bool isAsLightAsTuned(const RowProfile &profile) {
  constexpr int64_t kSoftmaxOps = 8;
  return profile.operands <= 2 && profile.ops <= kSoftmaxOps &&
         profile.stateBytes <= 8 &&
         profile.inputBytes == profile.elementBytes &&
         profile.accumulatorBytes == 4;
}

/// The table is measured on one input of 2-byte or 4-byte elements. A program
/// that holds more bytes per element gets as many bytes per thread, in fewer
/// elements.
static Schedule rescale(Schedule schedule, const RowProfile &profile) {
  int64_t tuned = profile.elementBytes > 2 ? 4 : 2;
  int64_t factor =
      profile.surveys ? 1 : std::max<int64_t>(profile.inputBytes / tuned, 1);
  auto halve = [&](int64_t &count) {
    count = (count + 1) / 2;
    factor /= 2;
  };
  int64_t tileWidth = schedule.getTileWidth(), vectors = schedule.vectors;
  while (schedule.vector * profile.elementBytes > kMaxAccessBytes) {
    if (schedule.access == Access::Staged)
      schedule.vector /= 2;
    else
      halve(schedule.vector);
  }
  while (factor > 1 && schedule.batch > 1)
    halve(schedule.batch);
  while (factor > 1 && schedule.vectors > 1)
    halve(schedule.vectors);
  if (!isAsLightAsTuned(profile)) {
    schedule.registers = 0;
    // A smaller block leaves each thread more registers beside its row.
    constexpr int64_t kSpare = 64;
    while (schedule.threads % 64 == 0 &&
           schedule.countRowRegisters(profile) + kSpare >=
               kBlockRegisters / (schedule.threads * schedule.rows))
      schedule.threads /= 2;
  }
  if (schedule.maxWidth)
    schedule.maxWidth =
        std::max<int64_t>(1, schedule.maxWidth * schedule.getTileWidth() /
                                 tileWidth * schedule.vectors / vectors);
  return schedule;
}

/// Where the contiguous dimension is short, lanes that would straddle it go
/// along the reduced one instead, as long as the block stays busy.
static void narrowRows(Schedule &schedule, const RowProfile &profile) {
  if (schedule.lanes != Lanes::Row || ShapedType::isDynamic(profile.laneSize))
    return;
  while (schedule.rows % 2 == 0 && schedule.rows <= kWarpSize &&
         schedule.rows * schedule.vector >= 2 * profile.laneSize &&
         profile.width >= 2 * schedule.threads * schedule.vectors) {
    schedule.rows /= 2;
    schedule.threads *= 2;
  }
}

/// Settles now what a static width would settle at every launch.
static void specialize(Schedule &schedule, const RowProfile &profile) {
  int64_t width = profile.width;
  if (schedule.access == Access::Ragged && width % schedule.vector == 0)
    schedule.access = Access::Aligned;
  schedule.maxWidth = 0;
  if (!schedule.elastic)
    return;
  Geometry geometry = fitGeometry(schedule, width);
  schedule.threads = geometry.threads.getLow();
  schedule.rows = geometry.rows.getLow();
  schedule.blocks = geometry.blocks.getLow();
  int64_t tiles = std::max<int64_t>(width / schedule.getTileWidth(), 1);
  int64_t spare = schedule.registers - schedule.countRowRegisters(profile);
  schedule.vectors = std::min(
      schedule.vectors,
      llvm::divideCeilSigned(tiles, schedule.threads * schedule.blocks));
  // Registers are handed out in eights.
  if (schedule.registers)
    schedule.registers = static_cast<int64_t>(
        llvm::alignTo(schedule.countRowRegisters(profile) + spare, 8));
  if (schedule.blocks == 1)
    schedule.exchange = Exchange::Cluster;
  // How many blocks can stream one row depends on the device.
  schedule.elastic = schedule.streams() && schedule.usesWorkspace();
}

/// Fits an entry of the table to a program, unless it can never apply.
static std::optional<Schedule> adapt(const Schedule &entry,
                                     const RowProfile &profile) {
  Schedule schedule = rescale(entry, profile);
  if (ShapedType::isStatic(profile.rows)) {
    if (schedule.maxRows && profile.rows > schedule.maxRows)
      return std::nullopt;
    schedule.maxRows = 0;
  }
  if (ShapedType::isStatic(profile.width)) {
    if (profile.width > schedule.getMaxWidth() ||
        (schedule.maxWidth && profile.width > schedule.maxWidth))
      return std::nullopt;
    narrowRows(schedule, profile);
    specialize(schedule, profile);
  }
  if (schedule.findFault() || schedule.findFault(profile))
    return std::nullopt;
  return schedule;
}

/// Whether `schedule` applies at every size that the program can be run with.
static bool coversEverySize(const Schedule &schedule,
                            const RowProfile &profile) {
  int64_t extent =
      schedule.lanes == Lanes::Row ? profile.laneSize : profile.width;
  bool wholeVectors = schedule.access != Access::Aligned ||
                      schedule.vector == 1 || ShapedType::isStatic(extent);
  return wholeVectors && !schedule.maxWidth && !schedule.maxRows &&
         (schedule.streams() || ShapedType::isStatic(profile.width));
}

/// The entries that a launch can reach: those with vectors, for operands whose
/// layout allows it, and then those without, for all others.
static SmallVector<Schedule>
select(const TuningTable &table, const RowProfile &profile, const Arch &arch) {
  SmallVector<Schedule> entries(
      table.get(profile.contiguous, profile.elementBytes));
  if (isBetterStreamed(profile))
    entries = adaptToStreaming(entries, profile, arch);
  SmallVector<Schedule> chosen;
  // Without vectors, with them, and with skewed ones: whether an entry that is
  // chosen covers every size, and whether it does so on every device.
  std::array<bool, 3> sizesCovered{}, covered{};
  for (const Schedule &entry : entries) {
    std::optional<Schedule> schedule = adapt(entry, profile);
    if (!schedule || covered[0])
      continue;
    size_t kind = schedule->access == Access::Skewed ? 2 : schedule->vector > 1;
    if (covered[kind] || (sizesCovered[kind] && schedule->needsRoom()))
      continue;
    chosen.push_back(*schedule);
    if (coversEverySize(*schedule, profile)) {
      sizesCovered[kind] = true;
      covered[kind] = !schedule->needsRoom();
    }
  }
  return chosen;
}

namespace {
struct ScheduleRows : softmax::impl::SchedulePassBase<ScheduleRows> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<SoftmaxDialect>();
  }

  LogicalResult initialize(MLIRContext *context) override {
    FailureOr<Arch> target = lookupArch(arch, UnknownLoc::get(context));
    if (failed(target))
      return failure();
    FailureOr<TuningTable> loaded = TuningTable::load(tuning, *target, context);
    if (failed(loaded))
      return failure();
    table = std::move(*loaded);
    chip = *target;
    return success();
  }

  void runOnOperation() override {
    getOperation()->walk([&](RowsOp op) {
      if (Tiled::match(op))
        return explain("Schedule", op.getLoc(),
                       "is tiled, and stores no scores", remarks);
      if (getForm(op) == Form::General && Deep::match(op))
        return explain("Schedule", op.getLoc(),
                       "is deep: it runs as the epilogue of its product",
                       remarks);
      if (getForm(op) == Form::General) {
        Form nearest = op.contracts() ? Form::Attention : Form::Rows;
        explain("Schedule", op.getLoc(),
                "takes the plain schedule: a fused kernel needs " +
                    Twine(findBreach(op, nearest)->expectation),
                remarks, /*isMissed=*/true);
        return;
      }
      if (op.selects())
        return explain("Schedule", op.getLoc(),
                       "selects, with a cluster for each row", remarks);
      bool byHand = op.getSchedules().has_value();
      if (!byHand) {
        SmallVector<Attribute> attrs;
        auto add = [&](auto each) {
          attrs.push_back(each.toAttr(&getContext()));
        };
        if (op.contracts())
          llvm::for_each(chooseTiles(op, chip), add);
        else
          llvm::for_each(select(table, RowProfile(op), chip), add);
        op.setSchedulesAttr(ArrayAttr::get(&getContext(), attrs));
      }
      size_t count = op.getSchedulesAttr().size();
      explain("Schedule", op.getLoc(),
              (byHand ? "kept " : "chose ") + Twine(count) +
                  (count == 1 ? " schedule" : " schedules") +
                  (byHand           ? " written by hand"
                   : op.contracts() ? " for attention"
                                    : " from the tuning table"),
              remarks);
    });
  }

  TuningTable table;
  Arch chip;
};
} // namespace
