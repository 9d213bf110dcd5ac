// The team of a row on a GPU: a cluster of up to 16 blocks.
//
// Each warp has a contiguous *segment* of the row, and the blocks take turns
// along it. For a result, the warps leave their parts in shared memory. The
// first warp of each block then sends those to all blocks, decides, and tells
// the other warps.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_SELECTING_CLUSTER_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_SELECTING_CLUSTER_H

#include "../../../Codegen/Team.h"
#include "../Problem.h"
#include "Inboxes.h"

namespace mlir::softmax {

class Cluster : public Team {
public:
  /// The blocks of a row, a power of two; their warps; and the elements of one
  /// access.
  struct Shape {
    Int blocks, warps;
    int64_t lanes;
  };
  Cluster(ImplicitLocOpBuilder &b, Hardware &hardware, const Problem &problem,
          const Shape &shape, const Int &part);

  Value load(unsigned operand, const Position &position, int64_t lanes,
             const Bool &valid) override;
  void store(unsigned operand, const Position &position, Value value,
             const Bool &valid) override;
  SmallVector<Piece> listFirst() override;
  SmallVector<Piece> listNext(ArrayRef<Piece> pieces) override;
  Values sweep(ValueRange carried,
               function_ref<Values(ArrayRef<Piece>, ValueRange)> body) override;
  Partial merge(const Merger &merger, const Partial &own) override;
  void clearBins() override;
  Int getSpareBin() override { return kBins + lane; }
  void addToBins(ArrayRef<Int> places, ValueRange amounts) override;
  Hit findBin(bool takesSpare, Limit getLimit) override;
  Int findColumn(const Int &own, Limit getLimit, Weigh weigh) override;
  Value collect(Type type, int64_t count, int64_t length,
                function_ref<void(Append)> fill) override;
  Value read(Value list, Type type, const Int &place) override;
  void write(Value list, const Int &place, Value entry) override;
  void shareInBlock(int64_t count, function_ref<void(Int)> task,
                    const Bool &isLocal) override;
  void finishReading() override;
  void share(int64_t count, function_ref<void(Int)> task) override;

private:
  /// A sum over the warp's lanes, and over those before this one.
  struct Sums {
    Int all, before;
  };

  /// So many are in flight together.
  int64_t countLoads() const { return shape.lanes > 1 ? 2 : 8; }
  int64_t getStep() const { return countLoads() * kWarpSize * shape.lanes; }
  /// Of the warp's segment.
  Int getStart() const;
  SmallVector<Piece> listPieces(const Int &first) const;
  bool loadsAhead() const;
  Value locate(unsigned operand, const Position &position);
  Value allocate(Type type, int64_t count);
  Value readFrom(const Int &block, Value list, Type type, const Int &place);
  Values forBlocks(function_ref<Values(int64_t)> body, int64_t most);
  Values forBlocks(function_ref<Values(int64_t)> body) {
    return forBlocks(body, shape.blocks.getHigh());
  }
  Int addOverBlocks(Value inbox, const Int &place);
  Int addUpLanes(const Int &own);
  Sums scanLanes(const Int &own);
  Hit findLane(const Int &own, const Sums &sums, const Int &limit);
  Value pickByLane(ArrayRef<Value> values);
  void meet();
  Values decide(function_ref<Values()> body);
  Int findInSegment(const Hit &segment, Weigh weigh);

  Hardware &hardware;
  Instructions instructions;
  const Problem &problem;
  Shape shape;
  Int part, threads, thread, warp, lane;
  /// Of a row, and of a segment.
  Int width, length;
  Type word, half;
  Values bases;
  /// Shared memory adds only 32 bits at once, so a bin is filled in two halves.
  /// `bins` then has them joined.
  Value lows, highs, bins;
  Inboxes inboxes;
  bool hasReadAfar = false;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_SELECTING_CLUSTER_H
