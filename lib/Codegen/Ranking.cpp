#include "Ranking.h"

#include "Tree.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "softmax/Dialect/Schedule.h"

using namespace mlir;
using namespace mlir::softmax;
using enum arith::CmpIPredicate;

/// One bit of a word for each element that is examined at once.
constexpr int64_t kGroupElements = 32;

Ranking::Ranking(ImplicitLocOpBuilder &b, LargestOp op, int64_t length)
    : b(b), f(b), source(op.getValue()), results(op->getResults()),
      length(length), i32(b.getI32Type()),
      bitsType(b.getIntegerType(source.getType().getIntOrFloatBitWidth())),
      keyType(b.getIntegerType(2 * bitsType.getWidth())) {}

Value Ranking::integer(Type type, int64_t number) const {
  return arith::ConstantOp::create(
      b,
      b.getIntegerAttr(type, APInt(type.getIntOrFloatBitWidth(), number,
                                   /*isSigned=*/true, /*implicitTrunc=*/true)));
}

/// Turns the bits of a float into a signed integer of the same order, and back.
Value Ranking::flipNegative(Value bits) const {
  Value sign = arith::ShRSIOp::create(
      b, bits, integer(bitsType, bitsType.getWidth() - 1));
  return arith::XOrIOp::create(
      b, bits, arith::ShRUIOp::create(b, sign, integer(bitsType, 1)));
}

Value Ranking::encode(Value value, Value column) const {
  // Adding 0 turns -0 into 0, and every NaN becomes one that is positive.
  value = f.add(value, f.like(value, 0));
  Value bits = flipNegative(arith::BitcastOp::create(b, bitsType, value));
  Value highest =
      arith::ShRUIOp::create(b, integer(bitsType, -1), integer(bitsType, 1));
  bits =
      f.select(f.compare(FloatBuilder::Compare::UNO, value, 0), highest, bits);
  Value high = arith::ExtUIOp::create(b, keyType, bits);
  high = arith::ShLIOp::create(b, high, integer(keyType, bitsType.getWidth()));
  Value reversed = arith::XOrIOp::create(b, column, integer(i32, -1));
  return arith::OrIOp::create(b, high,
                              arith::ExtUIOp::create(b, keyType, reversed));
}

Value Ranking::decodeValue(Value key) const {
  Value high =
      arith::ShRUIOp::create(b, key, integer(keyType, bitsType.getWidth()));
  return arith::BitcastOp::create(
      b, source.getType(),
      flipNegative(arith::TruncIOp::create(b, bitsType, high)));
}

Values Ranking::getEmpty() const {
  Value lowest = encode(f.like(source, -kInfinity), integer(i32, -1));
  return Values(length, lowest);
}

Values Ranking::getElements(const RegisterSlice &slice) const {
  Value all = slice.evaluator->get(source);
  if (!isa<VectorType>(all.getType()))
    return {all};
  Values elements;
  for (int64_t lane = 0; lane < countLanes(all.getType()); ++lane)
    elements.push_back(vector::ExtractOp::create(b, all, lane));
  return elements;
}

/// A value that `length` elements are known to reach, so that nothing below it
/// can be in the result. A thread's own list would let most elements of a short
/// stretch pass. So the warp splits into teams, each of which vouches for
/// `each` elements, and takes the least of their claims.
Value Ranking::findThreshold(const Values &list, ArrayRef<RegisterSlice> slices,
                             const Peers &peers) const {
  Value own = decodeValue(list.back());
  // Rows that share a warp may differ in their number of chunks.
  if (!peers.count.is(kWarpSize))
    return own;
  int64_t each = llvm::divideCeilSigned(length, kWarpSize);
  auto teams =
      static_cast<int64_t>(llvm::PowerOf2Ceil(llvm::divideCeil(length, each)));
  Value claim = decodeValue(list[each - 1]);
  for (const RegisterSlice &slice :
       each == 1 ? slices : ArrayRef<RegisterSlice>()) {
    Tree<Value> top([&](Value x, Value y) { return f.max(x, y); });
    for (Value element : getElements(slice))
      top.add(element);
    Value raised = f.max(claim, top.finish());
    claim = f.select(slice.valid.emit(b), raised, claim);
  }
  for (int64_t distance = 1; distance < kWarpSize; distance *= 2) {
    Value other = peers.exchange(claim, distance);
    claim = distance < kWarpSize / teams ? f.max(claim, other)
                                         : f.min(claim, other);
  }
  return f.max(own, claim);
}

/// `options[number]`. Registers cannot be indexed, so each bit halves them.
Value Ranking::choose(ArrayRef<Value> options, Value number) const {
  if (options.size() == 1)
    return options.front();
  auto half = static_cast<int64_t>(llvm::bit_floor(options.size() - 1));
  Value low = choose(options.take_front(half), number);
  Value high = choose(options.drop_front(half), number);
  Value bit = arith::AndIOp::create(b, number, integer(i32, half));
  return f.select(arith::CmpIOp::create(b, eq, bit, integer(i32, 0)), low,
                  high);
}

Values Ranking::insert(ValueRange list, Value key) const {
  Values inserted;
  // What moves into the next place if the key belongs there or earlier.
  Value incoming = key;
  for (Value old : list) {
    Value passes = arith::CmpIOp::create(b, sgt, key, old);
    inserted.push_back(f.select(passes, incoming, old));
    incoming = f.select(passes, old, key);
  }
  return inserted;
}

