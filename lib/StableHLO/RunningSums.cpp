// Gives JAX's two spellings of `cumsum` one lowering.

#include "Fields.h"
#include "Lowering.h"
#include "Reader.h"
#include "Scalars.h"

using namespace mlir;
using namespace mlir::softmax;

static bool isNamed(Operation *op, StringRef name) {
  return op && op->getName().getStringRef() == name;
}

/// The zero of rank 0 that `tensor` is or repeats, or null.
static Value findZero(Value tensor) {
  if (Operation *op = tensor.getDefiningOp();
      isNamed(op, "stablehlo.broadcast_in_dim") && op->getNumOperands() == 1)
    tensor = op->getOperand(0);
  DenseElementsAttr elements = findElements(tensor);
  bool isZero =
      elements && elements.getType().getRank() == 0 &&
      elements == Builder(tensor.getContext()).getZeroAttr(elements.getType());
  return isZero ? tensor : nullptr;
}

/// Whether each step gives the sum of its arguments, and carries it on.
static bool addsUp(Operation *scan) {
  if (scan->getNumRegions() != 1 || !scan->getRegion(0).hasOneBlock())
    return false;
  Block &body = scan->getRegion(0).front();
  if (!llvm::hasNItems(body, 2))
    return false;
  Operation *sum = &body.front();
  return isNamed(sum, "stablehlo.add") && sum->getNumResults() == 1 &&
         std::ranges::is_permutation(Values(sum->getOperands()),
                                     Values(body.getArguments())) &&
         llvm::equal(body.back().getOperands(), Values(2, sum->getResult(0)));
}

static void respell(Operation *scan, bool onlyFloats) {
  if (!isNamed(scan, "chlo.scan") || scan->getNumOperands() != 2 ||
      scan->getNumResults() != 2 || !scan->getResult(1).use_empty() ||
      !addsUp(scan))
    return;
  auto type = dyn_cast<RankedTensorType>(scan->getResult(0).getType());
  Value zero = findZero(scan->getOperand(1));
  Fields fields(scan);
  int64_t axis = fields.getOne({"dimension"});
  if (!type || !type.hasStaticShape() || !zero ||
      !areDims(axis, type.getRank()) ||
      (onlyFloats && !isa<FloatType>(type.getElementType())))
    return;

  ImplicitLocOpBuilder b(scan->getLoc(), scan);
  Ints window(type.getRank(), 1), pairs(2 * type.getRank());
  window[axis] = type.getDimSize(axis);
  pairs[2 * axis + (fields.getOne({"is_reverse"}) != 0)] = window[axis] - 1;
  auto padding = DenseIntElementsAttr::get(
      RankedTensorType::get({type.getRank(), 2}, b.getI64Type()), pairs);
  Operation *sums = createStableHLO(
      b, "reduce_window", {scan->getOperand(0), zero}, type,
      {b.getNamedAttr("window_dimensions", b.getDenseI64ArrayAttr(window)),
       b.getNamedAttr("padding", padding)},
      /*regions=*/1);
  Type scalar = zero.getType();
  Block *body = b.createBlock(&sums->getRegion(0), {}, {scalar, scalar},
                              {b.getLoc(), b.getLoc()});
  Operation *sum = createStableHLO(b, "add", body->getArguments(), scalar);
  createStableHLO(b, "return", sum->getResults(), {});
  scan->getResult(0).replaceAllUsesWith(sums->getResult(0));
  scan->erase();
}

void softmax::respellRunningSums(Operation *root, bool onlyFloats) {
  root->walk([&](Operation *op) { respell(op, onlyFloats); });
}
