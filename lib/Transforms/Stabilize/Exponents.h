// Exponents as symbols, which cancel by identity and are subtracted in pairs.

#ifndef SOFTMAX_LIB_TRANSFORMS_STABILIZE_EXPONENTS_H
#define SOFTMAX_LIB_TRANSFORMS_STABILIZE_EXPONENTS_H

#include "softmax/Dialect/Variation.h"
#include "softmax/Support/Float.h"
#include <deque>

namespace mlir::softmax {

/// A factor or a divisor of a score that is the same along the row, split as
/// `unit * rate`. The unit goes into the score before the maximum is taken, and
/// the rate applies after it has been subtracted.
struct Rate {
  Value written;
  bool divides;
  /// 1 or -1. For a tiny rate it is half of that, since a difference of scores
  /// that overflowed would still have mattered.
  Value unit;
  /// Above 0 even for a factor of 0, so that -inf stays masked.
  Value rate;
};

/// `value`, times the rate if there is one.
struct Symbol {
  Value value;
  const Rate *rate = nullptr;

  bool operator==(const Symbol &) const = default;
};

struct Power {
  Symbol symbol;
  double times = 1;

  bool operator==(const Power &) const = default;
};

/// A sum of multiples of different symbols.
struct Exponent : SmallVector<Power, 2> {
  using SmallVector::SmallVector;

  double count(const Symbol &symbol) const;
  void add(const Symbol &symbol, double times);
  void add(const Exponent &other, double times = 1);
  /// Whether `other` could be taken out with no change of sign.
  bool contains(const Exponent &other) const;
  /// The sum of the multiples.
  double getDegree() const;
};

/// An exponent as differences, which are small where its symbols are large.
struct Pairing {
  struct Difference {
    Symbol small, large;
    /// Above 0, the multiple of `small - large` is at most 0.
    double times;
  };

  SmallVector<Difference, 2> differences;
  Exponent rest;
};

/// Emits at the insertion point of `b`, which must only move forward. Operands
/// of two types meet in the wider.
class Exponents {
public:
  Exponents(ImplicitLocOpBuilder &b, const Variation &variation)
      : b(b), f(b), variation(variation) {}

  /// These take null for 1, and `add` and `subtract` null for 0.
  Value product(Value x, Value y) const;
  Value quotient(Value numerator, Value denominator) const;
  Value add(Value x, Value y) const;
  Value subtract(Value x, Value y) const;
  Value times(Value x, double number) const;

  /// Splits a rate off `value`, also behind a mask of -inf.
  Symbol peel(Value value);
  /// The same, and splits off what a reduction shifts it by.
  Exponent split(Value value);
  /// The symbol where `condition` is as `holds` says, and else -inf.
  Symbol mask(Symbol symbol, Value condition, bool holds);
  Value getPivot(Value score);

  /// Whether `large` is known to be no less than `small`.
  bool covers(const Symbol &large, const Symbol &small) const;
  /// Lets `large` cover all that `small` does.
  void assumeCover(Value large, Value small) { assumed[large] = small; }
  Pairing pair(Exponent exponent) const;

  /// Null for an exponent with no symbols.
  Value emit(const Exponent &exponent) const;
  Value emit(const Symbol &symbol) const;
  /// `rate * (x - y)`, for symbols with one rate.
  Value emitDifference(const Symbol &x, const Symbol &y) const;
  /// One symbol, which is the same for equal exponents.
  Symbol collapse(const Exponent &exponent);

private:
  const Rate *getRate(Value written, bool divides);
  const Rate *adoptRate(Value rate);
  bool isScore(Value value) const;
  std::pair<Value, const Rate *> splitProduct(Value value);
  Value applyUnit(Value value, const Rate *rate) const;
  bool covers(Value large, Value small, unsigned &budget) const;
  Value emitRest(Exponent rest) const;

  ImplicitLocOpBuilder &b;
  FloatBuilder f;
  const Variation &variation;
  std::deque<Rate> rates;
  /// Each of these is made once, so that its uses are seen to have one maximum.
  DenseMap<Value, Symbol> peeled;
  DenseMap<std::tuple<Value, Value, unsigned>, Value> masked;
  DenseMap<std::pair<Value, const Rate *>, Value> united;
  DenseMap<Value, Value> pivots;
  DenseMap<Value, SmallVector<std::pair<Exponent, Symbol>, 1>> collapsed;
  DenseMap<Value, Value> assumed;
};

/// What `value` is where it is not -inf, if it is such a select.
OpOperand *matchMask(Value value);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_STABILIZE_EXPONENTS_H
