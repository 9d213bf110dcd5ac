// The GPU's instructions for tiles: asynchronous copies, their barriers, and
// matrix products. The use of NVVM for tiles is all here.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_INSTRUCTIONS_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_INSTRUCTIONS_H

#include "softmax/Support/Int.h"

namespace mlir::softmax {

/// The operands of a warpgroup's product whose terms run down a tile's rows.
enum class Transposed : uint8_t { Neither, Right, Left, Both };

/// Pointers are to shared memory unless they are called global.
class Instructions {
public:
  explicit Instructions(ImplicitLocOpBuilder &b) : b(b) {}

  /// Starts to copy 16 bytes, or to write zeros where `valid` fails.
  void copyAsync(Value to, Value global, const Bool &valid);
  /// The same for 4 bytes.
  void copyWord(Value to, Value global);
  /// Ends a group of copies, and waits until at most `pending` are unfinished.
  void commitCopies();
  void waitForCopies(int64_t pending);

  /// Four 8x8 matrices of 16-bit elements, a word of each per lane. Lane `i`
  /// points to row `i % 8` of matrix `i / 8`.
  Values loadMatrices(Value row, bool transposed);
  void storeMatrices(Value row, ValueRange words);
  /// `sums + left * right` for a warp, on 16x16 and 16x8 elements.
  Values multiply(Type element, ValueRange left, ValueRange right,
                  ValueRange sums);
  /// Whether `condition` holds in any lane of the warp.
  Bool inAnyLane(const Bool &condition);
  /// The greatest `number` in the warp, which ptxas knows all lanes to share.
  Int maxOverLanes(const Int &number);
  /// The sum over the warp, which must fit 32 bits.
  Int addOverLanes(const Int &number);
  /// The bits of an i64 that any lane has.
  Value joinOverLanes(Value bits);

  /// Orders the accesses to memory of a warp's lanes.
  void syncWarp();

  /// A barrier in memory. A phase ends when `count` threads have arrived and
  /// the bytes that they announced have landed.
  void initBarrier(Value barrier, const Int &count);
  /// Shows new barriers to the copy engine.
  void publishBarriers();
  void arrive(Value barrier);
  void announce(Value barrier, const Int &bytes);
  /// Waits for the end of the phase whose number has this parity. A thread that
  /// `sleeps` leaves its turns to other warps, which pays if it waits long.
  void waitForPhase(Value barrier, const Int &parity, bool sleeps = false);
  /// Starts to copy the box of a tensor map at `coordinates`. With a
  /// `cluster`, it goes to the same place and barrier in each of so many
  /// blocks.
  void copyBox(Value to, Value map, ArrayRef<Int> coordinates, Value barrier,
               const Int &cluster = 1);

  /// Shows this thread's stores to products and to the copy engine.
  void publishStores();
  /// Starts to copy f32 numbers to global memory, or to add them there.
  void sendBulk(Value global, Value from, int64_t bytes, bool adds);
  /// Waits until these copies have read their source, or have also landed.
  void waitForBulk(bool hasLanded);

  /// Counters in global memory. `take` adds 1, and gives the number before.
  Int take(Value counter);
  /// What copies have written before a `post` shows to those after its `await`.
  void post(Value counter, const Int &number);
  void await(Value counter, const Int &number);

  /// A numbered barrier among `threads` threads, of which some do not wait.
  void waitAt(const Int &barrier, int64_t threads);
  void signal(const Int &barrier, int64_t threads);
  /// Gives each thread of the warpgroup another number of registers.
  void setRegisters(int64_t count, bool increases);

  /// Starts `sums + left * right` for a warpgroup, on 64x16 and 16xN elements,
  /// where N is twice the number of sums. `right` is a matrix descriptor, and
  /// `left` is one, or four words. Nothing but another such product may use the
  /// result before `waitForProducts`.
  Values multiplyAsync(Type element, ValueRange left, Value right,
                       Transposed transposed, ValueRange sums,
                       bool accumulates);
  /// Goes before products whose registers other instructions have written.
  Values beginProducts(ValueRange registers);
  void commitProducts();
  /// Waits until at most `pending` groups are unfinished, and gives `sums`.
  Values waitForProducts(int64_t pending, ValueRange sums);

  /// The same values, at no cost. LLVM computes those of f32 before this, and
  /// what uses them after it.
  Values pin(ValueRange values);

private:
  Value word(const Int &number) { return number.emit(b, b.getI32Type()); }
  void spinUntil(function_ref<Bool()> isDone);
  void fenceCopies();
  Values unpack(Value structure);
  Values assemble(StringRef text, ValueRange updated, ValueRange read,
                  bool keepsOld = true);

  ImplicitLocOpBuilder &b;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_INSTRUCTIONS_H
