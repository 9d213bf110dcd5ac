#include "RowsBuilder.h"

#include "../Tidy.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/OwningOpRef.h"
#include "mlir/IR/TypeUtilities.h"
#include "softmax/Dialect/Contraction.h"
#include "softmax/Dialect/Forms.h"

using namespace mlir;
using namespace mlir::softmax;

RowsBuilder::RowsBuilder(Operation *anchor, unsigned rank,
                         ArrayRef<int64_t> axes, ArrayRef<int64_t> side)
    : b(anchor->getLoc(), anchor->getContext()),
      outside(anchor->getLoc(), anchor), f(b), rank(rank), axes(axes),
      side(side), body(std::make_unique<Block>()) {
  b.setInsertionPointToEnd(body.get());
}

Value RowsBuilder::addInput(Value tensor, AffineMap map) {
  auto *found = llvm::find_if(inputs, [&](const Operand &input) {
    return input.tensor == tensor && input.map == map;
  });
  if (found == inputs.end()) {
    found = &inputs.emplace_back(Operand{tensor, map});
    body->addArgument(getElementTypeOrSelf(tensor), b.getLoc());
  }
  return body->getArgument(found - inputs.begin());
}

Value RowsBuilder::read(Value tensor, AffineMap map) {
  Value element = addInput(tensor, map);
  SplatElementsAttr splat;
  if (matchPattern(tensor, m_Constant(&splat)) && !isContracted(map))
    return arith::ConstantOp::create(b, splat.getSplatValue<TypedAttr>());
  return element;
}

Value RowsBuilder::round(Value value, Type element) {
  auto widened = value.getDefiningOp<arith::ExtFOp>();
  if (widened && widened.getIn().getType() == element)
    return widened.getIn();
  if (value.getType() == element)
    return value;
  value = f.convert(value, element);
  if (auto rounded = value.getDefiningOp<arith::TruncFOp>())
    rounded->setDiscardableAttr(kStorage, b.getUnitAttr());
  return value;
}

void RowsBuilder::write(Value init, AffineMap map, Value value) {
  outputs.push_back({init, map});
  yielded.push_back(round(value, getElementTypeOrSelf(init)));
}

Value softmax::stripRounding(Value value) {
  auto rounded = value.getDefiningOp<arith::TruncFOp>();
  return rounded && rounded->hasAttr(kStorage) ? rounded.getIn() : value;
}

bool RowsBuilder::isContracted(AffineMap map) const {
  return contracts() &&
         (map.isFunctionOfDim(side[0]) ||
          (map.isFunctionOfDim(side[1]) && map.isFunctionOfDim(axes[0])));
}

bool RowsBuilder::spans(unsigned dim) const {
  return llvm::any_of(
      llvm::concat<const Operand>(inputs, outputs),
      [&](const Operand &operand) { return operand.map.isFunctionOfDim(dim); });
}

RowsOp RowsBuilder::createOp(OpBuilder &builder) const {
  auto getTensor = [](const Operand &operand) { return operand.tensor; };
  SmallVector<AffineMap> maps;
  for (const Operand &operand : llvm::concat<const Operand>(inputs, outputs))
    maps.push_back(operand.map);
  return RowsOp::create(
      builder, outside.getLoc(), llvm::map_to_vector(inputs, getTensor),
      llvm::map_to_vector(outputs, getTensor), axes, maps, side);
}

bool RowsBuilder::hasLegalOperands() const {
  OpBuilder detached(b.getContext());
  OwningOpRef<RowsOp> probe = createOp(detached);
  return softmax::hasLegalOperands(*probe) &&
         !findOperandBreach(*probe, contracts() ? Form::Attention : Form::Rows);
}

void RowsBuilder::dropUnusedInputs() {
  for (unsigned number : llvm::reverse(llvm::seq<unsigned>(inputs.size()))) {
    if (!body->getArgument(number).use_empty() ||
        isContracted(inputs[number].map))
      continue;
    Operand input = inputs[number];
    inputs.erase(inputs.begin() + number);
    // It may be all that gives a dimension its size.
    if (hasLegalOperands())
      body->eraseArgument(number);
    else
      inputs.insert(inputs.begin() + number, input);
  }
}

RowsOp RowsBuilder::finish() {
  YieldOp::create(b, yielded);
  eraseDeadOps(*body);
  dropUnusedInputs();
  RowsOp rows = createOp(outside);
  rows.getRegion().getBlocks().clear();
  rows.getRegion().push_back(body.release());
  tidyBody(rows);
  return rows;
}

/// (R10)
static bool hasLegalOutputs(RowsOp op) {
  Variation variation(op);
  return llvm::all_of(llvm::enumerate(op.getYielded()), [&](const auto &each) {
    return !variation.getDims(each.value())
                .test(op.getSpan(op.getInputs().size() + each.index()));
  });
}

RowsOp RowsBuilder::finishIfLegal() {
  if (!hasLegalOperands())
    return nullptr;
  RowsOp rows = finish();
  if (getForm(rows) != Form::General && hasLegalOutputs(rows))
    return rows;
  rows.erase();
  return nullptr;
}

Value softmax::findShapeSource(Value tensor) {
  while (auto op = tensor.getDefiningOp<DestinationStyleOpInterface>())
    tensor = op.getTiedOpOperand(cast<OpResult>(tensor))->get();
  return tensor;
}

Value softmax::emitSize(ImplicitLocOpBuilder &b, Value tensor, unsigned dim) {
  tensor = findShapeSource(tensor);
  if (auto empty = tensor.getDefiningOp<tensor::EmptyOp>())
    return getValueOrCreateConstantIndexOp(b, b.getLoc(),
                                           empty.getMixedSizes()[dim]);
  return b.createOrFold<tensor::DimOp>(tensor, dim);
}

Value softmax::emitInit(ImplicitLocOpBuilder &b, Type type, Value model) {
  SmallVector<Value> sizes;
  for (auto [dim, size] : llvm::enumerate(cast<ShapedType>(type).getShape()))
    if (ShapedType::isDynamic(size))
      sizes.push_back(emitSize(b, model, dim));
  return tensor::EmptyOp::create(b, type, sizes);
}

void softmax::replaceAndErase(Operation *op, ArrayRef<Value> results) {
  for (auto [old, result] : llvm::zip(op->getResults(), results)) {
    if (!result)
      continue;
    old.replaceUsesWithIf(findShapeSource(result), [](OpOperand &use) {
      return isa<tensor::DimOp>(use.getOwner());
    });
    old.replaceAllUsesWith(result);
  }
  SetVector<Operation *> dead;
  dead.insert(op);
  while (!dead.empty()) {
    Operation *next = dead.pop_back_val();
    SetVector<Operation *> sources;
    for (Value operand : next->getOperands())
      if (Operation *source = operand.getDefiningOp())
        sources.insert(source);
    next->erase();
    for (Operation *source : sources)
      if (isOpTriviallyDead(source))
        dead.insert(source);
  }
}
