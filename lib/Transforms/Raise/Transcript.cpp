#include "Transcript.h"

#include "../Roundings.h"
#include "../Tidy.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::softmax;
using Kind = Node::Kind;

static SmallVector<int64_t> getRange(bool isWanted, int64_t from, int64_t to) {
  return llvm::to_vector(llvm::seq(isWanted ? from : to, to));
}

Transcript::Transcript(const Graph &graph, const SplitDomain &domain,
                       const Trace &trace, Operation *anchor,
                       ArrayRef<unsigned> dims, bool contracts)
    : graph(graph), domain(domain), trace(trace), anchor(anchor), dims(dims),
      builder(anchor, dims.size(),
              getRange(contracts, std::ssize(dims) - 3, std::ssize(dims) - 2),
              getRange(contracts, std::ssize(dims) - 2, std::ssize(dims))) {}

Transcript::Layout Transcript::getLayout(const Position &position) const {
  MLIRContext *context = anchor->getContext();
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
OpFoldResult Transcript::emitSize(unsigned dim) {
  Shapes::Size size = domain.sizes[dim];
  for (const Node *node :
       size.first ? ArrayRef(trace.order) : ArrayRef<const Node *>()) {
    const Digits *own = llvm::find(node->position, Digits{dim});
    if (isa<BlockArgument>(node->tensor) && own != node->position.end())
      size = Shapes::of(node->tensor, own - node->position.begin());
  }
  return graph.shapes.emit(builder.outside, size);
}

/// The sizes of the layout. A dimension of `model` that stays whole keeps its
/// size.
SmallVector<OpFoldResult> Transcript::emitSizes(const Position &position,
                                                Value model) {
  SmallVector<OpFoldResult> sizes;
  for (auto [own, digits] : llvm::enumerate(position)) {
    if (digits.empty())
      sizes.push_back(builder.b.getIndexAttr(1));
    else if (digits.size() == 1 && model)
      sizes.push_back(graph.shapes.emit(
          builder.outside, Shapes::of(model, static_cast<int64_t>(own))));
    else
      for (unsigned dim : digits)
        sizes.push_back(emitSize(dim));
  }
  return sizes;
}

void Transcript::write(const Position &position, Type element, Value value) {
  builder.write(tensor::EmptyOp::create(builder.outside,
                                        emitSizes(position, nullptr), element),
                getLayout(position).map, value);
}

/// Whether `tensor` is the constant 0, 1, 2, ...
static bool isIota(Value tensor) {
  DenseIntElementsAttr numbers;
  return matchPattern(tensor, m_Constant(&numbers)) &&
         llvm::all_of(llvm::enumerate(numbers), [](const auto &each) {
           return each.value() == each.index();
         });
}

Value Transcript::read(const Node &node) {
  SplatElementsAttr splat;
  if (matchPattern(node.tensor, m_Constant(&splat)))
    return arith::ConstantOp::create(builder.b,
                                     splat.getSplatValue<TypedAttr>());
  if (isIota(node.tensor)) {
    Digits flat;
    for (const Digits &digits : node.position)
      flat.append(digits);
    return arith::IndexCastOp::create(
        builder.b, getElementTypeOrSelf(node.tensor), emitIndex(flat));
  }
  Layout layout = getLayout(node.position);
  Value tensor = node.tensor;
  if (layout.map.getNumResults() != node.position.size() ||
      !isOperandMap(layout.map, tensor))
    tensor = emitExpansion(builder.outside, tensor, layout.groups,
                           emitSizes(node.position, tensor));
  return builder.read(tensor, layout.map);
}

Value Transcript::emitIndex(const Digits &digits) {
  ImplicitLocOpBuilder &b = builder.b;
  Value index = arith::ConstantIndexOp::create(b, 0);
  for (unsigned dim : digits) {
    index =
        b.createOrFold<arith::MulIOp>(SizeOp::create(b, getPlace(dim)), index);
    index =
        b.createOrFold<arith::AddIOp>(IndexOp::create(b, getPlace(dim)), index);
  }
  return index;
}

Value Transcript::emitScalar(const Node &node, Value scalar, Promoter &body,
                             ArrayRef<Value> stored) {
  for (Value each : stored)
    body.bind(each, store(node, each));
  builder.b.setLoc(node.code->op->getLoc());
  node.code->keepOnly(scalar, stored)
      .emitCode(
          body,
          [&](const Structured::Read &read) {
            return get(
                trace.get(read.getTensor(), project(read.map, node.loops)));
          },
          [&](unsigned loop) { return emitIndex(node.loops[loop]); });
  return body.get(scalar);
}

/// Reads `scalar` from the result of a program of its own. That has the depth
/// or the features last, where the generators like them.
Value Transcript::store(const Node &node, Value scalar) {
  Digits span = findSpan(node.code->keepOnly(scalar), node.loops);
  llvm::sort(span,
             [&](unsigned x, unsigned y) { return getPlace(x) < getPlace(y); });
  Position position;
  for (unsigned dim : span)
    position.push_back({dim});
  Transcript other(graph, domain, trace, anchor, span, /*contracts=*/false);
  Promoter body(other.builder);
  other.write(position, scalar.getType(),
              other.emitScalar(node, scalar, body, {}));
  RowsOp rows = other.builder.finishIfLegal();
  hasFailed |= !rows;
  return rows ? builder.read(rows.getResult(0), getLayout(position).map)
              : builder.f.constant(scalar.getType(), 0);
}

/// Whether a dot product stays in range without the factors of this operand.
/// Queries of 1e20 may come with a factor of 1e-20.
static bool mayMoveFactors(const Multiple &operand) {
  return operand.core.getType().isF16() ||
         llvm::all_of(
             llvm::concat<const Value>(operand.factors, operand.divisors),
             [](Value factor) {
               double size = std::abs(getConstant(factor).value_or(0));
               return 0x1p-8 <= size && size <= 0x1p8;
             });
}

/// The sum of `term` along the depth.
Value Transcript::emitDot(Value term) {
  FloatBuilder &f = builder.f;
  Block *block = builder.b.getBlock();
  DenseSet<Value> varying;
  for (BlockArgument argument : block->getArguments())
    if (builder.getMap(argument).isFunctionOfDim(getPlace(SplitDomain::kDepth)))
      varying.insert(argument);
  for (Operation &op : *block)
    spreadVariation(&op, varying);

  Multiple whole(term, varying);
  auto product = whole.core.getDefiningOp<arith::MulFOp>();
  hasFailed |= !product;
  if (!product)
    return term;
  Multiple query(product.getLhs(), varying), key(product.getRhs(), varying);
  hasFailed |= !mayMoveFactors(query) || !mayMoveFactors(key);
  if (auto first = dyn_cast<BlockArgument>(query.core);
      first &&
      builder.getMap(first).isFunctionOfDim(getPlace(SplitDomain::kKey)))
    std::swap(query, key);

  // One factor, so that it can become the rate.
  Type type = term.getType();
  Value factor = f.constant(type, 1), divisor = factor;
  for (const Multiple *part : {&whole, &query, &key}) {
    for (Value each : part->factors)
      factor =
          builder.b.createOrFold<arith::MulFOp>(f.convert(each, type), factor);
    for (Value each : part->divisors)
      divisor =
          builder.b.createOrFold<arith::MulFOp>(f.convert(each, type), divisor);
    if (part->isNegated)
      factor = builder.b.createOrFold<arith::NegFOp>(factor);
  }
  Value dot = DotOp::create(builder.b, type, query.core, key.core);
  return builder.b.createOrFold<arith::DivFOp>(
      builder.b.createOrFold<arith::MulFOp>(dot, factor), divisor);
}

Value Transcript::emitCode(const Node &node) {
  const Structured::Result &result = *node.code->findResult(node.tensor);
  Promoter body(builder);
  Value element = emitScalar(node, result.element, body, node.stored);
  if (!result.combiner)
    return element;
  Value start = body.widen(get(trace.get(result.start->get(), node.position)));
  if (node.kind == Kind::Dot) {
    Value dot = emitDot(element);
    return isConstant(start, 0) ? dot : builder.f.add(dot, start);
  }
  return node.code->reducesOneElement()
             ? body.combine(result.combiner, element, start)
             : body.reduce(result.combiner, element, start);
}

Value Transcript::emitSoftmax(const Node &node) {
  auto op = node.tensor.getDefiningOp<SoftmaxOp>();
  FloatBuilder &f = builder.f;
  auto isF64 = [](Type type) { return getElementTypeOrSelf(type).isF64(); };
  Type stored = getElementTypeOrSelf(node.tensor);
  Type type = isF64(stored) || llvm::any_of(op->getOperandTypes(), isF64)
                  ? builder.b.getF64Type()
                  : builder.b.getF32Type();
  Value x = f.convert(get(*node.operands.front()), type);
  if (FloatAttr constant = op.getConstantTemperatureAttr())
    x = f.div(x, f.constant(type, constant.getValueAsDouble()));
  else if (op.getTemperature())
    x = f.div(x, f.convert(get(*node.operands.back()), type));
  Value y = softmax::emitSoftmax(builder.b, x, op.getZeroMaskedRows());
  return f.convert(y, isF64(stored) ? stored : builder.b.getF32Type());
}

Value Transcript::get(const Node &node) {
  if (Value known = elements.lookup(&node))
    return known;
  Location reader = builder.b.getLoc();
  builder.b.setLoc(node.tensor.getLoc());
  Value element = node.kind == Kind::Input     ? read(node)
                  : node.kind == Kind::Copy    ? get(*node.operands.front())
                  : node.kind == Kind::Softmax ? emitSoftmax(node)
                                               : emitCode(node);
  builder.b.setLoc(reader);
  return elements[&node] = element;
}

Results Transcript::emit(ArrayRef<const Node *> outputs, Location loc) {
  builder.outside.setLoc(loc);
  for (const Node *node : outputs)
    write(node->position, getElementTypeOrSelf(node->tensor), get(*node));
  RowsOp rows = hasFailed ? nullptr : builder.finishIfLegal();
  if (!rows)
    return {};
  dropRoundings(rows);
  Results results;
  for (auto [node, result] : llvm::zip(outputs, rows.getResults()))
    results.push_back(emitCollapse(builder.outside, result,
                                   getLayout(node->position).groups,
                                   node->tensor.getType()));
  return results;
}
