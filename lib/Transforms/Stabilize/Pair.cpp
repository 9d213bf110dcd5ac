#include "Pair.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::softmax;

Pair Pair::of(ImplicitLocOpBuilder &b, Value tensor) {
  return of(b, tensor.getType(), tensor, nullptr);
}

Pair Pair::of(ImplicitLocOpBuilder &b, Type type, Value significand,
              Value exponent) {
  Pair pair{cast<RankedTensorType>(type)};
  for (auto [dim, size] : llvm::enumerate(pair.type.getShape()))
    pair.sizes.push_back(
        ShapedType::isStatic(size)
            ? OpFoldResult(b.getIndexAttr(size))
            : emitSize(b, significand ? significand : exponent, dim));
  pair.significand = {significand, pair.getIdentity()};
  pair.exponent = {exponent, pair.getIdentity()};
  return pair;
}

Type Pair::getComputeType() const {
  Builder builder(type.getContext());
  bool isWide = type.getElementType().isF64();
  for (const PairPart &part : {significand, exponent})
    isWide |= part && getElementTypeOrSelf(part.tensor).isF64();
  return isWide ? builder.getF64Type() : builder.getF32Type();
}

Value Pair::emitEmpty(ImplicitLocOpBuilder &b, Type element,
                      AffineMap map) const {
  return tensor::EmptyOp::create(
      b, applyPermutationMap<OpFoldResult>(map, sizes), element);
}

Value Pair::emitSplat(ImplicitLocOpBuilder &b, Type element,
                      double number) const {
  return tensor::SplatOp::create(b, FloatBuilder(b).constant(element, number),
                                 sizes);
}

void softmax::markDerived(RowsOp made, Operation *op) {
  made->setDiscardableAttr(kStable, UnitAttr::get(op->getContext()));
  if (Attribute phase = op->getDiscardableAttr(kPhase))
    made->setDiscardableAttr(kPhase, phase);
}

PairProgram::PairProgram(Operation *op, const Pair &pair, Type type,
                         ArrayRef<int64_t> axes)
    : RowsBuilder(op, pair.type.getRank(), axes), op(op), pair(pair),
      type(type) {}

Value PairProgram::get(const PairPart &part, double otherwise) {
  return part ? f.convert(read(part.tensor, part.map), type)
              : f.constant(type, otherwise);
}

Value PairProgram::getShownExponent() {
  Value exponent = get(pair.exponent, 0);
  if (!pair.significand)
    return exponent;
  return f.select(f.equals(get(pair.significand, 1), 0),
                  f.like(exponent, -kInfinity), exponent);
}

Value PairProgram::getShare(Value exponent, Value top) {
  Value share = f.quickExp(f.sub(exponent, f.pivot(top)));
  return pair.significand ? f.mul(share, get(pair.significand, 1)) : share;
}

void PairProgram::give(Value value, Type element, bool isPerRow) {
  maps.push_back(
      pair.getIdentity().dropResults(isPerRow ? axes : ArrayRef<int64_t>()));
  write(pair.emitEmpty(outside, element, maps.back()), maps.back(), value);
}

SmallVector<PairPart> PairProgram::finishParts() {
  for (int64_t axis : axes) {
    AffineMap along = pair.getIdentity().getSubMap(axis);
    if (!spans(axis))
      read(pair.emitEmpty(outside, b.getI1Type(), along), along);
  }
  RowsOp rows = finish();
  markDerived(rows, op);
  SmallVector<PairPart> parts;
  for (auto [tensor, map] : llvm::zip(rows.getResults(), maps))
    parts.push_back({tensor, map});
  return parts;
}

Value softmax::emitWhole(Operation *op, const Pair &pair, const PairPart &part,
                         Type element, double otherwise) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (!part)
    return pair.emitSplat(b, element, otherwise);
  // A dimension of size 1 may be indexed by 0.
  Type wanted = RankedTensorType::get(pair.type.getShape(), element);
  if (part.tensor.getType() == wanted &&
      llvm::all_of(llvm::seq(pair.type.getRank()), [&](int64_t dim) {
        return part.map.getResult(dim) == b.getAffineDimExpr(dim) ||
               pair.type.getDimSize(dim) == 1;
      }))
    return part.tensor;
  PairProgram program(op, pair, pair.getComputeType());
  program.give(program.get(part, otherwise), element);
  return program.finishParts().front().tensor;
}
