#include "Emitter.h"

#include "../Roundings.h"
#include "../Tidy.h"
#include "AttentionRules.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;
using Role = SplitDomain::Role;
using Kind = Structured::Kind;

namespace {

/// What a program and those that it stores its operands with have in common.
struct Task {
  const Group &group;
  ArrayRef<const Member *> members;
  Operation *anchor;
  const IRMapping &replacements;
  function_ref<bool(Value)> isKnown;
  bool hasFailed = false;
};

class Emitter {
public:
  /// The program ranges over `dims`, and keeps their roles if it `reduces`.
  Emitter(Task &task, const Digits &dims, bool reduces);

  std::optional<Emitted> emit(ArrayRef<Element> outputs);

private:
  /// A position, as that of a tensor with a dimension for each digit.
  struct Layout {
    SmallVector<ReassociationIndices> groups;
    AffineMap map;
  };

  int64_t getPlace(unsigned dim) const {
    return llvm::find(dims, dim) - dims.begin();
  }
  SmallVector<int64_t> getPlaces(const Digits &digits) const {
    return llvm::map_to_vector(digits,
                               [&](unsigned dim) { return getPlace(dim); });
  }
  Layout getLayout(const Position &position) const;
  OpFoldResult emitSize(unsigned dim);
  SmallVector<OpFoldResult> emitSizes(const Position &position, Type model);
  Value emitInit(const Element &output);
  RowsOp finish();

  void computeAll(ArrayRef<const Element *> wanted);
  Value get(const Element &element);
  Value load(const Element &element);
  Value emitIndex(const Digits &digits);
  void emitCode(const Member &member, const Structured &code, Promoter &body);
  Value store(const Member &member, Value scalar);
  Value emitDot(Value term);
  Results emitUpstream(const Member &member);
  Results emitBody(const Member &member);
  Value emitSoftmax(const Member &member);

  Task &task;
  const Group &group;
  Digits dims;
  RowsBuilder builder;
  /// The elements of each member's results, by their numbers.
  DenseMap<const Member *, Results> computed;
  SmallVector<const Element *> loaded;
};

} // namespace

Emitter::Emitter(Task &task, const Digits &dims, bool reduces)
    : task(task), group(task.group), dims(dims),
      builder(task.anchor, dims.size(),
              getPlaces(reduces ? group.domain.getAll(Role::Axis) : Digits()),
              getPlaces(reduces ? group.sides : Digits())) {
  builder.outside.setLoc(group.seed.op->op->getLoc());
}

Emitter::Layout Emitter::getLayout(const Position &position) const {
  MLIRContext *context = task.anchor->getContext();
  Layout layout;
  SmallVector<AffineExpr> results;
  for (const Digits &digits : position) {
    int64_t first = std::ssize(results);
    for (unsigned dim : digits)
      results.push_back(getAffineDimExpr(getPlace(dim), context));
    if (digits.empty())
      results.push_back(getAffineConstantExpr(0, context));
    layout.groups.push_back(
        llvm::to_vector<2>(llvm::seq<int64_t>(first, std::ssize(results))));
  }
  layout.map = AffineMap::get(dims.size(), 0, results, context);
  return layout;
}

/// From an input if one has it: JAX takes sizes from arguments on the device.
OpFoldResult Emitter::emitSize(unsigned dim) {
  const Shapes &shapes = group.graph.shapes;
  Shapes::Size size = shapes.findEarliest(group.domain.getSize(dim));
  for (const Element *input : llvm::reverse(loaded)) {
    const Digits *own = llvm::find(input->position, Digits{dim});
    if (size.first && isa<BlockArgument>(input->tensor) &&
        own != input->position.end())
      size = Shapes::of(input->tensor, own - input->position.begin());
  }
  return shapes.emit(builder.outside, size);
}

/// The sizes of the layout. A dimension of `model` that stays whole is as
/// static as it was.
SmallVector<OpFoldResult> Emitter::emitSizes(const Position &position,
                                             Type model) {
  ImplicitLocOpBuilder &b = builder.outside;
  SmallVector<OpFoldResult> sizes;
  for (auto [own, digits] : llvm::enumerate(position)) {
    if (digits.empty()) {
      sizes.push_back(b.getIndexAttr(1));
    } else if (digits.size() > 1 || !model) {
      for (unsigned dim : digits)
        sizes.push_back(emitSize(dim));
    } else if (int64_t size = cast<ShapedType>(model).getDimSize(own);
               ShapedType::isStatic(size)) {
      sizes.push_back(b.getIndexAttr(size));
    } else {
      sizes.push_back(getValueOrCreateConstantIndexOp(
          b, b.getLoc(), emitSize(digits.front())));
    }
  }
  return sizes;
}

