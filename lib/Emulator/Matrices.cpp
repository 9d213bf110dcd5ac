// A warp's matrix instructions: `ldmatrix` and `mma.sync`.

#include "Matrices.h"

#include "Hooks.h"

#include <cstring>

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::emulator;

float emulator::widen(uint16_t bits, bool isBFloat) {
  if (isBFloat)
    return std::bit_cast<float>(uint32_t{bits} << 16);
  // The bits go to their places in an f32, whose exponent has 112 more bias.
  uint32_t moved = (bits & 0x8000U) << 16 | (bits & 0x7fffU) << 13;
  bool isFinite = (bits & 0x7c00) != 0x7c00;
  return isFinite ? std::bit_cast<float>(moved) * 0x1p112F
                  : std::bit_cast<float>(moved | 0x7f800000);
}

/// Element `index` of the pairs in `registers`.
static float getElement(Operands registers, size_t index, bool isBFloat) {
  return widen(registers[index / 2] >> (index % 2 * 16), isBFloat);
}

void emulator::gatherLeft(ArrayRef<Thread> warp, size_t first, bool isBFloat,
                          float *left) {
  for (size_t lane = 0; lane < kLanes; ++lane)
    for (size_t index = 0; index < 8; ++index)
      left[locate(lane, index, kDepth)] =
          getElement(warp[lane].operands + first, index, isBFloat);
}

void emulator::multiplyAdd(const float *left, const float *right, float *sums,
                           size_t rows, size_t columns) {
  for (size_t row = 0; row < rows; ++row) {
    for (size_t first = 0; first < columns; first += 8) {
      std::array<float, 8> terms{};
      for (size_t k = 0; k < kDepth; ++k)
        for (size_t n = 0; n < terms.size(); ++n)
          terms[n] += left[row * kDepth + k] * right[k * columns + first + n];
      for (size_t n = 0; n < terms.size(); ++n)
        sums[row * columns + first + n] += terms[n];
    }
  }
}

/// The operands are four registers of A, two of B, and four sums.
template <bool IsBFloat>
static void multiply(MutableArrayRef<Thread> warp) {
  constexpr size_t kColumns = 8, kRight = 4, kSums = 6;
  float left[kWarpRows * kDepth], right[kDepth * kColumns],
      sums[kWarpRows * kColumns];
  gatherLeft(warp, 0, IsBFloat, left);
  for (size_t lane = 0; lane < kLanes; ++lane) {
    for (size_t index = 0; index < 4; ++index) {
      size_t k = index / 2 * 8 + lane % 4 * 2 + index % 2;
      right[k * kColumns + lane / 4] =
          getElement(warp[lane].operands + kRight, index, IsBFloat);
      sums[locate(lane, index, kColumns)] =
          toFloat(warp[lane].operands[kSums + index]);
    }
  }
  multiplyAdd(left, right, sums, kWarpRows, kColumns);
  for (size_t lane = 0; lane < kLanes; ++lane)
    for (size_t index = 0; index < 4; ++index)
      warp[lane].results[index] = toWord(sums[locate(lane, index, kColumns)]);
}

/// Lane `i` gives row `i % 8` of matrix `i / 8`. Of each matrix it gets two
/// neighbours in row `i / 4`, or in that column if they are transposed.
template <bool Transposes>
static void loadMatrices(MutableArrayRef<Thread> warp) {
  uint16_t matrices[4][8][8];
  for (auto [index, lane] : llvm::enumerate(warp))
    std::memcpy(matrices[index / 8][index % 8],
                Machine::get().accessShared(lane.operands[0], kChunkBytes,
                                            kChunkBytes,
                                            lane.stamp(Action::Load), lane),
                kChunkBytes);
  for (size_t lane = 0; lane < kLanes; ++lane) {
    for (size_t matrix = 0; matrix < 4; ++matrix) {
      auto get = [&](size_t along) -> uint64_t {
        return Transposes ? matrices[matrix][along][lane / 4]
                          : matrices[matrix][lane / 4][along];
      };
      warp[lane].results[matrix] = get(lane % 4 * 2) | get(lane % 4 * 2 + 1)
                                                           << 16;
    }
  }
}

/// The reverse. The words follow the address among the operands.
static void storeMatrices(MutableArrayRef<Thread> warp) {
  for (auto [index, lane] : llvm::enumerate(warp)) {
    for (size_t pair = 0; pair < 4; ++pair) {
      Thread &owner = warp[index % 8 * 4 + pair];
      auto word = static_cast<uint32_t>(owner.operands[1 + index / 8]);
      std::memcpy(Machine::get().accessShared(
                      lane.operands[0] + pair * sizeof(word), sizeof(word),
                      pair ? sizeof(word) : kChunkBytes,
                      owner.stamp(Action::Store), owner),
                  &word, sizeof(word));
    }
  }
}

void emulator::addMatrixHooks(HookTable &table) {
  table.addPacked("nvvm.stmatrix.sync.aligned.m8n8.x4.b16.p3",
                  [](Operands operands, Results results) {
                    Machine::get().meet(kLanes, "a store of matrices", operands,
                                        results, storeMatrices);
                  });
  table.addPacked("nvvm.ldmatrix.sync.aligned.m8n8.x4.b16.p3",
                  [](Operands operands, Results results) {
                    Machine::get().meet(kLanes, "a load of matrices", operands,
                                        results, loadMatrices<false>);
                  });
  table.addPacked("nvvm.ldmatrix.sync.aligned.m8n8.x4.trans.b16.p3",
                  [](Operands operands, Results results) {
                    Machine::get().meet(kLanes,
                                        "a transposing load of matrices",
                                        operands, results, loadMatrices<true>);
                  });
  table.addPacked("nvvm.mma.m16n8k16.row.col.f32.f32",
                  [](Operands operands, Results results) {
                    Machine::get().meet(kLanes, "a product of f16", operands,
                                        results, multiply<false>);
                  });
  table.addPacked("nvvm.mma.m16n8k16.row.col.bf16",
                  [](Operands operands, Results results) {
                    Machine::get().meet(kLanes, "a product of bf16", operands,
                                        results, multiply<true>);
                  });
}
