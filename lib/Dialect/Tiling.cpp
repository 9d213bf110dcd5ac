// Tiles an op into the same op on fewer rows. A tile must hold its rows whole.

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Interfaces/TilingInterface.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"
#include "softmax/Dialect/ExternalModels.h"
#include "softmax/Dialect/Indexing.h"
#include "softmax/Dialect/Schedule.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

using Sizes = ArrayRef<OpFoldResult>;

/// A tile of the domain, or of a tensor.
struct Box {
  Box() = default;
  Box(Sizes offsets, Sizes sizes) : offsets(offsets), sizes(sizes) {}

  SmallVector<OpFoldResult> offsets, sizes;
};

class Tiler : Indexing {
public:
  explicit Tiler(Operation *op) : Indexing(op) {}

  SmallVector<utils::IteratorType> getIterators() const;
  SmallVector<Range> getDomain(OpBuilder &b) const;
  FailureOr<TilingResult> tile(OpBuilder &b, const Box &box) const;
  Box getResultBox(unsigned result, const Box &box) const {
    return project(resultMaps[result], box);
  }

  /// For fusion: the tile of the domain that gives a tile of a result, or that
  /// reads tiles of operands.
  FailureOr<Box> fromResult(OpBuilder &b, unsigned result,
                            const Box &part) const;
  FailureOr<Box> fromOperands(OpBuilder &b, ArrayRef<unsigned> operands,
                              ArrayRef<SmallVector<OpFoldResult>> offsets,
                              ArrayRef<SmallVector<OpFoldResult>> sizes) const;
  FailureOr<TilingResult> tileResult(OpBuilder &b, unsigned result,
                                     const Box &part) const;

private:
  bool needsWhole(unsigned dim) const {
    return couplesRows || reduced.test(dim) || side.test(dim) ||
           positional.test(dim);
  }
  bool isWhole(unsigned dim, OpFoldResult size) const;
  StringRef explain(unsigned dim) const;
  FailureOr<Box> refuseFusion(unsigned dim) const;
  Box getWholeBox(OpBuilder &b) const;
  Box project(AffineMap map, const Box &box) const;
  void placeBody(OpBuilder &b, RowsOp tiled, const Box &box) const;
};

} // namespace

SmallVector<utils::IteratorType> Tiler::getIterators() const {
  return llvm::map_to_vector(llvm::seq(getRank()), [&](unsigned dim) {
    return needsWhole(dim) ? utils::IteratorType::reduction
                           : utils::IteratorType::parallel;
  });
}

SmallVector<Range> Tiler::getDomain(OpBuilder &b) const {
  return llvm::map_to_vector(llvm::seq(getRank()), [&](unsigned dim) {
    return Range{b.getIndexAttr(0), emitSize(b, dim), b.getIndexAttr(1)};
  });
}

Box Tiler::getWholeBox(OpBuilder &b) const {
  Box box;
  for (const Range &range : getDomain(b)) {
    box.offsets.push_back(range.offset);
    box.sizes.push_back(range.size);
  }
  return box;
}

/// Inside the loops that tiling has made, a destination is their argument.
static Value getOutsideLoops(Value value) {
  while (auto argument = dyn_cast<BlockArgument>(value)) {
    auto loop = dyn_cast_if_present<LoopLikeOpInterface>(
        argument.getOwner()->getParentOp());
    OpOperand *init = loop ? loop.getTiedLoopInit(argument) : nullptr;
    if (!init)
      break;
    value = init->get();
  }
  return value;
}

/// Whether `size` is known to be that of `dim`.
bool Tiler::isWhole(unsigned dim, OpFoldResult size) const {
  if (getConstantIntValue(size) == sizes[dim])
    return true;
  auto value = dyn_cast<Value>(size);
  auto measure = value ? value.getDefiningOp<ShapedDimOpInterface>() : nullptr;
  if (!measure)
    return false;
  for (auto [operand, map] : llvm::zip(op->getOperands(), operandMaps))
    if (auto own =
            map.getResultPosition(getAffineDimExpr(dim, op->getContext()));
        own && isConstantIntValue(measure.getDimension(), *own) &&
        getOutsideLoops(measure.getShapedValue()) == getOutsideLoops(operand))
      return true;
  return false;
}

