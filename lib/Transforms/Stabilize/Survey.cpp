#include "Survey.h"

#include "../Fuse/Graph.h"
#include "Stabilizer.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/OwningOpRef.h"
#include "softmax/Analysis/ControlFlow.h"
#include "softmax/Support/Storage.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;

/// The one `tensor.extract` that gives a generic op all of its elements.
static tensor::ExtractOp matchIndexing(linalg::GenericOp op) {
  if (op->getNumResults() != 1 || op.getNumReductionLoops() > 0 ||
      op.payloadUsesValueFromOperand(op.getDpsInitOperand(0)) ||
      !op.getIndexingMapsArray().back().isPermutation())
    return nullptr;
  auto extract = op.getBody()
                     ->getTerminator()
                     ->getOperand(0)
                     .getDefiningOp<tensor::ExtractOp>();
  return extract && extract->hasOneUse() &&
                 extract->getBlock() == op.getBody() &&
                 extract.getTensor().getParentBlock() != op.getBody() &&
                 !llvm::is_contained(op.getInputs(), extract.getTensor())
             ? extract
             : nullptr;
}

/// Whether `op` only multiplies its input up, along some dimensions.
static bool isProduct(linalg::LinalgOp op) {
  if (!op || op->getNumOperands() != 2 || op.getNumReductionLoops() == 0)
    return false;
  SmallVector<unsigned> axes;
  op.getReductionDims(axes);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  Value start = op.getDpsInits().front();
  if (auto fill = start.getDefiningOp<linalg::FillOp>())
    start = fill.value();
  auto product =
      op.getBlock()->back().getOperand(0).getDefiningOp<arith::MulFOp>();
  return product && matchPattern(start, m_OneFloat()) && maps[0].isIdentity() &&
         maps[1] == maps[0].dropResults(llvm::to_vector_of<int64_t>(axes)) &&
         std::ranges::is_permutation(
             SmallVector<Value>(product->getOperands()),
             SmallVector<Value>(op.getBlock()->getArguments()));
}

std::optional<Carrier> Carrier::match(Operation *op) {
  if (op->getNumResults() != 1 || !isPlainTensor(op->getResult(0).getType()) ||
      !isa<FloatType>(getElementTypeOrSelf(op->getResult(0))))
    return std::nullopt;
  auto take = [&](ForeignRole role, size_t count) -> std::optional<Carrier> {
    if (!llvm::all_of(op->getOperands().take_front(count).getTypes(),
                      isPlainTensor))
      return std::nullopt;
    return Carrier{role, llvm::to_vector<2>(llvm::make_pointer_range(
                             op->getOpOperands().take_front(count)))};
  };
  using enum ForeignRole;
  if (isProduct(dyn_cast<linalg::LinalgOp>(op)))
    return take(Multiplies, 1);
  return TypeSwitch<Operation *, std::optional<Carrier>>(op)
      .Case<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
            tensor::ReshapeOp, tensor::ExtractSliceOp>(
          [&](auto) { return take(Moves, 1); })
      .Case([&](tensor::InsertSliceOp) { return take(Moves, 2); })
      .Case([&](tensor::ConcatOp) { return take(Moves, op->getNumOperands()); })
      .Case([&](tensor::PadOp pad) {
        return pad.getConstantPaddingValue() ? take(Fills, 1) : std::nullopt;
      })
      .Case([&](linalg::GenericOp generic) -> std::optional<Carrier> {
        tensor::ExtractOp extract = matchIndexing(generic);
        if (!extract || !isPlainTensor(extract.getTensor().getType()))
          return std::nullopt;
        return Carrier{Moves, {&extract.getTensorMutable()}};
      })
      .Case([&](ForeignOp foreign) {
        return llvm::is_contained({Moves, Fills, Adds, Scans, Multiplies},
                                  foreign.getRole())
                   ? take(foreign.getRole(), foreign.getData().size())
                   : std::nullopt;
      })
      .Default(std::nullopt);
}

bool softmax::isContraction(const Structured &op) {
  return op.kind == Structured::Kind::Upstream && op.sums() &&
         op.reads.size() > 1 && !op.reducesOneElement() &&
         llvm::none_of(op.reads, [&](const Structured::Read &read) {
           return op.spansAllLoops(read.map);
         });
}

Magnitude Survey::read(Value tensor, size_t number) const {
  Magnitude magnitude = magnitudes.lookup(tensor);
  if (std::optional<double> constant = getConstant(tensor))
    magnitude.bounds = Interval::of(*constant);
  magnitude.inputs = magnitude.isAtRisk() ? getInputBit(number) : 0;
  if (!magnitude.root && !magnitude.mayOverflow && !magnitude.whereSmall)
    magnitude.root = tensor;
  return magnitude;
}

/// A root stands for the element at the same place.
static Magnitude dropRoot(Magnitude magnitude, bool drops = true) {
  if (drops) {
    magnitude.root = nullptr;
    magnitude.whereSmall.reset();
  }
  return magnitude;
}

