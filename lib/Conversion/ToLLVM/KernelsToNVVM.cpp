// Lowers thread-level IR to the NVVM and LLVM dialects.

#include "DeviceMath.h"
#include "Upstream.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "softmax/Conversion/Passes.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_KERNELSTONVVMPASS
#include "softmax/Conversion/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

namespace {
struct KernelsToNVVM : softmax::impl::KernelsToNVVMPassBase<KernelsToNVVM> {
  void runOnOperation() override {
    gpu::GPUModuleOp module = getOperation();
    if (failed(expandDeviceMath(module)))
      return signalPassFailure();

    LLVMTypeConverter converter(&getContext());
    configureGpuToNVVMTypeConverter(converter);
    RewritePatternSet patterns(&getContext());
    // Upstream's patterns include calls of libdevice, even for a maximum. Give
    // them the least benefit, so that the plain lowerings win.
    populateGpuToNVVMConversionPatterns(converter, patterns, /*benefit=*/0);
    if (failed(convertToLLVM(module, converter, std::move(patterns))))
      return signalPassFailure();

    // The copy engine reads a tensor map where the launch has put it. A gpu.func
    // cannot say so.
    for (auto kernel : module.getOps<LLVM::LLVMFuncOp>())
      for (unsigned number = 0; number < kernel.getNumArguments(); ++number)
        if (kernel.getArgAttr(number, LLVM::LLVMDialect::getByValAttrName()))
          kernel.setArgAttr(number, NVVM::NVVMDialect::getGridConstantAttrName(),
                            UnitAttr::get(&getContext()));
  }
};
} // namespace
