// How the first warps of a cluster's blocks tell each other what they found.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_SELECTING_INBOXES_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_SELECTING_INBOXES_H

#include "../Hardware.h"
#include "../Tiles/Instructions.h"

namespace mlir::softmax {

/// Each block sends to all and waits for all, which needs no fence. Rounds
/// alternate between two inboxes: a block begins round n + 2 after it has had
/// all of round n + 1, which the others sent after reading round n.
class Inboxes {
public:
  /// All threads make one, at the start of the kernel.
  Inboxes(ImplicitLocOpBuilder &b, Hardware &hardware, const Int &blocks,
          const Int &part, const Int &thread);

  /// All threads call this before the first round, outside of any branch, and
  /// as late as they can. Later calls do nothing.
  void open();
  /// For the first warp, whose first `count` lanes each have an i64. Gives the
  /// inbox.
  Value emitRound(Value own, const Int &count);
  /// What a `lane` of a `block` has sent, or its low bytes.
  Value read(Value inbox, const Int &block, const Int &lane, Type type);

private:
  ImplicitLocOpBuilder &b;
  Hardware &hardware;
  Instructions instructions;
  Int blocks, part, lane;
  Type word;
  Value memory, barriers, rounds;
  bool isOpen;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_SELECTING_INBOXES_H
