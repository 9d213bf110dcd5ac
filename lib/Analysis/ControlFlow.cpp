#include "softmax/Analysis/ControlFlow.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"

using namespace mlir;
using namespace mlir::softmax;
using Slot = ControlFlow::Slot;

bool softmax::isControlFlow(Operation *op) {
  return isa<scf::ForOp, scf::IfOp, scf::IndexSwitchOp, scf::WhileOp>(op);
}

bool softmax::controlsTensors(Operation *op) {
  auto isWhole = llvm::IsaPred<TensorType, BaseMemRefType>;
  auto find = [&](Operation *inner) {
    bool works = isa<DestinationStyleOpInterface>(inner) ||
                 llvm::any_of(inner->getResultTypes(), isWhole) ||
                 (isControlFlow(inner) &&
                  llvm::any_of(inner->getOperandTypes(), isWhole));
    return works ? WalkResult::interrupt() : WalkResult::advance();
  };
  return isControlFlow(op) &&
         op->walk<WalkOrder::PreOrder>(find).wasInterrupted();
}

void softmax::forEachStep(Block &block, function_ref<void(Operation *)> visit) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    bool controls = controlsTensors(&op);
    visit(&op);
    for (Region &region :
         controls ? op.getRegions() : MutableArrayRef<Region>())
      for (Block &inner : region)
        forEachStep(inner, visit);
  }
}

bool ControlFlow::isLoop() const { return isa<scf::ForOp, scf::WhileOp>(op); }

SmallVector<Slot> ControlFlow::getSlots() const {
  SmallVector<Slot> slots;
  auto loop = dyn_cast<scf::WhileOp>(op);
  llvm::BitVector passed(loop ? loop.getNumOperands() : 0);
  for (int exit = 0; exit < static_cast<int>(op->getNumResults()); ++exit) {
    slots.push_back({isa<scf::ForOp>(op) ? exit : -1, exit});
    auto argument =
        loop ? dyn_cast<BlockArgument>(loop.getConditionOp().getArgs()[exit])
             : nullptr;
    if (argument && argument.getOwner() == loop.getBeforeBody() &&
        !passed[argument.getArgNumber()]) {
      slots.back().entry = static_cast<int>(argument.getArgNumber());
      passed.set(argument.getArgNumber());
    }
  }
  for (unsigned entry : passed.flip().set_bits())
    slots.push_back({static_cast<int>(entry), -1});
  return slots;
}

SmallVector<OpOperand *> ControlFlow::getSources(Slot slot) const {
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return {&loop.getInitArgsMutable()[slot.entry],
            &loop.getBody()->getTerminator()->getOpOperand(slot.entry)};
  if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    if (slot.entry < 0)
      return {&loop.getConditionOp().getArgsMutable()[slot.exit]};
    return {&op->getOpOperand(slot.entry),
            &loop.getYieldOp()->getOpOperand(slot.entry)};
  }
  return llvm::map_to_vector(op->getRegions(), [&](Region &region) {
    return &region.front().getTerminator()->getOpOperand(slot.exit);
  });
}

SmallVector<Value> ControlFlow::getTargets(Slot slot) const {
  SmallVector<Value> targets;
  auto loop = dyn_cast<scf::WhileOp>(op);
  if (slot.entry >= 0)
    targets.push_back(op->getRegion(0).getArgument(slot.entry + !loop));
  if (slot.exit >= 0 && loop)
    targets.push_back(loop.getAfterArguments()[slot.exit]);
  if (slot.exit >= 0)
    targets.push_back(op->getResult(slot.exit));
  return targets;
}

void ControlFlow::setType(Slot slot, Type type) {
  for (Value target : getTargets(slot))
    target.setType(type);
}

/// `dropped` has the old results that the new op lacks.
void ControlFlow::rebuild(TypeRange types, const llvm::BitVector &dropped) {
  OpBuilder builder(op);
  Operation *rebuilt = builder.insert(
      Operation::create(op->getLoc(), op->getName(), types, op->getOperands(),
                        op->getRawDictionaryAttrs(), op->getPropertiesStorage(),
                        {}, op->getNumRegions()));
  for (auto [region, old] : llvm::zip(rebuilt->getRegions(), op->getRegions()))
    region.takeBody(old);
  auto next = rebuilt->result_begin();
  for (OpResult result : op->getResults())
    if (!dropped[result.getResultNumber()])
      result.replaceAllUsesWith(*next++);
  std::exchange(op, rebuilt)->erase();
}

Slot ControlFlow::append(Slot model, ValueRange sources) {
  auto add = [](Operation *user, Value value) {
    user->insertOperands(user->getNumOperands(), value);
  };
  auto getLast = [&](unsigned region) {
    return op->getRegion(region).front().getTerminator();
  };
  Type type = sources.front().getType();
  Slot slot;
  bool isWhile = isa<scf::WhileOp>(op);
  Value passed = sources.front();
  if (model.entry >= 0) {
    slot.entry = static_cast<int>(getLast(isWhile)->getNumOperands());
    add(op, sources.front());
    add(getLast(isWhile), sources.back());
    passed = op->getRegion(0).addArgument(type, op->getLoc());
  }
  if (model.exit < 0)
    return slot;
  if (isWhile) {
    add(getLast(0), passed);
    op->getRegion(1).addArgument(type, op->getLoc());
  } else if (!isLoop()) {
    for (auto [region, source] : llvm::enumerate(sources))
      add(getLast(region), source);
  }
  slot.exit = static_cast<int>(op->getNumResults());
  SmallVector<Type> types(op->getResultTypes());
  types.push_back(type);
  rebuild(types, llvm::BitVector(op->getNumResults()));
  return slot;
}

void ControlFlow::erase(ArrayRef<Slot> slots) {
  llvm::MapVector<Operation *, llvm::BitVector> operands;
  llvm::MapVector<Block *, llvm::BitVector> arguments;
  llvm::BitVector results(op->getNumResults());
  auto mark = [](llvm::BitVector &marks, unsigned number, unsigned count) {
    marks.resize(count);
    marks.set(number);
  };
  for (Slot slot : slots) {
    SmallVector<OpOperand *> sources = getSources(slot);
    if (isa<scf::WhileOp>(op) && slot.exit >= 0)
      sources.append(getSources({-1, slot.exit}));
    for (OpOperand *use : sources)
      mark(operands[use->getOwner()], use->getOperandNumber(),
           use->getOwner()->getNumOperands());
    for (Value target : getTargets(slot))
      if (auto argument = dyn_cast<BlockArgument>(target))
        mark(arguments[argument.getOwner()], argument.getArgNumber(),
             argument.getOwner()->getNumArguments());
    if (slot.exit >= 0)
      results.set(slot.exit);
  }
  for (auto &[user, marks] : operands)
    user->eraseOperands(marks);
  for (auto &[block, marks] : arguments)
    block->eraseArguments(marks);
  SmallVector<Type> types;
  for (OpResult result : op->getResults())
    if (!results[result.getResultNumber()])
      types.push_back(result.getType());
  rebuild(types, results);
}
