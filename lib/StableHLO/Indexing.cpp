// Ops whose places come from tensors.

#include "OpLowering.h"
#include "softmax/Support/Float.h"
#include "softmax/Support/Marks.h"

using namespace mlir;
using namespace mlir::softmax;

static bool holdsIntegers(Value tensor) {
  Type element = getElementTypeOrSelf(tensor);
  return element.isInteger() && !element.isInteger(1);
}

/// From the operand `first` on. Empty if they do not suit a slice of `sizes`.
SmallVector<OpFoldResult> OpLowering::emitOffsets(size_t first,
                                                  ArrayRef<int64_t> sizes) {
  SmallVector<OpFoldResult> offsets;
  if (in.size() != first + sizes.size() || sizes.size() != getShape(0).size())
    return {};
  for (auto [dim, size, whole] : llvm::enumerate(sizes, getShape(0))) {
    if (getRank(first + dim) != 0 || !holdsIntegers(in[first + dim]) ||
        size > whole)
      return {};
    offsets.push_back(size == whole ? OpFoldResult(b.getIndexAttr(0))
                                    : getAsOpFoldResult(emitClamped(
                                          b, emitElement(in[first + dim]),
                                          first + dim, whole - size)));
  }
  return offsets;
}

Values OpLowering::dynamicSlice() {
  if (in.empty() || out.size() != 1)
    return {};
  if (describes)
    return emitForeign(ForeignRole::Moves);
  SmallVector<OpFoldResult> offsets = emitOffsets(1, out[0].getShape());
  if (offsets.empty())
    return in.size() == 1 ? in : Values();
  return {tensor::ExtractSliceOp::create(
      b, out[0], in[0], offsets,
      getAsIndexOpFoldResult(b.getContext(), out[0].getShape()),
      SmallVector<OpFoldResult>(offsets.size(), b.getIndexAttr(1)))};
}

Values OpLowering::dynamicUpdate() {
  if (in.size() < 2 || out.size() != 1)
    return {};
  if (describes)
    return emitForeign(ForeignRole::Moves);
  SmallVector<OpFoldResult> offsets = emitOffsets(2, getShape(1));
  if (offsets.empty())
    return in.size() == 2 ? Values{in[1]} : Values();
  return {tensor::InsertSliceOp::create(
      b, in[1], in[0], offsets,
      getAsIndexOpFoldResult(b.getContext(), getShape(1)),
      SmallVector<OpFoldResult>(offsets.size(), b.getIndexAttr(1)))};
}

/// One element of each row, as a row program. None for any other gather.
Values OpLowering::pick(const Addressing &at) {
  if (!isa<FloatType>(out[0].getElementType()) || at.startDims.size() != 1 ||
      std::ssize(at.batchDims) + 1 != getRank(0) || !at.windowDims.empty() ||
      getShape(0)[at.startDims[0]] == 0)
    return {};
  Exprs place(out[0].getRank(), b.getAffineConstantExpr(0));
  for (int64_t dim : at.batchDims)
    place[at.along[dim]] = b.getAffineDimExpr(dim);
  for (auto [expr, size] : llvm::zip(place, out[0].getShape()))
    if (isa<AffineConstantExpr>(expr) && size != 1)
      return {};
  auto maps = llvm::map_to_vector(
      SmallVector<Exprs>{getFirstDims(getRank(0)),
                         at.locateStart(place, 0, b.getContext()), place},
      [&](const Exprs &each) {
        return AffineMap::get(getRank(0), 0, each, b.getContext());
      });
  auto rows = RowsOp::create(b, in, emitEmpty(out[0]), at.startDims, maps);
  auto inner = ImplicitLocOpBuilder::atBlockBegin(b.getLoc(), rows.getBody());
  FloatBuilder f(inner);
  Value index = emitClamped(inner, rows.getBody()->getArgument(1), 1,
                            getShape(0)[at.startDims[0]] - 1);
  Value picked = f.convert(
      GatherOp::create(inner, f.widen(rows.getBody()->getArgument(0)), index),
      out[0].getElementType());
  if (auto rounded = picked.getDefiningOp<arith::TruncFOp>())
    rounded->setDiscardableAttr(kStorage, b.getUnitAttr());
  YieldOp::create(inner, picked);
  return rows.getResults();
}

