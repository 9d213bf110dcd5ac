// Compiled code on disk.

#ifndef SOFTMAX_LIB_CAPI_CACHE_H
#define SOFTMAX_LIB_CAPI_CACHE_H

#include "mlir/Support/LLVM.h"

#include <string>
#include <vector>

namespace mlir::softmax {

/// The entries of one compilation, in a folder that any number of threads and
/// processes share. Nothing here fails: what cannot be read is a miss, and what
/// cannot be written is dropped.
class Cache {
public:
  using Parts = std::vector<std::string>;

  /// Holds nothing.
  Cache() = default;
  /// `inputs` are all that the code depends on, beside this build of the
  /// compiler and this CPU.
  Cache(StringRef folder, ArrayRef<StringRef> inputs);

  bool isEnabled() const { return !folder.empty(); }

  /// Gives no parts on a miss.
  Parts get(StringRef name) const;
  void put(StringRef name, const Parts &parts) const;

  /// Removes the entries that were used longest ago, if there are too many.
  void prune() const;

private:
  std::string getFileName(StringRef name) const;

  std::string folder, key;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CAPI_CACHE_H
