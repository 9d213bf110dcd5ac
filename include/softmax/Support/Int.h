// Integer arithmetic that is done now where it can be, and emitted otherwise.

#ifndef SOFTMAX_SUPPORT_INT_H
#define SOFTMAX_SUPPORT_INT_H

#include "mlir/IR/Builders.h"

namespace mlir::softmax {

/// A truth value: known while compiling, or an `i1` in the IR.
class Bool {
public:
  Bool(bool known = true) : known(known) {}
  Bool(ImplicitLocOpBuilder &builder, Value value)
      : builder(&builder), value(value) {}

  bool isTrue() const { return !value && known; }
  bool isFalse() const { return !value && !known; }
  Value emit(ImplicitLocOpBuilder &b) const;

  friend Bool operator&(const Bool &a, const Bool &b);
  friend Bool operator|(const Bool &a, const Bool &b);
  friend Bool operator!(const Bool &a);

private:
  friend class Int;
  ImplicitLocOpBuilder *builder = nullptr;
  Value value;
  bool known = false;
};

/// An integer: known while compiling, or a value in the IR with known bounds.
/// One piece of code can thus serve static and dynamic shapes, and guards that
/// the bounds decide are never emitted. New ops go to the insertion point of
/// the builder that an operand was made with.
class Int {
public:
  static constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
  static constexpr int64_t kMin = std::numeric_limits<int64_t>::min();

  Int(int64_t known = 0) : low(known), high(known) {}
  /// Takes an integer or index `value` that lies in [`low`, `high`].
  Int(ImplicitLocOpBuilder &builder, Value value, int64_t low = kMin,
      int64_t high = kMax);

  bool isKnown() const { return low == high; }
  bool is(int64_t known) const { return isKnown() && low == known; }
  int64_t getLow() const { return low; }
  int64_t getHigh() const { return high; }
  /// The same value, with bounds that the caller vouches for.
  Int assume(int64_t least, int64_t most) const;

  /// As an `i64`, unless a type is given.
  Value emit(ImplicitLocOpBuilder &b) const;
  Value emit(ImplicitLocOpBuilder &b, Type type) const;

  friend Int operator+(const Int &a, const Int &b);
  friend Int operator-(const Int &a, const Int &b);
  friend Int operator*(const Int &a, const Int &b);
  /// Division needs `a >= 0` and `b > 0`. So does the remainder, except that
  /// `a` may be negative where `b` is a known power of two.
  friend Int operator/(const Int &a, const Int &b);
  friend Int operator%(const Int &a, const Int &b);
  friend Bool operator<(const Int &a, const Int &b);
  friend Bool operator<=(const Int &a, const Int &b);
  friend Int min(const Int &a, const Int &b);
  friend Int max(const Int &a, const Int &b);

  Bool equals(const Int &other) const;
  Int ceilDiv(const Int &divisor) const;
  /// The least power of two that is no smaller. Needs a value of at least 1.
  Int ceilPowerOfTwo() const;
  static Int select(const Bool &condition, const Int &a, const Int &b);

private:
  template <typename OpType>
  static Int combine(const Int &a, const Int &b, __int128_t low,
                     __int128_t high);
  template <auto Predicate>
  static Bool compare(const Int &a, const Int &b);

  ImplicitLocOpBuilder *builder = nullptr;
  Value value;
  int64_t low, high;
};

using Values = SmallVector<Value>;

/// Emits `body` so that it runs only where `condition` holds.
void emitIf(ImplicitLocOpBuilder &b, const Bool &condition,
            function_ref<void()> body);

/// The values of `body` where `condition` holds, and `otherwise` elsewhere.
Values emitIfElse(ImplicitLocOpBuilder &b, const Bool &condition,
                  function_ref<Values()> body, ValueRange otherwise);

/// The values of one of two bodies, which must have the same types.
Values emitEither(ImplicitLocOpBuilder &b, const Bool &condition,
                  function_ref<Values()> body,
                  function_ref<Values()> otherwise);

/// Emits `for (i = first; i < end; i += step)`, which threads `carried` through
/// `body`. Needs `first >= 0`. A body that runs at most once gets no loop.
Values emitFor(ImplicitLocOpBuilder &b, const Int &first, const Int &end,
               const Int &step, ValueRange carried,
               function_ref<Values(Int, ValueRange)> body);
void emitFor(ImplicitLocOpBuilder &b, const Int &first, const Int &end,
             const Int &step, function_ref<void(Int)> body);

} // namespace mlir::softmax

#endif // SOFTMAX_SUPPORT_INT_H
