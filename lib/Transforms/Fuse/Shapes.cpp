#include "Shapes.h"

#include "RowsBuilder.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::softmax;

static Shapes::Size ofIndex(OpFoldResult size) {
  if (std::optional<int64_t> known = getConstantIntValue(size))
    return {nullptr, *known};
  return {cast<Value>(size), -1};
}

static bool isSize(Value value) {
  return value.getType().isIndex() || value.getType().isInteger(64);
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

void Shapes::unite(Size x, Size y) {
  std::optional<Multiple> known = findMultiple(x);
  known = known ? known : findMultiple(y);
  classes.unionSets(x, y);
  if (known)
    multiples[classes.getLeaderValue(x)] = *known;
}

std::optional<Shapes::Multiple> Shapes::findMultiple(Size size) {
  auto found = multiples.find(classes.getOrInsertLeaderValue(size));
  return found == multiples.end() ? std::nullopt : std::optional(found->second);
}

/// A frontend multiplies sizes to collapse them, and divides to expand again.
void Shapes::learnScaling(Size result, Size size, int64_t factor,
                          bool divides) {
  if (!divides)
    multiples[classes.getOrInsertLeaderValue(result)] = {size, factor};
  else if (auto known = findMultiple(size); known && known->second == factor)
    unite(result, known->first);
}

/// Whether `condition` asks if the size of a tensor is negative.
static bool isNever(Value condition) {
  auto test = condition.getDefiningOp<arith::CmpIOp>();
  auto cast =
      test ? test.getLhs().getDefiningOp<arith::IndexCastOp>() : nullptr;
  return cast && cast.getType().isInteger(64) &&
         cast.getIn().getDefiningOp<tensor::DimOp>() &&
         test.getPredicate() == arith::CmpIPredicate::slt &&
         isZeroInteger(test.getRhs());
}

void Shapes::learnInteger(Operation *op) {
  Size result = ofIndex(op->getResult(0));
  auto operand = [&](unsigned number) {
    return ofIndex(op->getOperand(number));
  };
  if (isa<arith::MaxUIOp, arith::MaxSIOp>(op)) {
    if (areEqual(operand(0), operand(1)))
      unite(operand(0), result);
  } else if (isa<arith::IndexCastOp>(op)) {
    if (isSize(op->getOperand(0)))
      unite(operand(0), result);
  } else if (isa<arith::SelectOp>(op)) {
    if (isNever(op->getOperand(0)))
      unite(operand(2), result);
  } else if (isa<arith::MulIOp, arith::DivSIOp, arith::DivUIOp>(op)) {
    if (auto [value, factor] = operand(1); !value)
      learnScaling(result, operand(0), factor, !isa<arith::MulIOp>(op));
  } else if (auto apply = dyn_cast<affine::AffineApplyOp>(op)) {
    auto expr = dyn_cast<AffineBinaryOpExpr>(apply.getMap().getResult(0));
    auto factor = expr ? dyn_cast<AffineConstantExpr>(expr.getRHS()) : nullptr;
    if (factor && op->getNumOperands() == 1 &&
        isa<AffineDimExpr, AffineSymbolExpr>(expr.getLHS()) &&
        llvm::is_contained({AffineExprKind::Mul, AffineExprKind::FloorDiv},
                           expr.getKind()))
      learnScaling(result, operand(0), factor.getValue(),
                   expr.getKind() == AffineExprKind::FloorDiv);
  }
}

/// Where a group has one dynamic size, the collapsed size is a multiple of it.
void Shapes::learnGroups(Value expanded, Value collapsed,
                         ArrayRef<ReassociationIndices> groups) {
  for (auto [dim, group] : llvm::enumerate(groups)) {
    SmallVector<Size> dynamic;
    int64_t factor = 1;
    for (int64_t part : group) {
      if (Size size = of(expanded, part); size.first)
        dynamic.push_back(size);
      else
        factor *= size.second;
    }
    Size whole = of(collapsed, static_cast<int64_t>(dim));
    if (dynamic.size() == 1 && factor == 1)
      unite(whole, dynamic.front());
    else if (dynamic.size() == 1 && factor > 1 && !findMultiple(whole))
      learnScaling(whole, dynamic.front(), factor, /*divides=*/false);
  }
}

void Shapes::learnReshape(Operation *op) {
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op))
    return learnGroups(collapse.getSrc(), collapse.getResult(),
                       collapse.getReassociationIndices());
  SmallVector<OpFoldResult> sizes;
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op)) {
    learnGroups(expand.getResult(), expand.getSrc(),
                expand.getReassociationIndices());
    sizes = expand.getMixedOutputShape();
  } else if (auto shape =
                 op->getOperand(1).getDefiningOp<tensor::FromElementsOp>();
             shape && getRank(op->getResult(0)) > 0) {
    sizes = getAsOpFoldResult(shape.getElements());
  }
  for (auto [dim, size] : llvm::enumerate(sizes))
    unite(ofIndex(size), of(op->getResult(0), static_cast<int64_t>(dim)));
}

