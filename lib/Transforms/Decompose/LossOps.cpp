// The textbook formulas of the ops in LossOps.td, other than cross-entropy.

#include "Formula.h"

using namespace mlir;
using namespace mlir::softmax;

static Value sigmoid(Formula &rows, Value x) {
  FloatBuilder &f = rows.f;
  Value one = rows.constant(1);
  return f.div(one, f.add(one, f.exp(f.neg(x))));
}

/// The factors of `log(sigmoid(x))` and of `log(1 - sigmoid(x))`.
template <typename OpType>
static std::pair<Value, Value> readTarget(Formula &rows, OpType op) {
  Value y = rows.element(op.getTarget());
  Value weight = rows.element(op.getWeight(), /*broadcasts=*/true);
  Value positive =
      rows.times(y, rows.element(op.getPosWeight(), /*broadcasts=*/true));
  return {rows.times(positive, weight),
          rows.times(rows.f.sub(rows.constant(1), y), weight)};
}

Results softmax::decompose(BceWithLogitsOp op) {
  bool reduces = op.getReduction() != LossReduction::None;
  Formula rows(op, op.getInput(),
               reduces ? getAllAxes(op.getInput()) : SmallVector<int64_t>());
  FloatBuilder &f = rows.f;
  Value p = sigmoid(rows, rows.element(op.getInput()));
  auto [positive, negative] = readTarget(rows, op);
  Value loss = f.mulOrZero(positive, f.log(p));
  loss = f.add(loss, f.mulOrZero(negative, f.log(f.sub(rows.constant(1), p))));
  loss = f.sub(rows.constant(0), loss);

  if (reduces)
    loss = rows.sum(loss);
  if (op.getReduction() == LossReduction::Mean)
    loss = f.div(loss, rows.countElements());
  rows.givePerRow(op.getType(), loss);
  return rows.finish();
}

Results softmax::decompose(BceWithLogitsBackwardOp op) {
  Formula rows(op, op.getInput(), {});
  FloatBuilder &f = rows.f;
  Value x = rows.element(op.getInput());
  auto [positive, negative] = readTarget(rows, op);
  Value dx = f.mul(negative, sigmoid(rows, x));
  dx = f.sub(dx, f.mul(positive, sigmoid(rows, f.neg(x))));
  Value dy = rows.perRow(op.getGrad());
  if (op.getReduction() == LossReduction::Mean)
    dy = f.div(dy, rows.countRows());

  rows.giveElement(op.getType(), f.mul(dx, dy));
  return rows.finish();
}

static Value entropy(Formula &rows, Value p) {
  FloatBuilder &f = rows.f;
  Value total = rows.sum(f.mulOrZero(p, f.log(p)));
  return f.sub(rows.constant(0), total);
}

Results softmax::decompose(EntropyOp op) {
  Formula rows(op, op.getInput(), op.getAxes());
  rows.givePerRow(op.getType(),
                  entropy(rows, rows.softmax(rows.element(op.getInput()))));
  return rows.finish();
}

Results softmax::decompose(EntropyBackwardOp op) {
  Formula rows(op, op.getInput(), op.getAxes());
  FloatBuilder &f = rows.f;
  Value p = rows.softmax(rows.element(op.getInput())), h = entropy(rows, p);
  Value dy = f.neg(rows.perRow(op.getGrad()));
  rows.giveElement(op.getType(), f.mulOrZero(p, f.mul(f.add(f.log(p), h), dy)));
  return rows.finish();
}

namespace {
struct Divergence {
  template <typename OpType>
  Divergence(Formula &rows, OpType op)
      : p(rows.softmax(rows.element(op.getP()))),
        q(rows.softmax(rows.element(op.getQ()))) {
    FloatBuilder &f = rows.f;
    Value logP = f.log(p);
    logRatio = f.sub(logP, f.log(q));
    total = rows.sum(f.mulOrZero(p, logRatio));
  }

  Value p, q, logRatio, total;
};
} // namespace

Results softmax::decompose(KlDivergenceOp op) {
  Formula rows(op, op.getP(), op.getAxes());
  rows.givePerRow(op.getType(), Divergence(rows, op).total);
  return rows.finish();
}

Results softmax::decompose(KlDivergenceBackwardOp op) {
  Formula rows(op, op.getP(), op.getAxes());
  FloatBuilder &f = rows.f;
  auto [p, q, logRatio, total] = Divergence(rows, op);
  Value dy = rows.perRow(op.getGrad());
  rows.giveElement(op.getPGradient().getType(),
                   f.mulOrZero(p, f.mul(f.sub(logRatio, total), dy)));
  rows.giveElement(op.getQGradient().getType(), f.mul(f.sub(q, p), dy));
  return rows.finish();
}
