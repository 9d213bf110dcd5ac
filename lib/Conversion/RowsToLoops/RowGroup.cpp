#include "RowGroup.h"

using namespace mlir;
using namespace mlir::softmax;

/// The domain whose rows are the groups.
static Domain getGroups(const Nest &nest, bool across) {
  Domain groups = nest.domain;
  if (across) {
    Int &size = groups.sizes[groups.rowDims.back()];
    size = size.ceilDiv(kLanes);
  }
  return groups;
}

Int RowGroup::count(const Nest &nest, bool across) {
  Domain groups = getGroups(nest, across);
  Int product = 1;
  for (unsigned dim : groups.rowDims)
    product = product * groups.sizes[dim];
  return product.assume(0, nest.domain.rows.getHigh());
}

RowGroup::RowGroup(const Nest &nest, bool across, const Int &number)
    : nest(nest), across(across),
      rowValues(nest.b, nest.op, nest.variation, across ? kLanes : 1,
                [this](Value value, int64_t side) {
                  return emitLeaf(value, nullptr, side);
                }),
      b(nest.b), cpu(b), origin(nest.domain.sizes.size()) {
  getGroups(nest, across).delinearize(number, nest.domain.rowDims, origin);
  if (!across)
    return;
  unsigned dim = nest.domain.rowDims.back();
  origin[dim] = origin[dim] * kLanes;
  const Int &size = nest.domain.sizes[dim];
  bool full = size.isKnown() && size.getLow() % kLanes == 0;
  rows = full ? kLanes : min(size - origin[dim], kLanes).assume(1, kLanes);
}

Int RowGroup::getRowStride(unsigned operand) const {
  return across ? nest.operands[operand].strides[nest.domain.rowDims.back()]
                : 0;
}

Patch RowGroup::getPatch(unsigned number, const Int &column,
                         const Int &columns) const {
  const Operand &operand = nest.operands[number];
  Position position = origin;
  nest.domain.delinearize(column, nest.domain.reducedDims, position);
  Int address = operand.address;
  for (auto [coordinate, stride] : llvm::zip(position, operand.strides))
    address = address + coordinate * stride;
  return {operand.element,      address, columns,
          operand.columnStride, rows,    getRowStride(number)};
}

Value RowGroup::getCoordinate(unsigned dim, Value column, int64_t side) const {
  const Domain &domain = nest.domain;
  if (llvm::is_contained(RowsOp(nest.op).getSide(), dim))
    return Int(side).emit(b);
  if (llvm::is_contained(domain.reducedDims, dim)) {
    for (unsigned inner : domain.reducedDims)
      if (inner > dim)
        column = cpu.apply<arith::DivUIOp>(column, domain.sizes[inner].emit(b));
    return dim == domain.reducedDims.front()
               ? column
               : cpu.apply<arith::RemUIOp>(column, domain.sizes[dim].emit(b));
  }
  if (!across || dim != domain.rowDims.back())
    return origin[dim].emit(b);
  Value lane = cpu.apply<arith::MinSIOp>(cpu.getLaneNumbers(b.getI64Type()),
                                         (rows - 1).emit(b));
  return cpu.apply<arith::AddIOp>(lane, origin[dim].emit(b));
}

Value RowGroup::getAddress(unsigned number, Value column, int64_t side) const {
  const Operand &operand = nest.operands[number];
  Value address = operand.address.emit(b);
  for (auto [dim, stride] : llvm::enumerate(operand.strides)) {
    if (stride.is(0))
      continue;
    Value coordinate = getCoordinate(dim, column, side);
    address = cpu.apply<arith::AddIOp>(
        address, cpu.apply<arith::MulIOp>(coordinate, stride.emit(b)));
  }
  return address;
}

Value RowGroup::emitLeaf(Value value, Value column, int64_t side) const {
  if (auto argument = dyn_cast<BlockArgument>(value))
    return cpu.load(value.getType(),
                    getAddress(argument.getArgNumber(), column, side));
  if (auto index = value.getDefiningOp<IndexOp>()) {
    Value coordinate = getCoordinate(index.getDim(), column, side);
    return arith::IndexCastOp::create(
        b, withLanes(b.getIndexType(), countLanes(coordinate.getType())),
        coordinate);
  }
  if (auto size = value.getDefiningOp<SizeOp>())
    return nest.domain.sizes[size.getDim()].emit(b, b.getIndexType());
  return nullptr;
}

Value RowGroup::gather(const Sweep::Sum &sum) {
  FloatBuilder f(b);
  int64_t lanes = rowValues.getLanes();
  Value outside = f.constant(withLanes(sum.type, lanes), NAN);
  auto read = [&]() -> Values {
    Value column = arith::IndexCastOp::create(
        b, withLanes(b.getI64Type(), lanes), rowValues.get(sum.position));
    Value inside =
        arith::CmpIOp::create(b, arith::CmpIPredicate::ult, column,
                              f.broadcast(nest.domain.width.emit(b), lanes));
    column = f.select(inside, column, f.broadcast(Int(0).emit(b), lanes));
    Evaluator element(
        b, nest.op, nest.variation, lanes,
        [&](Value leaf, int64_t side) { return emitLeaf(leaf, column, side); },
        &rowValues);
    return {f.select(inside, element.get(sum.weight), outside)};
  };
  return emitIfElse(b, 0 < nest.domain.width, read, outside).front();
}

void RowGroup::storeRowResults() {
  RowsOp op = nest.op;
  for (auto [output, value] : llvm::enumerate(op.getYielded())) {
    unsigned operand = op.getInputs().size() + output;
    if (!op.spansRows(operand))
      for (int64_t side = 0; side < op.getSideSize(operand); ++side)
        cpu.store(rowValues.get(value, side),
                  getAddress(operand, nullptr, side));
  }
}
