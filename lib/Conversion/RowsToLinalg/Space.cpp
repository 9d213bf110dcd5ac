#include "Space.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::softmax;

Space::Space(RowsOp op)
    : op(op), b(op.getLoc(), op), isBuffered(op.getNumResults() == 0) {
  for (auto [dim, size] : llvm::enumerate(op.getStaticDomain())) {
    auto [operand, own] = op.findOperandDim(dim);
    if (ShapedType::isStatic(size))
      sizes.push_back(b.getIndexAttr(size));
    else
      sizes.push_back(linalg::createOrFoldDimOp(b, b.getLoc(),
                                                op.getOperand(operand), own));
  }
}

void Space::finish() {
  for (Value buffer : buffers)
    memref::DeallocOp::create(b, buffer);
}

View Space::allocate(Type element, const DimSet &dims, const Window &window) {
  SmallVector<OpFoldResult> shape;
  SmallVector<AffineExpr> results;
  for (unsigned dim : dims.set_bits()) {
    shape.push_back(window.lookup_or(dim, Extent{{}, sizes[dim]}).size);
    results.push_back(b.getAffineDimExpr(dim));
  }
  auto map = AffineMap::get(sizes.size(), 0, results, b.getContext());
  if (!isBuffered)
    return {tensor::EmptyOp::create(b, shape, element), map, !window.empty()};
  if (!window.empty())
    return {tiles.emplace_back(memref::AllocOp::create(b, shape, element)), map,
            true};

  // Outside any loop, so that all its iterations share the buffer.
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(b.getBlock() == op->getBlock()
                          ? op
                          : op->getBlock()->findAncestorOpInBlock(
                                *b.getBlock()->getParentOp()));
  buffers.push_back(memref::AllocOp::create(b, shape, element));
  return {buffers.back(), map};
}

View Space::fill(TypedAttr content, const DimSet &dims, const Window &window) {
  View view = allocate(content.getType(), dims, window);
  Value scalar = arith::ConstantOp::create(b, content);
  auto filled = linalg::FillOp::create(b, scalar, view.data);
  view.data = isBuffered ? view.data : filled.getResult(0);
  return view;
}

Value Space::slice(const View &view, const Window &window) {
  if (view.isTile || llvm::none_of(window, [&](const auto &entry) {
        return view.map.isFunctionOfDim(entry.first);
      }))
    return view.data;
  OpFoldResult zero = b.getIndexAttr(0), one = b.getIndexAttr(1);
  SmallVector<OpFoldResult> offsets, shape;
  for (AffineExpr result : view.map.getResults()) {
    Extent extent{zero, one};
    if (auto dim = dyn_cast<AffineDimExpr>(result))
      extent = window.lookup_or(dim.getPosition(),
                                Extent{zero, sizes[dim.getPosition()]});
    offsets.push_back(extent.offset);
    shape.push_back(extent.size);
  }
  SmallVector<OpFoldResult> strides(shape.size(), one);
  if (isBuffered)
    return memref::SubViewOp::create(b, view.data, offsets, shape, strides);
  return tensor::ExtractSliceOp::create(b, view.data, offsets, shape, strides);
}

Views Space::loop(OpFoldResult end, int64_t step, const Views &carried,
                  function_ref<Views(Value, const Views &)> body) {
  auto getTensors = [&](const Views &views) {
    return isBuffered ? Values()
                      : Values(llvm::map_to_vector(
                            views, [](const View &view) { return view.data; }));
  };
  auto withTensors = [&](ValueRange tensors) {
    Views views = carried;
    for (auto [view, tensor] : llvm::zip(views, tensors))
      view.data = tensor;
    return views;
  };
  Value lower = arith::ConstantIndexOp::create(b, 0);
  Value upper = getValueOrCreateConstantIndexOp(b, b.getLoc(), end);
  Value stride = arith::ConstantIndexOp::create(b, step);
  auto loop =
      scf::ForOp::create(b, lower, upper, stride, getTensors(carried),
                         [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(loop.getBody());
  Views next =
      body(loop.getInductionVar(), withTensors(loop.getRegionIterArgs()));
  scf::YieldOp::create(b, getTensors(next));
  return withTensors(loop.getResults());
}

Views Space::visitTile(const Window &window, const Views &carried,
                       TileBody body) {
  Views next = body(window, carried);
  for (Value buffer : std::exchange(tiles, {}))
    memref::DeallocOp::create(b, buffer);
  return next;
}

/// The tile from `offset` on, cut off at the end of its axis.
Extent Space::cut(unsigned axis, Value offset, int64_t size) {
  std::optional<int64_t> width = getConstantIntValue(sizes[axis]);
  if (width && (*width <= size || *width % size == 0))
    return {offset, b.getIndexAttr(std::min(*width, size))};
  Value end = getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes[axis]);
  Value left = arith::SubIOp::create(b, end, offset);
  Value most = arith::ConstantIndexOp::create(b, size);
  return {offset, arith::MinSIOp::create(b, left, most).getResult()};
}

/// One loop numbers the tiles of all axes, since IREE loses the dynamic shape
/// of a tensor that nested loops carry.
Views Space::visitGrid(int64_t size, const Views &carried, TileBody body) {
  Value step = arith::ConstantIndexOp::create(b, size);
  Value total = arith::ConstantIndexOp::create(b, 1);
  Values counts;
  for (int64_t axis : op.getAxes()) {
    Value end = getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes[axis]);
    counts.push_back(b.createOrFold<arith::CeilDivUIOp>(end, step));
    total = b.createOrFold<arith::MulIOp>(counts.back(), total);
  }
  return loop(total, 1, carried, [&](Value number, const Views &state) {
    Window window;
    for (auto [axis, count] : llvm::reverse(llvm::zip(op.getAxes(), counts))) {
      Value own = arith::RemUIOp::create(b, number, count);
      window[axis] = cut(axis, arith::MulIOp::create(b, own, step), size);
      number = arith::DivUIOp::create(b, number, count);
    }
    return visitTile(window, state, body);
  });
}

Views Space::forEachTile(int64_t size, const Views &carried, TileBody body) {
  // Upstream allows no slice of a statically empty tensor.
  if (op.getStaticWidth() == 0 || op.getStaticRows() == 0)
    return carried;
  if (op.getAxes().size() != 1)
    return visitGrid(size, carried, body);
  unsigned axis = op.getAxes().front();
  auto visit = [&](Extent extent, const Views &state) {
    return visitTile(Window{{axis, extent}}, state, body);
  };
  std::optional<int64_t> width = getConstantIntValue(sizes[axis]);
  if (!width)
    return loop(sizes[axis], size, carried,
                [&](Value offset, const Views &state) {
                  return visit(cut(axis, offset, size), state);
                });

  // The ragged tile follows the loop, so that all shapes are static.
  int64_t ragged = *width % size;
  OpFoldResult full = b.getIndexAttr(*width - ragged);
  Views last = carried;
  if (*width >= size)
    last = loop(full, size, carried, [&](Value offset, const Views &state) {
      return visit({offset, b.getIndexAttr(size)}, state);
    });
  return ragged ? visit({full, b.getIndexAttr(ragged)}, last) : last;
}
