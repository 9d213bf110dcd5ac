// What any generator for the CPU needs: threads, memory and vectors.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_CPU_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_CPU_H

#include "softmax/Runtime/Abi.h"
#include "softmax/Support/Float.h"
#include "softmax/Support/Int.h"

namespace mlir::softmax {

/// LLVM splits a vector over as many registers as the CPU needs. So the order
/// of a sum, and with it the result, is the same on every CPU.
constexpr int64_t kLanes = kSoftmaxRtLanes;

/// Where the elements of a memref lie. All numbers count bytes.
struct ByteLayout {
  ByteLayout(ImplicitLocOpBuilder &b, Value memref);

  Type element;
  int64_t bytes;
  Int address;
  SmallVector<Int> strides;
};

/// A matrix in memory, with strides in bytes.
struct Patch {
  Type element;
  Int address, columns, columnStride, rows, rowStride;
};

/// Math ops on vectors need no help: they are expanded on the way to LLVM.
class Cpu {
public:
  explicit Cpu(ImplicitLocOpBuilder &b) : b(b) {}

  /// Runs `body` for each number below `tasks`, in any order and on any thread.
  /// A task works on about `elements`, which decides how many go together.
  void share(const Int &tasks, const Int &elements,
             function_ref<void(Int)> body) const;

  /// The address of room on the thread's stack. Only in the body of `share`.
  Int allocate(Type element, int64_t count) const;

  /// `address` is an i64, of `lanes` elements in a row, or a vector of i64 with
  /// an address for each lane.
  Value load(Type element, Value address, int64_t lanes = 1) const;
  void store(Value value, Value address) const;
  void prefetch(const Int &address) const;

  /// Copies `patch` to `buffer[column * pitch + row]`, and back. See
  /// `softmaxRtPack` for the padding.
  void pack(const Patch &patch, const Int &buffer, int64_t pitch) const;
  void unpack(const Patch &patch, const Int &buffer, int64_t pitch) const;

  /// 0, 1, 2, ... as a vector of `integer`.
  Value getLaneNumbers(Type integer, int64_t lanes = kLanes) const;

  /// Asks the CPU that runs the code.
  Bool hasAvx512() const;

  /// `OpType` on two values, of which a scalar is repeated to fit a vector.
  template <typename OpType>
  Value apply(Value x, Value y) const {
    FloatBuilder f(b);
    x = f.broadcast(x, countLanes(y.getType()));
    return b.createOrFold<OpType>(x, f.broadcast(y, countLanes(x.getType())));
  }

private:
  Value toPointer(Value address) const;
  Value getAllLanes() const;
  Value call(StringRef callee, Type result, ValueRange arguments) const;
  void copy(StringRef callee, const Patch &patch, const Int &buffer,
            int64_t pitch) const;

  ImplicitLocOpBuilder &b;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_CPU_H
