// Verifiers of the named ops. The numbers are those in NamedOps.td.

#include "softmax/Dialect/SoftmaxOps.h"

using namespace mlir;
using namespace mlir::softmax;

LogicalResult SoftmaxOp::verify() { return success(); }
LogicalResult SoftmaxBackwardOp::verify() { return success(); }
LogicalResult LogSoftmaxOp::verify() { return success(); }
LogicalResult LogSoftmaxBackwardOp::verify() { return success(); }
LogicalResult LogSumExpOp::verify() { return success(); }
LogicalResult LogSumExpBackwardOp::verify() { return success(); }
LogicalResult TopKOp::verify() { return success(); }
LogicalResult TopKBackwardOp::verify() { return success(); }
LogicalResult CrossEntropyOp::verify() { return success(); }
LogicalResult CrossEntropyBackwardOp::verify() { return success(); }
LogicalResult CrossEntropyWithGradOp::verify() { return success(); }
LogicalResult BceWithLogitsOp::verify() { return success(); }
LogicalResult BceWithLogitsBackwardOp::verify() { return success(); }
LogicalResult EntropyOp::verify() { return success(); }
LogicalResult EntropyBackwardOp::verify() { return success(); }
LogicalResult KlDivergenceOp::verify() { return success(); }
LogicalResult KlDivergenceBackwardOp::verify() { return success(); }
LogicalResult PartialOp::verify() { return success(); }
LogicalResult CrossEntropyPartialOp::verify() { return success(); }
LogicalResult MergeOp::verify() { return success(); }
