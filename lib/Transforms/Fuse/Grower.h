// Decides what belongs in which row program, for all passes that make one.
//
// Each seed grows a group, which gives the ops that follow from the seed a
// home. Those of their results that something still needs are then gathered
// into programs. Members that do not wait stay for their other readers, and are
// computed again.

#ifndef SOFTMAX_LIB_TRANSFORMS_FUSE_GROWER_H
#define SOFTMAX_LIB_TRANSFORMS_FUSE_GROWER_H

#include "Group.h"

namespace mlir::softmax {

class Grower {
public:
  explicit Grower(const Graph &graph) : graph(graph) {}

  /// Returns false if the seed has a home already, or cannot start a group.
  bool grow(const Seed &seed);
  void growAll(ArrayRef<const Structured *> seeds);

  /// Takes a new program, its seed, and the ops with code that went into it.
  using Report = function_ref<void(RowsOp, Operation *, ArrayRef<Operation *>)>;
  /// Emits the programs, and erases what they replace. The graph is then out of
  /// date. Where a program would be illegal, its ops stay as they are.
  void commit(Report report);

private:
  struct Home {
    const Group *group = nullptr;
    const Member *member = nullptr;
  };
  /// A program follows the op at a position of the block, and other programs
  /// there with a lower number.
  using Place = std::pair<int64_t, unsigned>;
  struct Program {
    const Group *group;
    SmallVector<Element, 2> outputs;
    DenseSet<const Member *> members;
    Place place;
    /// The position of the first op that needs an output.
    int64_t deadline;
  };
  /// What one more output would add to a program.
  struct Addition {
    SmallVector<const Member *> members;
    SmallVector<Value> loads;
    bool sharesWork = false;
  };

  bool couldReplace(Operation *op) const;
  void findNeeded();
  bool isBetterLoaded(const Element &element, const Element &output,
                      const Group &group) const;
  Addition collect(const Element &output, const Program &program) const;
  Place findReady(const Addition &addition, const Group &group) const;
  int64_t findDeadline(Value tensor) const;
  bool tryAdd(const Element &output, Program &program);
  void gather(const Element &output, const Group &group);

  const Graph &graph;
  Claims claims;
  std::deque<Group> groups;
  DenseMap<Operation *, Home> homes;
  /// The ops that stay, and the tensors that programs have to write, in order.
  DenseSet<Operation *> kept;
  SmallVector<Value> needed;
  std::deque<Program> programs;
  DenseMap<Value, Program *> writers;
  DenseMap<const Group *, SmallVector<Program *>> programsOf;
  unsigned places = 0;
};

/// Joins the row programs of a block that read each other.
void fusePrograms(Block &block, Grower::Report report = nullptr);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_FUSE_GROWER_H