/// Whether an input holds attention's queries, keys or values.
static bool isContracted(RowsOp op, unsigned input) {
  return op.contracts() && op.getSpan(input).anyCommon(op.getSideDims());
}

SmallVector<Magnitude> Survey::readInputs(RowsOp op) const {
  SmallVector<Magnitude> inputs;
  for (auto [number, tensor] : llvm::enumerate(op.getInputs())) {
    inputs.push_back(
        dropRoot(read(tensor, number),
                 op.getMap(number) != op.getMap(op.getInputs().size())));
    if (isContracted(op, number))
      inputs.back().settle();
  }
  return inputs;
}

void Survey::set(Value tensor, const Magnitude &magnitude) {
  bool isLocal = magnitude.root && !isa<TensorType>(magnitude.root.getType());
  magnitudes[tensor] = dropRoot(magnitude, isLocal);
}

void Survey::rename(Value from, Value to) {
  magnitudes[to] = Magnitude(magnitudes.lookup(from));
  demands[to] = demands.lookup(from);
  magnitudes.erase(from);
  demands.erase(from);
}

bool Survey::isInvolved(Operation *op) const {
  return getHazard(op) || llvm::any_of(op->getResults(), [&](Value tensor) {
           return getDemand(tensor) != Demand::None;
         });
}

/// What its outputs are shows only once it is stable, so a copy is stabilized.
Survey::Read Survey::visitProgram(RowsOp op) {
  SmallVector<Magnitude> inputs = readInputs(op);
  for (auto [number, tensor] : llvm::enumerate(op.getInputs()))
    if (Magnitude own = read(tensor, number);
        isContracted(op, number) && own.mayOverflow && own.dilution == 0 &&
        own.bounds.hasOneSign())
      losses.insert(op.getLoc());
  if (!op->hasAttr(kNode) &&
      llvm::none_of(inputs, std::mem_fn(&Magnitude::isAtRisk)) &&
      llvm::all_of(op->getUsers(), llvm::IsaPred<func::ReturnOp>))
    return {};
  OwningOpRef<RowsOp> copy = op.clone();
  Stabilizer stabilizer(*copy, inputs);
  hazards[op] = stabilizer.hazard;
  unsigned first = op.getInputs().size();
  for (auto [number, tensor] : llvm::enumerate(op.getResults()))
    set(tensor, dropRoot(stabilizer.getOutput(number),
                         op.getMap(first + number) != op.getMap(first)));
  return op.getInputs();
}

Survey::Read Survey::visitStructured(const Structured &op) {
  Magnitudes scalars(nullptr, isContraction(op));
  Read tensors;
  for (const Structured::Read &each : op.reads) {
    bool isAligned = !op.reduces() && each.map == op.results.front().map;
    scalars.set(each.getElement(),
                dropRoot(read(each.getTensor(), tensors.size()), !isAligned));
    tensors.push_back(each.getTensor());
  }
  Hazard &hazard = hazards[op.op];
  for (Operation *inner : op.code)
    hazard.join(scalars.visit(inner));
  for (const Structured::Result &result : op.results) {
    Magnitude magnitude = scalars.get(result.element);
    if (result.combiner) {
      if (isa<arith::AddFOp>(result.combiner))
        hazard.join(scalars.addUp(magnitude, result.element.getType()));
      // The combiner is visited as if it met all terms at once.
      Value accumulator = unwrap(result.combiner->getOperand(
          unwrap(result.combiner->getOperand(0)) == result.element));
      scalars.set(result.element, magnitude);
      scalars.set(accumulator, read(result.start->get(), tensors.size()));
      tensors.push_back(result.start->get());
      hazard.join(scalars.visit(result.combiner));
      magnitude = scalars.get(result.combiner->getResult(0));
    }
    set(result.tensor,
        dropRoot(magnitude, op.reduces() || result.map != op.results[0].map));
  }
  return tensors;
}

Survey::Read Survey::visitCarrier(Operation *op, const Carrier &carrier) {
  Read tensors;
  Magnitude result{.bounds = {kInfinity, -kInfinity}};
  for (OpOperand *use : carrier.data) {
    Magnitude own = read(use->get(), tensors.size());
    tensors.push_back(use->get());
    result.join(own);
    result.bounds = result.bounds.join(own.bounds);
    result.isMask = own.isMask && carrier.data.size() == 1 &&
                    carrier.role == ForeignRole::Moves;
  }
  if (carrier.role == ForeignRole::Fills)
    result.bounds = {};
  else if (carrier.role == ForeignRole::Multiplies)
    hazards[op] = Magnitudes::multiplyUp(result);
  else if (carrier.role != ForeignRole::Moves)
    hazards[op] = Magnitudes().addUp(result, op->getResult(0).getType());
  set(op->getResult(0), dropRoot(result));
  return tensors;
}

