// Registers the dialect, and holds the code that TableGen generates for it.

#include "Syntax.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Transforms/InliningUtils.h"
#include "softmax/Dialect/SoftmaxOps.h"
#include "softmax/Support/Marks.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;

#include "softmax/Dialect/SoftmaxDialect.cpp.inc"
#include "softmax/Dialect/SoftmaxEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "softmax/Dialect/SoftmaxAttrs.cpp.inc"

#define GET_OP_CLASSES
#include "softmax/Dialect/SoftmaxOps.cpp.inc"

namespace {
struct Inliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};
} // namespace

void SoftmaxDialect::initialize() {
  addInterfaces<Inliner>();
  addAttributes<
#define GET_ATTRDEF_LIST
#include "softmax/Dialect/SoftmaxAttrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "softmax/Dialect/SoftmaxOps.cpp.inc"
      >();
}

LogicalResult SoftmaxDialect::verifyOperationAttribute(Operation *op,
                                                       NamedAttribute attr) {
  if (attr.getName() == kSmallArgument &&
      !(isa<UnitAttr>(attr.getValue()) && isa<math::ExpOp>(op))) // (U3)
    return op->emitOpError() << "cannot have " << kSmallArgument
                             << ", which is a unit attribute of math.exp";
  return success();
}
