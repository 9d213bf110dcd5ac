#include "Runs.h"

using namespace mlir;
using namespace mlir::softmax;

constexpr int64_t kQuad = 4, kWideRun = 2 * kQuad;

int64_t softmax::getStoreUnit(const Buffer &output, const Int &width) {
  bool isWhole = !width.isKnown() || width.getLow() % kWideRun == 0;
  return output.getBytes() == 2 && isWhole ? kWideRun : 2;
}

Runs::Runs(TileContext &context, const Places &places, ValueRange elements,
           int64_t length)
    : context(context),
      starts{places.first, {}, places.inQuads && length == 2} {
  for (size_t first = 0; first < elements.size(); first += length) {
    starts.offsets.push_back(places.offsets[first]);
    vectors.push_back(joinLanes(context.b, elements.slice(first, length)));
  }
}

void Runs::widen(int64_t unit, bool endsLine) {
  if (!starts.inQuads || unit != kWideRun ||
      (vectors.size() % kQuad && !endsLine))
    return;
  ImplicitLocOpBuilder &b = context.b;
  Hardware &hardware = context.hardware;
  Type type = withLanes(getElementTypeOrSelf(vectors.front()), kWideRun);
  auto words = llvm::map_to_vector(
      vectors, [&](Value pair) { return hardware.toWords(pair); });
  words.resize(llvm::alignTo(words.size(), kQuad), words.back());
  // Two rounds transpose each four words of four lanes.
  for (int64_t distance : {1, 2}) {
    Value isHigh = (context.lane / distance % 2).equals(1).emit(b);
    for (int64_t low = 0; low < std::ssize(words); ++low) {
      if (low & distance)
        continue;
      Value &x = words[low], &y = words[low + distance];
      Value traded = hardware.shuffle(context.f.select(isHigh, x, y), distance);
      x = context.f.select(isHigh, traded, x);
      y = context.f.select(isHigh, y, traded);
    }
  }
  Places wide{starts.first + context.lane % kQuad * (kWideRun - 2)};
  vectors.clear();
  for (size_t first = 0; first < words.size(); first += kQuad) {
    wide.offsets.push_back(starts.offsets[first]);
    vectors.push_back(hardware.fromWords(
        joinLanes(b, ArrayRef(words).slice(first, kQuad)), type));
  }
  starts = wide;
}

void Runs::store(Value line, const Int &stride, const Int &width) const {
  Hardware &hardware = context.hardware;
  Type element = getElementTypeOrSelf(vectors.front());
  Value start = hardware.advance(line, element, starts.first * stride);
  for (auto [number, vector] : llvm::enumerate(vectors))
    hardware.store(
        hardware.advance(start, element, stride * starts.offsets[number]),
        vector, (0 <= starts[number]) & (starts[number] < width));
}
