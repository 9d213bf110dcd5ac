#include "Nest.h"

#include "softmax/Dialect/Forms.h"
#include "softmax/Dialect/Schedule.h"

using namespace mlir;
using namespace mlir::softmax;

/// Fewer rows leave too many lanes idle.
constexpr int64_t kMinRowsAcross = 4;
/// Up to this width, transposing rows costs less than folding lanes for each.
constexpr int64_t kShortWidth = 64;

static Operand describe(ImplicitLocOpBuilder &b, RowsOp op, unsigned number,
                        const Domain &domain) {
  Operand operand(b, op.getOperand(number));
  SmallVector<Int> own = std::exchange(operand.strides, {});
  for (unsigned dim = 0; dim < op.getDomainRank(); ++dim) {
    std::optional<unsigned> found = op.getOperandDim(number, dim);
    operand.strides.push_back(found ? own[*found] : 0);
  }

  operand.run = domain.width;
  operand.columnStride = operand.bytes;
  if (domain.reducedDims.empty())
    return operand;
  unsigned last = domain.reducedDims.back();
  operand.columnStride = operand.strides[last];
  Bool even = true;
  Int stride = operand.columnStride;
  for (auto [inner, outer] :
       llvm::zip(llvm::reverse(domain.reducedDims),
                 llvm::drop_begin(llvm::reverse(domain.reducedDims)))) {
    stride = stride * domain.sizes[inner];
    Bool irrelevant = domain.sizes[outer].equals(1);
    even = even & (irrelevant | operand.strides[outer].equals(stride));
  }
  operand.run = Int::select(even, domain.width, domain.sizes[last]);
  return operand;
}

Nest::Nest(ImplicitLocOpBuilder &b, RowsOp op)
    : b(b), op(op), variation(op), sweeps(planSweeps(op, variation)),
      domain(b, op) {
  for (unsigned number = 0; number < op.getNumOperands(); ++number)
    operands.push_back(describe(b, op, number, domain));
  if (getForm(op) != Form::Rows)
    return;
  RowProfile profile(op);
  if (profile.laneDim && llvm::is_contained(domain.rowDims, *profile.laneDim)) {
    llvm::erase(domain.rowDims, *profile.laneDim);
    domain.rowDims.push_back(*profile.laneDim);
  }
  joinRows();
}

/// Lengthens the last row dimension by each other one that continues it in all
/// operands, so that a short one leaves no lanes idle.
void Nest::joinRows() {
  DimSet named(op.getDomainRank());
  for (auto index : op.getOps<IndexOp>())
    named.set(index.getDim());
  for (auto size : op.getOps<SizeOp>())
    named.set(size.getDim());
  if (domain.rowDims.empty() || named.test(domain.rowDims.back()))
    return;
  unsigned last = domain.rowDims.back();
  Int &size = domain.sizes[last];
  for (unsigned dim : llvm::drop_begin(llvm::reverse(domain.rowDims))) {
    if (named.test(dim) || size.getLow() >= kLanes)
      continue;
    Bool single = size.equals(1), joins = true;
    for (Operand &operand : operands) {
      Int &stride = operand.strides[last];
      joins = joins & operand.strides[dim].equals(stride * size);
      stride = Int::select(single, operand.strides[dim], stride);
    }
    joins = joins | single;
    size = Int::select(joins, size * domain.sizes[dim], size)
               .assume(0, domain.rows.getHigh());
    domain.sizes[dim] = Int::select(joins, 1, domain.sizes[dim]);
  }
}

/// Whether an element lies closer to that of the next row than to the next in
/// its own. A static shape counts on being dense, and so compiles one way only.
Bool Nest::interleavesRows() const {
  RowsOp rows = op;
  if (domain.rows.isKnown() && domain.width.isKnown())
    return RowProfile(rows).contiguous == Lanes::Row;
  for (auto [number, operand] : llvm::enumerate(operands)) {
    if (!rows.spansRows(number))
      continue;
    auto abs = [](const Int &stride) { return max(stride, 0 - stride); };
    Int toNextRow = abs(operand.strides[domain.rowDims.back()]);
    return toNextRow < abs(operand.columnStride);
  }
  return false;
}

Bool Nest::prefersLanesAcross() const {
  // A ranking is a list of scalars.
  if (domain.rowDims.empty() || !RowsOp(op).getSide().empty())
    return false;
  Bool suits = interleavesRows();
  suits = suits | (domain.width <= kShortWidth);
  return suits & (kMinRowsAcross <= domain.sizes[domain.rowDims.back()]);
}

Values Nest::findSources(ArrayRef<Value> values) const {
  SetVector<Value> sources;
  auto add = [&](Value value) {
    if (value && variation.variesInRow(value))
      sources.insert(value);
  };
  llvm::for_each(values, add);
  for (size_t next = 0; next < sources.size(); ++next)
    if (Operation *definition = sources[next].getDefiningOp())
      llvm::for_each(definition->getOperands(), add);
  return to_vector(sources);
}
