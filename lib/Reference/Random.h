// The random ops of RowOps.td, by their definitions.

#ifndef SOFTMAX_LIB_REFERENCE_RANDOM_H
#define SOFTMAX_LIB_REFERENCE_RANDOM_H

#include <cstdint>

namespace mlir::softmax::reference {

inline uint64_t getRandomKey(uint64_t seed, uint64_t stream) {
  uint32_t a = stream, b = stream >> 32, c = 0, d = 0;
  for (uint32_t round = 0; round < 10; ++round) {
    uint64_t left = uint64_t{a} * 0xD2511F53, right = uint64_t{c} * 0xCD9E8D57;
    a = (right >> 32) ^ b ^ (seed + uint64_t{round} * 0x9E3779B9);
    c = (left >> 32) ^ d ^ ((seed >> 32) + uint64_t{round} * 0xBB67AE85);
    b = right;
    d = left;
  }
  return uint64_t{b} << 32 | a;
}

inline int32_t getRandomBits(uint64_t key, uint64_t row, uint64_t column) {
  uint32_t x = row * 0x9E3779B1 + column * 0x9C2AA27B + key;
  x = (x ^ x >> 16 ^ key >> 32) * 0x7FEB352D;
  return static_cast<int32_t>((x ^ x >> 15) * 0x846CA68B);
}

} // namespace mlir::softmax::reference

#endif // SOFTMAX_LIB_REFERENCE_RANDOM_H