/// A program's own destination is kept if it is an argument, whose size the
/// call then checks.
Value Emitter::emitInit(const Element &output) {
  auto result = cast<OpResult>(output.tensor);
  AffineMap map = getLayout(output.position).map;
  if (auto rows = dyn_cast<RowsOp>(result.getOwner())) {
    Value init = rows.getTiedOpOperand(result)->get();
    if (isa<BlockArgument>(init) &&
        map.getNumResults() == output.position.size() &&
        isOperandMap(map, init))
      return init;
  }
  return tensor::EmptyOp::create(builder.outside,
                                 emitSizes(output.position, result.getType()),
                                 getElementTypeOrSelf(result));
}

/// Whether `tensor` is the constant 0, 1, 2, ...
static bool isIota(Value tensor) {
  DenseIntElementsAttr numbers;
  return matchPattern(tensor, m_Constant(&numbers)) &&
         llvm::all_of(llvm::enumerate(numbers), [](const auto &each) {
           return each.value() == each.index();
         });
}

Value Emitter::load(const Element &element) {
  ImplicitLocOpBuilder &b = builder.b;
  Layout layout = getLayout(element.position);
  Value tensor = task.replacements.lookupOrDefault(element.tensor);
  bool isReshaped = layout.map.getNumResults() != element.position.size() ||
                    !isOperandMap(layout.map, tensor);
  // A factor that is the same for all queries must not count as one of them.
  bool findsProducts = group.seed.features.has_value();
  SplatElementsAttr splat;
  if (matchPattern(tensor, m_Constant(&splat)) &&
      (findsProducts || !group.isContracted(element.position)))
    return arith::ConstantOp::create(b, splat.getSplatValue<TypedAttr>());
  if (findsProducts && isIota(tensor))
    return arith::IndexCastOp::create(b, getElementTypeOrSelf(tensor),
                                      emitIndex(flatten(element.position)));
  task.hasFailed |= !task.isKnown(element.tensor);
  loaded.push_back(&element);
  if (isReshaped)
    tensor = emitExpansion(builder.outside, tensor, layout.groups,
                           emitSizes(element.position, tensor.getType()));
  return builder.read(tensor, layout.map);
}

Value Emitter::get(const Element &element) {
  auto found = computed.find(element.member);
  return found == computed.end()
             ? load(element)
             : found->second[cast<OpResult>(element.tensor).getResultNumber()];
}

Value Emitter::emitIndex(const Digits &digits) {
  ImplicitLocOpBuilder &b = builder.b;
  if (digits.empty())
    return arith::ConstantIndexOp::create(b, 0);
  Value index = IndexOp::create(b, getPlace(digits.front()));
  for (unsigned dim : llvm::drop_begin(digits)) {
    index = arith::MulIOp::create(b, index, SizeOp::create(b, getPlace(dim)));
    index = arith::AddIOp::create(b, index, IndexOp::create(b, getPlace(dim)));
  }
  return index;
}

void Emitter::emitCode(const Member &member, const Structured &code,
                       Promoter &body) {
  builder.b.setLoc(member.op->getLoc());
  code.emitCode(
      body,
      [&](const Structured::Read &read) {
        // A program's rounding for storage is dropped, as between two programs.
        const Element &operand = member.getOperand(read.operand);
        Value element = get(operand), exact = stripRounding(element);
        return exact.getType().isF32() ? exact : element;
      },
      [&](unsigned loop) { return emitIndex(member.loops[loop]); });
}

/// The operands that `code`, which is a part of the member's, reads.
static SmallVector<const Element *> listOperands(const Member &member,
                                                 const Structured &code) {
  SmallVector<const Element *> operands;
  for (const Structured::Read &read : code.reads)
    if (read.map)
      operands.push_back(&member.getOperand(read.operand));
  return operands;
}

/// Reads `scalar` from the result of a program of its own. That has the depth
/// or the features last, where the generators like them.
Value Emitter::store(const Member &member, Value scalar) {
  Structured part = member.code->keepOnly(scalar);
  Digits span = findSpan(part, member.loops);
  llvm::sort(span,
             [&](unsigned x, unsigned y) { return getPlace(x) < getPlace(y); });
  Position position;
  for (unsigned dim : span)
    position.push_back({dim});
  Emitter other(task, span, /*reduces=*/false);
  other.computeAll(listOperands(member, part));
  Promoter body(other.builder);
  other.emitCode(member, part, body);
  other.builder.write(tensor::EmptyOp::create(other.builder.outside,
                                              other.emitSizes(position, {}),
                                              scalar.getType()),
                      other.getLayout(position).map, body.get(scalar));
  RowsOp rows = other.finish();
  task.hasFailed |= !rows;
  return rows ? builder.read(rows.getResult(0), getLayout(position).map)
              : builder.f.constant(scalar.getType(), 0);
}

