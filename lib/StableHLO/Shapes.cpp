// Ops that compute each element apart, or only move elements.

#include "OpLowering.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::softmax;

static Values pass(ImplicitLocOpBuilder &, ValueRange elements) {
  return {elements.front()};
}

static Value emitSplat(ImplicitLocOpBuilder &b, ShapedType type,
                       Attribute element) {
  return arith::ConstantOp::create(b, DenseElementsAttr::get(type, element));
}

/// The one element that a constant has everywhere, or null.
static TypedAttr findSplat(Value tensor) {
  DenseElementsAttr elements = findElements(tensor);
  return elements && elements.isSplat() ? elements.getSplatValue<TypedAttr>()
                                        : nullptr;
}

/// What an op that converts makes of a constant, or null.
static TypedAttr foldConversion(ImplicitLocOpBuilder &b, Operation *op,
                                TypedAttr element) {
  Block scratch;
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&scratch);
  Value result = emitScalar(b, op, {arith::ConstantOp::create(b, element)});
  Values folded{result};
  if (Operation *cast = result ? result.getDefiningOp() : nullptr;
      cast && !isa<arith::ConstantOp>(cast) && failed(b.tryFold(cast, folded)))
    return nullptr;
  TypedAttr constant;
  if (!folded.empty() && folded.back())
    matchPattern(folded.back(), m_Constant(&constant));
  return constant;
}

Values OpLowering::elementwise() {
  if (out.size() != 1 || in.empty())
    return {};
  if (TypedAttr element = findSplat(in[0]);
      element && takes(1) && op->getName().stripDialect() == "convert")
    if (TypedAttr converted = foldConversion(b, op, element))
      return {emitSplat(b, out[0], converted)};
  // Counters and offsets stay with the host.
  auto isCounter = [](Type type) {
    return cast<ShapedType>(type).getRank() == 0 &&
           getElementTypeOrSelf(type).isInteger();
  };
  if (!describes && isCounter(out[0]) &&
      llvm::all_of(ValueRange(in).getTypes(), isCounter)) {
    Value scalar = emitScalar(b, op, llvm::map_to_vector(in, [&](Value each) {
                                return emitElement(each);
                              }));
    return scalar ? Values{tensor::FromElementsOp::create(b, out[0], scalar)}
                  : Values();
  }
  SmallVector<Exprs> places;
  for (size_t operand = 0; operand < in.size(); ++operand)
    places.push_back(getFirstDims(getRank(operand) ? out[0].getRank() : 0));
  places.push_back(getFirstDims(out[0].getRank()));
  return emitGeneric(out[0].getRank(), in, emitEmpty(out[0]), places,
                     [&](ImplicitLocOpBuilder &inner, ValueRange x) -> Values {
                       return {emitScalar(inner, op, x.drop_back())};
                     });
}

Values OpLowering::constant() {
  DenseElementsAttr elements =
      takes(0) ? findElements(op->getResult(0)) : nullptr;
  return elements ? Values{arith::ConstantOp::create(b, elements)} : Values();
}

Values OpLowering::iota() {
  int64_t dim = fields.getOne({"dim", "iota_dimension"});
  if (!takes(0) || !areDims(dim, out[0].getRank()))
    return {};
  return emitGeneric(
      out[0].getRank(), {}, emitEmpty(out[0]), getFirstDims(out[0].getRank()),
      [&](ImplicitLocOpBuilder &inner, ValueRange) -> Values {
        Type wide = inner.getI64Type(), element = out[0].getElementType();
        Value place = arith::IndexCastOp::create(
            inner, element.isInteger() ? element : wide,
            linalg::IndexOp::create(inner, dim));
        return {emitConversion(inner, place, place.getType(), element)};
      });
}

