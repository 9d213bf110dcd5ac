// Takes reshapes out from between row programs, by splitting dimensions of a
// domain. A split is a view of any operand, whereas merging dimensions may need
// a copy.

#include "../Builder/RowsBuilder.h"
#include "../Builder/Views.h"
#include "../Tidy.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "softmax/Dialect/Forms.h"
#include "softmax/Transforms/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_ABSORBRESHAPESPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

namespace {

/// A row program whose operand number `linked` takes a finer shape, and its
/// domain with it.
class Split {
public:
  /// `groups` and `sizes` describe that shape. New ops go before `anchor`.
  Split(RowsOp op, Operation *anchor, unsigned linked,
        ArrayRef<ReassociationIndices> groups, ArrayRef<OpFoldResult> sizes);

  /// `replacement` is the linked input in its finer shape, if it is an input.
  RowsOp emit(Value replacement);
  /// A result of the new program, in the shape of the old one's.
  Value restore(OpResult result);

private:
  /// An operand after the split.
  struct Shape {
    SmallVector<ReassociationIndices> groups;
    SmallVector<OpFoldResult> sizes;
    AffineMap map;
    RankedTensorType type;
  };

  Shape getShape(unsigned operand);
  SmallVector<int64_t> getParts(ArrayRef<int64_t> dims) const;
  Value expandInput(unsigned input);
  Value emitDomainOp(RowsBuilder &builder, int64_t dim, bool isIndex) const;

  RowsOp op;
  Operation *anchor;
  ImplicitLocOpBuilder b;
  unsigned linked;
  /// By old dimension: the sizes of its parts, or none if it stays whole.
  SmallVector<SmallVector<OpFoldResult>> parts;
  /// By old dimension, and one past the last: its first new one.
  SmallVector<int64_t> starts{0};
};

} // namespace

Split::Split(RowsOp op, Operation *anchor, unsigned linked,
             ArrayRef<ReassociationIndices> groups,
             ArrayRef<OpFoldResult> sizes)
    : op(op), anchor(anchor), b(op.getLoc(), anchor), linked(linked),
      parts(op.getDomainRank()) {
  for (auto [result, group] : llvm::zip(op.getMap(linked).getResults(), groups))
    if (group.size() > 1)
      parts[cast<AffineDimExpr>(result).getPosition()].assign(
          sizes.slice(group.front(), group.size()));
  for (const auto &each : parts)
    starts.push_back(starts.back() + std::max<int64_t>(std::ssize(each), 1));
}

SmallVector<int64_t> Split::getParts(ArrayRef<int64_t> dims) const {
  SmallVector<int64_t> split;
  for (int64_t dim : dims)
    llvm::append_range(split, llvm::seq(starts[dim], starts[dim + 1]));
  return split;
}

Split::Shape Split::getShape(unsigned operand) {
  Value tensor = op.getOperand(operand);
  auto type = cast<RankedTensorType>(tensor.getType());
  Shape shape;
  SmallVector<AffineExpr> results;
  for (auto [own, result] : llvm::enumerate(op.getMap(operand).getResults())) {
    auto dim = dyn_cast<AffineDimExpr>(result);
    int64_t first = std::ssize(results);
    if (dim && !parts[dim.getPosition()].empty())
      shape.sizes.append(parts[dim.getPosition()]);
    else if (type.isDynamicDim(own))
      shape.sizes.push_back(emitSize(b, tensor, own));
    else
      shape.sizes.push_back(b.getIndexAttr(type.getDimSize(own)));
    for (int64_t part :
         dim ? getParts(dim.getPosition()) : SmallVector<int64_t>{0})
      results.push_back(dim ? b.getAffineDimExpr(part) : result);
    shape.groups.push_back(
        llvm::to_vector<2>(llvm::seq<int64_t>(first, std::ssize(results))));
  }
  shape.map = AffineMap::get(starts.back(), 0, results, b.getContext());
  shape.type = type.clone(decomposeMixedValues(shape.sizes).first);
  return shape;
}

Value Split::expandInput(unsigned input) {
  Shape shape = getShape(input);
  Value tensor = op.getOperand(input);
  if (shape.groups.size() == shape.sizes.size())
    return tensor;
  SplatElementsAttr splat;
  if (matchPattern(tensor, m_Constant(&splat)) && shape.type.hasStaticShape())
    return arith::ConstantOp::create(b, splat.reshape(shape.type));
  return emitExpansion(b, tensor, shape.groups, shape.sizes);
}

/// The position along an old dimension, or its size, from those of its parts.
Value Split::emitDomainOp(RowsBuilder &builder, int64_t dim,
                          bool isIndex) const {
  ImplicitLocOpBuilder &body = builder.b;
  Value total = isIndex ? Value(IndexOp::create(body, starts[dim]))
                        : SizeOp::create(body, starts[dim]);
  for (int64_t part = starts[dim] + 1; part < starts[dim + 1]; ++part) {
    total = arith::MulIOp::create(body, total, SizeOp::create(body, part));
    if (isIndex)
      total = arith::AddIOp::create(body, total, IndexOp::create(body, part));
  }
  return total;
}

