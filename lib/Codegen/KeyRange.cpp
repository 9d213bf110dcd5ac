#include "KeyRange.h"

using namespace mlir;
using namespace mlir::softmax;

KeyRange KeyRange::find(ImplicitLocOpBuilder &b, ArrayRef<Limit> limits,
                        Evaluator &row, const Int &keys) {
  // Far beyond every key, and yet a sum of such terms does not overflow.
  constexpr int64_t kFar = int64_t{1} << 54;
  KeyRange range{0, keys};
  for (const Limit &limit : limits) {
    Int bound = limit.offset;
    for (auto [value, sign] : limit.terms) {
      Int term = min(max(Int(b, row.get(value)), -kFar), kFar);
      bound = sign > 0 ? bound + term : bound - term;
    }
    bound = min(max(bound, 0), keys);
    if (limit.isUpper)
      range.end = min(range.end, bound);
    else
      range.begin = max(range.begin, bound);
  }
  return range;
}