/// Whether a dot product stays in range without the factors of this operand.
/// Queries of 1e20 may come with a factor of 1e-20.
static bool mayMoveFactors(const Multiple &operand) {
  return operand.core.getType().isF16() ||
         llvm::all_of(operand.steps, [](const LinearStep &step) {
           double size =
               step.other ? std::abs(getConstant(step.other).value_or(0)) : 1;
           return 0x1p-8 <= size && size <= 0x1p8;
         });
}

/// The sum of `term` along the depth.
Value Emitter::emitDot(Value term) {
  ImplicitLocOpBuilder &b = builder.b;
  FloatBuilder &f = builder.f;
  auto runsAlong = [&](Value value, unsigned dim) {
    auto input = dyn_cast<BlockArgument>(value);
    return input && builder.getMap(input).isFunctionOfDim(getPlace(dim));
  };
  DenseSet<Value> varying;
  for (Value input : b.getBlock()->getArguments())
    if (runsAlong(input, group.sides.front()))
      varying.insert(input);
  for (Operation &op : *b.getBlock())
    spreadVariation(&op, varying);

  Multiple whole = findMultiple(term, varying);
  auto product = whole.core.getDefiningOp<arith::MulFOp>();
  task.hasFailed |= !product;
  if (!product)
    return term;
  Multiple query = findMultiple(product.getLhs(), varying),
           key = findMultiple(product.getRhs(), varying);
  task.hasFailed |= !mayMoveFactors(query) || !mayMoveFactors(key);
  if (runsAlong(query.core, group.domain.getAll(Role::Axis).front()))
    std::swap(query, key);

  // One factor, so that it can become the rate.
  Type type = term.getType();
  Value factor = f.constant(type, 1), divisor = factor;
  for (const LinearStep &step :
       llvm::concat<const LinearStep>(whole.steps, query.steps, key.steps)) {
    if (step.kind == LinearStep::Kind::Negate)
      factor = b.createOrFold<arith::NegFOp>(factor);
    if (!step.other)
      continue;
    Value &total = step.kind == LinearStep::Kind::Divide ? divisor : factor;
    total = b.createOrFold<arith::MulFOp>(f.convert(step.other, type), total);
  }
  Value dot = DotOp::create(b, type, query.core, key.core);
  return b.createOrFold<arith::DivFOp>(
      b.createOrFold<arith::MulFOp>(dot, factor), divisor);
}

/// f16 and bf16 arithmetic is done in f32.
Results Emitter::emitUpstream(const Member &member) {
  const Structured &code = *member.code;
  Promoter body(builder);
  for (Value scalar : member.stored)
    body.bind(scalar, store(member, scalar));
  if (member.stored.empty())
    emitCode(member, code, body);
  else
    emitCode(member, code.keepOnly(code.results.front().element, member.stored),
             body);
  Results elements(member.op->getNumResults());
  for (const Structured::Result &result : code.results) {
    Value &element = elements[result.tensor.getResultNumber()];
    element = body.get(result.element);
    if (!result.combiner)
      continue;
    Value start = body.widen(get(member.getOperand(result.start)));
    if (member.isDot) {
      element = emitDot(element);
      element = isConstant(start, 0) ? element : builder.f.add(element, start);
    } else {
      element = group.reduces(member)
                    ? body.reduce(result.combiner, element, start)
                    : body.combine(result.combiner, element, start);
    }
  }
  return elements;
}

/// Copies the body of a row program.
Results Emitter::emitBody(const Member &member) {
  ImplicitLocOpBuilder &b = builder.b;
  IRMapping copies;
  for (const Structured::Read &read : member.code->reads)
    copies.map(read.element, builder.round(get(member.getOperand(read.operand)),
                                           read.element.getType()));
  for (Value value : member.code->captured)
    if (auto constant = value.getDefiningOp<arith::ConstantOp>())
      b.clone(*constant, copies);
  auto getSide = [&](auto op) {
    return getPlace(member.loops[op.getDim()].front());
  };
  for (Operation *inner : member.code->code) {
    b.setLoc(inner->getLoc());
    auto widened = dyn_cast<arith::ExtFOp>(inner);
    Value narrow = widened ? copies.lookupOrDefault(widened.getIn()) : nullptr;
    if (auto index = dyn_cast<IndexOp>(inner))
      copies.map(index, emitIndex(member.loops[index.getDim()]));
    else if (auto size = dyn_cast<SizeOp>(inner))
      copies.map(size, emitLength(b, getPlaces(member.loops[size.getDim()])));
    else if (narrow && stripRounding(narrow) != narrow)
      copies.map(widened.getResult(),
                 builder.f.convert(stripRounding(narrow), widened.getType()));
    else
      TypeSwitch<Operation *>(b.clone(*inner, copies))
          .Case<LargestOp, SideSumOp>([&](auto op) { op.setDim(getSide(op)); })
          .Case([](DotOp dot) { dot.removeDimAttr(); });
  }
  return llvm::map_to_vector(
      cast<RowsOp>(member.op).getYielded(),
      [&](Value value) { return copies.lookupOrDefault(value); });
}

