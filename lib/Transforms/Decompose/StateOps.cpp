// The formulas of the ops in StateOps.td. A state is defined by its shift, so
// these subtract the maximum themselves.

#include "Formula.h"

using namespace mlir;
using namespace mlir::softmax;

/// Gives `max(x)` and `sum(exp(x - max) * weight)`.
static void giveState(Formula &rows, Type maxType, Type sumType, Value x,
                      Value weight = nullptr) {
  FloatBuilder &f = rows.f;
  Value max = MaxOp::create(rows.b, x);
  rows.givePerRow(maxType, max);
  rows.givePerRow(sumType,
                  rows.sum(rows.times(f.exp(f.sub(x, f.pivot(max))), weight)));
}

Results softmax::decompose(PartialOp op) {
  Formula rows(op, op.getInput(), op.getAxes());
  giveState(rows, op.getMax().getType(), op.getSum().getType(),
            rows.element(op.getInput()));
  return rows.finish();
}

Results softmax::decompose(CrossEntropyPartialOp op) {
  Formula rows(op, op.getInput(), op.getAxes());
  Value x = rows.element(op.getInput()), label = rows.perRow(op.getLabels());
  giveState(rows, op.getMax().getType(), op.getSum().getType(), x);
  Value column =
      arith::SubIOp::create(rows.b, label, rows.perRow(op.getOffset()));
  rows.givePerRow(op.getLogit().getType(), GatherOp::create(rows.b, x, column));
  return rows.finish();
}

Results softmax::decompose(MergeOp op) {
  Formula rows(op, op.getMaxima(), op.getAxes());
  FloatBuilder &f = rows.f;
  Value maxima = rows.element(op.getMaxima());
  giveState(rows, op.getMax().getType(), op.getSum().getType(), maxima,
            rows.element(op.getSums()));
  if (Value logit = rows.element(op.getLogits())) {
    Value absent = f.compare(FloatBuilder::Compare::UNO, logit, 0);
    Value lowest = rows.constant(-kInfinity), zero = rows.constant(0);
    Value top = MaxOp::create(rows.b, f.select(absent, lowest, logit));
    Value missing =
        f.equals(rows.sum(f.select(absent, zero, rows.constant(1))), 0);
    rows.givePerRow(op.getLogit().getType(),
                    f.select(missing, rows.constant(NAN), top));
  }
  return rows.finish();
}