StringRef Tiler::explain(unsigned dim) const {
  if (reduced.test(dim))
    return "it is reduced, and a tile would be normalized alone; "
           "--softmax-to-linalg=tile=N tiles it online";
  if (side.test(dim))
    return side.count() > 1
               ? "it is a side dimension, which every row needs whole"
               : "it is the side dimension, whose places are found together";
  if (positional.test(dim))
    return "a tile would lose its place under the mask or among the heads; "
           "--softmax-decompose gives a row program that keeps it";
  return "the loss is reduced over all rows; --softmax-decompose gives that "
         "reduction an op of its own";
}

/// The op stays outside the loop, which is right, so this is no error.
FailureOr<Box> Tiler::refuseFusion(unsigned dim) const {
  emitRemark(op->getLoc()) << "did not fuse this op into a loop that may tile "
                              "its dimension "
                           << dim << ": " << explain(dim);
  return failure();
}

Box Tiler::project(AffineMap map, const Box &box) const {
  Builder b(op->getContext());
  Box part;
  for (AffineExpr result : map.getResults()) {
    auto dim = dyn_cast<AffineDimExpr>(result);
    part.offsets.push_back(dim ? box.offsets[dim.getPosition()]
                               : b.getIndexAttr(0));
    part.sizes.push_back(dim ? box.sizes[dim.getPosition()]
                             : b.getIndexAttr(1));
  }
  return part;
}

static Operation *emitSlice(OpBuilder &b, Location loc, Value shaped,
                            const Box &part) {
  SmallVector<OpFoldResult> strides(part.sizes.size(), b.getIndexAttr(1));
  if (isa<MemRefType>(shaped.getType()))
    return memref::SubViewOp::create(b, loc, shaped, part.offsets, part.sizes,
                                     strides);
  return tensor::ExtractSliceOp::create(b, loc, shaped, part.offsets,
                                        part.sizes, strides);
}

/// Positions and sizes in a tile's body remain those of the whole domain. Of
/// its schedules, a tile keeps those that are still legal.
void Tiler::placeBody(OpBuilder &b, RowsOp tiled, const Box &box) const {
  OpBuilder::InsertionGuard guard(b);
  auto emitOutside = [&](auto getNumber) {
    b.setInsertionPoint(tiled);
    return getValueOrCreateConstantIndexOp(b, tiled.getLoc(), getNumber());
  };
  for (Operation &inner : llvm::make_early_inc_range(*tiled.getBody())) {
    if (auto size = dyn_cast<SizeOp>(inner);
        size && !needsWhole(size.getDim())) {
      size.replaceAllUsesWith(
          emitOutside([&] { return emitSize(b, size.getDim()); }));
    } else if (auto index = dyn_cast<IndexOp>(inner);
               index && !needsWhole(index.getDim()) &&
               !isZeroInteger(box.offsets[index.getDim()])) {
      Value offset = emitOutside([&] { return box.offsets[index.getDim()]; });
      b.setInsertionPointAfter(index);
      auto moved = arith::AddIOp::create(b, index.getLoc(), index, offset);
      index.getResult().replaceAllUsesExcept(moved, moved);
    }
  }

  // No limit of #softmax.tiles depends on the rows.
  if (!tiled.getSchedulesAttr() || tiled.contracts())
    return;
  RowProfile profile(tiled);
  auto legal =
      llvm::filter_to_vector(tiled.getSchedulesAttr(), [&](Attribute attr) {
        return !Schedule::from(cast<ScheduleAttr>(attr)).findFault(profile);
      });
  tiled.setSchedulesAttr(legal.empty() ? nullptr : b.getArrayAttr(legal));
}

