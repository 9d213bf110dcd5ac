#include "Graph.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::softmax;

static int combineDegrees(Operation *op, ArrayRef<int> degrees) {
  constexpr int kMaxDegree = 64;
  if (isa<math::ExpOp, math::Exp2Op>(op))
    return 1;
  if (isa<arith::MulFOp, arith::DivFOp>(op))
    return std::clamp(degrees[0] +
                          (isa<arith::MulFOp>(op) ? degrees[1] : -degrees[1]),
                      -kMaxDegree, kMaxDegree);
  if (!op->hasTrait<Reduction>() &&
      !isa<arith::AddFOp, arith::SubFOp, arith::NegFOp, arith::ExtFOp,
           arith::TruncFOp, arith::SelectOp, arith::MaximumFOp,
           arith::MinimumFOp, math::AbsFOp, math::SqrtOp>(op))
    return 0;
  int largest = 0;
  for (int degree : degrees)
    if (degree != 0 && (largest == 0 || degree > largest))
      largest = degree;
  return largest;
}

void Graph::learnDegrees(const Structured &op) {
  auto set = [&](Value value, int degree) {
    if (degree != 0)
      degrees[value] = degree;
  };
  for (const Structured::Read &read : op.reads)
    set(read.getElement(), getDegree(read.getTensor()));
  // A host is as good at GELU's gradient, where an exponential is one of the
  // terms.
  auto isMixed = [&](Operation *inner) {
    return policy.sparesHost && isa<arith::AddFOp, arith::SubFOp>(inner) &&
           llvm::any_of(inner->getOperands(), [&](Value operand) {
             return getDegree(unwrap(operand)) == 0 && !getConstant(operand);
           });
  };
  for (Operation *inner : op.code)
    if (inner->getNumResults() == 1 && !isMixed(inner))
      set(inner->getResult(0),
          combineDegrees(inner, llvm::map_to_vector(
                                    inner->getOperands(), [&](Value operand) {
                                      return getDegree(unwrap(operand));
                                    })));
  // What a matrix product gives counts as an ordinary number.
  if (op.kind == Structured::Kind::Upstream && op.reduces() &&
      llvm::none_of(op.reads, [&](const Structured::Read &read) {
        return op.spansAllLoops(read.map);
      }))
    return;
  for (const Structured::Result &result : op.results)
    set(result.tensor, getDegree(result.element));
}

Graph::Graph(Block &block, const Policy &policy)
    : block(block), policy(policy), shapes(block) {
  // Elementwise functions of an exponential.
  DenseSet<Value> exponentials;
  for (Operation &op : block) {
    std::optional<Structured> found = Structured::analyze(&op);
    if (!found) {
      std::optional<Shapes::Copy> copy = shapes.matchCopy(&op);
      Value source = copy             ? copy->first
                     : isReshape(&op) ? op.getOperand(0)
                                      : Value();
      if (int degree = getDegree(source))
        degrees[op.getResult(0)] = degree;
      if (exponentials.contains(source))
        exponentials.insert(op.getResult(0));
      continue;
    }
    learnDegrees(*found);
    if (!(found->isForeign() ? policy.takesForeign : policy.takesOwn))
      continue;
    auto isExponential = [&](const Structured::Read &read) {
      return found->takesExponential() ||
             exponentials.contains(read.getTensor());
    };
    // A matmul is a sum too, but none of its operands spans all of its loops.
    auto isTerm = [&](const Structured::Read &read) {
      return isExponential(read) && found->spansAllLoops(read.map);
    };
    if (found->isForeign() && found->kind != Structured::Kind::Softmax) {
      if (!found->reduces() && llvm::any_of(found->reads, isExponential))
        exponentials.insert_range(op.getResults());
      if (found->sums() && llvm::any_of(found->reads, isTerm) &&
          (!policy.sparesHost || getDegree(found->results[0].tensor) > 0))
        anchors.insert(&op);
    }
    structured.emplace(&op, std::move(*found));
  }
}

const Structured *Graph::lookup(Operation *op) const {
  auto found = structured.find(op);
  return found == structured.end() ? nullptr : &found->second;
}

Shapes::Size Graph::getLoopSize(const Structured &op, unsigned loop) {
  AffineExpr wanted = getAffineDimExpr(loop, op.op->getContext());
  if (ShapedType::isStatic(op.sizes[loop]))
    return {nullptr, op.sizes[loop]};
  for (const Structured::Result &result : op.results)
    if (std::optional<unsigned> dim = result.map.getResultPosition(wanted))
      return Shapes::of(result.tensor, *dim);
  for (const Structured::Read &read : op.reads)
    if (std::optional<unsigned> dim =
            read.map ? read.map.getResultPosition(wanted) : std::nullopt)
      return Shapes::of(read.getTensor(), *dim);
  // Equal to no other size.
  return {op.op->getResult(0), -2 - static_cast<int64_t>(loop)};
}

bool Graph::isSizeQuery(Operation *op) {
  auto dim = dyn_cast<tensor::DimOp>(op);
  if (!dim)
    return op->getName().getStringRef() == "shape.shape_of" &&
           op->getOperand(0).getDefiningOp<DestinationStyleOpInterface>();
  int64_t index = dim.getConstantIndex().value_or(-1);
  return index >= 0 && dim.getSource().getType().hasRank() &&
         index < dim.getSource().getType().getRank();
}

Operation *Graph::findTop(Operation *user) const {
  Operation *top = block.findAncestorOpInBlock(*user);
  return top ? top : &block.back();
}

SetVector<Operation *> Graph::findReaders(Value tensor) const {
  SetVector<Operation *> readers;
  for (Operation *user : tensor.getUsers())
    if (Operation *top = findTop(user);
        !isSizeQuery(user) && !isOpTriviallyDead(top))
      readers.insert(top);
  return readers;
}

void Graph::detachSizeQueries(Value tensor) const {
  for (Operation *query :
       llvm::filter_to_vector(tensor.getUsers(), isSizeQuery)) {
    auto dim = dyn_cast<tensor::DimOp>(query);
    if (!dim) {
      query->setOperand(0, findShapeSource(tensor));
      continue;
    }
    ImplicitLocOpBuilder b(dim.getLoc(), dim);
    dim.replaceAllUsesWith(getValueOrCreateConstantIndexOp(
        b, b.getLoc(),
        shapes.emit(b,
                    Shapes::of(tensor, dim.getConstantIndex().value_or(0)))));
  }
}

/// Users come later in a block, so one pass from its end does.
void softmax::eraseDead(Block &block, DenseSet<Operation *> candidates) {
  auto isCandidate = [&](Value value) {
    return candidates.contains(value.getDefiningOp());
  };
  for (Operation &op : block)
    if (llvm::any_of(op.getOperands(), isCandidate))
      candidates.insert(&op);
  // A query that was detached may be in a region.
  for (Operation *op : candidates)
    for (Operation *user :
         llvm::filter_to_vector(op->getUsers(), [&](Operation *each) {
           return each->getBlock() != &block && Graph::isSizeQuery(each) &&
                  each->use_empty();
         }))
      user->erase();
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (!candidates.contains(&op) || !isOpTriviallyDead(&op))
      continue;
    op.walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        if (Operation *source = operand.getDefiningOp();
            source && source->getBlock() == &block)
          candidates.insert(source);
    });
    op.erase();
  }
}
