#include "softmax/Analysis/Caps.h"

#include "softmax/Dialect/Contraction.h"
#include "softmax/Support/Float.h"

using namespace mlir;
using namespace mlir::softmax;

/// Soft-capping multiplies a tanh by the cap. Up to this one, an absolute error
/// in the tanh costs less than a fifth of rounding the weight to 16 bits.
constexpr double kMaxQuickCap = 256;

void softmax::allowQuickCaps(RowsOp op) {
  Variation variation(op);
  Type values = op.getBody()->getArgument(Contraction(op).value).getType();
  auto isCap = [](Operation *user) {
    return isa<arith::MulFOp>(user) &&
           llvm::any_of(user->getOperands(), [](Value factor) {
             double cap = std::abs(getConstant(factor).value_or(kInfinity));
             return 1 <= cap && cap <= kMaxQuickCap;
           });
  };
  for (auto tanh : op.getOps<math::TanhOp>())
    if (values.getIntOrFloatBitWidth() == 16 && variation.variesInRow(tanh) &&
        llvm::all_of(tanh->getUsers(), isCap))
      tanh.setFastmath(tanh.getFastmath() | arith::FastMathFlags::afn);
}
