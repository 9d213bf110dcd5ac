// A linalg structured op as written: its body, at each point of its loops.

#include "Structured.h"

#include "RowSet.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <deque>

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

namespace {

/// An op of the body, bound to the places of its operands and its result.
struct Step {
  ScalarFunction function;
  SmallVector<const Scalar *> operands;
  Scalar *result;
  /// For an exponential: the largest exponent in the row.
  Real *top = nullptr;
  /// Where there is no `function`: the op, and the body's scalars that it uses.
  Operation *general = nullptr;
  SmallVector<Value> uses;
};

class LoopNest {
public:
  LoopNest(linalg::LinalgOp op, ArrayRef<const Array *> operands, Scope &scope)
      : op(op), scope(scope), operands(operands),
        maps(op.getIndexingMapsArray()), sizes(op.getNumLoops(), -1),
        position(sizes.size()), indices(operands.size()) {}

  LogicalResult findSizes();
  void bindBody();
  FailureOr<Arrays> run();

private:
  Scalar *getSlot(Value value);
  std::optional<unsigned> findAccumulator(Operation *inner);
  ScalarFunction getFunction(Operation *inner, Step &step);
  LogicalResult load(int64_t point);
  LogicalResult take(Step &step);
  LogicalResult findTops(Row row);
  LogicalResult runRow(Row row);

  linalg::LinalgOp op;
  Scope &scope;
  SmallVector<const Array *> operands;
  SmallVector<AffineMap> maps;
  SmallVector<int64_t> sizes, position;
  /// By operand, the element at `position`.
  SmallVector<int64_t> indices;
  /// Steps point into these, and a deque never moves its elements.
  std::deque<Scalar> scalars;
  std::deque<Real> tops;
  DenseMap<Value, Scalar *> slots;
  std::vector<Step> steps;
  /// The block arguments, each with the number of its operand.
  SmallVector<std::pair<Scalar *, unsigned>> arguments;
  /// The results that are plain sums.
  SmallVector<unsigned> sums;
  Arrays results;
};

} // namespace

int64_t reference::evaluateIndex(AffineExpr expr, ArrayRef<int64_t> position,
                                 unsigned dims) {
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return dims + symbol.getPosition() < position.size()
               ? position[dims + symbol.getPosition()]
               : -1;
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return position[dim.getPosition()];
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  auto binary = cast<AffineBinaryOpExpr>(expr);
  int64_t x = evaluateIndex(binary.getLHS(), position, dims);
  int64_t y = evaluateIndex(binary.getRHS(), position, dims);
  if (expr.getKind() == AffineExprKind::Add)
    return static_cast<uint64_t>(x) + y;
  if (expr.getKind() == AffineExprKind::Mul)
    return static_cast<uint64_t>(x) * y;
  if (y <= 0)
    return -1;
  if (expr.getKind() == AffineExprKind::Mod)
    return llvm::mod(x, y);
  return expr.getKind() == AffineExprKind::FloorDiv
             ? llvm::divideFloorSigned(x, y)
             : llvm::divideCeilSigned(x, y);
}

LogicalResult LoopNest::findSizes() {
  for (auto [number, operand, map] : llvm::enumerate(operands, maps)) {
    for (auto [own, expr] : llvm::enumerate(map.getResults())) {
      auto dim = dyn_cast<AffineDimExpr>(expr);
      if (!dim)
        continue;
      int64_t &size = sizes[dim.getPosition()];
      if (size >= 0 && size != operand->shape[own])
        return op->emitOpError() << "expects size " << size << " in dimension "
                                 << own << " of operand " << number
                                 << ", but got " << operand->shape[own];
      size = operand->shape[own];
    }
  }
  return llvm::is_contained(sizes, -1) ? reportUnknown(op) : success();
}

Scalar *LoopNest::getSlot(Value value) {
  Scalar *&slot = slots[value];
  if (!slot)
    slot = &scalars.emplace_back();
  return slot;
}

/// If `inner` adds a term to a result of a reduction: which of its operands is
/// the sum so far.
std::optional<unsigned> LoopNest::findAccumulator(Operation *inner) {
  Operation *yield = op.getBlock()->getTerminator();
  if (op.getNumReductionLoops() == 0 || !isa<arith::AddFOp>(inner) ||
      !inner->hasOneUse() || *inner->user_begin() != yield)
    return std::nullopt;
  unsigned result = inner->use_begin()->getOperandNumber();
  Value sum = op.getMatchingBlockArgument(op.getDpsInitOperand(result));
  if (!sum.hasOneUse() || *sum.user_begin() != inner)
    return std::nullopt;
  sums.push_back(result);
  return sum.use_begin()->getOperandNumber();
}

