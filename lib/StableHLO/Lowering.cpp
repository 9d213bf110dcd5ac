#include "Lowering.h"

#include "OpLowering.h"
#include "Reader.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Transforms/RegionUtils.h"
#include "softmax/Support/Marks.h"
#include "softmax/Support/Modules.h"
#include "softmax/Support/Storage.h"

#include <map>

using namespace mlir;
using namespace mlir::softmax;
using Origin = StableHLOView::Origin;

namespace {

class Lowering {
public:
  explicit Lowering(std::vector<Origin> *origins) : origins(origins) {}

  void visitRegions(Operation *op);

  bool hasChanged = false;

private:
  void visit(Block &block);
  Values lowerPlain(Operation *op);
  bool record(Operation *op, Operation *description);
  bool lowerLoop(Operation *op);
  bool lowerBranches(Operation *op);
  void notePhase(Operation *op);
  void replace(Operation *op, ValueRange results);
  void mark(Operation *control, Operation *op);

  /// Between the types of StableHLO and those of the ops that replace it.
  Type convert(Type type) const { return origins ? type : makeSignless(type); }
  Value take(ImplicitLocOpBuilder &b, Value value) const;
  Value give(ImplicitLocOpBuilder &b, Value value, Type type) const;
  void retype(Block &block, TypeRange types) const;
  void yield(Block &block, TypeRange types) const;

  std::vector<Origin> *origins;
  /// Values that depend on a cotangent. Unset if the function has none.
  std::optional<DenseSet<Value>> gradients;
};

} // namespace

Value Lowering::take(ImplicitLocOpBuilder &b, Value value) const {
  if (convert(value.getType()) == value.getType())
    return value;
  Values signless;
  b.createOrFold<UnrealizedConversionCastOp>(signless, convert(value.getType()),
                                             value);
  return signless.front();
}

/// `value` may be the scalar that stands for a tensor of rank 0.
Value Lowering::give(ImplicitLocOpBuilder &b, Value value, Type type) const {
  if (value.getType().isInteger() && isa<TensorType>(type))
    value = tensor::FromElementsOp::create(b, convert(type), value);
  if (value.getType() == type)
    return value;
  return UnrealizedConversionCastOp::create(b, type, value).getResult(0);
}

void Lowering::retype(Block &block, TypeRange types) const {
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(block.getParentOp()->getLoc(), &block);
  for (auto [argument, type] : llvm::zip(block.getArguments(), types)) {
    auto uses = llvm::to_vector(llvm::make_pointer_range(argument.getUses()));
    Type old = argument.getType();
    argument.setType(type);
    Value tensor = give(b, argument, old);
    for (OpOperand *use : uses)
      use->set(tensor);
  }
}

static Value takeAs(ImplicitLocOpBuilder &b, Value tensor, Type type) {
  return tensor.getType() == type
             ? tensor
             : b.createOrFold<tensor::ExtractOp>(tensor, ValueRange());
}

void Lowering::yield(Block &block, TypeRange types) const {
  Operation *last = &block.back();
  ImplicitLocOpBuilder b(last->getLoc(), last);
  Values results;
  for (auto [value, type] : llvm::zip(last->getOperands(), types))
    results.push_back(takeAs(b, take(b, value), type));
  scf::YieldOp::create(b, results);
  last->erase();
}

static bool isStatic(Type type) {
  return isPlainTensor(type) && cast<ShapedType>(type).hasStaticShape();
}

/// The description takes the place of `op`, which is kept without its operands.
bool Lowering::record(Operation *op, Operation *description) {
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  Origin origin;
  llvm::SmallBitVector taken(description->getNumOperands());
  for (Value operand : op->getOperands()) {
    auto *use =
        llvm::find_if(description->getOpOperands(), [&](OpOperand &own) {
          return own.get() == operand && !taken[own.getOperandNumber()];
        });
    if (use != description->getOpOperands().end()) {
      taken.set(use->getOperandNumber());
      origin.operands.emplace_back(use->getOperandNumber());
    } else if (DenseElementsAttr constant = findElements(operand)) {
      origin.operands.emplace_back(TypedAttr(constant));
    } else {
      return false;
    }
  }
  if (!captured.empty())
    return false;
  origin.op = op->clone();
  origin.op.get()->setOperands({});
  Builder b(op);
  description->setDiscardableAttr(kNode,
                                  b.getI64IntegerAttr(std::ssize(*origins)));
  if (gradients && isa<func::FuncOp>(op->getParentOp()))
    description->setDiscardableAttr(
        kPhase, b.getI64IntegerAttr(gradients->contains(op->getResult(0))));
  origins->push_back(std::move(origin));
  return true;
}

