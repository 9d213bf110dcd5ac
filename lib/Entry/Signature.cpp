// --softmax-internal-normalize-signatures: public functions that take tensors
// and scalars, and give tensors.
//
// A buffer stands for the tensor that it holds at each point. One that is an
// argument becomes an input and, if it is written, also one more result.

#include "Entry.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "softmax/Analysis/ControlFlow.h"
#include "softmax/Support/Int.h"

using namespace mlir;
using namespace mlir::softmax;

static bool isBuffer(Value value) { return isa<MemRefType>(value.getType()); }

static RankedTensorType asTensor(Type buffer) {
  return cast<RankedTensorType>(memref::getTensorTypeFromMemRefType(buffer));
}

static bool isView(Operation *op) {
  return isa_and_present<memref::CastOp, memref::CollapseShapeOp,
                         memref::ExpandShapeOp, memref::SubViewOp>(op) &&
         isBuffer(op->getOperand(0)) && isBuffer(op->getResult(0));
}

static Value findRoot(Value buffer) {
  while (isView(buffer.getDefiningOp()))
    buffer = buffer.getDefiningOp()->getOperand(0);
  return buffer;
}

/// The buffers from outside that the ops in `op` write.
static SetVector<Value> findWritten(Operation *op) {
  SetVector<Value> written;
  op->walk([&](MemoryEffectOpInterface inner) {
    SmallVector<MemoryEffects::EffectInstance> effects;
    inner.getEffects(effects);
    for (const auto &effect : effects)
      if (Value buffer = effect.getValue();
          buffer && isBuffer(buffer) &&
          isa<MemoryEffects::Write>(effect.getEffect()) &&
          !op->isAncestor(findRoot(buffer).getParentBlock()->getParentOp()))
        written.insert(findRoot(buffer));
  });
  return written;
}

namespace {

class Tensorizer {
public:
  explicit Tensorizer(func::FuncOp func)
      : func(func), b(func.getLoc(), func.getContext()) {}

  LogicalResult run();

private:
  Value read(Value buffer);
  void write(Value buffer, Value tensor);
  LogicalResult visit(Block &block);
  LogicalResult visit(Operation *op);
  LogicalResult visitControl(Operation *op);
  LogicalResult visitWriter(DestinationStyleOpInterface op);
  Value define(Operation *op);

  func::FuncOp func;
  ImplicitLocOpBuilder b;
  /// By the root of each buffer.
  DenseMap<Value, Value> contents;
  SmallVector<Operation *> dead;
};

} // namespace

Value Tensorizer::read(Value buffer) {
  Operation *view = buffer.getDefiningOp();
  if (!isView(view))
    return contents.at(buffer);
  Value whole = read(view->getOperand(0));
  RankedTensorType type = asTensor(buffer.getType());
  if (auto part = dyn_cast<memref::SubViewOp>(view))
    return tensor::ExtractSliceOp::create(
        b, type, whole, part.getMixedOffsets(), part.getMixedSizes(),
        part.getMixedStrides());
  if (auto expand = dyn_cast<memref::ExpandShapeOp>(view))
    return tensor::ExpandShapeOp::create(b, type, whole,
                                         expand.getReassociationIndices(),
                                         expand.getMixedOutputShape());
  if (auto collapse = dyn_cast<memref::CollapseShapeOp>(view))
    return tensor::CollapseShapeOp::create(b, type, whole,
                                           collapse.getReassociationIndices());
  return b.createOrFold<tensor::CastOp>(type, whole);
}

void Tensorizer::write(Value buffer, Value tensor) {
  tensor = b.createOrFold<tensor::CastOp>(asTensor(buffer.getType()), tensor);
  Operation *view = buffer.getDefiningOp();
  if (!isView(view)) {
    contents[buffer] = tensor;
    return;
  }
  Value source = view->getOperand(0);
  RankedTensorType type = asTensor(source.getType());
  if (auto part = dyn_cast<memref::SubViewOp>(view))
    tensor = tensor::InsertSliceOp::create(
        b, tensor, read(source), part.getMixedOffsets(), part.getMixedSizes(),
        part.getMixedStrides());
  else if (auto expand = dyn_cast<memref::ExpandShapeOp>(view))
    tensor = tensor::CollapseShapeOp::create(b, type, tensor,
                                             expand.getReassociationIndices());
  else if (auto collapse = dyn_cast<memref::CollapseShapeOp>(view))
    tensor = tensor::ExpandShapeOp::create(
        b, type, tensor, collapse.getReassociationIndices(),
        tensor::getMixedSizes(b, b.getLoc(), read(source)));
  write(source, tensor);
}