void Survey::visitUnknown(Operation *op) {
  Magnitude result;
  op->walk([&](Operation *inner) {
    auto structured = dyn_cast<linalg::LinalgOp>(inner);
    for (OpOperand &use : inner->getOpOperands()) {
      if (Graph::isSizeQuery(inner) ||
          (structured && !structured.payloadUsesValueFromOperand(&use)))
        continue;
      Magnitude own = read(use.get(), 0);
      if (own.mayOverflow && own.dilution <= 1)
        losses.insert(op->getLoc());
      own.mayOverflow = false;
      result.join(own);
    }
  });
  result.blocker = op->getLoc();
  result.rises = result.falls = {};
  result.isLogarithmic = false;
  result.dilute(2);
  for (Value tensor : op->getResults())
    if (isa<FloatType>(getElementTypeOrSelf(tensor)))
      set(tensor, result);
}

/// Gives each variable the risks of all that is written to it. Returns whether
/// one has gained any.
bool Survey::mergeSlots(Operation *op) {
  ControlFlow flow(op);
  bool hasChanged = false;
  for (ControlFlow::Slot slot : flow.getSlots()) {
    SmallVector<Value> targets = flow.getTargets(slot);
    if (!isPlainTensor(targets.front().getType()))
      continue;
    Magnitude old = magnitudes.lookup(targets.front()), merged;
    for (OpOperand *use : flow.getSources(slot))
      merged.join(read(use->get(), 0));
    if ((old.mayOverflow || !merged.mayOverflow) &&
        (old.mayUnderflow || !merged.mayUnderflow))
      continue;
    hasChanged = true;
    merged.join(old);
    for (Value target : targets)
      set(target, dropRoot(merged));
  }
  return hasChanged;
}

void Survey::visitControl(Operation *op) {
  size_t first = steps.size();
  mergeSlots(op);
  do {
    steps.resize(first);
    for (Region &region : op->getRegions())
      for (Block &block : region)
        visitBlock(block);
  } while (mergeSlots(op) && ControlFlow(op).isLoop());
}

Survey::Read Survey::visit(Operation *op) {
  if (isa<func::ReturnOp>(op) || isOpTriviallyDead(op) ||
      (op->hasTrait<OpTrait::IsTerminator>() &&
       controlsTensors(op->getParentOp())))
    return {};
  if (controlsTensors(op)) {
    if (followsControl)
      visitControl(op);
    return {};
  }
  if (auto split = dyn_cast<SplitOp>(op)) {
    hazards[op] = {.isReal = true, .whole = getInputBit(0)};
    return {split.getTensor()};
  }
  if (auto rows = dyn_cast<RowsOp>(op))
    return visitProgram(rows);
  if (std::optional<Structured> found = Structured::analyze(op);
      found && found->kind == Structured::Kind::Upstream)
    return visitStructured(*found);
  if (std::optional<Carrier> carrier = Carrier::match(op))
    return visitCarrier(op, *carrier);
  visitUnknown(op);
  return {};
}

void Survey::visitBlock(Block &block) {
  for (Operation &op : block) {
    Read tensors = visit(&op);
    steps.emplace_back(&op, tensors);
    if (!isa<RowsOp>(op) || op.hasAttr(kNode))
      losses.insert_range(getHazard(&op).losses);
  }
}

/// Returns whether that is more than was demanded of it before.
bool Survey::demand(Operation *reader, Value tensor, Demand level) {
  if (level == Demand::None || !read(tensor, 0).isAtRisk())
    return false;
  if (reader->getBlock() != tensor.getParentBlock())
    captures.insert({reader->getBlock(), tensor});
  Demand &own = demands[tensor];
  return std::exchange(own, std::max(own, level)) < level;
}

/// Returns whether a loop or a branch now demands more of its blocks.
bool Survey::passDemandsOn(const Step &step) {
  auto [op, tensors] = step;
  auto demandOf = [&, op = op, &tensors = tensors](Inputs inputs,
                                                   Demand level) {
    for (auto [number, tensor] : llvm::enumerate(tensors))
      if (inputs & getInputBit(number))
        demand(op, tensor, level);
  };
  Hazard hazard = getHazard(op);
  demandOf(hazard.shares, Demand::Share);
  demandOf(hazard.whole, Demand::Whole);
  for (Value result : op->getResults())
    demandOf(magnitudes.lookup(result).inputs, getDemand(result));
  if (!followsControl || !isControlFlow(op))
    return false;
  ControlFlow flow(op);
  bool hasChanged = false;
  for (ControlFlow::Slot slot : flow.getSlots())
    if (llvm::any_of(flow.getTargets(slot), [&](Value target) {
          return getDemand(target) != Demand::None;
        }))
      for (OpOperand *use : flow.getSources(slot))
        hasChanged |= demand(use->getOwner(), use->get(), Demand::Whole);
  return hasChanged;
}

Survey::Survey(Block &block, bool followsControl)
    : followsControl(followsControl) {
  visitBlock(block);
  // What a round of a loop demands of its arguments shows only after it.
  for (int quiet = 0; quiet < (followsControl ? 2 : 1); ++quiet)
    for (const Step &step : llvm::reverse(steps))
      if (passDemandsOn(step))
        quiet = -1;
}
