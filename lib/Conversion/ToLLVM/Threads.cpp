#include "Threads.h"

#include "../Duplicates.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/FunctionCallUtils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Transforms/RegionUtils.h"
#include "softmax/Support/Int.h"

using namespace mlir;
using namespace mlir::softmax;

/// Between a type and its counterpart in LLVM. The conversion removes these.
static Value retype(ImplicitLocOpBuilder &b, Value value, Type type) {
  if (value.getType() == type)
    return value;
  return UnrealizedConversionCastOp::create(b, type, value).getResult(0);
}

static Value getField(ImplicitLocOpBuilder &b, Value context, Type layout,
                      size_t number) {
  return LLVM::GEPOp::create(b, context.getType(), layout, context,
                             ArrayRef<LLVM::GEPArg>{0, int32_t(number)});
}

/// Gives the function that holds the body of `loop`.
static func::FuncOp lower(scf::ParallelOp loop, LLVM::LLVMFuncOp runtime,
                          SymbolTable &symbols,
                          const LLVMTypeConverter &converter) {
  SetVector<Value> used;
  getUsedValuesDefinedAbove(loop.getRegion(), used);
  Values captured, constants;
  for (Value value : used)
    (matchPattern(value, m_Constant()) ? constants : captured).push_back(value);
  SmallVector<Type> fields = llvm::map_to_vector(
      captured, [&](Value v) { return converter.convertType(v.getType()); });
  ImplicitLocOpBuilder b(loop.getLoc(), loop.getContext());
  Type layout = LLVM::LLVMStructType::getLiteral(b.getContext(), fields);
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());

  auto task = func::FuncOp::create(
      b, "softmax.task", b.getFunctionType({pointer, b.getI64Type()}, {}));
  task.setPrivate();
  symbols.insert(task);
  Block *entry = task.addEntryBlock();
  b.setInsertionPointToStart(entry);
  auto replace = [&](Value outer, Value inner) {
    replaceAllUsesInRegionWith(outer, inner, loop.getRegion());
  };
  for (Value constant : constants)
    replace(constant, b.clone(*constant.getDefiningOp())->getResult(0));
  for (auto [number, value] : llvm::enumerate(captured)) {
    Value field = getField(b, task.getArgument(0), layout, number);
    replace(value, retype(b, LLVM::LoadOp::create(b, fields[number], field),
                          value.getType()));
  }
  replace(loop.getInductionVars().front(),
          arith::IndexCastOp::create(b, b.getIndexType(), task.getArgument(1)));
  loop.getBody()->getTerminator()->erase();
  entry->getOperations().splice(entry->end(), loop.getBody()->getOperations());
  func::ReturnOp::create(b);

  b.setInsertionPointToStart(&loop->getParentOfType<func::FuncOp>().front());
  Value context = LLVM::AllocaOp::create(b, pointer, layout, Int(1).emit(b));
  b.setInsertionPoint(loop);
  for (auto [number, value] : llvm::enumerate(captured))
    LLVM::StoreOp::create(b, retype(b, value, fields[number]),
                          getField(b, context, layout, number));
  Value address =
      func::ConstantOp::create(b, task.getFunctionType(), task.getSymName());
  Value count = Int(b, loop.getUpperBound().front()).emit(b);
  LLVM::CallOp::create(b, runtime,
                       ValueRange{retype(b, address, pointer), context, count});
  loop.erase();
  return task;
}

LogicalResult softmax::lowerParallelLoops(ModuleOp module,
                                          const LLVMTypeConverter &converter) {
  SmallVector<scf::ParallelOp> loops;
  module.walk([&](scf::ParallelOp loop) { loops.push_back(loop); });
  if (loops.empty())
    return success();
  OpBuilder b(module.getContext());
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());
  FailureOr<LLVM::LLVMFuncOp> runtime = LLVM::lookupOrCreateFn(
      b, module, "softmaxRtParallel", {pointer, pointer, b.getI64Type()},
      LLVM::LLVMVoidType::get(b.getContext()), /*isVarArg=*/false,
      /*isReserved=*/true);
  if (failed(runtime))
    return failure();
  SymbolTable symbols(module);
  SmallVector<FunctionOpInterface> tasks;
  for (scf::ParallelOp loop : loops) {
    if (loop.getNumLoops() != 1 || loop.getNumResults() != 0 ||
        !isZeroInteger(loop.getLowerBound().front()) ||
        !isOneInteger(loop.getStep().front()) ||
        !loop->getParentOfType<func::FuncOp>())
      return emitError(loop.getLoc()) << "expected only the parallel loops "
                                         "that --softmax-to-loops emits";
    tasks.push_back(lower(loop, *runtime, symbols, converter));
  }
  mergeDuplicates(module, tasks);
  return success();
}
