#include "softmax/Analysis/Deep.h"

#include "softmax/Dialect/Forms.h"
#include "softmax/Support/Float.h"

using namespace mlir;
using namespace mlir::softmax;

/// (E1)
static std::optional<Deep::Factor> matchFactor(RowsOp op, Value value,
                                               unsigned depthDim) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument || argument.getOwner() != op.getBody() || !value.hasOneUse())
    return std::nullopt;
  unsigned input = argument.getArgNumber();
  DimSet span = op.getSpan(input);
  if (span.count() != 2 || !span.test(depthDim))
    return std::nullopt;
  unsigned dim = span.reset(depthDim).find_first();
  return Deep::Factor{input, dim,
                      op.getOperandDim(input, depthDim) <
                          op.getOperandDim(input, dim)};
}

/// (E1)
static bool findFactors(Deep &deep) {
  RowsOp op = deep.op;
  deep.depthDim = op.getSide().front();
  auto left = matchFactor(op, deep.dot.getQuery(), deep.depthDim),
       right = matchFactor(op, deep.dot.getKey(), deep.depthDim);
  if (!left || !right || left->dim == right->dim)
    return false;
  unsigned output = op.getInputs().size();
  bool isSwapped = op.getAxes().empty()
                       ? op.getOperandDim(output, left->dim) >
                             op.getOperandDim(output, right->dim)
                       : op.getAxes().front() == left->dim;
  deep.lines = isSwapped ? *right : *left;
  deep.columns = isSwapped ? *left : *right;
  return llvm::none_of(
             op.getOps<IndexOp>(),
             [&](IndexOp index) { return index.getDim() == deep.depthDim; }) &&
         llvm::count_if(llvm::seq(op.getNumOperands()), [&](unsigned operand) {
           return op.getSpan(operand).test(deep.depthDim);
         }) == 2;
}

/// Whether the elements need the result of a reduction, other than through a
/// value that can be guessed. Adds those to `guessed`.
static bool awaitsReductions(RowsOp op, const Variation &variation,
                             SetVector<Value> &guessed) {
  SetVector<Value> needed;
  for (Operation &inner : *op.getBody())
    if (inner.hasTrait<Reduction>())
      needed.insert_range(inner.getOperands());
  for (auto [number, value] : llvm::enumerate(op.getYielded()))
    if (op.spansRows(op.getInputs().size() + number))
      needed.insert(value);
  for (size_t next = 0; next < needed.size(); ++next) {
    Value value = needed[next];
    auto select = value.getDefiningOp<arith::SelectOp>();
    if (variation.getDepth(value) == 0)
      continue;
    if (value.getDefiningOp()->hasTrait<Reduction>())
      return true;
    if (select && !variation.variesInRow(value) &&
        isa<FloatType>(value.getType()) && variation.getDepth(value) == 1 &&
        variation.getDepth(select.getTrueValue()) == 0)
      guessed.insert(value);
    else
      needed.insert_range(value.getDefiningOp()->getOperands());
  }
  return false;
}

/// (E2) and (E3)
static bool findSweep(Deep &deep, const Variation &variation) {
  SetVector<Value> guessed;
  if (awaitsReductions(deep.op, variation, guessed) || guessed.size() > 1)
    return false;
  if (!guessed.empty())
    deep.guessed = guessed.front().getDefiningOp<arith::SelectOp>();
  SmallVector<Sweep, 0> sweeps = planSweeps(deep.op, variation);
  if (sweeps.empty())
    return deep.op.getAxes().empty() ||
           llvm::all_of(llvm::seq(deep.op.getOutputs().size()), [&](size_t n) {
             return deep.op.spansRows(deep.op.getInputs().size() + n);
           });
  deep.sweep = sweeps.front();
  for (const Sweep &later : llvm::drop_begin(sweeps)) {
    if (!later.maxima.empty())
      return false;
    deep.sweep.sums.append(later.sums);
  }
  return !deep.op.getAxes().empty();
}

static Value findIdle(const Deep &deep, const Variation &variation) {
  auto getCondition = [](Value yielded) -> Value {
    if (auto rounded = yielded.getDefiningOp<arith::TruncFOp>())
      yielded = rounded.getIn();
    auto select = yielded.getDefiningOp<arith::SelectOp>();
    return select && getConstant(select.getTrueValue()) ? select.getCondition()
                                                        : nullptr;
  };
  auto conditions =
      llvm::map_to_vector(RowsOp(deep.op).getYielded(), getCondition);
  Value first = conditions.front();
  return first && llvm::all_equal(conditions) &&
                 variation.getDepth(first) == 0 &&
                 !variation.getDims(first).test(deep.columns.dim)
             ? first
             : nullptr;
}

std::optional<Deep> Deep::matchProduct(RowsOp op) {
  if (op.getDomainRank() != 3 || op.getSide().size() != 1 ||
      op.getAxes().size() > 1 || !llvm::hasSingleElement(op.getOps<DotOp>()) ||
      llvm::any_of(op.getOps(),
                   llvm::IsaPred<SideSumOp, LargestOp, SurveyOp, CheckIndexOp>))
    return std::nullopt;
  Deep deep{op, *op.getOps<DotOp>().begin()};
  return findFactors(deep) ? std::optional(deep) : std::nullopt;
}

std::optional<Deep> Deep::match(RowsOp op) {
  std::optional<Deep> deep = matchProduct(op);
  if (!deep)
    return std::nullopt;
  Variation variation(op);
  if (!findSweep(*deep, variation))
    return std::nullopt;
  deep->isIdle = findIdle(*deep, variation);
  return deep;
}
