// The verifier of softmax.foreign.

#include "mlir/IR/TypeUtilities.h"
#include "softmax/Dialect/SoftmaxOps.h"

using namespace mlir;
using namespace mlir::softmax;

LogicalResult ForeignOp::verify() {
  using enum ForeignRole;
  if (getRole() == Opaque)
    return success();
  Type element = getType().getElementType();
  for (Type type : getData().getTypes())
    if (!isa<FloatType>(element) ||
        getElementTypeOrSelf(type) != element) // (G1)
      return emitOpError() << "expects data and a result of one float type";
  size_t count = getData().size(),
         wanted = getRole() == Adds || getRole() == Maximizes ? 2 : 1;
  bool takesMore = llvm::is_contained({Moves, Fills, FillsZeros}, getRole());
  if (count < wanted || (count > wanted && !takesMore)) // (G2)
    return emitOpError() << "expects " << (takesMore ? "at least " : "")
                         << wanted << " of data, but got " << count;
  return success();
}