/// Marks the few elements that reach the threshold, and loops over those.
Values Ranking::admitGroup(const Values &list, ArrayRef<RegisterSlice> slices,
                           Value threshold) const {
  Value marks = integer(i32, 0);
  Values elements, columns;
  for (const RegisterSlice &slice : slices) {
    Value marked = marks;
    for (Value element : getElements(slice)) {
      Value below = arith::CmpFOp::create(b, FloatBuilder::Compare::OLT,
                                          element, threshold);
      Value bit = integer(i32, int64_t{1} << elements.size());
      marked = f.select(below, marked, arith::OrIOp::create(b, marked, bit));
      elements.push_back(element);
    }
    marks = f.select(slice.valid.emit(b), marked, marks);
    columns.push_back(slice.getColumn().emit(b, i32));
  }

  return admitMarked(list, marks, [&](Value number) {
    Value lanes = integer(i32, slices.front().evaluator->getLanes());
    Value first = choose(columns, arith::DivUIOp::create(b, number, lanes));
    Value column = arith::AddIOp::create(
        b, first, arith::RemUIOp::create(b, number, lanes));
    return encode(choose(elements, number), column);
  });
}

Values Ranking::admitLanes(const Values &list, Evaluator &slice, Value valid,
                           const Int &column) const {
  Value elements = slice.get(source);
  Value threshold = f.broadcast(decodeValue(list.back()), slice.getLanes());
  Value marks =
      arith::AndIOp::create(b, valid,
                            arith::CmpFOp::create(b, FloatBuilder::Compare::UGE,
                                                  elements, threshold));
  marks = vector::BitCastOp::create(
      b, VectorType::get(1, b.getIntegerType(slice.getLanes())), marks);
  marks = b.createOrFold<arith::ExtUIOp>(
      i32, vector::ExtractOp::create(b, marks, 0));
  return admitMarked(list, marks, [&](Value number) {
    Int lane(b, number, 0, slice.getLanes() - 1);
    return encode(
        vector::ExtractOp::create(b, elements, lane.emit(b, b.getIndexType())),
        (column + lane).emit(b, i32));
  });
}

/// Inserts a key for each bit that is set in `marks`.
Values Ranking::admitMarked(const Values &list, Value marks,
                            function_ref<Value(Value)> getKey) const {
  Value none = integer(i32, 0);
  Values carried(list);
  carried.push_back(marks);
  auto test = [&](OpBuilder &inner, Location loc, ValueRange state) {
    scf::ConditionOp::create(
        inner, loc, arith::CmpIOp::create(inner, loc, ne, state.back(), none),
        state);
  };
  auto loop = scf::WhileOp::create(b, ValueRange(carried).getTypes(), carried,
                                   test, nullptr);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getAfterBody());
  ValueRange state = loop.getAfterArguments();
  Value number = math::CountTrailingZerosOp::create(b, state.back());
  Values next = insert(state.drop_back(), getKey(number));
  Value lower = arith::SubIOp::create(b, state.back(), integer(i32, 1));
  next.push_back(arith::AndIOp::create(b, state.back(), lower));
  scf::YieldOp::create(b, next);
  return loop.getResults().drop_back();
}

Values Ranking::admit(Values list, ArrayRef<RegisterSlice> slices,
                      const Peers &peers) const {
  Value threshold = findThreshold(list, slices, peers);
  while (!slices.empty()) {
    int64_t lanes = slices.front().evaluator->getLanes();
    ArrayRef<RegisterSlice> group =
        slices.take_front(kGroupElements / lanes)
            .take_while([&](const RegisterSlice &slice) {
              return slice.evaluator->getLanes() == lanes;
            });
    list = admitGroup(list, group, threshold);
    slices = slices.drop_front(group.size());
  }
  return list;
}

/// Sorts keys that fall and then rise into rising order. Batcher's network
/// works at any length, as if the largest key filled it up to a power of two.
void Ranking::sortBitonic(MutableArrayRef<Value> keys) const {
  if (keys.size() < 2)
    return;
  size_t half = llvm::bit_floor(keys.size() - 1);
  for (auto [low, high] : llvm::zip(keys, keys.drop_front(half))) {
    Value swaps = arith::CmpIOp::create(b, sgt, low, high), first = low;
    low = f.select(swaps, high, first);
    high = f.select(swaps, first, high);
  }
  sortBitonic(keys.take_front(half));
  sortBitonic(keys.drop_front(half));
}

/// With one list reversed, the larger of each pair are the largest of both.
Values Ranking::merge(const Values &x, const Values &y) const {
  Values keys;
  for (auto [one, other] : llvm::zip(x, llvm::reverse(y)))
    keys.push_back(arith::MaxSIOp::create(b, one, other));
  sortBitonic(keys);
  std::reverse(keys.begin(), keys.end());
  return keys;
}

/// A butterfly, as a loop: one merge of long lists is thousands of
/// instructions.
Values Ranking::mergeWithPeers(const Values &list, const Peers &peers) const {
  return emitFor(
      b, 0, llvm::Log2_64(peers.count.getHigh()), 1, list,
      [&](const Int &step, ValueRange own) {
        Int distance(
            b, arith::ShLIOp::create(b, integer(i32, 1), step.emit(b, i32)), 1,
            std::max<int64_t>(peers.count.getHigh() / 2, 1));
        auto mergeOnce = [&] {
          return merge(own, llvm::map_to_vector(own, [&](Value key) {
                         return peers.exchange(key, distance);
                       }));
        };
        return emitIfElse(b, distance < peers.count, mergeOnce, own);
      });
}

void Ranking::bind(const Values &list, Evaluator &row) const {
  for (auto [side, key] : llvm::enumerate(list)) {
    Value column = arith::XOrIOp::create(
        b, arith::TruncIOp::create(b, i32, key), integer(i32, -1));
    auto place = static_cast<int64_t>(side);
    row.bind(results[0], decodeValue(key), place);
    row.bind(results[1],
             arith::IndexCastUIOp::create(b, b.getIndexType(), column), place);
  }
}
