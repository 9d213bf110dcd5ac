// --softmax-differentiate: reverse mode over the ops of a function.

#include "../Fuse/Structured.h"
#include "../Tidy.h"
#include "../Twins.h"
#include "Reverse.h"
#include "Transposes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "mlir/Transforms/RegionUtils.h"
#include "softmax/Transforms/Passes.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_DIFFERENTIATEPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

static bool isRequest(Operation *op) { return isa<GradientOp, SavedOp>(op); }

static bool holds(Operation *root, function_ref<bool(Operation *)> isSought) {
  auto visit = [&](Operation *op) {
    return isSought(op) ? WalkResult::interrupt() : WalkResult::advance();
  };
  return root->walk(visit).wasInterrupted();
}

static bool holdsFloats(Value value) {
  return isa<FloatType>(getElementTypeOrSelf(value));
}

/// The operands and the captured values whose numbers `op` may read.
static SetVector<Value> getSources(Operation *op) {
  SetVector<Value> sources;
  auto rows = dyn_cast<RowsOp>(op);
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  for (OpOperand &use : op->getOpOperands())
    if (!(rows && rows.isDpsInit(&use)) &&
        !(structured && !structured.payloadUsesValueFromOperand(&use)))
      sources.insert(use.get());
  getUsedValuesDefinedAbove(op->getRegions(), sources);
  sources.remove_if(std::not_fn(holdsFloats));
  return sources;
}

/// The ops of the request's block that `needed` comes from, in order. Adds what
/// they read.
static SmallVector<Operation *> findPath(Operation *request,
                                         DenseSet<Value> &needed) {
  SmallVector<Operation *> path;
  for (Operation *op = request; (op = op->getPrevNode());)
    if (llvm::any_of(op->getResults(),
                     [&](Value result) { return needed.contains(result); })) {
      path.push_back(op);
      needed.insert_range(getSources(op));
    }
  std::reverse(path.begin(), path.end());
  return path;
}

namespace {

/// Answers one `softmax.gradient` or `softmax.saved`.
class Request {
public:
  Request(Operation *op, llvm::MapVector<Operation *, Forward> &forwards)
      : request(op), b(op->getLoc(), op), forwards(forwards) {}

  LogicalResult answer();

private:
  void prepare(ValueRange outputs);
  FailureOr<Values> convertSaved(ValueRange tensors, TypeRange types);
  void add(Value tensor, Value gradient);
  LogicalResult visitProgram(const Forward &forward, ArrayRef<Value> own);
  LogicalResult visit(Operation *op);
  LogicalResult answer(GradientOp op);

  Operation *request;
  ImplicitLocOpBuilder b;
  llvm::MapVector<Operation *, Forward> &forwards;
  SmallVector<Operation *> path;
  Values saved;
  DenseSet<Value> active;
  DenseMap<Value, Value> cotangents, given;
};

} // namespace

void Request::prepare(ValueRange outputs) {
  DenseSet<Value> needed(llvm::from_range, outputs);
  for (Operation *op : findPath(request, needed))
    if (auto rows = dyn_cast<RowsOp>(op); rows && !forwards.contains(op)) {
      Forward forward = Forward::prepare(rows);
      forwards.insert({forward.op, forward});
    }
  needed = {llvm::from_range, outputs};
  path = findPath(request, needed);
  for (Operation *op : path)
    if (forwards.contains(op))
      saved.append(forwards.lookup(op).listSaved(needed));
}

/// From the request's types to those of `saved`, or back.
FailureOr<Values> Request::convertSaved(ValueRange tensors, TypeRange types) {
  Values converted;
  for (auto [tensor, type] : llvm::zip(tensors, types))
    converted.push_back(emitAlike(b, tensor, cast<RankedTensorType>(type)));
  if (tensors.size() == types.size() && !llvm::is_contained(converted, Value()))
    return converted;
  return request->emitOpError() << "expects the saved tensors to be ("
                                << ValueRange(saved).getTypes() << ")";
}

