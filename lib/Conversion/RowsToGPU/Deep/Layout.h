// What host code knows of one launch for a deep program.
//
// A *job* is a tile of lines for each block of a cluster, and a run of tiles of
// columns, which those blocks share. It leaves the state of each line in the
// workspace, and a second launch merges those.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_DEEP_LAYOUT_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_DEEP_LAYOUT_H

#include "../../../Codegen/KeyRange.h"
#include "../Tiles/SharedTile.h"
#include "softmax/Analysis/Deep.h"

namespace mlir::softmax {

struct DeepLayout {
  /// Each block of a cluster copies one piece of the rows of a tile of columns.
  static constexpr int64_t kPieces = 2;

  DeepLayout(const Problem &problem, const Deep &deep,
             const TileSchedule &tiles);

  /// Emits whether the operands' layouts allow `tiles.aligned`.
  Bool isAligned() const;
  /// Takes what it needs of the workspace.
  void reserve(ImplicitLocOpBuilder &b);

  /// How many jobs one launch of `clusters` that stay should take.
  Int countBatch(const Int &clusters) const;

  bool reduces() const {
    return !deep.sweep.maxima.empty() || !deep.sweep.sums.empty();
  }
  /// The types of a state. Each takes `slotBytes` in memory.
  SmallVector<Type> listState() const;
  Int countStates() const { return runs * turns; }
  Value locateState(TileContext &context, const Int &line,
                    const Int &number) const;

  int64_t getRows(const Deep::Factor &factor) const {
    return factor.dim == deep.lines.dim ? tiles.queries : tiles.keys;
  }
  int64_t countBytes(const Deep::Factor &factor) const;
  int64_t countStageBytes() const {
    return countBytes(deep.lines) + countBytes(deep.columns);
  }
  SharedTile getTile(TileContext &context, const Deep::Factor &factor,
                     const Int &stage) const;
  /// A place in the domain, at depth 0 unless that is given.
  Position locate(const Int &line, const Int &column,
                  const Int &place = 0) const;

  const Problem &problem;
  const Deep &deep;
  TileSchedule tiles;
  /// How far a stage goes along the depth.
  int64_t stride;
  /// How many warpgroups take a job's tiles in turns. Each leaves its own
  /// state.
  int64_t turns;
  int64_t slotBytes = 4;
  Int lines, columns, depth, lineTiles, columnTiles, steps;
  /// How many blocks take a job together.
  Int cluster = 1;
  /// The tiles of a run, the runs of a line, and all jobs.
  Int length, runs, jobs;
  /// All runs but a last that is shorter than the others. Its jobs come at the
  /// very end, where they fill gaps and put no cluster out of step.
  Int evenRuns;
  /// The tiles of lines whose jobs take turns, and so stay in the L2 cache.
  Int section;
  /// With a guess, there is a second round for the lines where it has failed.
  /// `verdicts` tells these, and `truths` has the right value for each line.
  Bool isSecondRound = false;
  Value states, verdicts, truths;
};

/// The jobs from `first` to before `end`, and the clusters that share them.
struct Batch {
  Int first, end, clusters;
};

/// All lanes of a warp must make one together.
struct Job {
  Job(TileContext &context, const DeepLayout &layout, const Int &number,
      const Int &rank = 0);

  Int firstLine, run, firstTile;
  /// The first is 0 if the job is done already, and the second if no line needs
  /// its dots.
  Int tiles, steps;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_DEEP_LAYOUT_H
