#include "Versions.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/Transforms/Utils/Cloning.h"

void mlir::softmax::addVersions(llvm::Module &host) {
  llvm::Function *parallel = host.getFunction("softmaxRtParallel");
  if (!parallel)
    return;
  // Equal programs share a task, and so its versions.
  llvm::DenseMap<std::pair<llvm::Function *, int64_t>, llvm::Function *>
      versions;
  for (llvm::User *user : parallel->users()) {
    auto *call = llvm::cast<llvm::CallInst>(user);
    auto *task = llvm::cast<llvm::Function>(call->getArgOperand(0));
    llvm::IRBuilder<> b(call);
    llvm::Value *level = b.CreateCall(
        host.getOrInsertFunction("softmaxRtCpuLevel", b.getInt64Ty()));
    llvm::Value *chosen = task;
    for (int64_t each : {3, 4}) {
      llvm::Function *&version = versions[{task, each}];
      if (!version) {
        llvm::ValueToValueMapTy mapping;
        version = llvm::CloneFunction(task, mapping);
        version->addFnAttr("target-cpu", "x86-64-v" + std::to_string(each));
      }
      chosen = b.CreateSelect(b.CreateICmpEQ(level, b.getInt64(each)), version,
                              chosen);
    }
    call->setArgOperand(0, chosen);
  }
}
