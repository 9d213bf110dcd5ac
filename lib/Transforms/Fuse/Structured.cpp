#include "Structured.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Transforms/RegionUtils.h"
#include "softmax/Dialect/Forms.h"
#include "softmax/Dialect/Indexing.h"
#include "softmax/Support/Storage.h"

using namespace mlir;
using namespace mlir::softmax;

static bool isArithmetic(Operation *op) {
  return isa_and_present<arith::ArithDialect, math::MathDialect>(
      op->getDialect());
}

/// Finds what is combined into `accumulator`, if a row program can reduce so.
static bool matchCombiner(Structured::Result &result, Value accumulator) {
  Operation *op = result.element.getDefiningOp();
  bool isLogical = isa_and_present<arith::AndIOp, arith::OrIOp>(op) &&
                   accumulator.getType().isInteger(1);
  if (!isLogical &&
      !isa_and_present<arith::AddFOp, arith::MaximumFOp, arith::MaxNumFOp,
                       arith::MinimumFOp, arith::MinNumFOp>(op))
    return false;
  Value first = unwrap(op->getOperand(0)), second = unwrap(op->getOperand(1));
  result.combiner = op;
  result.element = first == accumulator ? second : first;
  return first == accumulator || second == accumulator;
}

static bool analyzeResults(Structured &found, linalg::LinalgOp op) {
  for (OpResult tensor : op->getResults()) {
    if (tensor.use_empty())
      continue;
    OpOperand *init = op.getDpsInitOperand(tensor.getResultNumber());
    Structured::Result result{tensor, op.getMatchingIndexingMap(init),
                              unwrap(op.getMatchingYieldValue(init)->get())};
    if (!isOperandMap(result.map, tensor))
      return false;
    for (unsigned loop = 0; loop < found.sizes.size(); ++loop)
      if (result.map.isFunctionOfDim(loop) == found.reduced.test(loop) &&
          found.sizes[loop] != 1)
        return false;
    if (found.reduces()) {
      result.start = init;
      if (!matchCombiner(result, op.getMatchingBlockArgument(init)))
        return false;
    }
    found.results.push_back(result);
  }
  return true;
}

/// Finds the code and the operands that the results need.
static bool analyzeBody(Structured &found, linalg::LinalgOp op) {
  SetVector<Value> needed;
  for (const Structured::Result &result : found.results)
    needed.insert(result.element);
  for (Operation &inner : llvm::reverse(op.getBlock()->without_terminator())) {
    if (!isMemoryEffectFree(&inner))
      return false;
    if (llvm::none_of(inner.getResults(),
                      [&](Value value) { return needed.contains(value); }))
      continue;
    if (!(isArithmetic(&inner) || isa<linalg::IndexOp>(inner)) ||
        !llvm::all_of(inner.getOperandTypes(), isPlainScalar) ||
        !llvm::all_of(inner.getResultTypes(), isPlainScalar))
      return false;
    found.code.push_back(&inner);
    needed.insert_range(llvm::map_range(inner.getOperands(), unwrap));
  }
  std::reverse(found.code.begin(), found.code.end());
  llvm::copy_if(needed, std::back_inserter(found.captured), [&](Value value) {
    return value.getParentBlock() != op.getBlock();
  });

  for (OpOperand *operand : op.getOpOperandsMatchingBBargs()) {
    Value element = op.getMatchingBlockArgument(operand),
          value = operand->get();
    if (!needed.contains(element))
      continue;
    AffineMap map = isPlainTensor(value.getType())
                        ? op.getMatchingIndexingMap(operand)
                        : AffineMap();
    if ((map && !isOperandMap(map, value)) ||
        (found.reduces() && op.isDpsInit(operand)))
      return false;
    found.reads.push_back({operand, element, map});
    if (!map)
      found.captured.push_back(value);
  }
  return true;
}

static std::optional<Structured> analyzeProgram(RowsOp op) {
  // A schedule holds for the program that it was written for.
  if (op.getSchedules() || getForm(op) == Form::General)
    return std::nullopt;
  Structured found{op, Structured::Kind::Program, op.getStaticDomain(),
                   op.getReducedDims()};
  found.side.assign(op.getSide());
  for (BlockArgument element : op.getBody()->getArguments())
    found.reads.push_back({&op->getOpOperand(element.getArgNumber()), element,
                           op.getMap(element.getArgNumber())});
  for (auto [tensor, element] : llvm::zip(op.getResults(), op.getYielded()))
    if (!tensor.use_empty())
      found.results.push_back(
          {tensor, op.getMap(op.getInputs().size() + tensor.getResultNumber()),
           element});
  for (Operation &inner : op.getBody()->without_terminator()) {
    found.code.push_back(&inner);
    found.reductions += inner.hasTrait<Reduction>();
  }
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op.getRegion(), captured);
  found.captured.assign(captured.begin(), captured.end());
  found.isChecked = op.hasChecks();
  if (!found.isChecked)
    return found;
  Variation variation(op);
  for (CheckIndexOp check : op.getOps<CheckIndexOp>())
    for (Value operand : check->getOperands())
      found.checked |= variation.getDims(operand);
  return found;
}

static Structured analyzeSoftmax(SoftmaxOp op) {
  Indexing indexing(op);
  Structured found{op, Structured::Kind::Softmax, indexing.sizes,
                   indexing.reduced};
  found.reductions = 1;
  for (auto [operand, map] :
       llvm::zip(op->getOpOperands(), indexing.operandMaps))
    found.reads.push_back({&operand, nullptr, map});
  found.results.push_back({op->getResult(0), indexing.resultMaps.front()});
  return found;
}

