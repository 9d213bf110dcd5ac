// The order of top-k.

#ifndef SOFTMAX_LIB_REFERENCE_RANKING_H
#define SOFTMAX_LIB_REFERENCE_RANKING_H

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVector.h"

namespace mlir::softmax::reference {

struct Place {
  int64_t position;
  /// False if errors within the entries' bounds could put another one here.
  bool isCertain;
};

/// The `count` largest of `width` entries, which `get` gives with a `value` and
/// a `bound`. NaN is the largest, and ties go to the lower position.
template <typename Get>
llvm::SmallVector<Place> findLargest(int64_t count, int64_t width, Get get) {
  auto order = llvm::to_vector(llvm::seq(width));
  auto isNaN = [](const auto &entry) { return entry.value != entry.value; };
  auto precedes = [&](int64_t left, int64_t right) {
    const auto &x = get(left), &y = get(right);
    if (x.value == y.value || (isNaN(x) && isNaN(y)))
      return left < right;
    return isNaN(x) || y.value < x.value;
  };
  std::partial_sort(order.begin(), order.begin() + count, order.end(),
                    precedes);

  // Entries that agree in value and bound come from equal inputs, and so tie.
  auto mayCross = [&](int64_t left, int64_t right) {
    const auto &x = get(left), &y = get(right);
    auto slack = x.bound + y.bound;
    return (x.value != y.value || x.bound != y.bound) &&
           x.value - y.value < slack && y.value - x.value < slack;
  };
  bool isExact =
      llvm::all_of(order, [&](int64_t each) { return get(each).bound == 0; });
  llvm::SmallVector<Place> places;
  for (int64_t position : llvm::ArrayRef(order).take_front(count))
    places.push_back(
        {position, isExact || llvm::none_of(order, [&](int64_t other) {
                     return mayCross(position, other);
                   })});
  return places;
}

} // namespace mlir::softmax::reference

#endif // SOFTMAX_LIB_REFERENCE_RANKING_H
