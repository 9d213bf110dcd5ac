// The threads that share a row of a selecting program, and what they do
// together. On a GPU that is a cluster, and on the CPU one thread.

#ifndef SOFTMAX_LIB_CODEGEN_TEAM_H
#define SOFTMAX_LIB_CODEGEN_TEAM_H

#include "Domain.h"
#include "Merge.h"

namespace mlir::softmax {

constexpr int64_t kBinBits = 10, kBins = 1 << kBinBits;

/// Neighbouring elements of the row.
struct Piece {
  Int column;
  int64_t lanes = 1;
  Bool valid = true;
};

/// Where a running sum of units reaches a limit, and how many units of that
/// place it takes. That is 0 if it never does.
struct Hit {
  Int place, units;
};

/// All threads must reach each call, unless its comment says otherwise. What a
/// call gives is the same in all of them.
class Team {
public:
  /// Gives the limit, from the units of the whole row.
  using Limit = function_ref<Int(const Int &total)>;
  /// Gives the units of one element.
  using Weigh = function_ref<Int(const Int &column)>;

  explicit Team(ImplicitLocOpBuilder &b) : b(b) {}
  Team(const Team &) = delete;
  virtual ~Team() = default;

  /// For any thread. An invalid load gives -inf, or some integer.
  virtual Value load(unsigned operand, const Position &position, int64_t lanes,
                     const Bool &valid) = 0;
  virtual void store(unsigned operand, const Position &position, Value value,
                     const Bool &valid) = 0;

  /// The pieces of a sweep's first step, and of the step after `pieces`, for a
  /// team that loads a step ahead. Others have none.
  virtual SmallVector<Piece> listFirst() { return {}; }
  virtual SmallVector<Piece> listNext(ArrayRef<Piece> pieces) { return {}; }
  /// Threads `carried` through the thread's own part of the row.
  virtual Values
  sweep(ValueRange carried,
        function_ref<Values(ArrayRef<Piece>, ValueRange)> body) = 0;
  virtual Partial merge(const Merger &merger, const Partial &own) = 0;

  /// A histogram, and a spare bin for what lies outside it. Any thread may add
  /// to them by itself; an i32 is a count, and an i64 any amount.
  virtual void clearBins() = 0;
  virtual Int getSpareBin() = 0;
  virtual void addToBins(ArrayRef<Int> bins, ValueRange amounts) = 0;
  /// With `takesSpare`, the spare bins take the place of the last one.
  virtual Hit findBin(bool takesSpare, Limit getLimit) = 0;

  /// The column at which the row's running sum reaches the limit, or -1. `own`
  /// is the sum of the thread's part.
  virtual Int findColumn(const Int &own, Limit getLimit, Weigh weigh) = 0;

  /// Lists of integers, of which each block has a copy. `collect` gives one of
  /// `length` places, which begins with the `count` entries that any threads
  /// pass to `append` during `fill`.
  using Append = function_ref<void(Value entry)>;
  virtual Value collect(Type type, int64_t count, int64_t length,
                        function_ref<void(Append)> fill) = 0;
  virtual Value read(Value list, Type type, const Int &place) = 0;
  virtual void write(Value list, const Int &place, Value entry) = 0;
  /// Deals `count` tasks out to the threads of each block, which then meet. If
  /// it `isLocal`, only those of each `kNeighbours` tasks need to.
  static constexpr int64_t kNeighbours = 32;
  virtual void shareInBlock(int64_t count, function_ref<void(Int)> task,
                            const Bool &isLocal) = 0;

  /// Ends all reading of what other threads may go on to write.
  virtual void finishReading() = 0;
  /// Deals `count` tasks out to the team.
  virtual void share(int64_t count, function_ref<void(Int)> task) = 0;

protected:
  /// The column in [`first`, `end`) that has unit number `units`, or -1.
  Int scan(const Int &first, const Int &end, const Int &units, Weigh weigh);

  ImplicitLocOpBuilder &b;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CODEGEN_TEAM_H