RowsOp Split::emit(Value replacement) {
  RowsBuilder builder(anchor, starts.back(), getParts(op.getAxes()),
                      getParts(op.getSide()));
  builder.outside.setLoc(op.getLoc());
  IRMapping copies;
  for (BlockArgument argument : op.getBody()->getArguments()) {
    unsigned input = argument.getArgNumber();
    copies.map(argument,
               builder.read(input == linked ? replacement : expandInput(input),
                            getShape(input).map));
  }
  for (Operation &inner : op.getBody()->without_terminator()) {
    if (isa<IndexOp, SizeOp>(inner)) {
      int64_t dim = inner.getAttrOfType<IntegerAttr>("dim").getInt();
      copies.map(inner.getResult(0),
                 emitDomainOp(builder, dim, isa<IndexOp>(inner)));
      continue;
    }
    TypeSwitch<Operation *>(builder.b.clone(inner, copies))
        .Case<LargestOp, SideSumOp>(
            [&](auto onSide) { onSide.setDim(starts[onSide.getDim()]); });
  }
  for (auto [output, value] : llvm::enumerate(op.getYielded())) {
    Shape shape = getShape(op.getInputs().size() + output);
    builder.write(
        tensor::EmptyOp::create(b, shape.sizes, shape.type.getElementType()),
        shape.map, copies.lookupOrDefault(value));
  }
  return builder.finish();
}

Value Split::restore(OpResult result) {
  unsigned operand = op.getInputs().size() + result.getResultNumber();
  return emitCollapse(b, result, getShape(operand).groups,
                      op.getOperand(operand).getType());
}

/// Only a reshape of whole rows would cost a tensor of their size. A program
/// that contracts can split only its row dimensions.
template <typename ReshapeOp>
static bool canSplit(RowsOp op, unsigned operand, ReshapeOp reshape) {
  if (!reshape || isUnitView(reshape) || !op.hasPureTensorSemantics() ||
      op.getSchedules() || getForm(op) == Form::General ||
      !op.getMap(operand).isProjectedPermutation())
    return false;
  if (!op.contracts())
    return op.spansRows(operand);
  for (auto [own, group] : llvm::enumerate(reshape.getReassociationIndices()))
    if (group.size() > 1 &&
        !op.getRowDims().test(op.getMap(operand).getDimPosition(own)))
      return false;
  return true;
}

/// Drops the expansions that only undo the collapse that gave `tensor`.
static void cancelExpansions(Value tensor) {
  for (Operation *user : llvm::to_vector(tensor.getUsers())) {
    Results folded;
    if (isa<tensor::ExpandShapeOp>(user) &&
        succeeded(OpBuilder(user).tryFold(user, folded)) && !folded.empty())
      replaceAndErase(user, folded);
  }
}

/// Lets `op` read what a `collapse_shape` among its inputs was given.
static void absorbCollapse(RowsOp op) {
  for (auto [input, tensor] : llvm::enumerate(op.getInputs())) {
    auto collapse = tensor.getDefiningOp<tensor::CollapseShapeOp>();
    if (!canSplit(op, input, collapse))
      continue;
    // What another op has written to the workspace is dense, and collapses for
    // free.
    Value source = collapse.getSrc();
    if (!isa<BlockArgument>(source) && !source.getDefiningOp<RowsOp>())
      continue;
    ImplicitLocOpBuilder b(op.getLoc(), op);
    SmallVector<OpFoldResult> sizes;
    for (auto [dim, size] : llvm::enumerate(collapse.getSrcType().getShape()))
      sizes.push_back(ShapedType::isStatic(size)
                          ? OpFoldResult(b.getIndexAttr(size))
                          : emitSize(b, source, dim));
    Split split(op, op, input, collapse.getReassociationIndices(), sizes);
    RowsOp finer = split.emit(source);
    Results results =
        llvm::map_to_vector(finer.getResults(), [&](OpResult result) {
          return split.restore(result);
        });
    replaceAndErase(op, results);
    llvm::for_each(results, cancelExpansions);
    return;
  }
}

/// Lets `op` write the shape that the only user of its result expands it to.
static void absorbExpansion(RowsOp op) {
  auto expand = op->hasOneUse() && op.getNumResults() == 1
                    ? dyn_cast<tensor::ExpandShapeOp>(*op->user_begin())
                    : nullptr;
  unsigned output = op.getInputs().size();
  if (!canSplit(op, output, expand) || expand->getBlock() != op->getBlock() ||
      llvm::none_of(expand->getUsers(), [](Operation *user) {
        return isa<RowsOp>(user) || user->hasTrait<OpTrait::ReturnLike>();
      }))
    return;
  Split split(op, expand, output, expand.getReassociationIndices(),
              expand.getMixedOutputShape());
  Value result = split.emit(nullptr).getResult(0);
  expand.replaceAllUsesWith(OpBuilder(expand).createOrFold<tensor::CastOp>(
      op.getLoc(), expand.getType(), result));
  // No earlier op is erased, since the caller has yet to visit those.
  expand.erase();
  op.erase();
}

namespace {
struct AbsorbReshapes : softmax::impl::AbsorbReshapesPassBase<AbsorbReshapes> {
  void runOnOperation() override {
    // A collapse moves on to the readers of a program, and an expansion back to
    // its producers.
    llvm::for_each(listPrograms(getOperation()), absorbCollapse);
    SmallVector<RowsOp> programs = listPrograms(getOperation());
    llvm::for_each(llvm::reverse(programs), absorbExpansion);
  }
};
} // namespace
