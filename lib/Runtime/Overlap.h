// Whether strided tensors share memory.

#ifndef SOFTMAX_LIB_RUNTIME_OVERLAP_H
#define SOFTMAX_LIB_RUNTIME_OVERLAP_H

#include <cstdint>

namespace softmaxrt {

/// A tensor that is not empty. Strides are in elements.
struct View {
  int64_t address, elementBytes, rank;
  const int64_t *sizes, *strides;
};

/// The question is NP-complete, so the search may give up. It does not on the
/// slices and transposes that programs take of one tensor.
enum class Overlap { None, Certain, Undecided };

/// Whether the view spans at most 2^60 bytes. The two functions below count on
/// that.
bool isAddressable(const View &view);

/// Whether two elements of `view` are the same memory.
Overlap findOverlap(const View &view);
/// Whether a byte belongs to both.
Overlap findOverlap(const View &a, const View &b);

} // namespace softmaxrt

#endif // SOFTMAX_LIB_RUNTIME_OVERLAP_H
