#include "Cancellation.h"

#include "softmax/Support/Float.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

/// How a value depends on the maximum `m`: by a term `power * rate * m`, or by
/// the exponential of that as a factor.
struct Trend {
  enum Kind : uint8_t { None, Term, Factor, Unknown };

  Trend times(double number) const {
    return kind == None || kind == Unknown ? *this
                                           : Trend{kind, power * number, rate};
  }
  Trend convert(Kind from, Kind to) const {
    return kind == from ? Trend{to, power, rate} : unless(kind == None);
  }
  static Trend unless(bool isNone) { return {isNone ? None : Unknown}; }
  bool operator==(const Trend &) const = default;

  Kind kind = None;
  double power = 0;
  /// Null stands for 1.
  Value rate;
};

class Trends {
public:
  explicit Trends(MaxOp max) { known[max] = {Trend::Term, 1}; }

  Trend get(Value value) const { return known.lookup(value); }
  void visit(Operation *op);

private:
  Trend scale(const Trend &trend, Value rate) const;
  Trend share(Value x, Value y) const;
  Trend add(Value x, Value y, double sign) const;
  Trend multiply(Value x, Value y) const;
  Trend divide(Value x, Value y) const;

  DenseMap<Value, Trend> known;
};

} // namespace

/// Of a sum of terms, or of a product of factors.
static Trend join(const Trend &x, const Trend &y, Trend::Kind kind) {
  if (x.kind == Trend::None || y.kind == Trend::None)
    return (x.kind == Trend::None ? y : x).convert(kind, kind);
  if (x.kind != kind || y.kind != kind || x.rate != y.rate)
    return {Trend::Unknown};
  return x.power == -y.power ? Trend() : Trend{kind, x.power + y.power, x.rate};
}

Trend Trends::scale(const Trend &trend, Value rate) const {
  if (!rate)
    return trend;
  if (trend.kind != Trend::Term || get(rate).kind != Trend::None)
    return {Trend::Unknown};
  if (std::optional<double> number = getConstant(rate))
    return trend.times(*number);
  return trend.rate ? Trend{Trend::Unknown}
                    : Trend{Trend::Term, trend.power, rate};
}

/// The trend that both have. An infinity has any, and 0 any factor.
Trend Trends::share(Value x, Value y) const {
  for (auto [own, other] : {std::pair(x, y), std::pair(y, x)})
    if (std::optional<double> number = getConstant(other);
        number && (std::isinf(*number) ||
                   (*number == 0 && get(own).kind == Trend::Factor)))
      return get(own);
  return get(x) == get(y) ? get(x) : Trend{Trend::Unknown};
}

Trend Trends::add(Value x, Value y, double sign) const {
  return get(x).kind == Trend::Factor
             ? share(x, y)
             : join(get(x), get(y).times(sign), Trend::Term);
}

Trend Trends::multiply(Value x, Value y) const {
  if (get(y).kind == Trend::Term)
    std::swap(x, y);
  return get(x).kind == Trend::Term ? scale(get(x), y)
                                    : join(get(x), get(y), Trend::Factor);
}

Trend Trends::divide(Value x, Value y) const {
  std::optional<double> number = getConstant(y);
  return number && get(x).kind == Trend::Term
             ? get(x).times(1 / *number)
             : join(get(x), get(y).times(-1), Trend::Factor);
}

void Trends::visit(Operation *op) {
  if (llvm::all_of(op->getOperands(),
                   [&](Value each) { return get(each).kind == Trend::None; }))
    return;
  using enum Trend::Kind;
  Value x = op->getOperand(0), y = op->getOperands().back();
  Trend trend =
      TypeSwitch<Operation *, Trend>(op)
          .Case<PivotOp, arith::ExtFOp, arith::TruncFOp>(
              [&](auto) { return get(x); })
          .Case([&](arith::NegFOp) {
            return get(x).times(get(x).kind == Term ? -1 : 1);
          })
          .Case([&](ShiftOp shift) {
            return scale(add(x, shift.getPivot(), -1), shift.getRate());
          })
          .Case([&](arith::AddFOp) { return add(x, y, 1); })
          .Case([&](arith::SubFOp) { return add(x, y, -1); })
          .Case([&](arith::MulFOp) { return multiply(x, y); })
          .Case([&](arith::DivFOp) { return divide(x, y); })
          .Case([&](math::ExpOp) { return get(x).convert(Term, Factor); })
          .Case([&](math::LogOp) { return get(x).convert(Factor, Term); })
          .Case<SumOp, SideSumOp>(
              [&](auto) { return get(x).convert(Factor, Factor); })
          .Case([&](arith::CmpFOp) {
            return Trend::unless(share(x, y).kind != Unknown);
          })
          .Case([&](arith::SelectOp select) {
            return get(x).kind == None ? share(select.getTrueValue(), y)
                                       : Trend{Unknown};
          })
          .Default(Trend{Unknown});
  for (Value result : op->getResults())
    known[result] = trend;
}

bool softmax::cancels(MaxOp max, ValueRange results) {
  Trends trends(max);
  for (Operation *op = max; (op = op->getNextNode());)
    trends.visit(op);
  return llvm::all_of(results, [&](Value result) {
    return trends.get(result).kind == Trend::None;
  });
}
