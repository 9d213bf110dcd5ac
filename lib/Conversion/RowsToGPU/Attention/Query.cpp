#include "Query.h"

#include "../Tiles/Runs.h"

using namespace mlir;
using namespace mlir::softmax;

Query::Query(AttentionContext &context, const Work &work, const Int &place,
             Places features)
    : context(context), attention(context.attention),
      features(std::move(features)),
      exists(work.firstQuery + place < work.endQuery),
      row(context.b, attention.op, attention.variation, /*lanes=*/1,
          [this](Value value, int64_t feature) {
            return emitRowLeaf(value, feature);
          }) {
  const Partition &partition = context.partition;
  Int clamped =
      min(work.firstQuery + place, work.endQuery - 1).assume(0, kMaxQueries);
  flatNumber =
      (work.group * partition.queries + clamped).assume(0, kMaxQueries);
  position = partition.locate(attention.domain, work.group, clamped);
}

Value Query::getPointer(unsigned operand, unsigned dim, const Int &coordinate) {
  const Buffer &buffer = attention.buffers[operand];
  return context.hardware.advance(context.getPointer(operand, position),
                                  buffer.element,
                                  coordinate * buffer.strides[dim]);
}

Value Query::emitRowLeaf(Value value, int64_t feature) {
  ImplicitLocOpBuilder &b = context.b;
  unsigned featureDim = attention.parts.featureDim;
  Int place = attention.variation.variesOnSide(value)
                  ? min(features[feature], attention.parts.features - 1)
                  : 0;
  if (auto argument = dyn_cast<BlockArgument>(value))
    return context.hardware.load(
        getPointer(argument.getArgNumber(), featureDim, place),
        value.getType());
  if (auto index = value.getDefiningOp<IndexOp>())
    return (index.getDim() == featureDim ? place : position[index.getDim()])
        .emit(b, b.getIndexType());
  if (auto size = value.getDefiningOp<SizeOp>())
    return attention.domain.sizes[size.getDim()].emit(b, b.getIndexType());
  return nullptr;
}

/// ALiBi converts a distance for each score, which is as slow as the
/// exponential. One conversion per tile and an addition give the same, while
/// the distance is exact in floating point.
Value Query::convertPosition(arith::SIToFPOp convert, const Int &first,
                             int64_t offset) {
  ImplicitLocOpBuilder &b = context.b;
  auto magnitude = convert.getIn().getDefiningOp<math::AbsIOp>();
  Value distance = magnitude ? magnitude.getOperand() : convert.getIn();
  std::optional<Linear> linear = Linear::match(distance, attention.variation);
  if (!linear || convert.getType().getIntOrFloatBitWidth() < 32)
    return nullptr;
  Int start = first * linear->slope;
  for (auto [term, sign] : linear->terms)
    start = start + Int(b, row.get(term)) * sign;
  Value converted = arith::SIToFPOp::create(b, convert.getType(),
                                            start.emit(b, distance.getType()));
  converted = context.f.add(
      converted,
      context.f.like(converted, static_cast<double>(linear->slope * offset)));
  return magnitude ? context.f.abs(converted) : converted;
}

Evaluator Query::atKey(const Walk &walk, const Int &first, int64_t offset,
                       Value score, bool isInside) {
  auto leaf = [=, this, &walk](Value value, int64_t) -> Value {
    ImplicitLocOpBuilder &b = context.b;
    const Contraction &parts = attention.parts;
    if (value.getDefiningOp<DotOp>())
      return score;
    if (!attention.variation.variesInRow(value))
      return emitRowLeaf(value, 0);
    for (const Limit &limit : walk.limits)
      if (limit.comparison == value)
        return Bool(limit.holds).emit(b);
    if (auto convert = value.getDefiningOp<arith::SIToFPOp>())
      return convertPosition(convert, first, offset);
    if (value.getDefiningOp<IndexOp>())
      return (isInside ? first + offset : max(first + offset, 0))
          .emit(b, b.getIndexType());
    auto argument = dyn_cast<BlockArgument>(value);
    if (!argument)
      return nullptr;
    unsigned input = argument.getArgNumber();
    if (input == parts.value)
      return context.f.constant(value.getType(), 1);
    if (!isInside)
      return context.hardware.load(
          getPointer(input, parts.keyDim, max(first + offset, 0)),
          value.getType());
    Int further = attention.buffers[input].strides[parts.keyDim] * offset;
    return context.hardware.load(
        context.hardware.advance(getPointer(input, parts.keyDim, first),
                                 value.getType(), further),
        value.getType());
  };
  return {context.b,   attention.op, attention.variation,
          /*lanes=*/1, leaf,         &row};
}

