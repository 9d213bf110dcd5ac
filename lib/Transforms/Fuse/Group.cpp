#include "Group.h"

#include "AttentionRules.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "softmax/Support/Storage.h"

using namespace mlir;
using namespace mlir::softmax;
using Role = SplitDomain::Role;
using Kind = Structured::Kind;

/// Past these, a larger kernel would cost more in registers than it saves.
constexpr unsigned kMaxLoads = 12, kMaxReductions = 8;
/// A value that would lose its range or accuracy in memory is computed on, up
/// to so many times that.
constexpr unsigned kTolerance = 3;

const Element &Member::getOperand(const OpOperand *use) const {
  return operands[llvm::find(uses, use) - uses.begin()];
}

Element Member::getResult(Value tensor) const {
  return {tensor, code ? project(code->findResult(tensor)->map, loops) : loops,
          this};
}

const Element &softmax::findOrigin(const Element &element) {
  const Element *origin = &element;
  while (origin->member &&
         (!origin->member->code || origin->member->code->isCopy()))
    origin = &origin->member->operands.front();
  return *origin;
}

Group::~Group() = default;

Group::Group(const Graph &graph, const Claims &claims, const Seed &seed)
    : graph(graph), seed(seed), domain(graph.shapes), claims(claims) {
  const Structured &op = *seed.op;
  seedLoops.resize(op.sizes.size());
  if (seed.features) {
    attention = std::make_unique<AttentionRules>(*this, seedLoops);
  } else {
    for (auto [loop, digits] : llvm::enumerate(seedLoops)) {
      Role role = op.reduced.test(loop)               ? Role::Axis
                  : llvm::is_contained(op.side, loop) ? Role::Side
                                                      : Role::Row;
      if (op.sizes[loop] == 1 && (role == Role::Row || op.side.empty()))
        continue;
      bool maySplit =
          role == Role::Row || (role == Role::Axis && op.side.size() < 2);
      digits = {domain.add(Graph::getLoopSize(op, loop), role, maySplit)};
    }
    for (int64_t loop : op.side)
      sides.push_back(seedLoops[loop].front());
  }
  for (unsigned splits = ~0U; splits != domain.countSplits();) {
    splits = domain.countSplits();
    grow();
  }
}

bool Group::isValid() const {
  return root && homes.lookup(root->op) == root &&
         (!attention || attention->isAttention());
}

bool Group::reduces(const Member &member) const {
  if (!member.code || !member.code->reduces())
    return false;
  return !member.code->reducesOneElement() || domain.getAll(Role::Axis).empty();
}

bool Group::isContracted(const Position &position) const {
  return contracts() &&
         (spans(position, sides[0]) ||
          (spans(position, sides[1]) && domain.spansAny(position, Role::Axis)));
}

bool Group::isWhole(const Position &position) const {
  return domain.spansAll(position, Role::Row) &&
         domain.spansAll(position, Role::Axis);
}

/// A named softmax stays as it is, unless it is part of an attention.
const Structured *Group::lookup(Operation *op) const {
  const Structured *code = graph.lookup(op);
  return code && (code->kind != Kind::Softmax || attention) ? code : nullptr;
}

/// Whether the reductions, side dimensions and checks of `op` keep their
/// meaning at `loops`.
bool Group::fits(const Structured &op, const Position &loops) const {
  for (unsigned loop : op.checked.set_bits())
    if (domain.spansAny({loops[loop]}, Role::Axis))
      return false;
  if (op.isChecked && contracts())
    return false;
  Digits axes = domain.getAll(Role::Axis), own;
  if (!op.reduces() || (op.reducesOneElement() && !axes.empty()))
    return true;
  if (contracts() || !op.side.empty() || !isWhole(loops) ||
      domain.spansAny(loops, Role::Side))
    return false;
  for (unsigned loop : op.reduced.set_bits())
    own.append(loops[loop]);
  return llvm::any_of(op.code,
                      llvm::IsaPred<GatherOp, LargestOp, ThresholdOp, ChoiceOp>)
             ? own == axes
             : std::ranges::is_permutation(own, axes);
}

