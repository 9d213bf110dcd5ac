#include "AttentionRules.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::softmax;
using Role = SplitDomain::Role;
using Kind = Structured::Kind;

/// How many ops may be looked at. This keeps raising linear.
constexpr int64_t kBudget = 512;
/// With more, each of many products would look at all the others.
constexpr unsigned kMaxUses = 256;

/// The loop whose position `op` gives.
static std::optional<unsigned> matchIndex(Operation *op) {
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return index.getDim();
  auto own = dyn_cast<softmax::IndexOp>(op);
  return own ? std::optional<unsigned>(own.getDim()) : std::nullopt;
}

Multiple softmax::findMultiple(Value value, const DenseSet<Value> &varying,
                               bool takesFactors) {
  return Multiple(
      stripRounding(value),
      [&](Value each) { return varying.contains(unwrap(each)); },
      [&](const LinearStep &step) {
        bool stops = step.kind == LinearStep::Kind::Mask ||
                     (step.other && !takesFactors);
        return stops ? Value() : stripRounding(unwrap(step.use->get()));
      });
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
    if (read.map)
      span.append(flatten(project(read.map, loops)));
  for (Operation *inner : code.code)
    if (std::optional<unsigned> loop = matchIndex(inner))
      span.append(loops[*loop]);
  llvm::sort(span);
  span.erase(llvm::unique(span), span.end());
  return span;
}

AttentionRules::AttentionRules(Group &group, Position &seedLoops)
    : group(group) {
  const Structured &product = *group.seed.op;
  SplitDomain &domain = group.domain;
  unsigned along = product.getLongReductions().front(),
           across = group.seed.features.value_or(0);
  for (auto [loop, digits] : llvm::enumerate(seedLoops))
    if (product.sizes[loop] != 1 && loop != along && loop != across)
      digits = {domain.add(Graph::getLoopSize(product, loop), Role::Row,
                           /*maySplit=*/true)};
  key = domain.add(Graph::getLoopSize(product, along), Role::Axis, false);
  depth = domain.add({}, Role::Side, false);
  features = domain.add(Graph::getLoopSize(product, across), Role::Side, false);
  seedLoops[along] = {key};
  seedLoops[across] = {features};
  group.sides = {depth, features};
}

void AttentionRules::restart() {
  dot = nullptr;
  others.clear();
  budget = kBudget;
}

bool AttentionRules::complete(const Structured &op, Position &loops,
                              bool isReader) {
  SmallVector<unsigned> reduced = op.getLongReductions();
  // A reader that broadcasts has no place yet, and joins if one of its own
  // readers does.
  for (auto [loop, digits] : llvm::enumerate(loops))
    if (digits.empty() && op.sizes[loop] != 1 &&
        (isReader || !op.reduced.test(loop)))
      return false;
  if (op.isChecked || !op.side.empty())
    return false;
  if (!op.reduces() || op.reducesOneElement())
    // An exponential of the result may start another softmax.
    return !isReader || !op.takesExponential() || !spans(loops, features);
  if (!op.isForeign() || llvm::any_of(op.code, llvm::IsaPred<GatherOp>) ||
      reduced.size() != 1 || spans(loops, depth))
    return false;
  Digits &own = loops[reduced.front()];
  if (own.empty() && spans(loops, key)) {
    own = {depth};
    int64_t size = op.sizes[reduced.front()];
    return (!dot || dot == op.op) && op.kind == Kind::Upstream && op.sums() &&
           op.results.size() == 1 && !spans(loops, features) && 1 <= size &&
           size <= kMaxHeadSize;
  }
  if (own.empty() &&
      group.graph.shapes.areEqual(Graph::getLoopSize(op, reduced.front()),
                                  group.domain.getSize(key)))
    own = {key};
  return own == Digits{key} && spans(loops, features) == (&op == group.seed.op);
}

bool AttentionRules::mayEnter(Member &member) {
  if (--budget < 0)
    return false;
  const Structured *code = member.code;
  if (!code)
    return true;
  if (group.reduces(member)) {
    member.isDot = spans(member.loops, depth);
    if (!member.isDot)
      return true;
    if (std::exchange(dot, member.op))
      return false;
    group.domain.setSize(depth,
                         {nullptr, code->sizes[code->getLongReductions()[0]]});
    return true;
  }
  // The values are taken as they are stored. Other ops along the features join
  // only if they may read the result, and not all that led to a residual.
  const Shapes &shapes = group.graph.shapes;
  if (!llvm::all_of(code->code, llvm::IsaPred<arith::ExtFOp>) &&
      spans(member.loops, features) &&
      (spans(member.loops, key) || !dot ||
       shapes.getPosition(member.op) < shapes.getPosition(dot)))
    return false;
  return !spans(member.loops, depth) ||
         llvm::none_of(code->code, llvm::IsaPred<arith::AddFOp, arith::SubFOp>);
}

static bool variesAlongDepth(const Element &element, unsigned depth) {
  SplatElementsAttr splat;
  return element.member ? element.member->variesAlongDepth
                        : spans(element.position, depth) &&
                              !matchPattern(element.tensor, m_Constant(&splat));
}