/// Upstream's verifiers find most of what is wrong with a malformed op.
Values Lowering::lowerPlain(Operation *op) {
  auto isTaken = [&](Type type) { return isStatic(convert(type)); };
  if (op->getNumResults() == 0 ||
      !llvm::all_of(op->getResultTypes(), isTaken) ||
      !llvm::all_of(op->getOperandTypes(), isTaken))
    return {};
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Values operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return take(b, operand); });
  Operation *before = op->getPrevNode();
  Values results = OpLowering(op, operands, origins).run();

  ScopedDiagnosticHandler quiet(op->getContext(), [](Diagnostic &) {});
  bool isValid =
      llvm::equal(results, op->getResultTypes(), [&](Value result, Type type) {
        return result && result.getType() == convert(type);
      });
  for (Operation *made = op->getPrevNode(); made != before && isValid;
       made = made->getPrevNode())
    isValid = succeeded(verify(made));
  if (Operation *last = op->getPrevNode();
      isValid && origins && last != before &&
      isa<DestinationStyleOpInterface>(last))
    isValid = record(op, last);
  if (isValid)
    return results;
  while (op->getPrevNode() != before)
    op->getPrevNode()->erase();
  return {};
}

/// Whether `region` is one block that takes and gives these types.
static bool hasType(Region &region, TypeRange arguments, TypeRange results) {
  return region.hasOneBlock() && !region.front().empty() &&
         region.front().back().getName().getStringRef() == kReturn &&
         llvm::equal(region.getArgumentTypes(), arguments) &&
         llvm::equal(region.front().back().getOperandTypes(), results);
}

void Lowering::mark(Operation *control, Operation *op) {
  if (!origins)
    return;
  control->setDiscardableAttr(
      kNode, Builder(op).getI64IntegerAttr(std::ssize(*origins)));
  Operation *copy = op->cloneWithoutRegions();
  copy->setOperands({});
  origins->push_back({copy});
}

/// A value that never changes is not carried, and a counter is a scalar.
bool Lowering::lowerLoop(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  SmallVector<Type> all(op->getResultTypes());
  Type flag = RankedTensorType::get({}, b.getI1Type());
  if (op->getNumRegions() != 2 || !llvm::equal(op->getOperandTypes(), all) ||
      !hasType(op->getRegion(0), all, flag) ||
      !hasType(op->getRegion(1), all, all))
    return false;
  Block &test = op->getRegion(0).front(), &body = op->getRegion(1).front();
  llvm::BitVector fixed(all.size());
  SmallVector<Type> types;
  Values inits, results(op->getOperands());
  for (auto [number, init] : llvm::enumerate(op->getOperands())) {
    if (body.back().getOperand(number) == body.getArgument(number)) {
      fixed.set(number);
      continue;
    }
    Type type = convert(init.getType()), element = getElementTypeOrSelf(type);
    bool isCounter = !origins && element.isInteger() &&
                     type == RankedTensorType::get({}, element) &&
                     !test.getArgument(number).use_empty();
    types.push_back(isCounter ? element : type);
    inits.push_back(takeAs(b, take(b, init), types.back()));
  }
  body.back().eraseOperands(fixed);
  for (Block *block : {&test, &body}) {
    for (unsigned number : fixed.set_bits())
      block->getArgument(number).replaceAllUsesWith(op->getOperand(number));
    block->eraseArguments(fixed);
  }
  auto loop = scf::WhileOp::create(b, types, inits);
  mark(loop, op);
  for (auto [region, old] : llvm::zip(loop->getRegions(), op->getRegions())) {
    region.takeBody(old);
    retype(region.front(), types);
    visit(region.front());
  }
  yield(body, types);
  auto next = loop.result_begin();
  for (auto [number, result] : llvm::enumerate(results))
    if (!fixed[number])
      result = give(b, *next++, all[number]);
  Operation *last = &test.back();
  b.setInsertionPoint(last);
  scf::ConditionOp::create(
      b,
      origins ? tensor::ExtractOp::create(b, last->getOperand(0), ValueRange())
              : takeAs(b, last->getOperand(0), b.getI1Type()),
      test.getArguments());
  last->erase();
  replace(op, results);
  return true;
}

/// `if`, and `case`, which takes its last branch for any other index.
bool Lowering::lowerBranches(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  bool isCase = op->getName().stripDialect() == "case";
  unsigned count = op->getNumRegions();
  if (op->getNumOperands() != 1 || count == 0 || (!isCase && count != 2) ||
      op->getOperand(0).getType() !=
          RankedTensorType::get({}, b.getIntegerType(isCase ? 32 : 1)) ||
      !llvm::all_of(op->getRegions(), [&](Region &region) {
        return hasType(region, {}, op->getResultTypes());
      }))
    return false;
  auto types = llvm::map_to_vector(op->getResultTypes(),
                                   [&](Type type) { return convert(type); });
  Value choice =
      origins
          ? tensor::ExtractOp::create(b, op->getOperand(0), ValueRange())
          : b.createOrFold<tensor::ExtractOp>(op->getOperand(0), ValueRange());
  Operation *control =
      isCase ? scf::IndexSwitchOp::create(
                   b, types,
                   arith::IndexCastOp::create(b, b.getIndexType(), choice),
                   llvm::to_vector(llvm::seq<int64_t>(count - 1)), count - 1)
             : scf::IfOp::create(b, types, choice).getOperation();
  mark(control, op);
  for (auto [number, old] : llvm::enumerate(op->getRegions())) {
    // The default of a switch comes first.
    Region &region = control->getRegion((number + isCase) % count);
    region.takeBody(old);
    visit(region.front());
    yield(region.front(), types);
  }
  replace(op, control->getResults());
  return true;
}

