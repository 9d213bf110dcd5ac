// The textbook formulas of the ops in NamedOps.td.

#include "../Tidy.h"
#include "Formula.h"

using namespace mlir;
using namespace mlir::softmax;

/// Null if the op has none.
template <typename OpType>
static Value readTemperature(Formula &rows, OpType op) {
  if (FloatAttr constant = op.getConstantTemperatureAttr())
    return rows.constant(constant.getValueAsDouble());
  return rows.perRow(op.getTemperature());
}

static Value cool(Formula &rows, Value x, Value temperature) {
  return temperature ? rows.f.div(x, temperature) : x;
}

/// A gradient times the derivative of `cool`. One of 0 stays so at a
/// temperature of 0, which is its limit.
template <typename OpType>
static Value warm(Formula &rows, OpType op, Value gradient) {
  Value temperature = readTemperature(rows, op);
  if (!temperature)
    return gradient;
  return rows.f.scale(gradient, rows.b.createOrFold<arith::DivFOp>(
                                    rows.constant(1), temperature));
}

Results softmax::decompose(SoftmaxOp op) {
  Formula rows(op, op.getInput(), op.getAxes());
  Value x = rows.element(op.getInput());
  x = cool(rows, x, readTemperature(rows, op));
  rows.giveElement(op.getType(),
                   emitSoftmax(rows.b, x, op.getZeroMaskedRows()));
  return rows.finish();
}

Results softmax::decompose(SoftmaxBackwardOp op) {
  Formula rows(op, op.getOutput(), op.getAxes());
  FloatBuilder &f = rows.f;
  Value y = rows.element(op.getOutput()), dy = rows.element(op.getGrad());
  Value dx = f.mul(y, f.sub(dy, rows.sum(f.mul(y, dy))));
  rows.giveElement(op.getType(), warm(rows, op, dx));
  return rows.finish();
}

Results softmax::decompose(LogSoftmaxOp op) {
  Formula rows(op, op.getInput(), op.getAxes());
  Value x = rows.element(op.getInput());
  Value p = rows.softmax(cool(rows, x, readTemperature(rows, op)));
  rows.giveElement(op.getType(), rows.f.log(p));
  return rows.finish();
}

Results softmax::decompose(LogSoftmaxBackwardOp op) {
  Formula rows(op, op.getOutput(), op.getAxes());
  FloatBuilder &f = rows.f;
  Value p = f.exp(rows.element(op.getOutput())),
        dy = rows.element(op.getGrad());
  Value dx = f.sub(dy, f.mul(p, rows.sum(dy)));
  rows.giveElement(op.getType(), warm(rows, op, dx));
  return rows.finish();
}

static Value logsumexp(Formula &rows, Value x) {
  return rows.f.log(rows.sum(rows.f.exp(x)));
}

Results softmax::decompose(LogSumExpOp op) {
  Formula rows(op, op.getInput(), op.getAxes());
  rows.givePerRow(op.getType(), logsumexp(rows, rows.element(op.getInput())));
  return rows.finish();
}

Results softmax::decompose(LogSumExpBackwardOp op) {
  Formula rows(op, op.getInput(), op.getAxes());
  Value y = logsumexp(rows, rows.variable(op.getInput()));
  rows.giveGradient(op.getType(), rows.f.mul(y, rows.perRow(op.getGrad())));
  return rows.finish();
}

Results softmax::decompose(TopKOp op) {
  Formula rows(op, op.getInput(), op.getAxes(), /*hasSide=*/true);
  FloatBuilder &f = rows.f;
  Value x = rows.element(op.getInput()),
        temperature = readTemperature(rows, op);
  // Logits are ranked before the division, whose rounding would make ties.
  Value sign;
  if (temperature && !(getConstant(temperature) >= 0)) {
    Value reverses = f.compare(FloatBuilder::Compare::OLT, temperature, 0),
          down = rows.constant(-1);
    sign = f.select(reverses, down, rows.constant(1));
  }
  auto top = LargestOp::create(rows.b, rows.times(x, sign), rows.getSideDim());
  Value total = rows.sum(f.exp(cool(rows, x, temperature)));
  Value e = f.exp(cool(rows, rows.times(top.getResult(), sign), temperature));
  rows.givePerSide(op.getValues().getType(), f.div(e, total), op.getK());
  rows.givePerSide(op.getIndices().getType(), top.getPosition(), op.getK());
  return rows.finish();
}

Results softmax::decompose(TopKBackwardOp op) {
  Formula rows(op, op.getInput(), op.getAxes(), /*hasSide=*/true);
  FloatBuilder &f = rows.f;
  Value x = rows.element(op.getInput()), value = rows.perSide(op.getValues());
  Value index = rows.perSide(op.getIndices());
  CheckIndexOp::create(rows.b, "index", index, /*low=*/nullptr, rows.width(),
                       /*unless=*/nullptr);
  Value term = f.mul(value, rows.perSide(op.getGrad()));
  Value inside = arith::CmpIOp::create(rows.b, arith::CmpIPredicate::ult, index,
                                       rows.width());
  Value known = f.select(inside, term, rows.constant(NAN));
  Value hit = arith::CmpIOp::create(rows.b, arith::CmpIPredicate::eq,
                                    rows.column(), index);
  Value own = rows.sideSum(f.select(hit, term, rows.constant(0)));
  Value p = rows.softmax(cool(rows, x, readTemperature(rows, op)));
  Value dx = f.sub(own, f.mul(p, rows.sideSum(known)));
  rows.giveElement(op.getType(), warm(rows, op, dx));
  return rows.finish();
}
