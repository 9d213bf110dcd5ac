// A sum and a broadcast are each other's transpose. So an adjoint is summed
// wherever an operand lacks the row or a side that its user ranges over. Other
// dimensions are summed last, for the input that lacks them.

#include "Reverse.h"

#include "../Tidy.h"
#include "Cancellation.h"
#include "Derivatives.h"
#include "Extraction.h"
#include "Guards.h"
#include "softmax/Dialect/Linearity.h"
#include "softmax/Support/Marks.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

class Sweep {
public:
  explicit Sweep(const Forward &forward)
      : forward(forward), joint(forward.op, forward.isFused) {}

  void findActive(function_ref<bool(Value)> isWanted);
  void begin(ArrayRef<Value> cotangents, function_ref<Value(Value)> replace);
  LogicalResult run();
  Values finish(Operation *anchor);
  void replaceOutput(unsigned output, Operation *variable);

private:
  void spreadActive();
  DimSet getRange(Operation *op);
  void add(Value value, Product product, const DimSet &range);
  std::optional<Product> getAdjoint(Value value);
  bool skipChain(OpOperand &use);

  const Forward &forward;
  Joint joint;
  DenseSet<Value> active;
  DenseMap<Value, SmallVector<Product, 1>> adjoints;
  /// The only use of a value in the forward pass.
  DenseMap<Value, OpOperand *> onlyUses;
};

} // namespace

void Sweep::findActive(function_ref<bool(Value)> isWanted) {
  Block *body = joint.copy->getBody();
  for (auto [argument, input] :
       llvm::zip(body->getArguments(), joint.program.getInputs()))
    if (isa<FloatType>(argument.getType()) && isWanted(input))
      active.insert(argument);
  spreadActive();
}

void Sweep::spreadActive() {
  ValueRange results = joint.copy->getYielded().take_front(forward.results);
  for (Operation *op : joint.forward) {
    if (auto max = dyn_cast<MaxOp>(op);
        max && (forward.holdsMaxima || cancels(max, results)))
      continue;
    bool isActive = llvm::any_of(
        op->getOperands(), [&](Value each) { return active.contains(each); });
    if (isActive && op->getNumResults() > 0 &&
        isa<FloatType>(op->getResult(0).getType()))
      active.insert(op->getResult(0));
  }
}

void Sweep::begin(ArrayRef<Value> cotangents,
                  function_ref<Value(Value)> replace) {
  RowsOp program = joint.program;
  Operation *yield = joint.copy->getBody()->getTerminator();
  for (Operation *op : joint.forward) {
    auto uses = llvm::make_filter_range(op->getUses(), [&](OpOperand &use) {
      return use.getOwner() != yield ||
             use.getOperandNumber() < forward.results;
    });
    if (llvm::hasSingleElement(uses))
      onlyUses[uses.begin()->get()] = &*uses.begin();
  }
  for (auto [number, value] : llvm::enumerate(yield->getOperands())) {
    unsigned operand = program.getInputs().size() + number;
    AffineMap map = program.getMap(operand);
    // A sum that is a result too is saved as that.
    if (joint.fused && forward.isReadAgain(number) &&
        !joint.stored.contains(value))
      joint.stored[value] =
          joint.read({replace(program.getResult(number)), map});
    if (number < cotangents.size() && cotangents[number])
      add(value, Product().times(joint.read({cotangents[number], map})),
          program.getSpan(operand));
  }
}

DimSet Sweep::getRange(Operation *op) {
  DimSet range = joint.getDims(op->getResult(0));
  for (Value operand : op->getOperands())
    range |= joint.getDims(operand);
  if (op->hasTrait<Reduction>())
    range |= joint.axes;
  if (auto sum = dyn_cast<SideSumOp>(op))
    range.set(sum.getDim());
  if (auto dot = dyn_cast<DotOp>(op))
    range.set(dot.getContractedDim());
  return range;
}

void Sweep::add(Value value, Product product, const DimSet &range) {
  if (!active.contains(value) || product.constant == 0)
    return;
  product = unmask(joint, std::move(product), value);
  DimSet lacking = range & joint.sides & ~joint.getDims(value);
  for (unsigned dim : lacking.set_bits())
    product = joint.sumSide(product, dim);
  if (range.anyCommon(joint.axes) && !joint.variesInRow(value))
    product = joint.sum(product, joint.axes);
  adjoints[value].push_back(product);
}

std::optional<Product> Sweep::getAdjoint(Value value) {
  auto found = adjoints.find(value);
  if (found == adjoints.end())
    return std::nullopt;
  SmallVector<Product, 1> &terms = found->second;
  if (terms.size() > 1) {
    Value total;
    Product joined;
    joined.masks = llvm::filter_to_vector(
        terms.front().masks, [&](const Product::Mask &mask) {
          return llvm::all_of(terms, [&](const Product &term) {
            return llvm::is_contained(term.masks, mask);
          });
        });
    for (Value divisor : Values(terms.front().divisors)) {
      if (!joint.canJoinExponent(divisor) ||
          !llvm::all_of(terms, [&](const Product &term) {
            return llvm::is_contained(term.divisors, divisor);
          }))
        continue;
      joined = joined.over(divisor);
      for (Product &term : terms)
        term.dropGuarded(divisor);
    }
    for (Product &term : terms) {
      llvm::erase_if(term.masks, [&](const Product::Mask &mask) {
        return llvm::is_contained(joined.masks, mask);
      });
      total = joint.add(total, joint.emit(term));
      joined.isOfScore |= term.isOfScore;
    }
    terms = {joined.times(total)};
  }
  return terms.front();
}

