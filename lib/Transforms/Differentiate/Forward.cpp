#include "Forward.h"

#include "../Fuse/RowsBuilder.h"
#include "../Stabilize/Stabilizer.h"
#include "../Tidy.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "softmax/Analysis/Expansion.h"
#include "softmax/Dialect/Forms.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {
struct Output {
  Value init;
  AffineMap map;
  Value yielded;
  /// What it replaces, or null.
  Value old;
};
} // namespace

static SmallVector<Output> listOutputs(RowsOp op) {
  SmallVector<Output> outputs;
  for (auto [number, init] : llvm::enumerate(op.getOutputs()))
    outputs.push_back({init, op.getMap(op.getInputs().size() + number),
                       op.getYielded()[number], op.getResult(number)});
  return outputs;
}

static RowsOp replaceOutputs(RowsOp op, ArrayRef<Output> outputs) {
  auto maps =
      llvm::map_to_vector(llvm::seq<unsigned>(op.getInputs().size()),
                          [&](unsigned input) { return op.getMap(input); });
  Values inits, yielded;
  for (const Output &output : outputs) {
    maps.push_back(output.map);
    inits.push_back(output.init);
    yielded.push_back(output.yielded);
  }
  OpBuilder b(op);
  auto made = RowsOp::create(b, op.getLoc(), op.getInputs(), inits,
                             op.getAxes(), maps, op.getSide());
  made->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  made.setSchedulesAttr(op.getSchedulesAttr());
  made.getRegion().takeBody(op.getRegion());
  made.getBody()->getTerminator()->setOperands(yielded);
  for (auto [output, result] : llvm::zip(outputs, made.getResults()))
    if (Value old = output.old)
      old.replaceAllUsesWith(result);
  op.erase();
  return made;
}

/// A stable copy before `op`, or null unless that has the form of attention.
static RowsOp stabilizeCopy(RowsOp op) {
  auto copy = cast<RowsOp>(OpBuilder(op).clone(*op));
  expandOnlineReductions(copy);
  tidyBody(copy);
  bool isTotal = true;
  if (!copy->hasAttr(kStable)) {
    Stabilizer stabilizer(copy, SmallVector<Magnitude>(op.getInputs().size()));
    stabilizer.finish();
    isTotal = stabilizer.hazard.losses.empty();
  }
  if (isTotal && getForm(copy) == Form::Attention)
    return copy;
  copy.erase();
  return nullptr;
}

Forward Forward::prepare(RowsOp op) {
  Forward forward{op, op.getNumResults()};
  RowsOp stable = getForm(op) == Form::Attention ? stabilizeCopy(op) : nullptr;
  if (!stable)
    return forward;
  forward.isFused = true;
  forward.holdsMaxima = llvm::none_of(
      op.getOps(), llvm::IsaPred<MaxOp, OnlineSumOp, OnlineMomentOp>);
  op.replaceAllUsesWith(stable);
  op.erase();

  ImplicitLocOpBuilder b(stable.getLoc(), stable);
  Variation variation(stable);
  SmallVector<int64_t> domain = stable.getStaticDomain();
  SmallVector<Output> outputs = listOutputs(stable);
  for (Operation &inner : stable.getOps()) {
    if (!inner.hasTrait<Reduction>())
      continue;
    Value value = inner.getResult(0);
    auto dims = llvm::to_vector(
        (stable.getRowDims() | variation.getDims(value)).set_bits());
    auto sizes = llvm::map_to_vector(dims, [&](unsigned dim) -> OpFoldResult {
      if (ShapedType::isStatic(domain[dim]))
        return b.getIndexAttr(domain[dim]);
      auto [operand, own] = stable.findOperandDim(dim);
      return emitSize(b, stable.getOperand(operand), own);
    });
    outputs.push_back({tensor::EmptyOp::create(b, sizes, value.getType()),
                       AffineMap::getMultiDimMapWithTargets(domain.size(), dims,
                                                            b.getContext()),
                       value, nullptr});
  }
  forward.op = replaceOutputs(stable, outputs);
  return forward;
}

static bool hasFeatures(RowsOp op, unsigned result) {
  return op.getSpan(op.getInputs().size() + result).anyCommon(op.getSideDims());
}

bool Forward::isReadAgain(unsigned result) const {
  return result >= results || hasFeatures(op, result);
}

Values Forward::listSaved(const DenseSet<Value> &needed) const {
  Values saved;
  for (OpResult result : op->getResults()) {
    unsigned number = result.getResultNumber();
    if (isFused && (number < results) == hasFeatures(op, number) &&
        (number >= results || needed.contains(result)))
      saved.push_back(result);
  }
  return saved;
}

void Forward::trim() const {
  SmallVector<Output> outputs = listOutputs(op);
  outputs.erase(std::remove_if(outputs.begin() + results, outputs.end(),
                               [](const Output &output) {
                                 return output.old.use_empty();
                               }),
                outputs.end());
  if (outputs.size() < op->getNumResults())
    tidyBody(replaceOutputs(op, outputs));
}
