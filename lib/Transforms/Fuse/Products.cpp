#include "Products.h"

#include "RowsBuilder.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "softmax/Dialect/Indexing.h"
#include "softmax/Dialect/Variation.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

/// A matrix that is the product of two others.
struct Product {
  static std::optional<Product> match(Value matrix);

  Operation *op;
  /// Of the two factors, and of the result.
  SmallVector<AffineMap> maps;
  /// Null if the sums start at 0.
  Value start;
};

} // namespace

std::optional<Product> Product::match(Value matrix) {
  auto op = matrix.getDefiningOp<linalg::LinalgOp>();
  if (!op || op->hasAttr(kNode) || op.getNumLoops() != 3 ||
      op.getNumReductionLoops() != 1 ||
      !linalg::isaContractionOpInterface(op) ||
      !isa<arith::AddFOp>(op.getBlock()->getTerminator()->getPrevNode()) ||
      !llvm::all_of(op.getBlock()->without_terminator(),
                    llvm::IsaPred<arith::AddFOp, arith::MulFOp, arith::ExtFOp>))
    return std::nullopt;
  Product product{op, op.getIndexingMapsArray(), op.getDpsInits().front()};
  for (auto [operand, map] : llvm::zip(op->getOperands(), product.maps))
    if (map.getNumResults() != 2 || !isOperandMap(map, operand) ||
        !isPlainScalar(getElementTypeOrSelf(operand)))
      return std::nullopt;
  if (auto fill = product.start.getDefiningOp<linalg::FillOp>();
      fill && isConstant(fill.value(), 0))
    product.start = nullptr;
  return product;
}

/// An element of the product, where `op` reads it through `map`.
static Value emitElement(RowsBuilder &builder, const Product &product,
                         AffineMap map, unsigned depthDim) {
  ImplicitLocOpBuilder &b = builder.b;
  SmallVector<AffineExpr> loops(3, b.getAffineDimExpr(depthDim));
  for (auto [number, dim] : llvm::enumerate(map.getResults()))
    loops[product.maps.back().getDimPosition(number)] = dim;
  auto inDomain = AffineMap::get(map.getNumDims(), 0, loops, b.getContext());
  auto read = [&](unsigned operand) {
    // A dot takes inputs, also where they are constants.
    return builder.addInput(product.op->getOperand(operand),
                            product.maps[operand].compose(inDomain));
  };
  Type element = getElementTypeOrSelf(product.op->getResult(0));
  Value left = read(0), right = read(1);
  Value sum = DotOp::create(b, element.isF64() ? element : b.getF32Type(), left,
                            right, b.getI64IntegerAttr(depthDim));
  if (product.start)
    sum = builder.f.add(sum, builder.f.widen(read(2)));
  return sum;
}

/// What a check reads, or nothing if that takes a reduction or is the check's
/// only use of its index.
static std::optional<SetVector<Value>> findChecked(RowsOp op,
                                                   CheckIndexOp check) {
  Variation variation(op);
  SetVector<Value> needed(llvm::from_range, check->getOperands());
  for (size_t next = 0; next < needed.size(); ++next) {
    Operation *source = needed[next].getDefiningOp();
    if (variation.getDepth(needed[next]) != 0)
      return std::nullopt;
    if (source && source->getBlock() == op.getBody())
      needed.insert_range(source->getOperands());
  }
  if (!check.getIndex() || check.getIndex().hasOneUse())
    return std::nullopt;
  return needed;
}

/// Only the form of rows can check an index. So that gets a program of its own,
/// which passes the index on.
static Value emitCheckedIndex(RowsOp op, CheckIndexOp check, unsigned rowDim) {
  SetVector<Value> needed = *findChecked(op, check);
  RowsBuilder builder(op, 1, {});
  ImplicitLocOpBuilder &b = builder.b;
  auto measure = [&](unsigned dim) {
    auto [operand, own] = op.findOperandDim(dim);
    return emitSize(builder.outside, op.getOperand(operand), own);
  };
  SmallVector<AffineExpr> dims(2, b.getAffineDimExpr(0));
  IRMapping copies;
  for (BlockArgument input : op.getBody()->getArguments())
    if (unsigned number = input.getArgNumber(); needed.contains(input))
      copies.map(input, builder.read(op.getOperand(number),
                                     op.getMap(number).replaceDimsAndSymbols(
                                         dims, {}, 1, 0)));
  for (Operation &inner : *op.getBody()) {
    if (&inner != check &&
        (inner.getNumResults() != 1 || !needed.contains(inner.getResult(0))))
      continue;
    if (auto size = dyn_cast<SizeOp>(inner))
      copies.map(size.getResult(), measure(size.getDim()));
    else if (auto index = dyn_cast<IndexOp>(inner))
      copies.map(index.getResult(), IndexOp::create(b, 0));
    else
      b.clone(inner, copies);
  }
  builder.write(
      tensor::EmptyOp::create(builder.outside,
                              getAsOpFoldResult(ValueRange(measure(rowDim))),
                              b.getI64Type()),
      b.getDimIdentityMap(),
      arith::IndexCastOp::create(b, b.getI64Type(),
                                 copies.lookupOrDefault(check.getIndex())));
  return builder.finish().getResult(0);
}