/// Puts the loops that have no place yet on free axes of their size: nothing in
/// the group tells their elements apart.
bool Group::complete(const Structured &op, Position &loops, bool isReader) {
  if (attention)
    return attention->complete(op, loops, isReader);
  if (&op == seed.op && !op.side.empty()) {
    for (auto [digits, own] : llvm::zip(loops, seedLoops)) {
      Digits wanted = own.empty() ? own : domain.getParts(own.front());
      if (!digits.empty() && digits != wanted)
        return false;
      digits = wanted;
    }
    return true;
  }
  for (auto [loop, digits] : llvm::enumerate(loops)) {
    if (!digits.empty() || op.sizes[loop] == 1)
      continue;
    if (!contracts())
      digits = domain.findAxes(Graph::getLoopSize(op, loop), loops);
    if (digits.empty())
      return false;
  }
  return fits(op, loops);
}

std::optional<Position>
Group::crossReshape(Operation *op, const Position &position, bool toSource) {
  // Only a reshape of whole rows would cost a tensor of their size. What
  // another op has written is dense, and is reshaped for free.
  auto mayJoin = [&](Operation *other) {
    return lookup(other) || isReshape(other) || graph.shapes.isView(other);
  };
  Operation *source = op->getOperand(0).getDefiningOp();
  bool isWorthIt =
      contracts() ||
      (isWhole(position) &&
       (toSource ? (source ? mayJoin(source) : !graph.policy.sparesHost)
                 : llvm::any_of(op->getUsers(), [&](Operation *user) {
                     return mayJoin(user) ||
                            user->hasTrait<OpTrait::ReturnLike>();
                   })));
  return domain.crossReshape(op, position, toSource, [&](Shapes::Size size) {
    return isWorthIt && graph.shapes.getPosition(size) <
                            graph.shapes.getPosition(seed.op->op);
  });
}

std::optional<Group::Key> Group::placeProducer(const Element &element) {
  Operation *op = element.tensor.getDefiningOp();
  if (!op || op->getBlock() != &graph.block || cuts.contains(element.tensor) ||
      claims.cuts.contains(element.tensor))
    return std::nullopt;
  const Structured *code = lookup(op);
  if (!code)
    return Key(op, element.position);
  const Structured::Result *result = code->findResult(element.tensor);
  Position loops =
      result ? unproject(result->map, element.position) : Position();
  if (!result || !complete(*code, loops, /*isReader=*/false))
    return std::nullopt;
  return Key(op, loops);
}

std::optional<Group::Key> Group::placeReader(Operation *reader,
                                             const Element &element) {
  if (const Structured *code = lookup(reader)) {
    for (const Structured::Read &read : code->reads) {
      if (read.getTensor() != element.tensor)
        continue;
      Position loops = unproject(read.map, element.position);
      if (complete(*code, loops, /*isReader=*/true))
        return Key(reader, loops);
    }
    return std::nullopt;
  }
  if (reader->getNumResults() != 1 ||
      !isPlainTensor(reader->getResult(0).getType()))
    return std::nullopt;
  std::optional<Position> position;
  if (std::optional<Shapes::Copy> copy = graph.shapes.matchCopy(reader)) {
    position = unproject(copy->second, element.position);
    for (auto [dim, digits] : llvm::enumerate(*position)) {
      Shapes::Size size =
          Shapes::of(reader->getResult(0), static_cast<int64_t>(dim));
      if (!digits.empty() || graph.shapes.areEqual(size, {nullptr, 1}))
        continue;
      if (!contracts())
        digits = domain.findAxes(size, *position);
      if (digits.empty())
        return std::nullopt;
    }
  } else if (isReshape(reader) && reader->getOperand(0) == element.tensor) {
    position = crossReshape(reader, element.position, /*toSource=*/false);
  }
  return position ? std::optional(Key(reader, *position)) : std::nullopt;
}

