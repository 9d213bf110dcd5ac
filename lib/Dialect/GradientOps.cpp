// The verifier of the ops in GradientOps.td, which has the numbers.

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "softmax/Dialect/SoftmaxOps.h"

using namespace mlir;
using namespace mlir::softmax;

LogicalResult GradientOp::verify() {
  if (getOutputs().empty() || getInputs().empty()) // (G1)
    return emitOpError() << "expects at least one output and one input";
  DenseSet<Value> seen;
  for (auto [number, input] : llvm::enumerate(getInputs())) {
    auto argument = dyn_cast<BlockArgument>(input);
    if (!argument || argument.getOwner() != (*this)->getBlock() ||
        !isa_and_present<FunctionOpInterface>((*this)->getParentOp()) ||
        !seen.insert(input).second) // (G2)
      return emitOpError() << "expects input " << number
                           << " to be an argument of the function that holds "
                              "this op, and to be named once";
  }
  return success();
}
