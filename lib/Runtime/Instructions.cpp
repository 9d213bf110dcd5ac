// Which instructions the CPU has, and stand-ins for some that it may lack.

#include "softmax/Runtime/Abi.h"

#include <bit>

int64_t softmaxRtCpuLevel() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2"))
    return 1;
  return __builtin_cpu_supports("avx512vl") &&
                 __builtin_cpu_supports("avx512bw") &&
                 __builtin_cpu_supports("avx512dq")
             ? 4
             : 3;
#else
  return 1;
#endif
}

static float roundToBFloat(uint32_t bits) {
  bool isNaN = (bits & 0x7fffffff) > 0x7f800000;
  return std::bit_cast<float>(isNaN ? bits >> 16 | 0x40
                                    : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

__attribute__((weak)) float softmaxRtFloatToBFloat(float number) {
  return roundToBFloat(std::bit_cast<uint32_t>(number));
}

/// Rounds to the odd neighbour first, which makes rounding twice harmless.
__attribute__((weak)) float softmaxRtDoubleToBFloat(double number) {
  auto narrow = static_cast<float>(number);
  auto bits = std::bit_cast<uint32_t>(narrow);
  if (__builtin_fabs(narrow) > __builtin_fabs(number))
    --bits;
  return roundToBFloat(narrow == number ? bits : bits | 1);
}
