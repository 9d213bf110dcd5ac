// Checks on every path through a kernel that fences and waits keep other
// instructions away from the registers of a warpgroup's products.

#include "Assembly.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;
using namespace mlir::softmax::emulator;
using mlir::softmax::makeError;

/// Whether `value` is a call of `instruction`, as assembly or as an intrinsic.
static bool isCallOf(const Value *value, StringRef instruction) {
  const auto *call = dyn_cast<CallInst>(value);
  if (!call)
    return false;
  if (const auto *assembly = dyn_cast<InlineAsm>(call->getCalledOperand()))
    return assembly->getAsmString().starts_with(instruction);
  return call->getCalledOperand()->getName().contains(instruction);
}

/// The instructions from which `product` can be reached without a fence. Fails
/// if the kernel's start is among them.
static bool findUnfenced(const Instruction &product,
                         SmallPtrSetImpl<const Value *> &unfenced) {
  SmallVector<const Instruction *> work{&product};
  while (!work.empty()) {
    const Instruction *at = work.pop_back_val();
    auto visit = [&](const Instruction *before) {
      if (!isCallOf(before, kFence) && unfenced.insert(before).second)
        work.push_back(before);
    };
    if (at->getPrevNode())
      visit(at->getPrevNode());
    else if (at->getParent()->isEntryBlock())
      return false;
    else
      for (const BasicBlock *block : predecessors(at->getParent()))
        visit(block->getTerminator());
  }
  return true;
}

static Error checkFence(const CallInst &product, ArrayRef<Value *> operands) {
  SmallPtrSet<const Value *, 32> unfenced;
  if (!findUnfenced(product, unfenced))
    return makeError("no fence comes before the first product");
  // New sums may take the registers of any that a wait has handed out.
  if (operands.size() == kSums &&
      any_of(unfenced, [](const Value *each) { return isCallOf(each, kWait); }))
    return makeError("no fence lies between a wait and the next new product");

  SetVector<const Value *> sources;
  sources.insert_range(operands.drop_front(kSums));
  if (cast<ConstantInt>(operands[kLeftInRegisters])->isOne())
    sources.insert_range(operands.slice(kLeft, kSums - kLeft));
  for (size_t next = 0; next < sources.size(); ++next) {
    const Value *source = sources[next];
    if (!unfenced.contains(source) || isCallOf(source, kProduct))
      continue;
    if (!isa<PHINode, ExtractValueInst>(source))
      return makeError("no fence lies between a product and the {0} that "
                       "writes one of its registers",
                       cast<Instruction>(source)->getOpcodeName());
    sources.insert_range(cast<User>(source)->operand_values());
  }
  return Error::success();
}

/// What fences give back, by what they take.
using Fenced = DenseMap<const Value *, SmallVector<const Value *, 1>>;

/// Follows the results of products to their waits. Whether those wait for
/// enough groups shows when the kernel runs.
static Error checkWaits(SetVector<const Value *> &pending,
                        const Fenced &fenced) {
  for (size_t next = 0; next < pending.size(); ++next) {
    pending.insert_range(fenced.lookup(pending[next]));
    for (const User *user : pending[next]->users()) {
      if (isa<PHINode, ExtractValueInst>(user))
        pending.insert(user);
      else if (!isCallOf(user, kProduct) && !isCallOf(user, kWait) &&
               !isCallOf(user, kFence))
        return makeError("no wait lies between a product and the {0} that uses "
                         "its result",
                         cast<Instruction>(user)->getOpcodeName());
    }
  }
  return Error::success();
}

Error mlir::softmax::emulator::checkProductRegisters(Function &kernel) {
  SetVector<const llvm::Value *> products;
  Fenced fenced;
  for (Instruction &inst : instructions(kernel)) {
    auto *call = dyn_cast<CallInst>(&inst);
    if (!call || !call->isInlineAsm())
      continue;
    Expected<Assembly> read = readAssembly(*call);
    if (!read)
      return read.takeError();
    if (read->instruction == kFence)
      for (const User *user : call->users())
        if (const auto *field = dyn_cast<ExtractValueInst>(user))
          fenced[read->operands[field->getIndices().front()]].push_back(field);
    if (read->instruction != kProduct)
      continue;
    if (Error error = checkFence(*call, read->operands))
      return error;
    products.insert(call);
  }
  return checkWaits(products, fenced);
}
