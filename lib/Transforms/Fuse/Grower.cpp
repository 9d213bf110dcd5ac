#include "Grower.h"

#include "Emitter.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::softmax;

/// How many of a group's latest programs an output tries to join.
constexpr size_t kMaxTries = 4;
constexpr size_t kMaxOutputs = 16;

bool Grower::grow(const Seed &seed) {
  if (claims.ops.contains(seed.op->op))
    return false;
  const Group &group = groups.emplace_back(graph, claims, seed);
  if (!group.isValid()) {
    groups.pop_back();
    return false;
  }
  claims.cuts.insert_range(group.cuts);
  for (auto [op, member] : group.homes) {
    claims.ops.insert(op);
    homes[op] = {&group, member};
  }
  return true;
}

/// A program with a side can only be a seed, and one with no reduction fits any
/// domain.
void Grower::growAll(ArrayRef<const Structured *> seeds) {
  for (int turn : {0, 1, 2})
    for (const Structured *seed : seeds)
      if (seed->side.empty() + !seed->reduces() == turn)
        grow({seed});
}

/// A broadcast is left to read the smaller tensor, and a view to read one that
/// has other readers.
bool Grower::couldReplace(Operation *op) const {
  const Member *member = homes.lookup(op).member;
  if (!member || (member->code && !member->code->isCopy()))
    return member;
  const Element &source = member->operands.front();
  if (member->code && !member->code->isForeign())
    return true;
  return flatten(source.position).size() == flatten(member->loops).size() &&
         (member->code || graph.findReaders(source.tensor).size() == 1);
}

void Grower::findNeeded() {
  DenseSet<Value> loaded;
  DenseSet<const Member *> seen;
  auto noteLoads = [&](const Member *root) {
    for (SmallVector<const Member *> pending{root}; !pending.empty();) {
      const Member *member = pending.pop_back_val();
      if (!seen.insert(member).second)
        continue;
      if (member->code)
        loaded.insert_range(member->code->captured);
      for (const Element &operand : member->operands) {
        if (operand.member)
          pending.push_back(operand.member);
        else
          loaded.insert(operand.tensor);
      }
    }
  };
  auto isNeeded = [&](Value value) {
    return loaded.contains(value) ||
           llvm::any_of(value.getUsers(), [&](Operation *user) {
             return !Graph::isSizeQuery(user) &&
                    kept.contains(graph.findTop(user));
           });
  };
  for (Operation &op : llvm::reverse(graph.block)) {
    if (!couldReplace(&op)) {
      if (!wouldOpBeTriviallyDead(&op) || Graph::isSizeQuery(&op) ||
          llvm::any_of(op.getResults(), isNeeded))
        kept.insert(&op);
      continue;
    }
    for (Value tensor : llvm::reverse(op.getResults())) {
      if (!isNeeded(tensor))
        continue;
      needed.push_back(tensor);
      noteLoads(homes.at(&op).member);
    }
  }
  std::ranges::reverse(needed);
}

static Attribute getPhase(const Element &element) {
  return element.tensor.getDefiningOp()->getAttr(kPhase);
}

/// A result of reductions that another program writes anyway. One per row, such
/// as a logsumexp, is computed again, since its rounding would reach all
/// elements.
bool Grower::isBetterLoaded(const Element &element, const Element &output,
                            const Group &group) const {
  if (!writers.contains(element.tensor))
    return false;
  // A gradient per row may not need the row's scores once it has their sum.
  bool isFragile = graph.isFragile(element.tensor);
  if ((isFragile || element.tensor.getDefiningOp()->hasAttr(kStable)) &&
      !group.contracts() && !group.isWhole(element.position) &&
      !group.isWhole(output.position) && getPhase(element) != getPhase(output))
    return true;
  if (isFragile)
    return false;
  const Member &member = *homes.at(element.tensor.getDefiningOp()).member;
  if (member.reductions.empty())
    return false;
  if (group.contracts())
    return !group.isContracted(element.position);
  return group.isWhole(element.position) ||
         llvm::all_of(member.reductions, [](const Member *each) {
           return !each->code->isForeign() && !each->code->takesExponential();
         });
}

