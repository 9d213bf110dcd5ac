// The textbook formula of cross-entropy, from which its gradient is derived.
// One row program has the logits; small ones around it reduce over the rows.

#include "Formula.h"

#include "../Fuse/Products.h"

using namespace mlir;
using namespace mlir::softmax;
using enum arith::CmpIPredicate;

namespace {

class CrossEntropy {
public:
  template <typename OpType>
  explicit CrossEntropy(OpType op)
      : CrossEntropy(op, op.getInput(), op.getWeight(), op.getAxes()) {}
  CrossEntropy(LinearCrossEntropyOp op, const Logits &layer)
      : CrossEntropy(op, layer.product, op.getClassWeight(), {1}) {
    logits = layer;
    zLoss = op.getZLossAttr() ? op.getZLossAttr().getValueAsDouble() : 0;
  }

  /// The loss and the gradient, each if it is given a type. A null `grad` is 1.
  Results emit(Type lossType, Type gradientType, Value grad);

private:
  template <typename OpType>
  CrossEntropy(OpType op, Value input, Value weight, ArrayRef<int64_t> axes)
      : op(op), input(input), target(op.getTarget()), weight(weight),
        axes(axes), reduction(op.getReduction()),
        ignoreIndex(op.getIgnoreIndexAttr() ? op.getIgnoreIndexAttr().getInt()
                                            : kDefaultIgnoreIndex),
        smoothing(op.getLabelSmoothingAttr()
                      ? op.getLabelSmoothingAttr().getValueAsDouble()
                      : 0),
        hasLabels(getElementTypeOrSelf(target).isInteger()) {}

  /// What a row's target gives: `hard` at the label and `soft` everywhere, each
  /// with the class weights applied. Either may be null.
  struct Target {
    Value label, hard, soft;
  };

  Value isIgnored(Formula &rows, Value label) const;
  static Value isClass(Formula &rows, Value label);
  Value dropIgnored(Formula &rows, const Target &read, Value value) const;
  Type getIntermediateType(const Formula &rows) const;
  Value emitShares() const;
  Value sumShares(Formula &all, Value shares) const;
  Value emitDenominator() const;
  Target readTarget(Formula &rows) const;
  Value emitLoss(Formula &rows, const Target &read, Value x) const;
  Value emitScale(Formula &rows, const Target &read, Value grad) const;
  Value reduce(Value losses, Type type) const;

  Operation *op;
  Value input, target, weight;
  SmallVector<int64_t> axes;
  LossReduction reduction;
  int64_t ignoreIndex;
  double smoothing;
  bool hasLabels;
  /// For an output layer, whose product is the input.
  std::optional<Logits> logits;
  double zLoss = 0;
  /// What a mean with labels divides by, as a tensor of rank 0, if a gradient
  /// needs it.
  Value denominator;
};

} // namespace

Value CrossEntropy::isIgnored(Formula &rows, Value label) const {
  return arith::CmpIOp::create(
      rows.b, eq, label, arith::ConstantIndexOp::create(rows.b, ignoreIndex));
}

Value CrossEntropy::isClass(Formula &rows, Value label) {
  return arith::CmpIOp::create(rows.b, ult, label, rows.width());
}

Value CrossEntropy::dropIgnored(Formula &rows, const Target &read,
                                Value value) const {
  if (!read.label)
    return value;
  Value ignored = isIgnored(rows, read.label);
  return rows.f.select(ignored, rows.constant(0), value);
}

/// One value per row, in the shape of the labels, which are summed with it.
Type CrossEntropy::getIntermediateType(const Formula &rows) const {
  Type type = rows.getRowType();
  return hasLabels ? cast<ShapedType>(target.getType())
                         .clone(getElementTypeOrSelf(type))
                   : type;
}

/// What each row counts for in a mean, or null if it takes only the labels to
/// tell.
Value CrossEntropy::emitShares() const {
  if (!weight)
    return nullptr;
  Formula rows(op, input, axes);
  Value label = rows.perRow(target), known = isClass(rows, label);
  Value share = GatherOp::create(rows.b, rows.perColumn(weight), label);
  share = rows.f.select(known, share, rows.constant(1));
  rows.givePerRow(getIntermediateType(rows), dropIgnored(rows, {label}, share));
  return rows.finish().front();
}

Value CrossEntropy::sumShares(Formula &all, Value shares) const {
  if (shares)
    return all.sum(all.element(shares));
  Value label = all.element(target);
  return all.sum(dropIgnored(all, {label}, all.constant(1)));
}

/// It reads no logits, so a gradient can be scaled as it is first written.
Value CrossEntropy::emitDenominator() const {
  Value shares = emitShares(), summed = shares ? shares : target;
  Formula all(op, summed, getAllAxes(summed));
  all.givePerRow(all.getRowType(), sumShares(all, shares));
  return all.finish().front();
}

