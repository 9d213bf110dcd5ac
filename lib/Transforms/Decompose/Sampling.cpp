// The formulas of the ops in SamplingOps.td. They subtract the maximum
// themselves, since thresholds and choices take weights of at most 1.

#include "Formula.h"

using namespace mlir;
using namespace mlir::softmax;
using enum arith::CmpFPredicate;
using Order = arith::CmpIPredicate;

namespace {

/// The tokens that the settings drop, and the weights of the others.
class Cuts {
public:
  /// With `isExact`, a temperature of 0 also drops the ties of the first token.
  template <typename Op>
  Cuts(Formula &rows, Op op, bool isExact)
      : rows(rows), b(rows.b), f(rows.f), x(rows.element(op.getInput())) {
    shift(rows.perRow(op.getTemperature()));
    cutByCount(rows.perRow(op.getTopK()), isExact);
    cutByShare(readFraction("top_p", op.getTopP()));
    cutByRatio(readFraction("min_p", op.getMinP()));
  }

  Value getWeight() const { return hide(exponential, 0); }
  Value getProbability();
  Value number(int64_t value) {
    return arith::ConstantIndexOp::create(b, value);
  }
  /// Null without a temperature.
  Value isGreedy;

private:
  void require(const Twine &fault, Value holds);
  Value readFraction(StringRef name, Value tensor);
  Value hide(Value value, double replacement) const {
    return isDropped ? f.select(isDropped, f.like(value, replacement), value)
                     : value;
  }
  void shift(Value given);
  void cutAfter(Value value, Value position);
  void cutByCount(Value k, bool isExact);
  void cutByShare(Value p);
  void cutByRatio(Value p);

  Formula &rows;
  ImplicitLocOpBuilder &b;
  FloatBuilder &f;
  Value x, temperature, distance, exponential, isDropped;
  ThresholdOp byCount;
};

} // namespace

/// (G3)
void Cuts::require(const Twine &fault, Value holds) {
  CheckIndexOp::create(b, ("cannot sample with " + fault).str(), holds);
}

Value Cuts::readFraction(StringRef name, Value tensor) {
  Value p = rows.perRow(tensor);
  if (p) {
    Value isAbove = f.compare(OGE, p, 0);
    require("a " + name + " outside [0, 1]",
            arith::AndIOp::create(b, isAbove, f.compare(OLE, p, 1)));
  }
  return p;
}

void Cuts::shift(Value given) {
  Value rate;
  if (given) {
    require("a temperature that is negative or NaN", f.compare(OGE, given, 0));
    isGreedy = f.equals(given, 0);
    // At infinity, a hidden token would have no limit.
    temperature = f.min(f.abs(given), f.like(given, 0x1p100));
    rate = f.div(f.like(given, 1), temperature);
  }
  distance = ShiftOp::create(b, x, MaxOp::create(b, x), rate);
  exponential = f.exp(distance);
}

/// A NaN stays, so that it shows in the result.
void Cuts::cutAfter(Value value, Value position) {
  Value isLater = arith::CmpIOp::create(b, Order::sgt, rows.column(), position);
  Value isTie = arith::CmpFOp::create(b, OEQ, x, value);
  Value isLess = arith::CmpFOp::create(b, OLT, x, value);
  isDropped =
      arith::OrIOp::create(b, isLess, arith::AndIOp::create(b, isTie, isLater));
}

void Cuts::cutByCount(Value k, bool isExact) {
  if (k) {
    require("a top_k below -1",
            arith::CmpIOp::create(b, Order::sge, k, number(-1)));
    Value isSet = arith::CmpIOp::create(b, Order::sgt, k, number(0));
    k = f.select(isSet, k, rows.width());
  }
  if (isExact && isGreedy) {
    k = k ? k : rows.width();
    k = f.select(isGreedy, number(1), k);
  }
  if (!k)
    return;
  byCount = ThresholdOp::create(b, x.getType(), b.getIndexType(), x, k,
                                /*weight=*/nullptr, /*share=*/nullptr);
  cutAfter(byCount.getResult(), byCount.getPosition());
}

void Cuts::cutByShare(Value p) {
  if (!p)
    return;
  // Three of ten equal tokens have 0.3, however that is rounded.
  Value isAll = f.compare(OGE, p, 1);
  p = f.select(isAll, p, f.mul(p, f.like(p, 1 - 0x1p-22)));
  auto cut = ThresholdOp::create(b, x.getType(), b.getIndexType(), x,
                                 /*count=*/nullptr, getWeight(), p);
  if (!byCount)
    return cutAfter(cut.getResult(), cut.getPosition());
  Value value = f.select(isAll, byCount.getResult(), cut.getResult());
  cutAfter(value, f.select(isAll, byCount.getPosition(), cut.getPosition()));
}

void Cuts::cutByRatio(Value p) {
  if (!p)
    return;
  Value isRare = arith::CmpFOp::create(b, OLT, distance, f.log(p));
  isDropped = isDropped ? arith::OrIOp::create(b, isDropped, isRare) : isRare;
}

Value Cuts::getProbability() {
  Value score = hide(x, -kInfinity);
  return rows.softmax(temperature ? f.div(score, temperature) : score);
}

Results softmax::decompose(FilteredSoftmaxOp op) {
  Formula rows(op, op.getInput(), op.getAxes());
  rows.giveElement(op.getType(),
                   Cuts(rows, op, /*isExact=*/true).getProbability());
  return rows.finish();
}

static Value emitBits(Formula &rows, SampleOp op, Cuts &cuts) {
  ImplicitLocOpBuilder &b = rows.b;
  Value seed = rows.perRow(op.getSeed()), offset = rows.perRow(op.getOffset());
  seed = arith::IndexCastOp::create(b, b.getI64Type(), seed);
  if (!op.hasOwnStreams()) {
    Value row = arith::IndexCastOp::create(b, seed.getType(), rows.row());
    Value step = arith::ConstantIntOp::create(
        b, static_cast<int64_t>(kSeedStep), /*width=*/64);
    seed = arith::AddIOp::create(b, seed, arith::MulIOp::create(b, row, step));
  }
  Value bits = RandomKeyOp::create(b, seed, offset ? offset : cuts.number(0));
  // These choose the first of the maxima, which alone have any weight then.
  return cuts.isGreedy
             ? rows.f.select(cuts.isGreedy,
                             arith::ConstantIntOp::create(b, 0, 64), bits)
             : bits;
}

Results softmax::decompose(SampleOp op) {
  Formula rows(op, op.getInput(), op.getAxes());
  FloatBuilder &f = rows.f;
  Cuts cuts(rows, op, /*isExact=*/false);
  Value bits = emitBits(rows, op, cuts);
  Value token = ChoiceOp::create(rows.b, cuts.getWeight(), bits);
  Value isFound =
      arith::CmpIOp::create(rows.b, Order::sge, token, cuts.number(0));
  CheckIndexOp::create(rows.b, kBadRow, /*unless=*/isFound); // (G4)
  rows.givePerRow(op.getToken().getType(),
                  arith::MaxSIOp::create(rows.b, token, cuts.number(0)));
  if (op.getLogProb()) {
    Value log = f.log(GatherOp::create(rows.b, cuts.getProbability(), token));
    rows.givePerRow(op.getLogProb().getType(),
                    cuts.isGreedy ? f.select(cuts.isGreedy, f.like(log, 0), log)
                                  : log);
  }
  return rows.finish();
}
