// What a GPU thread can do. The generator's use of NVVM and of LLVM pointers is
// all here.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_HARDWARE_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_HARDWARE_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "softmax/Support/Int.h"

namespace mlir::softmax {

class Hardware {
public:
  /// `b` must point into `kernel` whenever a method is called.
  Hardware(ImplicitLocOpBuilder &b, gpu::GPUFuncOp kernel)
      : b(b), kernel(kernel) {}

  /// A pointer to global memory, from its address. Host code may call this.
  static Value getGlobalPointer(ImplicitLocOpBuilder &b, const Int &address);
  /// A pointer to a copy of `value` that travels with the kernel.
  Value embedConstant(DenseElementsAttr value);
  /// A pointer to `bytes` of the block's shared memory, aligned to 16.
  Value allocateShared(StringRef purpose, int64_t bytes);

  /// A pointer to the shared memory that the launch asks for, aligned to 1024.
  Value getLaunchedShared();
  /// Makes that give its `address` from now on.
  void pinLaunchedShared(const Int &address);
  /// A pointer to `count` values of `type` in the thread's own memory.
  Value allocateLocal(Type type, int64_t count);

  /// Waits until the kernel before this one has ended and its writes show. That
  /// lets this kernel be launched while the other drains.
  void awaitPredecessor();
  /// Lets the next kernel start, if it waits by itself. This orders no memory,
  /// so that kernel may touch none before its wait.
  void releaseSuccessor();

  Int getAddress(Value pointer);
  /// Moves a pointer on by `count` values of `type`.
  Value advance(Value pointer, Type type, const Int &count);

  /// Loads a scalar or a vector, aligned to its size, as untyped words. Where
  /// `valid` fails nothing is read: a float is then -inf, which adds nothing as
  /// a score, and an integer 1, which is safe to divide by.
  Value loadWords(Value pointer, Type type, const Bool &valid = true);
  void storeWords(Value pointer, Value words, const Bool &valid = true);
  Value toWords(Value value);
  Value fromWords(Value words, Type type);
  Value load(Value pointer, Type type, const Bool &valid = true) {
    return fromWords(loadWords(pointer, type, valid), type);
  }
  void store(Value pointer, Value value, const Bool &valid = true) {
    storeWords(pointer, toWords(value), valid);
  }

  /// The same words, which the compiler can no longer tell are the same. What
  /// is derived from them is computed again rather than kept in registers.
  Value forget(Value words);

  /// A word of the bytes of two, whose numbers are the low nibbles of `places`.
  Value pickBytes(Value low, Value high, const Int &places);

  /// The `value`, in whole words, of the lane whose number differs by xor
  /// `mask`. All lanes of the warp must take part.
  Value shuffle(Value value, const Int &mask);

  /// The cluster barrier, in its two halves. It orders no accesses to memory
  /// but the initialization of barriers that a fence has published.
  void arriveAtCluster();
  void waitForCluster();
  /// Both halves, and with an order for all accesses.
  void meetInCluster();
  /// Adds to an i32 in the block's shared memory, and gives what it held.
  Value addInBlock(Value pointer, Value amount);
  /// The same place in the shared memory of another block of the cluster.
  Value mapToBlock(Value pointer, const Int &block);
  /// Stores there, and then reports the bytes to a barrier of that block.
  void send(Value pointer, Value value, Value barrier);

  /// Sends `value` to other blocks through global memory. Each word is stored
  /// together with `tag` in one atomic, so no fence is needed. Takes twice the
  /// value's size, which must not hold `tag` yet.
  void post(Value pointer, Value value, const Int &tag);
  /// Waits until values of `types` have been posted back to back with `tag`.
  Values await(Value pointer, TypeRange types, const Int &tag);

private:
  Value addGlobal(StringRef purpose, Type type, Attribute value,
                  unsigned addressSpace);
  Values splitWords(Value value);
  Value joinWords(ValueRange words, Type type);

  ImplicitLocOpBuilder &b;
  gpu::GPUFuncOp kernel;
  unsigned globals = 0;
  Operation *launchedShared = nullptr;
  Value pinnedShared;
};

/// The bytes that a scalar or a vector takes in memory.
int64_t countBytes(Type type);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_HARDWARE_H
