// Ops that combine or order elements.

#include "OpLowering.h"
#include "softmax/Support/Float.h"

using namespace mlir;
using namespace mlir::softmax;

Values OpLowering::reduce() {
  size_t count = out.size();
  Ints axes = fields.get("dimensions");
  if (count == 0 || in.size() != 2 * count || op->getNumRegions() != 1 ||
      !areDims(axes, getRank(0)))
    return {};
  Values inits;
  for (auto [number, type] : llvm::enumerate(out)) {
    Value start = in[count + number];
    if (getRank(count + number) != 0 || (describes && !findElements(start)))
      return {};
    inits.push_back(emitFilled(type, emitElement(start)));
  }
  SmallVector<Exprs> places(count, getFirstDims(getRank(0)));
  places.append(count, getDims(listOthers(getRank(0), axes)));
  return emitGeneric(getRank(0), ArrayRef(in).take_front(count), inits, places,
                     [&](ImplicitLocOpBuilder &inner, ValueRange x) {
                       Values arguments(x.drop_front(count));
                       llvm::append_range(arguments, x.take_front(count));
                       return emitBody(inner, op->getRegion(0), arguments);
                     });
}

/// The body of a sum of products, on operands of any types.
static Values addProduct(ImplicitLocOpBuilder &b, Operation *op, ValueRange x) {
  Type type = x.back().getType();
  Values factors;
  for (unsigned side : {0, 1})
    factors.push_back(emitConversion(
        b, x[side], getElementTypeOrSelf(op->getOperand(side)), type));
  if (isa<FloatType>(type))
    return {arith::AddFOp::create(
        b, x.back(), arith::MulFOp::create(b, factors[0], factors[1]))};
  Value product = arith::MulIOp::create(b, factors[0], factors[1]);
  if (type.isInteger(1))
    return {arith::OrIOp::create(b, x.back(), product)};
  return {arith::AddIOp::create(b, x.back(), product)};
}

Values OpLowering::dot() {
  // The short form lists both sides under one name.
  Ints batch = fields.get({"batching_dims", "lhs_batching_dimensions",
                           "rhs_batching_dimensions"}),
       summed = fields.get({"contracting_dims", "lhs_contracting_dimensions",
                            "rhs_contracting_dimensions"});
  if (!takes(2) || batch.size() % 2 != 0 || summed.size() % 2 != 0)
    return {};
  size_t batches = batch.size() / 2, sums = summed.size() / 2;
  int64_t rank = out[0].getRank(), next = static_cast<int64_t>(batches);
  SmallVector<Exprs> places;
  for (size_t side : {0, 1}) {
    Ints dims(ArrayRef<int64_t>(batch).slice(side * batches, batches));
    llvm::append_range(dims, ArrayRef(summed).slice(side * sums, sums));
    if (!areDims(dims, getRank(side)))
      return {};
    Exprs &place = places.emplace_back(getRank(side));
    for (auto [number, dim] : llvm::enumerate(dims))
      place[dim] = b.getAffineDimExpr(
          number < batches ? number : rank + number - batches);
    for (int64_t dim : listOthers(getRank(side), dims))
      place[dim] = b.getAffineDimExpr(next++);
  }
  if (next != rank)
    return {};
  places.push_back(getFirstDims(rank));
  Value zeros = emitFilled(
      out[0],
      arith::ConstantOp::create(b, b.getZeroAttr(out[0].getElementType())));
  // A host knows a matrix product best by its name.
  if (sums > 0 && getElementTypeOrSelf(in[0]) == getElementTypeOrSelf(in[1]) &&
      getElementTypeOrSelf(in[0]) == out[0].getElementType()) {
    auto maps = llvm::map_to_vector(places, [&](const Exprs &place) {
      return AffineMap::get(rank + sums, 0, place, b.getContext());
    });
    if (maps == linalg::MatmulOp::getDefaultIndexingMaps(b.getContext()))
      return linalg::MatmulOp::create(b, in, zeros).getResults();
    if (maps == linalg::BatchMatmulOp::getDefaultIndexingMaps(b.getContext()))
      return linalg::BatchMatmulOp::create(b, in, zeros).getResults();
  }
  return emitGeneric(rank + static_cast<int64_t>(sums), in, zeros, places,
                     [&](ImplicitLocOpBuilder &inner, ValueRange x) {
                       return addProduct(inner, op, x);
                     });
}

