#include "Transposes.h"

#include "../Fuse/RowsBuilder.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;

using Sizes = SmallVector<OpFoldResult>;

static Sizes measure(ImplicitLocOpBuilder &b, Value tensor) {
  Sizes sizes;
  for (auto [dim, size] :
       llvm::enumerate(cast<ShapedType>(tensor.getType()).getShape()))
    sizes.push_back(ShapedType::isStatic(size)
                        ? OpFoldResult(b.getIndexAttr(size))
                        : emitSize(b, tensor, dim));
  return sizes;
}

Value softmax::emitZeros(ImplicitLocOpBuilder &b, Value model) {
  return tensor::SplatOp::create(
      b, FloatBuilder(b).constant(getElementTypeOrSelf(model), 0),
      model.getType(), decomposeMixedValues(measure(b, model)).second);
}

/// `type` without its dimensions of size 1, and the groups that collapse it so.
static std::pair<RankedTensorType, SmallVector<ReassociationIndices>>
squeeze(RankedTensorType type) {
  SmallVector<int64_t> shape;
  SmallVector<ReassociationIndices> groups(1);
  for (auto [dim, size] : llvm::enumerate(type.getShape())) {
    if (size != 1) {
      groups.resize(shape.size() + 1);
      shape.push_back(size);
    }
    groups.back().push_back(static_cast<int64_t>(dim));
  }
  groups.resize(shape.size());
  return {type.clone(shape), groups};
}

Value softmax::emitAlike(ImplicitLocOpBuilder &b, Value tensor,
                         RankedTensorType type) {
  auto canCast = [](Type from, Type to) {
    return tensor::CastOp::areCastCompatible(from, to);
  };
  if (canCast(tensor.getType(), type))
    return b.createOrFold<tensor::CastOp>(type, tensor);
  RankedTensorType from =
      squeeze(cast<RankedTensorType>(tensor.getType())).first;
  auto [to, split] = squeeze(type);
  if (!canCast(from, to))
    return nullptr;
  // A collapse would copy an argument, whose strides are not known.
  if (from != tensor.getType())
    tensor = tensor::createCanonicalRankReducingExtractSliceOp(b, b.getLoc(),
                                                               tensor, from);
  tensor = b.createOrFold<tensor::CastOp>(to, tensor);
  return to == type ? tensor
                    : tensor::ExpandShapeOp::create(b, type, tensor, split);
}

/// The part of `whole` from `offsets` on that has the shape of `model`.
static Value cut(ImplicitLocOpBuilder &b, Value whole, const Sizes &offsets,
                 Value model) {
  return tensor::ExtractSliceOp::create(
      b, whole, offsets, measure(b, model),
      Sizes(offsets.size(), b.getIndexAttr(1)));
}

static Sizes locatePart(ImplicitLocOpBuilder &b, tensor::ConcatOp op,
                        unsigned number) {
  Value start = arith::ConstantIndexOp::create(b, 0);
  for (Value earlier : op.getInputs().take_front(number))
    start =
        b.createOrFold<arith::AddIOp>(start, emitSize(b, earlier, op.getDim()));
  Sizes offsets(op.getRank(), b.getIndexAttr(0));
  offsets[op.getDim()] = getAsOpFoldResult(start);
  return offsets;
}

Value softmax::transposeMove(ImplicitLocOpBuilder &b, OpOperand &use,
                             Value cotangent) {
  Value source = use.get();
  auto type = cast<RankedTensorType>(source.getType());
  auto insert = [&](auto op, Value part, Value whole) -> Value {
    return tensor::InsertSliceOp::create(b, part, whole, op.getMixedOffsets(),
                                         op.getMixedSizes(),
                                         op.getMixedStrides());
  };
  return TypeSwitch<Operation *, Value>(use.getOwner())
      .Case([&](tensor::CastOp) {
        return b.createOrFold<tensor::CastOp>(type, cotangent);
      })
      .Case([&](tensor::ExpandShapeOp op) {
        return tensor::CollapseShapeOp::create(b, type, cotangent,
                                               op.getReassociationIndices());
      })
      .Case([&](tensor::CollapseShapeOp op) {
        return tensor::ExpandShapeOp::create(b, type, cotangent,
                                             op.getReassociationIndices(),
                                             measure(b, source));
      })
      .Case([&](tensor::ExtractSliceOp op) {
        return insert(op, cotangent, emitZeros(b, source));
      })
      .Case([&](tensor::InsertSliceOp op) -> Value {
        if (&use == &op.getDestMutable())
          return insert(op, emitZeros(b, op.getSource()), cotangent);
        return tensor::ExtractSliceOp::create(
            b, type, cotangent, op.getMixedOffsets(), op.getMixedSizes(),
            op.getMixedStrides());
      })
      .Case([&](tensor::PadOp op) {
        return cut(b, cotangent, op.getMixedLowPad(), source);
      })
      .Case([&](tensor::ConcatOp op) {
        return cut(b, cotangent, locatePart(b, op, use.getOperandNumber()),
                   source);
      })
      .Default(Value());
}