void Shapes::inherit(Value result, Value tensor) {
  for (int64_t dim = 0; dim < std::min(getRank(result), getRank(tensor)); ++dim)
    unite(of(tensor, dim), of(result, dim));
}

/// What holds of an op's results wherever they exist.
void Shapes::learnDefinition(Operation *op) {
  if (auto empty = dyn_cast<tensor::EmptyOp>(op)) {
    for (auto [dim, size] : llvm::enumerate(empty.getMixedSizes()))
      unite(ofIndex(size), of(empty, static_cast<int64_t>(dim)));
  } else if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    if (int64_t index = dim.getConstantIndex().value_or(-1);
        index >= 0 && index < getRank(dim.getSource()))
      unite(of(dim.getSource(), index), ofIndex(dim.getResult()));
  } else if (op->getNumResults() == 1 && isSize(op->getResult(0))) {
    learnInteger(op);
  } else if (auto styled = dyn_cast<DestinationStyleOpInterface>(op)) {
    for (auto [result, init] :
         llvm::zip(op->getResults(), styled.getDpsInits()))
      inherit(result, init);
  } else if (isView(op) && !isa<tensor::CastOp>(op)) {
    Value view = op->getResult(0);
    auto [source, map] = stepBack(op, getIdentity(view));
    for (auto [dim, result] : llvm::enumerate(map.getResults()))
      if (auto own = dyn_cast<AffineDimExpr>(result))
        unite(of(source, static_cast<int64_t>(dim)),
              of(view, own.getPosition()));
  }
}

/// What an op requires of its operands. That holds only if it is sure to run.
void Shapes::learnConstraints(Operation *op) {
  if (isReshape(op))
    learnReshape(op);
  if (isa<cf::AssertOp>(op))
    if (auto test = op->getOperand(0).getDefiningOp<arith::CmpIOp>();
        test && test.getPredicate() == arith::CmpIPredicate::eq &&
        isSize(test.getLhs()))
      unite(ofIndex(test.getLhs()), ofIndex(test.getRhs()));
  if (isa<softmax::SoftmaxOp>(op))
    inherit(op->getResult(0), op->getOperand(0));
  if (isa<tensor::CastOp>(op) ||
      (op->hasTrait<OpTrait::Elementwise>() && op->getNumResults() > 0))
    for (Value operand : op->getOperands())
      inherit(op->getResult(0), operand);
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  auto rows = dyn_cast<RowsOp>(op);
  if (!structured && !rows)
    return;
  SmallVector<std::optional<Size>> loops(rows ? rows.getDomainRank()
                                              : structured.getNumLoops());
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = rows ? rows.getMap(operand.getOperandNumber())
                         : structured.getMatchingIndexingMap(&operand);
    for (int64_t dim = 0; dim < getRank(operand.get()); ++dim) {
      auto loop = dyn_cast<AffineDimExpr>(map.getResult(dim));
      if (!loop)
        continue;
      Size size = of(operand.get(), dim);
      unite(std::exchange(loops[loop.getPosition()], size).value_or(size),
            size);
    }
  }
}

static bool isCopy(linalg::GenericOp op) {
  Operation &first = op.getBody()->front();
  return op.isSingleInputOutput() && isa<linalg::YieldOp>(first) &&
         first.getOperand(0) == op.getBody()->getArgument(0);
}

/// The size that `condition` compares with 1, or null.
static Value matchIsOne(Value condition) {
  auto test = condition.getDefiningOp<arith::CmpIOp>();
  return test && test.getPredicate() == arith::CmpIPredicate::eq &&
                 isConstantIntValue(test.getRhs(), 1)
             ? test.getLhs()
             : Value();
}

/// TOSA writes `if (size == 1) broadcast(x) else x` for each dynamic size.
bool Shapes::isIdleGuard(Operation *op) const {
  auto guard = cast<scf::IfOp>(op);
  if (guard.getNumResults() != 1 ||
      !isa<RankedTensorType>(guard.getResult(0).getType()) ||
      !isMemoryEffectFree(op))
    return false;
  Value tested = matchIsOne(guard.getCondition());
  auto copy = findSource(guard.thenYield().getOperand(0))
                  .getDefiningOp<linalg::GenericOp>();
  if (!tested || !copy || !isCopy(copy))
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
        areEqual(size, ofIndex(tested)) || areEqual(size, {nullptr, 1});
    return areEqual(size, of(output, dim)) &&
           (read == maps[1].getResult(dim) || (read == 0 && isOne));
  });
}

