#include "Approximations.h"

#include "softmax/Analysis/Caps.h"
#include "softmax/Analysis/Shift.h"
#include "softmax/Dialect/Variation.h"
#include "softmax/Support/Float.h"
#include "softmax/Support/Marks.h"

using namespace mlir;
using namespace mlir::softmax;

/// An exact division is slow on the subnormals that a gradient is full of. A
/// result's last one, by a temperature, adds little to its terms' errors.
static void allowQuickScales(RowsOp op) {
  Variation variation(op);
  for (Value result : op.getYielded()) {
    if (auto rounded = result.getDefiningOp<arith::TruncFOp>())
      result = rounded.getIn();
    auto div = result.getDefiningOp<arith::DivFOp>();
    double size = div ? std::abs(getConstant(div.getRhs()).value_or(0)) : 0;
    if (0x1p-20 < size && size < 0x1p20 && div->hasOneUse() &&
        variation.variesInRow(div) && variation.getDepth(div) > 0)
      div.setFastmath(div.getFastmath() | arith::FastMathFlags::afn);
  }
}

void softmax::allowApproximations(RowsOp op, bool onGpu) {
  if (op->hasAttr(kStable))
    allowQuickScales(op);
  if (op.contracts())
    allowQuickCaps(op);
  for (auto exp : op.getOps<math::ExpOp>())
    if (matchShiftedExp(exp))
      markQuick(exp);
    else if (onGpu && matchLogProbability(exp.getOperand()))
      exp.setFastmath(exp.getFastmath() | arith::FastMathFlags::afn);
  for (auto div : llvm::make_early_inc_range(op.getOps<arith::DivFOp>())) {
    if (!isNormalizer(div.getRhs()))
      continue;
    ImplicitLocOpBuilder b(div.getLoc(), div);
    FloatBuilder f(b);
    Value reciprocal = arith::DivFOp::create(b, f.like(div, 1), div.getRhs(),
                                             arith::FastMathFlags::afn);
    div.replaceAllUsesWith(f.mul(div.getLhs(), reciprocal));
    div.erase();
  }
}