CrossEntropy::Target CrossEntropy::readTarget(Formula &rows) const {
  FloatBuilder &f = rows.f;
  Target read;
  Value given = hasLabels ? rows.perRow(target) : rows.element(target);
  Value weights = rows.perColumn(weight);
  Value kept = smoothing > 0 ? rows.constant(1 - smoothing) : nullptr;
  if (kept) {
    read.soft = rows.constant(smoothing);
    read.soft = f.div(read.soft, rows.countElements());
  }
  if (hasLabels) {
    read.label = given;
    Value classes = rows.width();
    CheckIndexOp::create(rows.b, "label", given, /*low=*/nullptr, classes,
                         /*unless=*/isIgnored(rows, given));
    read.hard =
        weights ? GatherOp::create(rows.b, weights, given) : rows.constant(1);
    read.hard = rows.times(read.hard, kept);
  } else {
    read.soft = kept ? f.add(f.mul(given, kept), read.soft) : given;
  }
  if (read.soft)
    read.soft = rows.times(read.soft, weights);
  return read;
}

/// -(hard * log(p[label]) + sum(soft * log(p)))
Value CrossEntropy::emitLoss(Formula &rows, const Target &read, Value x) const {
  FloatBuilder &f = rows.f;
  Value loss = rows.constant(0), total = rows.sum(f.exp(x));
  if (read.label) {
    Value p = f.div(f.exp(GatherOp::create(rows.b, x, read.label)), total);
    loss = f.sub(loss, f.mul(f.log(p), read.hard));
  }
  if (read.soft)
    loss = f.sub(loss, rows.sum(f.mul(read.soft, f.log(rows.softmax(x)))));
  if (zLoss == 0)
    return loss;
  Value log = f.log(total);
  return f.add(loss, f.mul(f.mul(log, log), rows.constant(zLoss)));
}

/// What a row's loss counts for in the gradient.
Value CrossEntropy::emitScale(Formula &rows, const Target &read,
                              Value grad) const {
  FloatBuilder &f = rows.f;
  Value scale = grad ? rows.perRow(grad) : rows.constant(1);
  if (reduction == LossReduction::Mean)
    scale =
        f.div(scale, denominator ? rows.perRow(denominator) : rows.countRows());
  if (read.label) {
    Value known = isClass(rows, read.label);
    scale = f.select(known, scale, rows.constant(NAN));
  }
  return scale;
}

Value CrossEntropy::reduce(Value losses, Type type) const {
  bool isMean = reduction == LossReduction::Mean,
       counts = isMean && hasLabels && !denominator;
  Value shares = counts ? emitShares() : nullptr;
  Formula all(op, losses, getAllAxes(losses));
  Value loss = all.sum(all.element(losses));
  if (counts)
    loss = all.f.div(loss, sumShares(all, shares));
  else if (isMean)
    loss = all.f.div(loss, denominator ? all.perRow(denominator)
                                       : all.countElements());
  all.givePerRow(type, loss);
  return all.finish().front();
}

Results CrossEntropy::emit(Type lossType, Type gradientType, Value grad) {
  // A layer's product gives the shares their shape, and is gone afterwards.
  if (reduction == LossReduction::Mean && hasLabels &&
      (gradientType || (logits && weight)))
    denominator = emitDenominator();
  bool reduces = reduction != LossReduction::None;
  Formula rows(op, input, axes);
  Value x = logits         ? logits->read(rows)
            : gradientType ? rows.variable(input)
                           : rows.element(input);
  Target read = readTarget(rows);
  Value loss = emitLoss(rows, read, x);
  if (lossType)
    rows.givePerRow(reduces ? getIntermediateType(rows) : lossType,
                    dropIgnored(rows, read, loss));
  if (gradientType)
    rows.giveGradient(
        gradientType,
        dropIgnored(rows, read, rows.f.mul(loss, emitScale(rows, read, grad))));
  Results results = logits ? rows.finish(fuseProducts) : rows.finish();
  if (lossType && reduces)
    results.front() = reduce(results.front(), lossType);
  return results;
}

Results softmax::decompose(CrossEntropyOp op) {
  return CrossEntropy(op).emit(op.getType(), nullptr, nullptr);
}

Results softmax::decompose(CrossEntropyBackwardOp op) {
  return CrossEntropy(op).emit(nullptr, op.getType(), op.getGrad());
}

Results softmax::decompose(CrossEntropyWithGradOp op) {
  return CrossEntropy(op).emit(op.getLoss().getType(),
                               op.getGradient().getType(), nullptr);
}

Results softmax::decompose(LinearCrossEntropyOp op) {
  return CrossEntropy(op, Logits(op, op.getBias(), op.getSoftcapAttr()))
      .emit(op.getType(), nullptr, nullptr);
}
