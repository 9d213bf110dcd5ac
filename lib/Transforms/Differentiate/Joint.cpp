#include "Joint.h"

#include "Scales.h"
#include "softmax/Analysis/Caps.h"
#include "softmax/Analysis/Expansion.h"
#include "softmax/Analysis/Shift.h"
#include "softmax/Dialect/Linearity.h"
#include "softmax/Support/Marks.h"

using namespace mlir;
using namespace mlir::softmax;

/// Adds `value` to `own`, unless it cancels against one of `opposite`.
static void include(Value value, Values &own, Values &opposite) {
  if (auto *found = llvm::find(opposite, value); found != opposite.end())
    opposite.erase(found);
  else
    own.push_back(value);
}

Product Product::times(double number) const {
  Product product = *this;
  product.constant *= number;
  return product;
}

Product Product::times(Value factor) const {
  if (std::optional<double> number = getConstant(factor))
    return times(*number);
  Product product = *this;
  include(factor, product.factors, product.divisors);
  return product;
}

Product Product::over(Value divisor) const {
  if (std::optional<double> number = getConstant(divisor))
    return times(1 / *number);
  Product product = *this;
  include(divisor, product.divisors, product.factors);
  return product;
}

Product Product::where(Value condition, bool holds) const {
  Product product = *this;
  if (!llvm::is_contained(masks, Mask{condition, holds}))
    product.masks.push_back({condition, holds});
  return product;
}

Product Product::take(function_ref<bool(Value)> isTaken) {
  Product taken;
  auto isMaskTaken = [&](const Mask &mask) { return isTaken(mask.condition); };
  taken.factors = llvm::filter_to_vector(factors, isTaken);
  taken.divisors = llvm::filter_to_vector(divisors, isTaken);
  taken.masks = llvm::filter_to_vector(masks, isMaskTaken);
  llvm::erase_if(factors, isTaken);
  llvm::erase_if(divisors, isTaken);
  llvm::erase_if(masks, isMaskTaken);
  return taken;
}

void Product::dropGuarded(Value divisor) {
  divisors.erase(llvm::find(divisors, divisor));
  llvm::erase_if(masks, [&](const Mask &mask) {
    auto test = mask.condition.getDefiningOp<arith::CmpFOp>();
    return test && !mask.holds && test.getLhs() == divisor &&
           test.getPredicate() == arith::CmpFPredicate::OEQ &&
           isConstant(test.getRhs(), 0);
  });
}

Joint::Joint(RowsOp program, bool fused)
    : program(program), fused(fused), copy(program.clone()),
      b(program.getLoc(), program.getContext()), f(b), compute(b.getF32Type()),
      axes(program.getReducedDims()), sides(program.getSideDims()) {
  if (fused)
    allowQuickCaps(*copy);
  else
    expandOnlineReductions(*copy);
  Block *body = copy->getBody();
  for (auto [number, input] : llvm::enumerate(program.getInputs()))
    operands.push_back({input, program.getMap(number)});
  for (Operation &op : *body) {
    if (!isa<YieldOp>(op))
      forward.push_back(&op);
    if (llvm::any_of(op.getOperandTypes(), llvm::IsaPred<Float64Type>))
      compute = b.getF64Type();
  }
  b.setInsertionPoint(body->getTerminator());
}

Value Joint::read(const Operand &operand) {
  operands.push_back(operand);
  return copy->getBody()->addArgument(getElementTypeOrSelf(operand.tensor),
                                      b.getLoc());
}

DimSet Joint::getDims(Value value) {
  if (auto known = dims.find(value); known != dims.end())
    return known->second;
  DimSet found(axes.size());
  if (value.getParentBlock() != copy->getBody())
    return found;
  Operation *op = value.getDefiningOp();
  if (!op) {
    AffineMap map = getOperand(cast<BlockArgument>(value)).map;
    for (unsigned dim = 0; dim < found.size(); ++dim)
      found[dim] = map.isFunctionOfDim(dim);
    return dims[value] = found;
  }
  for (Value operand : op->getOperands())
    found |= getDims(operand);
  if (op->hasTrait<Reduction>())
    found.reset(getAxes(op));
  if (auto index = dyn_cast<IndexOp>(op))
    found.set(index.getDim());
  else if (auto largest = dyn_cast<LargestOp>(op))
    found.set(largest.getDim());
  else if (auto sum = dyn_cast<SideSumOp>(op))
    found.reset(sum.getDim());
  else if (auto dot = dyn_cast<DotOp>(op))
    found.reset(dot.getContractedDim());
  return dims[value] = found;
}

