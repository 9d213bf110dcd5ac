// The numbers are those in RowOps.td.

#include "softmax/Dialect/Contraction.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::softmax;
using llvm::formatv;

/// The inputs that span both the axis and the features.
static SmallVector<unsigned> findValues(RowsOp op) {
  return llvm::filter_to_vector(
      llvm::seq<unsigned>(op.getInputs().size()), [&](unsigned input) {
        DimSet span = op.getSpan(input);
        return span.test(op.getAxes()[0]) && span.test(op.getSide()[1]);
      });
}

Contraction::Contraction(RowsOp op)
    : dot(*op.getOps<DotOp>().begin()),
      query(cast<BlockArgument>(dot.getQuery()).getArgNumber()),
      key(cast<BlockArgument>(dot.getKey()).getArgNumber()),
      value(findValues(op).front()), keyDim(op.getAxes()[0]),
      depthDim(op.getSide()[0]), featureDim(op.getSide()[1]),
      depth(op.getStaticDomain()[depthDim]),
      features(op.getStaticDomain()[featureDim]),
      queryDims(op.getRowDims() & ~(op.getSpan(key) | op.getSpan(value))) {}

std::optional<Breach> softmax::findOperandBreach(RowsOp op) {
  ArrayRef<int64_t> side = op.getSide();
  if (op.getAxes().size() != 1) // (A1)
    return Breach{op, formatv("one axis with two side dimensions, but got {0}",
                              op.getAxes().size())};
  for (int64_t dim : side) {
    if (dim < 0 || dim >= op.getDomainRank() || dim == op.getAxes()[0] ||
        side[0] == side[1])
      return Breach{op, formatv("two different side dimensions in [0, {0}) "
                                "that are not reduced, but got [{1}, {2}]",
                                op.getDomainRank(), side[0], side[1])};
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

/// (D4)
static bool hasProperOperands(DotOp dot, RowsOp op) {
  auto spans = [&](Value operand, bool alongRow) {
    auto argument = dyn_cast<BlockArgument>(operand);
    if (!argument || argument.getOwner() != op.getBody())
      return false;
    DimSet span = op.getSpan(argument.getArgNumber());
    return span.test(op.getSide()[0]) && !span.test(op.getSide()[1]) &&
           span.test(op.getAxes()[0]) == alongRow;
  };
  return spans(dot.getQuery(), false) && spans(dot.getKey(), true);
}

/// (A4): whether the user is linear in `use`, given that nothing else it takes
/// varies along the features.
static bool isLinear(OpOperand &use) {
  unsigned number = use.getOperandNumber();
  return TypeSwitch<Operation *, bool>(use.getOwner())
      .Case<arith::ExtFOp, arith::NegFOp, arith::MulFOp, SumOp>(
          [](auto) { return true; })
      .Case([&](arith::DivFOp) { return number == 0; })
      .Case([&](arith::SelectOp select) {
        return number > 0 &&
               matchPattern(select.getOperand(3 - number), m_AnyZeroFloat());
      })
      .Case([&](OnlineSumOp online) {
        return online.getWeight() && number + 1 == online.getNumOperands();
      })
      .Default(false);
}

static std::optional<Breach> findBreach(Operation *inner, RowsOp op,
                                        const Variation &variation) {
  if (isa<GatherOp, LargestOp, SideSumOp, CheckIndexOp>(inner)) // (A3), (I2)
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
  Value rate = TypeSwitch<Operation *, Value>(inner)
                   .Case<OnlineSumOp, OnlineMomentOp>(
                       [](auto online) { return online.getRate(); })
                   .Default(Value());
  if (rate && variation.variesInRow(rate)) // (A3)
    return Breach{inner,
                  "one rate per row, but got one that varies along the row"};
  if (wide.empty() || !alongRow || isa<YieldOp>(inner))
    return std::nullopt;
  if (wide.size() > 1 || !variation.variesInRow(wide[0]->get()) ||
      !isLinear(*wide[0])) // (A4)
    return Breach{inner, "to multiply the values by what is the same for all "
                         "features, or to sum such a multiple"};
  return std::nullopt;
}

std::optional<Breach> softmax::findBodyBreach(RowsOp op,
                                              const Variation &variation) {
  auto dots = llvm::to_vector(op.getOps<DotOp>());
  if (dots.size() != 1) // (A3)
    return Breach{op, formatv("one softmax.dot with two side dimensions, but "
                              "got {0}",
                              dots.size())};
  if (!hasProperOperands(dots[0], op))
    return Breach{dots[0], "two inputs that span the depth and not the "
                           "features, of which only the second spans the axis"};
  if (size_t count = findValues(op).size(); count != 1) // (A4)
    return Breach{op, formatv("one input that spans both the axis and the "
                              "features, but got {0}",
                              count)};
  for (Operation &inner : *op.getBody())
    if (std::optional<Breach> breach = findBreach(&inner, op, variation))
      return breach;
  return std::nullopt;
}

LogicalResult DotOp::verify() {
  if (!cast<RowsOp>(getOperation()->getParentOp()).contracts()) // (D4)
    return emitOpError() << "expects a program with two side dimensions";
  for (Type type : getOperandTypes())
    if (type.getIntOrFloatBitWidth() >
        getType().getIntOrFloatBitWidth()) // (D5)
      return emitOpError() << "expects a result no narrower than " << type
                           << ", but got " << getType();
  return success();
}
