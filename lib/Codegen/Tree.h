// Pairwise combination of many values.

#ifndef SOFTMAX_LIB_CODEGEN_TREE_H
#define SOFTMAX_LIB_CODEGEN_TREE_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallVector.h"
#include <functional>

namespace mlir::softmax {

/// Combines items pairwise as they come, so that rounding error grows with the
/// logarithm of their number and few of them are live at once.
template <typename Item>
class Tree {
public:
  explicit Tree(std::function<Item(Item, Item)> combine)
      : combine(std::move(combine)) {}

  void add(Item item) {
    for (unsigned carry = count++; carry % 2 == 1; carry /= 2)
      item = combine(pending.pop_back_val(), item);
    pending.push_back(item);
  }

  Item finish() {
    Item total = pending.pop_back_val();
    while (!pending.empty())
      total = combine(pending.pop_back_val(), total);
    return total;
  }

private:
  std::function<Item(Item, Item)> combine;
  SmallVector<Item> pending;
  unsigned count = 0;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CODEGEN_TREE_H