/// The scalars of a member's code that vary along the depth or the features.
DenseSet<Value> AttentionRules::findVarying(const Member &member,
                                            unsigned dim) const {
  DenseSet<Value> varying;
  for (const Structured::Read &read : member.code->reads) {
    const Element *operand =
        read.map ? &member.getOperand(read.operand) : nullptr;
    if (operand && (dim == depth ? variesAlongDepth(*operand, depth)
                                 : spans(operand->position, dim)))
      varying.insert(read.getElement());
  }
  for (Operation *inner : member.code->code) {
    if (std::optional<unsigned> loop = matchIndex(inner);
        loop && llvm::is_contained(member.loops[*loop], dim))
      varying.insert(inner->getResult(0));
    spreadVariation(inner, varying);
  }
  return varying;
}

static bool isRead(const Structured &code, Value scalar) {
  return llvm::any_of(code.reads, [&](const Structured::Read &read) {
    return read.getElement() == scalar;
  });
}

/// Whether `scalar` can be an operand of a product. A frontend may have fused
/// its formula into that, and it is then stored if it is no larger than what it
/// is made from.
bool AttentionRules::takeAsMatrix(Member &member, Value scalar) const {
  if (isRead(*member.code, scalar))
    return true;
  Structured part = member.code->keepOnly(scalar);
  Digits span = findSpan(part, member.loops);
  bool isSmall = false;
  for (const Structured::Read &read : part.reads) {
    if (!read.map)
      continue;
    const Element &operand = member.getOperand(read.operand);
    if (operand.member && operand.member->waits)
      return false;
    isSmall |= llvm::all_of(
        span, [&](unsigned dim) { return spans(operand.position, dim); });
  }
  member.stored.push_back(scalar);
  return isSmall;
}

/// A factor of a query or a key moves out of the dot product.
bool AttentionRules::closeAlongDepth(Member &member) const {
  if (!member.code) {
    member.variesAlongDepth = variesAlongDepth(member.operands.front(), depth);
    return true;
  }
  DenseSet<Value> varying = findVarying(member, depth);
  return llvm::all_of(member.code->results, [&](const auto &result) {
    if (!varying.contains(result.element))
      return true;
    member.variesAlongDepth = true;
    Value core =
        findMultiple(result.element, varying, group.seed.movesFactors).core;
    // The operands of an op on tensors have had this test themselves.
    return result.element == result.tensor ? core != result.element
                                           : isRead(*member.code, core);
  });
}

bool AttentionRules::closeDot(Member &member) const {
  DenseSet<Value> varying = findVarying(member, depth);
  auto term = findMultiple(member.code->results.front().element, varying)
                  .core.getDefiningOp<arith::MulFOp>();
  return term && llvm::all_of(term->getOperands(), [&](Value operand) {
           return takeAsMatrix(member, findMultiple(unwrap(operand), varying,
                                                    group.seed.movesFactors)
                                           .core);
         });
}

bool AttentionRules::followsOtherSum(const Element &operand) const {
  return !operand.member &&
         (others.contains(operand.tensor) ||
          group.graph.anchors.contains(operand.tensor.getDefiningOp()));
}

bool AttentionRules::close(Member &member) {
  const Structured *code = member.code;
  bool isOther = false;
  for (const Element &operand : member.operands) {
    isOther |= followsOtherSum(operand);
    member.followsExp |= operand.member && operand.member->followsExp;
    member.followsSum |= operand.member && operand.member->followsSum;
  }
  // Another softmax is left whole, to be raised and made stable by itself.
  if (isOther && !member.waits) {
    others.insert_range(member.op->getResults());
    return false;
  }
  if (member.waits && llvm::any_of(member.op->getResults(), [](Value tensor) {
        return tensor.hasNUsesOrMore(kMaxUses);
      }))
    return false;
  if (member.isDot) {
    if (!closeDot(member))
      dot = nullptr;
    return dot != nullptr;
  }
  member.followsExp |= member.waits && code && code->takesExponential();
  if (!group.reduces(member))
    return !spans(member.loops, depth) || closeAlongDepth(member);
  if (!member.waits || code != group.seed.op) {
    member.followsSum |= code->sums() && member.followsExp;
    return member.waits;
  }
  return takeAsMatrix(member, findMultiple(code->results.front().element,
                                           findVarying(member, features))
                                  .core);
}

bool AttentionRules::isAttention() const {
  auto homes = llvm::make_second_range(group.homes);
  auto isComputed = [&](const Element &operand) {
    const Member *home = group.homes.lookup(operand.tensor.getDefiningOp());
    return operand.member || !home ||
           !spans(home->getResult(operand.tensor).position, key);
  };
  auto keepsScores = [&](const Member *home) {
    return llvm::all_of(home->operands, isComputed) &&
           llvm::all_of(home->op->getResults(), [&](Value tensor) {
             SetVector<Operation *> readers = group.graph.findReaders(tensor);
             return readers.empty() ||
                    !spans(home->getResult(tensor).position, key) ||
                    llvm::all_of(readers, [&](Operation *reader) {
                      return group.homes.contains(reader);
                    });
           });
  };
  return group.root->followsExp && llvm::all_of(homes, keepsScores) &&
         llvm::any_of(homes,
                      [](const Member *home) { return home->followsSum; });
}