Values OpLowering::gather() {
  auto at = takes(2) && holdsIntegers(in[1])
                ? Addressing::read(fields, getShape(0), getShape(1),
                                   out[0].getShape())
                : std::nullopt;
  if (!at)
    return {};
  if (Values picked = pick(*at); !picked.empty())
    return picked;
  if (describes)
    return emitForeign(ForeignRole::Moves);
  Exprs each = getFirstDims(out[0].getRank());
  SmallVector<Exprs> places;
  for (int64_t part = 0; part < std::ssize(at->startDims); ++part)
    places.push_back(at->locateStart(each, part, b.getContext()));
  places.push_back(each);
  auto body = [&](ImplicitLocOpBuilder &inner, ValueRange starts) -> Values {
    Values place;
    for (int64_t dim : at->along)
      place.push_back(dim < 0 ? Value(arith::ConstantIndexOp::create(inner, 0))
                              : linalg::IndexOp::create(inner, dim));
    for (auto [dim, start] : llvm::zip(at->startDims, starts))
      place[dim] = inner.createOrFold<arith::AddIOp>(
          emitClamped(inner, start, 1, getShape(0)[dim] - at->window[dim]),
          place[dim]);
    return {tensor::ExtractOp::create(inner, in[0], place)};
  };
  return emitGeneric(out[0].getRank(), Values(at->startDims.size(), in[1]),
                     emitEmpty(out[0]), places, body);
}

/// Each element of the table looks for its updates, so no two threads write
/// one place. A window that is not wholly inside is dropped, as in XLA.
Values OpLowering::scatter() {
  auto at =
      takes(3) && holdsIntegers(in[1]) && op->getNumRegions() == 1
          ? Addressing::read(fields, getShape(0), getShape(1), getShape(2))
          : std::nullopt;
  if (!at)
    return {};
  int64_t loops = getRank(0);
  Exprs place(getRank(2));
  Ints tested;
  for (auto [dim, own] : llvm::enumerate(at->along)) {
    if (own >= 0 && getShape(2)[own] == getShape(0)[dim] &&
        !llvm::is_contained(at->startDims, dim))
      place[own] = b.getAffineDimExpr(dim);
    else
      tested.push_back(static_cast<int64_t>(dim));
  }
  for (auto [expr, size] : llvm::zip(place, getShape(2)))
    if (!expr)
      expr =
          size == 1 ? b.getAffineConstantExpr(0) : b.getAffineDimExpr(loops++);
  bool reduces = loops > getRank(0);
  bool adds = combinesWith("add") && isa<FloatType>(out[0].getElementType());
  if (describes && reduces) {
    Region &body = op->getRegion(0);
    bool replaces = body.hasOneBlock() && body.getNumArguments() == 2 &&
                    llvm::hasSingleElement(body.front()) &&
                    llvm::equal(body.front().front().getOperands(),
                                body.getArguments().drop_front());
    if (!adds && !replaces)
      return {};
    return emitForeign(adds ? ForeignRole::Adds : ForeignRole::Moves);
  }

  Values inputs(at->startDims.size(), in[1]);
  SmallVector<Exprs> places;
  for (int64_t part = 0; part < std::ssize(inputs); ++part)
    places.push_back(at->locateStart(place, part, b.getContext()));
  size_t update = inputs.size();
  inputs.push_back(in[2]);
  places.push_back(place);
  if (!reduces)
    inputs.push_back(in[0]);
  places.resize(inputs.size() + 1, getFirstDims(getRank(0)));
  auto body = [&](ImplicitLocOpBuilder &inner, ValueRange x) -> Values {
    Bool hits = true;
    for (int64_t dim : tested) {
      Int target = 0;
      if (const auto *part = llvm::find(at->startDims, dim);
          part != at->startDims.end()) {
        target =
            Int(inner, emitConversion(inner, x[part - at->startDims.begin()],
                                      getElementTypeOrSelf(op->getOperand(1)),
                                      inner.getI64Type()));
        hits = hits & (0 <= target) &
               (target <= getShape(0)[dim] - at->window[dim]);
      }
      Int own(inner, linalg::IndexOp::create(inner, dim), 0);
      if (auto offset = dyn_cast_if_present<AffineDimExpr>(
              at->along[dim] < 0 ? AffineExpr() : place[at->along[dim]]))
        own =
            own -
            Int(inner, linalg::IndexOp::create(inner, offset.getPosition()), 0);
      hits = hits & own.equals(target);
    }
    FloatBuilder f(inner);
    Value old = x[update + 1], hit = hits.emit(inner);
    if (adds)
      return {f.add(old, f.select(hit, x[update], f.like(x[update], 0)))};
    Values next = emitBody(inner, op->getRegion(0), {old, x[update]});
    return next.size() == 1 ? Values{f.select(hit, next[0], old)} : Values();
  };
  return emitGeneric(loops, inputs, reduces ? in[0] : emitEmpty(out[0]), places,
                     body);
}
