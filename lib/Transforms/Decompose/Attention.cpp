// The textbook formula of the op in AttentionOps.td.

#include "Formula.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "softmax/Dialect/Indexing.h"

using namespace mlir;
using namespace mlir::softmax;
using enum arith::CmpIPredicate;

/// A wider window hides nothing, and its edge could overflow.
constexpr int64_t kWidestWindow = int64_t{1} << 40;

namespace {

/// The domain is (batch..., head, query, key, depth, features). Where heads are
/// grouped, the key's head and the place in its group stand for the head.
class AttentionFormula : ScalarFormula {
public:
  AttentionFormula(AttentionOp op, const Indexing &indexing);

  Results emit();

private:
  /// A tensor of the op, as the row program takes it.
  struct Shape {
    SmallVector<OpFoldResult> sizes;
    SmallVector<ReassociationIndices> groups;
    AffineMap map;

    bool isSplit() const { return sizes.size() > groups.size(); }
  };

  OpFoldResult measure(unsigned dim);
  Shape getShape(AffineMap map, function_ref<OpFoldResult(unsigned)> getSize);
  Value readOperand(OpOperand &operand);
  Value readIfPresent(const MutableOperandRange &operand) {
    return operand.empty() ? nullptr : readOperand(operand[0]);
  }
  Shape give(unsigned result, Value value);

  Value index(int64_t number) {
    return arith::ConstantIndexOp::create(b, number);
  }
  Value emitLength();
  Value emitIsInWindow(Value key, Value length);
  Value both(Value x, Value y) {
    return x && y ? arith::AndIOp::create(b, x, y) : x ? x : y;
  }

  AttentionOp op;
  const Indexing &indexing;
  AttentionDims named;
  unsigned queryDim, keyDim;
  /// How many key heads there are, and how many query heads share each.
  SmallVector<OpFoldResult, 2> split;
};

} // namespace

AttentionFormula::AttentionFormula(AttentionOp op, const Indexing &indexing)
    : ScalarFormula(op, indexing.getRank()), op(op), indexing(indexing),
      named(op), queryDim(rank - 4), keyDim(rank - 3) {
  axes = {keyDim};
  side = {rank - 2, rank - 1};
  if (!named.keyHead)
    return;
  // Heads that do not divide fail the check of the reshape. So does no head.
  OpFoldResult keyHeads = measure(*named.keyHead);
  auto emit = [&](OpFoldResult size) {
    return getValueOrCreateConstantIndexOp(outside, op.getLoc(), size);
  };
  std::optional<int64_t> heads = getConstantIntValue(measure(named.query - 1)),
                         count = getConstantIntValue(keyHeads);
  if (heads && count) {
    split = {keyHeads, b.getIndexAttr(*heads / std::max<int64_t>(*count, 1))};
    return;
  }
  Value divisor = outside.createOrFold<arith::MaxSIOp>(emit(keyHeads),
                                                       emit(b.getIndexAttr(1)));
  split = {keyHeads, outside.createOrFold<arith::DivUIOp>(
                         emit(measure(named.query - 1)), divisor)};
}

/// The size of a dimension of the named op's domain.
OpFoldResult AttentionFormula::measure(unsigned dim) {
  if (ShapedType::isStatic(indexing.sizes[dim]))
    return b.getIndexAttr(indexing.sizes[dim]);
  auto [tensor, own] = indexing.findOperandDim(dim);
  return emitSize(outside, tensor, own);
}

/// `map` is over the named op's domain, and `getSize` takes one of its results.
AttentionFormula::Shape
AttentionFormula::getShape(AffineMap map,
                           function_ref<OpFoldResult(unsigned)> getSize) {
  Shape shape;
  SmallVector<AffineExpr> results;
  auto add = [&](AffineExpr result, OpFoldResult size) {
    shape.groups.back().push_back(std::ssize(results));
    shape.sizes.push_back(size);
    results.push_back(result);
  };
  unsigned head = named.query - 1;
  for (auto [own, result] : llvm::enumerate(map.getResults())) {
    shape.groups.emplace_back();
    auto expr = dyn_cast<AffineDimExpr>(result);
    if (!expr) {
      add(result, b.getIndexAttr(1));
      continue;
    }
    unsigned dim = expr.getPosition();
    if (named.keyHead && dim == head) {
      add(result, split[0]);
      add(b.getAffineDimExpr(head + 1), split[1]);
      continue;
    }
    unsigned place = dim == named.query      ? queryDim
                     : dim == named.key      ? keyDim
                     : dim == named.depth    ? side[0]
                     : dim == named.features ? side[1]
                     : dim == named.keyHead  ? head
                                             : dim;
    add(b.getAffineDimExpr(place), getSize(own));
  }
  shape.map = AffineMap::get(rank, 0, results, b.getContext());
  return shape;
}

