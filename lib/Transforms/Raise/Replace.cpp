// Puts a row program in the place of a group's last member.

#include "../Roundings.h"
#include "Group.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

class Replacement {
public:
  Replacement(Graph &graph, const Structured &anchor, double limit);

  /// The first op that keeps the early readers from moving behind the program.
  Operation *findObstacle() const;
  /// Without `movesReaders`, the ops before the program keep what they read.
  unsigned apply(bool movesReaders, DenseSet<Operation *> &replaced);

private:
  struct Output {
    Group::Source source;
    Value tensor;
    AffineMap map;
  };

  void findOutputs();
  void findEarlyReaders();
  Value emitInit(RowsBuilder &builder, const Output &output) const;
  RowsOp emit();

  Graph &graph;
  Operation *anchor, *last;
  Group group;
  SmallVector<Group::Access> inputs;
  SmallVector<Output> outputs;
  /// Ops before `last` that depend on an output.
  SetVector<Operation *> early;
};

} // namespace

Replacement::Replacement(Graph &graph, const Structured &anchor, double limit)
    : graph(graph), anchor(anchor.op), last(anchor.op),
      group(graph, anchor, limit) {
  for (const Group::Member &member : group.members) {
    if (graph.getPosition(member.op->op) > graph.getPosition(last))
      last = member.op->op;
    llvm::copy_if(
        group.getReads(member), std::back_inserter(inputs),
        [&](const Group::Access &read) { return !group.findSource(read); });
  }
  findOutputs();
  findEarlyReaders();
}

/// What waits for no reduction is simply left in place for its other readers.
void Replacement::findOutputs() {
  DenseSet<Value> seen;
  for (auto [number, member] : llvm::enumerate(group.members))
    for (auto [index, result] : llvm::enumerate(member.op->results))
      if (member.waits && seen.insert(result.tensor).second &&
          !llvm::all_of(graph.findReaders(result.tensor),
                        [&](Operation *op) { return group.contains(op); }))
        outputs.push_back({{number, index},
                           result.tensor,
                           result.map.compose(member.places)});
}

void Replacement::findEarlyReaders() {
  // What an early reader gives must be followed by all of its users, even by a
  // member, which may take a size from there.
  auto addUsers = [&](Value value, bool moves) {
    for (Operation *user : value.getUsers()) {
      Operation *top = graph.block.findAncestorOpInBlock(*user);
      bool isDetached =
          Graph::isSizeQuery(user) &&
          group.contains(graph.shapes.findSource(value).getDefiningOp());
      if (top && (moves || (!isDetached && !group.contains(top))) &&
          graph.getPosition(top) < graph.getPosition(last))
        early.insert(top);
    }
  };
  for (const Output &output : outputs)
    addUsers(output.tensor, /*moves=*/false);
  for (size_t next = 0; next < early.size(); ++next)
    for (Value result : early[next]->getResults())
      addUsers(result, /*moves=*/true);
}

Operation *Replacement::findObstacle() const {
  Operation *first = nullptr;
  auto note = [&](Operation *op) {
    if (!first || graph.getPosition(op) < graph.getPosition(first))
      first = op;
  };
  DenseSet<Operation *> late(llvm::from_range, early);
  for (const Group::Member &member : group.members)
    if (member.waits)
      late.insert(member.op->op);
  for (const Group::Member &member : group.members) {
    SmallVector<Value> needed(member.op->captured);
    for (const Group::Access &read : group.getReads(member))
      if (!group.findSource(read))
        needed.push_back(read.first);
    if (llvm::any_of(needed, [&](Value value) {
          return late.contains(value.getDefiningOp());
        }))
      note(member.op->op);
  }
  for (Operation *op : early)
    if (!isMemoryEffectFree(op))
      note(op);
  return first;
}

/// Sizes come from the inputs: JAX takes its own from arguments on the device.
Value Replacement::emitInit(RowsBuilder &builder, const Output &output) const {
  auto type = cast<RankedTensorType>(output.tensor.getType());
  SmallVector<Value> sizes;
  for (auto [result, size] :
       llvm::zip(output.map.getResults(), type.getShape())) {
    if (ShapedType::isStatic(size))
      continue;
    std::optional<unsigned> own;
    const auto *input =
        llvm::find_if(inputs, [&, dim = result](const Group::Access &each) {
          own = isa<AffineDimExpr>(dim) ? each.second.getResultPosition(dim)
                                        : std::nullopt;
          return own.has_value();
        });
    if (!own)
      return softmax::emitInit(builder.outside, type, output.tensor);
    sizes.push_back(emitSize(builder.outside, input->first, *own));
  }
  return tensor::EmptyOp::create(builder.outside, type, sizes);
}

RowsOp Replacement::emit() {
  RowsBuilder builder(last->getNextNode(), group.rank, group.axes);
  SmallVector<Results, 0> elements;
  auto read = [&](Value operand, AffineMap map) {
    Group::Access access = graph.shapes.lookThrough(operand, map);
    std::optional<Group::Source> source = group.findSource(access);
    return source && source->first < elements.size()
               ? elements[source->first][source->second]
               : builder.read(access.first, access.second);
  };
  for (const Group::Member &member : group.members) {
    builder.b.setLoc(member.op->op->getLoc());
    elements.push_back(member.op->emit(builder, member.places, read));
  }
  builder.outside.setLoc(anchor->getLoc());
  for (const Output &output : outputs)
    builder.write(emitInit(builder, output), output.map,
                  elements[output.source.first][output.source.second]);
  RowsOp rows = builder.finishIfLegal();
  if (rows)
    dropRoundings(rows);
  return rows;
}

unsigned Replacement::apply(bool movesReaders,
                            DenseSet<Operation *> &replaced) {
  Operation *next = last->getNextNode();
  RowsOp rows = outputs.empty() ? nullptr : emit();
  graph.renumber(last, next);
  for (Operation *emitted = last->getNextNode(); emitted != next;
       emitted = emitted->getNextNode())
    replaced.insert(emitted);
  if (!rows)
    return 0;
  for (const Group::Member &member : group.members) {
    replaced.insert(member.op->op);
    for (const Structured::Result &result : member.op->results)
      graph.detachSizeQueries(result.tensor);
    if (member.waits)
      graph.markRaised(member.op->op);
  }
  if (movesReaders) {
    auto moved = early.takeVector();
    llvm::sort(moved, [&](Operation *x, Operation *y) {
      return graph.getPosition(x) < graph.getPosition(y);
    });
    for (Operation *op : moved)
      op->moveBefore(next);
    graph.renumber(rows, next);
  }
  for (auto [output, result] : llvm::zip(outputs, rows.getResults())) {
    graph.shapes.inherit(result, output.tensor);
    output.tensor.replaceUsesWithIf(result, [&](OpOperand &use) {
      Operation *top = graph.block.findAncestorOpInBlock(*use.getOwner());
      return !top || graph.getPosition(top) > graph.getPosition(rows);
    });
  }
  return group.members.size();
}

unsigned softmax::raiseGroup(Graph &graph, const Structured &anchor,
                             DenseSet<Operation *> &replaced) {
  for (double limit = kInfinity;;) {
    Replacement replacement(graph, anchor, limit);
    Operation *obstacle = replacement.findObstacle();
    double position = obstacle ? graph.getPosition(obstacle) : limit;
    if (position >= limit || position <= graph.getPosition(anchor.op))
      return replacement.apply(/*movesReaders=*/!obstacle, replaced);
    limit = position;
  }
}