void Request::add(Value tensor, Value gradient) {
  Value &total = cotangents[tensor];
  if (!total) {
    total = gradient;
    return;
  }
  auto type = cast<RankedTensorType>(tensor.getType());
  AffineMap map = b.getMultiDimIdentityMap(type.getRank());
  RowsBuilder builder(request, type.getRank(), {});
  FloatBuilder &f = builder.f;
  Value first = f.widen(builder.read(total, map));
  builder.write(emitInit(builder.outside, type, tensor), map,
                f.add(first, f.widen(builder.read(gradient, map))));
  total = builder.finish().getResult(0);
}

LogicalResult Request::visitProgram(const Forward &forward,
                                    ArrayRef<Value> own) {
  RowsOp op = forward.op;
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  if (llvm::any_of(captured, [&](Value each) { return active.contains(each); }))
    return emitError(op.getLoc())
           << "cannot differentiate a scalar from outside a row program: pass "
              "it as a tensor of rank 0";
  FailureOr<Values> gradients = differentiate(
      forward, own, [&](Value input) { return active.contains(input); },
      [&](Value result) { return given.lookup_or(result, result); }, request);
  if (failed(gradients))
    return failure();
  for (auto [input, gradient] : llvm::zip(op.getInputs(), *gradients))
    if (gradient)
      add(input, gradient);
  return success();
}

LogicalResult Request::visit(Operation *op) {
  auto lookup = [&](Value result) { return cotangents.lookup(result); };
  if (llvm::none_of(op->getResults(), lookup))
    return success();
  b.setLoc(op->getLoc());
  if (forwards.contains(op))
    return visitProgram(forwards.lookup(op),
                        llvm::map_to_vector(op->getResults(), lookup));
  std::optional<Structured> structured = Structured::analyze(op);
  if (OwningOpRef<RowsOp> rows =
          structured ? convertToRows(*structured) : nullptr)
    return visitProgram(
        {*rows, rows->getNumResults()},
        llvm::map_to_vector(structured->results,
                            [&](const Structured::Result &result) {
                              return lookup(result.tensor);
                            }));
  SetVector<Value> sources = getSources(op);
  for (OpOperand &use : op->getOpOperands()) {
    if (!active.contains(use.get()) ||
        !isa<RankedTensorType>(use.get().getType()))
      continue;
    if (Value gradient = transposeMove(b, use, lookup(op->getResult(0)))) {
      add(use.get(),
          b.createOrFold<tensor::CastOp>(use.get().getType(), gradient));
      sources.remove(use.get());
    }
  }
  if (llvm::any_of(sources, [&](Value each) { return active.contains(each); }))
    return emitError(op->getLoc()) << "cannot differentiate " << op->getName();
  return success();
}

LogicalResult Request::answer(GradientOp op) {
  prepare(op.getOutputs());
  if (!op.getSaved().empty()) {
    FailureOr<Values> tensors =
        convertSaved(op.getSaved(), ValueRange(saved).getTypes());
    if (failed(tensors))
      return failure();
    for (auto [own, tensor] : llvm::zip(saved, *tensors))
      given[own] = tensor;
  }

  active.insert_range(op.getInputs());
  for (Operation *each : path)
    if (llvm::any_of(getSources(each),
                     [&](Value source) { return active.contains(source); }))
      active.insert_range(
          llvm::make_filter_range(each->getResults(), holdsFloats));
  for (auto [output, cotangent] :
       llvm::zip(op.getOutputs(), op.getCotangents()))
    if (active.contains(output))
      add(output, cotangent);
  for (Operation *each : llvm::reverse(path))
    if (failed(visit(each)))
      return failure();
  for (auto [input, result] : llvm::zip(op.getInputs(), op.getGradients())) {
    Value gradient = cotangents.lookup(input);
    result.replaceAllUsesWith(gradient ? gradient : emitZeros(b, input));
  }
  return success();
}