/// A member with the elements that it reads, if the op can be one.
std::optional<Member> Group::open(const Key &key) {
  auto [op, loops] = key;
  Member member{op, lookup(op), loops};
  if (attention && !attention->mayEnter(member))
    return std::nullopt;
  if (member.code) {
    auto add = [&](OpOperand *use, AffineMap map) {
      member.operands.push_back({use->get(), project(map, member.loops)});
      member.uses.push_back(use);
    };
    for (const Structured::Read &read : member.code->reads)
      if (read.map)
        add(read.operand, read.map);
    for (const Structured::Result &result : member.code->results)
      if (result.start)
        add(result.start, result.map);
    return member;
  }
  std::optional<Shapes::Copy> copy = graph.shapes.matchCopy(op);
  Value source = copy            ? copy->first
                 : isReshape(op) ? op->getOperand(0)
                                 : Value();
  if (!source || !isPlainTensor(source.getType()))
    return std::nullopt;
  std::optional<Position> position =
      copy ? project(copy->second, loops)
           : crossReshape(op, loops, /*toSource=*/true);
  if (!position)
    return std::nullopt;
  member.operands.push_back({source, *position});
  return member;
}

static unsigned countReductions(const Member &member) {
  unsigned count = 0;
  for (const Member *each : member.reductions)
    count += (each ? each : &member)->code->reductions;
  return count;
}

/// Sums up what the operands take. A member stands as null among its own
/// reductions until it has its address.
void Group::tally(Member &member) const {
  member.reductions.clear();
  member.loads.clear();
  member.waits = member.code == seed.op && !attention;
  auto load = [&](const Element *element) {
    if (llvm::none_of(member.loads, [&](const Element *other) {
          return other->tensor == element->tensor &&
                 other->position == element->position;
        }))
      member.loads.push_back(element);
  };
  for (const Element &operand : member.operands) {
    if (!operand.member) {
      if (!matchPattern(operand.tensor, m_Constant()))
        load(&operand);
      continue;
    }
    member.waits |= operand.member->waits;
    llvm::for_each(operand.member->loads, load);
    for (const Member *reduction : operand.member->reductions)
      if (!llvm::is_contained(member.reductions, reduction))
        member.reductions.push_back(reduction);
  }
  if (reduces(member)) {
    member.reductions.push_back(nullptr);
    member.waits |= !attention || member.isDot;
  }
}

/// Loads one operand in place of computing it, if `member` is too large.
bool Group::cutLargest(Member &member) {
  // An exponential leads to a sum, and no cut between them would be safe.
  unsigned reductions = countReductions(member) +
                        (member.code && member.code->takesExponential());
  size_t loads = member.loads.size();
  if (attention || (reductions <= kMaxReductions && loads <= kMaxLoads))
    return false;
  bool byReductions = reductions > kMaxReductions;
  bool isForced = reductions > kTolerance * kMaxReductions ||
                  loads > size_t{kTolerance} * kMaxLoads;
  auto measure = [&](const Member &each) {
    return byReductions ? countReductions(each) : each.loads.size();
  };
  Element *largest = nullptr;
  for (Element &operand : member.operands) {
    const Element &origin = findOrigin(operand);
    if (!origin.member || measure(*origin.member) < 2 ||
        measure(*origin.member) == (byReductions ? reductions : loads))
      continue;
    bool isSafe = !graph.isFragile(origin.tensor) &&
                  (!origin.member->waits || isWhole(origin.position));
    if ((isSafe || isForced) &&
        (!largest || measure(*largest->member) < measure(*operand.member)))
      largest = &operand;
  }
  if (!largest)
    return false;
  cuts.insert(largest->tensor);
  largest->member = nullptr;
  return true;
}

/// Whether computing what the host could moves about as little memory as
/// reading its result. The backward pass would also have to keep more.
bool Group::pays(const Element &element) const {
  constexpr size_t kMaxPrologueLoads = 6;
  const Member &member = *element.member;
  if (member.waits || !member.code || !member.code->isForeign() ||
      graph.isFragile(element.tensor) || isContracted(element.position))
    return true;
  auto countBytes = [](const Element &each) {
    return getStorageBytes(getElementTypeOrSelf(each.tensor));
  };
  int64_t bytes = 0;
  for (const Element *load : member.loads)
    if (isWhole(load->position) &&
        !(root && llvm::any_of(root->loads, [&](const Element *own) {
            return own->tensor == load->tensor;
          })))
      bytes += countBytes(*load);
  // Whoever computes a value per row has to read the row.
  return member.loads.size() <= kMaxPrologueLoads &&
         bytes <= 2 * (isWhole(element.position) ? countBytes(element) : 4);
}