ScalarFunction LoopNest::getFunction(Operation *inner, Step &step) {
  using Operands = ArrayRef<const Scalar *>;
  if (auto index = dyn_cast<linalg::IndexOp>(inner))
    return [this, dim = index.getDim()](Operands) {
      return Scalar{.integer = position[dim]};
    };
  ScalarFunction function = getScalarFunction(inner);
  // A division can fail, which only a general step can.
  if (!function || isa<ShapedType>(inner->getResult(0).getType()) ||
      isIntegerDivision(inner))
    return nullptr;
  Type type = inner->getResult(0).getType();
  if (isa<math::ExpOp>(inner)) {
    step.top = &tops.emplace_back();
    return [type, top = step.top](Operands x) {
      return exponentiate(*x[0], top->apply(mpfr_max, x[0]->value), type);
    };
  }
  // A sum is held to the bound of `softmax.sum`, which holds at any length.
  if (std::optional<unsigned> sum = findAccumulator(inner))
    return [type, sum = *sum](Operands x) {
      return accumulate(*x[sum], *x[1 - sum], type);
    };
  return function;
}

void LoopNest::bindBody() {
  Block *body = op.getBlock();
  for (auto [argument, operand] :
       llvm::zip(body->getArguments(), op.getOpOperandsMatchingBBargs()))
    arguments.emplace_back(getSlot(argument), operand->getOperandNumber());
  for (Operation &inner : *body) {
    Step step;
    bool computes = &inner != body->getTerminator();
    if (computes)
      step.function = getFunction(&inner, step);
    if (computes && !step.function) {
      step.general = &inner;
      inner.walk([&](Operation *nested) {
        for (Value operand : nested->getOperands())
          if (operand.getParentBlock() == body &&
              !isa<ShapedType>(operand.getType()))
            step.uses.push_back(operand);
      });
      steps.push_back(std::move(step));
      continue;
    }
    for (Value operand : inner.getOperands()) {
      if (operand.getParentBlock() != body)
        *getSlot(operand) = scope.get(operand);
      step.operands.push_back(getSlot(operand));
    }
    if (step.function) {
      step.result = getSlot(inner.getResult(0));
      steps.push_back(std::move(step));
    }
  }
}

LogicalResult LoopNest::take(Step &step) {
  if (step.function) {
    *step.result = step.function(step.operands);
    return success();
  }
  for (Value value : step.uses)
    scope.set(value, *getSlot(value));
  if (failed(scope.execute(step.general)))
    return failure();
  for (Value result : step.general->getResults())
    if (!isa<ShapedType>(result.getType()))
      *getSlot(result) = scope.get(result);
  return success();
}

/// Moves to the point with a row-major index, and loads the block arguments.
LogicalResult LoopNest::load(int64_t point) {
  for (size_t dim : llvm::reverse(llvm::seq(sizes.size()))) {
    position[dim] = point % sizes[dim];
    point /= sizes[dim];
  }
  for (auto [number, operand, map] : llvm::enumerate(operands, maps)) {
    indices[number] = 0;
    for (auto [expr, size] : llvm::zip(map.getResults(), operand->shape)) {
      int64_t coordinate = evaluateIndex(expr, position, position.size());
      if (coordinate < 0 || coordinate >= size)
        return op->emitOpError()
               << "expects indices in [0, " << size << ") for operand "
               << number << ", but got " << coordinate;
      indices[number] = indices[number] * size + coordinate;
    }
  }
  for (auto [slot, number] : arguments)
    *slot = operands[number]->get(indices[number]);
  return success();
}

LogicalResult LoopNest::findTops(Row row) {
  llvm::fill(tops, Real(-INFINITY));
  if (tops.empty() || row.size() == 1)
    return success();
  for (int64_t point : row.indices) {
    if (failed(load(point)))
      return failure();
    for (Step &step : steps) {
      if (step.top)
        *step.top = step.top->apply(mpfr_max, step.operands[0]->value);
      if (step.top == &tops.back())
        break;
      if (failed(take(step)))
        return failure();
    }
  }
  return success();
}

LogicalResult LoopNest::runRow(Row row) {
  if (failed(findTops(row)))
    return failure();
  ValueRange yielded = op.getBlock()->getTerminator()->getOperands();
  for (int64_t point : row.indices) {
    if (failed(load(point)))
      return failure();
    for (Step &step : steps)
      if (failed(take(step)))
        return failure();
    for (auto [result, index, value] : llvm::zip(
             results, ArrayRef(indices).take_back(results.size()), yielded))
      result.set(index, *getSlot(value));
  }
  return success();
}

FailureOr<Arrays> LoopNest::run() {
  auto inits = MutableArrayRef(operands).take_back(op.getNumDpsInits());
  for (const Array *init : inits)
    results.push_back(*init);
  // The body reads what it has written so far.
  for (auto [init, result] : llvm::zip(inits, results))
    init = &result;

  bool hasFailed = false;
  if (!llvm::is_contained(sizes, 0))
    RowSet(sizes, findRowLoops(op)).forEach([&](Row row) {
      hasFailed = hasFailed || failed(runRow(row));
    });
  if (hasFailed)
    return failure();
  for (unsigned number : sums) {
    Array &sum = results[number];
    for (int64_t index = 0; index < sum.size(); ++index)
      sum.set(index, addRounding(sum.get(index), sum.element));
  }
  return std::move(results);
}

FailureOr<Arrays>
reference::evaluateStructured(linalg::LinalgOp op,
                              ArrayRef<const Array *> operands, Scope &scope) {
  if (!op.hasPureTensorSemantics())
    return reportUnknown(op);
  LoopNest nest(op, operands, scope);
  if (failed(nest.findSizes()))
    return failure();
  nest.bindBody();
  return nest.run();
}
