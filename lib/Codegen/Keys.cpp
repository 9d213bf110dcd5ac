#include "Keys.h"

#include "mlir/IR/TypeUtilities.h"
#include "softmax/Analysis/Shift.h"

using namespace mlir;
using namespace mlir::softmax;

static int64_t countFractionBits(Type type) {
  return cast<FloatType>(type).getFPMantissaWidth() - 1;
}

/// The most bits of the fraction that `value` can have set.
static int64_t countUsedBits(Value value, unsigned levels = 4) {
  if (std::isinf(getConstant(value).value_or(0)))
    return 1;
  if (auto widened = value.getDefiningOp<arith::ExtFOp>())
    return countFractionBits(widened.getIn().getType());
  if (auto select = value.getDefiningOp<arith::SelectOp>(); select && levels)
    return std::max(countUsedBits(select.getTrueValue(), levels - 1),
                    countUsedBits(select.getFalseValue(), levels - 1));
  return countFractionBits(value.getType());
}

Keys::Keys(ImplicitLocOpBuilder &b, Value source)
    : type(b.getIntegerType(source.getType().getIntOrFloatBitWidth())),
      fraction(countFractionBits(source.getType())),
      grain(fraction - countUsedBits(source)), b(b), real(source.getType()),
      infinity(llvm::maxIntN(type.getWidth()) >> fraction << fraction) {}

Value Keys::constant(int64_t number, int64_t lanes) const {
  return FloatBuilder(b).broadcast(Int(number).emit(b, type), lanes);
}

Value Keys::encode(Value value) const {
  FloatBuilder f(b);
  int64_t lanes = countLanes(value.getType());
  Value bits = arith::BitcastOp::create(b, withLanes(type, lanes), value);
  Value size = arith::AndIOp::create(
      b, bits, constant(llvm::maxIntN(type.getWidth()), lanes));
  Value below = arith::SubIOp::create(b, constant(0, lanes), size);
  Value above = arith::MinSIOp::create(
      b, size, constant(infinity + (int64_t{1} << grain), lanes));
  Value isNegative = arith::CmpIOp::create(
      b, arith::CmpIPredicate::sle, bits,
      constant(llvm::minIntN(type.getWidth()) + infinity, lanes));
  return f.select(isNegative, below, above);
}

Value Keys::getCeiling(Value max) const {
  Int key(b, encode(max)), normal = int64_t{1} << fraction;
  return Int::select((0 - normal < key) & (key < normal), normal, key)
      .emit(b, type);
}

Value Keys::getDepth(Value value, Value top) const {
  FloatBuilder f(b);
  int64_t lanes = countLanes(value.getType());
  Value isNegative =
      arith::CmpIOp::create(b, arith::CmpIPredicate::slt, top, constant(0));
  Value sign = f.select(isNegative, constant(1), constant(-1));
  Value start = arith::AddIOp::create(
      b, top,
      f.select(isNegative, constant(llvm::minIntN(type.getWidth())),
               constant(0)));
  Value bits = arith::BitcastOp::create(b, withLanes(type, lanes), value);
  return arith::AddIOp::create(
      b, arith::MulIOp::create(b, bits, f.broadcast(sign, lanes)),
      f.broadcast(start, lanes));
}

Value Keys::countShallow(Value top) const {
  Int key(b, top);
  return Int::select(key < 0, key + infinity,
                     Int::select(infinity < key, 0, key))
      .emit(b, type);
}

Value Keys::decode(Value key) const {
  FloatBuilder f(b);
  int64_t lanes = countLanes(key.getType());
  Value size = math::AbsIOp::create(b, key);
  Value value = arith::BitcastOp::create(b, withLanes(real, lanes), size);
  Value isPositive =
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, size, key);
  value = f.select(isPositive, value, f.neg(value));
  // That key is no quiet NaN.
  return f.add(value, f.like(value, 0));
}

Value softmax::emitUnits(ImplicitLocOpBuilder &b, Value weight, Value source) {
  FloatBuilder f(b);
  weight = arith::MaxNumFOp::create(b, weight, f.like(weight, 0));
  if (!matchShiftedExp(source))
    weight = arith::MinNumFOp::create(b, weight, f.like(weight, 1));
  weight = f.mul(weight, f.like(weight, std::ldexp(1.0, kWeightBits)));
  return arith::FPToSIOp::create(
      b, withLanes(b.getI64Type(), countLanes(weight.getType())), weight);
}

Int softmax::emitShareOf(ImplicitLocOpBuilder &b, Value share,
                         const Int &total) {
  FloatBuilder f(b);
  share = f.convert(share, b.getF64Type());
  share = arith::MaxNumFOp::create(b, share, f.like(share, 0));
  share = arith::MinNumFOp::create(b, share, f.like(share, 1));
  Value whole = arith::SIToFPOp::create(b, share.getType(), total.emit(b));
  Value part = arith::FPToSIOp::create(
      b, b.getI64Type(), math::CeilOp::create(b, f.mul(share, whole)));
  return max(min(asUnits(b, part), total), 1);
}

Int softmax::emitDrawOf(ImplicitLocOpBuilder &b, Value bits, const Int &total) {
  return asUnits(
             b,
             arith::MulUIExtendedOp::create(b, bits, total.emit(b)).getHigh()) +
         1;
}
