#include "Structured.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/IRMapping.h"
#include "softmax/Support/Storage.h"

using namespace mlir;
using namespace mlir::softmax;

static bool isPlainTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding() && isStorable(tensor.getElementType());
}

static bool isPlainScalar(Type type) {
  return type.isIndex() || isStorable(type);
}

static bool isArithmetic(Operation *op) {
  return isa_and_present<arith::ArithDialect, math::MathDialect>(
      op->getDialect());
}

/// JAX wraps the scalars of a body in tensors of rank 0.
static Value unwrap(Value value) {
  while (auto extract = value.getDefiningOp<tensor::ExtractOp>()) {
    auto wrapped = extract.getTensor().getDefiningOp<tensor::FromElementsOp>();
    if (!wrapped || wrapped.getElements().size() != 1)
      break;
    value = wrapped.getElements().front();
  }
  return value;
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

std::optional<Structured> Structured::analyze(Operation *op) {
  if (op->getNumResults() == 0 || op->use_empty() ||
      !llvm::all_of(op->getResultTypes(), isPlainTensor) ||
      !llvm::all_of(op->getOperandTypes(), [](Type type) {
        return isPlainTensor(type) || isPlainScalar(type);
      }))
    return std::nullopt;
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

namespace {

/// Copies scalar code into a draft, with each f16 and bf16 value held as f32.
class Promoter {
public:
  explicit Promoter(Draft &draft) : b(draft.b), f(draft.b) {}

  Value widen(Value value) {
    return isNarrow(value.getType())
               ? b.createOrFold<arith::ExtFOp>(b.getF32Type(), value)
               : value;
  }
  void bind(Value value, Value copy) { copies.map(value, widen(copy)); }
  Value get(Value value);
  void copy(Operation *op);
  Value combine(Operation *combiner, Value element, Value start);
  Value reduce(Operation *combiner, Value element, Value start);

private:
  static bool isNarrow(Type type) { return type.isF16() || type.isBF16(); }
  Value fold(Value value);
  Value findLargest(Value element, Value start, bool skipsNaN);

  ImplicitLocOpBuilder &b;
  FloatBuilder f;
  IRMapping copies;
};

} // namespace

Value Promoter::get(Value value) {
  value = unwrap(value);
  if (!copies.contains(value)) {
    auto constant = value.getDefiningOp<arith::ConstantOp>();
    bind(value, constant ? b.clone(*constant)->getResult(0) : value);
  }
  return copies.lookup(value);
}

/// Upstream's folds are exact. They remove a maximum with -inf, for one.
Value Promoter::fold(Value value) {
  Operation *op = value.getDefiningOp();
  SmallVector<Value> folded;
  // A first fold may only put a constant operand last.
  for (int round = 0; round < 2 && op->getNumResults() == 1; ++round)
    if (succeeded(b.tryFold(op, folded)) && !folded.empty())
      return folded.front();
  return value;
}

void Promoter::copy(Operation *op) {
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return get(operand); });
  if (isa<arith::ExtFOp>(op))
    return bind(op->getResult(0),
                f.convert(operands[0], getElementTypeOrSelf(op->getResult(0))));
  if (Type from = isa<arith::BitcastOp>(op)
                      ? getElementTypeOrSelf(op->getOperand(0))
                      : Type();
      from && isNarrow(from))
    operands[0] = f.convert(operands[0], from);

  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  // A rounding that was asked for stays.
  bool keepsType = isa<CastOpInterface, arith::ConstantOp>(op);
  for (auto [value, result] : llvm::zip(op->getResults(), copy->getResults())) {
    Type element = getElementTypeOrSelf(value);
    result.setType(isNarrow(element) && !keepsType ? b.getF32Type() : element);
    bind(value, fold(result));
  }
}

Value Promoter::combine(Operation *combiner, Value element, Value start) {
  Operation *copy = b.clone(*combiner);
  copy->setOperands({element, start});
  copy->getResult(0).setType(element.getType());
  return fold(copy->getResult(0));
}

Value Promoter::findLargest(Value element, Value start, bool skipsNaN) {
  if (!skipsNaN)
    return fold(f.max(MaxOp::create(b, element), start));
  Value absent = f.compare(FloatBuilder::Compare::UNO, element, 0);
  Value lowest = f.like(element, -kInfinity), zero = f.like(element, 0);
  Value top = MaxOp::create(b, f.select(absent, lowest, element));
  Value none =
      f.equals(SumOp::create(b, f.select(absent, zero, f.like(element, 1))), 0);
  return fold(arith::MaxNumFOp::create(b, f.select(none, f.like(top, NAN), top),
                                       start));
}

Value Promoter::reduce(Operation *combiner, Value element, Value start) {
  if (isa<arith::AddFOp>(combiner)) {
    Value sum = SumOp::create(b, element);
    return isConstant(start, 0) ? sum : f.add(sum, start);
  }
  if (isa<arith::MaximumFOp, arith::MaxNumFOp>(combiner))
    return findLargest(element, start, isa<arith::MaxNumFOp>(combiner));
  if (isa<arith::MinimumFOp, arith::MinNumFOp>(combiner)) {
    Value negated = f.neg(element);
    return f.neg(findLargest(negated, fold(f.neg(start)),
                             isa<arith::MinNumFOp>(combiner)));
  }
  // "All" and "any" count the elements that would decide them.
  bool isAll = isa<arith::AndIOp>(combiner);
  Value no = f.constant(b.getF32Type(), 0), yes = f.like(no, 1);
  Value count =
      SumOp::create(b, f.select(element, isAll ? no : yes, isAll ? yes : no));
  if (isAll)
    return fold(arith::AndIOp::create(b, f.equals(count, 0), start));
  return fold(arith::OrIOp::create(
      b, f.compare(FloatBuilder::Compare::OGT, count, 0), start));
}

Results
Structured::emit(Draft &draft, AffineMap places,
                 function_ref<Value(Value, AffineMap)> readElement) const {
  Promoter body(draft);
  for (const Read &read : reads)
    body.bind(read.element ? read.element : read.getTensor(),
              read.map ? readElement(read.getTensor(), read.map.compose(places))
                       : body.get(read.getTensor()));
  for (Operation *inner : code) {
    auto index = dyn_cast<linalg::IndexOp>(inner);
    if (!index)
      body.copy(inner);
    else if (auto dim =
                 dyn_cast<AffineDimExpr>(places.getResult(index.getDim())))
      body.bind(index, softmax::IndexOp::create(draft.b, dim.getPosition()));
    else
      body.bind(index, arith::ConstantIndexOp::create(draft.b, 0));
  }
  return llvm::map_to_vector(results, [&](const Result &result) {
    Value element = body.get(result.element);
    if (!result.combiner)
      return element;
    Value start = body.widen(
        readElement(result.start->get(), result.map.compose(places)));
    if (draft.hasAxes() && reducesOneElement())
      return body.combine(result.combiner, element, start);
    return body.reduce(result.combiner, element, start);
  });
}
