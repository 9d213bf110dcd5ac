#include "Problem.h"

#include "Launch.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::softmax;

static Buffer describe(ImplicitLocOpBuilder &b, RowsOp op, unsigned operand) {
  Value memref = op.getOperand(operand);
  Buffer buffer{cast<MemRefType>(memref.getType()).getElementType(),
                op.getSpan(operand), op.spansRows(operand),
                operand >= op.getInputs().size()};
  auto metadata = memref::ExtractStridedMetadataOp::create(b, memref);
  auto toInt = [&](OpFoldResult number) {
    std::optional<int64_t> known = getConstantIntValue(number);
    return known ? Int(*known) : Int(b, cast<Value>(number));
  };

  buffer.constant = findConstant(memref);
  buffer.address =
      toInt(metadata.getConstifiedMixedOffset()) * buffer.getBytes();
  if (!buffer.constant) {
    Int base(b, memref::ExtractAlignedPointerAsIndexOp::create(b, memref));
    buffer.address = base + buffer.address;
    buffer.pointer = Hardware::getGlobalPointer(b, buffer.address);
  }
  SmallVector<OpFoldResult> strides = metadata.getConstifiedMixedStrides();
  for (unsigned dim = 0; dim < op.getDomainRank(); ++dim) {
    std::optional<unsigned> own = op.getOperandDim(operand, dim);
    buffer.strides.push_back(own ? toInt(strides[*own]) : 0);
  }
  return buffer;
}

Value Buffer::getBase(Hardware &hardware) const {
  if (!constant)
    return pointer;
  return hardware.advance(hardware.embedConstant(constant),
                          IntegerType::get(element.getContext(), 8), address);
}

Problem::Problem(ImplicitLocOpBuilder &b, RowsOp op)
    : op(op), profile(op), variation(op), sweeps(planSweeps(op, variation)),
      domain(b, op) {
  if (profile.laneDim && llvm::is_contained(domain.rowDims, *profile.laneDim)) {
    llvm::erase(domain.rowDims, *profile.laneDim);
    domain.rowDims.push_back(*profile.laneDim);
  }
  for (unsigned operand = 0; operand < op.getNumOperands(); ++operand)
    buffers.push_back(describe(b, op, operand));
}

bool Problem::usesVectors(const Schedule &schedule,
                          const Buffer &buffer) const {
  if (schedule.vector == 1)
    return false;
  if (schedule.access != Access::Aligned)
    return buffer.spansRows;
  auto spans = [&](unsigned dim) { return buffer.span.test(dim); };
  if (schedule.lanes == Lanes::Row)
    return spans(domain.rowDims.back());
  return llvm::all_of(domain.reducedDims, spans);
}

bool Problem::isSkewed(const Schedule &schedule, const Buffer &buffer) const {
  return schedule.access == Access::Skewed && buffer.spansRows &&
         !buffer.isOutput;
}

/// An output if there is one: a store across cache lines costs more than a
/// load.
std::optional<unsigned> Problem::findAnchor() const {
  for (unsigned operand : llvm::reverse(llvm::seq<unsigned>(buffers.size())))
    if (buffers[operand].spansRows)
      return operand;
  return std::nullopt;
}

/// Whether the elements along `dims`, outermost first, follow without gaps.
Bool Problem::isContiguous(const Buffer &buffer,
                           ArrayRef<unsigned> dims) const {
  Bool contiguous = true;
  Int stride = 1;
  for (unsigned dim : llvm::reverse(dims)) {
    Bool irrelevant = domain.sizes[dim].equals(1);
    contiguous = contiguous & (irrelevant | buffer.strides[dim].equals(stride));
    stride = stride * domain.sizes[dim];
  }
  return contiguous;
}

Bool Problem::allowsVectors(const Schedule &schedule,
                            const Buffer &buffer) const {
  SmallVector<unsigned> inner = domain.reducedDims, outer = domain.rowDims;
  if (schedule.access == Access::Staged) {
    inner.insert(inner.begin(), outer.begin(), outer.end());
    outer.clear();
  } else if (schedule.lanes == Lanes::Row) {
    inner = {outer.pop_back_val()};
    outer.append(domain.reducedDims);
  }

  // An aligned row starts on a vector. A ragged row need not, but must start as
  // far into one as the anchor's row does.
  Int start = buffer.address / buffer.getBytes();
  SmallVector<Int> strides = buffer.strides;
  std::optional<unsigned> anchor = findAnchor();
  if (schedule.hasEnds() && anchor) {
    const Buffer &model = buffers[*anchor];
    if (&model == &buffer || isSkewed(schedule, buffer))
      return isContiguous(buffer, inner);
    start = start - model.address / model.getBytes();
    for (unsigned dim : outer)
      strides[dim] = strides[dim] - model.strides[dim];
  }
  Bool allowed = isContiguous(buffer, inner);
  allowed = allowed & (start % schedule.vector).equals(0);
  for (unsigned dim : outer) {
    Bool irrelevant = domain.sizes[dim].equals(1);
    allowed =
        allowed & (irrelevant | (strides[dim] % schedule.vector).equals(0));
  }
  return allowed;
}

Bool Problem::allows(const Schedule &schedule) const {
  Bool allowed = domain.width <= schedule.getMaxWidth();
  if (schedule.maxWidth)
    allowed = allowed & (domain.width <= schedule.maxWidth);
  if (schedule.maxRows)
    allowed = allowed & (domain.rows <= schedule.maxRows);
  if (schedule.access == Access::Aligned && schedule.vector > 1) {
    Int extent = schedule.lanes == Lanes::Row
                     ? domain.sizes[domain.rowDims.back()]
                     : domain.width;
    allowed = allowed & (extent % schedule.vector).equals(0);
  }
  for (const Buffer &buffer : buffers)
    if (usesVectors(schedule, buffer))
      allowed = allowed & allowsVectors(schedule, buffer);
  return allowed;
}