/// A divisor gets `-sum(adjoint * quotient) / divisor`. That sum stays the same
/// through linear ops, so it can be taken at their end. For a softmax's sum
/// this is the cotangent times the result, and takes no walk along the keys.
bool Sweep::skipChain(OpOperand &use) {
  if (!joint.fused || !isa<arith::DivFOp>(use.getOwner()) ||
      use.getOperandNumber() != 1 || joint.variesInRow(use.get()))
    return false;
  Value end = use.getOwner()->getResult(0);
  for (OpOperand *next;
       (next = onlyUses.lookup(end)) &&
       (isLinear(*next) || isa<arith::TruncFOp>(next->getOwner()));)
    end = next->getOwner()->getResult(0);
  std::optional<Product> adjoint = getAdjoint(end);
  if (!adjoint || joint.variesInRow(end))
    return false;
  add(use.get(), adjoint->times(end).over(use.get()).times(-1),
      joint.getDims(end));
  return true;
}

LogicalResult Sweep::run() {
  for (Operation *op : llvm::reverse(joint.forward)) {
    joint.b.setLoc(op->getLoc());
    std::optional<Product> adjoint =
        op->getNumResults() ? getAdjoint(op->getResult(0)) : std::nullopt;
    for (OpOperand &use : op->getOpOperands()) {
      if (!adjoint || !active.contains(use.get()) || skipChain(use))
        continue;
      FailureOr<Product> pulled = pullBack(joint, use, *adjoint);
      if (failed(pulled))
        return failure();
      add(use.get(), *pulled, getRange(op));
    }
  }
  return success();
}

Values Sweep::finish(Operation *anchor) {
  RowsOp program = joint.program;
  SmallVector<Target> targets;
  SmallVector<size_t> numbers;
  for (auto [number, input] : llvm::enumerate(program.getInputs())) {
    Value argument = joint.copy->getBody()->getArgument(number);
    std::optional<Product> adjoint = getAdjoint(argument);
    if (!adjoint)
      continue;
    DimSet range = program.getRowDims();
    if (joint.variesInRow(argument))
      range |= joint.axes;
    DimSet lacking = range & ~program.getSpan(number);
    if (lacking.any())
      adjoint = joint.sum(*adjoint, lacking);
    SumOp last;
    if ((lacking.any() || joint.fused) && !adjoint->factors.empty())
      last = adjoint->factors.back().getDefiningOp<SumOp>();
    targets.push_back(
        {joint.emit(*adjoint), program.getMap(number),
         cast<RankedTensorType>(input.getType()),
         last && !joint.stored.contains(last) ? last.getOperation() : nullptr});
    numbers.push_back(number);
  }
  DenseMap<Value, Value> merged = joint.mergeEqualOps();
  for (Target &target : targets)
    target.value = merged.lookup_or(target.value, target.value);
  Values gradients(program.getInputs().size());
  for (auto [number, gradient] :
       llvm::zip(numbers, extract(joint, targets, anchor)))
    gradients[number] = gradient;
  return gradients;
}

void Sweep::replaceOutput(unsigned output, Operation *variable) {
  RowsOp op = joint.program;
  Operation *own = joint.forward[std::distance(op.getBody()->begin(),
                                               variable->getIterator())];
  Value x = own->getResult(0);
  joint.setDims(x, ~joint.sides);
  active.insert(x);
  spreadActive();
  OpOperand &yielded =
      joint.copy->getBody()->getTerminator()->getOpOperand(output);
  add(yielded.get(), Product(), op.getRowDims());
  (void)run();
  Value gradient = joint.emit(getAdjoint(x).value_or(Product().times(0)));
  yielded.set(joint.f.convert(gradient, yielded.get().getType()));
  if (yielded.get() != gradient)
    yielded.get().getDefiningOp()->setDiscardableAttr(kStorage,
                                                      joint.b.getUnitAttr());
  x.replaceAllUsesWith(own->getOperand(0));
  op.getRegion().takeBody(joint.copy->getRegion());
}

void softmax::differentiateOutput(RowsOp op, unsigned output,
                                  Operation *variable) {
  Forward forward{op, op.getNumResults()};
  Sweep(forward).replaceOutput(output, variable);
  tidyBody(op);
}

FailureOr<Values> softmax::differentiate(const Forward &forward,
                                         ArrayRef<Value> cotangents,
                                         function_ref<bool(Value)> isWanted,
                                         function_ref<Value(Value)> replace,
                                         Operation *anchor) {
  Sweep sweep(forward);
  sweep.findActive(isWanted);
  sweep.begin(cotangents, replace);
  if (failed(sweep.run()))
    return failure();
  return sweep.finish(anchor);
}
