#include "Dispatch.h"

#include "Kernel.h"
#include "Launch.h"
#include "Selecting/Dispatch.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "softmax/Conversion/HostFunction.h"

using namespace mlir;
using namespace mlir::softmax;

/// No device runs more blocks at once than this.
constexpr int64_t kMaxResidentBlocks = 4096;
/// The choice of the generator for programs that select.
constexpr int64_t kSelecting = -1;

namespace {

class Dispatcher {
public:
  Dispatcher(RowsOp op, const Destination &destination)
      : b(op.getLoc(), op), problem(b, op), destination(destination) {}

  void emit(ArrayRef<Schedule> schedules);

private:
  struct Variant {
    Schedule schedule;
    gpu::GPUFuncOp kernel;
  };

  Int choose(ArrayRef<Schedule> schedules);
  int64_t addVariant(Schedule schedule);
  gpu::GPUFuncOp createKernel(const Schedule &schedule);
  Int countResident(const Variant &variant, const Geometry &geometry);
  int64_t countMailboxBlocks(const Schedule &schedule) const;
  void allocateMailboxes();
  void clearMailboxes(Value pointer, const Int &bytes, bool checks);
  void launch(const Variant &variant);
  void launchCooperative(const Variant &variant, Launch launch);
  void launchInSlices(gpu::GPUFuncOp kernel, Launch launch);
  void emitLaunch(gpu::GPUFuncOp kernel, const Launch &launch);

  ImplicitLocOpBuilder b;
  Problem problem;
  const Destination &destination;
  /// The distinct schedules that can be chosen.
  llvm::MapVector<ScheduleAttr, Variant> variants;
  Value mailboxes;
};

} // namespace

/// Runs any row program on any layout.
static Schedule getGeneralSchedule(const RowProfile &profile) {
  Schedule general{.vectors = 4, .threads = 256, .elastic = true};
  if (profile.contiguous == Lanes::Row) {
    general.lanes = Lanes::Row;
    general.rows = kWarpSize;
    general.threads = 8;
  }
  // One warp has the most registers, and needs no shared memory.
  if (general.findFault(profile))
    return {.vectors = 1, .threads = kWarpSize};
  return general;
}

/// Entries of a list that differ only in when they apply share a kernel.
int64_t Dispatcher::addVariant(Schedule schedule) {
  schedule.maxWidth = schedule.maxRows = 0;
  auto [entry, isNew] = variants.try_emplace(schedule.toAttr(b.getContext()));
  if (isNew)
    entry->second = {schedule, createKernel(schedule)};
  return entry - variants.begin();
}

/// Emits the number of the variant for the first schedule that applies.
Int Dispatcher::choose(ArrayRef<Schedule> schedules) {
  Int choice = 0;
  Bool pending = true;
  for (const Schedule &schedule : schedules) {
    Bool allowed = problem.allows(schedule);
    if (allowed.isFalse())
      continue;
    Bool applies = pending & allowed;
    int64_t number = addVariant(schedule);
    // A green context may lack room even for a portable cluster.
    bool mayNotFit = schedule.needsRoom() || schedule.usesCluster();
    // Asking the device loads the kernel, so that is done only when it matters.
    if (mayNotFit) {
      auto hasRoom = [&]() -> Values {
        Geometry geometry = fitGeometry(schedule, problem.domain.width);
        const Variant &variant = variants.begin()[number].second;
        return {(geometry.blocks <= countResident(variant, geometry)).emit(b)};
      };
      applies = {b,
                 emitIfElse(b, applies, hasRoom, Bool(false).emit(b)).front()};
    }
    choice = Int::select(applies, number, choice);
    if (!mayNotFit && allowed.isTrue())
      return choice;
    pending = pending & !applies;
  }
  Bool selects = problem.profile.ranked >= kLongRanking
                     ? problem.domain.width <= kMaxSelectedWidth
                     : false;
  Int last = selects.isTrue() ? kSelecting
                              : addVariant(getGeneralSchedule(problem.profile));
  return Int::select(pending, Int::select(selects, kSelecting, last), choice);
}

