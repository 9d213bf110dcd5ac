#include "OpLowering.h"

#include "Reader.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::softmax;

OpLowering::OpLowering(Operation *op, ValueRange operands, bool describes)
    : op(op), b(op->getLoc(), op), fields(op), in(operands),
      describes(describes) {
  for (Type type : op->getResultTypes())
    out.push_back(cast<RankedTensorType>(makeSignless(type)));
}

Values OpLowering::run() {
  auto lowering =
      llvm::StringSwitch<Values (OpLowering::*)()>(op->getName().stripDialect())
          .Case("constant", &OpLowering::constant)
          .Case("iota", &OpLowering::iota)
          .Case("broadcast_in_dim", &OpLowering::broadcast)
          .Case("transpose", &OpLowering::transpose)
          .Case("reshape", &OpLowering::reshape)
          .Case("slice", &OpLowering::slice)
          .Case("concatenate", &OpLowering::concatenate)
          .Case("reverse", &OpLowering::reverse)
          .Case("pad", &OpLowering::pad)
          .Case("optimization_barrier", &OpLowering::forward)
          .Case("sharding_constraint", &OpLowering::forward)
          .Case("dynamic_slice", &OpLowering::dynamicSlice)
          .Case("dynamic_update_slice", &OpLowering::dynamicUpdate)
          .Case("gather", &OpLowering::gather)
          .Case("scatter", &OpLowering::scatter)
          .Case("reduce", &OpLowering::reduce)
          .Case("dot_general", &OpLowering::dot)
          .Case("convolution", &OpLowering::convolve)
          .Case("reduce_window", &OpLowering::reduceWindows)
          .Case("sort", &OpLowering::sort)
          .Case("top_k", &OpLowering::topK)
          .Default(&OpLowering::elementwise);
  return (this->*lowering)();
}

bool OpLowering::combinesWith(StringRef name) const {
  if (op->getNumRegions() != 1 || !op->getRegion(0).hasOneBlock())
    return false;
  Block &body = op->getRegion(0).front();
  return llvm::hasNItems(body, 2) && body.getNumArguments() == 2 &&
         body.front().getName().stripDialect() == name &&
         std::ranges::is_permutation(Values(body.front().getOperands()),
                                     Values(body.getArguments())) &&
         llvm::equal(body.back().getOperands(), body.front().getResults());
}

OpLowering::Exprs OpLowering::getDims(ArrayRef<int64_t> loops) {
  return llvm::map_to_vector(
      loops, [&](int64_t loop) { return b.getAffineDimExpr(loop); });
}

Value OpLowering::emitEmpty(RankedTensorType type) {
  return tensor::EmptyOp::create(b, type, ValueRange());
}

Value OpLowering::emitFilled(RankedTensorType type, Value scalar) {
  return linalg::FillOp::create(b, scalar, emitEmpty(type)).getResult(0);
}

Value OpLowering::emitElement(Value tensor) {
  if (DenseElementsAttr constant = findElements(tensor))
    return arith::ConstantOp::create(b, constant.getSplatValue<TypedAttr>());
  return b.createOrFold<tensor::ExtractOp>(tensor, ValueRange());
}

Value OpLowering::emitClamped(ImplicitLocOpBuilder &inner, Value x,
                              size_t operand, int64_t most) const {
  Type index = inner.getIndexType();
  Value last = arith::ConstantIndexOp::create(inner, most);
  if (getElementTypeOrSelf(op->getOperand(operand)).isUnsignedInteger())
    return inner.createOrFold<arith::MinUIOp>(
        inner.createOrFold<arith::IndexCastUIOp>(index, x), last);
  x = inner.createOrFold<arith::IndexCastOp>(index, x);
  x = inner.createOrFold<arith::MaxSIOp>(
      x, arith::ConstantIndexOp::create(inner, 0));
  return inner.createOrFold<arith::MinSIOp>(x, last);
}

Values OpLowering::emitGeneric(int64_t loops, ValueRange inputs,
                               ValueRange inits, ArrayRef<Exprs> places,
                               Body body) {
  auto maps = llvm::map_to_vector(places, [&](const Exprs &place) {
    return AffineMap::get(loops, 0, place, b.getContext());
  });
  auto kinds = llvm::map_to_vector(llvm::seq(loops), [&](int64_t loop) {
    return maps.back().isFunctionOfDim(loop) ? utils::IteratorType::parallel
                                             : utils::IteratorType::reduction;
  });
  bool isWhole = false;
  auto generic = linalg::GenericOp::create(
      b, inits.getTypes(), inputs, inits, maps, kinds,
      [&](OpBuilder &builder, Location loc, ValueRange elements) {
        ImplicitLocOpBuilder inner(loc, builder);
        Values results = body(inner, elements);
        isWhole = results.size() == inits.size() &&
                  !llvm::is_contained(results, Value());
        if (isWhole)
          linalg::YieldOp::create(inner, results);
      });
  return isWhole ? Values(generic.getResults()) : Values();
}

Values OpLowering::emitForeign(ForeignRole role, size_t count) {
  Values data, others;
  for (Value operand : ArrayRef(in).take_front(count))
    (isa<FloatType>(getElementTypeOrSelf(operand)) ? data : others)
        .push_back(operand);
  if (data.empty() || out.size() != 1)
    return {};
  return {ForeignOp::create(b, out[0], op->getName().getStringRef(), role, data,
                            others, emitEmpty(out[0]))};
}
