#include "Queries.h"

#include "softmax/Support/Storage.h"

using namespace mlir;
using namespace mlir::softmax;

Lines Lines::allocate(const Cpu &cpu, Type element, int64_t count,
                      int64_t length) {
  // Packing pads up to a vector.
  return {element, cpu.allocate(element, std::max(count * length, kLanes)),
          length * getStorageBytes(element), length};
}

Int Lines::locate(const Int &line, const Int &place) const {
  Int start = address + line * stride;
  return start + place * getStorageBytes(element);
}

Value Lines::load(ImplicitLocOpBuilder &b, const Int &line, const Int &place,
                  int64_t lanes) const {
  return Cpu(b).load(element, locate(line, place).emit(b), lanes);
}

void Lines::store(ImplicitLocOpBuilder &b, Value value, const Int &line,
                  const Int &place) const {
  Cpu(b).store(value, locate(line, place).emit(b));
}

Queries::Queries(const Nest &nest, unsigned keyDim, const Spread &spread,
                 Position origin)
    : nest(nest), keyDim(keyDim), spread(spread),
      row(nest.b, nest.op, nest.variation, spread.lanes,
          [this](Value value, int64_t) { return emitLeaf(value); }),
      b(nest.b), cpu(b), origin(std::move(origin)) {
  if (spread.dim)
    count = min(nest.domain.sizes[*spread.dim] - this->origin[*spread.dim],
                spread.lanes)
                .assume(1, spread.lanes);
}

Patch Queries::getPatch(unsigned number, unsigned dim, const Int &first,
                        const Int &columns) const {
  const Operand &operand = nest.operands[number];
  Int address = operand.address + first * operand.strides[dim];
  for (auto [coordinate, stride] : llvm::zip(origin, operand.strides))
    address = address + coordinate * stride;
  Int toNextQuery = spread.dim ? operand.strides[*spread.dim] : 0;
  return {operand.element,      address, columns,
          operand.strides[dim], count,   toNextQuery};
}

Lines Queries::transpose(const Patch &patch) const {
  Lines lines = Lines::allocate(cpu, patch.element, patch.columns.getHigh(),
                                spread.lanes);
  cpu.pack(patch, lines.address, spread.lanes);
  return lines;
}

Lines Queries::read(const Patch &patch) const {
  if (patch.rowStride.is(0))
    return {patch.element, patch.address, patch.columnStride, 1};
  return transpose(patch);
}

Value Queries::emitLeaf(Value value) const {
  if (auto input = dyn_cast<BlockArgument>(value))
    return read(getPatch(input.getArgNumber(), keyDim, 0, 1)).load(b, 0);
  if (auto size = value.getDefiningOp<SizeOp>())
    return nest.domain.sizes[size.getDim()].emit(b, b.getIndexType());
  auto index = value.getDefiningOp<IndexOp>();
  if (!index)
    return nullptr;
  Type type = b.getIndexType();
  Value first = origin[index.getDim()].emit(b, type);
  if (spread.lanes == 1 || spread.dim != index.getDim())
    return first;
  Value lane = cpu.apply<arith::MinSIOp>(cpu.getLaneNumbers(type, spread.lanes),
                                         (count - 1).emit(b, type));
  return cpu.apply<arith::AddIOp>(lane, first);
}

KeyRange Queries::findRange(ArrayRef<Limit> limits) const {
  const Int &keys = nest.domain.sizes[keyDim];
  if (limits.empty())
    return {0, keys};
  auto widen = [&](const Int &lane, ValueRange ends) -> Values {
    Position position = origin;
    if (spread.dim)
      position[*spread.dim] = position[*spread.dim] + lane;
    Queries one(nest, keyDim, {}, position);
    KeyRange own = KeyRange::find(b, limits, one.row, keys);
    Bool counts = own.begin < own.end;
    Int begin = min(Int(b, ends[0]), Int::select(counts, own.begin, keys));
    Int end = max(Int(b, ends[1]), Int::select(counts, own.end, 0));
    return {begin.emit(b), end.emit(b)};
  };
  Values ends =
      emitFor(b, 0, count, 1, Values{keys.emit(b), Int(0).emit(b)}, widen);
  return {{b, ends[0], 0, keys.getHigh()}, {b, ends[1], 0, keys.getHigh()}};
}

/// Every result comes before any store: an output may replace an input.
void Queries::store(ArrayRef<Total> totals, ArrayRef<unsigned> stored,
                    unsigned dim, const Int &first, const Int &places) {
  RowsOp op = nest.op;
  auto getWhole = [&](unsigned operand) {
    return getPatch(operand, dim, first,
                    op.getSpan(operand).test(dim) ? places : 1);
  };
  auto isReduced = [](Value value) {
    Operation *source = value.getDefiningOp();
    return source && (source->hasTrait<Reduction>() || isa<DotOp>(source));
  };
  SetVector<Value> sources;
  for (unsigned output : stored)
    sources.insert(op.getYielded()[output - op.getInputs().size()]);
  DenseMap<Value, Lines> inputs;
  for (size_t next = 0; next < sources.size(); ++next) {
    Value source = sources[next];
    if (source.getParentBlock() != op.getBody() || isReduced(source))
      continue;
    if (Operation *inner = source.getDefiningOp())
      sources.insert_range(inner->getOperands());
    else if (unsigned input = cast<BlockArgument>(source).getArgNumber();
             op.getSpan(input).test(dim))
      inputs.try_emplace(source, read(getWhole(input)));
  }

  SmallVector<std::pair<Patch, Int>, 2> outputs;
  for (unsigned output : stored) {
    Value result = op.getYielded()[output - op.getInputs().size()];
    Patch patch = getWhole(output);
    Lines lines = Lines::allocate(cpu, patch.element, patch.columns.getHigh(),
                                  spread.lanes);
    emitFor(b, 0, patch.columns, 1, [&](const Int &feature) {
      auto leaf = [&](Value value, int64_t) -> Value {
        if (auto found = inputs.find(value); found != inputs.end())
          return found->second.load(b, feature);
        if (auto index = value.getDefiningOp<IndexOp>();
            index && index.getDim() == dim)
          return (first + feature).emit(b, b.getIndexType());
        for (const Total &total : totals) {
          if (!llvm::is_contained(total.results, value))
            continue;
          Value sum = total.sums.load(b, feature);
          return total.factor ? FloatBuilder(b).mul(sum, total.factor) : sum;
        }
        return emitLeaf(value);
      };
      Evaluator element(b, op, nest.variation, spread.lanes, leaf, &row);
      lines.store(b, element.get(result), feature);
    });
    outputs.emplace_back(patch, lines.address);
  }
  for (auto &[patch, address] : outputs)
    cpu.unpack(patch, address, spread.lanes);
}
