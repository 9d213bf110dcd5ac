#include "Group.h"

#include "../Builder/Views.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::softmax;

/// Past these, a larger kernel would cost more in registers than it saves.
constexpr unsigned kMaxInputs = 12, kMaxReductions = 12;

/// Puts the loops that have no place yet on free axes of their size: nothing in
/// the group tells their elements apart. Gives null if the op does not fit.
AffineMap Group::complete(const Structured &op, Places places) const {
  MLIRContext *context = op.op->getContext();
  DimSet taken(rank), reduced(rank), allAxes(rank);
  for (auto [place, size] : llvm::zip(places, op.sizes))
    if (size == 1)
      place = getAffineConstantExpr(0, context);
  for (auto [loop, place] : llvm::enumerate(places)) {
    if (op.sizes[loop] == 1)
      continue;
    for (int64_t axis : axes)
      if (!place &&
          !llvm::is_contained(places, getAffineDimExpr(axis, context)) &&
          graph.shapes.areEqual(sizes[axis], Graph::getLoopSize(op, loop)))
        place = getAffineDimExpr(axis, context);
    auto dim = dyn_cast_if_present<AffineDimExpr>(place);
    if (!dim || taken.test(dim.getPosition()))
      return {};
    taken.set(dim.getPosition());
    reduced[dim.getPosition()] = op.reduced.test(loop);
  }
  for (int64_t axis : axes)
    allAxes.set(axis);
  if (reduces(op) && (!taken.all() || reduced != allAxes))
    return {};
  return AffineMap::get(rank, 0, places, context);
}

std::optional<Group::Member> Group::placeProducer(const Access &access) const {
  const Structured *op = graph.lookup(access.first.getDefiningOp());
  const Structured::Result *result =
      op ? op->findResult(access.first) : nullptr;
  if (!result)
    return std::nullopt;
  Places places(op->sizes.size());
  placeAlike(places, result->map, access.second);
  AffineMap placed = complete(*op, places);
  return placed ? std::optional(Member{op, placed}) : std::nullopt;
}

std::optional<Group::Source> Group::findSource(const Access &access) const {
  std::optional<Member> wanted = placeProducer(access);
  auto found =
      wanted ? memberAt.find({wanted->op->op, wanted->places}) : memberAt.end();
  if (!wanted || found == memberAt.end())
    return std::nullopt;
  return Source(found->second, wanted->op->findResult(access.first) -
                                   wanted->op->results.begin());
}

std::optional<Group::Member> Group::placeConsumer(const Structured &op) const {
  Places places(op.sizes.size());
  bool waits = false;
  for (const Structured::Read &read : op.reads) {
    if (!read.map)
      continue;
    auto [tensor, map] = graph.shapes.lookThrough(read.getTensor(), read.map);
    auto found = firstMember.find(tensor.getDefiningOp());
    const Member *source =
        found == firstMember.end() ? nullptr : &members[found->second];
    const Structured::Result *result =
        source && source->waits ? source->op->findResult(tensor) : nullptr;
    if (result)
      placeAlike(places, map, result->map.compose(source->places));
    waits |= result != nullptr;
  }
  AffineMap placed = waits ? complete(op, places) : AffineMap();
  if (!placed)
    return std::nullopt;
  // Its results may become outputs, which span all of the axes or none.
  auto spanned = llvm::count_if(
      axes, [&](int64_t axis) { return placed.isFunctionOfDim(axis); });
  return spanned == 0 || spanned == std::ssize(axes)
             ? std::optional(Member{&op, placed})
             : std::nullopt;
}

SmallVector<Group::Access> Group::getReads(const Member &member) const {
  SmallVector<Access> reads;
  for (const Structured::Read &read : member.op->reads)
    if (read.map)
      reads.push_back(graph.shapes.lookThrough(
          read.getTensor(), read.map.compose(member.places)));
  for (const Structured::Result &result : member.op->results)
    if (result.start)
      reads.push_back(graph.shapes.lookThrough(
          result.start->get(), result.map.compose(member.places)));
  return reads;
}