Product Joint::factorize(Value value) {
  Product product;
  Values pending{value};
  while (!pending.empty()) {
    Value next = pending.pop_back_val();
    Operation *op = next.getDefiningOp();
    std::optional<LinearStep> step;
    if (op && fused && !stored.contains(next))
      for (OpOperand &use : op->getOpOperands())
        step = step ? step : LinearStep::match(use);
    if (!step) {
      product = product.times(next);
      continue;
    }
    pending.push_back(step->use->get());
    using enum LinearStep::Kind;
    if (step->kind == Negate)
      product = product.times(-1);
    else if (step->kind == Multiply)
      pending.push_back(step->other);
    else if (step->kind == Divide)
      product = product.over(step->other);
    else if (step->kind == Mask)
      product = product.where(step->other, step->holds);
  }
  return product;
}

/// `first`, which may be null, times `product`. With `guards`, a sum of no
/// exponentials gives 0 as a divisor: all that it divides is hidden.
Value Joint::multiply(const Product &product, Value first, bool guards) {
  Value result = first;
  auto join = [&](Value factor) {
    result = result ? f.mul(result, factor) : factor;
  };
  // What is the same along the row is multiplied once.
  for (bool varies : {false, true}) {
    for (Value factor : product.factors)
      if (variesInRow(factor) == varies)
        join(widen(factor));
    if (product.constant != 1 && !varies)
      join(constant(product.constant));
  }
  if (!result)
    result = constant(1);
  for (Value divisor : product.divisors) {
    result = f.div(result, widen(divisor));
    if (guards && isNormalizer(divisor))
      result = f.select(f.equals(divisor, 0), constant(0), result);
  }
  for (auto [condition, holds] : product.masks)
    result = holds ? f.select(condition, result, constant(0))
                   : f.select(condition, constant(0), result);
  return result;
}

bool Joint::canJoinExponent(Value divisor) const {
  return fused && compute.isF32() && isNormalizer(divisor) &&
         llvm::all_of(RowsOp(program).getOps<DotOp>(), [](DotOp dot) {
           return dot.getQuery().getType().getIntOrFloatBitWidth() == 16;
         });
}

/// A sum of no exponentials hides all that it divides.
void Joint::joinExponent(Product &product) {
  auto *factor = llvm::find_if(product.factors, [](Value each) {
    std::optional<Shift> shift = matchShiftedExp(each);
    return shift && (!shift->rate ||
                     getConstant(shift->rate).value_or(kInfinity) < kInfinity);
  });
  auto *divisor = llvm::find_if(
      product.divisors, [&](Value each) { return canJoinExponent(each); });
  if (factor == product.factors.end() || divisor == product.divisors.end())
    return;
  Value sum = *divisor;
  Value addend =
      f.select(f.equals(sum, 0), constant(-kInfinity), f.neg(f.log(sum)));
  auto shift = factor->getDefiningOp()->getOperand(0).getDefiningOp<ShiftOp>();
  Value distance =
      ShiftOp::create(b, shift.getScore(), shift.getPivot(), Value());
  *factor = f.quickExp(
      f.fma(distance, shift.getRate() ? shift.getRate() : constant(1), addend));
  product.dropGuarded(sum);
}

Value Joint::emit(const Product &product) {
  if (!fused)
    return multiply(product, nullptr, /*guards=*/false);
  // All that is the same along the row becomes one factor.
  Product perRow = product;
  joinExponent(perRow);
  Product varying = perRow.take([&](Value part) { return variesInRow(part); });
  bool isOne = perRow.isNumber() && perRow.constant == 1;
  return multiply(varying,
                  isOne ? nullptr : multiply(perRow, nullptr, /*guards=*/true),
                  /*guards=*/false);
}

