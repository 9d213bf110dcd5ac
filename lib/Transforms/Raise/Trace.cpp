#include "Trace.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"
#include "softmax/Support/Storage.h"
#include <set>

using namespace mlir;
using namespace mlir::softmax;
using Kind = Node::Kind;

constexpr unsigned kKey = SplitDomain::kKey, kDepth = SplitDomain::kDepth,
                   kFeatures = SplitDomain::kFeatures;

/// With more, each of many products would look at all the others.
constexpr unsigned kMaxUses = 256;

Multiple::Multiple(Value value, const DenseSet<Value> &varying,
                   bool takesFactors)
    : core(value) {
  while (isa_and_present<arith::ExtFOp, arith::NegFOp, arith::MulFOp,
                         arith::DivFOp>(core.getDefiningOp())) {
    Operation *op = core.getDefiningOp();
    Value next = unwrap(op->getOperand(0));
    if (op->getNumOperands() == 2) {
      Value factor = unwrap(op->getOperand(1));
      if (isa<arith::MulFOp>(op) && varying.contains(factor))
        std::swap(next, factor);
      if (varying.contains(factor) || !takesFactors)
        return;
      (isa<arith::MulFOp>(op) ? factors : divisors).push_back(factor);
    }
    isNegated ^= isa<arith::NegFOp>(op);
    core = next;
  }
}

void softmax::spreadVariation(Operation *op, DenseSet<Value> &varying) {
  if (llvm::any_of(op->getOperands(), [&](Value operand) {
        return varying.contains(unwrap(operand));
      }))
    varying.insert_range(op->getResults());
}

Digits softmax::findSpan(const Structured &code, const Position &loops) {
  Digits span;
  for (const Structured::Read &read : code.reads)
    for (const Digits &digits :
         read.map ? project(read.map, loops) : Position())
      span.append(digits);
  for (Operation *inner : code.code)
    if (auto index = dyn_cast<linalg::IndexOp>(inner))
      span.append(loops[index.getDim()]);
  llvm::sort(span);
  span.erase(llvm::unique(span), span.end());
  return span;
}

/// The inverse of `project`, for loops that `map` uses.
static Position unproject(AffineMap map, const Position &position) {
  Position loops(map.getNumDims());
  for (auto [result, digits] : llvm::zip(map.getResults(), position))
    if (auto loop = dyn_cast<AffineDimExpr>(result))
      loops[loop.getPosition()] = digits;
  return loops;
}

static bool isRead(const Structured &code, Value scalar) {
  return llvm::any_of(code.reads, [&](const Structured::Read &read) {
    return read.getElement() == scalar;
  });
}

/// The scalars of a node's code that vary along the depth or the features.
DenseSet<Value> Trace::findVarying(const Node &node, unsigned dim) const {
  DenseSet<Value> varying;
  for (const Structured::Read &read : node.code->reads) {
    Position position = read.map ? project(read.map, node.loops) : Position();
    if (spans(position, dim) &&
        (dim != kDepth || get(read.getTensor(), position).variesAlongDepth))
      varying.insert(read.getElement());
  }
  for (Operation *inner : node.code->code) {
    auto index = dyn_cast<linalg::IndexOp>(inner);
    if (index && llvm::is_contained(node.loops[index.getDim()], dim))
      varying.insert(index);
    spreadVariation(inner, varying);
  }
  return varying;
}

/// Whether `scalar` can be an operand of a product. A frontend may have fused
/// its formula into that, and it is then stored if it is no larger than what it
/// is made from.
bool Trace::takeAsMatrix(Node &node, Value scalar) const {
  if (isRead(*node.code, scalar))
    return true;
  Structured part = node.code->keepOnly(scalar);
  Digits span = findSpan(part, node.loops);
  bool isSmall = false;
  for (const Structured::Read &read : part.reads) {
    if (!read.map)
      continue;
    Position position = project(read.map, node.loops);
    if (get(read.getTensor(), position).followsDot)
      return false;
    isSmall |=
        llvm::all_of(span, [&](unsigned dim) { return spans(position, dim); });
  }
  node.stored.push_back(scalar);
  return isSmall;
}

const Node &Trace::read(Node &reader, Value tensor, const Position &position) {
  const Node &operand = visit(tensor, position);
  reader.variesAlongDepth |= operand.variesAlongDepth;
  reader.followsDot |= operand.followsDot;
  reader.followsExp |= operand.followsExp;
  reader.followsSum |= operand.followsSum;
  reader.followsOtherSum |= operand.followsOtherSum;
  return operand;
}

void Trace::readOperands(Node &node) {
  for (const Structured::Read &each : node.code->reads)
    if (each.map)
      read(node, each.getTensor(), project(each.map, node.loops));
  for (const Structured::Result &result : node.code->results)
    if (result.start)
      read(node, result.start->get(), project(result.map, node.loops));
  node.followsExp |= node.followsDot && node.code->takesExponential();
}

