// Moves each gather ahead of the exponentials and reductions that it reads.

#include "../Tidy.h"
#include "Stabilizer.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

class Sinker {
public:
  Sinker(GatherOp gather, const Variation &variation,
         const DenseSet<Value> &late)
      : gather(gather), variation(variation), late(late),
        b(gather.getLoc(), gather), f(b) {}

  Value run();

private:
  bool passes(Value value) const;
  Value gatherPlain(Value value);

  GatherOp gather;
  const Variation &variation;
  const DenseSet<Value> &late;
  ImplicitLocOpBuilder b;
  FloatBuilder f;
  IRMapping copies;
};

} // namespace

/// A factor per row is passed too, so that it can become a rate.
bool Sinker::passes(Value value) const {
  Operation *op = value.getDefiningOp();
  if (!op || !variation.variesInRow(value) || isa<DotOp, SideSumOp>(op))
    return false;
  return late.contains(value) || (isa<arith::MulFOp, arith::DivFOp>(op) &&
                                  variation.variesInRow(op->getOperand(0)) !=
                                      variation.variesInRow(op->getOperand(1)));
}

Value Sinker::gatherPlain(Value value) {
  auto take = [&](Value number) -> Value {
    return GatherOp::create(b, number, gather.getPosition());
  };
  Type type = value.getType();
  if (isa<FloatType>(type))
    return f.convert(take(f.widen(value)), type);
  if (type.isInteger(1))
    return f.equals(take(arith::UIToFPOp::create(b, b.getF32Type(), value)), 1);
  Type whole = type.isIndex() ? b.getI64Type() : type;
  value = b.createOrFold<arith::IndexCastOp>(whole, value);
  Value number = take(arith::SIToFPOp::create(b, b.getF64Type(), value));
  number = f.select(f.compare(FloatBuilder::Compare::UNO, number, 0),
                    f.like(number, 0), number);
  return b.createOrFold<arith::IndexCastOp>(
      type, Value(arith::FPToSIOp::create(b, whole, number)));
}

Value Sinker::run() {
  SetVector<Value> passed;
  passed.insert(gather.getValue());
  for (size_t next = 0; next < passed.size(); ++next)
    for (Value operand : passed[next].getDefiningOp()->getOperands())
      if (passes(operand))
        passed.insert(operand);
  auto order = passed.takeVector();
  llvm::sort(order, [](Value x, Value y) {
    return x.getDefiningOp()->isBeforeInBlock(y.getDefiningOp());
  });
  bool keepsNaN = true;
  for (Value value : order) {
    Operation *op = value.getDefiningOp();
    for (Value operand : op->getOperands())
      if (variation.variesInRow(operand) && !copies.contains(operand))
        copies.map(operand, gatherPlain(operand));
    auto get = [&](Value own) {
      return own ? copies.lookupOrDefault(own) : own;
    };
    if (auto shift = dyn_cast<ShiftOp>(op))
      copies.map(value, f.scale(f.sub(get(shift.getScore()), shift.getPivot()),
                                get(shift.getRate())));
    else
      b.clone(*op, copies);
    keepsNaN &= isa<FloatType>(value.getType()) &&
                !isa<arith::SelectOp, arith::MaxNumFOp, arith::MinNumFOp,
                     math::PowFOp, math::FPowIOp, math::CopySignOp>(op) &&
                llvm::all_of(op->getOperandTypes(), llvm::IsaPred<FloatType>);
  }
  Value result = copies.lookup(gather.getValue());
  if (keepsNaN)
    return result;
  Value width = emitLength(b, gather->getParentOfType<RowsOp>().getAxes());
  return f.select(arith::CmpIOp::create(b, arith::CmpIPredicate::ult,
                                        gather.getPosition(), width),
                  result, f.like(result, NAN));
}

void softmax::sinkGathers(RowsOp op) {
  if (op.getOps<GatherOp>().empty())
    return;
  Variation variation(op);
  DenseSet<Value> late;
  for (Operation &inner : *op.getBody()) {
    if (auto gather = dyn_cast<GatherOp>(inner)) {
      Value value = gather.getValue();
      if (!late.contains(value) || isa<DotOp, SideSumOp>(value.getDefiningOp()))
        continue;
      Value sunk = variation.variesInRow(value)
                       ? Sinker(gather, variation, late).run()
                       : value;
      if (sunk != value) {
        gather.replaceAllUsesWith(sunk);
        late.insert(sunk);
      }
    } else if (inner.hasTrait<Reduction>() ||
               isa<math::ExpOp, math::Exp2Op, math::ExpM1Op, math::PowFOp>(
                   inner) ||
               llvm::any_of(inner.getOperands(),
                            [&](Value each) { return late.contains(each); })) {
      late.insert_range(inner.getResults());
    }
  }
}
