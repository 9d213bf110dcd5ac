// --softmax-internal-leave-upstream: lowered code that parses without our
// dialect.

#include "RuntimeCalls.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Pass/PassManager.h"
#include "softmax/Conversion/HostFunction.h"
#include "softmax/Conversion/Passes.h"
#include "softmax/Support/Modules.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_LEAVEUPSTREAMPASS
#include "softmax/Conversion/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

static void spellSchedule(Operation *kernel) {
  Attribute schedule = kernel->getDiscardableAttr(kScheduleAttr);
  if (!schedule || isa<StringAttr>(schedule))
    return;
  std::string text;
  llvm::raw_string_ostream(text) << schedule;
  kernel->setDiscardableAttr(kScheduleAttr,
                             StringAttr::get(kernel->getContext(), text));
}

namespace {
struct LeaveUpstream : softmax::impl::LeaveUpstreamPassBase<LeaveUpstream> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    createKernelsToNVVMPass()->getDependentDialects(registry);
  }

  void runOnOperation() override {
    for (ModuleOp module : listModules(getOperation())) {
      OpPassManager pm(ModuleOp::getOperationName());
      pm.addNestedPass<gpu::GPUModuleOp>(createKernelsToNVVMPass());
      if (module != getOperation() && failed(runPipeline(pm, module)))
        return signalPassFailure();
      callRuntime(module, /*keepsUpstream=*/true);
    }
    getOperation().walk(spellSchedule);
  }
};
} // namespace