int64_t Dispatcher::countMailboxBlocks(const Schedule &schedule) const {
  int64_t bytes =
      std::max<int64_t>(schedule.getExchangeBytes(problem.profile), 1);
  int64_t rows = std::min(problem.domain.rows.getHigh(), kMaxResidentBlocks);
  return std::min(
      {kMaxExchangeBytes / bytes, kMaxResidentBlocks, rows * schedule.blocks});
}

void Dispatcher::allocateMailboxes() {
  int64_t bytes = -1;
  for (const auto &[schedule, kernel] : llvm::make_second_range(variants))
    if (schedule.usesWorkspace())
      bytes = std::max(bytes, countMailboxBlocks(schedule) *
                                  schedule.getExchangeBytes(problem.profile));
  if (bytes < 0)
    return;
  // Only what is allocated outside of all branches is planned.
  OpBuilder::InsertionGuard guard(b);
  if (b.getInsertionBlock() != problem.op->getBlock())
    b.setInsertionPoint(b.getInsertionBlock()->getParentOp());
  mailboxes = memref::AllocOp::create(b, MemRefType::get(bytes, b.getI8Type()));
}

gpu::GPUFuncOp Dispatcher::createKernel(const Schedule &schedule) {
  gpu::GPUFuncOp kernel = addKernel(destination.kernels, problem.op, "_kernel",
                                    schedule.threads * schedule.rows);
  kernel->setAttr(kScheduleAttr, schedule.toAttr(b.getContext()));
  if (schedule.registers)
    kernel->setAttr(
        NVVM::NVVMDialect::getMaxnregAttrName(),
        b.getI32IntegerAttr(static_cast<int32_t>(schedule.registers)));
  if (schedule.usesWorkspace())
    kernel->setAttr(kCooperativeAttr, b.getUnitAttr());
  return kernel;
}

void Dispatcher::emitLaunch(gpu::GPUFuncOp kernel, const Launch &launch) {
  {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(&kernel.front());
    KernelContext context(b, kernel, problem, launch);
    emitKernelBody(context);
    gpu::ReturnOp::create(b);
  }
  auto dim3 = [&](const Int &x, const Int &y) -> gpu::KernelDim3 {
    return {x.emit(b), y.emit(b), Int(1).emit(b)};
  };
  const Schedule &schedule = launch.schedule;
  auto [threads, rows, blocks] = launch.geometry;
  Int groups = launch.launchedGroups + launch.checkingGroups;
  gpu::KernelDim3 grid = schedule.usesWorkspace() ? dim3(blocks, groups)
                                                  : dim3(blocks * groups, 1);
  gpu::KernelDim3 block =
      schedule.lanes == Lanes::Row ? dim3(rows, threads) : dim3(threads, rows);
  std::optional<gpu::KernelDim3> cluster;
  if (schedule.usesCluster())
    cluster = dim3(blocks, 1);
  gpu::LaunchFuncOp::create(b, kernel, grid, block, /*shared=*/nullptr,
                            captureHostValues(kernel), /*token=*/nullptr,
                            /*dependencies=*/ValueRange(), cluster);
}

/// More groups than a grid holds take several launches.
void Dispatcher::launchInSlices(gpu::GPUFuncOp kernel, Launch launch) {
  bool checks = checksApart(problem, launch.schedule);
  int64_t slice = std::max<int64_t>(
      destination.maxGrid / launch.schedule.blocks / (checks ? 2 : 1), 1);
  emitFor(b, 0, launch.groups, slice, [&](const Int &first) {
    launch.firstGroup = first;
    launch.launchedGroups = min(launch.groups - first, slice).assume(1, slice);
    if (checks)
      launch.checkingGroups = launch.launchedGroups.ceilDiv(
          launch.geometry.threads * launch.geometry.blocks);
    emitLaunch(kernel, launch);
  });
}

