// Keeps scalars that come from tensors' elements on the device.

#include "Foreign.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "softmax/Analysis/ControlFlow.h"
#include "softmax/Dialect/SoftmaxOps.h"
#include "softmax/Support/Storage.h"

using namespace mlir;
using namespace mlir::softmax;

bool softmax::readsAny(Operation *op, function_ref<bool(Value)> isData) {
  auto find = [&](Operation *inner) {
    bool reads = (isa<tensor::ExtractOp>(inner) && isScalarCode(op)) ||
                 llvm::any_of(inner->getOperands(), isData);
    return reads ? WalkResult::interrupt() : WalkResult::advance();
  };
  return op->walk(find).wasInterrupted();
}

bool softmax::isScalarCode(Operation *op) {
  return op->getNumResults() > 0 && !controlsTensors(op) &&
         llvm::all_of(op->getResultTypes(),
                      [](Type type) { return type.isIntOrIndexOrFloat(); });
}

/// Moves `op` into a structured op of rank 0. Its users now read what that
/// gives, through ops that are returned.
static SmallVector<tensor::ExtractOp> box(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  SmallVector<Value> boxes;
  for (Type type : op->getResultTypes())
    boxes.push_back(tensor::EmptyOp::create(b, ArrayRef<int64_t>(), type));
  auto generic = linalg::GenericOp::create(
      b, ValueRange(boxes).getTypes(), ValueRange(), boxes,
      SmallVector<AffineMap>(boxes.size(), b.getMultiDimIdentityMap(0)),
      ArrayRef<utils::IteratorType>(),
      [&](OpBuilder &inner, Location loc, ValueRange) {
        linalg::YieldOp::create(inner, loc, inner.clone(*op)->getResults());
      });
  SmallVector<tensor::ExtractOp> reads;
  for (auto [scalar, tensor] :
       llvm::zip(op->getResults(), generic.getResults())) {
    reads.push_back(tensor::ExtractOp::create(b, tensor, ValueRange()));
    scalar.replaceAllUsesWith(reads.back());
  }
  op->erase();
  return reads;
}

static Value addInput(RowsOp op, Value tensor) {
  unsigned number = op.getInputs().size();
  SmallVector<AffineMap> maps;
  for (unsigned operand = 0; operand < op.getNumOperands(); ++operand)
    maps.push_back(op.getMap(operand));
  maps.insert(maps.begin() + number,
              AffineMap::get(op.getDomainRank(), 0, op.getContext()));
  op.getInputsMutable().append(tensor);
  op.setMapsAttr(Builder(op.getContext()).getAffineMapArrayAttr(maps));
  return op.getBody()->addArgument(getElementTypeOrSelf(tensor),
                                   tensor.getLoc());
}

/// Whether a loop or a branch takes the value, so that the host has to read it.
static bool controls(OpOperand &use) {
  Operation *user = use.getOwner();
  return controlsTensors(
      user->hasTrait<OpTrait::IsTerminator>() ? user->getParentOp() : user);
}

/// Makes the op that holds `use` do the reading itself.
static LogicalResult sink(tensor::ExtractOp read, OpOperand &use) {
  Operation *user = use.getOwner();
  Operation *top = user;
  while (!isa<func::FuncOp>(top->getParentOp()) &&
         !controlsTensors(top->getParentOp()))
    top = top->getParentOp();
  IRRewriter rewriter(user);
  auto structured = dyn_cast<linalg::LinalgOp>(top);
  if (structured && user != top) {
    use.set(rewriter.clone(*read)->getResult(0));
    return success();
  }
  if (structured) {
    // A scalar and a tensor of rank 0 have the same indexing map.
    unsigned number = use.getOperandNumber();
    if (!isa<linalg::GenericOp>(top)) {
      auto generic = linalg::generalizeNamedOp(rewriter, structured);
      if (failed(generic))
        return top->emitOpError("cannot take a scalar from a tensor");
      top = *generic;
    }
    top->setOperand(number, read.getTensor());
    return success();
  }
  if (auto rows = dyn_cast<RowsOp>(top); rows && isStorable(read.getType())) {
    use.set(addInput(rows, read.getTensor()));
    return success();
  }
  InFlightDiagnostic error = emitError(user->getLoc());
  if (isa<cf::AssertOp>(user))
    error << "cannot compile an assertion on the elements of a tensor";
  else
    error
        << "cannot compile a size that does not follow from the inputs' sizes";
  error.attachNote(read.getLoc()) << "this depends on the elements of a tensor";
  return error;
}

LogicalResult softmax::boxScalars(func::FuncOp func) {
  SetVector<Operation *> reads;
  auto isRead = [&](Value value) {
    return reads.contains(value.getDefiningOp());
  };
  forEachStep(func.front(), [&](Operation *op) {
    if (!isScalarCode(op) || !readsAny(op, isRead))
      return;
    auto read = dyn_cast<tensor::ExtractOp>(op);
    if (read && read.getIndices().empty())
      reads.insert(read);
    else
      reads.insert_range(box(op));
  });
  for (Operation *read : reads) {
    // Sinking may replace an op, and with it other uses.
    auto find = [&] { return llvm::find_if_not(read->getUses(), controls); };
    while (find() != read->use_end())
      if (failed(sink(cast<tensor::ExtractOp>(read), *find())))
        return failure();
    if (read->use_empty())
      read->erase();
  }
  return success();
}