Value Emitter::emitSoftmax(const Member &member) {
  auto op = cast<SoftmaxOp>(member.op);
  FloatBuilder &f = builder.f;
  auto isF64 = [](Type type) { return getElementTypeOrSelf(type).isF64(); };
  Type stored = getElementTypeOrSelf(op.getType());
  Type type = isF64(stored) || llvm::any_of(op->getOperandTypes(), isF64)
                  ? builder.b.getF64Type()
                  : builder.b.getF32Type();
  Value x = f.convert(get(member.operands.front()), type);
  if (FloatAttr constant = op.getConstantTemperatureAttr())
    x = f.div(x, f.constant(type, constant.getValueAsDouble()));
  else if (op.getTemperature())
    x = f.div(x, f.convert(get(member.operands.back()), type));
  Value y = softmax::emitSoftmax(builder.b, x, op.getZeroMaskedRows());
  return f.convert(y, isF64(stored) ? stored : builder.b.getF32Type());
}

/// Emits the members that `wanted` needs.
void Emitter::computeAll(ArrayRef<const Element *> wanted) {
  DenseSet<const Member *> needed;
  for (const Element *element : wanted)
    needed.insert(element->member);
  for (const Member *member : llvm::reverse(task.members)) {
    if (!needed.contains(member))
      continue;
    if (member->stored.empty()) {
      for (const Element &operand : member->operands)
        needed.insert(operand.member);
      continue;
    }
    const Structured::Result &result = member->code->results.front();
    needed.insert(member->getOperand(result.start).member);
    for (const Element *operand : listOperands(
             *member, member->code->keepOnly(result.element, member->stored)))
      needed.insert(operand->member);
  }
  for (const Member *member : task.members) {
    if (!needed.contains(member))
      continue;
    builder.b.setLoc(member->op->getLoc());
    Results elements;
    if (!member->code)
      elements = {get(member->operands.front())};
    else if (member->code->kind == Kind::Softmax)
      elements = {emitSoftmax(*member)};
    else if (member->code->kind == Kind::Program)
      elements = emitBody(*member);
    else
      elements = emitUpstream(*member);
    computed[member] = std::move(elements);
  }
}

/// Only an operand can give a dimension its size.
RowsOp Emitter::finish() {
  for (auto [place, dim] : llvm::enumerate(dims))
    if (!builder.spans(place))
      builder.read(tensor::EmptyOp::create(builder.outside, {emitSize(dim)},
                                           builder.b.getI1Type()),
                   getLayout({{dim}}).map);
  return task.hasFailed ? nullptr : builder.finishIfLegal();
}

std::optional<Emitted> Emitter::emit(ArrayRef<Element> outputs) {
  computeAll(llvm::to_vector(llvm::make_pointer_range(outputs)));
  for (const Element &output : outputs)
    builder.write(emitInit(output), getLayout(output.position).map,
                  get(output));
  Emitted emitted{finish()};
  if (!emitted.rows)
    return std::nullopt;
  if (llvm::any_of(task.members, [](const Member *member) {
        return member->code && member->code->kind != Kind::Program;
      }))
    dropRoundings(emitted.rows);
  for (auto [output, result] : llvm::zip(outputs, emitted.rows.getResults()))
    emitted.results.push_back(emitCollapse(builder.outside, result,
                                           getLayout(output.position).groups,
                                           output.tensor.getType()));
  return emitted;
}

std::optional<Emitted> softmax::emitProgram(const Group &group,
                                            ArrayRef<const Member *> members,
                                            ArrayRef<Element> outputs,
                                            Operation *anchor,
                                            const IRMapping &replacements,
                                            function_ref<bool(Value)> isKnown) {
  Task task{group, members, anchor, replacements, isKnown};
  // Without reductions, it needs no other dimensions than its outputs have.
  Digits first = flatten(outputs.front().position);
  bool reduces =
      llvm::any_of(members,
                   [&](const Member *each) { return group.reduces(*each); }) ||
      llvm::any_of(outputs, [&](const Element &output) {
        return !std::ranges::is_permutation(flatten(output.position), first);
      });
  Digits dims = group.domain.getAll();
  if (!reduces)
    llvm::erase_if(
        dims, [&](unsigned dim) { return !llvm::is_contained(first, dim); });
  return Emitter(task, dims, reduces).emit(outputs);
}