static bool canTakeProducts(RowsOp op) {
  auto isPerRow = [&](OpOperand &output) {
    return !op.spansRows(output.getOperandNumber());
  };
  return op.getDomainRank() == 2 && op.getAxes().size() == 1 &&
         op.getSide().empty() && !op.getSchedulesAttr() &&
         op.hasPureTensorSemantics() &&
         llvm::all_of(op.getOutputsMutable(), isPerRow) &&
         llvm::all_of(op.getOps<CheckIndexOp>(), [&](CheckIndexOp check) {
           return findChecked(op, check).has_value();
         });
}

static llvm::MapVector<unsigned, Product> findProducts(RowsOp op) {
  llvm::MapVector<unsigned, Product> products;
  for (auto [number, input] : llvm::enumerate(op.getInputs())) {
    std::optional<Product> product = Product::match(input);
    // A program may have an input only for its sizes.
    auto isOurs = [&](OpOperand &use) {
      auto rows = dyn_cast<RowsOp>(use.getOwner());
      return rows == op || isa<tensor::DimOp>(use.getOwner()) ||
             (rows && !rows.isDpsInit(&use) &&
              rows.getBody()->getArgument(use.getOperandNumber()).use_empty());
    };
    if (product && product->op->getBlock() == op->getBlock() &&
        op.getMap(number).isPermutation() &&
        llvm::all_of(input.getUses(), isOurs))
      products.insert({number, *product});
  }
  return products;
}

RowsOp softmax::fuseProducts(RowsOp op) {
  if (!canTakeProducts(op))
    return nullptr;
  llvm::MapVector<unsigned, Product> products = findProducts(op);
  if (products.empty())
    return nullptr;
  unsigned rank = 2 + products.size(), rowDim = 1 - op.getAxes().front();
  auto widen = [&](AffineMap map) {
    return AffineMap::get(rank, 0, map.getResults(), op.getContext());
  };
  auto side = llvm::to_vector(llvm::seq<int64_t>(2, rank));
  RowsBuilder builder(op, rank, op.getAxes(), side);
  ImplicitLocOpBuilder &b = builder.b;
  IRMapping copies;
  unsigned depthDim = 2;
  for (BlockArgument input : op.getBody()->getArguments()) {
    unsigned number = input.getArgNumber();
    AffineMap map = widen(op.getMap(number));
    auto *product = products.find(number);
    copies.map(input, product == products.end()
                          ? builder.read(op.getOperand(number), map)
                          : builder.round(emitElement(builder, product->second,
                                                      map, depthDim++),
                                          input.getType()));
  }
  for (CheckIndexOp check : op.getOps<CheckIndexOp>())
    copies.map(
        check.getIndex(),
        arith::IndexCastOp::create(
            b, b.getIndexType(),
            builder.read(emitCheckedIndex(op, check, rowDim),
                         AffineMap::get(rank, 0, b.getAffineDimExpr(rowDim)))));
  for (Operation &inner : op.getBody()->without_terminator()) {
    auto widened = dyn_cast<arith::ExtFOp>(inner);
    Value unrounded =
        widened ? stripRounding(copies.lookupOrDefault(widened.getIn()))
                : nullptr;
    if (widened && unrounded.getType() == widened.getType())
      copies.map(widened.getResult(), unrounded);
    else if (!isa<CheckIndexOp>(inner) && !copies.contains(inner.getResult(0)))
      b.clone(inner, copies);
  }
  for (auto [output, value] :
       llvm::zip(op.getOutputsMutable(), op.getYielded()))
    builder.write(output.get(), widen(op.getMap(output.getOperandNumber())),
                  copies.lookupOrDefault(value));
  RowsOp fused = builder.finish();
  fused->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  for (const auto &[number, product] : products)
    product.op->getResult(0).replaceAllUsesWith(
        findShapeSource(product.op->getResult(0)));
  SetVector<Operation *> sources;
  for (const Product &product : llvm::make_second_range(products))
    sources.insert(product.op);
  op->replaceAllUsesWith(fused);
  op.erase();
  for (Operation *source : sources)
    replaceAndErase(source, {});
  return fused;
}
