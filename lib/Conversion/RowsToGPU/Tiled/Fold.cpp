#include "Fold.h"

#include "../../../Codegen/Merge.h"
#include "softmax/Support/Marks.h"

#include <numbers>

using namespace mlir;
using namespace mlir::softmax;

/// `score` without its masks, or null if one of these values has another use.
static Value unmask(Value score) {
  auto select = score.getDefiningOp<arith::SelectOp>();
  if (!score.hasOneUse())
    return nullptr;
  if (select && isConstant(select.getTrueValue(), -kInfinity))
    return unmask(select.getFalseValue());
  if (select && isConstant(select.getFalseValue(), -kInfinity))
    return unmask(select.getTrueValue());
  return score;
}

std::optional<Fold> Fold::match(const Tiled &tiled,
                                ArrayRef<BlockArgument> staged) {
  for (Value source : tiled.listSources()) {
    auto exp = source.getDefiningOp<math::ExpOp>();
    if (!exp || !exp->hasAttr(kSmallArgument))
      continue;
    Operation *scaled = exp.getOperand().getDefiningOp();
    if (!isa_and_present<arith::MulFOp, math::FmaOp>(scaled))
      scaled = nullptr;
    Value addend =
        isa_and_present<math::FmaOp>(scaled) ? scaled->getOperand(2) : nullptr;
    std::optional<double> slope =
        findExponentSlope(scaled ? scaled->getOperand(1) : Value());
    auto clamped = (scaled ? scaled->getOperand(0) : exp.getOperand())
                       .getDefiningOp<arith::MinimumFOp>();
    auto shifted = clamped && isConstant(clamped.getRhs(), 0)
                       ? clamped.getLhs().getDefiningOp<arith::SubFOp>()
                       : nullptr;
    if (!slope || !shifted || !llvm::is_contained(staged, shifted.getRhs()) ||
        !shifted->hasOneUse() || !clamped->hasOneUse() ||
        (addend && !llvm::is_contained(staged, addend)) ||
        !exp.getOperand().hasOneUse())
      continue;
    for (auto [number, dot] : llvm::enumerate(tiled.dots))
      if (dot.result == unmask(shifted.getLhs()))
        return Fold{exp,    shifted.getLhs(), shifted.getRhs(),
                    addend, number,           *slope};
  }
  return std::nullopt;
}

Value Fold::isFar(FloatBuilder &f, Value ownPivot) const {
  return f.compare(FloatBuilder::Compare::UGT, f.abs(ownPivot),
                   kMostFoldedExponent / slope);
}

Value Fold::getOffset(FloatBuilder &f, Value ownPivot, Value ownAddend) const {
  return f.fma(ownPivot, f.like(ownPivot, -slope),
               ownAddend
                   ? f.mul(ownAddend, f.like(ownPivot, std::numbers::log2e))
                   : f.like(ownPivot, 0));
}

Value Fold::emit(ImplicitLocOpBuilder &b, Value ownScore, Value offset) const {
  FloatBuilder f(b);
  return math::Exp2Op::create(b,
                              f.fma(ownScore, f.like(offset, slope), offset));
}
