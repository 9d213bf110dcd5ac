// The textbook formulas of the ops in LinearOps.td: a product, and a formula on
// its result that then takes it in.

#include "Formula.h"

#include "../Fuse/Products.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "softmax/Dialect/Indexing.h"

using namespace mlir;
using namespace mlir::softmax;

Logits::Logits(Operation *op, Value bias, FloatAttr softcap)
    : bias(bias), softcap(softcap) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Indexing indexing(op);
  Type element = getComputingType(op);
  Value empty = tensor::EmptyOp::create(
      b, {indexing.emitSize(b, kTokenDim), indexing.emitSize(b, kWordDim)},
      element);
  Value zeros =
      linalg::FillOp::create(b, FloatBuilder(b).constant(element, 0), empty)
          .getResult(0);
  product = linalg::MatmulTransposeBOp::create(
                b, op->getLoc(), op->getOperands().take_front(2), zeros)
                .getResult(0);
}

Value Logits::read(Formula &rows) const {
  FloatBuilder &f = rows.f;
  Value x = rows.element(product);
  if (bias)
    x = f.add(x, rows.perColumn(bias));
  if (!softcap)
    return x;
  double cap = softcap.getValueAsDouble();
  return f.mul(math::TanhOp::create(rows.b, f.mul(x, rows.constant(1 / cap))),
               rows.constant(cap));
}

Results softmax::decompose(LinearLogProbsOp op) {
  Logits logits(op, op.getBias(), op.getSoftcapAttr());
  Formula rows(op, logits.product, {1});
  FloatBuilder &f = rows.f;
  Value x = logits.read(rows), zero = rows.constant(0);
  if (FloatAttr temperature = op.getTemperatureAttr())
    x = f.div(x, rows.constant(temperature.getValueAsDouble()));
  Value label = rows.perRow(op.getTarget());
  Value isIgnored = arith::CmpIOp::create(
      rows.b, arith::CmpIPredicate::eq, label,
      arith::ConstantIndexOp::create(
          rows.b, static_cast<int64_t>(
                      op.getIgnoreIndex().value_or(kDefaultIgnoreIndex))));
  CheckIndexOp::create(rows.b, "label", label, /*low=*/nullptr, rows.width(),
                       /*unless=*/isIgnored);
  Value p = rows.softmax(x);
  Value own =
      f.div(f.exp(GatherOp::create(rows.b, x, label)), rows.sum(f.exp(x)));
  Value entropy = f.sub(zero, rows.sum(f.mulOrZero(p, f.log(p))));
  rows.givePerRow(op.getLogProbs().getType(),
                  f.select(isIgnored, zero, f.log(own)));
  rows.givePerRow(op.getEntropy().getType(),
                  f.select(isIgnored, zero, entropy));
  return rows.finish(fuseProducts);
}