/// The padding before and after each dimension, from a list of pairs.
static std::array<Ints, 2> splitPairs(ArrayRef<int64_t> pairs) {
  std::array<Ints, 2> sides;
  for (auto [number, amount] : llvm::enumerate(pairs))
    sides[number % 2].push_back(amount);
  return sides;
}

static bool areSteps(ArrayRef<int64_t> steps, size_t count) {
  return steps.size() == count && llvm::all_of(steps, [](int64_t step) {
           return 0 < step && llvm::isInt<32>(step);
         });
}

/// For each of `[b, f, 0]x[o, i, 0]->[b, f, 0]`: where the two letters are, and
/// then the digits.
static SmallVector<Ints> readLayouts(ArrayRef<StringRef> tokens, int64_t rank) {
  SmallVector<Ints> layouts;
  for (StringRef letters : {"bf", "oi", "bf"}) {
    tokens = tokens.drop_until([](StringRef token) { return token == "["; });
    if (std::ssize(tokens) < 2 * rank)
      return {};
    Ints &layout = layouts.emplace_back(rank, -1);
    for (int64_t dim = 0; dim < rank; ++dim) {
      StringRef token = tokens[1 + 2 * dim];
      size_t role = letters.find(token);
      if (!token.getAsInteger(10, role))
        role += 2;
      if (role < layout.size())
        layout[role] = dim;
    }
    if (!areDims(layout, rank))
      return {};
    tokens = tokens.drop_front();
  }
  return layouts;
}

Values OpLowering::convolve() {
  if (describes || !takes(2) || getRank(0) < 2 || getRank(1) != getRank(0) ||
      out[0].getRank() != getRank(0))
    return {};
  int64_t rank = getRank(0), groups = fields.getOne({"feature_group_count"});
  size_t axes = rank - 2;
  SmallVector<Ints> layouts = readLayouts(fields.tokens, rank);
  Ints strides = fields.get({"stride", "window_strides"}, axes, 1),
       spreads = fields.get({"lhs_dilate", "lhs_dilation"}, axes, 1),
       steps = fields.get({"rhs_dilate", "rhs_dilation"}, axes, 1),
       reversed = fields.get({"reverse", "window_reversal"}, axes, 0),
       pairs = fields.get({"pad", "padding"}, 2 * axes, 0);
  if (layouts.empty() || fields.getOne({"batch_group_count"}) != 1 ||
      groups < 1 || !areSteps(strides, axes) || !areSteps(spreads, axes) ||
      !areSteps(steps, axes) || reversed.size() != axes ||
      pairs.size() != 2 * axes)
    return {};
  const Ints &image = layouts[0], &filter = layouts[1], &result = layouts[2];
  // The loops are the result's, a channel of the group, and the filter's axes.
  Exprs each = getFirstDims(rank), inImage(rank), inFilter(rank);
  AffineExpr channel = b.getAffineDimExpr(rank), feature = each[result[1]];
  int64_t features = std::max<int64_t>(getShape(1)[filter[0]] / groups, 1);
  inImage[image[0]] = each[result[0]];
  inImage[image[1]] = groups == 1 ? channel
                                  : channel + feature.floorDiv(features) *
                                                  getShape(1)[filter[1]];
  inFilter[filter[0]] = feature;
  inFilter[filter[1]] = channel;
  Ints low(rank), high(rank), interior(rank);
  for (size_t axis = 0; axis < axes; ++axis) {
    int64_t dim = image[2 + axis], last = getShape(1)[filter[2 + axis]] - 1;
    AffineExpr tap = b.getAffineDimExpr(rank + 1 + axis);
    if (reversed[axis] && last > 0)
      return {};
    inFilter[filter[2 + axis]] = tap;
    inImage[dim] = each[result[2 + axis]] * strides[axis] + tap * steps[axis];
    low[dim] = pairs[2 * axis];
    high[dim] = pairs[2 * axis + 1];
    interior[dim] = spreads[axis] - 1;
  }
  Value zero = arith::ConstantOp::create(
      b, b.getZeroAttr(RankedTensorType::get({}, getElementTypeOrSelf(in[0]))));
  Value padded = emitPadding(in[0], zero, low, high, interior);
  if (!padded)
    return {};
  Value zeros = emitFilled(
      out[0],
      arith::ConstantOp::create(b, b.getZeroAttr(out[0].getElementType())));
  return emitGeneric(2 * rank - 1, {padded, in[1]}, zeros,
                     {inImage, inFilter, each},
                     [&](ImplicitLocOpBuilder &inner, ValueRange x) {
                       return addProduct(inner, op, x);
                     });
}