Value Joint::add(Value total, Value term) {
  if (!total)
    return term;
  // Beside tensor cores, each instruction per score counts.
  for (auto [own, other] : {std::pair(term, total), std::pair(total, term)})
    if (auto product = own.getDefiningOp<arith::MulFOp>();
        product && fused && variesInRow(own))
      return f.fma(product.getLhs(), product.getRhs(), other);
  return f.add(total, term);
}

/// As `emit`, but a lone factor keeps its type.
Value Joint::emitOperand(const Product &product) {
  bool isLone = product.factors.size() == 1 && product.divisors.empty() &&
                product.masks.empty() && product.constant == 1;
  return isLone ? product.factors.front() : emit(product);
}

Product Joint::sumSide(Product product, unsigned dim) {
  Product varying =
      product.take([&](Value part) { return getDims(part).test(dim); });
  Product left = varying;
  Product right = left.take([&](Value part) { return variesInRow(part); });
  if (!fused || left.isNumber() || right.isNumber())
    return product.times(SideSumOp::create(b, emit(varying), dim));
  Value first = emitOperand(left), second = emitOperand(right);
  return product.times(
      DotOp::create(b, compute, first, second, b.getI64IntegerAttr(dim)));
}

/// What a sum adds up. Beside a 16-bit input, the weight may be rounded.
Value Joint::emitTerm(Product product, const DimSet &along, Product &outside) {
  Product wide = product.take([&](Value part) { return variesOnSide(part); });
  if (wide.isNumber())
    return emit(product);
  if (product.isNumber())
    return emit(wide);
  Value factor = emitOperand(wide), weight = emit(product);
  bool isRounded = factor.getType().isBF16() && compute.isF32();
  if (Value scale = factor.getType().isF16() && compute.isF32()
                        ? emitScale(*this, weight, along)
                        : nullptr) {
    weight = emit(product.times(scale));
    outside = outside.over(scale);
    isRounded = true;
  }
  if (isRounded) {
    Value rounded = f.convert(weight, factor.getType());
    rounded.getDefiningOp()->setDiscardableAttr(kStorage, b.getUnitAttr());
    weight = widen(rounded);
  }
  return f.mul(weight, widen(factor));
}

Product Joint::sum(Product product, const DimSet &along) {
  joinExponent(product);
  Product varying =
      product.take([&](Value part) { return getDims(part).anyCommon(along); });
  // A quotient by the sum of exponentials stays with them, and so in range.
  if (!fused)
    for (Value divisor : std::exchange(product.divisors, {}))
      varying = varying.over(divisor);
  auto total = SumOp::create(b, fused ? emitTerm(varying, along, product)
                                      : emit(varying));
  ownAxes[total] = along;
  return product.times(total);
}

Value Joint::findMaximum(Value value, const DimSet &along) {
  auto largest = MaxOp::create(b, value);
  ownAxes[largest] = along;
  apart[largest] = largest;
  return largest;
}

DenseMap<Value, Value> Joint::mergeEqualOps() {
  using Equivalence = OperationEquivalence;
  DenseMap<Value, Value> merged;
  DenseMap<llvm::hash_code, Operation *> seen;
  for (Operation &op : *copy->getBody()) {
    if (op.getNumResults() != 1 ||
        (op.hasTrait<Reduction>() && !apart.contains(op.getResult(0))))
      continue;
    Operation *&twin = seen[Equivalence::computeHash(
        &op, Equivalence::directHashValue, Equivalence::ignoreHashValue,
        Equivalence::IgnoreLocations)];
    if (twin && getAxes(twin) == getAxes(&op) &&
        Equivalence::isEquivalentTo(twin, &op, Equivalence::exactValueMatch,
                                    nullptr, Equivalence::IgnoreLocations)) {
      op.replaceAllUsesWith(twin);
      merged[op.getResult(0)] = twin->getResult(0);
    } else {
      twin = &op;
    }
  }
  return merged;
}
