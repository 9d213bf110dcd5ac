// The ops around a seed that fit into one domain.

#ifndef SOFTMAX_LIB_TRANSFORMS_FUSE_GROUP_H
#define SOFTMAX_LIB_TRANSFORMS_FUSE_GROUP_H

#include "Graph.h"
#include "SplitDomain.h"
#include <deque>

namespace mlir::softmax {

struct Member;

/// One element of a tensor, and the member that computes it. Without one, it
/// is loaded.
struct Element {
  Value tensor;
  Position position;
  const Member *member = nullptr;
};

/// An op, with each of its loops placed in the domain.
struct Member {
  /// The element for a read of `code`, or for the start of a reduction.
  const Element &getOperand(const OpOperand *use) const;
  Element getResult(Value tensor) const;

  Operation *op;
  /// Null for a view, a reshape or a broadcast, whose loops are its result's.
  const Structured *code;
  Position loops;
  SmallVector<Element, 2> operands;
  /// For each of `operands`, if there is code.
  SmallVector<const OpOperand *, 2> uses;
  /// It is above those of the members that it reads.
  unsigned number = 0;

  /// Whether it depends on the seed, or on a reduction of the group.
  bool waits = false;
  /// All that it takes to compute, from memory on.
  SmallVector<const Member *, 2> reductions;
  SmallVector<const Element *, 2> loads;

  /// These are for attention in upstream ops: see AttentionRules.h.
  bool isDot = false, variesAlongDepth = false;
  /// Whether it depends on an exponential of the dot, and on their sum.
  bool followsExp = false, followsSum = false;
  /// Scalars of `code` that stand for queries, keys or values and are not in
  /// memory. Each needs a program of its own.
  SmallVector<Value, 1> stored;
};

/// An op that fixes a domain.
struct Seed {
  const Structured *op;
  /// For attention's product with the values: its loop along the features.
  std::optional<unsigned> features;
  /// Without this, queries and keys are read with their factors.
  bool movesFactors = true;
};

/// What the groups of one block have settled so far.
struct Claims {
  /// The ops that a group computes for all of their readers.
  DenseSet<Operation *> ops;
  /// Tensors that are read from memory, since a program would grow too large.
  DenseSet<Value> cuts;
};

class AttentionRules;

/// Goes back from the seed through all that fits, and then forward through the
/// readers of each member that waits. It changes no IR.
class Group {
public:
  Group(const Graph &graph, const Claims &claims, const Seed &seed);
  ~Group();

  /// Whether the seed could be placed, and if it is a product, is attention.
  bool isValid() const;
  /// Whether `member` reduces along the axes or the depth.
  bool reduces(const Member &member) const;
  bool contracts() const { return sides.size() == 2; }
  /// Whether a tensor at `position` holds queries, keys or values.
  bool isContracted(const Position &position) const;
  /// Whether it has an element for each element of each row.
  bool isWhole(const Position &position) const;

  const Graph &graph;
  Seed seed;
  SplitDomain domain;
  Digits sides;
  const Member *root = nullptr;
  /// The members whose results could be a program's outputs, by op.
  llvm::MapVector<Operation *, const Member *> homes;
  DenseSet<Value> cuts;

private:
  using Key = std::pair<Operation *, Position>;

  void grow();
  const Member *build(const Key &key);
  SmallVector<const Member *> buildOtherSums();
  const Structured *lookup(Operation *op) const;
  std::optional<Key> placeProducer(const Element &element);
  std::optional<Key> placeReader(Operation *reader, const Element &element);
  bool complete(const Structured &op, Position &loops, bool isReader);
  bool fits(const Structured &op, const Position &loops) const;
  std::optional<Position> crossReshape(Operation *op, const Position &position,
                                       bool toSource);
  std::optional<Member> open(const Key &key);
  bool close(Member &member);
  void tally(Member &member) const;
  bool pays(const Element &element) const;
  bool admits(const Member &reader, const Element &operand) const;
  bool readsAcross(const Member &member,
                   ArrayRef<const Element *> others) const;
  bool cutLargest(Member &member);
  bool couldBeOutput(const Member &member) const;
  bool mayTake(Operation *op) const;
  SmallVector<const Member *> claim(const Member &member);

  const Claims &claims;
  /// The seed's loops, before any split.
  Position seedLoops;
  std::unique_ptr<AttentionRules> attention;
  std::deque<Member> storage;
  /// Null where the op does not fit.
  std::map<Key, const Member *> members;
  DenseSet<const Member *> claimed;
  unsigned closed = 0;
};

/// The element that `element` copies, as far back as members only copy.
const Element &findOrigin(const Element &element);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_FUSE_GROUP_H
