// The attributes of an op, whether it was read in its own syntax or in the
// generic form.

#ifndef SOFTMAX_LIB_STABLEHLO_FIELDS_H
#define SOFTMAX_LIB_STABLEHLO_FIELDS_H

#include "mlir/IR/Operation.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::softmax {

using Ints = SmallVector<int64_t>;

class Fields {
public:
  explicit Fields(Operation *op);

  /// All integers under these names, in order. A field of a struct such as
  /// `#stablehlo.gather` counts as an attribute.
  Ints get(std::initializer_list<StringRef> names) const;
  Ints get(StringRef name) const { return numbers.lookup(name); }
  /// The same, or `count` times `otherwise` if there are none.
  Ints get(std::initializer_list<StringRef> names, size_t count,
           int64_t otherwise) const;
  int64_t getOne(std::initializer_list<StringRef> names) const {
    return get(names, 1, 0).front();
  }
  /// Whether the name of an enum's case, such as `LT`, occurs.
  bool has(StringRef word) const { return llvm::is_contained(tokens, word); }

  /// The words, numbers and signs of all that was kept as text.
  SmallVector<StringRef> tokens;

private:
  void read(StringRef name, Attribute value);
  void read(StringRef text);

  llvm::StringMap<Ints> numbers;
};

/// Whether each of `dims` is below `rank`, and none occurs twice.
bool areDims(ArrayRef<int64_t> dims, int64_t rank);

/// The numbers below `rank` that are not among `dims`.
Ints listOthers(int64_t rank, ArrayRef<int64_t> dims);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_STABLEHLO_FIELDS_H