bool Trace::expandSoftmax(Node &node, SoftmaxOp op) {
  int64_t rank = std::ssize(node.position);
  Position row, perRow;
  DimSet axes(rank);
  for (int64_t axis : rank ? op.getAxes() : ArrayRef<int64_t>())
    axes.set(normalizeAxis(axis, rank));
  Digits along;
  for (auto [dim, digits] : llvm::enumerate(node.position)) {
    row.push_back(axes.test(dim) ? Digits() : digits);
    if (axes.test(dim))
      along.append(digits);
    else
      perRow.push_back(digits);
  }
  if (along != Digits{kKey} || spans(row, kDepth) || spans(row, kFeatures))
    return false;
  node.kind = Kind::Softmax;
  node.operands.push_back(&read(node, op.getInput(), node.position));
  if (Value temperature = op.getTemperature()) {
    int64_t own = cast<ShapedType>(temperature.getType()).getRank();
    node.operands.push_back(&read(node, temperature,
                                  own == 0      ? Position()
                                  : own == rank ? row
                                                : perRow));
  }
  node.followsExp = node.followsSum = true;
  return node.followsDot;
}

bool Trace::expandElementwise(Node &node) {
  const Structured &code = *node.code;
  bool isCopy = llvm::all_of(code.code, llvm::IsaPred<arith::ExtFOp>);
  bool alongDepth = spans(node.position, kDepth);
  // The values are taken as they are stored. Other ops along the features join
  // only if they may read the result, and not all that led to a residual.
  if (!isCopy && spans(node.position, kFeatures) &&
      (spans(node.position, kKey) || !root ||
       graph.getPosition(code.op) < graph.getPosition(dot)))
    return false;
  if (alongDepth &&
      llvm::any_of(code.code, llvm::IsaPred<arith::AddFOp, arith::SubFOp>))
    return false;
  readOperands(node);
  if (!alongDepth)
    return true;
  // A factor of a query or a key moves out of the dot product.
  DenseSet<Value> varying = findVarying(node, kDepth);
  Value element = code.findResult(node.tensor)->element;
  node.variesAlongDepth = varying.contains(element);
  Value core = Multiple(element, varying, movesFactors).core;
  // The operands of an op on tensors have had this test themselves.
  bool isOnTensors = element == node.tensor;
  return !node.variesAlongDepth ||
         (isOnTensors ? core != element : isRead(code, core));
}

bool Trace::expandDot(Node &node, unsigned loop) {
  const Structured &code = *node.code;
  if (dot || !code.sums() || code.results.size() != 1 ||
      spans(node.position, kFeatures) || code.sizes[loop] < 1 ||
      code.sizes[loop] > kMaxHeadSize)
    return false;
  dot = code.op;
  domain.sizes[kDepth] = {nullptr, code.sizes[loop]};
  node.loops[loop] = {kDepth};
  readOperands(node);
  DenseSet<Value> varying = findVarying(node, kDepth);
  auto term = Multiple(code.results.front().element, varying)
                  .core.getDefiningOp<arith::MulFOp>();
  if (!term || !llvm::all_of(term->getOperands(), [&](Value operand) {
        return takeAsMatrix(
            node, Multiple(unwrap(operand), varying, movesFactors).core);
      })) {
    dot = nullptr;
    return false;
  }
  node.kind = Kind::Dot;
  node.variesAlongDepth = false;
  node.followsDot = true;
  return true;
}

bool Trace::expandReduction(Node &node, unsigned loop) {
  const Structured &code = *node.code;
  if (spans(node.position, kDepth))
    return false;
  if (spans(node.position, kKey))
    return expandDot(node, loop);
  bool isRoot = &code == &product && !root;
  if (spans(node.position, kFeatures) != isRoot ||
      !graph.shapes.areEqual(Graph::getLoopSize(code, loop),
                             domain.sizes[kKey]))
    return false;
  node.loops[loop] = {kKey};
  readOperands(node);
  if (!isRoot) {
    node.followsSum |= code.sums() && node.followsExp;
    return node.followsDot;
  }
  DenseSet<Value> varying = findVarying(node, kFeatures);
  return node.followsDot &&
         takeAsMatrix(node,
                      Multiple(code.results.front().element, varying).core);
}

static bool needsNoReshape(const Position &position) {
  return llvm::all_of(position,
                      [](const Digits &digits) { return digits.size() < 2; });
}

bool Trace::expand(Node &node, Operation *op) {
  if (auto named = dyn_cast<softmax::SoftmaxOp>(op))
    return expandSoftmax(node, named);
  node.code = graph.lookup(op);
  if (node.code) {
    const Structured &code = *node.code;
    const Structured::Result *result = code.findResult(node.tensor);
    if (!result)
      return false;
    node.kind = Kind::Code;
    node.loops = unproject(result->map, node.position);
    SmallVector<unsigned> reduced = code.getLongReductions();
    return reduced.empty()
               ? expandElementwise(node)
               : reduced.size() == 1 && expandReduction(node, reduced.front());
  }

  std::optional<Shapes::Copy> copy = graph.shapes.matchCopy(op);
  Value source = copy            ? copy->first
                 : isReshape(op) ? op->getOperand(0)
                                 : Value();
  if (!source || !isPlainTensor(source.getType()))
    return false;
  std::optional<Position> position =
      copy ? project(copy->second, node.position)
           : domain.crossReshape(op, node.position, /*toSource=*/true);
  if (!position)
    return false;
  node.kind = Kind::Copy;
  node.operands.push_back(&read(node, source, *position));
  // The program would only do the same reshape again.
  return node.operands.front()->kind != Kind::Input ||
         needsNoReshape(*position) || !needsNoReshape(node.position);
}

