#include "Inboxes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "softmax/Dialect/Schedule.h"

using namespace mlir;
using namespace mlir::softmax;

constexpr int64_t kInboxes = 2;

Inboxes::Inboxes(ImplicitLocOpBuilder &b, Hardware &hardware, const Int &blocks,
                 const Int &part, const Int &thread)
    : b(b), hardware(hardware), instructions(b), blocks(blocks), part(part),
      lane(thread % kWarpSize), word(b.getI64Type()),
      memory(hardware.allocateShared("inboxes", kInboxes * blocks.getHigh() *
                                                    kWarpSize *
                                                    countBytes(word))),
      rounds(hardware.allocateLocal(word, 1)), isOpen(blocks.is(1)) {
  LLVM::StoreOp::create(b, Int(0).emit(b), rounds);
  if (blocks.is(1))
    return;
  barriers = hardware.allocateShared("arrivals", kInboxes * countBytes(word));
  emitIf(b, thread.equals(0), [&] {
    for (int64_t inbox = 0; inbox < kInboxes; ++inbox)
      instructions.initBarrier(hardware.advance(barriers, word, inbox), 1);
    instructions.publishBarriers();
  });
  hardware.arriveAtCluster();
}

void Inboxes::open() {
  if (!std::exchange(isOpen, true))
    hardware.waitForCluster();
}

Value Inboxes::emitRound(Value own, const Int &count) {
  assert(isOpen && "the other blocks may have no barriers yet");
  Int round(b, LLVM::LoadOp::create(b, word, rounds), 0, 2 * kInboxes - 1);
  LLVM::StoreOp::create(b, ((round + 1) % (2 * kInboxes)).emit(b), rounds);
  Value inbox = hardware.advance(
      memory, word, round % kInboxes * (blocks.getHigh() * kWarpSize));
  Value slot = hardware.advance(inbox, word, part * kWarpSize + lane);
  // All lanes have read the round before.
  instructions.syncWarp();
  if (blocks.is(1)) {
    hardware.store(slot, own, lane < count);
    instructions.syncWarp();
    return inbox;
  }
  Value barrier = hardware.advance(barriers, word, round % kInboxes);
  emitIf(b, lane < count, [&] {
    emitFor(b, 0, blocks, 1, [&](const Int &block) {
      hardware.send(hardware.mapToBlock(slot, block), own,
                    hardware.mapToBlock(barrier, block));
    });
  });
  emitIf(b, lane.equals(0), [&] {
    instructions.announce(barrier, blocks * count * countBytes(word));
  });
  instructions.waitForPhase(barrier, round / kInboxes);
  return inbox;
}

Value Inboxes::read(Value inbox, const Int &block, const Int &lane, Type type) {
  return hardware.load(hardware.advance(inbox, word, block * kWarpSize + lane),
                       type);
}
