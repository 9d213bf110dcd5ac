#include "Attention.h"

#include "Transcript.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::softmax;

SmallVector<Operation *> softmax::findWeightedSums(Block &block) {
  SmallVector<Operation *> sums;
  DenseSet<Value> exponentials;
  for (Operation &op : block) {
    bool follows = false;
    op.walk([&](Operation *inner) {
      follows |= isa<math::ExpOp, softmax::SoftmaxOp>(inner) ||
                 llvm::any_of(inner->getOperands(), [&](Value operand) {
                   return exponentials.contains(operand);
                 });
    });
    if (!follows || Graph::isSizeQuery(&op))
      continue;
    auto structured = dyn_cast<linalg::LinalgOp>(op);
    if (!structured || structured.getNumReductionLoops() == 0)
      exponentials.insert_range(op.getResults());
    else if (structured.getNumDpsInputs() > 1)
      sums.push_back(&op);
  }
  return sums;
}

namespace {

/// One way to see a sum as the product with the values.
class Attempt {
public:
  Attempt(Graph &graph, const Structured &product, unsigned featureLoop,
          double limit, bool movesFactors);

  /// Fails if the ops are no attention, or if the scores are needed elsewhere.
  LogicalResult findOutputs();
  LogicalResult apply(DenseSet<Operation *> &replaced);

  /// The position of the first op that needs an output before the program.
  double obstacle = kInfinity;

private:
  void detachSizeQueries(Value tensor);

  Graph &graph;
  const Structured &product;
  SplitDomain domain;
  /// The row dimensions, and then the key, the depth and the features.
  SmallVector<unsigned> dims;
  std::optional<Trace> trace;
  Operation *last;
  SmallVector<const Node *> outputs;
};

} // namespace

Attempt::Attempt(Graph &graph, const Structured &product, unsigned featureLoop,
                 double limit, bool movesFactors)
    : graph(graph), product(product), domain(graph.shapes), last(product.op) {
  Position whole(product.sizes.size());
  for (auto [loop, digits] : llvm::enumerate(whole)) {
    if (product.sizes[loop] == 1)
      continue;
    Shapes::Size size = Graph::getLoopSize(product, loop);
    digits = {product.reduced.test(loop) ? SplitDomain::kKey
              : loop == featureLoop      ? SplitDomain::kFeatures
                                         : domain.addRowDim(size)};
    domain.sizes[digits.front()] = size;
  }
  // A trace that splits a dimension starts again.
  Position loops;
  for (size_t count = 0; count != domain.sizes.size();) {
    count = domain.sizes.size();
    loops.clear();
    for (const Digits &digits : whole)
      loops.push_back(digits.empty() ? digits
                                     : domain.getParts(digits.front()));
    trace.emplace(graph, domain, product, loops, limit, movesFactors);
  }
  for (const Digits &digits : loops)
    llvm::copy_if(digits, std::back_inserter(dims),
                  [](unsigned dim) { return dim > SplitDomain::kFeatures; });
  dims.append({SplitDomain::kKey, SplitDomain::kDepth, SplitDomain::kFeatures});
}

LogicalResult Attempt::findOutputs() {
  if (!trace->isAttention())
    return failure();
  for (Operation *member : trace->members)
    if (graph.getPosition(member) > graph.getPosition(last))
      last = member;

  SmallVector<double> needs;
  DenseSet<Value> computed;
  for (const Node *node : trace->order) {
    if (!node->followsDot || !computed.insert(node->tensor).second)
      continue;
    size_t count = needs.size();
    for (Operation *reader : trace->findReaders(node->tensor))
      if (!trace->members.contains(reader))
        needs.push_back(graph.getPosition(reader));
    if (needs.size() == count)
      continue;
    if (spans(node->position, SplitDomain::kKey))
      return failure();
    outputs.push_back(node);
  }
  for (double position : needs)
    if (position < graph.getPosition(last))
      obstacle = std::min(obstacle, position);

  // A member must not stay, for another result or for another position.
  for (Operation *member : trace->members)
    for (Value result : member->getResults())
      if (!result.use_empty() && !computed.contains(result))
        obstacle = std::min(obstacle, graph.getPosition(member));
  for (const Node *node : trace->order)
    if (!node->followsDot && computed.contains(node->tensor))
      for (Operation *reader : trace->findReaders(node->tensor))
        if (trace->members.contains(reader))
          obstacle = std::min(obstacle, graph.getPosition(reader));
  return success(!outputs.empty());
}

/// Lets the ops that ask `tensor` for a size ask an empty tensor.
void Attempt::detachSizeQueries(Value tensor) {
  auto isQuery = [](OpOperand &use) {
    return Graph::isSizeQuery(use.getOwner());
  };
  if (llvm::none_of(tensor.getUses(), isQuery))
    return;
  Operation *source = tensor.getDefiningOp(), *next = source->getNextNode();
  ImplicitLocOpBuilder b(tensor.getLoc(), next);
  auto type = cast<RankedTensorType>(tensor.getType());
  SmallVector<Value> sizes;
  for (int64_t dim = 0; dim < type.getRank(); ++dim)
    if (type.isDynamicDim(dim))
      sizes.push_back(getValueOrCreateConstantIndexOp(
          b, b.getLoc(), graph.shapes.emit(b, Shapes::of(tensor, dim))));
  tensor.replaceUsesWithIf(tensor::EmptyOp::create(b, type, sizes), isQuery);
  graph.renumber(source, next);
}

LogicalResult Attempt::apply(DenseSet<Operation *> &replaced) {
  Operation *next = last->getNextNode();
  Results results =
      Transcript(graph, domain, *trace, next, dims, /*contracts=*/true)
          .emit(outputs, product.op->getLoc());
  graph.renumber(last, next);
  for (Operation *emitted = last->getNextNode(); emitted != next;
       emitted = emitted->getNextNode())
    replaced.insert(emitted);
  if (results.empty())
    return failure();
  for (const Node *node : trace->order)
    if (node->kind != Node::Kind::Input &&
        replaced.insert(node->tensor.getDefiningOp()).second)
      detachSizeQueries(node->tensor);
  for (Operation *member : trace->members)
    graph.markRaised(member);
  for (auto [node, result] : llvm::zip(outputs, results)) {
    Value tensor = node->tensor;
    graph.shapes.inherit(result, tensor);
    tensor.replaceUsesWithIf(result, [&](OpOperand &use) {
      Operation *top = graph.block.findAncestorOpInBlock(*use.getOwner());
      return !top || graph.getPosition(top) >= graph.getPosition(next);
    });
  }
  return success();
}

bool softmax::raiseAttention(Graph &graph, Operation *op,
                             DenseSet<Operation *> &replaced) {
  const Structured *product = graph.lookup(op);
  if (!product || !product->sums() || product->results.size() != 1 ||
      product->getLongReductions().size() != 1)
    return false;
  for (unsigned loop :
       llvm::reverse(llvm::seq<unsigned>(product->sizes.size()))) {
    int64_t size = product->sizes[loop];
    if (product->reduced.test(loop) || size < 2 || size > kMaxHeadSize)
      continue;
    bool movesFactors = true;
    for (double limit = kInfinity; limit > graph.getPosition(op);) {
      Attempt attempt(graph, *product, loop, limit, movesFactors);
      if (failed(attempt.findOutputs()))
        break;
      if (attempt.obstacle == kInfinity && succeeded(attempt.apply(replaced)))
        return true;
      if (attempt.obstacle < limit)
        limit = attempt.obstacle;
      else if (!std::exchange(movesFactors, false))
        break;
    }
  }
  return false;
}
