// A number with 128 bits of precision and an exponent range up to 2^62.

#ifndef SOFTMAX_LIB_REFERENCE_REAL_H
#define SOFTMAX_LIB_REFERENCE_REAL_H

#include <array>
#include <cstdint>

#include <mpfr.h>

namespace mlir::softmax::reference {

class Real {
public:
  using Unary = int (*)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
  using Binary = int (*)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);

  /// 2 to this power bounds what underflows. It is half of the range, so that
  /// products of it do not underflow in turn.
  static constexpr int64_t kNegligibleExponent = -(int64_t{1} << 61);

  Real(double number = 0) {
    // The digits live in the object, so that no number needs the heap.
    mpfr_custom_init_set(value, MPFR_ZERO_KIND, 0, kPrecision, digits.data());
    if (number != 0 || __builtin_signbit(number))
      mpfr_set_d(value, number, MPFR_RNDN);
  }
  Real(const Real &other) : Real() { *this = other; }
  Real &operator=(const Real &other) {
    if (this != &other)
      mpfr_set(value, other.value, MPFR_RNDN);
    return *this;
  }
  static Real fromInteger(int64_t number, bool isSigned) {
    Real real;
    if (isSigned)
      mpfr_set_sj(real.value, number, MPFR_RNDN);
    else
      mpfr_set_uj(real.value, number, MPFR_RNDN);
    return real;
  }

  /// MPFR's range is a setting of each thread.
  static void widenRange() {
    mpfr_set_emin(mpfr_get_emin_min());
    mpfr_set_emax(mpfr_get_emax_max());
  }

  double toDouble() const { return mpfr_get_d(value, MPFR_RNDN); }
  bool isNaN() const { return mpfr_nan_p(value); }
  bool isZero() const { return mpfr_zero_p(value); }
  bool isFinite() const { return mpfr_number_p(value); }

  /// The `e` that puts the magnitude in `[2^(e-1), 2^e)`, or 0 if there is
  /// none.
  int64_t getExponent() const {
    return mpfr_regular_p(value) ? mpfr_get_exp(value) : 0;
  }
  /// This number times `2^exponent`.
  Real shift(int64_t exponent) const {
    Real result;
    mpfr_mul_2si(result.value, value, exponent, MPFR_RNDN);
    return result;
  }

  Real apply(Unary function) const {
    Real result;
    function(result.value, value, MPFR_RNDN);
    return result;
  }
  Real apply(Binary function, const Real &other) const {
    Real result;
    function(result.value, value, other.value, MPFR_RNDN);
    return result;
  }
  Real abs() const { return apply(mpfr_abs); }
  Real operator-() const { return apply(mpfr_neg); }
  Real operator+(const Real &other) const { return apply(mpfr_add, other); }
  Real operator-(const Real &other) const { return apply(mpfr_sub, other); }
  Real operator*(const Real &other) const { return apply(mpfr_mul, other); }
  Real operator/(const Real &other) const { return apply(mpfr_div, other); }
  bool operator<(const Real &other) const {
    return mpfr_less_p(value, other.value);
  }
  bool operator==(const Real &other) const {
    return mpfr_equal_p(value, other.value);
  }

private:
  static constexpr int kPrecision = 128;
  std::array<mp_limb_t, kPrecision / GMP_NUMB_BITS> digits;
  mpfr_t value;
};

} // namespace mlir::softmax::reference

#endif // SOFTMAX_LIB_REFERENCE_REAL_H
