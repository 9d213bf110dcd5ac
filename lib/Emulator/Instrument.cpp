// Turns the LLVM IR that the NVPTX back end would get into host code.

#include "Assembly.h"
#include "Hooks.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/ReplaceConstant.h"
#include "llvm/Support/NVPTXAddrSpace.h"

using namespace llvm;
using namespace mlir::softmax::emulator;
using mlir::softmax::makeError;

/// Unused bytes before each shared variable, so that an overrun hits no other.
constexpr uint64_t kSharedGap = 256;

static Error layOutGlobals(Function &function, HostKernel &kernel) {
  Module &module = *function.getParent();
  IRBuilder<> b(&function.front().front());
  CallInst *window = b.CreateCall(
      module.getOrInsertFunction("emulator.window", b.getInt64Ty()));
  uint64_t end = 0;
  auto place = [&](GlobalVariable &global) {
    uint64_t begin = alignTo(alignTo(end, kSharedGap) + kSharedGap,
                             global.getAlign().valueOrOne());
    b.SetInsertPoint(window->getNextNode());
    convertUsersOfConstantsToInstructions(&global);
    global.replaceAllUsesWith(b.CreateIntToPtr(
        b.CreateAdd(window, b.getInt64(begin)), global.getType()));
    global.eraseFromParent();
    return begin;
  };
  SmallVector<GlobalVariable *> dynamic;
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
      kernel.constants.push_back(
          {name, 0, bytes, /*writable=*/!global.isConstant()});
      continue;
    }
    if (global.isDeclaration()) {
      dynamic.push_back(&global);
      continue;
    }
    uint64_t begin = place(global);
    end = begin + bytes;
    kernel.shared.push_back({name, begin, bytes, /*writable=*/true});
  }
  // It has no size, so it comes last.
  if (dynamic.size() > 1)
    return makeError("expected at most one variable for dynamic shared memory");
  if (!dynamic.empty())
    kernel.dynamicShared = place(*dynamic.front());
  return Error::success();
}

/// Such a variable is host memory, so the host's instruction does the same.
static bool isAtomicOnOwnVariable(const Instruction &inst) {
  const auto *atomic = dyn_cast<AtomicRMWInst>(&inst);
  return atomic && isa<GlobalVariable>(atomic->getPointerOperand());
}

/// A load, a store or an atomic update.
static void checkAccess(Instruction &access) {
  auto *update = dyn_cast<AtomicRMWInst>(&access);
  Use &pointer = access.getOperandUse(isa<StoreInst>(access) ? 1 : 0);
  // A thread's local memory is its fiber's stack.
  if (isa<AllocaInst>(getUnderlyingObject(pointer)))
    return;
  IRBuilder<> b(&access);
  Module &module = *access.getModule();
  bool isStore = !isa<LoadInst>(access);
  unsigned space = pointer->getType()->getPointerAddressSpace();
  bool isShared = space == NVPTXAS::ADDRESS_SPACE_SHARED ||
                  space == NVPTXAS::ADDRESS_SPACE_SHARED_CLUSTER;
  unsigned flags = (isStore ? kWrite : 0) | (isShared ? kShared : 0) |
                   (access.isAtomic() ? kAtomic : 0);
  Type *word = b.getInt64Ty();
  Value *checked = b.CreateCall(
      module.getOrInsertFunction("emulator.access", b.getPtrTy(), word, word,
                                 word, word),
      {b.CreatePtrToInt(pointer, word),
       b.getInt64(
           module.getDataLayout().getTypeStoreSize(access.getAccessType())),
       b.getInt64((update ? update->getAlign() : getLoadStoreAlignment(&access))
                      .value()),
       b.getInt64(flags)});
  pointer.set(checked);
  // The host's own memory need not be as aligned as the device's.
  if (!access.isAtomic())
    setLoadStoreAlignment(&access, Align(1));
}

namespace {

/// Replaces instructions by calls of their hooks. A new call has none of the
/// old attributes, as even reading a register depends on which fiber runs.
class Redirector {
public:
  Redirector(Function &kernel, StringRef chip) : kernel(kernel), chip(chip) {}

  Error redirect(CallInst &call);

private:
  bool isAvailable(StringRef name) const;
  Value *getWords(AllocaInst *&words, uint64_t count);
  SmallVector<Value *> callPacked(CallInst &call, StringRef name,
                                  ArrayRef<Value *> operands);

  Function &kernel;
  StringRef chip;
  AllocaInst *operandWords = nullptr, *resultWords = nullptr;
};

} // namespace

bool Redirector::isAvailable(StringRef name) const {
  auto isAmong = [&](std::initializer_list<StringRef> families) {
    return any_of(families,
                  [&](StringRef family) { return name.contains(family); });
  };
  if (isAmong({"wgmma", "setmaxnreg"}))
    return chip == "sm_90a";
  return chip != "sm_80" ||
         !isAmong({"cluster", "bulk", "expect.tx", "try.wait", "proxy",
                   "griddepcontrol", "stmatrix"});
}

/// Makes `words` an array on the stack of at least `count` words.
Value *Redirector::getWords(AllocaInst *&words, uint64_t count) {
  IRBuilder<> b(&kernel.front().front());
  if (!words)
    words = b.CreateAlloca(b.getInt64Ty(), b.getInt64(count));
  if (cast<ConstantInt>(words->getArraySize())->getZExtValue() < count)
    words->setOperand(0, b.getInt64(count));
  return words;
}

