#include "LateDivision.h"

#include "../Fuse/AttentionRules.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::softmax;

using Read = Structured::Read;
/// A tensor or a scalar, and for a tensor a map to its elements.
using Elements = std::pair<Value, AffineMap>;

/// Where the loops of `op` lie, if `map` names an element of its result. A
/// loop that the result does not span gets 0.
static AffineMap placeLoops(const Structured &op, AffineMap map) {
  SmallVector<AffineExpr> places(op.sizes.size());
  placeAlike(places, op.results.front().map, map);
  llvm::replace(places, AffineExpr(),
                getAffineConstantExpr(0, map.getContext()));
  return AffineMap::get(map.getNumDims(), 0, places, map.getContext());
}

/// Goes back through views, broadcasts, transposes and fills.
static Elements findSource(const Graph &graph, Value tensor, AffineMap map) {
  while (true) {
    std::tie(tensor, map) = graph.shapes.lookThrough(tensor, map);
    const Structured *copy = graph.lookup(tensor.getDefiningOp());
    if (!copy || copy->reduces() || copy->results.size() != 1 ||
        !copy->code.empty())
      return {tensor, map};
    if (copy->reads.empty())
      return {copy->results.front().element, {}};
    const Read &read = copy->reads.front();
    if (!read.map)
      return {read.getTensor(), {}};
    tensor = read.getTensor();
    map = read.map.compose(placeLoops(*copy, map));
  }
}

/// The read that gives `scalar`, if one operand of `op` alone takes it.
static const Read *findSingleUse(const Structured &op, Value scalar) {
  int64_t uses = llvm::count_if(
      op.results, [&](const auto &each) { return each.element == scalar; });
  for (Operation *inner : op.code)
    uses += llvm::count(inner->getOperands(), scalar);
  const Read *read = llvm::find_if(op.reads, [&](const Read &each) {
    return each.map && each.getElement() == scalar;
  });
  return uses == 1 && read != op.reads.end() ? read : nullptr;
}

/// The operand of `product` that `sum` adds up, if each term is a multiple of
/// it.
static const Read *findWeights(const Graph &graph, const Structured &product,
                               const Structured &sum) {
  for (const Read &read : product.reads) {
    auto isSame = [&](const Read &term) {
      return term.map && graph.shapes.findSource(term.getTensor()) ==
                             graph.shapes.findSource(read.getTensor());
    };
    if (!read.map || llvm::none_of(sum.reads, isSame))
      continue;
    DenseSet<Value> varying{read.getElement()};
    for (Operation *inner : product.code)
      spreadVariation(inner, varying);
    if (findMultiple(product.results.front().element, varying).core ==
        read.getElement())
      return &read;
  }
  return nullptr;
}

/// From an element of the weights to its sum, given maps to both from one
/// domain. Null if the sum varies where the weights do not.
static AffineMap relate(AffineMap weights, AffineMap sums, Value sumTensor) {
  MLIRContext *context = weights.getContext();
  SmallVector<AffineExpr> results;
  for (auto [index, size] :
       llvm::zip(sums.getResults(),
                 cast<ShapedType>(sumTensor.getType()).getShape())) {
    std::optional<unsigned> dim = weights.getResultPosition(index);
    if (size != 1 && !(dim && isa<AffineDimExpr>(index)))
      return {};
    results.push_back(size == 1 ? getAffineConstantExpr(0, context)
                                : getAffineDimExpr(dim.value_or(0), context));
  }
  return AffineMap::get(weights.getNumResults(), 0, results, context);
}

static Value emitQuotient(ImplicitLocOpBuilder &b, Value weights,
                          const Elements &sums) {
  int64_t rank = cast<ShapedType>(weights.getType()).getRank();
  AffineMap identity = b.getMultiDimIdentityMap(rank);
  return linalg::GenericOp::create(
             b, weights.getType(), ValueRange{weights, sums.first},
             findShapeSource(weights),
             ArrayRef<AffineMap>{identity, sums.second, identity},
             SmallVector(rank, utils::IteratorType::parallel),
             [](OpBuilder &inner, Location loc, ValueRange elements) {
               Value quotient =
                   arith::DivFOp::create(inner, loc, elements[0], elements[1]);
               linalg::YieldOp::create(inner, loc, quotient);
             })
      .getResult(0);
}

/// The sum may come after the product, so that is copied to its reader, with
/// its views. The reader goes on dividing, by 1, whatever kind of op it is.
static void rewrite(Graph &graph, const Read &weights, const Elements &sums,
                    const Read &dividend, const Read &divisor) {
  Operation *product = weights.operand->getOwner(),
            *reader = dividend.operand->getOwner();
  SmallVector<Operation *> views;
  for (Operation *op = dividend.getTensor().getDefiningOp(); op != product;
       op = graph.shapes.matchCopy(op).value().first.getDefiningOp())
    views.push_back(op);
  graph.detachSizeQueries(product->getResult(0));
  for (Operation *view : views)
    graph.detachSizeQueries(view->getResult(0));

  ImplicitLocOpBuilder b(reader->getLoc(), reader);
  Value quotient = emitQuotient(b, weights.getTensor(), sums);
  IRMapping copies;
  b.clone(*product, copies)
      ->setOperand(weights.operand->getOperandNumber(), quotient);
  for (Operation *view : llvm::reverse(views))
    b.clone(*view, copies);
  dividend.operand->set(copies.lookup(dividend.getTensor()));

  Value shape = findShapeSource(divisor.getTensor());
  Value one = arith::ConstantOp::create(
      b, b.getFloatAttr(getElementTypeOrSelf(shape), 1));
  divisor.operand->set(linalg::FillOp::create(b, one, shape).getResult(0));
}

bool softmax::divideFirst(Graph &graph, Operation *op,
                          DenseSet<Operation *> &replaced) {
  const Structured *product = graph.lookup(op);
  if (!product || !product->sums() || op->getNumResults() != 1)
    return false;
  const Structured::Result &result = product->results.front();
  SetVector<Operation *> readers = graph.findReaders(result.tensor);
  while (readers.size() == 1 && graph.shapes.isView(readers.front()))
    readers = graph.findReaders(readers.front()->getResult(0));
  const Structured *reader =
      readers.size() == 1 ? graph.lookup(readers.front()) : nullptr;
  if (!reader || reader->reduces() ||
      !matchPattern(findSource(graph, result.start->get(), result.map).first,
                    m_AnyZeroFloat()))
    return false;

  for (Operation *inner :
       llvm::make_filter_range(reader->code, llvm::IsaPred<arith::DivFOp>)) {
    const Read *dividend = findSingleUse(*reader, inner->getOperand(0)),
               *divisor = findSingleUse(*reader, inner->getOperand(1));
    if (!dividend || !divisor)
      continue;
    auto [tensor, map] =
        graph.shapes.lookThrough(dividend->getTensor(), dividend->map);
    Elements sums = findSource(graph, divisor->getTensor(), divisor->map);
    Operation *anchor = sums.first.getDefiningOp();
    const Read *weights =
        tensor == result.tensor && graph.anchors.contains(anchor)
            ? findWeights(graph, *product, *graph.lookup(anchor))
            : nullptr;
    if (!weights ||
        weights->element.getType() != getElementTypeOrSelf(sums.first))
      continue;
    sums.second = relate(weights->map.compose(placeLoops(*product, map)),
                         sums.second, sums.first);
    if (!sums.second)
      continue;
    replaced.insert(op);
    replaced.insert(divisor->getTensor().getDefiningOp());
    rewrite(graph, *weights, sums, *dividend, *divisor);
    return true;
  }
  return false;
}