void Group::append(Member member) {
  member.waits = reduces(*member.op);
  member.followsSum = member.waits && member.op->sums();
  for (const Access &read : getReads(member)) {
    std::optional<Source> source = findSource(read);
    if (!source)
      continue;
    const Member &other = members[source->first];
    member.waits |= other.waits;
    member.followsSum |= other.followsSum;
    member.exponentials = std::max(member.exponentials, other.exponentials);
  }
  member.exponentials += member.op->takesExponential();
  memberAt[{member.op->op, member.places}] = members.size();
  firstMember.try_emplace(member.op->op, members.size());
  members.push_back(member);
  if (!member.waits)
    return;
  for (const Structured::Result &result : member.op->results)
    for (Operation *reader : graph.findReaders(result.tensor))
      readers.emplace(graph.getPosition(reader), reader);
}

bool Group::hasRoomFor(const Structured &op) const {
  return reduces(op) ? reductions < kMaxReductions
                     : op.reads.size() < 2 || inputs.size() < kMaxInputs;
}

/// Adds `root` after its producers. It keeps its own stack, for long chains.
void Group::add(const Member &root) {
  SmallVector<std::pair<Member, bool>> pending{{root, false}};
  while (!pending.empty()) {
    auto [member, isExpanded] = pending.pop_back_val();
    if (memberAt.contains({member.op->op, member.places}))
      continue;
    if (isExpanded) {
      append(member);
      continue;
    }
    pending.emplace_back(member, true);
    reductions += reduces(*member.op);
    for (const Access &read : getReads(member)) {
      std::optional<Member> producer = placeProducer(read);
      if (producer && hasRoomFor(*producer->op))
        pending.emplace_back(*producer, false);
      else if (!findSource(read) && !matchPattern(read.first, m_Constant()))
        inputs.insert(read);
    }
  }
}

/// Whether an exponential follows `op` closely, as it does a softmax's maximum.
static bool leadsToExponential(const Graph &graph, const Structured &op) {
  constexpr size_t kMaxVisits = 32;
  SetVector<Operation *> reached;
  reached.insert(op.op);
  for (size_t next = 0; next < std::min(reached.size(), kMaxVisits); ++next) {
    if (const Structured *reader = graph.lookup(reached[next]);
        reader && reader->takesExponential())
      return true;
    for (Value result : reached[next]->getResults())
      if (isa<TensorType>(result.getType()))
        reached.insert_range(graph.findReaders(result));
  }
  return false;
}

/// Whether `member` starts another softmax, which is best left whole for a
/// group of its own. One more exponential is allowed, as in `exp(log(p)) *
/// log(p)`.
bool Group::startsAnother(const Member &member) const {
  const Structured &op = *member.op;
  bool isMaximum =
      reduces(op) && !op.sums() &&
      !getElementTypeOrSelf(op.results.front().tensor).isInteger() &&
      leadsToExponential(graph, op);
  return llvm::any_of(getReads(member), [&](const Access &read) {
    std::optional<Source> source = findSource(read);
    return source && members[source->first].followsSum &&
           (isMaximum || (op.takesExponential() &&
                          members[source->first].exponentials >= 2));
  });
}

Group::Group(const Graph &graph, const Structured &anchor, double limit)
    : graph(graph) {
  Places places;
  for (auto [loop, size] : llvm::enumerate(anchor.sizes)) {
    places.push_back(getAffineDimExpr(rank, anchor.op->getContext()));
    if (size == 1)
      continue;
    if (anchor.reduced.test(loop))
      axes.push_back(rank);
    sizes.push_back(Graph::getLoopSize(anchor, loop));
    ++rank;
  }
  add({&anchor, complete(anchor, places)});

  while (!readers.empty()) {
    auto [position, reader] = readers.extract(readers.begin()).value();
    const Structured *op =
        contains(reader) || position >= limit ? nullptr : graph.lookup(reader);
    std::optional<Member> member = op ? placeConsumer(*op) : std::nullopt;
    if (member &&
        (startsAnother(*member) || (reduces(*op) && !hasRoomFor(*op))))
      limit = position;
    else if (member)
      add(*member);
  }
}
