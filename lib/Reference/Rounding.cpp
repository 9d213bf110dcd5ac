#include "Rounding.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "softmax/Support/Marks.h"

using namespace mlir;
using namespace mlir::softmax::reference;

static int64_t countReads(Value value) {
  int64_t count = llvm::count_if(value.getUses(), [](OpOperand &use) {
    auto structured = dyn_cast<linalg::LinalgOp>(use.getOwner());
    return structured ? structured.payloadUsesValueFromOperand(&use)
                      : !isa<tensor::DimOp>(use.getOwner());
  });
  auto argument = dyn_cast<BlockArgument>(value);
  if (auto structured = dyn_cast_if_present<linalg::LinalgOp>(
          argument ? argument.getOwner()->getParentOp() : nullptr))
    count += countReads(structured.getMatchingOpOperand(argument)->get()) - 1;
  return count;
}

static bool isOnlyAddedOrCompared(Value value) {
  return llvm::all_of(value.getUsers(), [](Operation *user) {
    return isa<arith::ExtFOp>(user)
               ? isOnlyAddedOrCompared(user->getResult(0))
               : isa<arith::AddFOp, arith::SubFOp, arith::CmpFOp>(user);
  });
}

Rounding softmax::reference::getRounding(arith::TruncFOp cast) {
  // Equal casts of one source count as one.
  int64_t casts = llvm::count_if(cast.getIn().getUsers(), [&](Operation *user) {
    return isa<arith::TruncFOp>(user) &&
           user->getResult(0).getType() == cast.getType();
  });
  if (countReads(cast.getIn()) == casts || cast->hasAttr(softmax::kStorage) ||
      cast.getFastmath() == arith::FastMathFlags::contract)
    return Rounding::Optional;
  return isOnlyAddedOrCompared(cast) ? Rounding::Required : Rounding::Meant;
}
