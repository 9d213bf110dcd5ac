#include "Roundings.h"

#include "Fuse/RowsBuilder.h"
#include "Tidy.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "softmax/Dialect/Contraction.h"
#include "softmax/Dialect/Linearity.h"

using namespace mlir;
using namespace mlir::softmax;

/// Whether the owner of `use` needs the elements, and not only the shape.
static bool readsElements(OpOperand &use) {
  Operation *user = use.getOwner();
  if (auto structured = dyn_cast<linalg::LinalgOp>(user))
    return structured.payloadUsesValueFromOperand(&use);
  return !isa<tensor::DimOp>(user);
}

static bool hasOtherUse(Value value, Operation *reader) {
  if (llvm::any_of(value.getUses(), [&](OpOperand &use) {
        return use.getOwner() != reader && readsElements(use);
      }))
    return true;
  auto argument = dyn_cast<BlockArgument>(value);
  auto structured = dyn_cast_if_present<linalg::LinalgOp>(
      argument ? argument.getOwner()->getParentOp() : nullptr);
  return structured &&
         hasOtherUse(structured.getMatchingOpOperand(argument)->get(),
                     structured);
}

void softmax::markIfDeliberate(Operation *original, Operation *copy) {
  auto cast = dyn_cast<arith::TruncFOp>(original);
  if (cast && stripRounding(cast) == cast && hasOtherUse(cast.getIn(), cast))
    copy->setAttr(kDeliberate, UnitAttr::get(copy->getContext()));
}

/// Whether all that the owner of `use` does is weigh the values of a program
/// that contracts.
static bool weighsValues(OpOperand &use, const Variation &variation) {
  SetVector<OpOperand *> steps;
  steps.insert(&use);
  for (size_t next = 0; next < steps.size(); ++next) {
    Operation *step = steps[next]->getOwner();
    if (!(isa<arith::TruncFOp>(step) || LinearStep::match(*steps[next])) ||
        !variation.variesInRow(step->getResult(0)))
      return false;
    if (!variation.variesOnSide(step->getResult(0)))
      steps.insert_range(llvm::make_pointer_range(step->getUses()));
  }
  return true;
}

/// Whether `cast` only gives weights the type of the values, as every attention
/// kernel does while it sums the weights unrounded. The generator rounds there
/// as it needs.
static bool preparesProduct(arith::TruncFOp cast, Type valueType,
                            const Variation &variation) {
  if (cast.getType() != valueType)
    return false;
  return llvm::all_of(cast.getIn().getUses(), [&](OpOperand &use) {
    return weighsValues(use, variation) == (use.getOwner() == cast);
  });
}

void softmax::markDeliberateRoundings(RowsOp op) {
  auto casts = op.getOps<arith::TruncFOp>();
  if (casts.empty())
    return;
  Variation variation(op);
  Type valueType;
  if (getForm(op) == Form::Attention)
    valueType = op.getBody()->getArgument(Contraction(op).value).getType();
  for (auto cast : casts) {
    if (preparesProduct(cast, valueType, variation))
      cast->removeAttr(kDeliberate);
    else
      markIfDeliberate(cast, cast);
  }
}

void softmax::dropRoundings(RowsOp op) {
  tidyBody(op);
  markDeliberateRoundings(op);
  DenseSet<Value> late;
  for (Operation &inner : *op.getBody()) {
    if (isa<math::ExpOp>(inner) || inner.hasTrait<Reduction>() ||
        llvm::any_of(inner.getOperands(),
                     [&](Value operand) { return late.contains(operand); }))
      late.insert_range(inner.getResults());
    auto widened = dyn_cast<arith::ExtFOp>(inner);
    auto rounded =
        widened ? widened.getIn().getDefiningOp<arith::TruncFOp>() : nullptr;
    if (rounded && late.contains(rounded) && !isDeliberate(rounded) &&
        rounded.getIn().getType() == widened.getType())
      widened.replaceAllUsesWith(rounded.getIn());
  }
  tidyBody(op);
}

Value softmax::stripCasts(Value value) {
  for (Operation *op; isa_and_present<arith::ExtFOp, arith::TruncFOp>(
                          op = value.getDefiningOp()) &&
                      !isDeliberate(op);)
    value = op->getOperand(0);
  return value;
}
