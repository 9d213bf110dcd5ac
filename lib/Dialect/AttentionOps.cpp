// The verifier of the op in AttentionOps.td, which has the numbers.

#include "softmax/Dialect/SoftmaxOps.h"

using namespace mlir;
using namespace mlir::softmax;

LogicalResult AttentionOp::verify() { return success(); }