FailureOr<TilingResult> Tiler::tile(OpBuilder &b, const Box &box) const {
  for (unsigned dim = 0; dim < getRank(); ++dim)
    if (needsWhole(dim) && !isWhole(dim, box.sizes[dim]))
      return op->emitOpError() << "cannot be tiled along dimension " << dim
                               << ": " << explain(dim);

  TilingResult result;
  SmallVector<Value> operands;
  for (auto [operand, map] : llvm::zip(op->getOperands(), operandMaps)) {
    Operation *slice = emitSlice(b, op->getLoc(), operand, project(map, box));
    result.generatedSlices.push_back(slice);
    operands.push_back(slice->getResult(0));
  }
  SmallVector<Type> types;
  for (auto [type, map] : llvm::zip(op->getResultTypes(), resultMaps))
    types.push_back(cast<RankedTensorType>(type).clone(
        decomposeMixedValues(project(map, box).sizes).first));

  Operation *tiled = op->clone();
  tiled->setOperands(operands);
  for (auto [value, type] : llvm::zip(tiled->getResults(), types))
    value.setType(type);
  b.insert(tiled);
  if (auto rows = dyn_cast<RowsOp>(tiled))
    placeBody(b, rows, box);
  result.tiledOps = {tiled};
  result.tiledValues = tiled->getResults();
  return result;
}

/// A consumer measures a dynamic row in its own way, so a tile that starts at
/// 0 and has a dynamic size is taken to need the whole row.
FailureOr<Box> Tiler::fromResult(OpBuilder &b, unsigned result,
                                 const Box &part) const {
  Box box = getWholeBox(b);
  for (auto [expr, offset, size] :
       llvm::zip(resultMaps[result].getResults(), part.offsets, part.sizes)) {
    auto own = dyn_cast<AffineDimExpr>(expr);
    if (!own)
      continue;
    unsigned dim = own.getPosition();
    if (!needsWhole(dim)) {
      box.offsets[dim] = offset;
      box.sizes[dim] = size;
    } else if (!isWhole(dim, size) && !(isZeroInteger(offset) &&
                                        (!getConstantIntValue(size) ||
                                         ShapedType::isDynamic(sizes[dim])))) {
      return refuseFusion(dim);
    }
  }
  return box;
}

FailureOr<TilingResult> Tiler::tileResult(OpBuilder &b, unsigned result,
                                          const Box &part) const {
  FailureOr<Box> box = fromResult(b, result, part);
  if (failed(box))
    return failure();
  FailureOr<TilingResult> tiled = tile(b, *box);
  if (failed(tiled))
    return failure();
  Value value = tiled->tiledValues[result];
  if (getResultBox(result, *box).sizes != part.sizes) {
    SmallVector<OpFoldResult> origin(part.sizes.size(), b.getIndexAttr(0));
    value =
        emitSlice(b, op->getLoc(), value, {origin, part.sizes})->getResult(0);
  }
  tiled->tiledValues = {value};
  return tiled;
}

FailureOr<Box>
Tiler::fromOperands(OpBuilder &b, ArrayRef<unsigned> operands,
                    ArrayRef<SmallVector<OpFoldResult>> allOffsets,
                    ArrayRef<SmallVector<OpFoldResult>> allSizes) const {
  Box box = getWholeBox(b);
  DimSet given(getRank());
  for (auto [operand, ownOffsets, ownSizes] :
       llvm::zip(operands, allOffsets, allSizes)) {
    for (auto [number, expr, offset, size] : llvm::enumerate(
             operandMaps[operand].getResults(), ownOffsets, ownSizes)) {
      auto own = dyn_cast<AffineDimExpr>(expr);
      if (!own)
        continue;
      unsigned dim = own.getPosition();
      if (needsWhole(dim)) {
        ValueBoundsConstraintSet::Variable whole(op->getOperand(operand),
                                                 number);
        if (!isWhole(dim, size) &&
            !ValueBoundsConstraintSet::areEqual(size, whole).value_or(false))
          return refuseFusion(dim);
        continue;
      }
      if (given.test(dim) &&
          !(isEqualConstantIntOrValue(box.offsets[dim], offset) &&
            isEqualConstantIntOrValue(box.sizes[dim], size)))
        return failure();
      given.set(dim);
      box.offsets[dim] = offset;
      box.sizes[dim] = size;
    }
  }
  return box;
}

