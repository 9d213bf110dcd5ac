// The ops around a sum of exponentials that fit into one row program.

#ifndef SOFTMAX_LIB_TRANSFORMS_RAISE_GROUP_H
#define SOFTMAX_LIB_TRANSFORMS_RAISE_GROUP_H

#include "Graph.h"
#include <set>

namespace mlir::softmax {

/// The domain has the loops of the sum, but for those of size 1. Each member
/// has its loops placed in that domain. The group takes in what its members
/// read, and then, in order, what reads the members that wait for a reduction.
class Group {
public:
  struct Member {
    const Structured *op;
    /// From the domain to the op's loops.
    AffineMap places;
    /// Whether it depends on a reduction of the group, and on a sum.
    bool waits = false, followsSum = false;
    /// The most exponentials on a path to it.
    unsigned exponentials = 0;
  };
  /// A tensor that is no view, and a map from the domain to its elements.
  using Access = std::pair<Value, AffineMap>;
  /// The number of a member, and of one of its results.
  using Source = std::pair<size_t, size_t>;

  /// It takes in no reader at or after the position `limit`.
  Group(const Graph &graph, const Structured &anchor, double limit);

  SmallVector<Access> getReads(const Member &member) const;
  /// What computes these elements, if that is in the group.
  std::optional<Source> findSource(const Access &access) const;
  bool contains(Operation *op) const { return firstMember.contains(op); }

  unsigned rank = 0;
  SmallVector<int64_t> axes;
  /// Each comes after those that it reads.
  SmallVector<Member, 0> members;

private:
  using Places = SmallVector<AffineExpr>;

  bool reduces(const Structured &op) const {
    return op.reduces() && (axes.empty() || !op.reducesOneElement());
  }
  AffineMap complete(const Structured &op, Places places) const;
  std::optional<Member> placeProducer(const Access &access) const;
  std::optional<Member> placeConsumer(const Structured &op) const;
  bool hasRoomFor(const Structured &op) const;
  bool startsAnother(const Member &member) const;
  void add(const Member &root);
  void append(Member member);

  const Graph &graph;
  SmallVector<Shapes::Size> sizes;
  DenseMap<std::pair<Operation *, AffineMap>, size_t> memberAt;
  DenseMap<Operation *, size_t> firstMember;
  DenseSet<Access> inputs;
  /// Readers that have yet to be looked at, by position.
  std::set<std::pair<double, Operation *>> readers;
  unsigned reductions = 0;
};

/// Replaces the group around `anchor` by a row program. Returns how many ops
/// that holds, and adds those that may now be dead to `replaced`.
unsigned raiseGroup(Graph &graph, const Structured &anchor,
                    DenseSet<Operation *> &replaced);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_RAISE_GROUP_H