LogicalResult Request::answer() {
  if (auto gradient = dyn_cast<GradientOp>(request))
    return answer(gradient);
  prepare(request->getOperands());
  FailureOr<Values> results = convertSaved(saved, request->getResultTypes());
  if (failed(results))
    return failure();
  request->replaceAllUsesWith(*results);
  return success();
}

static LogicalResult answerAll(Block &block) {
  llvm::MapVector<Operation *, Forward> forwards;
  auto requests =
      llvm::filter_to_vector(llvm::make_pointer_range(block), isRequest);
  for (Operation *request : requests) {
    if (failed(Request(request, forwards).answer()))
      return failure();
    request->erase();
  }
  for (const Forward &forward : llvm::make_second_range(forwards))
    forward.trim();
  eraseDeadOps(block);
  mergeTwins(block);
  return success();
}

/// Adds the function that the pass's description tells of.
static LogicalResult addGradient(func::FuncOp func) {
  auto isFloatTensor = [](Value value) {
    return isa<RankedTensorType>(value.getType()) && holdsFloats(value);
  };
  if (!func.isPublic() || !func.getBody().hasOneBlock() ||
      llvm::none_of(func.getArguments(), isFloatTensor) ||
      llvm::none_of(func.front().getTerminator()->getOperands(), isFloatTensor))
    return success();
  std::string name = (func.getName() + "_gradient").str();
  if (SymbolTable::lookupSymbolIn(func->getParentOp(), name))
    return emitError(func.getLoc())
           << "cannot add @" << name << ": the name is taken";
  ImplicitLocOpBuilder b(func.getLoc(), func.getContext());
  b.setInsertionPointAfter(func);
  auto made = func::FuncOp::create(b, name, func.getFunctionType());
  IRMapping copies;
  func.getBody().cloneInto(&made.getBody(), copies);
  Block &body = made.front();
  Operation *exit = body.getTerminator();
  Values inputs =
      llvm::filter_to_vector(ValueRange(body.getArguments()), isFloatTensor);
  Values outputs = llvm::filter_to_vector(exit->getOperands(), isFloatTensor);
  Values cotangents = llvm::map_to_vector(outputs, [&](Value output) -> Value {
    return body.addArgument(output.getType(), func.getLoc());
  });
  b.setInsertionPoint(exit);
  exit->setOperands(GradientOp::create(b, ValueRange(inputs).getTypes(),
                                       outputs, cotangents, inputs,
                                       ValueRange())
                        .getGradients());
  made.setType(
      b.getFunctionType(body.getArgumentTypes(), exit->getOperandTypes()));
  return success();
}

namespace {
struct Differentiate : softmax::impl::DifferentiatePassBase<Differentiate> {
  using Base::Base;

  /// A function that holds a request is inlined only once that is answered.
  LogicalResult answerRound(ModuleOp module) {
    OpPassManager pm(ModuleOp::getOperationName());
    if (holds(module, llvm::IsaPred<func::CallOp>))
      pm.addPass(createInlinerPass({}, [](OpPassManager &) {}));
    pm.addPass(createRaisePass());
    pm.addPass(createDecomposePass());
    if (failed(runPipeline(pm, module)))
      return failure();
    auto waits = [](Operation *op) {
      auto call = dyn_cast<func::CallOp>(op);
      Operation *callee = call ? call.resolveCallable() : nullptr;
      return callee && holds(callee, isRequest);
    };
    SetVector<Block *> all, ready;
    module.walk([&](Operation *op) {
      if (isRequest(op) && all.insert(op->getBlock()) &&
          !holds(op->getParentOp(), waits))
        ready.insert(op->getBlock());
    });
    return success(llvm::all_of(ready.empty() ? all : ready, [](Block *block) {
      return succeeded(answerAll(*block));
    }));
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!onRequest && !holds(module, isRequest))
      for (auto func : llvm::to_vector(module.getOps<func::FuncOp>()))
        if (failed(addGradient(func)))
          return signalPassFailure();
    while (holds(module, isRequest))
      if (failed(answerRound(module)))
        return signalPassFailure();
  }
};
} // namespace