/// A value that is computed again may round otherwise than the stored one, so
/// `x >= topk(x)` would lose its tie.
static bool comparesWithStored(const Member &reader, const Element &operand) {
  if (!reader.code || reader.operands.size() != 2 ||
      llvm::none_of(reader.code->code, llvm::IsaPred<arith::CmpFOp>))
    return false;
  const Element &other = reader.operands[&operand == &reader.operands[0]];
  auto isApart = [&](const Element *load) {
    Operation *source = load->tensor.getDefiningOp();
    return source && source->getNumOperands() > 1 &&
           llvm::none_of(operand.member->loads, [&](const Element *own) {
             return own->tensor == load->tensor;
           });
  };
  return findOrigin(operand).member &&
         (other.member ? llvm::any_of(other.member->loads, isApart)
                       : isApart(&other));
}

/// Whether `member` runs down the columns of a tensor whose rows are among
/// `others`, or the other way round. No schedule suits both.
bool Group::readsAcross(const Member &member,
                        ArrayRef<const Element *> others) const {
  return !attention && llvm::any_of(member.loads, [&](const Element *load) {
    auto isSame = [&](const Element *other) {
      return other->tensor == load->tensor;
    };
    return isWhole(load->position) && llvm::any_of(others, isSame) &&
           llvm::none_of(others, [&](const Element *other) {
             return isSame(other) && other->position == load->position;
           });
  });
}

/// Whether `reader` may take `operand` from its member.
bool Group::admits(const Member &reader, const Element &operand) const {
  if (!operand.member->reductions.empty() &&
      readsAcross(*operand.member,
                  llvm::to_vector(llvm::make_pointer_range(reader.operands))))
    return false;
  if (graph.policy.sparesHost &&
      (!pays(operand) || (!graph.isFragile(operand.tensor) &&
                          comparesWithStored(reader, operand))))
    return false;
  if (attention || reader.code != seed.op || !isContracted(operand.position))
    return true;
  // Matrix instructions take queries, keys and values as they are stored.
  const Element &origin = findOrigin(operand);
  return !origin.member &&
         llvm::all_of(flatten(operand.position), [&](unsigned dim) {
           return domain.getRole(dim) == Role::Row ||
                  spans(origin.position, dim);
         });
}

static bool needsNoReshape(const Position &position) {
  return llvm::all_of(position,
                      [](const Digits &digits) { return digits.size() < 2; });
}

/// Finds the facts of a member whose operands are known. False if its results
/// are better loaded.
bool Group::close(Member &member) {
  for (Element &operand : member.operands)
    if (operand.member && !admits(member, operand))
      operand.member = nullptr;
  // The program would only do the same reshape again.
  if (!member.code && !member.operands.front().member &&
      needsNoReshape(member.loops) &&
      !needsNoReshape(member.operands.front().position))
    return false;
  do
    tally(member);
  while (cutLargest(member));
  if (root && reduces(member) && readsAcross(member, root->loads))
    return false;
  llvm::replace(member.reductions, static_cast<const Member *>(nullptr),
                static_cast<const Member *>(&member));
  return !attention || attention->close(member);
}

/// Gives the member for `key`, after those that it reads. It keeps its own
/// stack, for long chains.
const Member *Group::build(const Key &key) {
  struct Frame {
    Key key;
    Member *member;
    size_t next = 0;
  };
  std::vector<Frame> stack;
  auto enter = [&](const Key &wanted) {
    members[wanted] = nullptr;
    if (std::optional<Member> member = open(wanted))
      stack.push_back({wanted, &storage.emplace_back(std::move(*member))});
  };
  if (!members.contains(key))
    enter(key);
  for (unsigned splits = domain.countSplits();
       !stack.empty() && splits == domain.countSplits();) {
    Frame &top = stack.back();
    if (top.next == top.member->operands.size()) {
      top.member->number = closed++;
      members[top.key] = close(*top.member) ? top.member : nullptr;
      stack.pop_back();
      continue;
    }
    Element &operand = top.member->operands[top.next];
    std::optional<Key> producer = placeProducer(operand);
    if (producer && !members.contains(*producer)) {
      enter(*producer);
      continue;
    }
    operand.member = producer ? members[*producer] : nullptr;
    ++top.next;
  }
  return members[key];
}

