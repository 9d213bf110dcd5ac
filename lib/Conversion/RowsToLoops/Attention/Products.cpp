#include "Products.h"

#include "../../../Codegen/Merge.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "softmax/Support/Storage.h"
#include <numeric>

using namespace mlir;
using namespace mlir::softmax;

/// A plain sum of this many terms is off by less than 2e-6.
constexpr int64_t kProductBlock = 32;
/// A register of AVX-512. Sums take half of its 32.
constexpr int64_t kVectorBytes = 64, kSumVectors = 16;
/// More keys at once would run out of registers for their addresses.
constexpr int64_t kMaxHeight = 8;
/// With one vector, this fills half of the registers of AVX2 or Neon.
constexpr int64_t kSmallHeight = 4;

Values softmax::sumInBlocks(ImplicitLocOpBuilder &b, const Int &count,
                            int64_t block, ValueRange zeros,
                            function_ref<Values(Int, ValueRange)> add) {
  return emitFor(
      b, 0, count, block, zeros, [&](const Int &first, ValueRange totals) {
        Values sums =
            emitFor(b, first, min(first + block, count), 1, zeros, add);
        for (auto [sum, total] : llvm::zip(sums, totals))
          sum = FloatBuilder(b).add(total, sum);
        return sums;
      });
}

Value softmax::flushWeight(const FloatBuilder &f, Value weight,
                           bool mayBeNegative) {
  bool isF64 = getElementTypeOrSelf(weight).isF64();
  Value isTiny = f.compare(FloatBuilder::Compare::OLT,
                           mayBeNegative ? f.abs(weight) : weight,
                           isF64 ? 0x1p-1022 : 0x1p-126);
  return f.select(isTiny, f.like(weight, 0), weight);
}

/// Lane `i` of the result is lane `i / each % n` of the `n` that `value` has.
static Value repeat(ImplicitLocOpBuilder &b, Value value, int64_t each,
                    int64_t lanes) {
  int64_t own = countLanes(value.getType());
  if (own == 1 || own == lanes)
    return FloatBuilder(b).broadcast(value, lanes);
  return vector::ShuffleOp::create(
      b, value, value, llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
        return lane / each % own;
      }));
}

/// Adds `x` times a run of elements of `line`, each repeated for all queries.
static Value addProduct(ImplicitLocOpBuilder &b, Value sum, Value x,
                        const Lines &lines, const Int &line, const Int &place,
                        int64_t run) {
  FloatBuilder f(b);
  int64_t lanes = countLanes(x.getType());
  Value y = f.convert(lines.load(b, line, place, run), getElementTypeOrSelf(x));
  return f.fma(x, repeat(b, y, lanes / run, lanes), sum);
}

Lines Products::transpose(unsigned operand, unsigned dim, Type type) const {
  const Int &depth = queries.nest.domain.sizes[dim];
  return convert(queries.transpose(queries.getPatch(operand, dim, 0, depth)),
                 depth, type);
}

/// Runs divide a line, so nothing is padded.
int64_t Products::getRun(int64_t length) const {
  return std::gcd(length, std::max<int64_t>(kLanes / lanes, 1));
}

void Products::copy(const Lines &from, const Lines &to,
                    const Int &count) const {
  int64_t step = std::min(to.length, kLanes);
  emitFor(b, 0, count, 1, [&](const Int &line) {
    emitFor(b, 0, to.length, step, [&](const Int &start) {
      Int place = min(start, to.length - step);
      Value elements = from.load(b, line, place, step);
      to.store(b, f.convert(elements, to.element), line, place);
    });
  });
}

Lines Products::convert(const Lines &lines, const Int &count, Type type) const {
  if (lines.element == type)
    return lines;
  Lines wide = Lines::allocate(cpu, type, count.getHigh(), lines.length);
  copy(lines, wide, count);
  return wide;
}

/// Keys or values stay in place if they can. A single element is
/// slow to widen, so with no runs they are widened beforehand.
Lines Products::stage(unsigned operand, unsigned dim, const KeyTile &tile,
                      Type type, bool isValues) const {
  Patch patch =
      queries.getPatch(operand, queries.keyDim, tile.first, tile.count);
  patch.rows = queries.nest.domain.sizes[dim];
  patch.rowStride = queries.nest.operands[operand].strides[dim];
  int64_t length = patch.rows.getHigh();
  Lines lines = Lines::allocate(cpu, patch.element, kTileKeys, length);
  Bool direct = patch.rowStride.equals(getStorageBytes(patch.element));
  emitIf(b, !direct, [&] { cpu.pack(patch, lines.address, length); });
  // Each block reads a little of every value. Values that lie far apart, as
  // with heads side by side, would evict each other from the cache.
  if (isValues && lanes >= kLanes && patch.element == type) {
    Bool isDense = patch.columnStride.equals(lines.stride);
    emitIf(b, direct & !isDense, [&] {
      copy({type, patch.address, patch.columnStride, length}, lines,
           tile.count);
    });
    direct = direct & isDense;
  }
  lines.address = Int::select(direct, patch.address, lines.address);
  lines.stride = Int::select(direct, patch.columnStride, lines.stride);
  return getRun(length) == 1 ? convert(lines, tile.count, type) : lines;
}