Values OpLowering::broadcast() {
  Ints dims = fields.get({"dims", "broadcast_dimensions"});
  if (!takes(1) || std::ssize(dims) != getRank(0) ||
      !areDims(dims, out[0].getRank()) ||
      getElementTypeOrSelf(in[0]) != out[0].getElementType())
    return {};
  if (TypedAttr element = findSplat(in[0]))
    return {emitSplat(b, out[0], element)};
  if (in[0].getType() == out[0] && llvm::is_sorted(dims))
    return in;
  if (auto scalar = in[0].getDefiningOp<tensor::FromElementsOp>();
      scalar && !describes && dims.empty())
    return {tensor::SplatOp::create(b, scalar.getElements()[0], out[0])};
  Exprs place = getDims(dims);
  for (auto [expr, dim, size] : llvm::zip(place, dims, getShape(0)))
    if (size == 1 && out[0].getDimSize(dim) != 1)
      expr = b.getAffineConstantExpr(0);
  return emitGeneric(out[0].getRank(), in, emitEmpty(out[0]),
                     {place, getFirstDims(out[0].getRank())}, pass);
}

Values OpLowering::transpose() {
  Ints order = fields.get({"dims", "permutation"});
  if (!takes(1) || std::ssize(order) != getRank(0) ||
      !areDims(order, getRank(0)))
    return {};
  return emitGeneric(
      getRank(0), in, emitEmpty(out[0]),
      {getDims(invertPermutationVector(order)), getFirstDims(getRank(0))},
      pass);
}

/// Collapses to the finest shape that both sides refine, and expands from it.
Values OpLowering::reshape() {
  if (!takes(1) || llvm::product_of(getShape(0)) != out[0].getNumElements() ||
      getElementTypeOrSelf(in[0]) != out[0].getElementType())
    return {};
  if (DenseElementsAttr elements = findElements(in[0]))
    return {arith::ConstantOp::create(b, elements.reshape(out[0]))};
  if (out[0].getNumElements() == 0)
    return {emitEmpty(out[0])};
  std::array<ArrayRef<int64_t>, 2> shapes{getShape(0), out[0].getShape()};
  std::array<SmallVector<ReassociationIndices>, 2> groups;
  std::array<int64_t, 2> next{};
  for (int64_t left = out[0].getNumElements(); left > 1;) {
    std::array<int64_t, 2> sizes{1, 1};
    for (auto &own : groups)
      own.emplace_back();
    while (sizes[0] == 1 || sizes[0] != sizes[1]) {
      size_t side = sizes[1] < sizes[0];
      groups[side].back().push_back(next[side]);
      sizes[side] *= shapes[side][next[side]++];
    }
    left /= sizes[0];
  }
  for (auto [own, dim, shape] : llvm::zip(groups, next, shapes))
    while (!own.empty() && dim < std::ssize(shape))
      own.back().push_back(dim++);
  Value x = in[0];
  if (groups[0].size() != shapes[0].size())
    x = tensor::CollapseShapeOp::create(b, x, groups[0]);
  if (groups[1].size() != shapes[1].size())
    x = tensor::ExpandShapeOp::create(b, out[0], x, groups[1]);
  return {x};
}

Values OpLowering::slice() {
  if (!takes(1))
    return {};
  if (describes)
    return emitForeign(ForeignRole::Moves);
  Ints starts = fields.get("start_indices"), steps = fields.get("strides");
  // The short form is a list of `start:limit`, each with an optional `:step`.
  int64_t colons = 0, number = 0;
  for (StringRef token : fields.tokens) {
    colons = token == "," ? 0 : colons + (token == ":");
    if (token.getAsInteger(10, number) || colons == 1)
      continue;
    if (colons == 0)
      starts.push_back(number);
    steps.resize(starts.size(), 1);
    if (colons == 2 && !steps.empty())
      steps.back() = number;
  }
  if (std::ssize(starts) != getRank(0) || steps.size() != starts.size() ||
      out[0].getRank() != getRank(0))
    return {};
  // It may start past the last element.
  if (out[0].getNumElements() == 0)
    return {emitEmpty(out[0])};
  return {tensor::ExtractSliceOp::create(b, out[0], in[0], {}, {}, {}, starts,
                                         out[0].getShape(), steps)};
}

