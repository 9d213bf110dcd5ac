// --softmax-internal-rows-to-gpu: kernels and launches, as the schedules say.

#include "../../Codegen/Approximations.h"
#include "../../Entry/Entry.h"
#include "../Duplicates.h"
#include "Attention/Dispatch.h"
#include "Deep/Kernels.h"
#include "Dispatch.h"
#include "Launch.h"
#include "LoopKernel.h"
#include "Tiled/Kernels.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "softmax/Conversion/Dialects.h"
#include "softmax/Conversion/HostFunction.h"
#include "softmax/Conversion/Passes.h"
#include "softmax/Dialect/Variation.h"
#include "softmax/Support/Arch.h"
#include "softmax/Support/Float.h"
#include "softmax/Support/Storage.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_MERGEKERNELSPASS
#define GEN_PASS_DEF_ROWSTOGPUPASS
#include "softmax/Conversion/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

static FailureOr<SmallVector<Schedule>> getSchedules(RowsOp op,
                                                     const Arch &arch) {
  SmallVector<Schedule> schedules;
  if (ArrayAttr attrs = op.getSchedulesAttr())
    for (auto attr : attrs.getAsRange<ScheduleAttr>())
      schedules.push_back(Schedule::from(attr));
  for (const Schedule &schedule : schedules)
    if (schedule.usesCluster() && !arch.hasClusters)
      return emitError(op.getLoc())
             << "illegal schedule: " << arch.name
             << " has no clusters, so blocks = " << schedule.blocks
             << " needs exchange = workspace";
  return schedules;
}

/// Loops for the CPU would read the GPU's memory from the host.
static LogicalResult rejectLoops(ModuleOp module) {
  auto findLoops = [](Operation *op) {
    return isa<memref::StoreOp, scf::ParallelOp>(op) ? WalkResult::interrupt()
                                                     : WalkResult::advance();
  };
  for (auto func : listEntries(module, Stage::Lowered))
    if (func.walk(findLoops).wasInterrupted())
      return emitError(func.getLoc())
             << "cannot compile @" << func.getName()
             << " for a GPU: it is already lowered for the CPU";
  return success();
}

/// Before the generators have run, the host loads only scalar arguments, and
/// what controls a loop or a branch. That lies on the device.
static void readFromDevice(func::FuncOp func) {
  ArrayRef<Type> inputs = getSignature(func).getInputs();
  func.walk([&](memref::LoadOp load) {
    auto argument = dyn_cast<BlockArgument>(load.getMemRef());
    if (load->getParentOfType<linalg::LinalgOp>() ||
        !load.getIndices().empty() || findConstant(load.getMemRef()) ||
        (argument && argument.getArgNumber() < inputs.size() &&
         !isa<ShapedType>(inputs[argument.getArgNumber()])))
      return;
    ImplicitLocOpBuilder b(load.getLoc(), load);
    Type type = load.getType(), stored = type.isIndex() ? b.getI64Type() : type;
    int64_t bytes = getStorageBytes(stored);
    Int base(
        b, memref::ExtractAlignedPointerAsIndexOp::create(b, load.getMemRef()));
    Int offset(b, memref::ExtractStridedMetadataOp::create(b, load.getMemRef())
                      .getOffset());
    Int bits(b, ReadOp::create(b, b.getI64Type(),
                               (base + offset * bytes).emit(b), bytes));
    Value value =
        bits.emit(b, isa<FloatType>(type) ? b.getIntegerType(8 * bytes) : type);
    if (isa<FloatType>(type))
      value = arith::BitcastOp::create(b, type, value);
    load.replaceAllUsesWith(value);
    load.erase();
  });
}

namespace {
struct RowsToGPU : softmax::impl::RowsToGPUPassBase<RowsToGPU> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<Arch> found = lookupArch(arch, module.getLoc());
    if (failed(found) || failed(rejectLoops(module)))
      return signalPassFailure();
    Arch target = *found;

    OpBuilder builder(&getContext());
    auto chip = NVVM::NVVMTargetAttr::get(&getContext(), /*optLevel=*/3,
                                          "nvptx64-nvidia-cuda", target.name,
                                          target.features);
    auto kernels = gpu::GPUModuleOp::create(builder, module.getLoc(), "kernels",
                                            ArrayRef<Attribute>{chip});
    SymbolTable(module).insert(kernels, module.getBody()->begin());
    SymbolTable table(kernels);

    llvm::for_each(listEntries(module, Stage::Buffers), readFromDevice);
    Destination destination{table, target, maxGrid};
    RowsOp covered;
    auto lowerRows = [&](RowsOp op) {
      if (op == std::exchange(covered, nullptr))
        return success();
      if (std::optional<Tiled> tiled = Tiled::match(op)) {
        covered = emitTiledDispatch(*tiled, destination);
        return success();
      }
      allowApproximations(op, /*onGpu=*/true);
      if (std::optional<Deep> deep = Deep::match(op)) {
        emitDeepDispatch(*deep, destination);
        return success();
      }
      if (op.contracts())
        return emitAttentionDispatch(op, destination);
      FailureOr<SmallVector<Schedule>> schedules = getSchedules(op, target);
      if (failed(schedules))
        return failure();
      emitDispatch(op, *schedules, destination);
      return success();
    };
    auto lowerLoops = [&](Operation *op) {
      return emitLoopKernel(op, table, maxGrid);
    };
    if (failed(lowerBufferOps(module, lowerRows, lowerLoops)))
      return signalPassFailure();

    if (kernels.getBody()->empty())
      return kernels.erase();
    module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                    builder.getUnitAttr());
    // The generator emits freely, and leaves twins and dead ops to this.
    IRRewriter rewriter(&getContext());
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, kernels);
  }
};

struct MergeKernels : softmax::impl::MergeKernelsPassBase<MergeKernels> {
  void runOnOperation() override {
    for (auto kernels : getOperation().getOps<gpu::GPUModuleOp>())
      mergeDuplicates(getOperation(),
                      llvm::to_vector(kernels.getOps<FunctionOpInterface>()));
  }
};
} // namespace
