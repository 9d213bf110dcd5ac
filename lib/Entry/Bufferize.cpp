// From a function on tensors to one on the caller's memrefs, and its sizes.

#include "mlir/Dialect/Bufferization/Transforms/Bufferize.h"
#include "Entry.h"
#include "Foreign/Foreign.h"
#include "States.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "softmax/Analysis/ControlFlow.h"
#include "softmax/Conversion/HostFunction.h"
#include "softmax/Support/Storage.h"

using namespace mlir;
using namespace mlir::softmax;

static MemRefType getStridedType(Type type) {
  return cast<MemRefType>(bufferization::getMemRefTypeWithFullyDynamicLayout(
      cast<TensorType>(type)));
}

static Value viewAsTensor(ImplicitLocOpBuilder &b, Value buffer, Type type,
                          bool writable) {
  return bufferization::ToTensorOp::create(b, type, buffer, /*restrict=*/true,
                                           writable);
}

static void takeMemRefs(func::FuncOp func) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(func.getLoc(), &func.front());
  for (BlockArgument argument : func.getArguments()) {
    Type type = argument.getType();
    bool isScalar = !isa<TensorType>(type);
    argument.setType(getStridedType(asOperand(type)));
    Value value = isScalar
                      ? memref::LoadOp::create(b, argument, ValueRange())
                      : viewAsTensor(b, argument, type, /*writable=*/false);
    argument.replaceAllUsesExcept(value, value.getDefiningOp());
  }
}

/// The ops that depend on a scalar which only running the function gives. Their
/// checks, like those in loops and branches, cannot be made ahead.
static DenseSet<Operation *> findLateOps(func::FuncOp func) {
  DenseSet<Operation *> late;
  auto isLate = [&](Value value) {
    return !isa<ShapedType>(value.getType()) &&
           late.contains(value.getDefiningOp());
  };
  for (Operation &op : func.getOps())
    if (controlsTensors(&op) || readsAny(&op, isLate))
      late.insert(&op);
  return late;
}

/// The sizes function has made these checks by the time that `func` runs.
static void dropAssertions(func::FuncOp func) {
  DenseSet<Operation *> late = findLateOps(func);
  for (Operation &op : llvm::make_early_inc_range(func.front()))
    if (isa<cf::AssertOp, ExpectSizeOp, ExpectWidthOp>(op) &&
        !late.contains(&op))
      op.erase();
}

static void addLateChecks(func::FuncOp func) {
  DenseSet<Operation *> late = findLateOps(func);
  forEachStep(func.front(), [&](Operation *op) {
    if (op->getParentOp() != func || late.contains(op))
      addSizeChecks(op);
  });
}

/// Leaves what computes or checks sizes ahead of the call.
static void eraseWork(func::FuncOp sizes) {
  DenseSet<Operation *> late = findLateOps(sizes);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(sizes.front())))
    if (op.use_empty() && !isa<func::ReturnOp>(op) &&
        (late.contains(&op) || isa<DestinationStyleOpInterface>(op) ||
         llvm::any_of(op.getResultTypes(), llvm::IsaPred<ShapedType>)))
      op.erase();
}

/// Drops checks that cannot fail, and names the input that each other tests.
static void attributeChecks(func::FuncOp func) {
  func.walk([](ExpectSizeOp check) {
    if (check.getFound() == check.getExpected())
      return check.erase();
    auto size = check.getFound().getDefiningOp<memref::DimOp>();
    auto input = size ? dyn_cast<BlockArgument>(size.getSource()) : nullptr;
    std::optional<int64_t> dim = size ? size.getConstantIndex() : std::nullopt;
    if (input && dim) {
      check.setInput(input.getArgNumber());
      check.setDim(*dim);
    }
  });
  func.walk([](cf::AssertOp check) {
    if (matchPattern(check.getArg(), m_One()))
      check.erase();
  });
}