Value AttentionFormula::readOperand(OpOperand &operand) {
  Value tensor = operand.get();
  auto type = cast<RankedTensorType>(tensor.getType());
  AffineMap map = indexing.operandMaps[operand.getOperandNumber()];
  bool isSplit = named.keyHead && map.isFunctionOfDim(named.query - 1);
  Shape shape = getShape(map, [&](unsigned own) -> OpFoldResult {
    if (isSplit && type.isDynamicDim(own))
      return emitSize(outside, tensor, own);
    return b.getIndexAttr(type.getDimSize(own));
  });
  if (isSplit) {
    type = type.clone(decomposeMixedValues(shape.sizes).first);
    tensor = outside.createOrFold<tensor::CastOp>(
        tensor::CollapseShapeOp::inferCollapsedType(type, shape.groups),
        tensor);
    tensor = tensor::ExpandShapeOp::create(outside, type, tensor, shape.groups,
                                           shape.sizes);
  }
  return read(tensor, shape.map);
}

AttentionFormula::Shape AttentionFormula::give(unsigned result, Value value) {
  AffineMap map = indexing.resultMaps[result];
  Shape shape = getShape(
      map, [&](unsigned own) { return measure(map.getDimPosition(own)); });
  write(tensor::EmptyOp::create(outside, shape.sizes,
                                getElementTypeOrSelf(op->getResult(result))),
        shape.map, value);
  return shape;
}

/// Null if all keys are valid.
Value AttentionFormula::emitLength() {
  Value length = promote(readIfPresent(op.getLengthsMutable()));
  if (!length)
    return nullptr;
  length = arith::MaxSIOp::create(b, length, index(0));
  return arith::MinSIOp::create(b, length, SizeOp::create(b, keyDim));
}

/// Null if no key is hidden by its distance from the query.
Value AttentionFormula::emitIsInWindow(Value key, Value length) {
  Value position = IndexOp::create(b, queryDim);
  if (op.getBottomRight()) {
    Value end = length ? length : SizeOp::create(b, keyDim);
    position = arith::AddIOp::create(
        b, position,
        arith::SubIOp::create(b, end, SizeOp::create(b, queryDim)));
  }
  Value isInside;
  auto bound = [&](arith::CmpIPredicate predicate, int64_t distance) {
    if (std::abs(distance) > kWidestWindow)
      return;
    Value edge = b.createOrFold<arith::AddIOp>(position, index(distance));
    isInside = both(isInside, arith::CmpIOp::create(b, predicate, key, edge));
  };
  if (op.getCausal())
    bound(sle, 0);
  else if (IntegerAttr right = op.getWindowRightAttr())
    bound(sle, right.getInt());
  if (IntegerAttr left = op.getWindowLeftAttr())
    bound(sge, -left.getInt());
  return isInside;
}

Results AttentionFormula::emit() {
  Value q = readOperand(op.getQueryMutable());
  Value k = readOperand(op.getKeyMutable());
  Value v = promote(readOperand(op.getValueMutable()));
  double scale = op.getScaleAttr()
                     ? op.getScaleAttr().getValueAsDouble()
                     : 1 / std::sqrt(double(indexing.sizes[named.depth]));
  Value score = DotOp::create(b, compute, q, k);
  if (scale != 1)
    score = f.mul(score, constant(scale));
  if (Value bias = promote(readIfPresent(op.getBiasMutable())))
    score = f.add(score, bias);

  // The bounds have a select to themselves, which tells which tiles are dead.
  Value key = IndexOp::create(b, keyDim), length = emitLength();
  Value isValid = length ? arith::CmpIOp::create(b, slt, key, length) : Value();
  Value isInBounds = both(isValid, emitIsInWindow(key, length));
  for (Value isSeen : {readIfPresent(op.getMaskMutable()), isInBounds})
    if (isSeen)
      score = f.select(isSeen, score, constant(-kInfinity));
  if (isValid)
    v = f.select(isValid, v, constant(0));

  Value e = f.exp(score), total = sum(e);
  Value mean = sum(f.mul(f.div(e, total), v)), isBlind = f.equals(total, 0);
  SmallVector<Shape, 2> shapes{give(0, f.select(isBlind, constant(0), mean))};
  if (op.getLogsumexp())
    shapes.push_back(give(1, f.log(total)));

  Results results = finish().getResults();
  for (auto [result, shape, type] :
       llvm::zip(results, shapes, op->getResultTypes())) {
    if (shape.isSplit())
      result = tensor::CollapseShapeOp::create(outside, result, shape.groups);
    result = outside.createOrFold<tensor::CastOp>(type, result);
  }
  return results;
}

Results softmax::decompose(AttentionOp op) {
  return AttentionFormula(op, Indexing(op)).emit();
}
