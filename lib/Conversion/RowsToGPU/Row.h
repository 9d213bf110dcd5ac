// Which elements of a row a thread owns, and how it reads and writes them.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ROW_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ROW_H

#include "Kernel.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::softmax {

/// The place of a tile: `lanes` elements from column `base + step * count` on.
/// The parts stay apart so that the tiles of a chunk share their arithmetic.
struct Place {
  Int base;
  int64_t lanes;
  Bool valid;
  Int step = 0;
  int64_t count = 0;
  /// The place along the side, and with `lanes = row` the first of its rows.
  int64_t side = 0, firstRow = 0;

  Int getColumn() const { return base + step * count; }
};

/// One row as one thread sees it. With `lanes = row`, `vector` rows at once.
class Row {
public:
  /// Row number `member` of the thread's batch in `group`. `staging` has, for
  /// each operand, its copy in shared memory or null.
  Row(KernelContext &context, const Int &group, int64_t member,
      ValueRange staging);

  const Bool &doesExist() const { return exists; }

  /// The place for values that are the same along the row.
  Place getOrigin() const;
  /// How many chunks the blocks of the row take to cover its whole vectors.
  Int countChunks() const;
  /// The thread's tiles in one chunk.
  SmallVector<Place> getTiles(const Int &chunk) const;
  /// The thread's share of the elements around a ragged row's whole vectors.
  SmallVector<Place> getEnds() const;

  /// Loads an input without unpacking it, so that no load waits for another.
  Values load(unsigned operand, const Place &place) const;
  Value unpack(unsigned operand, ValueRange words, const Place &place) const;
  void store(unsigned operand, const Place &place, Value value) const;

  /// The elements' coordinates along `dim`, as indices.
  Value getIndex(unsigned dim, const Place &place) const;

  /// Compares the elements' columns with an index `bound`, in 32 bits and with
  /// one subtraction for all the tiles of a chunk. Needs `lanes = reduced`.
  Value compareColumns(arith::CmpIPredicate predicate, Value bound,
                       const Place &place) const;

private:
  void splitRagged();
  Position locate(const Place &place, int64_t lane) const;
  Value getPointer(unsigned operand, const Place &place, int64_t lane) const;
  bool isInPairs(unsigned operand, const Place &place) const;
  Bool startsWithinWord(unsigned operand) const;
  Values loadPairs(unsigned operand, const Place &place) const;
  Values joinPairs(unsigned operand, ValueRange pieces) const;
  int64_t getAccessLanes(unsigned operand, const Place &place) const;

  KernelContext &context;
  const Schedule &schedule;
  const Problem &problem;
  /// Threads past the last row repeat it, since they must take part in shuffles
  /// and barriers, but store nothing.
  Bool exists;
  Position origin;
  /// The row's first element in each operand.
  Values starts;
  /// The columns [head, head + body) are whole vectors.
  Int head, body;
  int64_t maxEnds = 0;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ROW_H