/// Each buffer that it writes becomes a value that it passes on.
LogicalResult Tensorizer::visitControl(Operation *op) {
  SetVector<Value> written = findWritten(op);
  if (auto choice = dyn_cast<scf::IfOp>(op); choice && !choice.elseBlock()) {
    b.createBlock(&choice.getElseRegion());
    scf::YieldOp::create(b);
  }
  ControlFlow flow(op);
  SmallVector<ControlFlow::Slot> slots;
  for (Value buffer : written) {
    SmallVector<Value> sources(flow.isLoop() ? 2 : flow.op->getNumRegions(),
                               contents.at(buffer));
    slots.push_back(flow.append({flow.isLoop() ? 0 : -1, 0}, sources));
  }
  auto before = llvm::map_to_vector(
      written, [&](Value buffer) { return contents.at(buffer); });
  for (auto [number, region] : llvm::enumerate(flow.op->getRegions())) {
    for (auto [buffer, slot, old] : llvm::zip(written, slots, before))
      contents[buffer] = flow.isLoop() ? flow.getTargets(slot)[number] : old;
    if (failed(visit(region.front())))
      return failure();
    Operation *last = region.front().getTerminator();
    for (auto [index, buffer] : llvm::enumerate(written))
      last->setOperand(last->getNumOperands() - written.size() + index,
                       contents.at(buffer));
  }
  for (auto [buffer, slot] : llvm::zip(written, slots))
    contents[buffer] = flow.getTargets(slot).back();
  return success();
}

LogicalResult Tensorizer::visitWriter(DestinationStyleOpInterface op) {
  // A structured op reads and writes at once, where this would copy first.
  for (OpOperand &init : op.getDpsInitsMutable())
    for (OpOperand *input : op.getDpsInputOperands())
      if (isBuffer(init.get()) && input->get() != init.get() &&
          findRoot(input->get()) == findRoot(init.get()))
        return emitError(op.getLoc())
               << "cannot compile an op that writes one view of a buffer and "
                  "reads another";
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return isBuffer(operand) ? read(operand) : operand;
  });
  SmallVector<Type> types;
  for (OpOperand &init : op.getDpsInitsMutable())
    types.push_back(operands[init.getOperandNumber()].getType());
  Operation *copy = b.insert(Operation::create(
      op.getLoc(), op->getName(), types, operands, op->getRawDictionaryAttrs(),
      op->getPropertiesStorage(), {}, op->getNumRegions()));
  for (auto [region, old] : llvm::zip(copy->getRegions(), op->getRegions()))
    region.takeBody(old);
  for (auto [init, result] : llvm::zip(op.getDpsInits(), copy->getResults()))
    write(init, result);
  dead.push_back(op);
  return success();
}

/// The contents of a buffer that `op` makes, or null.
Value Tensorizer::define(Operation *op) {
  if (op->getNumResults() != 1 || !isBuffer(op->getResult(0)))
    return nullptr;
  RankedTensorType type = asTensor(op->getResult(0).getType());
  if (isa<memref::AllocOp, memref::AllocaOp>(op))
    return tensor::EmptyOp::create(
        b, type, op->getOperands().take_front(type.getNumDynamicDims()));
  if (auto buffer = dyn_cast<bufferization::ToBufferOp>(op))
    return buffer.getTensor();
  auto reference = dyn_cast<memref::GetGlobalOp>(op);
  auto global = reference
                    ? SymbolTable::lookupNearestSymbolFrom<memref::GlobalOp>(
                          op, reference.getNameAttr())
                    : nullptr;
  ElementsAttr constant = global ? global.getConstantInitValue() : nullptr;
  return constant ? arith::ConstantOp::create(b, constant) : Value();
}

