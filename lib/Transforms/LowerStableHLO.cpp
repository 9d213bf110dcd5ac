// --softmax-lower-stablehlo

#include "softmax/StableHLO/StableHLO.h"
#include "softmax/Transforms/Passes.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_LOWERSTABLEHLOPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;

namespace {
struct LowerStableHLO : softmax::impl::LowerStableHLOPassBase<LowerStableHLO> {
  void runOnOperation() override { softmax::lowerStableHLO(getOperation()); }
};
} // namespace
