#include "Surveyor.h"

#include "KeyRange.h"
#include "KeySegments.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "softmax/Support/Float.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {
enum Field : uint8_t { Begin, End, Plain, Live, Rough };
} // namespace

Values Surveyor::getEmpty() const {
  Value zero = Int(0).emit(b, b.getI32Type()), none = Int(0).emit(b);
  return {Int(INT32_MAX).emit(b, b.getI32Type()), zero, zero, none, none};
}

Values Surveyor::merge(ValueRange x, ValueRange y) const {
  return {arith::MinSIOp::create(b, x[Begin], y[Begin]),
          arith::MaxSIOp::create(b, x[End], y[End]),
          arith::AddIOp::create(b, x[Plain], y[Plain]),
          arith::OrIOp::create(b, x[Live], y[Live]),
          arith::OrIOp::create(b, x[Rough], y[Rough])};
}

Values Surveyor::admit(Values state, ArrayRef<RegisterSlice> slices) const {
  FloatBuilder f(b);
  Type word = b.getI32Type();
  KeySegments segments(b, Int(b, row.get(op.getSize())));
  Values empty = getEmpty();
  for (const RegisterSlice &slice : slices) {
    int64_t lanes = slice.evaluator->getLanes();
    auto pack = [&](Value condition) {
      Value bits = slice.evaluator->get(condition);
      if (lanes > 1)
        bits = LLVM::BitcastOp::create(b, b.getIntegerType(lanes), bits);
      return f.select(slice.valid.emit(b),
                      arith::ExtUIOp::create(b, word, bits), empty[End]);
    };
    Value visible = pack(op.getVisible()), plain = pack(op.getPlain());
    Int column = slice.getColumn().assume(0, kMaxKeys);
    Int before(b, math::CountTrailingZerosOp::create(b, visible), 0, 32),
        after(b, math::CountLeadingZerosOp::create(b, visible), 0, 32);
    Value span = segments.span(column, column + (lanes - 1));
    Value isLive = (!Int(b, visible).equals(0)).emit(b);
    Bool isRough = slice.valid & !Int(b, plain).equals((1 << lanes) - 1);
    state = merge(
        state,
        Values{
            f.select(isLive, (column + before).emit(b, word), empty[Begin]),
            f.select(isLive, (column + 32 - after).emit(b, word), empty[End]),
            math::CtPopOp::create(b, plain),
            f.select(isLive, span, empty[Live]),
            f.select(isRough.emit(b), span, empty[Rough])});
  }
  return state;
}

void Surveyor::bind(ValueRange state) const {
  Int end(b, state[End], 0, INT32_MAX);
  Int begin = min(Int(b, state[Begin], 0, INT32_MAX), end);
  Bool isPlain = (end - begin).equals(Int(b, state[Plain], 0, INT32_MAX));
  row.bind(op.getBegin(), begin.emit(b, b.getI32Type()));
  row.bind(op.getEnd(), state[End]);
  row.bind(op.getLive(), state[Live]);
  row.bind(op.getRough(), Int::select(isPlain, 0, {b, state[Rough]}).emit(b));
}