LogicalResult Tensorizer::visit(Operation *op) {
  auto refuse = [&] {
    return emitError(op->getLoc())
           << "cannot compile '" << op->getName() << "' on a buffer";
  };
  bool takesBuffer = llvm::any_of(op->getOperands(), isBuffer);
  if (isControlFlow(op))
    return takesBuffer || llvm::any_of(op->getResults(), isBuffer)
               ? refuse()
               : visitControl(op);
  if (op->getNumRegions() > 0 && !findWritten(op).empty() && !takesBuffer)
    return refuse();
  // The body of a structured op may only read.
  if (takesBuffer && isa<linalg::LinalgOp>(op->getParentOp()) &&
      !isa<bufferization::ToTensorOp, memref::DimOp, memref::LoadOp>(op))
    return refuse();
  for (Region &region : op->getRegions())
    for (Block &block : region)
      if (failed(visit(block)))
        return failure();
  b.setLoc(op->getLoc());
  b.setInsertionPoint(op);
  if (Value first = define(op)) {
    contents[op->getResult(0)] = first;
  } else if (!takesBuffer) {
    return llvm::any_of(op->getResults(), isBuffer) ? refuse() : success();
  } else if (isa<func::ReturnOp>(op)) {
    for (OpOperand &use : op->getOpOperands())
      use.set(isBuffer(use.get()) ? read(use.get()) : use.get());
    return success();
  } else if (auto whole = dyn_cast<bufferization::ToTensorOp>(op)) {
    whole.replaceAllUsesWith(read(whole.getBuffer()));
  } else if (auto size = dyn_cast<memref::DimOp>(op)) {
    size.replaceAllUsesWith(
        b.createOrFold<tensor::DimOp>(read(size.getSource()), size.getIndex()));
  } else if (auto load = dyn_cast<memref::LoadOp>(op)) {
    load.replaceAllUsesWith(b.createOrFold<tensor::ExtractOp>(
        read(load.getMemRef()), load.getIndices()));
  } else if (auto store = dyn_cast<memref::StoreOp>(op)) {
    write(store.getMemRef(),
          tensor::InsertOp::create(b, store.getValue(), read(store.getMemRef()),
                                   store.getIndices()));
  } else if (isa<bufferization::MaterializeInDestinationOp, memref::CopyOp>(
                 op)) {
    Value from = op->getOperand(0), to = op->getOperand(1);
    if (!isBuffer(to) || !cast<ShapedType>(from.getType()).hasRank())
      return refuse();
    from = isBuffer(from) ? read(from) : from;
    Value old = read(to);
    for (int64_t dim = 0; dim < asTensor(to.getType()).getRank(); ++dim) {
      Int found(b, b.createOrFold<tensor::DimOp>(from, dim));
      Bool fits = found.equals(Int(b, b.createOrFold<tensor::DimOp>(old, dim)));
      cf::AssertOp::create(b, fits.emit(b), "a copy's buffer has another size");
    }
    write(to, from);
  } else if (auto writer = dyn_cast<DestinationStyleOpInterface>(op);
             writer && writer.hasPureBufferSemantics()) {
    return visitWriter(writer);
  } else if (!isView(op) && !isa<memref::DeallocOp>(op)) {
    return refuse();
  }
  dead.push_back(op);
  return success();
}

LogicalResult Tensorizer::visit(Block &block) {
  if (block.getParentOp() != func &&
      llvm::any_of(block.getArguments(), isBuffer))
    return emitError(block.getParentOp()->getLoc())
           << "cannot compile a block that takes a buffer";
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
    if (failed(visit(op)))
      return failure();
  return success();
}

LogicalResult Tensorizer::run() {
  Block &body = func.front();
  llvm::BitVector buffers;
  SmallVector<std::pair<Value, Value>> inputs;
  for (unsigned number = 0; number < body.getNumArguments(); ++number) {
    BlockArgument argument = body.getArgument(number);
    buffers.push_back(isBuffer(argument));
    if (!isBuffer(argument))
      continue;
    buffers.push_back(false);
    contents[argument] = body.insertArgument(
        ++number, asTensor(argument.getType()), argument.getLoc());
    inputs.emplace_back(argument, contents[argument]);
  }
  if (failed(visit(body)))
    return failure();
  Operation *last = body.getTerminator();
  for (auto [buffer, first] : inputs)
    if (contents.at(buffer) != first)
      last->insertOperands(last->getNumOperands(), contents.at(buffer));
  for (Operation *op : llvm::reverse(dead))
    op->erase();
  body.eraseArguments(buffers);
  return success();
}

static bool usesBuffers(func::FuncOp func) {
  auto find = [](Operation *op) {
    return llvm::any_of(op->getResults(), isBuffer) ? WalkResult::interrupt()
                                                    : WalkResult::advance();
  };
  return llvm::any_of(func.getArguments(), isBuffer) ||
         func.walk(find).wasInterrupted();
}

/// An index crosses the interface as an i64, and a result is always a tensor.
static void convertScalars(func::FuncOp func) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(func.getLoc(), &func.front());
  for (BlockArgument argument : func.getArguments()) {
    if (!argument.getType().isIndex())
      continue;
    argument.setType(b.getI64Type());
    auto index = arith::IndexCastOp::create(b, b.getIndexType(), argument);
    argument.replaceAllUsesExcept(index, index);
  }
  b.setInsertionPoint(func.front().getTerminator());
  for (OpOperand &use : func.front().getTerminator()->getOpOperands()) {
    if (use.get().getType().isIndex())
      use.set(arith::IndexCastOp::create(b, b.getI64Type(), use.get()));
    if (Type type = use.get().getType(); type.isIntOrFloat())
      use.set(tensor::FromElementsOp::create(b, RankedTensorType::get({}, type),
                                             use.get()));
  }
}

bool softmax::hasOtherSignature(func::FuncOp func) {
  return usesBuffers(func) ||
         llvm::any_of(func.getArgumentTypes(), llvm::IsaPred<IndexType>) ||
         llvm::any_of(func.getResultTypes(),
                      std::mem_fn(&Type::isIntOrIndexOrFloat));
}

LogicalResult softmax::normalizeSignature(func::FuncOp func) {
  if (!func.getBody().hasOneBlock() ||
      !isa<func::ReturnOp>(func.front().back()))
    return success();
  if (usesBuffers(func) && failed(Tensorizer(func).run()))
    return failure();
  convertScalars(func);
  updateType(func);
  return success();
}
