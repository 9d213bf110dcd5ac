#include "Approximations.h"

#include "softmax/Analysis/Shift.h"
#include "softmax/Support/Float.h"

using namespace mlir;
using namespace mlir::softmax;

void softmax::allowApproximations(RowsOp op) {
  for (auto exp : op.getOps<math::ExpOp>())
    if (matchShiftedExp(exp))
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
