#include "softmax/Analysis/Caps.h"

#include "softmax/Dialect/Contraction.h"
#include "softmax/Support/Float.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;

/// Soft-capping multiplies a tanh by the cap. Up to this one, an absolute error
/// in the tanh costs less than a fifth of rounding the weight to 16 bits.
constexpr double kMaxQuickCap = 256;

static bool isCap(Value factor) {
  double cap = factor ? std::abs(getConstant(factor).value_or(kInfinity)) : 0;
  return 1 <= cap && cap <= kMaxQuickCap;
}

/// Stabilizing may have moved the cap past a mask, and made it the rate.
static bool isCapped(OpOperand &use) {
  return TypeSwitch<Operation *, bool>(use.getOwner())
      .Case([](arith::MulFOp op) {
        return llvm::any_of(op->getOperands(), isCap);
      })
      .Case([](arith::SelectOp op) {
        return llvm::all_of(op->getUses(), isCapped);
      })
      .Case([](MaxOp) { return true; })
      .Case<ShiftOp, OnlineSumOp>([&](auto op) {
        return use.getOperandNumber() == 0 && isCap(op.getRate());
      })
      .Default(false);
}

void softmax::allowQuickCaps(RowsOp op) {
  Variation variation(op);
  Type values = op.getBody()->getArgument(Contraction(op).value).getType();
  for (auto tanh : op.getOps<math::TanhOp>())
    if (values.getIntOrFloatBitWidth() == 16 && variation.variesInRow(tanh) &&
        llvm::all_of(tanh->getUses(), isCapped))
      tanh.setFastmath(tanh.getFastmath() | arith::FastMathFlags::afn);
}
