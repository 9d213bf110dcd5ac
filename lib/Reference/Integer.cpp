// Ops on integers alone, which are exact.

#include "Scalar.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;
using Operands = ArrayRef<const Scalar *>;
using Bits = const APInt &;

static unsigned getWidth(Type type) {
  return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
}

Scalar reference::makeInteger(const APInt &number, Type type) {
  APInt bits = number.sextOrTrunc(getWidth(type));
  return {.integer =
              type.isInteger(1) ? bits.getBoolValue() : bits.getSExtValue()};
}

APInt reference::toAPInt(const Scalar &scalar, Type type) {
  return APInt(64, scalar.integer).trunc(getWidth(type));
}

bool reference::isIntegerDivision(Operation *op) {
  return isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(
      op);
}

LogicalResult reference::checkDivisor(Operation *op, const Scalar &divisor) {
  if (divisor.integer != 0)
    return success();
  return emitError(op->getLoc()) << op->getName() << ": division by 0";
}

static APInt takePower(Bits base, Bits power) {
  if (power.isNegative() && !base.abs().isOne())
    return APInt::getZero(base.getBitWidth());
  APInt half = power.isZero() ? APInt(base.getBitWidth(), 1)
                              : takePower(base * base, power.lshr(1));
  return power[0] ? half * base : half;
}

ScalarFunction reference::getIntegerFunction(Operation *op) {
  if (op->getNumOperands() == 0)
    return nullptr;
  Type from = getElementTypeOrSelf(op->getOperand(0));
  Type to = getElementTypeOrSelf(op->getResult(0));
  auto with = [&](auto function) -> ScalarFunction {
    return [=](Operands x) {
      return makeInteger(
          function(toAPInt(*x.front(), from), toAPInt(*x.back(), from)), to);
    };
  };
  // Callers refuse a divisor of 0.
  auto dividing = [&](APInt (APInt::*function)(Bits) const) {
    return with(
        [=](Bits x, Bits y) { return y.isZero() ? y : (x.*function)(y); });
  };
  return TypeSwitch<Operation *, ScalarFunction>(op)
      .Case([&](arith::AddIOp) { return with(std::plus<APInt>()); })
      .Case([&](arith::SubIOp) { return with(std::minus<APInt>()); })
      .Case([&](arith::MulIOp) { return with(std::multiplies<APInt>()); })
      .Case([&](arith::AndIOp) { return with(std::bit_and<APInt>()); })
      .Case([&](arith::OrIOp) { return with(std::bit_or<APInt>()); })
      .Case([&](arith::XOrIOp) { return with(std::bit_xor<APInt>()); })
      .Case([&](arith::DivSIOp) { return dividing(&APInt::sdiv); })
      .Case([&](arith::DivUIOp) { return dividing(&APInt::udiv); })
      .Case([&](arith::RemSIOp) { return dividing(&APInt::srem); })
      .Case([&](arith::RemUIOp) { return dividing(&APInt::urem); })
      .Case([&](arith::MaxSIOp) { return with(llvm::APIntOps::smax); })
      .Case([&](arith::MinSIOp) { return with(llvm::APIntOps::smin); })
      .Case([&](arith::MaxUIOp) { return with(llvm::APIntOps::umax); })
      .Case([&](arith::MinUIOp) { return with(llvm::APIntOps::umin); })
      .Case([&](arith::ShLIOp) {
        return with([](Bits x, Bits y) { return x.shl(y); });
      })
      .Case([&](arith::ShRSIOp) {
        return with([](Bits x, Bits y) { return x.ashr(y); });
      })
      .Case([&](arith::ShRUIOp) {
        return with([](Bits x, Bits y) { return x.lshr(y); });
      })
      .Case([&](math::CountLeadingZerosOp) {
        return with([](Bits x, Bits) { return APInt(64, x.countl_zero()); });
      })
      .Case([&](math::CountTrailingZerosOp) {
        return with([](Bits x, Bits) { return APInt(64, x.countr_zero()); });
      })
      .Case([&](math::CtPopOp) {
        return with([](Bits x, Bits) { return APInt(64, x.popcount()); });
      })
      .Case([&](math::AbsIOp) {
        return with([](Bits x, Bits) { return x.abs(); });
      })
      .Case([&](math::IPowIOp) { return with(takePower); })
      .Case([&](arith::CmpIOp op) {
        return with([predicate = op.getPredicate()](Bits x, Bits y) {
          return APInt(1, arith::applyCmpPredicate(predicate, x, y));
        });
      })
      .Case<arith::ExtSIOp, arith::TruncIOp, arith::IndexCastOp>(
          [&](auto) { return with([](Bits x, Bits) { return x; }); })
      .Case<arith::ExtUIOp, arith::IndexCastUIOp>(
          [&](auto) { return with([](Bits x, Bits) { return x.zext(64); }); })
      .Default(ScalarFunction());
}
