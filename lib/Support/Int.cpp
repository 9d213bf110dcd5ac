#include "softmax/Support/Int.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace mlir::softmax {

using Wide = __int128_t;

Value Bool::emit(ImplicitLocOpBuilder &b) const {
  return value ? value : arith::ConstantIntOp::create(b, known, 1);
}

Bool operator&(const Bool &a, const Bool &b) {
  if (a.isTrue() || b.isFalse())
    return b;
  if (b.isTrue() || a.isFalse())
    return a;
  return {*a.builder, arith::AndIOp::create(*a.builder, a.value, b.value)};
}

Bool operator|(const Bool &a, const Bool &b) {
  if (a.isFalse() || b.isTrue())
    return b;
  if (b.isFalse() || a.isTrue())
    return a;
  return {*a.builder, arith::OrIOp::create(*a.builder, a.value, b.value)};
}

Bool operator!(const Bool &a) {
  if (!a.value)
    return !a.known;
  Value one = Bool(true).emit(*a.builder);
  return {*a.builder, arith::XOrIOp::create(*a.builder, a.value, one)};
}

Int::Int(ImplicitLocOpBuilder &builder, Value value, int64_t low, int64_t high)
    : builder(&builder), value(value), low(low), high(high) {
  if (std::optional<int64_t> known = getConstantIntValue(value))
    this->low = this->high = *known;
  if (isKnown())
    this->value = nullptr;
}

Int Int::assume(int64_t least, int64_t most) const {
  least = std::max(low, least);
  most = std::min(high, most);
  // Bounds that exclude each other mark code that never runs.
  if (isKnown() || least > most)
    return *this;
  return {*builder, value, least, most};
}

Value Int::emit(ImplicitLocOpBuilder &b) const {
  return emit(b, b.getI64Type());
}

Value Int::emit(ImplicitLocOpBuilder &b, Type type) const {
  if (isKnown())
    return arith::ConstantOp::create(b, b.getIntegerAttr(type, low));
  Type own = value.getType();
  if (own == type)
    return value;
  if (own.isIndex() || type.isIndex())
    return arith::IndexCastOp::create(b, type, value);
  if (own.getIntOrFloatBitWidth() > type.getIntOrFloatBitWidth())
    return arith::TruncIOp::create(b, type, value);
  if (low >= 0)
    return arith::ExtUIOp::create(b, type, value);
  return arith::ExtSIOp::create(b, type, value);
}

/// A GPU takes two instructions for most of what it does in 64 bits.
static Type chooseType(Builder &b, std::initializer_list<int64_t> bounds) {
  return b.getIntegerType(llvm::all_of(bounds, llvm::isInt<32>) ? 32 : 64);
}

template <typename OpType>
Int Int::combine(const Int &a, const Int &b, Wide low, Wide high) {
  // Sizes and offsets of real memory do not overflow, so bounds saturate.
  auto least = static_cast<int64_t>(std::clamp<Wide>(low, kMin, kMax));
  auto most = static_cast<int64_t>(std::clamp<Wide>(high, kMin, kMax));
  if (least == most)
    return least;
  ImplicitLocOpBuilder &builder = *(a.isKnown() ? b : a).builder;
  Type type = chooseType(builder, {a.low, a.high, b.low, b.high, least, most});
  Value lhs = a.emit(builder, type), rhs = b.emit(builder, type);
  return {builder, OpType::create(builder, lhs, rhs), least, most};
}

template <auto Predicate>
Bool Int::compare(const Int &a, const Int &b) {
  ImplicitLocOpBuilder &builder = *(a.isKnown() ? b : a).builder;
  Type type = chooseType(builder, {a.low, a.high, b.low, b.high});
  Value lhs = a.emit(builder, type), rhs = b.emit(builder, type);
  return {builder, arith::CmpIOp::create(builder, Predicate, lhs, rhs)};
}

Int operator+(const Int &a, const Int &b) {
  if (a.is(0) || b.is(0))
    return a.is(0) ? b : a;
  return Int::combine<arith::AddIOp>(a, b, Wide{a.low} + b.low,
                                     Wide{a.high} + b.high);
}

Int operator-(const Int &a, const Int &b) {
  if (b.is(0))
    return a;
  if (a.value && a.value == b.value)
    return 0;
  return Int::combine<arith::SubIOp>(a, b, Wide{a.low} - b.high,
                                     Wide{a.high} - b.low);
}

Int operator*(const Int &a, const Int &b) {
  if (a.is(1) || b.is(1))
    return a.is(1) ? b : a;
  auto [low, high] = std::minmax({Wide{a.low} * b.low, Wide{a.low} * b.high,
                                  Wide{a.high} * b.low, Wide{a.high} * b.high});
  return Int::combine<arith::MulIOp>(a, b, low, high);
}

Int operator/(const Int &a, const Int &b) {
  if (b.is(1))
    return a;
  return Int::combine<arith::DivUIOp>(
      a, b, std::max<int64_t>(a.low, 0) / std::max<int64_t>(b.high, 1),
      std::max<int64_t>(a.high, 0) / std::max<int64_t>(b.low, 1));
}

Int operator%(const Int &a, const Int &b) {
  if (a.low >= 0 && a.high < b.low)
    return a;
  if (a.isKnown() && b.isKnown())
    return llvm::mod(a.low, std::max<int64_t>(b.low, 1));
  return Int::combine<arith::RemUIOp>(a, b, 0,
                                      std::max<int64_t>(b.high, 1) - 1);
}