/// Each step combines an element with the one twice as far away as before.
Values OpLowering::scan(int64_t axis, bool isReversed) {
  if (describes && combinesWith("multiply"))
    return emitForeign(ForeignRole::Multiplies, 1);
  if (describes)
    return combinesWith("add") ? emitForeign(ForeignRole::Scans, 1) : Values();
  Values partial{in[0]};
  Ints none(getRank(0));
  for (int64_t reach = 1; reach < getShape(0)[axis] && !partial.empty();
       reach *= 2) {
    Ints low = none, high = none;
    low[axis] = isReversed ? -reach : reach;
    high[axis] = -low[axis];
    Value shifted = emitPadding(partial[0], in[1], low, high, none);
    if (!shifted)
      return {};
    partial =
        emitGeneric(getRank(0), {shifted, partial[0]}, emitEmpty(out[0]),
                    SmallVector<Exprs>(3, getFirstDims(getRank(0))),
                    [&](ImplicitLocOpBuilder &inner, ValueRange x) {
                      return emitBody(inner, op->getRegion(0), x.drop_back());
                    });
  }
  return partial;
}

Values OpLowering::reduceWindows() {
  if (!takes(2) || op->getNumRegions() != 1 || out[0].getRank() != getRank(0))
    return {};
  size_t rank = getRank(0);
  Ints ones(rank, 1), window = fields.get("window_dimensions"),
                      strides = fields.get({"window_strides"}, rank, 1),
                      spreads = fields.get({"base_dilations"}, rank, 1),
                      steps = fields.get({"window_dilations"}, rank, 1),
                      pairs = fields.get({"padding"}, 2 * rank, 0);
  if (!areSteps(window, rank) || !areSteps(strides, rank) ||
      !areSteps(spreads, rank) || !areSteps(steps, rank) ||
      pairs.size() != 2 * rank)
    return {};
  for (auto [axis, size] : llvm::enumerate(getShape(0))) {
    for (bool isReversed : {false, true}) {
      Ints whole = ones, before(2 * rank);
      whole[axis] = size;
      before[2 * axis + isReversed] = size - 1;
      if (window == whole && pairs == before && strides == ones &&
          spreads == ones && steps == ones)
        return scan(static_cast<int64_t>(axis), isReversed);
    }
  }
  if (describes)
    return {};
  auto [low, high] = splitPairs(pairs);
  for (int64_t &spread : spreads)
    --spread;
  Value padded = emitPadding(in[0], in[1], low, high, spreads);
  if (!padded)
    return {};
  Exprs each = getFirstDims(getRank(0)), taps, place;
  for (size_t dim = 0; dim < rank; ++dim) {
    taps.push_back(b.getAffineDimExpr(rank + dim));
    place.push_back(each[dim] * strides[dim] + taps[dim] * steps[dim]);
  }
  // The second input only gives the window its size.
  return emitGeneric(2 * getRank(0), {padded, emitEmpty(out[0].clone(window))},
                     emitFilled(out[0], emitElement(in[1])),
                     {place, taps, each},
                     [&](ImplicitLocOpBuilder &inner, ValueRange x) {
                       return emitBody(inner, op->getRegion(0), {x[2], x[0]});
                     });
}