Values OpLowering::concatenate() {
  int64_t dim = fields.getOne({"dim", "dimension"});
  if (in.empty() || out.size() != 1 || !areDims(dim, out[0].getRank()))
    return {};
  if (describes)
    return emitForeign(ForeignRole::Moves);
  return {tensor::ConcatOp::create(b, out[0], dim, in)};
}

Values OpLowering::reverse() {
  Ints dims = fields.get({"dims", "dimensions"});
  if (!takes(1) || in[0].getType() != out[0] || !areDims(dims, getRank(0)))
    return {};
  if (describes)
    return emitForeign(ForeignRole::Moves);
  return emitGeneric(
      getRank(0), {}, emitEmpty(out[0]), getFirstDims(getRank(0)),
      [&](ImplicitLocOpBuilder &inner, ValueRange) -> Values {
        Values place;
        for (auto [dim, size] : llvm::enumerate(getShape(0))) {
          place.push_back(linalg::IndexOp::create(inner, dim));
          if (llvm::is_contained(dims, dim))
            place.back() = arith::SubIOp::create(
                inner, arith::ConstantIndexOp::create(inner, size - 1),
                place.back());
        }
        return {tensor::ExtractOp::create(inner, in[0], place)};
      });
}

/// `filler` has rank 0. Padding that is negative cuts elements off.
Value OpLowering::emitPadding(Value x, Value filler, ArrayRef<int64_t> low,
                              ArrayRef<int64_t> high,
                              ArrayRef<int64_t> interior) {
  auto type = cast<RankedTensorType>(x.getType());
  if (std::ssize(low) != type.getRank() || high.size() != low.size() ||
      interior.size() != low.size() ||
      filler.getType() != type.clone(ArrayRef<int64_t>()))
    return nullptr;
  Ints grown, offsets, steps, cuts, kept;
  for (auto [size, before, after, gap] :
       llvm::zip(type.getShape(), low, high, interior)) {
    if (gap < 0 || !llvm::isInt<32>(gap) || !llvm::isInt<48>(before) ||
        !llvm::isInt<48>(after) || (gap > 0 && !llvm::isInt<31>(size)))
      return nullptr;
    int64_t spread = size + std::max<int64_t>(size - 1, 0) * gap;
    offsets.push_back(std::max<int64_t>(before, 0));
    cuts.push_back(offsets.back() - before);
    steps.push_back(gap + 1);
    grown.push_back(offsets.back() + spread + std::max<int64_t>(after, 0));
    kept.push_back(before + spread + after);
    if (kept.back() < 0)
      return nullptr;
  }
  if (grown != type.getShape()) {
    Value whole = emitFilled(type.clone(grown), emitElement(filler));
    x = type.getNumElements() == 0
            ? whole
            : tensor::InsertSliceOp::create(b, whole.getType(), x, whole, {},
                                            {}, {}, offsets, type.getShape(),
                                            steps);
  }
  if (kept == grown)
    return x;
  return tensor::ExtractSliceOp::create(b, type.clone(kept), x, {}, {}, {},
                                        cuts, kept, Ints(kept.size(), 1));
}

Values OpLowering::pad() {
  if (!takes(2))
    return {};
  if (describes)
    return emitForeign(ForeignRole::Fills, 1);
  return {emitPadding(in[0], in[1], fields.get({"low", "edge_padding_low"}),
                      fields.get({"high", "edge_padding_high"}),
                      fields.get({"interior", "interior_padding"}))};
}

/// An op that only tells XLA how to compile.
Values OpLowering::forward() {
  if (!describes)
    return in;
  return takes(1) ? emitForeign(ForeignRole::Moves) : Values();
}
