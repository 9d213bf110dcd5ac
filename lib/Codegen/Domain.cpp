#include "Domain.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::softmax;

/// The runtime refuses larger tensors, which keeps all bounds from overflowing.
constexpr int64_t kMaxElements = int64_t{1} << 56;

static Int readSize(ImplicitLocOpBuilder &b, RowsOp op, unsigned dim) {
  auto [operand, own] = op.findOperandDim(dim);
  return {b, memref::DimOp::create(b, op.getOperand(operand), own), 0,
          kMaxElements};
}

Domain::Domain(ImplicitLocOpBuilder &b, RowsOp op) {
  DimSet reduced = op.getReducedDims(), side = op.getSideDims();
  for (auto [dim, known] : llvm::enumerate(op.getStaticDomain())) {
    Int size = ShapedType::isStatic(known) ? known : readSize(b, op, dim);
    sizes.push_back(size);
    if (size.is(1) || side.test(dim))
      continue;
    (reduced.test(dim) ? reducedDims : rowDims).push_back(dim);
    Int &product = reduced.test(dim) ? width : rows;
    product = (product * size).assume(0, kMaxElements);
  }
}

void Domain::delinearize(Int flat, ArrayRef<unsigned> dims,
                         Position &position) const {
  for (unsigned dim : llvm::reverse(dims)) {
    if (dim == dims.front()) {
      position[dim] = flat;
      break;
    }
    // Threads past the end of an empty row compute a position too.
    Int size = max(sizes[dim], 1);
    Int outer = flat / size;
    position[dim] = flat - outer * size;
    flat = outer;
  }
}
