#include "States.h"

#include "Entry.h"
#include "Hoisting.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "softmax/Analysis/ControlFlow.h"
#include "softmax/Support/Int.h"

using namespace mlir;
using namespace mlir::softmax;

static Value allocate(ImplicitLocOpBuilder &b, Type type, ValueRange sizes) {
  auto tensor = cast<RankedTensorType>(type);
  return memref::AllocOp::create(
      b, MemRefType::get(tensor.getShape(), tensor.getElementType()), sizes);
}

static Value read(ImplicitLocOpBuilder &b, Value state, bool isWritable) {
  return bufferization::ToTensorOp::create(
      b, memref::getTensorTypeFromMemRefType(state.getType()), state,
      /*restrict=*/true, isWritable);
}

static void write(ImplicitLocOpBuilder &b, Value tensor, Value state) {
  bufferization::MaterializeInDestinationOp::create(
      b, Type(), tensor, state, /*restrict=*/false, /*writable=*/true);
}

/// Whether the one op that reads `argument` writes into it, so that a loop
/// fills a stack without copying it in each round.
static bool isUpdatedInPlace(Value argument) {
  SmallVector<OpOperand *> uses;
  for (OpOperand &use : argument.getUses())
    if (!isa<tensor::DimOp>(use.getOwner()))
      uses.push_back(&use);
  auto writer = uses.size() == 1
                    ? dyn_cast<DestinationStyleOpInterface>(uses[0]->getOwner())
                    : nullptr;
  return isa<BlockArgument>(argument) && writer && writer.isDpsInit(uses[0]) &&
         writer->getBlock() == argument.getParentBlock();
}

/// The buffer that `tensor` may lie in, if it is none of its own, and whether
/// it is then only a part or another shape of that.
static std::pair<Value, bool> findBuffer(Value tensor) {
  bool isView = false;
  while (Operation *op = tensor.getDefiningOp()) {
    if (auto whole = dyn_cast<bufferization::ToTensorOp>(op))
      return {whole.getBuffer(), isView};
    if (auto writer = dyn_cast<DestinationStyleOpInterface>(op)) {
      tensor = writer.getTiedOpOperand(cast<OpResult>(tensor))->get();
    } else if (isa<tensor::CastOp, tensor::CollapseShapeOp,
                   tensor::ExpandShapeOp, tensor::ExtractSliceOp>(op)) {
      tensor = op->getOperand(0);
      isView = true;
    } else {
      break;
    }
  }
  return {};
}

/// The dynamic sizes of a slot, before its op. A loop's are those at the start.
static FailureOr<Values> findSizes(const ControlFlow &flow,
                                   ControlFlow::Slot slot) {
  ImplicitLocOpBuilder b(flow.op->getLoc(), flow.op);
  SmallVector<OpOperand *> sources = flow.getSources(slot);
  if (slot.entry >= 0)
    return tensor::createDynamicDimValues(b, b.getLoc(), sources[0]->get());
  auto type = cast<RankedTensorType>(sources[0]->get().getType());
  if (type.hasStaticShape())
    return Values();

  // Nothing but this op keeps the sizes alive while they are resolved.
  SmallVector<Operation *> holders;
  for (OpOperand *use : sources) {
    b.setInsertionPoint(use->getOwner());
    holders.push_back(UnrealizedConversionCastOp::create(
        b, b.getIndexType(),
        tensor::createDynamicDimValues(b, b.getLoc(), use->get())));
  }
  resolveSizes(flow.op->getParentOfType<func::FuncOp>());
  b.setInsertionPoint(flow.op);
  Hoister hoister(flow.op);
  Values sizes;
  for (auto [branch, holder] : llvm::enumerate(holders)) {
    for (auto [dim, inner] : llvm::enumerate(holder->getOperands())) {
      Value size = hoister.hoist(inner);
      if (!size)
        return emitError(flow.op->getLoc())
               << "cannot compile a result whose size does not follow from "
                  "those before this op";
      if (branch == 0) {
        sizes.push_back(size);
        continue;
      }
      Value choice = flow.op->getOperand(0);
      if (auto cases = dyn_cast<scf::IndexSwitchOp>(flow.op))
        choice = (!Int(b, choice).equals(cases.getCases()[branch - 1])).emit(b);
      sizes[dim] = b.createOrFold<arith::SelectOp>(choice, sizes[dim], size);
    }
  }
  for (Operation *holder : holders)
    holder->erase();
  return sizes;
}