void Query::bindProduct(const Walk &walk, ValueRange sums) {
  for (size_t feature = 0; walk.product && feature < sums.size(); ++feature)
    for (Value result : walk.product->results)
      row.bind(result, sums[feature], static_cast<int64_t>(feature));
}

void Query::factorProduct(const Walk &walk, ValueRange sums, Value factor) {
  factored = {walk.product->results, sums, factor};
}

/// The steps from the sum to the result make one factor. Where that is 0 or far
/// from 1, they are taken one by one.
Values Query::emitFeatures(Value value) {
  ImplicitLocOpBuilder &b = context.b;
  FloatBuilder &f = context.f;
  auto rounded = value.getDefiningOp<arith::TruncFOp>();
  Value wide = rounded ? rounded.getIn() : value;
  Multiple multiple(
      wide, [&](Value each) { return attention.variation.variesOnSide(each); });
  if (!llvm::is_contained(factored.results, multiple.core) ||
      wide.getType() != multiple.core.getType())
    return llvm::map_to_vector(
        llvm::seq(std::ssize(features)),
        [&](int64_t feature) { return row.get(value, feature); });

  auto inherit = [this](Value own, int64_t feature) {
    return emitRowLeaf(own, feature);
  };
  Evaluator unit(b, attention.op, attention.variation, 1, inherit, &row);
  unit.bind(multiple.core, factored.factor);
  Value factor = unit.get(wide), size = f.abs(factor);
  Bool isOrdinary =
      Bool(b, f.compare(FloatBuilder::Compare::OGT, size, 0x1p-60)) &
      Bool(b, f.compare(FloatBuilder::Compare::OLT, size, 0x1p60));
  Bool isRare = context.instructions.inAnyLane(!isOrdinary);
  factor = f.select(isOrdinary.emit(b), factor, f.like(factor, 1));
  Values elements;
  // A branch over all would hold a second copy of the sums in registers.
  for (ArrayRef<Value> rest = factored.sums; !rest.empty();) {
    Values some(rest.take_front(32));
    rest = rest.drop_front(some.size());
    auto mend = [&] {
      return llvm::map_to_vector(some, [&](Value sum) {
        Evaluator own(b, attention.op, attention.variation, 1, inherit, &row);
        own.bind(multiple.core, f.mul(sum, factored.factor));
        return f.select(isOrdinary.emit(b), sum, own.get(wide));
      });
    };
    for (Value sum : emitIfElse(b, isRare, mend, some))
      elements.push_back(f.convert(f.mul(sum, factor), value.getType()));
  }
  return elements;
}

void Query::store(const Bool &stores) {
  RowsOp op = attention.op;
  const Contraction &parts = attention.parts;
  bool inPairs = context.tiles.aligned && features.size() > 1 &&
                 features.offsets[1] == 1 && parts.features % 2 == 0;
  row.emitRowValues(attention.sweeps.size());
  for (auto [output, value] : llvm::enumerate(op.getYielded())) {
    unsigned operand = op.getInputs().size() + output;
    const Buffer &buffer = attention.buffers[operand];
    if (!buffer.span.test(parts.featureDim)) {
      Bool isFirst = features.first.equals(0);
      context.hardware.store(context.getPointer(operand, position),
                             row.get(value), stores & exists & isFirst);
      continue;
    }
    Runs runs(context, features, emitFeatures(value), inPairs ? 2 : 1);
    runs.widen(getStoreUnit(buffer, parts.features), /*endsLine=*/true);
    emitIf(context.b, stores & exists, [&] {
      runs.store(context.getPointer(operand, position),
                 context.tiles.aligned ? 1 : buffer.strides[parts.featureDim],
                 parts.features);
    });
  }
}

Reach softmax::findReach(AttentionContext &context, const Work &work,
                         const Walk &walk) {
  ReachFinder finder(context, walk.limits, context.attention.segments,
                     context.attention.keys);
  for (int64_t first = 0; first < context.tiles.queries; first += kWarpSize)
    finder.add(Query(context, work,
                     min(context.lane + first, context.tiles.queries - 1))
                   .getRow());
  return finder.finish();
}
