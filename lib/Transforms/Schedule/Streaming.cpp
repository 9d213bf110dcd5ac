#include "Streaming.h"

using namespace mlir;
using namespace mlir::softmax;

/// Up to this size, a row is read as the table says.
constexpr int64_t kShortRowBytes = 8192;
/// So many ops leave no registers for a row.
constexpr int64_t kManyOps = 48;

/// A loss with its gradient has many ops, of which few run for each element.
/// Its rows do best on chip, in small blocks.
static bool isLoss(const RowProfile &profile) {
  return profile.outputBytes && profile.inputBytes == 2 && profile.ops >= 40 &&
         profile.elementOps <= 12;
}

/// The fewer the rows, the more blocks each gets, to fill the device.
static void addStreams(SmallVector<Schedule> &list, Schedule stream,
                       const RowProfile &profile, const Arch &arch) {
  struct Spread {
    int64_t maxRows, maxWidth, threads, blocks;
  };
  // Every thread of a ranking merges whole lists, so it does best with fewer.
  static constexpr Spread kPlain[] = {{64, 1 << 19, 512, 8},
                                      {128, 0, 256, 512},
                                      {1024, 0, 256, 4},
                                      {0, 0, 256, 1}};
  static constexpr Spread kRanked[] = {{16, 1 << 19, 256, 8},
                                       {16, 0, 256, 64},
                                       {128, 0, 256, 2},
                                       {0, 0, 128, 1}};
  for (const Spread &spread : profile.ranked ? kRanked : kPlain) {
    // Many rows are read fastest with all loads of a block in flight at once.
    bool isNext = isLoss(profile) ? spread.maxRows == 1024
                                  : !spread.maxRows && !profile.outputBytes &&
                                        profile.ops < kManyOps;
    if (isNext && arch.hasClusters && stream.vector == 8 &&
        profile.inputBytes == 2 && !profile.sharedOperands && !profile.ranked)
      list.push_back({.access = Access::Ragged,
                      .vector = 8,
                      .vectors = 10,
                      .threads = 128,
                      .blocks = kMaxClusterBlocks,
                      .keep = Keep::Input,
                      .elastic = true});
    stream.maxRows = spread.maxRows;
    stream.maxWidth = spread.maxWidth;
    stream.threads = spread.threads;
    stream.blocks = spread.blocks;
    bool fitsCluster =
        spread.blocks == 1 ||
        (arch.hasClusters && spread.blocks <= kPortableClusterBlocks);
    stream.exchange = fitsCluster ? Exchange::Cluster : Exchange::Workspace;
    list.push_back(stream);
  }
}

/// Many long columns fill the device with a few blocks for each 128.
static SmallVector<Schedule> addColumnStream(ArrayRef<Schedule> table,
                                             const RowProfile &profile,
                                             const Arch &arch) {
  SmallVector<Schedule> list(table);
  if (arch.hasClusters && profile.elementBytes == 4 && profile.rows >= 4096 &&
      profile.laneSize >= 1024 && profile.width >= 1024)
    list.insert(list.begin(), {.lanes = Lanes::Row,
                               .vector = 4,
                               .vectors = 8,
                               .threads = 4,
                               .rows = 32,
                               .blocks = kPortableClusterBlocks});
  return list;
}

/// A survey does little for each element, and much for each merge. So a row has
/// one warp, unless the rows are few.
static SmallVector<Schedule> listSurveys(const RowProfile &profile) {
  Schedule dense{.access = Access::Ragged,
                 .vector = kMaxAccessBytes / profile.elementBytes,
                 .vectors = 4};
  if (!profile.inputBytes)
    dense = {.vector = 8, .vectors = 2};
  SmallVector<Schedule> list;
  for (Schedule each : {dense, Schedule{.vectors = 8}}) {
    Schedule few = each;
    few.threads = 512;
    few.maxRows = 512;
    few.elastic = true;
    each.rows = 4;
    list.append({few, each});
  }
  return list;
}

bool softmax::isBetterStreamed(const RowProfile &profile) {
  return profile.outputBytes == 0 ||
         (profile.contiguous == Lanes::Reduced &&
          (profile.ops >= kManyOps || isLoss(profile) ||
           profile.sharedOperands >= 2));
}

SmallVector<Schedule> softmax::adaptToStreaming(ArrayRef<Schedule> table,
                                                const RowProfile &profile,
                                                const Arch &arch) {
  constexpr int64_t kBlock = 128;
  Schedule threadPerRow{.threads = 1, .rows = kBlock};
  if (profile.onlyGathers)
    return {threadPerRow};
  if (profile.contiguous == Lanes::Row) {
    if (!profile.ranked && !profile.surveys)
      return addColumnStream(table, profile, arch);
    threadPerRow.lanes = Lanes::Row;
    threadPerRow.vectors = 8;
    return {threadPerRow};
  }

  if (profile.surveys)
    return listSurveys(profile);

  SmallVector<Schedule> list;
  int64_t bytes = profile.elementBytes > 2 ? 4 : 2,
          shortWidth = kShortRowBytes / bytes;
  for (int64_t vector : {kMaxAccessBytes / bytes, int64_t{1}}) {
    Schedule stream{.access = vector > 1 ? Access::Ragged : Access::Aligned,
                    .vector = vector,
                    .vectors = vector > 1 ? 4 : 16,
                    .elastic = true};
    if (profile.ranked) {
      Schedule inWarp = stream;
      inWarp.rows = kBlock / kWarpSize;
      inWarp.maxWidth = shortWidth;
      inWarp.access = Access::Aligned;
      list.push_back(inWarp);
    } else {
      llvm::copy_if(
          table, std::back_inserter(list), [&](const Schedule &entry) {
            return (entry.vector > 1) == (vector > 1) && !entry.maxRows &&
                   entry.access != Access::Skewed &&
                   (entry.maxWidth ? entry.maxWidth : entry.getMaxWidth()) <=
                       shortWidth;
          });
    }
    if (profile.ranked < kLongRanking)
      addStreams(list, stream, profile, arch);
  }
  return list;
}
