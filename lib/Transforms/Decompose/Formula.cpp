#include "Formula.h"

#include "../Differentiate/Reverse.h"
#include "../Tidy.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "softmax/Dialect/Indexing.h"

using namespace mlir;
using namespace mlir::softmax;

static RankedTensorType typeOf(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

SmallVector<int64_t> softmax::getAllAxes(Value tensor) {
  return llvm::to_vector(llvm::seq(typeOf(tensor).getRank()));
}

ScalarFormula::ScalarFormula(Operation *op, unsigned rank)
    : RowsBuilder(op, rank, {}), compute(getComputingType(op)) {}

Value ScalarFormula::promote(Value stored) {
  if (!stored)
    return nullptr;
  if (stored.getType().isInteger())
    return b.createOrFold<arith::IndexCastOp>(b.getIndexType(), stored);
  if (std::optional<double> known = getConstant(stored))
    return constant(*known);
  return f.convert(stored, compute);
}

Formula::Formula(Operation *op, Value model, ArrayRef<int64_t> written,
                 bool hasSide)
    : ScalarFormula(op, typeOf(model).getRank() + hasSide), model(model),
      modelRank(typeOf(model).getRank()) {
  // A tensor of rank 0 is one row of one element.
  for (int64_t axis : modelRank ? written : ArrayRef<int64_t>())
    axes.push_back(normalizeAxis(axis, modelRank));
  llvm::sort(axes);
  if (hasSide)
    side.push_back(modelRank);
}

SmallVector<int64_t> Formula::getRowDims() const {
  return llvm::filter_to_vector(llvm::seq(modelRank), [&](int64_t dim) {
    return !llvm::is_contained(axes, dim);
  });
}

Type Formula::getRowType() const {
  return RankedTensorType::get(
      llvm::map_to_vector(
          getRowDims(),
          [&](int64_t dim) { return typeOf(model).getDimSize(dim); }),
      compute);
}

AffineMap Formula::getRowMap(int64_t tensorRank) const {
  MLIRContext *context = model.getContext();
  SmallVector<AffineExpr> results;
  for (int64_t dim = 0; tensorRank > 0 && dim < modelRank; ++dim) {
    if (!llvm::is_contained(axes, dim))
      results.push_back(getAffineDimExpr(dim, context));
    else if (tensorRank == modelRank)
      results.push_back(getAffineConstantExpr(0, context));
  }
  return AffineMap::get(rank, 0, results, context);
}

AffineMap Formula::getSideMap() const {
  auto dims = llvm::to_vector(llvm::seq<unsigned>(modelRank));
  dims[axes.front()] = getSideDim();
  return AffineMap::getMultiDimMapWithTargets(rank, dims, model.getContext());
}

Value Formula::element(Value tensor, bool broadcasts) {
  if (!tensor)
    return nullptr;
  SmallVector<AffineExpr> results;
  int64_t dim = modelRank - typeOf(tensor).getRank();
  for (int64_t size : typeOf(tensor).getShape()) {
    bool repeats =
        size == 1 && typeOf(model).getDimSize(dim) != 1 && broadcasts;
    results.push_back(repeats ? b.getAffineConstantExpr(0)
                              : b.getAffineDimExpr(dim));
    ++dim;
  }
  return load(tensor, AffineMap::get(rank, 0, results, b.getContext()));
}

Value Formula::perRow(Value tensor) {
  // A scalar travels with the launch, where its tensor would take one more.
  if (auto made =
          tensor ? tensor.getDefiningOp<tensor::FromElementsOp>() : nullptr;
      made && made.getType().getRank() == 0 &&
      isa<BlockArgument>(made.getOperand(0)))
    return promote(made.getOperand(0));
  return tensor ? load(tensor, getRowMap(typeOf(tensor).getRank())) : nullptr;
}

Value Formula::perColumn(Value tensor) {
  return tensor ? load(tensor, AffineMap::get(rank, 0,
                                              b.getAffineDimExpr(axes.front())))
                : nullptr;
}

Value Formula::perSide(Value tensor) { return load(tensor, getSideMap()); }

void Formula::give(Type type, AffineMap map, Value value) {
  auto tensor = cast<RankedTensorType>(type);
  SmallVector<Value> sizes;
  for (auto [result, size] : llvm::zip(map.getResults(), tensor.getShape()))
    if (ShapedType::isDynamic(size))
      sizes.push_back(
          emitSize(outside, model, cast<AffineDimExpr>(result).getPosition()));
  if (value.getType().isIndex())
    value = arith::IndexCastOp::create(b, tensor.getElementType(), value);
  write(tensor::EmptyOp::create(outside, type, sizes), map, value);
  resultTypes.push_back(type);
}

void Formula::giveElement(Type type, Value value) {
  give(type, b.getMultiDimIdentityMap(rank).getSliceMap(0, modelRank), value);
}

void Formula::givePerRow(Type type, Value value) {
  give(type, getRowMap(cast<RankedTensorType>(type).getRank()), value);
}

void Formula::givePerSide(Type type, Value value, int64_t count) {
  // The side has a static size, also where the op's result does not.
  auto tensor = cast<RankedTensorType>(type);
  SmallVector<int64_t> shape(tensor.getShape());
  shape[axes.front()] = count;
  give(tensor.clone(shape), getSideMap(), value);
  resultTypes.back() = type;
}

/// The tensor may be a constant, or another operand too.
Value Formula::variable(Value tensor) {
  Value read = element(tensor);
  marker = arith::AddFOp::create(b, read, constant(-0.0));
  return marker->getResult(0);
}

void Formula::giveGradient(Type type, Value value) {
  gradient = resultTypes.size();
  giveElement(type, value);
}

Results Formula::finish(function_ref<RowsOp(RowsOp)> rewrite) {
  RowsOp op = RowsBuilder::finish();
  if (RowsOp other = rewrite ? rewrite(op) : nullptr)
    op = other;
  if (gradient)
    differentiateOutput(op, *gradient, marker);
  Results results = op.getResults();
  for (auto [result, type] : llvm::zip(results, resultTypes))
    result = outside.createOrFold<tensor::CastOp>(type, result);
  return results;
}

Value Formula::softmax(Value x) {
  return emitSoftmax(b, x, /*zeroMaskedRows=*/false);
}

Value Formula::row() {
  Value number = arith::ConstantIndexOp::create(b, 0);
  for (int64_t dim : getRowDims()) {
    number = b.createOrFold<arith::MulIOp>(SizeOp::create(b, dim), number);
    number = b.createOrFold<arith::AddIOp>(IndexOp::create(b, dim), number);
  }
  return number;
}

Value Formula::countElements() { return emitCount(b, axes, compute); }

Value Formula::countRows() { return emitCount(b, getRowDims(), compute); }
