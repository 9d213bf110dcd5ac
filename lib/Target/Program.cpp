#include "softmax/Target/Program.h"

#include "Descriptor.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "softmax/Conversion/HostFunction.h"
#include "softmax/Conversion/Passes.h"
#include "softmax/Support/Storage.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace mlir;
using namespace mlir::softmax;

/// `--softmax-to-nvvm` leaves it as text.
static Attribute findSchedule(Operation *kernel) {
  Attribute schedule = kernel->getAttr(kScheduleAttr);
  auto text = dyn_cast_if_present<StringAttr>(schedule);
  return text ? parseAttribute(text, kernel->getContext()) : schedule;
}

static LogicalResult translateKernels(ModuleOp module,
                                      llvm::LLVMContext &context,
                                      Program &program) {
  for (auto kernels : module.getOps<gpu::GPUModuleOp>()) {
    ArrayAttr targets = kernels.getTargetsAttr();
    auto target =
        targets ? dyn_cast<NVVM::NVVMTargetAttr>(targets[0]) : nullptr;
    if (program.device || !target)
      return emitError(kernels.getLoc())
             << "expected only the one gpu.module that --softmax-to-gpu emits";
    program.chip = target.getChip();
    program.features = target.getFeatures();
    for (auto kernel : kernels.getOps<LLVM::LLVMFuncOp>())
      if (!kernel.isExternal())
        program.kernels.push_back(
            {kernel.getName().str(), findSchedule(kernel)});
    program.device = translateModuleToLLVMIR(kernels, context);
    if (!program.device)
      return failure();
  }
  return success();
}

/// The three host functions of an entry are known by these names in LLVM IR.
/// The user's own name could be that of a C function that generated code calls.
static std::string getHostName(size_t entry, StringRef part) {
  return ("softmax.entry" + Twine(entry) + "." + part).str();
}

/// Whether `func` takes memrefs for `tensors`, and gives `results` sizes.
static bool hasType(func::FuncOp func, TypeRange tensors, size_t results) {
  auto matches = [](Type memref, Type tensor) {
    auto a = dyn_cast<MemRefType>(memref);
    RankedTensorType b = asOperand(tensor);
    return a && b && a.getShape() == b.getShape() &&
           a.getElementType() == b.getElementType();
  };
  return func && !func.isExternal() && func.getNumResults() == results &&
         llvm::equal(func.getArgumentTypes(), tensors, matches);
}

/// Host functions may have been edited, so nothing about them is taken on
/// trust.
static LogicalResult addEntry(func::FuncOp run, SymbolTable &symbols,
                              Program &program) {
  auto follow = [&](StringRef attr) {
    auto name = run->getAttrOfType<FlatSymbolRefAttr>(attr);
    return name ? symbols.lookup<func::FuncOp>(name.getAttr()) : nullptr;
  };
  func::FuncOp sizes = follow(kSizesAttr), workspace = follow(kWorkspaceAttr);
  auto inPlace = run->getAttrOfType<DenseI64ArrayAttr>(kInPlaceAttr);
  FunctionType signature = getSignature(run);
  SmallVector<Type> tensors(signature.getInputs());
  llvm::append_range(tensors, signature.getResults());
  bool valid = inPlace && llvm::all_of(signature.getResults(), isPlainTensor) &&
               hasType(workspace, tensors, 1);
  size_t dims = 0;
  for (Type type : valid ? signature.getResults() : ArrayRef<Type>())
    dims += cast<ShapedType>(type).getRank();
  tensors.push_back(RankedTensorType::get(
      ShapedType::kDynamic, IntegerType::get(run.getContext(), 8)));
  if (!valid || !hasType(sizes, signature.getInputs(), dims) ||
      !hasType(run, tensors, 0))
    return emitError(run.getLoc())
           << "@" << run.getName() << " does not agree with its "
           << kSignatureAttr << ", or lacks the functions that go with it";

  size_t number = program.entries.size();
  program.entries.push_back({run.getName().str(), signature,
                             llvm::to_vector(inPlace.asArrayRef()),
                             getHostName(number, "descriptor")});
  run->setDiscardableAttrs(DictionaryAttr::get(run.getContext()));
  run.setName(getHostName(number, "run"));
  sizes.setName(getHostName(number, "sizes"));
  workspace.setName(getHostName(number, "workspace"));
  return success();
}

FailureOr<Program> Program::translate(ModuleOp module,
                                      llvm::LLVMContext &context) {
  Program program;
  if (failed(translateKernels(module, context, program)))
    return failure();
  SymbolTable symbols(module);
  for (auto func : module.getOps<func::FuncOp>())
    if (func->hasAttr(kSignatureAttr) &&
        failed(addEntry(func, symbols, program)))
      return failure();

  PassManager pm(module.getContext());
  pm.addPass(createHostToLLVMPass());
  if (failed(pm.run(module)))
    return failure();
  program.host = translateModuleToLLVMIR(module, context);
  if (!program.host)
    return failure();
  for (llvm::Function &function : *program.host)
    if (!function.isDeclaration())
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
  for (auto [number, entry] : llvm::enumerate(program.entries)) {
    auto get = [&](StringRef part) {
      return program.host->getFunction(getHostName(number, part));
    };
    addDescriptor(entry, get("sizes"), get("workspace"), get("run"));
  }
  return program;
}

std::unique_ptr<llvm::Module> Program::extractKernel(StringRef name) const {
  llvm::ValueToValueMapTy mapping;
  std::unique_ptr<llvm::Module> module =
      llvm::CloneModule(*device, mapping, [&](const llvm::GlobalValue *value) {
        return !isa<llvm::Function>(value) || value->getName() == name;
      });
  SmallVector<llvm::GlobalValue *> unused;
  for (llvm::GlobalValue &value : module->global_values())
    if (value.use_empty() && value.getName() != name)
      unused.push_back(&value);
  for (llvm::GlobalValue *value : unused)
    value->eraseFromParent();
  return module;
}