void Lowering::replace(Operation *op, ValueRange results) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  for (auto [old, result] : llvm::zip(op->getResults(), results)) {
    if (gradients && gradients->erase(old))
      gradients->insert(result);
    old.replaceAllUsesWith(give(b, result, old.getType()));
  }
  op->erase();
  hasChanged = true;
}

void Lowering::notePhase(Operation *op) {
  auto find = [&](Operation *inner) {
    return llvm::any_of(inner->getOperands(),
                        [&](Value each) { return gradients->contains(each); })
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  if (gradients && isa<func::FuncOp>(op->getParentOp()) &&
      op->walk(find).wasInterrupted())
    gradients->insert_range(op->getResults());
}

/// Equal ops have equal keys. A formula often spells one exponential twice.
static std::vector<const void *> makeKey(Operation *op) {
  std::vector<const void *> key{
      op->getName().getAsOpaquePointer(),
      op->getAttrDictionary().getAsOpaquePointer(),
      op->getPropertiesAsAttribute().getAsOpaquePointer()};
  for (Value operand : op->getOperands())
    key.push_back(operand.getAsOpaquePointer());
  for (Type type : op->getResultTypes())
    key.push_back(type.getAsOpaquePointer());
  return key;
}

void Lowering::visit(Block &block) {
  std::map<std::vector<const void *>, Values> known;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    notePhase(&op);
    StringRef name = op.getName().getStringRef();
    // The bodies of other ops of StableHLO work on single elements.
    if (!isStableHLO(&op) || (name.starts_with("sdy.") && op.getNumRegions())) {
      visitRegions(&op);
    } else if (name == "stablehlo.while") {
      lowerLoop(&op);
    } else if (name == "stablehlo.case" || name == "stablehlo.if") {
      lowerBranches(&op);
    } else if (name == "sdy.mesh" && !origins) {
      op.erase();
    } else {
      bool isShared = op.getNumRegions() == 0 ||
                      (name == "stablehlo.reduce" &&
                       llvm::is_contained(Fields(&op).tokens, "applies"));
      Values own, &results = isShared ? known[makeKey(&op)] : own;
      if (results.empty())
        results = lowerPlain(&op);
      if (!results.empty())
        replace(&op, results);
    }
  }
}

void Lowering::visitRegions(Operation *op) {
  auto func = dyn_cast<func::FuncOp>(op);
  if (func && !holdsStableHLO(func))
    return;
  if (func)
    gradients.reset();
  if (auto first = op->getAttrOfType<IntegerAttr>(kCotangentsAttr);
      func && first && first.getValue().ule(func.getNumArguments()))
    gradients.emplace(llvm::from_range,
                      func.getArguments().drop_front(first.getInt()));
  // Only an entry has no callers to change with it.
  bool losesSigns =
      func && !origins && func.isPublic() && func.getBody().hasOneBlock() &&
      isa<func::ReturnOp>(func.front().back()) && op->getParentOp() &&
      SymbolTable::symbolKnownUseEmpty(op, op->getParentOp());
  if (losesSigns)
    retype(func.front(),
           llvm::map_to_vector(func.getArgumentTypes(), makeSignless));
  for (Region &region : op->getRegions())
    for (Block &block : region)
      visit(block);
  if (!losesSigns)
    return;
  Operation *last = &func.front().back();
  ImplicitLocOpBuilder b(last->getLoc(), last);
  for (OpOperand &result : last->getOpOperands())
    result.set(take(b, result.get()));
  func.setType(b.getFunctionType(func.front().getArgumentTypes(),
                                 last->getOperandTypes()));
  // They name shardings, which are gone.
  func.removeArgAttrsAttr();
  func.removeResAttrsAttr();
}

bool softmax::lowerOps(Operation *root, std::vector<Origin> *origins) {
  for (ModuleOp module : listModules(root))
    if (holdsStableHLO(module))
      inlineHelpers(module, /*opensComposites=*/!origins);
  respellRunningSums(root, /*onlyFloats=*/origins);
  Lowering lowering(origins);
  lowering.visitRegions(root);
  return lowering.hasChanged;
}

void softmax::eraseDeadHelpers(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && op->getNumResults() > 0 && isOpTriviallyDead(op))
      op->erase();
  });
}

void softmax::lowerStableHLO(Operation *root) {
  if (holdsStableHLO(root) && lowerOps(root, /*origins=*/nullptr))
    eraseDeadHelpers(root);
}
