// The statistic that every device reports.

#ifndef SOFTMAX_LIB_EXECUTION_TIMING_H
#define SOFTMAX_LIB_EXECUTION_TIMING_H

#include "softmax/Support/Error.h"

#include <array>

namespace mlir::softmax {

/// The median of several rounds, after one that warms up.
inline Expected<double> takeMedian(function_ref<Expected<double>()> round) {
  std::array<double, 10> seconds{};
  for (double &each : seconds)
    if (Error error = round().moveInto(each))
      return error;
  std::sort(seconds.begin() + 1, seconds.end());
  return seconds[seconds.size() / 2];
}

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_EXECUTION_TIMING_H
