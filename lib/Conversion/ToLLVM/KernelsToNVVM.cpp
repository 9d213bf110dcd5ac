// Lowers thread-level IR to the NVVM and LLVM dialects.

#include "DeviceAssertions.h"
#include "DeviceMath.h"
#include "Upstream.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "softmax/Conversion/HostFunction.h"
#include "softmax/Conversion/Passes.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_KERNELSTONVVMPASS
#include "softmax/Conversion/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

/// The copy engine reads a tensor map where the launch has put it. Upstream
/// would drop these attributes from a `gpu.func`.
static void passTensorMapsByValue(LLVM::LLVMFuncOp kernel) {
  Builder b(kernel);
  auto bytes = TypeAttr::get(LLVM::LLVMArrayType::get(b.getI8Type(), 128));
  int64_t count =
      std::min<int64_t>(countTensorMaps(kernel), kernel.getNumArguments());
  for (int64_t map = 0; map < count; ++map)
    kernel.setArgAttrs(
        map, {b.getNamedAttr(LLVM::LLVMDialect::getByValAttrName(), bytes),
              b.getNamedAttr(LLVM::LLVMDialect::getAlignAttrName(),
                             b.getI64IntegerAttr(64)),
              b.getNamedAttr(NVVM::NVVMDialect::getGridConstantAttrName(),
                             b.getUnitAttr())});
}

namespace {
struct KernelsToNVVM : softmax::impl::KernelsToNVVMPassBase<KernelsToNVVM> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registry.insert<scf::SCFDialect>();
  }

  void runOnOperation() override {
    gpu::GPUModuleOp module = getOperation();
    if (failed(expandDeviceMath(module)))
      return signalPassFailure();
    expandBadIndices(module);

    LLVMTypeConverter converter(&getContext());
    configureGpuToNVVMTypeConverter(converter);
    RewritePatternSet patterns(&getContext());
    // Upstream's patterns include calls of libdevice, even for a maximum. Give
    // them the least benefit, so that the plain lowerings win.
    populateGpuToNVVMConversionPatterns(converter, patterns, /*benefit=*/0);
    if (failed(convertToLLVM(module, converter, std::move(patterns))))
      return signalPassFailure();

    for (auto kernel : module.getOps<LLVM::LLVMFuncOp>())
      passTensorMapsByValue(kernel);
  }
};
} // namespace
