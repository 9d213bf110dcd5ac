// Thresholds and choices, by bisection: a loop with one reduction for each bit.

#include "../../Codegen/Keys.h"
#include "Emitter.h"

using namespace mlir;
using namespace mlir::softmax;
using enum arith::CmpIPredicate;

/// The units of the elements that `counts`, which may be null.
View LinalgEmitter::addUnits(Value weight, function_ref<Bool(Scope &)> counts) {
  View start = space.fill(space.b.getI64IntegerAttr(0), rowDims);
  Scope scope(*this, elementDims);
  Int units =
      weight ? asUnits(scope.b,
                       emitUnits(scope.b, scope.values.get(weight), weight))
             : 1;
  units = Int::select(counts ? counts(scope) : true, units, 0);
  return scope.finish((units + Int(scope.b, scope.update(start))).emit(scope.b))
      .front();
}

/// The largest number of `bits` bits for which the units that it `counts`
/// compare with `limit` as `holds` says.
View LinalgEmitter::bisect(int64_t bits, Value weight, const View &limit,
                           arith::CmpIPredicate holds,
                           function_ref<Bool(Scope &, Value)> counts) {
  auto raise = [&](Scope &scope, Value number, Value step) -> Value {
    ImplicitLocOpBuilder &b = scope.b;
    Value bit = arith::ShLIOp::create(
        b, Int(1).emit(b), (bits - 1 - Int(b, step, 0, bits)).emit(b));
    return arith::OrIOp::create(b, number, bit);
  };
  auto round = [&](Value step, const Views &old) {
    View units = addUnits(weight, [&](Scope &scope) {
      return counts(scope, raise(scope, scope.read(old.front()), step));
    });
    Scope rows(*this, rowDims);
    Value own = rows.read(units), most = rows.read(limit);
    Value number = rows.update(old.front());
    Value stays = arith::CmpIOp::create(rows.b, holds, own, most);
    return rows.finish(rows.f.select(stays, raise(rows, number, step), number));
  };
  return space
      .loop(space.b.getIndexAttr(bits), 1,
            {space.fill(space.b.getI64IntegerAttr(0), rowDims)}, round)
      .front();
}

static Bool isBefore(Generic &scope, Value position) {
  return Int(scope.b, scope.column()) < Int(scope.b, position);
}

static int64_t countPositionBits() { return llvm::Log2_64(kMaxSelectedWidth); }

void LinalgEmitter::emitChoice(ChoiceOp choice) {
  View total = addUnits(choice.getWeight(), nullptr);
  Scope first(*this, rowDims);
  Value bits = first.values.get(choice.getBits());
  View limit = store(first, emitDrawOf(first.b, bits,
                                       asUnits(first.b, first.read(total)))
                                .emit(first.b))
                   .front();
  View position =
      bisect(countPositionBits(), choice.getWeight(), limit, slt,
             [](Scope &scope, Value end) { return isBefore(scope, end); });
  Scope last(*this, rowDims);
  Bool isEmpty = Int(last.b, last.read(total)).equals(0);
  Int found = Int::select(isEmpty, -1, Int(last.b, last.read(position)));
  stored[choice] = store(last, found.emit(last.b)).front();
}

void LinalgEmitter::emitThreshold(ThresholdOp threshold) {
  Value value = threshold.getValue(), weight = threshold.getWeight();
  View total = addUnits(weight, nullptr);
  Scope first(*this, rowDims);
  Int all = asUnits(first.b, first.read(total)), units;
  Bool cuts;
  if (weight) {
    Value share = first.values.get(threshold.getShare());
    units = emitShareOf(first.b, share, all);
    cuts = (0 < all) &
           Bool(first.b, first.f.compare(arith::CmpFPredicate::OLT, share, 1));
  } else {
    units = max(Int(first.b, first.values.get(threshold.getCount())), 1);
    cuts = units < all;
  }
  View limit = store(first, Int::select(cuts, units, 0).emit(first.b)).front();

  // Bisection counts keys from the lowest.
  auto getHeight = [&](Scope &scope) {
    Keys keys(scope.b, value);
    Value key = keys.encode(scope.values.get(value));
    return scope.b.createOrFold<arith::ExtUIOp>(
        scope.b.getI64Type(),
        arith::SubIOp::create(scope.b, key, keys.getLowest()));
  };
  auto compare = [&](Scope &scope, arith::CmpIPredicate order, Value height) {
    return Bool(scope.b, arith::CmpIOp::create(scope.b, order, getHeight(scope),
                                               height));
  };
  View height = bisect(
      value.getType().getIntOrFloatBitWidth(), weight, limit, sge,
      [&](Scope &scope, Value least) { return compare(scope, uge, least); });
  View position = bisect(countPositionBits(), weight, limit, slt,
                         [&](Scope &scope, Value end) {
                           Value own = scope.read(height);
                           Bool isTie = compare(scope, eq, own);
                           isTie = isTie & isBefore(scope, end);
                           return isTie | compare(scope, ugt, own);
                         });

  Scope last(*this, rowDims);
  ImplicitLocOpBuilder &b = last.b;
  Keys keys(b, value);
  Value isCut = (0 < Int(b, last.read(limit))).emit(b);
  Value key = Int(b, last.read(height)).emit(b, keys.type);
  key = last.f.select(isCut, key, keys.constant(0));
  Value found = keys.decode(arith::AddIOp::create(b, key, keys.getLowest()));
  Value width = Int(b, last.width()).emit(b);
  Views results =
      store(last, {found, last.f.select(isCut, last.read(position), width)});
  stored[threshold.getResult()] = results[0];
  stored[threshold.getPosition()] = results[1];
}