std::optional<Structured> Structured::analyze(Operation *op) {
  if (op->getNumResults() == 0 || op->use_empty() ||
      !llvm::all_of(op->getResultTypes(), isPlainTensor) ||
      !llvm::all_of(op->getOperandTypes(), [](Type type) {
        return isPlainTensor(type) || isPlainScalar(type);
      }))
    return std::nullopt;
  if (auto rows = dyn_cast<RowsOp>(op))
    return analyzeProgram(rows);
  if (auto named = dyn_cast<SoftmaxOp>(op))
    return analyzeSoftmax(named);
  Structured found{op};
  if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
    found.sizes.assign(structured.getNumLoops(), ShapedType::kDynamic);
    for (OpOperand &operand : op->getOpOperands())
      for (auto [result, size] :
           llvm::zip(structured.getMatchingIndexingMap(&operand).getResults(),
                     structured.getShape(&operand)))
        if (auto loop = dyn_cast<AffineDimExpr>(result);
            loop && ShapedType::isStatic(size))
          found.sizes[loop.getPosition()] = size;
    for (utils::IteratorType kind : structured.getIteratorTypesArray())
      found.reduced.push_back(kind == utils::IteratorType::reduction);
    if (!analyzeResults(found, structured) || !analyzeBody(found, structured))
      return std::nullopt;
    found.reductions = found.reduces() ? found.results.size() : 0;
    return found;
  }

  auto splat = dyn_cast<tensor::SplatOp>(op);
  if (!splat && !(isArithmetic(op) && op->hasTrait<OpTrait::Elementwise>()))
    return std::nullopt;
  found.sizes.assign(cast<ShapedType>(op->getResult(0).getType()).getShape());
  found.reduced.resize(found.sizes.size());
  AffineMap identity =
      AffineMap::getMultiDimIdentityMap(found.sizes.size(), op->getContext());
  for (OpResult tensor : op->getResults())
    found.results.push_back(
        {tensor, identity, splat ? splat.getInput() : Value(tensor)});
  for (OpOperand &operand :
       op->getOpOperands().take_front(splat ? 1 : op->getNumOperands())) {
    if (isPlainTensor(operand.get().getType()))
      found.reads.push_back({&operand, nullptr, identity});
    else
      found.captured.push_back(operand.get());
  }
  if (!splat)
    found.code.push_back(op);
  return found;
}

Structured Structured::keepOnly(Value wanted, ArrayRef<Value> known) const {
  Structured part = *this;
  DenseSet<Value> needed;
  auto need = [&](Value value) {
    if (!llvm::is_contained(known, value))
      needed.insert(value);
  };
  auto isNeeded = [&](Value value) { return needed.contains(value); };
  need(wanted);
  for (Operation *inner : llvm::reverse(code))
    if (llvm::any_of(inner->getResults(), isNeeded))
      llvm::for_each(llvm::map_range(inner->getOperands(), unwrap), need);
  llvm::erase_if(part.code, [&](Operation *inner) {
    return llvm::none_of(inner->getResults(), isNeeded);
  });
  llvm::erase_if(part.reads, [&](const Read &read) {
    return !isNeeded(read.getElement());
  });
  return part;
}

void Structured::emitCode(Promoter &body,
                          function_ref<Value(const Read &)> readElement,
                          function_ref<Value(unsigned)> emitIndex) const {
  for (const Read &read : reads)
    body.bind(read.getElement(),
              read.map ? readElement(read) : body.get(read.getTensor()));
  for (Operation *inner : code) {
    if (auto index = dyn_cast<linalg::IndexOp>(inner))
      body.bind(index, emitIndex(index.getDim()));
    else
      body.copy(inner);
  }
}

bool Structured::spansAllLoops(AffineMap map) const {
  return map &&
         llvm::all_of(llvm::seq<unsigned>(sizes.size()), [&](unsigned loop) {
           return sizes[loop] == 1 || map.isFunctionOfDim(loop);
         });
}

RowsOp softmax::convertToRows(const Structured &structured) {
  Operation *op = structured.op;
  // A result must span each row dimension, also one of size 1.
  unsigned rank = structured.sizes.size();
  SmallVector<int64_t> axes;
  for (unsigned loop = 0; loop < rank; ++loop)
    if (structured.reduced.test(loop) ||
        !structured.results.front().map.isFunctionOfDim(loop))
      axes.push_back(loop);
  RowsBuilder builder(op, rank, axes);
  Promoter body(builder);
  structured.emitCode(
      body,
      [&](const Structured::Read &read) {
        return builder.read(read.getTensor(), read.map);
      },
      [&](unsigned loop) { return IndexOp::create(builder.b, loop); });
  for (const Structured::Result &result : structured.results) {
    Type type = result.tensor.getType();
    auto splat = dyn_cast<tensor::SplatOp>(op);
    Value model = isa<DestinationStyleOpInterface>(op)
                      ? Value(result.tensor)
                      : op->getOperands().back();
    Value element = body.get(result.element);
    if (result.combiner) {
      auto fill = result.start->get().getDefiningOp<linalg::FillOp>();
      element = body.reduce(
          result.combiner, element,
          fill && fill.value().getType() == getElementTypeOrSelf(type)
              ? body.get(fill.value())
              : body.widen(builder.read(result.start->get(), result.map)));
    }
    builder.write(splat ? tensor::EmptyOp::create(builder.outside, type,
                                                  splat.getDynamicSizes())
                        : emitInit(builder.outside, type, model),
                  result.map, element);
  }
  RowsOp rows = builder.finishIfLegal();
  if (Attribute phase = op->getDiscardableAttr(kPhase); phase && rows)
    rows->setDiscardableAttr(kPhase, phase);
  return rows;
}
