// The numbers are those in RowOps.td.

#include "softmax/Dialect/Forms.h"

#include "softmax/Dialect/Contraction.h"
#include "softmax/Dialect/Linearity.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::softmax;
using llvm::formatv;

static std::optional<Breach> findRowsOperandBreach(RowsOp op) {
  if (op.getSide().empty())
    return std::nullopt;
  if (op.getSide().size() > 1) // (F1)
    return Breach{op, "a program with at most one side dimension"};
  int64_t most = llvm::hasSingleElement(op.getOps<LargestOp>()) ? kMaxRanked
                                                                : kMaxSideSize;
  if (int64_t size = op.getSideSize(); size < 1 || size > most) // (F1)
    return Breach{
        op,
        formatv(
            "the side dimension to have a static size in [1, {0}], but got {1}",
            most, size < 0 ? "?" : std::to_string(size))};
  for (unsigned operand = 0; operand < op.getNumOperands(); ++operand)
    if (DimSet span = op.getSpan(operand);
        span.test(op.getSide().front()) &&
        span.anyCommon(op.getReducedDims())) // (F2)
      return Breach{op, formatv("no operand to span both the side dimension "
                                "and a reduced one, but operand {0} does",
                                operand)};
  return std::nullopt;
}

/// (F3)
static std::optional<Breach> findRowsBodyBreach(RowsOp op) {
  if (op.getSide().empty())
    return std::nullopt;
  Variation variation(op);
  for (Operation &inner : *op.getBody()) {
    if (isa<DotOp>(inner))
      return Breach{&inner, "a program with no softmax.dot"};
    for (OpOperand &operand : inner.getOpOperands())
      if (inner.hasTrait<Reduction>() && variation.variesOnSide(operand.get()))
        return Breach{&inner, formatv("operands that do not vary along the "
                                      "side dimension, but operand {0} does",
                                      operand.getOperandNumber())};
  }
  return std::nullopt;
}

static std::optional<Breach> findAttentionOperandBreach(RowsOp op) {
  ArrayRef<int64_t> side = op.getSide();
  if (side.size() != 2) // (A1)
    return Breach{op, formatv("two side dimensions, but got {0}", side.size())};
  if (op.getAxes().size() != 1) // (A1)
    return Breach{op, formatv("one axis with two side dimensions, but got {0}",
                              op.getAxes().size())};
  for (int64_t dim : side) {
    int64_t size = op.getStaticDomain()[dim];
    if (size < 1 || size > kMaxHeadSize)
      return Breach{op, formatv("side dimension {0} to have a static size in "
                                "[1, {1}], but got {2}",
                                dim, kMaxHeadSize,
                                size < 0 ? "?" : std::to_string(size))};
  }
  for (unsigned output = 0; output < op.getOutputs().size(); ++output)
    if (op.getSpan(op.getInputs().size() + output).reset(side[1]) !=
        op.getRowDims()) // (A2)
      return Breach{op, formatv("output {0} to span the row dimensions, alone "
                                "or with dimension {1}",
                                output, side[1])};
  return std::nullopt;
}

/// (A3)
static bool hasProperOperands(DotOp dot, RowsOp op) {
  auto spans = [&](Value operand, bool alongRow) {
    auto argument = dyn_cast<BlockArgument>(operand);
    if (!argument || argument.getOwner() != op.getBody())
      return false;
    DimSet span = op.getSpan(argument.getArgNumber());
    return span.test(op.getSide()[0]) && !span.test(op.getSide()[1]) &&
           span.test(op.getAxes()[0]) == alongRow;
  };
  return dot.getContractedDim() == op.getSide()[0] &&
         spans(dot.getQuery(), false) && spans(dot.getKey(), true);
}

static std::optional<Breach> findAttentionOpBreach(Operation *inner, RowsOp op,
                                                   const Variation &variation) {
  if (isa<GatherOp, LargestOp, ThresholdOp, ChoiceOp, SideSumOp, CheckIndexOp>(
          inner)) // (A3)
    return Breach{inner, "a program with at most one side dimension"};
  SmallVector<OpOperand *> wide;
  bool alongRow = inner->hasTrait<Reduction>();
  for (OpOperand &use : inner->getOpOperands()) {
    DimSet dims = variation.getDims(use.get());
    if (dims.test(op.getSide()[0]) && !isa<DotOp>(inner)) // (A3)
      return Breach{inner, "no operand that varies along the depth, which only "
                           "softmax.dot may take"};
    if (dims.test(op.getSide()[1]))
      wide.push_back(&use);
    alongRow |= variation.variesInRow(use.get());
  }
  if (wide.empty() || !alongRow || isa<YieldOp>(inner))
    return std::nullopt;
  if (wide.size() > 1 || !variation.variesInRow(wide[0]->get()) ||
      !isLinear(*wide[0])) // (A4)
    return Breach{inner, "to multiply the values by what is the same for all "
                         "features, or to sum such a multiple"};
  return std::nullopt;
}

static std::optional<Breach>
findAttentionBodyBreach(RowsOp op, const Variation &variation) {
  auto dots = llvm::to_vector(op.getOps<DotOp>());
  if (dots.size() != 1) // (A3)
    return Breach{op, formatv("one softmax.dot with two side dimensions, but "
                              "got {0}",
                              dots.size())};
  if (!hasProperOperands(dots[0], op))
    return Breach{dots[0], "two inputs that span the depth and not the "
                           "features, of which only the second spans the axis"};
  if (size_t count = Contraction::findValues(op).size(); count != 1) // (A4)
    return Breach{op, formatv("one input that spans both the axis and the "
                              "features, but got {0}",
                              count)};
  for (Operation &inner : *op.getBody())
    if (std::optional<Breach> breach =
            findAttentionOpBreach(&inner, op, variation))
      return breach;
  return std::nullopt;
}

std::optional<Breach> softmax::findOperandBreach(RowsOp op, Form form) {
  return form == Form::Rows ? findRowsOperandBreach(op)
                            : findAttentionOperandBreach(op);
}

std::optional<Breach> softmax::findBreach(RowsOp op, Form form) {
  if (std::optional<Breach> breach = findOperandBreach(op, form))
    return breach;
  return form == Form::Rows ? findRowsBodyBreach(op)
                            : findAttentionBodyBreach(op, Variation(op));
}

Form softmax::getForm(RowsOp op) {
  Form likely = op.contracts() ? Form::Attention : Form::Rows;
  return findBreach(op, likely) ? Form::General : likely;
}
