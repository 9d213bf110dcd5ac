#include "Selecting.h"

#include "../../Codegen/Keys.h"
#include "../../Codegen/Selection.h"
#include "softmax/Support/Storage.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

/// A list is its address.
class Alone : public Team {
public:
  /// `vectors` of `kLanes` elements begin each row.
  Alone(const Nest &nest, const Int &width, const Int &vectors)
      : Team(nest.b), cpu(b), nest(nest), width(width), vectors(vectors),
        word(b.getI64Type()), bins(cpu.allocate(word, kBins + 1).emit(b)) {}

  Value load(unsigned operand, const Position &position, int64_t lanes,
             const Bool &valid) override {
    Type element = nest.operands[operand].element;
    auto read = [&] {
      return Values{cpu.load(element, locate(operand, position), lanes)};
    };
    // Only a gather has invalid elements, and it does not use them.
    Value one = isa<FloatType>(element)
                    ? FloatBuilder(b).constant(element, -kInfinity)
                    : Int(!element.isInteger(1)).emit(b, element);
    return emitIfElse(b, valid, read, one).front();
  }
  void store(unsigned operand, const Position &position, Value value,
             const Bool & /*valid*/) override {
    cpu.store(value, locate(operand, position));
  }

  Values
  sweep(ValueRange carried,
        function_ref<Values(ArrayRef<Piece>, ValueRange)> body) override {
    auto run = [&](const Int &first, const Int &end, int64_t lanes,
                   ValueRange old) {
      return emitFor(b, first, end, lanes, old,
                     [&](Int column, ValueRange state) {
                       return body(Piece{column, lanes}, state);
                     });
    };
    Int middle = vectors * kLanes;
    return run(middle, width, 1, run(0, middle, kLanes, carried));
  }
  Partial merge(const Merger & /*merger*/, const Partial &own) override {
    return own;
  }

  void clearBins() override {
    share(kBins + 1, [&](const Int &bin) { write(bins, bin, Int(0).emit(b)); });
  }
  Int getSpareBin() override { return kBins; }
  void addToBins(ArrayRef<Int> places, ValueRange amounts) override {
    for (auto [bin, amount] : llvm::zip(places, amounts))
      write(bins, bin, (getBin(bin) + asUnits(b, amount)).emit(b));
  }
  Hit findBin(bool takesSpare, Limit getLimit) override;
  Int findColumn(const Int &own, Limit getLimit, Weigh weigh) override {
    return scan(0, width, getLimit(own), weigh);
  }

  Value collect(Type type, int64_t count, int64_t length,
                function_ref<void(Append)> fill) override;
  Value read(Value list, Type type, const Int &place) override {
    return cpu.load(type,
                    (Int(b, list) + place * getStorageBytes(type)).emit(b));
  }
  void write(Value list, const Int &place, Value entry) override {
    cpu.store(
        entry,
        (Int(b, list) + place * getStorageBytes(entry.getType())).emit(b));
  }
  void shareInBlock(int64_t count, function_ref<void(Int)> task,
                    const Bool & /*isLocal*/) override {
    share(count, task);
  }

  void finishReading() override {}
  void share(int64_t count, function_ref<void(Int)> task) override {
    emitFor(b, 0, count, 1, task);
  }

private:
  Value locate(unsigned operand, const Position &position) const {
    Int address = nest.operands[operand].address;
    for (auto [place, stride] :
         llvm::zip(position, nest.operands[operand].strides))
      address = address + place * stride;
    return address.emit(b);
  }
  Int getBin(const Int &bin) { return asUnits(b, read(bins, word, bin)); }

  Cpu cpu;
  const Nest &nest;
  Int width, vectors;
  Type word;
  Value bins;
};

} // namespace

Hit Alone::findBin(bool takesSpare, Limit getLimit) {
  if (takesSpare)
    write(bins, kBins - 1, read(bins, word, kBins));
  auto addUp = [&](const Int &end) {
    auto add = [&](const Int &bin, ValueRange sum) {
      return Values{(asUnits(b, sum.front()) + getBin(bin)).emit(b)};
    };
    return asUnits(b, emitFor(b, 0, end, 1, Int(0).emit(b), add).front());
  };
  Int limit = getLimit(addUp(kBins));
  Int found =
      scan(0, kBins, limit, [&](const Int &bin) { return getBin(bin); });
  Int bin = max(found, 0).assume(0, kBins - 1);
  return {bin, Int::select(found < 0, 0, limit - addUp(bin))};
}

Value Alone::collect(Type type, int64_t count, int64_t length,
                     function_ref<void(Append)> fill) {
  Value list = cpu.allocate(type, length).emit(b);
  Value counter = cpu.allocate(word, 1).emit(b);
  write(counter, 0, Int(0).emit(b));
  fill([&](Value entry) {
    Int place(b, read(counter, word, 0), 0, count - 1);
    write(list, place, entry);
    write(counter, 0, min(place + 1, count - 1).emit(b));
  });
  return list;
}

void softmax::emitSelecting(const Nest &nest) {
  ImplicitLocOpBuilder &b = nest.b;
  RowsOp op = nest.op;
  Domain domain(b, op);
  domain.width = domain.width.assume(0, kMaxSelectedWidth);
  Bool isDense = domain.reducedDims.size() == 1;
  for (auto [number, operand] : llvm::enumerate(nest.operands))
    if (!isDense.isFalse() && op.getSpan(number).anyCommon(op.getReducedDims()))
      isDense = isDense & operand.strides[domain.reducedDims.front()].equals(
                              operand.bytes);
  Int vectors = Int::select(isDense, domain.width / kLanes, 0);
  Cpu(b).share(domain.rows, domain.width + kBins, [&](const Int &row) {
    Alone alone(nest, domain.width, vectors);
    emitSelection(b, op, domain, row, alone);
  });
}