/// With a kernel and not a memset, since the next launch can overlap with that.
/// It ends after the kernel before it, so the next one's wait covers both.
/// With `checks`, it also checks the indices.
void Dispatcher::clearMailboxes(Value pointer, const Int &bytes, bool checks) {
  constexpr int64_t kThreads = 256;
  gpu::GPUFuncOp kernel =
      addKernel(destination.kernels, problem.op, "_clear", kThreads);
  Int words = bytes / 8;
  Int threads = checks ? max(words, problem.domain.rows) : words;
  Int blocks = max(threads.ceilDiv(kThreads), 1);
  launchFlat(b, kernel, blocks, kThreads, 0, [&] {
    Hardware hardware(b, kernel);
    if (destination.arch.hasClusters) {
      hardware.releaseSuccessor();
      hardware.awaitPredecessor();
    }
    Int block(b, gpu::BlockIdOp::create(b, gpu::Dimension::x), 0,
              checks ? blocks.getHigh() - 1 : kMaxExchangeBytes);
    Int thread(b, gpu::ThreadIdOp::create(b, gpu::Dimension::x), 0,
               kThreads - 1);
    Int word = block * kThreads + thread;
    hardware.store(hardware.advance(pointer, b.getI64Type(), word),
                   Int(0).emit(b), word < words);
    if (checks)
      emitFlatChecks(b, kernel, problem, blocks, kThreads);
  });
}

void Dispatcher::launchCooperative(const Variant &variant, Launch launch) {
  Int resident = countResident(variant, launch.geometry);
  // A streamed row can do with any number of blocks, so the rows share them.
  Int &blocks = launch.geometry.blocks;
  if (!launch.schedule.needsRoom())
    blocks = min(blocks, max(resident / launch.groups, 1));
  launch.launchedGroups = max(min(launch.groups, resident / blocks), 1);

  Int bytes = launch.launchedGroups * blocks *
              launch.schedule.getExchangeBytes(problem.profile);
  launch.mailboxes = Hardware::getGlobalPointer(
      b, Int(b, memref::ExtractAlignedPointerAsIndexOp::create(b, mailboxes)));
  clearMailboxes(launch.mailboxes, bytes,
                 checksApart(problem, launch.schedule));
  emitLaunch(variant.kernel, launch);
}

/// How many blocks can be part of one launch and wait for each other.
Int Dispatcher::countResident(const Variant &variant,
                              const Geometry &geometry) {
  const Schedule &schedule = variant.schedule;
  Int resident =
      countResidentBlocks(b, variant.kernel, geometry.threads * geometry.rows,
                          schedule.usesCluster() ? geometry.blocks : 1);
  return schedule.usesWorkspace() ? min(resident, countMailboxBlocks(schedule))
                                  : resident;
}

void Dispatcher::launch(const Variant &variant) {
  const Schedule &schedule = variant.schedule;
  Launch launch{schedule, fitGeometry(schedule, problem.domain.width)};
  launch.overlaps = destination.arch.hasClusters;
  Int perGroup =
      launch.geometry.rows * (schedule.batch * schedule.getTileRows());
  launch.groups = problem.domain.rows.ceilDiv(perGroup).assume(1, Int::kMax);
  if (schedule.usesWorkspace())
    launchCooperative(variant, launch);
  else
    launchInSlices(variant.kernel, launch);
}

void Dispatcher::emit(ArrayRef<Schedule> schedules) {
  // Empty rows still have their checks, and results where an output has one
  // element per row.
  const Domain &domain = problem.domain;
  Bool hasWork = 0 < domain.rows;
  if (!problem.op.hasChecks() &&
      llvm::all_of(problem.buffers, [](const Buffer &buffer) {
        return !buffer.isOutput || buffer.spansRows;
      }))
    hasWork = hasWork & (0 < domain.width);
  if (hasWork.isFalse())
    return;

  emitIf(b, hasWork, [&] {
    Int choice = problem.op.selects() ? kSelecting : choose(schedules);
    emitIf(b, choice.equals(kSelecting),
           [&] { launchSelecting(b, problem, destination); });
    allocateMailboxes();
    for (auto [number, entry] : llvm::enumerate(variants))
      emitIf(b, choice.equals(static_cast<int64_t>(number)),
             [&, &variant = entry.second] { launch(variant); });
  });
}

void softmax::emitDispatch(RowsOp op, ArrayRef<Schedule> schedules,
                           const Destination &destination) {
  Dispatcher(op, destination).emit(schedules);
}
