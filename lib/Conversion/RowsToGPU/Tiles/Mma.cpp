// Products on tensor cores, by `ldmatrix` and `mma.sync`.

#include "Multiplier.h"

using namespace mlir;
using namespace mlir::softmax;

/// The side of the square that one `ldmatrix` loads, and a row of it in bytes.
constexpr int64_t kSide = 16, kSideBytes = 32;

Fragment softmax::getMatrixFragment(TileContext &context, const Int &first,
                                    int64_t count, int64_t features) {
  constexpr int64_t kPeers = 4;
  auto inPairs = [&](int64_t width) {
    Places places =
        Places::inRuns(context.lane % kPeers * 2, width / kPeers, 2, 8);
    places.inQuads = true;
    return places;
  };
  return {Places::inRuns(first + context.lane / kPeers, count / 8, 1, 8),
          inPairs(context.tiles.keys), inPairs(features), kPeers};
}

Values softmax::packWeights(TileContext &context, const Grid &weights,
                            Type element, size_t query, size_t block) {
  Values words;
  for (size_t key : {4 * block, 4 * block + 2})
    for (size_t row : {query, query + 1})
      words.push_back(context.hardware.toWords(context.f.convert(
          joinLanes(context.b, ArrayRef(weights[row]).slice(key, 2)),
          element)));
  return words;
}

namespace {

class Mma final : public Multiplier {
public:
  Mma(TileContext &context, int64_t features)
      : context(context), features(features),
        count(context.tiles.queries / context.tiles.warps),
        first(context.thread / kWarpSize * count) {}

  Fragment getFragment() const override {
    return getMatrixFragment(context, first, count,
                             llvm::divideCeilSigned(features, kSide) * kSide);
  }
  Grid emitScores(const SharedTile &queries,
                  const SharedTile &keys) const override;
  Grid accumulate(Grid sums, const Grid &weights,
                  const SharedTile &values) const override;

private:
  void multiply(Grid &sums, size_t block, const Grid &left, ValueRange right,
                Type element) const;

  TileContext &context;
  int64_t features;
  /// The warp's queries.
  int64_t count;
  Int first;
};

} // namespace

/// Adds to the `block`-th 16 columns of `sums`. `left` has a square for each 16
/// queries.
void Mma::multiply(Grid &sums, size_t block, const Grid &left, ValueRange right,
                   Type element) const {
  for (auto [number, square] : llvm::enumerate(left)) {
    for (size_t half : {0, 1}) {
      Value *upper = &sums[2 * number][4 * block + 2 * half];
      Value *lower = &sums[2 * number + 1][4 * block + 2 * half];
      Values next = context.instructions.multiply(
          element, square, right.slice(2 * half, 2),
          {upper[0], upper[1], lower[0], lower[1]});
      std::copy_n(next.begin(), 2, upper);
      std::copy_n(next.begin() + 2, 2, lower);
    }
  }
}

Grid Mma::emitScores(const SharedTile &queries, const SharedTile &keys) const {
  Instructions &instructions = context.instructions;
  const Int &lane = context.lane;
  Value zero = context.f.constant(context.b.getF32Type(), 0);
  Grid scores(count / 8, Values(context.tiles.keys / 4, zero));
  Int queryRow = first + lane % kSide, queryByte = lane / kSide * kSide;
  Int keyRow = lane % 8 + lane / kSide * 8, keyByte = lane / 8 % 2 * kSide;
  for (int64_t byte = 0; byte < 2 * keys.getWidth(); byte += kSideBytes) {
    Grid left;
    for (int64_t query = 0; query < count; query += kSide)
      left.push_back(instructions.loadMatrices(
          queries.locate(queryRow, queryByte, query, byte), false));
    for (int64_t key = 0; key < context.tiles.keys; key += kSide)
      multiply(scores, key / kSide, left,
               instructions.loadMatrices(
                   keys.locate(keyRow, keyByte, key, byte), false),
               keys.getElement());
  }
  return scores;
}

Grid Mma::accumulate(Grid sums, const Grid &weights,
                     const SharedTile &values) const {
  Int row = context.lane % kSide, own = context.lane / kSide * kSide;
  for (int64_t key = 0; key < context.tiles.keys; key += kSide) {
    Grid left;
    for (size_t query = 0; query < weights.size(); query += 2)
      left.push_back(packWeights(context, weights, values.getElement(), query,
                                 key / kSide));
    for (int64_t byte = 0; byte < 2 * features; byte += kSideBytes)
      multiply(sums, byte / kSideBytes, left,
               context.instructions.loadMatrices(
                   values.locate(row, own, key, byte), true),
               values.getElement());
  }
  return sums;
}

std::unique_ptr<Multiplier>
softmax::createMmaMultiplier(TileContext &context, const SharedTile &values) {
  return std::make_unique<Mma>(context, values.getWidth());
}