/// (R5) and (F2), for each result.
bool Group::couldBeOutput(const Member &member) const {
  return llvm::all_of(member.op->getResults(), [&](Value tensor) {
    if (member.code && !member.code->findResult(tensor))
      return true;
    Position position = member.getResult(tensor).position;
    if (!domain.spansAll(position, Role::Row))
      return false;
    return !domain.spansAny(position, Role::Axis) ||
           (isWhole(position) && !domain.spansAny(position, Role::Side));
  });
}

/// An elementwise op that follows two groups goes with the later one, whose
/// result it would else have to load.
bool Group::mayTake(Operation *op) const {
  const Structured *code = lookup(op);
  return !claims.ops.contains(op) ||
         (seed.op->reduces() && !(code && code->reduces()));
}

/// Gives homes to `member` and to what it waits for, and returns the new ones.
SmallVector<const Member *> Group::claim(const Member &member) {
  SmallVector<const Member *> pending{&member}, added;
  while (!pending.empty()) {
    const Member *next = pending.pop_back_val();
    if (!next || !next->waits || !claimed.insert(next).second)
      continue;
    bool isFree = next == &member || attention ? mayTake(next->op)
                                               : !claims.ops.contains(next->op);
    if (isFree && couldBeOutput(*next) &&
        homes.try_emplace(next->op, next).second)
      added.push_back(next);
    for (const Element &operand : next->operands)
      pending.push_back(operand.member);
  }
  return added;
}

/// The sums of the same exponentials as the seed's, along the same axes.
SmallVector<const Member *> Group::buildOtherSums() {
  SmallVector<const Member *> sums;
  for (const Element &term : root->operands) {
    if (attention || !term.member || !graph.isFragile(term.tensor))
      continue;
    for (Operation *reader : graph.findReaders(term.tensor)) {
      if (reader == root->op || !graph.anchors.contains(reader) ||
          !mayTake(reader))
        continue;
      std::optional<Key> key = placeReader(reader, term);
      if (const Member *sum = key ? build(*key) : nullptr; sum && reduces(*sum))
        sums.push_back(sum);
    }
  }
  return sums;
}

void Group::grow() {
  root = nullptr;
  members.clear();
  storage.clear();
  homes.clear();
  claimed.clear();
  cuts.clear();
  if (attention)
    attention->restart();
  unsigned splits = domain.countSplits();
  Position loops;
  for (const Digits &digits : seedLoops)
    loops.push_back(digits.empty() ? digits : domain.getParts(digits.front()));
  root = build({seed.op->op, loops});
  if (!root || (attention && !root->followsExp))
    return;

  // By the reader's position, the member's number and that of its result.
  std::map<std::tuple<int64_t, unsigned, unsigned>,
           std::pair<Operation *, const Member *>>
      readers;
  auto accept = [&](const Member &member) {
    for (const Member *home : claim(member))
      for (OpResult result : home->op->getResults())
        for (Operation *reader : graph.findReaders(result))
          readers[{graph.shapes.getPosition(reader), home->number,
                   result.getResultNumber()}] = {reader, home};
  };
  accept(*root);
  for (const Member *sum : buildOtherSums())
    accept(*sum);
  while (!readers.empty() && splits == domain.countSplits()) {
    auto next = readers.extract(readers.begin());
    auto [reader, home] = next.mapped();
    if (homes.contains(reader) || !mayTake(reader))
      continue;
    if (attention && reader->getAttr(kPhase) != root->op->getAttr(kPhase))
      continue;
    Value tensor = home->op->getResult(std::get<2>(next.key()));
    std::optional<Key> key = placeReader(reader, home->getResult(tensor));
    const Member *member = key ? build(*key) : nullptr;
    if (member && llvm::any_of(member->operands, [](const Element &operand) {
          return operand.member && operand.member->waits;
        }))
      accept(*member);
  }
}
