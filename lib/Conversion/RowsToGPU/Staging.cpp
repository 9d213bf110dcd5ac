#include "Staging.h"

#include "softmax/Support/Float.h"

using namespace mlir;
using namespace mlir::softmax;

Staging::Staging(KernelContext &context, const Int &group)
    : context(context), copies(context.problem.buffers.size()) {
  const Schedule &schedule = context.schedule;
  if (schedule.access != Access::Staged)
    return;
  const Domain &domain = context.problem.domain;
  Int perGroup = context.geometry.rows * schedule.batch *
                 domain.width.assume(0, schedule.getMaxWidth());
  capacity = std::min(perGroup.getHigh(),
                      schedule.rows * schedule.batch * schedule.getMaxWidth());
  first = group * perGroup;
  count = min(domain.rows * domain.width - first, perGroup).assume(0, capacity);

  // A thread writes only the elements it has read, so an output can take the
  // place of an input of its size. But an input that is the same along the row
  // is read by all of the row's threads.
  std::multimap<int64_t, Value> reusable;
  RowsOp op = context.problem.op;
  for (auto [operand, buffer, copy] :
       llvm::enumerate(context.problem.buffers, copies)) {
    if (!buffer.spansRows)
      continue;
    auto input = reusable.find(buffer.getBytes());
    if (buffer.isOutput && input != reusable.end()) {
      copy = reusable.extract(input).mapped();
      continue;
    }
    copy = context.hardware.allocateShared(
        "rows", std::max<int64_t>(capacity, 1) * buffer.getBytes());
    if (!buffer.isOutput && context.problem.variation.variesInRow(
                                op.getBody()->getArgument(operand)))
      reusable.emplace(buffer.getBytes(), copy);
  }
}

void Staging::copy(bool outputs) {
  const Schedule &schedule = context.schedule;
  Hardware &hardware = context.hardware;
  Int thread = (context.rowSlot * context.geometry.threads + context.thread)
                   .assume(0, schedule.threads * schedule.rows - 1);
  int64_t step = schedule.threads * schedule.rows * schedule.vector;
  Int whole = count / schedule.vector * schedule.vector;
  Int mine = thread * schedule.vector;

  // All loads are issued before the first store waits for one.
  SmallVector<std::tuple<Value, Value, Bool>> stores;
  for (auto [buffer, base, shared] :
       llvm::zip(context.problem.buffers, context.bases, copies)) {
    if (!shared || buffer.isOutput != outputs)
      continue;
    Value from = hardware.advance(base, buffer.element, first), to = shared;
    if (outputs)
      std::swap(from, to);
    // A fill also pads past the last row, so that rows which do not exist can
    // be computed like the others. It stores wherever `fills` holds.
    auto move = [&, element = buffer.element](const Int &own, int64_t delta,
                                              int64_t lanes, const Int &end,
                                              const Bool &fills) {
      auto at = [&](Value pointer) {
        return hardware.advance(hardware.advance(pointer, element, own),
                                element, delta);
      };
      Bool valid = delta < end - own;
      Value words =
          hardware.loadWords(at(from), withLanes(element, lanes), valid);
      stores.emplace_back(at(to), words, outputs ? valid : fills);
    };
    // The last group may end within a vector, which then moves by elements.
    for (int64_t delta = 0; delta < capacity; delta += step) {
      Bool fills = mine + delta < capacity;
      move(mine, delta, schedule.vector, whole,
           fills & !(whole - mine).equals(delta));
    }
    Bool fills = thread < schedule.vector;
    move(whole + thread, 0, 1, count, fills & (whole < capacity));
  }
  for (auto &[pointer, words, valid] : stores)
    hardware.storeWords(pointer, words, valid);
}

void Staging::fill() {
  if (context.schedule.access != Access::Staged)
    return;
  copy(/*outputs=*/false);
  // Rows are read by other threads than those that staged them.
  gpu::BarrierOp::create(context.b);
}

void Staging::drain() {
  if (context.schedule.access != Access::Staged ||
      !writesRows(context.problem.op))
    return;
  // Vectors are drained by other threads than those that computed them.
  gpu::BarrierOp::create(context.b);
  copy(/*outputs=*/true);
}