/// A copy of `func` that returns its results' sizes needs none of its work.
static LogicalResult addSizesFunction(func::FuncOp func) {
  ImplicitLocOpBuilder b(func.getLoc(), func.getContext());
  b.setInsertionPointAfter(func);
  auto sizes = cast<func::FuncOp>(b.clone(*func));
  sizes.setName((func.getName() + kSizesSuffix).str());
  sizes.setPrivate();
  func->setAttr(kSizesAttr, SymbolRefAttr::get(sizes));
  for (Operation &op : sizes.getOps())
    addSizeChecks(&op);

  Operation *terminator = sizes.front().getTerminator();
  b.setInsertionPoint(terminator);
  SmallVector<Value> dims;
  for (Value result : terminator->getOperands())
    for (int64_t dim = 0; dim < cast<ShapedType>(result.getType()).getRank();
         ++dim)
      dims.push_back(tensor::DimOp::create(b, result, dim));
  terminator->setOperands(dims);
  updateType(sizes);
  // An assertion on elements keeps the op around it from being dropped as dead.
  // Folding comes after, since it may take for granted what is to be checked.
  resolveSizes(sizes);
  eraseWork(sizes);
  if (failed(simplifySizes(sizes)))
    return failure();
  attributeChecks(sizes);
  eraseWork(sizes);
  for (Operation &op : sizes.getOps())
    if (controlsTensors(&op) ||
        llvm::any_of(op.getOperandTypes(), llvm::IsaPred<TensorType>))
      return emitError(op.getLoc())
             << "cannot compile a size that does not follow from the inputs' "
                "sizes";
  return success();
}

/// Whether the result for `init` keeps or depends on any of its elements.
static bool needsContents(OpOperand &init) {
  Operation *op = init.getOwner();
  if (isa<RowsOp>(op) || init.get().getDefiningOp<tensor::EmptyOp>())
    return false;
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  return !structured || structured.payloadUsesValueFromOperand(&init) ||
         !structured.getMatchingIndexingMap(&init).isPermutation();
}

/// `output` in the shape that `collapse` is given, whose sizes `model` has.
static Value expandOutput(ImplicitLocOpBuilder &b, Value output,
                          tensor::CollapseShapeOp collapse, Value model) {
  output = b.createOrFold<memref::CastOp>(getStridedType(collapse.getType()),
                                          output);
  return memref::ExpandShapeOp::create(
      b, collapse.getSrcType().getShape(), output,
      collapse.getReassociationIndices(),
      tensor::getMixedSizes(b, b.getLoc(), model));
}

/// Gives each result an argument. An op that fills it writes straight into it.
static void passOutputs(func::FuncOp func) {
  Operation *terminator = func.front().getTerminator();
  ImplicitLocOpBuilder b(terminator->getLoc(), terminator);
  DenseSet<Value> placed;
  for (Value result : terminator->getOperands()) {
    Value output =
        func.front().addArgument(getStridedType(result.getType()), b.getLoc());
    while (auto cast = result.getDefiningOp<tensor::CastOp>())
      result = cast.getSource();
    auto collapse = result.getDefiningOp<tensor::CollapseShapeOp>();
    if (auto rows =
            collapse ? collapse.getSrc().getDefiningOp<RowsOp>() : nullptr) {
      b.setInsertionPoint(rows);
      result = collapse.getSrc();
      output =
          expandOutput(b, output, collapse,
                       rows.getTiedOpOperand(cast<OpResult>(result))->get());
    }
    auto writer = result.getDefiningOp<DestinationStyleOpInterface>();
    b.setInsertionPoint(writer ? writer : terminator);
    output = b.createOrFold<memref::CastOp>(getStridedType(result.getType()),
                                            output);
    OpOperand *init =
        writer ? writer.getTiedOpOperand(cast<OpResult>(result)) : nullptr;
    if (init && !needsContents(*init) && placed.insert(result).second)
      init->set(viewAsTensor(b, output, result.getType(), /*writable=*/true));
    b.setInsertionPoint(terminator);
    bufferization::MaterializeInDestinationOp::create(
        b, Type(), result, output, /*restrict=*/false, /*writable=*/true);
  }
  terminator->setOperands({});
  // A collapse that nothing reads any more would still be bufferized as a copy.
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(func.front())))
    if (isa<tensor::CastOp, tensor::CollapseShapeOp>(op) && op.use_empty())
      op.erase();
  updateType(func);
}

