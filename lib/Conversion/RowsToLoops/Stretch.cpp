#include "Stretch.h"

using namespace mlir;
using namespace mlir::softmax;

Stretch::Stretch(const RowGroup &group, Buffers &buffers, const Int &first,
                 const Int &end)
    : group(group), nest(group.nest), b(nest.b), cpu(b), buffers(buffers),
      first(first),
      columns(
          min(end - first, getMaxColumns(group.across)).assume(1, Int::kMax)) {}

const Stretch::View &Stretch::addView(unsigned number) {
  const Operand &operand = nest.operands[number];
  Patch patch = group.getPatch(number, first, columns);
  Bool direct = (group.across ? patch.rowStride : patch.columnStride)
                    .equals(operand.bytes);
  direct = direct & (kLanes <= (group.across ? patch.rows : columns));
  direct = direct & operand.run.equals(nest.domain.width);
  View view{direct, patch.address, patch.columnStride};
  if (!direct.isTrue()) {
    auto [buffer, isNew] = buffers.try_emplace(number);
    // The vector to spare takes the padding.
    if (isNew)
      buffer->second =
          cpu.allocate(operand.element, (kStretchVectors + 1) * kLanes);
    view.address = Int::select(direct, view.address, buffer->second);
    view.columnStride =
        Int::select(direct, view.columnStride, operand.bytes * kLanes);
  }
  if (!group.across)
    view.columnStride = operand.bytes;
  return views[number] = view;
}

Int Stretch::getAddress(unsigned operand, const Int &column) const {
  const View &view = views.find(operand)->second;
  return view.address + column * view.columnStride;
}

void Stretch::copy(unsigned number, bool toBuffer) const {
  const Operand &operand = nest.operands[number];
  int64_t pitch = group.across ? kLanes : 1;
  auto copyRun = [&](const Int &start, const Int &count) {
    Patch patch = group.getPatch(number, start, count);
    Int buffer = buffers.at(number) + (start - first) * (pitch * operand.bytes);
    toBuffer ? cpu.pack(patch, buffer, pitch)
             : cpu.unpack(patch, buffer, pitch);
  };
  if (nest.domain.reducedDims.size() < 2)
    return copyRun(first, columns);
  Int end = first + columns, run = max(operand.run, 1);
  emitFor(b, first / run, end.ceilDiv(run), 1, [&](const Int &each) {
    Int start = max(each * run, first);
    copyRun(start, min((each + 1) * run, end) - start);
  });
}

void Stretch::read(ArrayRef<Value> sources) {
  for (Value source : sources) {
    auto argument = dyn_cast<BlockArgument>(source);
    if (!argument)
      continue;
    unsigned input = argument.getArgNumber();
    // A short row is still there from the sweep before.
    Bool stale = buffers.contains(input) ? takesSeveral(group) : true;
    Bool buffered = !addView(input).direct;
    emitIf(b, buffered & stale, [&] { copy(input, /*toBuffer=*/true); });
  }
}

Values
Stretch::forEachVector(ValueRange carried,
                       function_ref<Values(const Vector &, ValueRange)> body) {
  FloatBuilder f(b);
  int64_t step = group.across ? 1 : kLanes;
  bool ragged =
      !group.across && !(columns.isKnown() && columns.getLow() % kLanes == 0);
  Int last = max(columns - step, 0);
  auto visit = [&](const Int &number, ValueRange state) {
    Int start = number * step, offset = ragged ? min(start, last) : start;
    Int column = first + offset;
    Value each = column.emit(b), valid;
    if (!group.across) {
      each = cpu.apply<arith::AddIOp>(each, cpu.getLaneNumbers(b.getI64Type()));
      each = cpu.apply<arith::MinSIOp>(each, (first + columns - 1).emit(b));
    }
    Bool whole = true;
    if (ragged) {
      Type i32 = b.getI32Type();
      whole = start + kLanes <= columns;
      Value fresh = cpu.apply<arith::SubIOp>(cpu.getLaneNumbers(i32),
                                             (start - offset).emit(b, i32));
      valid = arith::CmpIOp::create(
          b, arith::CmpIPredicate::ult, fresh,
          f.broadcast((columns - start).emit(b, i32), kLanes));
    } else {
      valid = f.broadcast(whole.emit(b), kLanes);
    }
    auto leaf = [&](Value value, int64_t side) {
      auto input = dyn_cast<BlockArgument>(value);
      if (!input)
        return group.emitLeaf(value, each, side);
      return cpu.load(value.getType(),
                      getAddress(input.getArgNumber(), offset).emit(b), kLanes);
    };
    Evaluator values(b, nest.op, nest.variation, kLanes, leaf,
                     &group.rowValues);
    return body({values, number, column, whole, valid}, state);
  };
  return emitFor(b, 0, columns.ceilDiv(step), 1, carried, visit);
}

void Stretch::prefetch(const Vector &vector, ArrayRef<unsigned> outputs) const {
  auto ask = [&](unsigned operand, bool following) {
    Patch patch = group.getPatch(operand, first, columns);
    int64_t bytes = nest.operands[operand].bytes;
    // Unless its rows are interleaved, this takes the operand to be dense.
    Int step = Int::select(patch.rowStride.equals(bytes), patch.columnStride,
                           kLanes * bytes);
    if (following)
      patch.address = patch.address + (group.across ? patch.rowStride * kLanes
                                                    : columns * bytes);
    cpu.prefetch(patch.address + vector.number * step);
  };
  for (unsigned input : views.keys())
    ask(input, /*following=*/true);
  // Stores along a row are in order, which the hardware foresees.
  if (group.across)
    for (unsigned output : outputs)
      ask(output, /*following=*/false);
}

void Stretch::write(ArrayRef<unsigned> outputs,
                    function_ref<void(const Vector &)> prepare) {
  RowsOp op = nest.op;
  for (unsigned output : outputs)
    addView(output);
  forEachVector({}, [&](const Vector &vector, ValueRange) {
    prepare(vector);
    // Every result comes before any store: an output may replace an input.
    Values results, addresses;
    for (unsigned output : outputs) {
      Value result =
          vector.values.get(op.getYielded()[output - op.getInputs().size()]);
      // LLVM would widen and round each lane of bf16 that passes a branch.
      if (getElementTypeOrSelf(result).isBF16())
        result = arith::BitcastOp::create(b, withLanes(b.getI16Type(), kLanes),
                                          result);
      results.push_back(result);
      addresses.push_back(getAddress(output, vector.column - first).emit(b));
    }
    // For that reason, lanes that overlap may have been computed from results.
    auto keepEarlier = [&] {
      Values blended;
      for (auto [result, address] : llvm::zip(results, addresses)) {
        Value old = cpu.load(getElementTypeOrSelf(result), address, kLanes);
        blended.push_back(FloatBuilder(b).select(vector.valid, result, old));
      }
      return blended;
    };
    results = emitIfElse(b, !vector.whole, keepEarlier, results);
    for (auto [result, address] : llvm::zip(results, addresses))
      cpu.store(result, address);
    return Values();
  });
  for (unsigned output : outputs)
    emitIf(b, !views[output].direct, [&] { copy(output, /*toBuffer=*/false); });
}
