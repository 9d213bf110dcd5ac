#include "Shapes.h"

#include "../Common/Views.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::softmax;

static Shapes::Size ofIndex(OpFoldResult size) {
  if (std::optional<int64_t> known = getConstantIntValue(size))
    return {nullptr, *known};
  return {cast<Value>(size), -1};
}

static int64_t getRank(Value tensor) {
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  return type ? type.getRank() : 0;
}

static AffineMap getIdentity(Value tensor) {
  return AffineMap::getMultiDimIdentityMap(getRank(tensor),
                                           tensor.getContext());
}

/// The tensor that a view gives, and `map` for that.
static std::pair<Value, AffineMap> stepBack(Operation *view, AffineMap map) {
  if (auto guard = dyn_cast<scf::IfOp>(view))
    return {guard.elseYield().getOperand(0), map};
  return {view->getOperand(0), mapToSource(view, map)};
}

Shapes::Size Shapes::of(Value tensor, int64_t dim) {
  int64_t size = cast<ShapedType>(tensor.getType()).getDimSize(dim);
  return ShapedType::isStatic(size) ? Size(nullptr, size) : Size(tensor, dim);
}

void Shapes::inherit(Value replacement, Value tensor) {
  for (int64_t dim = 0; dim < std::min(getRank(replacement), getRank(tensor));
       ++dim)
    classes.unionSets(of(tensor, dim), of(replacement, dim));
}

/// What holds of an op's results wherever they exist.
void Shapes::learnDefinition(Operation *op) {
  if (auto empty = dyn_cast<tensor::EmptyOp>(op)) {
    for (auto [dim, size] : llvm::enumerate(empty.getMixedSizes()))
      classes.unionSets(ofIndex(size), of(empty, static_cast<int64_t>(dim)));
  } else if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    if (int64_t index = dim.getConstantIndex().value_or(-1);
        index >= 0 && index < getRank(dim.getSource()))
      classes.unionSets(of(dim.getSource(), index), ofIndex(dim.getResult()));
  } else if (isa<arith::MaxUIOp, arith::MaxSIOp>(op) &&
             op->getResult(0).getType().isIndex()) {
    if (areEqual(ofIndex(op->getOperand(0)), ofIndex(op->getOperand(1))))
      classes.unionSets(ofIndex(op->getOperand(0)), ofIndex(op->getResult(0)));
  } else if (auto styled = dyn_cast<DestinationStyleOpInterface>(op)) {
    for (auto [result, init] :
         llvm::zip(op->getResults(), styled.getDpsInits()))
      inherit(result, init);
  } else if (isView(op) && !isa<tensor::CastOp>(op)) {
    Value view = op->getResult(0);
    auto [source, map] = stepBack(op, getIdentity(view));
    for (auto [dim, result] : llvm::enumerate(map.getResults()))
      if (auto own = dyn_cast<AffineDimExpr>(result))
        classes.unionSets(of(source, static_cast<int64_t>(dim)),
                          of(view, own.getPosition()));
  }
}

/// What an op requires of its operands. That holds only if it is sure to run.
void Shapes::learnConstraints(Operation *op) {
  if (isa<tensor::CastOp>(op) ||
      (op->hasTrait<OpTrait::Elementwise>() && op->getNumResults() > 0))
    for (Value operand : op->getOperands())
      inherit(op->getResult(0), operand);
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!structured)
    return;
  SmallVector<std::optional<Size>> loops(structured.getNumLoops());
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = structured.getMatchingIndexingMap(&operand);
    for (int64_t dim = 0; dim < getRank(operand.get()); ++dim) {
      auto loop = dyn_cast<AffineDimExpr>(map.getResult(dim));
      if (!loop)
        continue;
      Size size = of(operand.get(), dim);
      classes.unionSets(
          std::exchange(loops[loop.getPosition()], size).value_or(size), size);
    }
  }
}

static bool isCopy(linalg::GenericOp op) {
  Operation &first = op.getBody()->front();
  return op.isSingleInputOutput() && isa<linalg::YieldOp>(first) &&
         first.getOperand(0) == op.getBody()->getArgument(0);
}

/// TOSA writes `if (size == 1) broadcast(x) else x` for each dynamic size.
bool Shapes::isIdleGuard(Operation *op) const {
  auto guard = cast<scf::IfOp>(op);
  if (guard.getNumResults() != 1 ||
      !isa<RankedTensorType>(guard.getResult(0).getType()) ||
      !isMemoryEffectFree(op))
    return false;
  auto test = guard.getCondition().getDefiningOp<arith::CmpIOp>();
  auto copy = findSource(guard.thenYield().getOperand(0))
                  .getDefiningOp<linalg::GenericOp>();
  if (!test || test.getPredicate() != arith::CmpIPredicate::eq ||
      !isConstantIntValue(test.getRhs(), 1) || !copy || !isCopy(copy))
    return false;
  Value input = copy.getInputs().front(), output = copy.getResult(0);
  SmallVector<AffineMap> maps = copy.getIndexingMapsArray();
  if (getRank(input) != getRank(output) || !maps[1].isIdentity() ||
      findSource(input) != findSource(guard.elseYield().getOperand(0)))
    return false;
  return llvm::all_of(llvm::seq(getRank(input)), [&](int64_t dim) {
    AffineExpr read = maps[0].getResult(dim);
    Size size = of(input, dim);
    bool isOne =
        areEqual(size, ofIndex(test.getLhs())) || areEqual(size, {nullptr, 1});
    return areEqual(size, of(output, dim)) &&
           (read == maps[1].getResult(dim) || (read == 0 && isOne));
  });
}

Shapes::Shapes(Block &block) {
  for (Operation &op : block) {
    if (isa<scf::IfOp>(op)) {
      op.walk([&](Operation *inner) { learnDefinition(inner); });
      if (isIdleGuard(&op))
        guards.insert(&op);
    }
    learnDefinition(&op);
    learnConstraints(&op);
  }
}

bool Shapes::isView(Operation *op) const {
  return op && (guards.contains(op) || isUnitView(op));
}

std::pair<Value, AffineMap> Shapes::lookThrough(Value tensor,
                                                AffineMap map) const {
  while (isView(tensor.getDefiningOp()))
    std::tie(tensor, map) = stepBack(tensor.getDefiningOp(), map);
  return {tensor, map};
}

Value Shapes::findSource(Value tensor) const {
  return lookThrough(tensor, getIdentity(tensor)).first;
}