Grower::Addition Grower::collect(const Element &output,
                                 const Program &program) const {
  Addition addition;
  DenseSet<const Member *> seen;
  for (SmallVector<const Element *> pending{&output}; !pending.empty();) {
    const Element &element = *pending.pop_back_val();
    const Member *member = element.member;
    if (program.members.contains(member)) {
      addition.sharesWork |=
          member->waits || (member->code && member->code->takesExponential());
    } else if (!member || isBetterLoaded(element, output, *program.group)) {
      addition.loads.push_back(element.tensor);
    } else if (seen.insert(member).second) {
      addition.members.push_back(member);
      if (member->code)
        addition.loads.append(member->code->captured);
      for (const Element &operand : member->operands)
        pending.push_back(&operand);
    }
  }
  return addition;
}

/// Whether `value` is a constant that a program holds itself.
static bool isCopiedIn(Value value) {
  Attribute constant;
  return value.getDefiningOp<arith::ConstantOp>() &&
         matchPattern(value, m_Constant(&constant)) &&
         (!isa<ShapedType>(value.getType()) ||
          isa<SplatElementsAttr>(constant));
}

/// The first place at which all that `addition` reads is known.
Grower::Place Grower::findReady(const Addition &addition,
                                const Group &group) const {
  Place ready{-1, 0};
  for (Value value : addition.loads) {
    if (isCopiedIn(value))
      continue;
    const Program *writer = writers.lookup(value);
    ready = std::max(ready, writer ? writer->place
                                   : Place(graph.shapes.getPosition(value), 0));
  }
  for (unsigned dim : group.domain.getAll())
    ready = std::max(
        ready, Place(graph.shapes.getPosition(group.domain.getSize(dim)), 0));
  return ready;
}

int64_t Grower::findDeadline(Value tensor) const {
  int64_t deadline = std::numeric_limits<int64_t>::max();
  for (Operation *reader : graph.findReaders(tensor))
    if (kept.contains(reader))
      deadline = std::min(deadline, graph.shapes.getPosition(reader));
  return deadline;
}

/// A program moves down to where its inputs are known, unless that is past an
/// op or a program that reads it.
bool Grower::tryAdd(const Element &output, Program &program) {
  bool isNew = program.outputs.empty();
  if (!isNew && getPhase(output) != getPhase(program.outputs.front()))
    return false;
  Addition addition = collect(output, program);
  if (!isNew && (!addition.sharesWork || program.outputs.size() >= kMaxOutputs))
    return false;
  if (llvm::any_of(addition.loads, [&](Value value) {
        return writers.lookup(value) == &program;
      }))
    return false;
  int64_t deadline = std::min(program.deadline, findDeadline(output.tensor));
  if (Place ready = findReady(addition, *program.group);
      ready > program.place) {
    if (ready.first >= deadline ||
        ready.first > graph.shapes.getPosition(output.tensor))
      return false;
    program.place = {ready.first, ++places};
  }
  program.deadline = deadline;
  program.outputs.push_back(output);
  program.members.insert_range(addition.members);
  writers[output.tensor] = &program;
  for (Value value : addition.loads)
    if (Program *writer = writers.lookup(value))
      writer->deadline = -1;
  return true;
}

void Grower::gather(const Element &output, const Group &group) {
  SmallVector<Program *> &own = programsOf[&group];
  for (Program *program : llvm::reverse(ArrayRef(own).take_back(kMaxTries)))
    if (tryAdd(output, *program))
      return;
  Program &program = programs.emplace_back(
      Program{.group = &group,
              .place = {graph.shapes.getPosition(output.tensor), ++places},
              .deadline = std::numeric_limits<int64_t>::max()});
  if (tryAdd(output, program))
    own.push_back(&program);
  else
    programs.pop_back();
}

