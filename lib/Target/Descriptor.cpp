#include "Descriptor.h"

#include "softmax/Runtime/Abi.h"
#include "softmax/Support/Storage.h"
#include "llvm/IR/IRBuilder.h"

using namespace mlir::softmax;

static llvm::Constant *addConstant(llvm::Module &module,
                                   llvm::Constant *value) {
  return new llvm::GlobalVariable(module, value->getType(), /*isConstant=*/true,
                                  llvm::GlobalValue::PrivateLinkage, value);
}

llvm::Constant *mlir::softmax::addString(llvm::Module &module, StringRef text) {
  return addConstant(
      module, llvm::ConstantDataArray::getString(module.getContext(), text));
}

/// A `SoftmaxRtThunk` that calls `callee`.
static llvm::Function *addThunk(llvm::Function *callee) {
  llvm::IRBuilder<> b(callee->getContext());
  auto *type = llvm::FunctionType::get(
      b.getVoidTy(), {b.getPtrTy(), b.getPtrTy()}, /*isVarArg=*/false);
  auto *thunk = llvm::Function::Create(type, llvm::GlobalValue::InternalLinkage,
                                       "thunk", callee->getParent());
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "", thunk));
  llvm::SmallVector<llvm::Value *> arguments;
  for (llvm::Argument &parameter : callee->args())
    arguments.push_back(
        b.CreateLoad(parameter.getType(),
                     b.CreateConstGEP1_64(b.getInt64Ty(), thunk->getArg(0),
                                          parameter.getArgNo())));
  llvm::Value *result = b.CreateCall(callee, arguments);
  // Several results come as a struct of words, which is laid out as an array.
  if (!result->getType()->isVoidTy())
    b.CreateStore(result, thunk->getArg(1));
  b.CreateRetVoid();
  return thunk;
}

void mlir::softmax::addDescriptor(const Entry &entry, llvm::Function *sizes,
                                  llvm::Function *workspace,
                                  llvm::Function *run) {
  llvm::Module &module = *run->getParent();
  llvm::IRBuilder<> b(module.getContext());
  auto addWords = [&](ArrayRef<int64_t> words) {
    return addConstant(module,
                       llvm::ConstantDataArray::get(b.getContext(), words));
  };
  SmallVector<int64_t> types;
  for (Type type : llvm::concat<const Type>(entry.signature.getInputs(),
                                            entry.signature.getResults())) {
    RankedTensorType tensor = asOperand(type);
    types.append({getStorageBytes(tensor) * (tensor == type ? 1 : -1),
                  tensor.getRank()});
    llvm::append_range(types, tensor.getShape());
  }
  llvm::Constant *fields = llvm::ConstantStruct::getAnon(
      {b.getInt64(kSoftmaxRtVersion), addString(module, entry.name),
       b.getInt64(entry.signature.getNumInputs()),
       b.getInt64(entry.signature.getNumResults()), addWords(types),
       b.getInt64(entry.inPlace.size() / 2), addWords(entry.inPlace),
       addThunk(sizes), addThunk(workspace), addThunk(run)});
  auto *descriptor = cast<llvm::GlobalVariable>(addConstant(module, fields));
  descriptor->setName(entry.descriptor);
  descriptor->setLinkage(llvm::GlobalValue::ExternalLinkage);
}