/// Gives each write a buffer that nothing else can see: that of the op before
/// it, if it goes on with that op's result alone, and else a new one. This
/// takes the place of One-Shot Bufferize's analysis, which needs quadratic time
/// on a chain. The workspace's plan reuses what it can.
static void separateWrites(func::FuncOp func) {
  forEachStep(func.front(), [](Operation *op) {
    auto writer = dyn_cast<DestinationStyleOpInterface>(op);
    if (!writer || isa<bufferization::MaterializeInDestinationOp>(op))
      return;
    ImplicitLocOpBuilder b(writer.getLoc(), writer);
    for (OpOperand &init : writer.getDpsInitsMutable()) {
      Value old = init.get();
      auto view = old.getDefiningOp<bufferization::ToTensorOp>();
      bool keeps = needsContents(init);
      if ((view && view.getWritable()) ||
          (keeps && old.hasOneUse() && old.getParentBlock() == op->getBlock() &&
           old.getDefiningOp<DestinationStyleOpInterface>()))
        continue;
      Value fresh = bufferization::AllocTensorOp::create(
          b, cast<RankedTensorType>(old.getType()),
          tensor::createDynamicDimValues(b, b.getLoc(), old));
      if (keeps)
        fresh = bufferization::MaterializeInDestinationOp::create(b, old, fresh)
                    .getResult();
      init.set(fresh);
    }
  });
  resolveSizes(func);
}

/// A copy is a row program too, with rows of one element.
static LogicalResult emitCopy(OpBuilder &builder, Location loc, Value from,
                              Value to) {
  if (from == to)
    return success();
  if (!isStorable(getElementTypeOrSelf(to))) {
    linalg::CopyOp::create(builder, loc, from, to);
    return success();
  }
  AffineMap identity =
      builder.getMultiDimIdentityMap(cast<MemRefType>(to.getType()).getRank());
  auto rows = RowsOp::create(builder, loc, from, to, ArrayRef<int64_t>(),
                             ArrayRef<AffineMap>{identity, identity});
  OpBuilder body = OpBuilder::atBlockBegin(rows.getBody());
  YieldOp::create(body, loc, rows.getBody()->getArgument(0));
  return success();
}

/// Whether output argument `output` may be the memory of `input`: one row
/// program writes it element by element, and is the last to read `input`.
static bool mayAlias(BlockArgument input, BlockArgument output) {
  if (input.getType() == output.getType() &&
      llvm::all_of(input.getUsers(), llvm::IsaPred<memref::DimOp>))
    return true;
  OpOperand *write = nullptr;
  for (OpOperand &use : output.getUses()) {
    auto user = dyn_cast<RowsOp>(use.getOwner());
    if (user && user.isDpsInit(&use))
      write = &use;
  }
  if (!write ||
      getStorageBytes(input.getType()) != getStorageBytes(output.getType()))
    return false;
  auto writer = cast<RowsOp>(write->getOwner());
  if (!writer.spansRows(write->getOperandNumber()))
    return false;
  return llvm::all_of(input.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (user == writer)
      return writer.getMap(use.getOperandNumber()) ==
             writer.getMap(write->getOperandNumber());
    if (isa<memref::DimOp>(user))
      return true;
    // A view may be read at any time.
    return llvm::none_of(user->getResultTypes(), llvm::IsaPred<MemRefType>) &&
           writer->getBlock()->findAncestorOpInBlock(*user)->isBeforeInBlock(
               writer);
  });
}

static void recordInPlace(func::FuncOp func, FunctionType signature) {
  unsigned inputs = signature.getNumInputs();
  SmallVector<int64_t> pairs;
  for (BlockArgument input : func.getArguments().take_front(inputs))
    for (BlockArgument output : func.getArguments().drop_front(inputs))
      if (isa<TensorType>(signature.getInput(input.getArgNumber())) &&
          mayAlias(input, output))
        pairs.append({input.getArgNumber(), output.getArgNumber() - inputs});
  func->setAttr(kInPlaceAttr, DenseI64ArrayAttr::get(func.getContext(), pairs));
}

LogicalResult softmax::bufferizeEntry(func::FuncOp func) {
  FunctionType signature = func.getFunctionType();
  takeMemRefs(func);
  updateType(func);
  if (failed(storeStates(func)) || failed(addSizesFunction(func)))
    return failure();
  addLateChecks(func);
  dropAssertions(func);
  if (failed(simplifySizes(func)))
    return failure();
  attributeChecks(func);
  passOutputs(func);
  separateWrites(func);
  func->setAttr(kSignatureAttr, TypeAttr::get(signature));

  bufferization::OneShotBufferizationOptions options;
  options.memCpyFn = emitCopy;
  bufferization::BufferizationState state;
  if (failed(bufferization::bufferizeOp(func, options, state)))
    return failure();
  if (failed(simplifySizes(func)))
    return failure();
  recordInPlace(func, signature);
  guardSteps(func);
  return success();
}
