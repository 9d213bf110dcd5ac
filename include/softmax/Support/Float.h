// Shorthand for emitting floating-point arithmetic, on scalars or vectors.

#ifndef SOFTMAX_SUPPORT_FLOAT_H
#define SOFTMAX_SUPPORT_FLOAT_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Builders.h"

namespace mlir::softmax {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The lowest finite value of f32 or f64.
double getLowest(Type type);

/// Whether `value` is a constant equal to `number`.
bool isConstant(Value value, double number);

/// The number that `value` is, if it is a constant.
std::optional<double> getConstant(Value value);

/// `element`, or a vector of it where there are several lanes.
Type withLanes(Type element, int64_t lanes);
int64_t countLanes(Type type);
/// The scalars of a vector, or else `x` alone.
SmallVector<Value> splitLanes(ImplicitLocOpBuilder &b, Value x);
/// A vector of scalars, or the only one of `lanes`.
Value joinLanes(ImplicitLocOpBuilder &b, ValueRange lanes);

/// Promises a small argument, and allows a relative error that grows with it,
/// as the numerical contract does once the maximum has been subtracted.
void markQuick(math::ExpOp exp);

/// Emits one op per call, so that a formula reads as one.
class FloatBuilder {
public:
  using Compare = arith::CmpFPredicate;

  explicit FloatBuilder(ImplicitLocOpBuilder &b) : b(b) {}

  Value constant(Type type, double number) const;
  /// A constant with the type of `model`.
  Value like(Value model, double number) const {
    return constant(model.getType(), number);
  }

  Value add(Value x, Value y) const { return arith::AddFOp::create(b, x, y); }
  Value sub(Value x, Value y) const { return arith::SubFOp::create(b, x, y); }
  Value mul(Value x, Value y) const { return arith::MulFOp::create(b, x, y); }
  Value div(Value x, Value y) const { return arith::DivFOp::create(b, x, y); }
  Value neg(Value x) const { return arith::NegFOp::create(b, x); }
  Value abs(Value x) const { return math::AbsFOp::create(b, x); }
  Value exp(Value x) const { return math::ExpOp::create(b, x); }
  /// `exp(x)` of a shifted score, as `markQuick` leaves it.
  Value quickExp(Value x) const {
    auto exp = math::ExpOp::create(b, x);
    markQuick(exp);
    return exp;
  }
  Value log(Value x) const { return math::LogOp::create(b, x); }
  Value log1p(Value x) const { return math::Log1pOp::create(b, x); }
  Value fma(Value x, Value y, Value z) const {
    return math::FmaOp::create(b, x, y, z);
  }
  /// The maximum and the minimum propagate NaN.
  Value max(Value x, Value y) const {
    return arith::MaximumFOp::create(b, x, y);
  }
  Value min(Value x, Value y) const {
    return arith::MinimumFOp::create(b, x, y);
  }
  Value compare(Compare predicate, Value x, double number) const {
    return arith::CmpFOp::create(b, predicate, x, like(x, number));
  }
  Value equals(Value x, double number) const {
    return compare(Compare::OEQ, x, number);
  }
  Value select(Value condition, Value x, Value y) const {
    return arith::SelectOp::create(b, condition, x, y);
  }

  /// `x * y`, but 0 where `x` is, whatever `y` may be.
  Value mulOrZero(Value x, Value y) const {
    Value isZero = equals(x, 0), product = mul(x, y);
    return select(isZero, like(x, 0), product);
  }
  /// `x * rate`, for a rate in (0, +inf]. Null stands for 1.
  Value scale(Value x, Value rate) const;

  /// Extends `x` to f32 if it is narrower.
  Value widen(Value x) const;
  /// Extends the narrower of two scalars to the type of the other.
  void unify(Value &x, Value &y) const;
  /// Extends or truncates `x` to another element type.
  Value convert(Value x, Type element) const;
  /// Repeats a scalar over `lanes` lanes. Any other value is returned as it is.
  Value broadcast(Value x, int64_t lanes) const;

  /// The pivot for a maximum: clamped below, so that `-inf - pivot` is `-inf`.
  Value pivot(Value maximum) const {
    return max(maximum, like(maximum, getLowest(maximum.getType())));
  }

private:
  ImplicitLocOpBuilder &b;
};

} // namespace mlir::softmax

#endif // SOFTMAX_SUPPORT_FLOAT_H