/// Whether a program with these ops would gain nothing over them.
static bool isIdle(const Group &group, ArrayRef<const Member *> members) {
  auto coded = llvm::filter_to_vector(
      members, [](const Member *member) { return member->code; });
  if (llvm::all_of(coded,
                   [](const Member *each) { return each->code->isForeign(); }))
    return llvm::none_of(coded, [&](const Member *member) {
      return group.reduces(*member) || member->code->takesExponential();
    });
  return coded.size() == 1 && group.domain.countSplits() == 0 &&
         coded[0]->code->results.size() == coded[0]->op->getNumResults();
}

void Grower::commit(Report report) {
  if (groups.empty())
    return;
  findNeeded();
  for (Value tensor : needed) {
    Home home = homes.at(tensor.getDefiningOp());
    gather(home.member->getResult(tensor), *home.group);
  }
  auto order = llvm::to_vector(llvm::make_pointer_range(programs));
  llvm::sort(order, [](Program *x, Program *y) { return x->place < y->place; });
  auto ops = llvm::to_vector(llvm::make_pointer_range(graph.block));

  IRMapping replacements;
  SetVector<Operation *> replaced;
  DenseSet<Operation *> candidates;
  for (const Program *program : order) {
    auto members = llvm::to_vector(program->members);
    llvm::sort(members, [](const Member *x, const Member *y) {
      return x->number < y->number;
    });
    if (isIdle(*program->group, members))
      continue;
    // Its inputs may be those of an idle program, which stay where they are.
    Operation *anchor = ops[program->place.first + 1];
    Operation *before = anchor->getPrevNode();
    auto isKnown = [&](Value value) {
      return replacements.contains(value) ||
             graph.shapes.getPosition(value) <= program->place.first;
    };
    std::optional<Emitted> emitted =
        emitProgram(*program->group, members, program->outputs, anchor,
                    replacements, isKnown);
    for (Operation *op = before->getNextNode(); op != anchor;
         op = op->getNextNode())
      candidates.insert(op);
    if (!emitted)
      continue;
    SmallVector<Operation *> coded;
    for (const Member *member : members) {
      replaced.insert(member->op);
      if (member->code)
        coded.push_back(member->op);
    }
    if (Attribute phase = program->outputs[0].member->op->getAttr(kPhase))
      emitted->rows->setDiscardableAttr(kPhase, phase);
    if (llvm::all_of(coded, [](Operation *op) { return op->hasAttr(kStable); }))
      emitted->rows->setDiscardableAttr(kStable, coded[0]->getAttr(kStable));
    for (auto [output, result] : llvm::zip(program->outputs, emitted->results))
      replacements.map(output.tensor, result);
    if (report)
      report(emitted->rows, program->group->seed.op->op, coded);
  }

  for (Operation *op : replaced)
    for (Value tensor : op->getResults())
      graph.detachSizeQueries(tensor);
  for (const Program *program : order)
    for (const Element &output : program->outputs)
      if (Value result = replacements.lookupOrNull(output.tensor))
        Value(output.tensor).replaceUsesWithIf(result, [&](OpOperand &use) {
          return graph.shapes.getPosition(graph.findTop(use.getOwner())) >
                 program->place.first;
        });
  candidates.insert_range(replaced);
  eraseDead(graph.block, std::move(candidates));
}

void softmax::fusePrograms(Block &block, Grower::Report report) {
  Graph graph(block, {.takesOwn = true});
  SmallVector<const Structured *> seeds;
  for (RowsOp op : block.getOps<RowsOp>())
    if (const Structured *seed = graph.lookup(op))
      seeds.push_back(seed);
  Grower grower(graph);
  grower.growAll(seeds);
  grower.commit(report);
}