/// The size of a block changes the order of no sum, so it may suit the CPU.
void Products::forEachBlock(Type type,
                            function_ref<void(const Block &)> body) const {
  auto emit = [&](int64_t width, int64_t height) {
    emitFor(b, 0, lanes, width,
            [&](const Int &lane) { body({lane, width, height}); });
  };
  int64_t perVector = kVectorBytes / getStorageBytes(type);
  if (lanes < kLanes || lanes == perVector)
    return emit(lanes, kMaxHeight);
  Bool isLarge = cpu.hasAvx512();
  emitIf(b, isLarge, [&] {
    emit(lanes, std::min(kMaxHeight, kSumVectors * perVector / lanes));
  });
  emitIf(b, !isLarge, [&] { emit(perVector, kSmallHeight); });
}

Lines Products::emitDots(const Lines &transposed, const Lines &keys,
                         const Int &count) const {
  Type type = transposed.element;
  Lines dots = Lines::allocate(cpu, type, kTileKeys, lanes);
  int64_t run = getRun(keys.length);
  auto add = [&](Value x, Value y) { return f.add(x, y); };
  forEachBlock(type, [&](const Block &block) {
    emitFor(b, 0, count, block.height, [&](const Int &first) {
      // A block that reaches past the tile repeats its last key.
      auto lines = llvm::map_to_vector(llvm::seq(block.height), [&](int64_t n) {
        return min(first + n, count - 1);
      });
      auto addRun = [&](const Int &depth, ValueRange soFar) {
        Value query = transposed.load(b, depth, block.lane, run * block.lanes);
        Values sums;
        for (auto [line, sum] : llvm::zip(lines, soFar))
          sums.push_back(addProduct(b, sum, query, keys, line, depth, run));
        return sums;
      };
      Values sums(block.height,
                  f.constant(withLanes(type, run * block.lanes), 0));
      sums = emitFor(b, 0, keys.length, run, sums, addRun);
      for (int64_t key = 0; key < block.height; ++key)
        dots.store(b, foldLanes(b, sums[key], block.lanes, add), first + key,
                   block.lane);
    });
  });
  return dots;
}

ValueSums Products::beginSums(Type type, int64_t features) const {
  auto clear = [&] {
    Lines lines = Lines::allocate(cpu, type, features, lanes);
    emitFor(b, 0, features, 1, [&](const Int &feature) {
      lines.store(b, f.constant(withLanes(type, lanes), 0), feature);
    });
    return lines;
  };
  return {clear(), clear()};
}

/// One block, from `feature` on.
void Products::accumulate(const ValueSums &sums,
                          const std::optional<Lines> &factors,
                          const Lines &weights, const Lines &values,
                          const Int &keys, const Block &block,
                          const Int &feature) const {
  int64_t run = getRun(values.length), width = run * block.lanes;
  auto loadRepeated = [&](const Lines &lines, const Int &line) {
    return repeat(b, lines.load(b, line, block.lane, block.lanes), 1, width);
  };
  auto addKey = [&](const Int &key, ValueRange soFar) {
    Value weight = loadRepeated(weights, key);
    Values terms;
    for (int64_t number = 0; number < block.height; ++number)
      terms.push_back(addProduct(b, soFar[number], weight, values, key,
                                 feature + number * run, run));
    return terms;
  };
  Values terms(block.height, f.constant(withLanes(weights.element, width), 0));
  terms = sumInBlocks(b, keys, kProductBlock, terms, addKey);

  Value factor = factors ? loadRepeated(*factors, 0) : nullptr;
  for (int64_t number = 0; number < block.height; ++number) {
    Int line = feature + number * run;
    auto loadScaled = [&](const Lines &lines) {
      Value old = lines.load(b, line, block.lane, width);
      return factor ? f.mul(old, factor) : old;
    };
    Value sum = loadScaled(sums.sums), excess = loadScaled(sums.excess);
    std::tie(sum, excess) = addCompensated(f, sum, excess, terms[number]);
    sums.sums.store(b, sum, line, block.lane);
    sums.excess.store(b, excess, line, block.lane);
  }
}

void Products::accumulate(const ValueSums &sums, Value factor,
                          const Lines &weights, const Lines &values,
                          const Int &count) const {
  Type type = weights.element;
  std::optional<Lines> factors;
  if (factor) {
    factors = Lines::allocate(cpu, type, 1, lanes);
    factors->store(b, factor, 0);
  }
  int64_t run = getRun(values.length);
  forEachBlock(type, [&](Block block) {
    auto emit = [&](const Int &feature) {
      accumulate(sums, factors, weights, values, count, block, feature);
    };
    int64_t step = block.height * run, rest = values.length % step;
    emitFor(b, 0, values.length - rest, step, emit);
    block.height = rest / run;
    if (rest)
      emit(values.length - rest);
  });
}