/// The first `count` of each input, in the order that `precedes` gives for
/// their elements in pairs. An element's rank is the number of those before it.
Values OpLowering::takeSorted(int64_t axis, int64_t count, bool givesPlaces,
                              Body precedes) {
  int64_t rank = getRank(0);
  // Ranks are counted in f32, so that a row program can compare exponentials.
  if (!areDims(axis, rank) || count < 0 || count > getShape(0)[axis] ||
      !llvm::isUInt<24>(getShape(0)[axis]))
    return {};
  Exprs each = getFirstDims(rank), other = each;
  other[axis] = b.getAffineDimExpr(rank);
  Values inputs;
  SmallVector<Exprs> places;
  for (Value input : in) {
    if (cast<ShapedType>(input.getType()).getShape() != getShape(0))
      return {};
    inputs.append(2, input);
    places.append({other, each});
  }
  places.push_back(each);
  Value zeros = emitFilled(RankedTensorType::get(getShape(0), b.getF32Type()),
                           FloatBuilder(b).constant(b.getF32Type(), 0));
  Values ranks = emitGeneric(
      rank + 1, inputs, zeros, places,
      [&](ImplicitLocOpBuilder &inner, ValueRange x) -> Values {
        Values swapped;
        for (size_t number = 0; number < inputs.size(); ++number)
          swapped.push_back(x[number ^ 1]);
        Values before = precedes(inner, x.drop_back()),
               after = precedes(inner, swapped);
        if (before.size() != 1 || !before[0].getType().isInteger(1))
          return {};
        Int theirs(inner, linalg::IndexOp::create(inner, rank));
        Bool isEarlier =
            theirs < Int(inner, linalg::IndexOp::create(inner, axis));
        isEarlier = isEarlier & !Bool(inner, after[0]);
        Value counts = (Bool(inner, before[0]) | isEarlier).emit(inner);
        FloatBuilder f(inner);
        Value one = f.like(x.back(), 1);
        return {f.add(x.back(), f.select(counts, one, f.like(one, 0)))};
      });
  if (ranks.empty())
    return {};

  Ints shape(getShape(0));
  shape[axis] = count;
  Values origins = emitGeneric(
      rank + 1, ranks,
      emitFilled(RankedTensorType::get(shape, b.getI32Type()),
                 arith::ConstantIntOp::create(b, 0, 32)),
      {other, each}, [&](ImplicitLocOpBuilder &inner, ValueRange x) -> Values {
        Int own(inner,
                arith::FPToSIOp::create(inner, inner.getI64Type(), x[0]));
        Bool hits =
            own.equals(Int(inner, linalg::IndexOp::create(inner, axis)));
        Value origin = arith::IndexCastOp::create(
            inner, x[1].getType(), linalg::IndexOp::create(inner, rank));
        return {arith::SelectOp::create(inner, hits.emit(inner), origin, x[1])};
      });
  Values results;
  for (Value input : in)
    results.append(emitGeneric(
        rank, origins,
        emitEmpty(RankedTensorType::get(shape, getElementTypeOrSelf(input))),
        {each, each}, [&](ImplicitLocOpBuilder &inner, ValueRange x) -> Values {
          Values place;
          for (int64_t dim = 0; dim < rank; ++dim)
            place.push_back(dim == axis
                                ? Value(arith::IndexCastOp::create(
                                      inner, inner.getIndexType(), x[0]))
                                : linalg::IndexOp::create(inner, dim));
          return {tensor::ExtractOp::create(inner, input, place)};
        }));
  if (givesPlaces)
    results.append(origins);
  return results;
}

Values OpLowering::sort() {
  if (describes || in.empty() || op->getNumRegions() != 1)
    return {};
  int64_t axis = fields.get({"dimension"}, 1, -1).front();
  axis += axis < 0 ? getRank(0) : 0;
  if (!areDims(axis, getRank(0)))
    return {};
  return takeSorted(axis, getShape(0)[axis], /*givesPlaces=*/false,
                    [&](ImplicitLocOpBuilder &inner, ValueRange x) {
                      return emitBody(inner, op->getRegion(0), x);
                    });
}

/// NaN counts as the largest.
Values OpLowering::topK() {
  if (describes || in.size() != 1)
    return {};
  bool isUnsigned = getElementTypeOrSelf(op->getOperand(0)).isUnsignedInteger();
  auto precedes = [&](ImplicitLocOpBuilder &inner, ValueRange x) -> Values {
    using enum arith::CmpFPredicate;
    if (!isa<FloatType>(x[0].getType()))
      return {arith::CmpIOp::create(inner,
                                    isUnsigned ? arith::CmpIPredicate::ugt
                                               : arith::CmpIPredicate::sgt,
                                    x[0], x[1])};
    Value isAbove = arith::CmpFOp::create(inner, UGT, x[0], x[1]);
    return {arith::AndIOp::create(inner, isAbove,
                                  FloatBuilder(inner).compare(ORD, x[1], 0))};
  };
  return takeSorted(getRank(0) - 1, fields.getOne({"k"}), /*givesPlaces=*/true,
                    precedes);
}
