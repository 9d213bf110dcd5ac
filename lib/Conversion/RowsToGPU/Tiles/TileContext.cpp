#include "TileContext.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "softmax/Conversion/HostFunction.h"

using namespace mlir;
using namespace mlir::softmax;

TileContext::TileContext(ImplicitLocOpBuilder &b, gpu::GPUFuncOp kernel,
                         const Problem &problem, const TileSchedule &tiles,
                         int64_t threads, const Int &cluster)
    : b(b), f(b), hardware(b, kernel), instructions(b), problem(problem),
      tiles(tiles), cluster(cluster),
      thread(b, gpu::ThreadIdOp::create(b, gpu::Dimension::x), 0, threads - 1),
      lane(thread % kWarpSize) {
  for (const Buffer &buffer : problem.buffers)
    bases.push_back(buffer.getBase(hardware));
}

gpu::GPUFuncOp softmax::addTileKernel(const Destination &destination, RowsOp op,
                                      StringRef suffix,
                                      const TileSchedule &tiles) {
  gpu::GPUFuncOp kernel =
      addKernel(destination.kernels, op, suffix, tiles.countThreads());
  kernel->setAttr(kScheduleAttr, tiles.toAttr(op.getContext()));
  // Without this, ptxas saves registers for blocks that could not fit anyway.
  kernel->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                  Builder(op).getI32IntegerAttr(1));
  return kernel;
}

Bool softmax::isAligned(const Problem &problem, unsigned operand, unsigned dim,
                        int64_t unit) {
  const Buffer &buffer = problem.buffers[operand];
  Bool aligned = (buffer.address % (unit * buffer.getBytes())).equals(0);
  for (unsigned each : buffer.span.set_bits()) {
    const Int &stride = buffer.strides[each];
    Bool fits = each == dim ? stride.equals(1) : (stride % unit).equals(0);
    aligned = aligned & (problem.domain.sizes[each].equals(1) | fits);
  }
  return aligned;
}

Values softmax::emitWhile(ImplicitLocOpBuilder &b, ValueRange carried,
                          function_ref<Bool(Values &)> goesOn,
                          function_ref<Values(ValueRange)> body) {
  auto before = [&](OpBuilder &, Location, ValueRange old) {
    Values passed = old;
    Value condition = goesOn(passed).emit(b);
    scf::ConditionOp::create(b, condition, passed);
  };
  auto after = [&](OpBuilder &, Location, ValueRange old) {
    scf::YieldOp::create(b, body(old));
  };
  return scf::WhileOp::create(b, carried.getTypes(), carried, before, after)
      .getResults();
}

Value softmax::reserveWorkspace(ImplicitLocOpBuilder &b, const Int &bytes) {
  Value buffer = memref::AllocOp::create(
      b, MemRefType::get(ShapedType::kDynamic, b.getI8Type()),
      bytes.emit(b, b.getIndexType()));
  return Hardware::getGlobalPointer(
      b, Int(b, memref::ExtractAlignedPointerAsIndexOp::create(b, buffer)));
}

void softmax::clearCounters(ImplicitLocOpBuilder &b,
                            const Destination &destination, Operation *op,
                            Value counters, const Int &count) {
  constexpr int64_t kThreads = 256;
  gpu::GPUFuncOp kernel =
      addKernel(destination.kernels, op, "_clear", kThreads);
  launchFlat(b, kernel, count.ceilDiv(kThreads), kThreads, 0, [&] {
    Hardware hardware(b, kernel);
    hardware.awaitPredecessor();
    Int place =
        Int(b, gpu::BlockIdOp::create(b, gpu::Dimension::x), 0, INT32_MAX) *
            kThreads +
        Int(b, gpu::ThreadIdOp::create(b, gpu::Dimension::x), 0, kThreads - 1);
    hardware.store(hardware.advance(counters, b.getI32Type(), place),
                   Int(0).emit(b, b.getI32Type()), place < count);
  });
}

Value TileContext::getPointer(unsigned operand, const Position &position) {
  const Buffer &buffer = problem.buffers[operand];
  Int offset;
  for (auto [coordinate, stride] : llvm::zip(position, buffer.strides))
    offset = offset + coordinate * stride;
  return hardware.advance(bases[operand], buffer.element, offset);
}

void TileContext::pinLaunchedShared() {
  hardware.pinLaunchedShared(instructions.maxOverLanes(
      hardware.getAddress(hardware.getLaunchedShared()).assume(0, INT32_MAX)));
}

Int TileContext::getBlock(const Int &blocks) const {
  return {b, gpu::BlockIdOp::create(b, gpu::Dimension::x), 0,
          std::min<int64_t>(blocks.getHigh(), INT32_MAX) - 1};
}

Peers TileContext::getLanes(const Int &count) {
  return {count, [this](Value value, const Int &distance) {
            return hardware.shuffle(value, distance);
          }};
}

Values softmax::flatten(const Grid &grid) {
  Values values;
  for (const Values &row : grid)
    values.append(row);
  return values;
}

Grid softmax::toGrid(ValueRange values, size_t rows) {
  Grid grid;
  size_t length = values.size() / rows;
  for (size_t row = 0; row < rows; ++row)
    grid.emplace_back(values.slice(row * length, length));
  return grid;
}

Places Places::inRuns(const Int &first, int64_t count, int64_t run,
                      int64_t step) {
  Places places{first};
  for (int64_t number = 0; number < count; ++number)
    places.offsets.push_back(number / run * step + number % run);
  return places;
}
