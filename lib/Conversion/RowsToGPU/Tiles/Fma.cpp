// Products by plain multiply-adds, in f32 or f64. Sixteen lanes share a query.

#include "../../../Codegen/Merge.h"

#include "Multiplier.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

class Fma final : public Multiplier {
public:
  Fma(TileContext &context, const SharedTile &values, Type scoreType);

  Fragment getFragment() const override { return fragment; }
  Grid emitScores(const SharedTile &queries,
                  const SharedTile &keys) const override;
  /// A sum, and its rounding error so far.
  int64_t countPerSum() const override { return 2; }
  Grid accumulate(Grid sums, const Grid &weights,
                  const SharedTile &values) const override;

private:
  Values load(const SharedTile &tile, const Int &row, const Int &column,
              int64_t run, Type type) const;

  TileContext &context;
  Type scoreType;
  Fragment fragment;
  /// How many features a lane reads at once.
  int64_t featureRun;
};

} // namespace

Fma::Fma(TileContext &context, const SharedTile &values, Type scoreType)
    : context(context), scoreType(scoreType) {
  const TileSchedule &tiles = context.tiles;
  int64_t features = llvm::divideCeilSigned(values.getWidth(), kFmaPeers);
  featureRun =
      std::min<int64_t>(kMaxAccessBytes / getStorageBytes(values.getElement()),
                        llvm::bit_ceil<uint64_t>(features));
  int64_t teams = tiles.countThreads() / kFmaPeers;
  Int peer = context.lane % kFmaPeers;
  fragment = {
      Places::inRuns(context.thread / kFmaPeers, tiles.queries / teams, 1,
                     teams),
      Places::inRuns(peer, tiles.keys / kFmaPeers, 1, kFmaPeers),
      Places::inRuns(peer * featureRun,
                     llvm::divideCeilSigned(features, featureRun) * featureRun,
                     featureRun, kFmaPeers * featureRun),
      kFmaPeers};
}

/// `run` neighbours in one access, each converted to `type`.
Values Fma::load(const SharedTile &tile, const Int &row, const Int &column,
                 int64_t run, Type type) const {
  Type element = tile.getElement();
  Value lanes = context.f.convert(
      context.hardware.load(tile.locate(row, column * getStorageBytes(element)),
                            withLanes(element, run)),
      type);
  if (run == 1)
    return {lanes};
  return llvm::map_to_vector(llvm::seq(run), [&](int64_t lane) -> Value {
    return vector::ExtractOp::create(context.b, lanes, lane);
  });
}

Grid Fma::emitScores(const SharedTile &queries, const SharedTile &keys) const {
  Type type = scoreType;
  int64_t run =
      kMaxAccessBytes / std::max(getStorageBytes(queries.getElement()),
                                 getStorageBytes(keys.getElement()));
  size_t count = fragment.queries.size();
  Values zeros(count * fragment.keys.size(), context.f.constant(type, 0));
  auto addRun = [&](const Int &depth, ValueRange soFar) {
    Grid scores = toGrid(soFar, count), left;
    for (size_t query = 0; query < count; ++query)
      left.push_back(load(queries, fragment.queries[query], depth, run, type));
    for (size_t key = 0; key < fragment.keys.size(); ++key) {
      Values right = load(keys, fragment.keys[key], depth, run, type);
      for (auto [row, own] : llvm::zip(scores, left))
        for (auto [x, y] : llvm::zip(own, right))
          row[key] = context.f.fma(x, y, row[key]);
    }
    return flatten(scores);
  };
  return toGrid(emitFor(context.b, 0, keys.getWidth(), run, zeros, addRun),
                count);
}

/// Each lane takes the weights of each of its peers in turn.
Grid Fma::accumulate(Grid sums, const Grid &weights,
                     const SharedTile &values) const {
  ImplicitLocOpBuilder &b = context.b;
  Type type = weights[0][0].getType();
  size_t features = fragment.features.size();
  int64_t lastRun = (values.getWidth() - 1) / featureRun * featureRun;
  auto addPeer = [&](const Int &distance, ValueRange soFar) {
    Grid terms = toGrid(soFar, sums.size());
    Value own = fragment.keys.first.emit(b, b.getI32Type());
    Int peer(b, arith::XOrIOp::create(b, own, distance.emit(b, own.getType())),
             0, kFmaPeers - 1);
    for (auto [key, offset] : llvm::enumerate(fragment.keys.offsets)) {
      Values right;
      while (right.size() < features)
        right.append(load(values, peer + offset,
                          min(fragment.features[right.size()], lastRun),
                          featureRun, type));
      for (auto [row, all] : llvm::zip(terms, weights)) {
        Value weight = context.hardware.shuffle(all[key], distance);
        for (auto [term, value] : llvm::zip(row, right))
          term = context.f.fma(weight, value, term);
      }
    }
    return flatten(terms);
  };
  Values zeros(sums.size() * features, context.f.constant(type, 0));
  Grid terms = toGrid(emitFor(b, 0, kFmaPeers, 1, zeros, addPeer), sums.size());
  for (auto [row, own] : llvm::zip(sums, terms))
    for (auto [feature, term] : llvm::enumerate(own))
      std::tie(row[feature], row[features + feature]) = addCompensated(
          context.f, row[feature], row[features + feature], term);
  return sums;
}

std::unique_ptr<Multiplier>
softmax::createFmaMultiplier(TileContext &context, const SharedTile &values,
                             Type type) {
  return std::make_unique<Fma>(context, values, type);
}
