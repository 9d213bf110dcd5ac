// How the lanes of a warp hold 16 rows of a product's operands, and its
// arithmetic. A warp's own products and a warpgroup's share both.

#ifndef SOFTMAX_LIB_EMULATOR_MATRICES_H
#define SOFTMAX_LIB_EMULATOR_MATRICES_H

#include "State.h"

#include <bit>

namespace mlir::softmax::emulator {

/// A warp has this many rows, and a product this many terms per sum.
constexpr size_t kWarpRows = 16, kDepth = 16;

inline float toFloat(uint64_t word) {
  return std::bit_cast<float>(static_cast<uint32_t>(word));
}
inline uint64_t toWord(float sum) { return std::bit_cast<uint32_t>(sum); }

/// The value of an f16 or a bf16.
float widen(uint16_t bits, bool isBFloat);

/// Where a lane's sum number `index` lies among rows of `columns` sums. The
/// left operand's elements lie in the same way, two to a register.
inline size_t locate(size_t lane, size_t index, size_t columns) {
  size_t row = lane / 4 + index / 2 % 2 * 8;
  return row * columns + index / 4 * 8 + lane % 4 * 2 + index % 2;
}

/// Reads the left operand from the four registers from `first` on.
void gatherLeft(ArrayRef<Thread> warp, size_t first, bool isBFloat,
                float *left);

/// Adds `left * right` to `sums`. All are in row-major order.
void multiplyAdd(const float *left, const float *right, float *sums,
                 size_t rows, size_t columns);

} // namespace mlir::softmax::emulator

#endif // SOFTMAX_LIB_EMULATOR_MATRICES_H