Bool operator<(const Int &a, const Int &b) {
  if (a.high < b.low || a.low >= b.high)
    return a.high < b.low;
  return Int::compare<arith::CmpIPredicate::slt>(a, b);
}

Bool operator<=(const Int &a, const Int &b) {
  if (a.high <= b.low || a.low > b.high)
    return a.high <= b.low;
  return Int::compare<arith::CmpIPredicate::sle>(a, b);
}

Bool Int::equals(const Int &other) const {
  if (high < other.low || other.high < low)
    return false;
  if (value == other.value)
    return true;
  return compare<arith::CmpIPredicate::eq>(*this, other);
}

Int min(const Int &a, const Int &b) {
  if (a.high <= b.low || b.high <= a.low)
    return a.high <= b.low ? a : b;
  return Int::combine<arith::MinSIOp>(a, b, std::min(a.low, b.low),
                                      std::min(a.high, b.high));
}

Int max(const Int &a, const Int &b) {
  if (a.high <= b.low || b.high <= a.low)
    return a.high <= b.low ? b : a;
  return Int::combine<arith::MaxSIOp>(a, b, std::max(a.low, b.low),
                                      std::max(a.high, b.high));
}

Int Int::ceilDiv(const Int &divisor) const {
  return (*this + (divisor - 1)) / divisor;
}

Int Int::ceilPowerOfTwo() const {
  auto least = static_cast<int64_t>(llvm::PowerOf2Ceil(low));
  auto most = static_cast<int64_t>(llvm::PowerOf2Ceil(high));
  if (least == most)
    return least;
  Value below = (*this - 1).emit(*builder);
  Int zeros(*builder, math::CountLeadingZerosOp::create(*builder, below), 1,
            64);
  return combine<arith::ShLIOp>(1, 64 - zeros, least, most);
}

Int Int::select(const Bool &condition, const Int &a, const Int &b) {
  if (!condition.value)
    return condition.known ? a : b;
  ImplicitLocOpBuilder &builder = *condition.builder;
  Type type = chooseType(builder, {a.low, a.high, b.low, b.high});
  Value lhs = a.emit(builder, type), rhs = b.emit(builder, type);
  return {builder, arith::SelectOp::create(builder, condition.value, lhs, rhs),
          std::min(a.low, b.low), std::max(a.high, b.high)};
}

Values emitIfElse(ImplicitLocOpBuilder &b, const Bool &condition,
                  function_ref<Values()> body, ValueRange otherwise) {
  if (condition.isTrue())
    return body();
  if (condition.isFalse())
    return otherwise;
  auto branch = scf::IfOp::create(b, otherwise.getTypes(), condition.emit(b),
                                  /*addThenBlock=*/true,
                                  /*addElseBlock=*/!otherwise.empty());
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(b, body());
  if (!otherwise.empty()) {
    b.setInsertionPointToEnd(branch.elseBlock());
    scf::YieldOp::create(b, otherwise);
  }
  return branch.getResults();
}

Values emitEither(ImplicitLocOpBuilder &b, const Bool &condition,
                  function_ref<Values()> body,
                  function_ref<Values()> otherwise) {
  if (condition.isTrue() || condition.isFalse())
    return condition.isTrue() ? body() : otherwise();
  // The types of the results are known only once a body has been emitted.
  Value test = condition.emit(b);
  auto draft = scf::IfOp::create(b, TypeRange(), test, /*addThenBlock=*/true,
                                 /*addElseBlock=*/true);
  for (auto [block, emit] :
       {std::pair{draft.thenBlock(), body}, {draft.elseBlock(), otherwise}}) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(block);
    scf::YieldOp::create(b, emit());
  }
  auto branch =
      scf::IfOp::create(b, draft.thenYield().getOperandTypes(), test,
                        /*addThenBlock=*/false, /*addElseBlock=*/false);
  branch.getThenRegion().takeBody(draft.getThenRegion());
  branch.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();
  return branch.getResults();
}

void emitIf(ImplicitLocOpBuilder &b, const Bool &condition,
            function_ref<void()> body) {
  emitIfElse(b, condition, [&] { return body(), Values(); }, {});
}

Values emitFor(ImplicitLocOpBuilder &b, const Int &first, const Int &end,
               const Int &step, ValueRange carried,
               function_ref<Values(Int, ValueRange)> body) {
  if (Wide{first.getLow()} + step.getLow() >= end.getHigh())
    return emitIfElse(
        b, first < end, [&] { return body(first, carried); }, carried);
  Value lower = first.emit(b), upper = end.emit(b), stride = step.emit(b);
  auto loop =
      scf::ForOp::create(b, lower, upper, stride, carried,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(loop.getBody());
  Int index(b, loop.getInductionVar(), first.getLow(), end.getHigh() - 1);
  scf::YieldOp::create(b, body(index, loop.getRegionIterArgs()));
  return loop.getResults();
}

void emitFor(ImplicitLocOpBuilder &b, const Int &first, const Int &end,
             const Int &step, function_ref<void(Int)> body) {
  emitFor(b, first, end, step, {},
          [&](const Int &index, ValueRange) { return body(index), Values(); });
}

} // namespace mlir::softmax
