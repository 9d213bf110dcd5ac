// Registers the dialect, and holds the code that TableGen generates for it.

#include "Syntax.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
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
  bool isLegalToInline(Operation *op, Region *, bool, IRMapping &) const final {
    return !isa<GradientOp>(op); // (G2)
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
  StringRef name = attr.getName();
  for (auto [mark, owner] : // (U3) and (U4)
       {std::pair(kSmallArgument, math::ExpOp::getOperationName()),
        {kStable, RowsOp::getOperationName()}})
    if (name == mark && !(isa<UnitAttr>(attr.getValue()) &&
                          op->getName().getStringRef() == owner))
      return op->emitOpError() << "cannot have " << name
                               << ", which is a unit attribute of " << owner;
  if (name == kOutlined && // (U5)
      !(isa<UnitAttr>(attr.getValue()) && isa<FunctionOpInterface>(op)))
    return op->emitOpError() << "cannot have " << name
                             << ", which is a unit attribute of functions";
  auto number = dyn_cast<IntegerAttr>(attr.getValue());
  if (llvm::is_contained({kNode, kCopyOf, kPhase}, name) && // (U6) to (U8)
      !(number && number.getType().isSignlessInteger(64)))
    return op->emitOpError() << "expects " << name << " to be an i64";
  return success();
}
