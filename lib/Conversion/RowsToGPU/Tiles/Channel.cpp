#include "Channel.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::softmax;

Value Channel::getBarrier(const Int &tile, bool isFull) const {
  return context.hardware.advance(barriers, context.b.getI64Type(),
                                  getStage(tile) + (isFull ? 0 : stages));
}

void Channel::initialize(int64_t copiers, int64_t storers,
                         int64_t consumers) const {
  for (int64_t stage = 0; stage < stages; ++stage) {
    context.instructions.initBarrier(getBarrier(stage, true),
                                     copiers + storers * kWarpSize);
    context.instructions.initBarrier(
        getBarrier(stage, false),
        cluster * consumers * (readers == Readers::Threads ? kWarpSize : 1));
  }
}

/// A new barrier counts as just past a phase of parity 1, so it starts empty.
void Channel::awaitEmpty(const Int &tile) const {
  context.instructions.waitForPhase(getBarrier(tile, false),
                                    1 - tile / stages % 2, /*sleeps=*/true);
}

Value Channel::claim(const Int &tile, int64_t bytes) const {
  awaitEmpty(tile);
  return announce(tile, bytes);
}

Value Channel::announce(const Int &tile, int64_t bytes) const {
  Value full = getBarrier(tile, true);
  context.instructions.announce(full, bytes);
  return full;
}

void Channel::publish(const Int &tile) const {
  context.instructions.arrive(getBarrier(tile, true));
}

void Channel::await(const Int &tile, bool sleeps) const {
  context.instructions.waitForPhase(getBarrier(tile, true), tile / stages % 2,
                                    sleeps);
}

void Channel::release(const Int &tile) const {
  Value empty = getBarrier(tile, false);
  if (!cluster.is(1)) {
    assert(readers == Readers::Units && "one lane speaks to each block");
    emitIf(context.b, context.lane < cluster, [&] {
      context.instructions.arrive(
          context.hardware.mapToBlock(empty, context.lane));
    });
    return;
  }
  emitIf(context.b, readers == Readers::Threads ? true : context.lane.equals(0),
         [&] { context.instructions.arrive(empty); });
}

Box::Box(const Problem &problem, unsigned input, unsigned sideDim,
         std::optional<unsigned> rowDim, ArrayRef<unsigned> outerDims,
         int64_t rows)
    : problem(&problem), input(input), sideDim(sideDim), rows(rows),
      dims{rowDim} {
  for (unsigned dim : llvm::reverse(outerDims))
    if (problem.buffers[input].span.test(dim) &&
        !problem.domain.sizes[dim].is(1))
      dims.emplace_back(dim);
}

Bool Box::isRepeated(unsigned dim) const {
  Bool isLone = problem->domain.sizes[dim].equals(1);
  return dim == dims.front()
             ? isLone
             : isLone | problem->buffers[input].strides[dim].equals(0);
}

Bool Box::isPossible() const {
  constexpr size_t kMaxRank = 5;
  constexpr int64_t kMaxStride = int64_t{1} << 38;
  const Buffer &buffer = problem->buffers[input];
  if (buffer.constant || dims.size() >= kMaxRank)
    return false;
  Bool possible = true;
  for (std::optional<unsigned> dim : dims) {
    if (!dim)
      continue;
    Bool irrelevant = isRepeated(*dim);
    Bool isForward = 0 < buffer.strides[*dim];
    possible = possible &
               (irrelevant | (isForward & (buffer.strides[*dim] < kMaxStride)));
  }
  return possible;
}

void Box::emitMap(ImplicitLocOpBuilder &b) {
  const Buffer &buffer = problem->buffers[input];
  Values sizes{problem->domain.sizes[sideDim].emit(b)}, strides;
  for (std::optional<unsigned> dim : dims) {
    Int size =
        dim ? Int::select(isRepeated(*dim), 1, problem->domain.sizes[*dim]) : 1;
    Int stride = dim ? buffer.strides[*dim] * buffer.getBytes() : 0;
    sizes.push_back(size.emit(b));
    strides.push_back(
        Int::select(size.equals(1), kMaxAccessBytes, stride).emit(b));
  }
  map = TensorMapOp::create(b, LLVM::LLVMPointerType::get(b.getContext()),
                            buffer.address.emit(b), sizes, strides, rows);
}

void Box::copy(TileContext &context, const Position &position,
               const SharedTile &to, Value barrier, const Int &cluster) const {
  std::optional<unsigned> rowDim = dims.front();
  SmallVector<Int> coordinates{0, rowDim ? position[*rowDim] : 0};
  for (std::optional<unsigned> dim : llvm::drop_begin(dims))
    coordinates.push_back(
        dim ? Int::select(problem->buffers[input].strides[*dim].equals(0), 0,
                          position[*dim])
            : 0);
  for (int64_t column = 0; column < to.getWidth(); column += kPanelBytes / 2) {
    coordinates[0] = position[sideDim] + column;
    context.instructions.copyBox(to.locate(0, 0, 0, 2 * column), map,
                                 coordinates, barrier, cluster);
  }
}