SmallVector<Value *> Redirector::callPacked(CallInst &call, StringRef name,
                                            ArrayRef<Value *> operands) {
  IRBuilder<> b(&call);
  Type *word = b.getInt64Ty();
  ArrayRef<Type *> fields = call.getType()->subtypes();
  Value *in = getWords(operandWords, operands.size());
  Value *out = getWords(resultWords, fields.size());
  for (auto [index, operand] : enumerate(operands)) {
    Type *type = operand->getType();
    Value *bits = b.CreateBitOrPointerCast(
        operand, type->isPointerTy()
                     ? word
                     : b.getIntNTy(type->getPrimitiveSizeInBits()));
    b.CreateStore(b.CreateZExt(bits, word),
                  b.CreateConstGEP1_64(word, in, index));
  }
  b.CreateCall(kernel.getParent()->getOrInsertFunction(
                   (name + kPackedSuffix).str(), b.getVoidTy(), b.getPtrTy(),
                   b.getPtrTy()),
               {in, out});
  SmallVector<Value *> results;
  for (auto [index, type] : enumerate(fields))
    results.push_back(b.CreateBitCast(
        b.CreateTrunc(
            b.CreateLoad(word, b.CreateConstGEP1_64(word, out, index)),
            b.getIntNTy(type->getPrimitiveSizeInBits())),
        type));
  return results;
}

/// Erases a call that gives a structure, or nothing.
static Error replaceFields(CallInst &call, ArrayRef<Value *> fields) {
  for (User *user : make_early_inc_range(call.users())) {
    auto *field = dyn_cast<ExtractValueInst>(user);
    if (!field)
      return makeError("a use of all results at once is not emulated");
    field->replaceAllUsesWith(fields[field->getIndices().front()]);
    field->eraseFromParent();
  }
  call.eraseFromParent();
  return Error::success();
}

Error Redirector::redirect(CallInst &call) {
  Assembly read{"an indirect call", SmallVector<Value *>(call.args())};
  if (Function *callee = call.getCalledFunction())
    read.instruction = callee->getName();
  else if (call.isInlineAsm())
    if (Error error = readAssembly(call).moveInto(read))
      return error;
  StringRef name = read.instruction;
  if (name.consume_front("llvm.") && !name.starts_with("nvvm."))
    return Error::success();
  if (!isAvailable(name))
    return makeError("{0} does not exist on {1}", name, chip);
  if (name == kFence || name == kNothing)
    return replaceFields(call, read.operands);
  if (getHooks().contains((name + kPackedSuffix).str()))
    return replaceFields(call, callPacked(call, name, read.operands));
  if (!getHooks().contains(name))
    return makeError("{0} is not emulated", name);
  IRBuilder<> b(&call);
  call.replaceAllUsesWith(b.CreateCall(
      kernel.getParent()->getOrInsertFunction(name, call.getFunctionType()),
      read.operands));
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

/// A kernel that moves registers about starts with all that its bounds allow.
static int64_t countRegisters(const Function &kernel, int64_t threads) {
  constexpr int64_t kRegisterFile = 65536;
  auto most = static_cast<int64_t>(
      kernel.getFnAttributeAsParsedInteger("nvvm.maxnreg"));
  if (threads > kMaxThreads)
    return most;
  threads *= kernel.getFnAttributeAsParsedInteger("nvvm.minctasm", 1);
  return std::min<int64_t>(
      most ? most : 256,
      alignDown(kRegisterFile / std::max<int64_t>(threads, 1), 8));
}

static Error countTensorMaps(const Function &function, HostKernel &kernel) {
  for (const Argument &parameter : function.args()) {
    if (!parameter.hasByValAttr())
      continue;
    // Any other parameter is copied to a thread's stack, where no copy sees it.
    if (parameter.getArgNo() != kernel.tensorMaps++ ||
        !function.getAttributes().hasParamAttr(parameter.getArgNo(),
                                               "nvvm.grid_constant") ||
        parameter.getParamAlign().valueOrOne() < 64 ||
        parameter.getPassPointeeByValueCopySize(function.getDataLayout()) !=
            128)
      return makeError("expected tensor maps to be the first parameters: grid "
                       "constants of 128 bytes, aligned to 64");
  }
  return Error::success();
}

Expected<HostKernel> mlir::softmax::emulator::instrument(Module &module,
                                                         StringRef name,
                                                         StringRef chip) {
  Function &function = *module.getFunction(name);
  int64_t threads = getMaxThreads(function);
  // Code for sm_80 also runs on the GPUs with the least shared memory.
  HostKernel kernel{.name = name.str(),
                    .maxThreads = threads,
                    .maxSharedBytes = (chip == "sm_80" ? 99 : 227) << 10,
                    .registers = countRegisters(function, threads),
                    .argumentCount = static_cast<int64_t>(function.arg_size()),
                    .entryName = (name + ".entry").str()};
  if (Error error = countTensorMaps(function, kernel))
    return error;
  if (Error error = checkProductRegisters(function))
    return error;
  if (Error error = layOutGlobals(function, kernel))
    return error;
  Redirector redirector(function, chip);
  for (Instruction *inst : to_vector(make_filter_range(
           make_pointer_range(instructions(function)), [](Instruction *each) {
             return isa<CallInst>(each) || (each->mayReadOrWriteMemory() &&
                                            !isAtomicOnOwnVariable(*each));
           }))) {
    if (isa<LoadInst, StoreInst, AtomicRMWInst>(inst))
      checkAccess(*inst);
    else if (!isa<CallInst>(inst))
      return makeError("{0} is not emulated", inst->getOpcodeName());
    else if (Error error = redirector.redirect(cast<CallInst>(*inst)))
      return error;
  }
  function.setCallingConv(CallingConv::C);
  function.setAttributes({});
  function.setLinkage(GlobalValue::InternalLinkage);
  addEntry(function, kernel.entryName);
  return kernel;
}
