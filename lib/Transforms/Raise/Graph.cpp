#include "Graph.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::softmax;

static bool spansAllLoops(const Structured &op, AffineMap map) {
  return map &&
         llvm::all_of(llvm::seq<unsigned>(op.sizes.size()), [&](unsigned loop) {
           return op.sizes[loop] == 1 || map.isFunctionOfDim(loop);
         });
}

Graph::Graph(Block &block) : block(block), shapes(block) {
  // Elementwise functions of an exponential.
  DenseSet<Value> exponentials;
  for (auto [position, op] : llvm::enumerate(block)) {
    positions[&op] = static_cast<double>(position);
    std::optional<Structured> found = Structured::analyze(&op);
    if (!found)
      continue;
    auto isExponential = [&](const Structured::Read &read) {
      return found->takesExponential() ||
             exponentials.contains(shapes.findSource(read.getTensor()));
    };
    // A matmul is a sum too, but none of its operands spans all of its loops.
    auto isTerm = [&](const Structured::Read &read) {
      return isExponential(read) && spansAllLoops(*found, read.map);
    };
    if (!found->reduces() && llvm::any_of(found->reads, isExponential))
      exponentials.insert_range(op.getResults());
    if (found->sums() && llvm::any_of(found->reads, isTerm))
      anchors.insert(&op);
    structured.emplace(&op, std::move(*found));
  }
}

const Structured *Graph::lookup(Operation *op) const {
  auto found = structured.find(op);
  return found == structured.end() || raised.contains(op) ? nullptr
                                                          : &found->second;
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

void Graph::renumber(Operation *before, Operation *after) {
  auto between =
      llvm::make_range(std::next(before->getIterator()), after->getIterator());
  double position = getPosition(before);
  double step = (getPosition(after) - position) /
                static_cast<double>(llvm::range_size(between) + 1);
  for (Operation &op : between)
    positions[&op] = position += step;
}

void Graph::forEachUser(
    Value tensor, function_ref<void(Operation *, Operation *)> visit) const {
  SetVector<Value> views;
  views.insert(tensor);
  for (size_t next = 0; next < views.size(); ++next) {
    for (Operation *user : views[next].getUsers()) {
      Operation *top = block.findAncestorOpInBlock(*user);
      if (shapes.isView(top) && !isSizeQuery(user))
        views.insert(top->getResult(0));
      else
        visit(user, top ? top : &block.back());
    }
  }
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

SetVector<Operation *> Graph::findReaders(Value tensor) const {
  SetVector<Operation *> readers;
  forEachUser(tensor, [&](Operation *user, Operation *top) {
    if (!isSizeQuery(user))
      readers.insert(top);
  });
  return readers;
}

void Graph::detachSizeQueries(Value tensor) {
  SmallVector<Operation *> queries;
  forEachUser(tensor, [&](Operation *user, Operation *) {
    if (isSizeQuery(user))
      queries.push_back(user);
  });
  for (Operation *query : queries) {
    Value source = query->getOperand(0);
    if (auto dim = dyn_cast<tensor::DimOp>(query)) {
      int64_t rank = dim.getSource().getType().getRank(),
              index = dim.getConstantIndex().value_or(0);
      ImplicitLocOpBuilder b(dim.getLoc(), dim);
      AffineMap map;
      std::tie(source, map) =
          shapes.lookThrough(source, b.getMultiDimIdentityMap(rank));
      std::optional<unsigned> own =
          map.getResultPosition(b.getAffineDimExpr(index));
      Operation *previous = dim->getPrevNode();
      if (own != index) {
        // A dimension that only the view has is of size 1.
        Value number = arith::ConstantIndexOp::create(b, own.value_or(1));
        own ? dim.getIndexMutable().assign(number)
            : dim.replaceAllUsesWith(number);
      }
      if (dim->getBlock() == &block)
        renumber(previous, dim);
      if (!own)
        continue;
    }
    query->setOperand(0, findShapeSource(source));
  }
}