/// torch-mlir broadcasts with `x[size == 1 ? 0 : i, ...]`.
std::optional<Shapes::Copy> Shapes::matchExtraction(Operation *op) const {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (!generic || op->getNumResults() != 1 || generic.getNumReductionLoops() ||
      !generic.getIndexingMapsArray().back().isIdentity() ||
      !isMemoryEffectFree(op))
    return std::nullopt;
  auto extract = generic.getBody()
                     ->getTerminator()
                     ->getOperand(0)
                     .getDefiningOp<tensor::ExtractOp>();
  if (!extract || extract.getTensor().getParentBlock() == generic.getBody())
    return std::nullopt;
  Value source = extract.getTensor();
  SmallVector<AffineExpr> results;
  for (Value position : extract.getIndices()) {
    Size size = of(source, std::ssize(results));
    if (auto choice = position.getDefiningOp<arith::SelectOp>()) {
      Value tested = matchIsOne(choice.getCondition());
      if (tested && areEqual(ofIndex(tested), size) &&
          isZeroInteger(choice.getTrueValue()))
        position = choice.getFalseValue();
    }
    auto index = position.getDefiningOp<linalg::IndexOp>();
    if (isZeroInteger(position))
      results.push_back(getAffineConstantExpr(0, op->getContext()));
    else if (index && areEqual(size, of(op->getResult(0),
                                        static_cast<int64_t>(index.getDim()))))
      results.push_back(getAffineDimExpr(index.getDim(), op->getContext()));
    else
      return std::nullopt;
  }
  auto map =
      AffineMap::get(generic.getNumLoops(), 0, results, op->getContext());
  return isOperandMap(map, source) ? std::optional(Copy(source, map))
                                   : std::nullopt;
}

std::optional<Shapes::Copy> Shapes::matchCopy(Operation *op) const {
  return isView(op) ? stepBack(op, getIdentity(op->getResult(0)))
                    : matchExtraction(op);
}

Shapes::Shapes(Block &block) : block(block) {
  for (Operation &op : block) {
    positions.try_emplace(&op, positions.size());
    if (isa<scf::IfOp>(op)) {
      op.walk([&](Operation *inner) { learnDefinition(inner); });
      if (isIdleGuard(&op))
        guards.insert(&op);
    }
    learnDefinition(&op);
    learnConstraints(&op);
  }
}

Shapes::Size Shapes::findEarliest(Size size) const {
  if (!size.first || !classes.contains(size))
    return size;
  auto [found, isNew] =
      earliest.try_emplace(classes.getLeaderValue(size), size);
  auto rank = [&](Size each) -> std::pair<int64_t, bool> {
    if (!each.first)
      return {-2, false};
    // One from a guard's region is not known outside it.
    if (block.getParent()->isProperAncestor(each.first.getParentRegion()))
      return {std::numeric_limits<int64_t>::max(), false};
    return {getPosition(each.first), each.second < 0};
  };
  if (isNew)
    for (Size each : classes.members(size))
      if (rank(each) < rank(found->second))
        found->second = each;
  return found->second;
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

/// An operand that gives `tensor` its shape, or null.
Value Shapes::findEarlierShape(Value tensor) const {
  Operation *op = tensor.getDefiningOp();
  if (!op || isReshape(op))
    return nullptr;
  if (isa<DestinationStyleOpInterface>(op))
    return findShapeSource(tensor);
  if (isView(op))
    return stepBack(op, getIdentity(tensor)).first;
  if (isa<softmax::SoftmaxOp>(op))
    return op->getOperand(0);
  return op->hasTrait<OpTrait::Elementwise>() ? op->getOperands().back()
                                              : Value();
}

OpFoldResult Shapes::emit(ImplicitLocOpBuilder &b, Size size) const {
  if (size.first && size.second < 0)
    return size.first;
  while (size.first) {
    Value source = findEarlierShape(size.first);
    if (!source)
      break;
    // A view may add or drop dimensions of size 1.
    if (Operation *view = size.first.getDefiningOp(); isView(view)) {
      std::optional<unsigned> own =
          stepBack(view, getIdentity(size.first))
              .second.getResultPosition(b.getAffineDimExpr(size.second));
      size = own ? of(source, *own) : Size(nullptr, 1);
      continue;
    }
    size = of(source, size.second);
  }
  auto [tensor, dim] = size;
  if (!tensor)
    return b.getIndexAttr(dim);
  Operation *op = tensor.getDefiningOp();
  if (auto expand = dyn_cast_if_present<tensor::ExpandShapeOp>(op))
    return expand.getMixedOutputShape()[dim];
  if (auto collapse = dyn_cast_if_present<tensor::CollapseShapeOp>(op)) {
    Value product = arith::ConstantIndexOp::create(b, 1);
    ReassociationIndices group = collapse.getReassociationIndices()[dim];
    for (int64_t part : group)
      product = b.createOrFold<arith::MulIOp>(
          getValueOrCreateConstantIndexOp(b, b.getLoc(),
                                          emit(b, of(collapse.getSrc(), part))),
          product);
    return product;
  }
  if (auto reshape = dyn_cast_if_present<tensor::ReshapeOp>(op)) {
    Value number = arith::ConstantIndexOp::create(b, dim);
    return getValueOrCreateCastToIndexLike(
        b, b.getLoc(), b.getIndexType(),
        b.createOrFold<tensor::ExtractOp>(reshape.getShape(), number));
  }
  return emitSize(b, tensor, dim);
}