const Node &Trace::visit(Value tensor, const Position &position) {
  if (auto found = nodes.find({tensor.getImpl(), position});
      found != nodes.end())
    return found->second;
  Operation *op = tensor.getDefiningOp();
  Node node{tensor, position};
  // Another softmax is left whole, to be raised and made stable by itself.
  if (!op || op->getBlock() != &graph.block || --budget < 0 ||
      !expand(node, op) ||
      (node.followsDot ? tensor.hasNUsesOrMore(kMaxUses)
                       : node.followsOtherSum)) {
    bool followsOtherSum = node.followsOtherSum || graph.anchors.contains(op);
    SplatElementsAttr splat;
    node = {tensor, position};
    node.followsOtherSum = followsOtherSum;
    node.variesAlongDepth =
        spans(position, kDepth) && !matchPattern(tensor, m_Constant(&splat));
  }
  const Node &added = nodes[{tensor.getImpl(), position}] = std::move(node);
  order.push_back(&added);
  if (added.followsDot)
    members.insert(op);
  return added;
}

SetVector<Operation *> Trace::findReaders(Value tensor) const {
  SetVector<Operation *> readers;
  for (Operation *user : tensor.getUsers()) {
    Operation *top = graph.block.findAncestorOpInBlock(*user);
    top = top ? top : &graph.block.back();
    if (!Graph::isSizeQuery(user) && !graph.isRaised(top) &&
        !isOpTriviallyDead(top))
      readers.insert(top);
  }
  return readers;
}

/// The loops' position, from that in an operand. There is none if the operand
/// is repeated along a loop.
static std::optional<Position>
placeLoops(AffineMap map, ArrayRef<int64_t> sizes, const Position &position) {
  for (auto [loop, size] : llvm::enumerate(sizes))
    if (size != 1 && !map.isFunctionOfDim(loop))
      return std::nullopt;
  return unproject(map, position);
}

/// Gives false if `reader` stays outside. One that broadcasts a value per row
/// has no position yet, and joins if one of its own readers does.
bool Trace::follow(Operation *reader, const Node &node) {
  bool mayWait =
      !spans(node.position, kFeatures) && !spans(node.position, kKey);
  if (const Structured *code = graph.lookup(reader)) {
    // That may start another softmax.
    if (code->takesExponential() && spans(node.position, kFeatures))
      return false;
    for (const Structured::Read &each : code->reads)
      if (std::optional<Position> loops =
              each.getTensor() == node.tensor
                  ? placeLoops(each.map, code->sizes, node.position)
                  : std::nullopt)
        for (const Structured::Result &result : code->results)
          visit(result.tensor, project(result.map, *loops));
    return mayWait || members.contains(reader);
  }
  if (reader->getNumResults() != 1 ||
      !isPlainTensor(reader->getResult(0).getType()))
    return false;
  Value result = reader->getResult(0);
  std::optional<Position> position;
  if (std::optional<Shapes::Copy> copy = graph.shapes.matchCopy(reader)) {
    if (copy->first == node.tensor)
      position = placeLoops(copy->second,
                            cast<ShapedType>(result.getType()).getShape(),
                            node.position);
  } else if (isReshape(reader) && reader->getOperand(0) == node.tensor) {
    position = domain.crossReshape(reader, node.position, /*toSource=*/false);
  }
  if (position)
    visit(result, *position);
  return mayWait || members.contains(reader);
}

Trace::Trace(const Graph &graph, SplitDomain &domain, const Structured &product,
             const Position &loops, double limit, bool movesFactors)
    : movesFactors(movesFactors), graph(graph), domain(domain),
      product(product) {
  const Structured::Result &result = product.results.front();
  root = &visit(result.tensor, project(result.map, loops));
  if (!root->followsExp)
    return;
  // Readers are taken in order. The program must come before the first that
  // stays outside, so no later one can join.
  std::set<std::tuple<double, size_t, Operation *>> readers;
  for (size_t next = 0;;) {
    for (; next < order.size(); ++next)
      if (order[next]->followsDot)
        for (Operation *reader : findReaders(order[next]->tensor))
          readers.emplace(graph.getPosition(reader), next, reader);
    if (readers.empty())
      return;
    auto [position, number, reader] = readers.extract(readers.begin()).value();
    if (position >= limit ||
        (!members.contains(reader) && !follow(reader, *order[number])))
      return;
  }
}

bool Trace::isAttention() const {
  return root->followsExp &&
         llvm::any_of(order, [](const Node *node) { return node->followsSum; });
}
