#include "KeySegments.h"

#include "KeyRange.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::softmax;

constexpr int64_t kCount = 64;

KeySegments::KeySegments(ImplicitLocOpBuilder &b, const Int &size,
                         int64_t leastLength)
    : b(b), size(size.assume(0, kMaxKeys)) {
  Type word = b.getI32Type();
  Int last = max(this->size.ceilDiv(kCount), leastLength) - 1;
  Int zeros(b, b.createOrFold<math::CountLeadingZerosOp>(last.emit(b, word)), 0,
            32);
  shift = (32 - zeros).emit(b, word);
}

Int KeySegments::getSegment(const Int &place) const {
  Value inside = max(min(place, size - 1), 0).emit(b, b.getI32Type());
  return {b, b.createOrFold<arith::ShRUIOp>(inside, shift), 0, kCount - 1};
}

Int KeySegments::getStart(const Int &segment) const {
  return {b,
          b.createOrFold<arith::ShLIOp>(segment.emit(b, b.getI32Type()), shift),
          0, kMaxKeys};
}

Value KeySegments::span(const Int &first, const Int &last) const {
  auto raise = [&](int64_t number, const Int &place) -> Value {
    return arith::ShLIOp::create(b, Int(number).emit(b),
                                 getSegment(place).emit(b));
  };
  Value high = raise(2, last), low = raise(1, first);
  return arith::SubIOp::create(b, high, low);
}

Bool KeySegments::meets(Value bits, const Int &first, const Int &last) const {
  return !Int(b, arith::AndIOp::create(b, bits, span(first, last))).equals(0);
}

Int KeySegments::findLast(Value bits, const Int &end) const {
  Value earlier = arith::AndIOp::create(b, bits, span(0, end - 1));
  Int zeros(b, math::CountLeadingZerosOp::create(b, earlier), 0, kCount);
  return min(getStart(kCount - zeros), end) - 1;
}

Int KeySegments::count(Value bits) const {
  Int all = getStart({b, math::CtPopOp::create(b, bits), 0, kCount});
  Int lacking = getStart(getSegment(size - 1) + 1) - size;
  return (all - Int::select(meets(bits, size - 1, size - 1), lacking, 0))
      .assume(0, size.getHigh());
}

/// By bisection.
Int KeySegments::find(Value bits, const Int &number) const {
  Int rank = getSegment(number), segment = 0;
  for (int64_t step = kCount / 2; step > 0; step /= 2) {
    Value above = arith::ShLIOp::create(
        b, bits, (kCount - step - segment).assume(1, kCount - 1).emit(b));
    Int before(b, math::CtPopOp::create(b, above), 0, kCount);
    segment = segment + Int::select(before <= rank, step, 0);
  }
  Int place = number - getStart(rank) + getStart(segment);
  return max(min(place, size - 1), 0);
}
