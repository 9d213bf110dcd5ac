#include "Generic.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::softmax;

Generic::Generic(Space &space, DimSet loops, Window window)
    : b(space.b.getLoc(), space.b.getContext()), f(b), space(space),
      loops(std::move(loops)), window(std::move(window)),
      body(std::make_unique<Block>()) {
  b.setInsertionPointToEnd(body.get());
}

Value Generic::read(const View &view) {
  for (auto [number, input] : llvm::enumerate(inputs))
    if (input.data == view.data && input.map == view.map)
      return body->getArgument(number);
  inputs.push_back(view);
  return body->insertArgument(inputs.size() - 1,
                              getElementTypeOrSelf(view.data), b.getLoc());
}

Values Generic::read(const Views &views) {
  return llvm::map_to_vector(views,
                             [&](const View &view) { return read(view); });
}

Value Generic::readAside(const View &view, int64_t place) {
  Values indices;
  for (AffineExpr result : view.map.getResults()) {
    auto dim = dyn_cast<AffineDimExpr>(result);
    if (dim && space.op.getRowDims().test(dim.getPosition()))
      indices.push_back(index(dim.getPosition()));
    else
      indices.push_back(arith::ConstantIndexOp::create(b, dim ? place : 0));
  }
  if (space.isBuffered)
    return memref::LoadOp::create(b, view.data, indices);
  return tensor::ExtractOp::create(b, view.data, indices);
}

Value Generic::update(const View &view) {
  outputs.push_back(view);
  return body->addArgument(getElementTypeOrSelf(view.data), b.getLoc());
}

Values Generic::update(const Views &views) {
  return llvm::map_to_vector(views,
                             [&](const View &view) { return update(view); });
}

Value Generic::index(unsigned dim) {
  auto loop =
      llvm::count_if(loops.set_bits(), [&](unsigned own) { return own < dim; });
  Value position = linalg::IndexOp::create(b, loop);
  if (!window.contains(dim))
    return position;
  return arith::AddIOp::create(
      b, position,
      getValueOrCreateConstantIndexOp(b, b.getLoc(), window[dim].offset));
}

Value Generic::size(unsigned dim) {
  return getValueOrCreateConstantIndexOp(b, b.getLoc(), space.sizes[dim]);
}

Value Generic::column() {
  Value position;
  for (int64_t axis : space.op.getAxes()) {
    Value own = index(axis);
    position = position
                   ? arith::AddIOp::create(
                         b, arith::MulIOp::create(b, position, size(axis)), own)
                   : own;
  }
  return position ? position : arith::ConstantIndexOp::create(b, 0);
}

Value Generic::width() {
  Value count;
  for (int64_t axis : space.op.getAxes())
    count = count ? arith::MulIOp::create(b, count, size(axis)) : size(axis);
  return count ? count : arith::ConstantIndexOp::create(b, 1);
}

static bool spans(const Views &views, unsigned dim) {
  return llvm::any_of(
      views, [&](const View &view) { return view.map.isFunctionOfDim(dim); });
}

/// Leaves the inputs that are read, and those that give a loop its size.
void Generic::pruneInputs() {
  for (unsigned number : llvm::reverse(llvm::seq<unsigned>(inputs.size()))) {
    if (body->getArgument(number).use_empty()) {
      body->eraseArgument(number);
      inputs.erase(inputs.begin() + number);
    }
  }
  for (unsigned dim : loops.set_bits()) {
    if (spans(inputs, dim) || spans(outputs, dim))
      continue;
    unsigned operand = space.op.findOperandDim(dim).first;
    bool fits = (space.op.getSpan(operand) & ~loops).none();
    read(fits ? space.getOperand(operand)
              : space.allocate(b.getI8Type(), DimSet(loops.size()).set(dim)));
  }
}

Views Generic::finish(ValueRange yielded) {
  if (outputs.empty())
    return {};
  linalg::YieldOp::create(b, yielded);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*body)))
    if (isOpTriviallyDead(&op))
      op.erase();
  pruneInputs();

  Values operands;
  SmallVector<AffineMap> maps;
  for (const View &view : llvm::concat<const View>(inputs, outputs)) {
    operands.push_back(space.slice(view, window));
    maps.push_back(compressDims(view.map, ~loops));
  }
  SmallVector<utils::IteratorType> iterators;
  for (unsigned dim : loops.set_bits())
    iterators.push_back(spans(outputs, dim) ? utils::IteratorType::parallel
                                            : utils::IteratorType::reduction);
  ValueRange inits = ValueRange(operands).drop_front(inputs.size());
  auto generic = linalg::GenericOp::create(
      space.b, space.isBuffered ? TypeRange() : TypeRange(inits),
      ValueRange(operands).take_front(inputs.size()), inits, maps, iterators);
  generic.getRegion().push_back(body.release());
  for (auto [output, result] : llvm::zip(outputs, generic.getResults()))
    output.data = result;
  return outputs;
}
