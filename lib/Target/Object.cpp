// An object file: host code, the kernels' PTX, and the exported C functions.

#include "Descriptor.h"
#include "Versions.h"
#include "softmax/Conversion/HostFunction.h"
#include "softmax/Target/Emit.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

using namespace mlir::softmax;
using llvm::StringRef;

/// Each kernel has its own PTX, so the driver compiles only those that run.
static Error defineRecords(Program &program) {
  llvm::Module &host = *program.host;
  for (const Kernel &kernel : program.kernels) {
    llvm::GlobalVariable *record =
        host.getGlobalVariable(kernel.name + kRecordSuffix.str());
    if (!record)
      continue;
    Expected<std::string> ptx = emitPtx(program, kernel.name);
    if (!ptx)
      return ptx.takeError();
    record->replaceInitializer(llvm::ConstantStruct::getAnon(
        {addString(host, kernel.name), addString(host, *ptx),
         llvm::ConstantPointerNull::get(
             llvm::PointerType::getUnqual(host.getContext()))}));
    record->setLinkage(llvm::GlobalValue::InternalLinkage);
    record->setAlignment(llvm::Align(8));
  }
  return Error::success();
}

/// Exports `name`, which passes `descriptor`, if any, and its own arguments on.
static void addForwarder(llvm::Module &module, const llvm::Twine &name,
                         llvm::Type *result,
                         llvm::ArrayRef<llvm::Type *> parameters,
                         StringRef callee, llvm::Constant *descriptor) {
  auto *function = llvm::Function::Create(
      llvm::FunctionType::get(result, parameters, /*isVarArg=*/false),
      llvm::GlobalValue::ExternalLinkage, name, module);
  llvm::IRBuilder<> b(
      llvm::BasicBlock::Create(module.getContext(), "", function));
  llvm::SmallVector<llvm::Value *> arguments;
  llvm::SmallVector<llvm::Type *> types(parameters);
  if (descriptor) {
    arguments.push_back(descriptor);
    types.insert(types.begin(), descriptor->getType());
  }
  llvm::append_range(arguments, llvm::make_pointer_range(function->args()));
  auto *type = llvm::FunctionType::get(result, types, /*isVarArg=*/false);
  b.CreateRet(
      b.CreateCall(module.getOrInsertFunction(callee, type), arguments));
}

static void exportEntry(llvm::Module &host, const Entry &entry,
                        StringRef name) {
  llvm::IRBuilder<> b(host.getContext());
  llvm::Type *pointer = b.getPtrTy();
  llvm::GlobalVariable *descriptor = host.getGlobalVariable(entry.descriptor);
  descriptor->setLinkage(llvm::GlobalValue::InternalLinkage);
  addForwarder(host, name, b.getInt32Ty(),
               {pointer, pointer, pointer, b.getInt64Ty(), pointer},
               "softmaxRtCall", descriptor);
  addForwarder(host, name + "_query", b.getInt32Ty(),
               {pointer, pointer, pointer}, "softmaxRtQuery", descriptor);
  addForwarder(host, name + "_error", pointer, {}, "softmaxRtError", nullptr);
}

Error mlir::softmax::exportEntries(Program &program, StringRef prefix) {
  auto names = getExportedNames(program, prefix);
  if (!names)
    return names.takeError();
  if (Error error = defineRecords(program))
    return error;
  for (auto [entry, name] : llvm::zip(program.entries, *names))
    exportEntry(*program.host, entry, name);
  return Error::success();
}

/// Completes and optimizes the host module, for any CPU of this machine's kind.
static Expected<std::unique_ptr<llvm::TargetMachine>>
finishHost(Program &program, StringRef prefix) {
  if (Error error = exportEntries(program, prefix))
    return error;
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  llvm::Triple triple(llvm::sys::getProcessTriple());
  std::string problem;
  const llvm::Target *target =
      llvm::TargetRegistry::lookupTarget(triple, problem);
  if (!target)
    return makeError("{0}", problem);
  std::unique_ptr<llvm::TargetMachine> machine(target->createTargetMachine(
      triple, "generic", "", {}, llvm::Reloc::PIC_));
  if (triple.getArch() == llvm::Triple::x86_64)
    addVersions(*program.host);
  optimize(*program.host, *machine, "default<O1>");
  return machine;
}

Expected<std::string> mlir::softmax::emitObject(Program &program,
                                                StringRef prefix) {
  auto machine = finishHost(program, prefix);
  if (!machine)
    return machine.takeError();
  return generateCode(*program.host, **machine, /*assembly=*/false);
}

Expected<std::string> mlir::softmax::emitLLVM(Program &program,
                                              StringRef prefix) {
  if (auto machine = finishHost(program, prefix); !machine)
    return machine.takeError();
  std::string text;
  llvm::raw_string_ostream(text) << *program.host;
  return text;
}
