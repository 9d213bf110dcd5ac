#include "Random.h"

#include "softmax/Support/Float.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

/// Arithmetic on words of 32 bits, and on pairs of them in 64.
class Words {
public:
  Words(ImplicitLocOpBuilder &b, Value model)
      : b(b), lanes(countLanes(model.getType())),
        word(withLanes(b.getI32Type(), lanes)),
        pair(withLanes(b.getI64Type(), lanes)) {}

  Value constant(uint64_t number, unsigned bits = 32) const {
    return FloatBuilder(b).broadcast(
        arith::ConstantOp::create(
            b, b.getIntegerAttr(b.getIntegerType(bits), APInt(bits, number))),
        lanes);
  }
  Value add(Value x, Value y) const { return arith::AddIOp::create(b, x, y); }
  Value flip(Value x, Value y) const { return arith::XOrIOp::create(b, x, y); }
  Value times(Value x, uint32_t factor) const {
    return arith::MulIOp::create(b, x, constant(factor));
  }
  Value timesWide(Value x, uint32_t factor) const {
    return arith::MulIOp::create(b, widen(x), constant(factor, 64));
  }
  /// `x ^ x >> bits`
  Value fold(Value x, unsigned bits) const {
    return flip(x, arith::ShRUIOp::create(b, x, constant(bits)));
  }

  Value toPair(Value index) const {
    return arith::IndexCastOp::create(b, pair, index);
  }
  Value low(Value x) const { return arith::TruncIOp::create(b, word, x); }
  Value high(Value x) const {
    return low(arith::ShRUIOp::create(b, x, constant(32, 64)));
  }
  Value join(Value first, Value second) const {
    Value upper = arith::ShLIOp::create(b, widen(second), constant(32, 64));
    return arith::OrIOp::create(b, widen(first), upper);
  }

private:
  Value widen(Value x) const { return arith::ExtUIOp::create(b, pair, x); }

  ImplicitLocOpBuilder &b;
  int64_t lanes;
  Type word, pair;
};

} // namespace

Value softmax::emitRandomKey(ImplicitLocOpBuilder &b, Value seed,
                             Value stream) {
  constexpr int kRounds = 10;
  Words w(b, seed);
  stream = w.toPair(stream);
  std::array x{w.low(stream), w.high(stream), w.constant(0), w.constant(0)};
  std::array key{w.low(seed), w.high(seed)};
  for (int round = 0; round < kRounds; ++round) {
    Value first = w.timesWide(x[0], 0xD2511F53);
    Value second = w.timesWide(x[2], 0xCD9E8D57);
    x = {w.flip(w.high(second), w.flip(x[1], key[0])), w.low(second),
         w.flip(w.high(first), w.flip(x[3], key[1])), w.low(first)};
    key = {w.add(key[0], w.constant(0x9E3779B9)),
           w.add(key[1], w.constant(0xBB67AE85))};
  }
  return w.join(x[0], x[1]);
}

/// Philox for each score would cost more than the rest of attention. A sum and
/// a mixer take eight instructions, whichever way a tile lies.
Value softmax::emitRandomBits(ImplicitLocOpBuilder &b, Value key, Value row,
                              Value column) {
  Words w(b, key);
  Value start = w.add(w.times(w.low(w.toPair(row)), 0x9E3779B1), w.low(key));
  Value x = w.add(start, w.times(w.low(w.toPair(column)), 0x9C2AA27B));
  x = w.times(w.flip(w.fold(x, 16), w.high(key)), 0x7FEB352D);
  return w.times(w.fold(x, 15), 0x846CA68B);
}