/// All values are read before any state is written, since one may be another's
/// old contents.
static void writeAll(Operation *last, ArrayRef<std::pair<Value, Value>> writes,
                     ArrayRef<Value> states) {
  ImplicitLocOpBuilder b(last->getLoc(), last);
  SmallVector<std::pair<Value, Value>> staged;
  for (auto [tensor, state] : writes) {
    Values sizes = state.getDefiningOp<memref::AllocOp>().getDynamicSizes();
    if (!isa<scf::IfOp, scf::IndexSwitchOp>(last->getParentOp()))
      for (auto [found, expected] : llvm::zip(
               tensor::createDynamicDimValues(b, b.getLoc(), tensor), sizes))
        cf::AssertOp::create(b, Int(b, found).equals(Int(b, expected)).emit(b),
                             "a loop changes the size of a tensor");
    auto [buffer, isView] = findBuffer(tensor);
    if (llvm::is_contained(states, buffer) && (buffer != state || isView)) {
      Value copy = allocate(b, tensor.getType(), sizes);
      write(b, tensor, copy);
      tensor = read(b, copy, /*isWritable=*/false);
    }
    staged.emplace_back(tensor, state);
  }
  for (auto [tensor, state] : staged)
    write(b, tensor, state);
}

static LogicalResult storeStates(ControlFlow flow) {
  auto slots =
      llvm::filter_to_vector(flow.getSlots(), [&](ControlFlow::Slot slot) {
        return isa<TensorType>(flow.getTargets(slot).front().getType());
      });
  ImplicitLocOpBuilder b(flow.op->getLoc(), flow.op);
  Values states;
  for (ControlFlow::Slot slot : slots) {
    FailureOr<Values> sizes = findSizes(flow, slot);
    if (failed(sizes))
      return failure();
    b.setInsertionPoint(flow.op);
    states.push_back(
        allocate(b, flow.getTargets(slot).front().getType(), *sizes));
  }
  for (auto [slot, state] : llvm::zip(slots, states)) {
    b.setInsertionPoint(flow.op);
    if (slot.entry >= 0)
      write(b, flow.getSources(slot).front()->get(), state);
    for (Value target : flow.getTargets(slot)) {
      b.setInsertionPointAfterValue(target);
      bool isWritable = isUpdatedInPlace(target);
      target.replaceAllUsesWith(read(b, state, isWritable));
    }
  }
  llvm::MapVector<Operation *, SmallVector<std::pair<Value, Value>>> writes;
  for (auto [slot, state] : llvm::zip(slots, states))
    for (OpOperand *use : flow.getSources(slot))
      if (use->getOwner() != flow.op)
        writes[use->getOwner()].emplace_back(use->get(), state);
  for (auto &[last, own] : writes)
    writeAll(last, own, states);
  flow.erase(slots);
  return success();
}

/// A loop with a step of 0 or less would not end.
static void checkStep(scf::ForOp loop) {
  if (getConstantIntValue(loop.getStep()).value_or(0) > 0)
    return;
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Int step(b, loop.getStep());
  cf::AssertOp::create(b, (0 < step).emit(b),
                       "scf.for: the step is not positive");
  loop.setStep(max(step, 1).emit(b, loop.getStep().getType()));
}

/// A branch takes its sizes from its blocks, so those come first.
static LogicalResult storeStates(Block &block) {
  for (Operation *op : llvm::filter_to_vector(llvm::make_pointer_range(block),
                                              controlsTensors)) {
    SmallVector<Block *> blocks;
    for (Region &region : op->getRegions())
      llvm::append_range(blocks, llvm::make_pointer_range(region));
    auto storeInner = [&] {
      return success(llvm::all_of(
          blocks, [](Block *inner) { return succeeded(storeStates(*inner)); }));
    };
    if (auto loop = dyn_cast<scf::ForOp>(op))
      checkStep(loop);
    ControlFlow flow(op);
    if (flow.isLoop() ? failed(storeStates(flow)) || failed(storeInner())
                      : failed(storeInner()) || failed(storeStates(flow)))
      return failure();
  }
  return success();
}

LogicalResult softmax::storeStates(func::FuncOp func) {
  return ::storeStates(func.front());
}

void softmax::guardSteps(func::FuncOp func) {
  bool mayHaveFailed = false;
  SmallVector<Operation *> guarded;
  forEachStep(func.front(), [&](Operation *op) {
    mayHaveFailed |= isa<cf::AssertOp, ExpectSizeOp, ExpectWidthOp>(op);
    if (isa<DestinationStyleOpInterface>(op))
      guarded.push_back(op);
    if (auto test = dyn_cast<scf::ConditionOp>(op)) {
      ImplicitLocOpBuilder b(op->getLoc(), op);
      test.getConditionMutable().assign(arith::AndIOp::create(
          b, test.getCondition(), IsAliveOp::create(b, b.getI1Type())));
    }
  });
  for (Operation *op : mayHaveFailed ? guarded : ArrayRef<Operation *>()) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    auto guard = scf::IfOp::create(b, IsAliveOp::create(b, b.getI1Type()));
    op->moveBefore(guard.thenYield());
  }
}
