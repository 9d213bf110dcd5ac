// Turns the LLVM IR that the NVPTX back end would get into host code.

#include "Machine.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/NVPTXAddrSpace.h"

using namespace llvm;
using namespace mlir::softmax::emulator;
using mlir::softmax::makeError;

/// Unused bytes before each shared variable, so that an overrun hits no other.
constexpr uint64_t kSharedGap = 256;

static void layOutGlobals(Module &module, HostKernel &kernel) {
  uint64_t end = 0;
  for (GlobalVariable &global : make_early_inc_range(module.globals())) {
    std::string name = global.getName().str();
    uint64_t bytes =
        module.getDataLayout().getTypeAllocSize(global.getValueType());
    // The texts of assertions, which kernels share but never load.
    if (global.getAddressSpace() == NVPTXAS::ADDRESS_SPACE_GENERIC &&
        global.getName().starts_with("assert_"))
      continue;
    if (global.getAddressSpace() != NVPTXAS::ADDRESS_SPACE_SHARED) {
      global.setLinkage(GlobalValue::ExternalLinkage);
      kernel.constants.push_back({name, 0, bytes, /*writable=*/false});
      continue;
    }
    uint64_t begin = alignTo(end, kSharedGap) + kSharedGap;
    end = begin + bytes;
    kernel.shared.push_back({name, begin, bytes, /*writable=*/true});
    global.replaceAllUsesWith(ConstantExpr::getIntToPtr(
        ConstantInt::get(Type::getInt64Ty(module.getContext()), begin),
        global.getType()));
    global.eraseFromParent();
  }
}

static void checkAccess(Instruction &access) {
  IRBuilder<> b(&access);
  Module &module = *access.getModule();
  bool isStore = isa<StoreInst>(access);
  unsigned space = getLoadStoreAddressSpace(&access);
  bool isShared = space == NVPTXAS::ADDRESS_SPACE_SHARED ||
                  space == NVPTXAS::ADDRESS_SPACE_SHARED_CLUSTER;
  unsigned flags = (isStore ? kWrite : 0) | (isShared ? kShared : 0) |
                   (access.isAtomic() ? kAtomic : 0);
  Type *word = b.getInt64Ty();
  Value *checked = b.CreateCall(
      module.getOrInsertFunction("emulator.access", b.getPtrTy(), word, word,
                                 word, word),
      {b.CreatePtrToInt(getLoadStorePointerOperand(&access), word),
       b.getInt64(
           module.getDataLayout().getTypeStoreSize(getLoadStoreType(&access))),
       b.getInt64(getLoadStoreAlignment(&access).value()), b.getInt64(flags)});
  access.setOperand(isStore ? 1 : 0, checked);
  // The host's own memory need not be as aligned as the device's.
  if (!access.isAtomic())
    setLoadStoreAlignment(&access, Align(1));
}

/// Calls the hook of an intrinsic. The new call has none of its attributes, as
/// even reading a register depends on which fiber runs.
static Error redirect(CallInst &call) {
  Function *callee = call.getCalledFunction();
  StringRef name = callee ? callee->getName() : "inline assembly";
  if (name.consume_front("llvm.") && !name.starts_with("nvvm."))
    return Error::success();
  if (!getHooks().contains(name))
    return makeError("{0} is not emulated", name);
  IRBuilder<> b(&call);
  call.replaceAllUsesWith(b.CreateCall(
      call.getModule()->getOrInsertFunction(name, call.getFunctionType()),
      SmallVector<Value *>(call.args())));
  call.eraseFromParent();
  return Error::success();
}

/// Adds `void entry(const int64_t *arguments)`.
static void addEntry(Function &kernel, StringRef name) {
  IRBuilder<> b(kernel.getContext());
  Function *entry = Function::Create(
      FunctionType::get(b.getVoidTy(), b.getPtrTy(), /*isVarArg=*/false),
      GlobalValue::ExternalLinkage, name, kernel.getParent());
  b.SetInsertPoint(BasicBlock::Create(b.getContext(), "", entry));
  SmallVector<Value *> arguments;
  for (Argument &parameter : kernel.args())
    arguments.push_back(
        b.CreateLoad(parameter.getType(),
                     b.CreateConstGEP1_64(b.getInt64Ty(), entry->getArg(0),
                                          parameter.getArgNo())));
  b.CreateCall(&kernel, arguments);
  b.CreateRetVoid();
}

static int64_t getMaxThreads(const Function &kernel) {
  int64_t threads = 1;
  for (StringRef extent :
       split(kernel.getFnAttribute("nvvm.maxntid").getValueAsString(), ',')) {
    int64_t size = 0;
    if (extent.getAsInteger(10, size))
      return INT64_MAX;
    threads *= size;
  }
  return kernel.hasFnAttribute("nvvm.maxntid") ? threads : INT64_MAX;
}

Expected<HostKernel> mlir::softmax::emulator::instrument(Module &module,
                                                         StringRef name) {
  Function &function = *module.getFunction(name);
  HostKernel kernel{.name = name.str(),
                    .maxThreads = getMaxThreads(function),
                    .argumentCount = static_cast<int64_t>(function.arg_size()),
                    .entryName = (name + ".entry").str()};
  layOutGlobals(module, kernel);
  for (Instruction *inst :
       to_vector(make_pointer_range(instructions(function)))) {
    if (isa<LoadInst, StoreInst>(inst)) {
      checkAccess(*inst);
    } else if (auto *call = dyn_cast<CallInst>(inst)) {
      if (Error error = redirect(*call))
        return error;
    } else if (inst->mayReadOrWriteMemory()) {
      return makeError("{0} is not emulated", inst->getOpcodeName());
    }
  }
  function.setCallingConv(CallingConv::C);
  function.setAttributes({});
  function.setLinkage(GlobalValue::InternalLinkage);
  addEntry(function, kernel.entryName);
  return kernel;
}