static LogicalResult unpack(FailureOr<Box> box,
                            SmallVectorImpl<OpFoldResult> &offsets,
                            SmallVectorImpl<OpFoldResult> &sizes) {
  if (failed(box))
    return failure();
  offsets = box->offsets;
  sizes = box->sizes;
  return success();
}

namespace {
template <typename Op>
struct TilingModel : TilingInterface::ExternalModel<TilingModel<Op>, Op> {
  using SizesList = ArrayRef<SmallVector<OpFoldResult>>;
  using SizesOut = SmallVectorImpl<OpFoldResult>;

  SmallVector<utils::IteratorType> getLoopIteratorTypes(Operation *op) const {
    return Tiler(op).getIterators();
  }
  SmallVector<Range> getIterationDomain(Operation *op, OpBuilder &b) const {
    return Tiler(op).getDomain(b);
  }
  FailureOr<TilingResult> getTiledImplementation(Operation *op, OpBuilder &b,
                                                 Sizes offsets,
                                                 Sizes sizes) const {
    return Tiler(op).tile(b, {offsets, sizes});
  }
  LogicalResult
  getResultTilePosition(Operation *op, OpBuilder &, unsigned result,
                        Sizes offsets, Sizes sizes,
                        SmallVector<OpFoldResult> &resultOffsets,
                        SmallVector<OpFoldResult> &resultSizes) const {
    return unpack(Tiler(op).getResultBox(result, {offsets, sizes}),
                  resultOffsets, resultSizes);
  }

  FailureOr<TilingResult> generateResultTileValue(Operation *op, OpBuilder &b,
                                                  unsigned result,
                                                  Sizes offsets,
                                                  Sizes sizes) const {
    return Tiler(op).tileResult(b, result, {offsets, sizes});
  }
  LogicalResult getIterationDomainTileFromResultTile(
      Operation *op, OpBuilder &b, unsigned result, Sizes offsets, Sizes sizes,
      SizesOut &domainOffsets, SizesOut &domainSizes) const {
    return unpack(Tiler(op).fromResult(b, result, {offsets, sizes}),
                  domainOffsets, domainSizes);
  }

  FailureOr<TilingResult> getTiledImplementationFromOperandTiles(
      Operation *op, OpBuilder &b, ArrayRef<unsigned> operands,
      SizesList offsets, SizesList sizes) const {
    Tiler tiler(op);
    FailureOr<Box> box = tiler.fromOperands(b, operands, offsets, sizes);
    if (failed(box))
      return failure();
    return tiler.tile(b, *box);
  }
  LogicalResult getIterationDomainTileFromOperandTiles(
      Operation *op, OpBuilder &b, ArrayRef<unsigned> operands,
      SizesList offsets, SizesList sizes, SizesOut &domainOffsets,
      SizesOut &domainSizes) const {
    return unpack(Tiler(op).fromOperands(b, operands, offsets, sizes),
                  domainOffsets, domainSizes);
  }
};
} // namespace

void softmax::registerTilingModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, SoftmaxDialect *) {
    context->loadDialect<memref::MemRefDialect>();
    RowsOp::attachInterface<TilingModel<RowsOp>>(*context);
    attachToNamedOps<TilingModel>(*context);
  });
}
