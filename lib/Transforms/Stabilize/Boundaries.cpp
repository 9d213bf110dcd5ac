#include "Boundaries.h"

#include "Pair.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "softmax/Analysis/ControlFlow.h"

using namespace mlir;
using namespace mlir::softmax;
using Slot = ControlFlow::Slot;
using Parts = std::array<Value, 2>;

static Parts split(Value tensor, Operation *before) {
  ImplicitLocOpBuilder b(tensor.getLoc(), before);
  Type type = Pair::of(b, tensor).getComputeType();
  type = cast<ShapedType>(tensor.getType()).clone(type);
  auto op = SplitOp::create(b, type, type, tensor);
  return {op.getSignificand(), op.getExponent()};
}

static Value join(Parts parts, Type type, Operation *before, Operation *owner) {
  auto own = cast<RankedTensorType>(type);
  RowsBuilder builder(before, own.getRank(), {});
  builder.b.setLoc(owner->getLoc());
  builder.outside.setLoc(owner->getLoc());
  AffineMap each = builder.b.getMultiDimIdentityMap(own.getRank());
  Value significand = builder.read(parts[0], each);
  builder.write(
      emitInit(builder.outside, type, parts[0]), each,
      builder.f.mul(builder.f.exp(builder.read(parts[1], each)), significand));
  return builder.finish().getResult(0);
}

/// Moves the size of each significand into its exponent. Else it would leave
/// the range itself, after enough rounds of a loop.
static Parts normalize(Parts parts, Operation *before) {
  constexpr double kMaxStep = 64;
  ImplicitLocOpBuilder b(parts[0].getLoc(), before);
  Pair pair = Pair::of(b, parts[0].getType(), parts[0], parts[1]);
  Type type = pair.getComputeType();
  PairProgram program(before, pair, type);
  FloatBuilder &f = program.f;
  Value significand = program.get(pair.significand, 1),
        exponent = program.get(pair.exponent, 0);
  Value step =
      f.min(f.max(f.log(f.abs(significand)), f.like(exponent, -kMaxStep)),
            f.like(exponent, kMaxStep));
  Value raised = f.add(exponent, step), taken = f.sub(exponent, raised);
  Value moves = arith::AndIOp::create(
      program.b, f.compare(FloatBuilder::Compare::ONE, significand, 0),
      f.compare(FloatBuilder::Compare::OLE, f.abs(taken), kMaxStep + 1));
  program.give(f.select(moves, f.mul(significand, f.exp(taken)), significand),
               type);
  program.give(f.select(moves, raised, exponent), type);
  SmallVector<PairPart> made = program.finishParts();
  return {made[0].tensor, made[1].tensor};
}

/// Whether a loop only stores into this tensor, as into a stack of its results.
static bool isOnlyMoved(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  std::optional<Carrier> carrier = op ? Carrier::match(op) : std::nullopt;
  return carrier && carrier->role == ForeignRole::Moves &&
         carrier->data.size() == 2 &&
         llvm::any_of(carrier->data, [](OpOperand *use) {
           return isa<BlockArgument>(use->get());
         });
}

/// The slot keeps the significand, and a new one gets the exponent.
static void splitSlot(ControlFlow &flow, Slot slot) {
  Type type = flow.getTargets(slot).front().getType();
  SmallVector<Value> exponents;
  for (OpOperand *use : flow.getSources(slot)) {
    Operation *user = use->getOwner();
    Parts parts = split(use->get(), user);
    if (flow.isLoop() && user != flow.op && !isOnlyMoved(use->get()))
      parts = normalize(parts, user);
    use->set(parts[0]);
    exponents.push_back(parts[1]);
  }
  flow.setType(slot, exponents.front().getType());
  Slot added = flow.append(slot, exponents);
  for (auto [significand, exponent] :
       llvm::zip(flow.getTargets(slot), flow.getTargets(added))) {
    SmallVector<OpOperand *> uses;
    for (OpOperand &use : significand.getUses())
      if (!isa<scf::ConditionOp>(use.getOwner()) ||
          use.getOwner()->getParentOp() != flow.op ||
          static_cast<int>(use.getOperandNumber()) != slot.exit + 1)
        uses.push_back(&use);
    if (uses.empty())
      continue;
    Operation *first = isa<OpResult>(significand)
                           ? flow.op->getNextNode()
                           : &significand.getParentBlock()->front();
    Value joined = join({significand, exponent}, type, first, flow.op);
    for (OpOperand *use : uses)
      use->set(joined);
  }
}

void softmax::splitAtBoundaries(Block &block, const Survey &survey) {
  // The survey knows nothing of the ops that replace these.
  SmallVector<std::pair<Operation *, SmallVector<Slot>>> pending;
  forEachStep(block, [&](Operation *op) {
    if (!controlsTensors(op))
      return;
    ControlFlow flow(op);
    pending.emplace_back(
        op, llvm::filter_to_vector(flow.getSlots(), [&](Slot slot) {
          return llvm::any_of(flow.getTargets(slot), [&](Value target) {
            return survey.getDemand(target) != Demand::None;
          });
        }));
  });
  for (auto [inner, tensor] : survey.captures) {
    Operation *around =
        tensor.getParentBlock()->findAncestorOpInBlock(*inner->getParentOp());
    Value joined =
        join(split(tensor, around), tensor.getType(), &inner->front(), around);
    Value(tensor).replaceUsesWithIf(joined, [inner = inner](OpOperand &use) {
      Operation *user = use.getOwner();
      while (user && user->getBlock() != inner &&
             !(user->getParentOp() && controlsTensors(user->getParentOp())))
        user = user->getParentOp();
      return user && user->getBlock() == inner;
    });
  }
  for (auto &[op, slots] : pending) {
    ControlFlow flow(op);
    for (Slot slot : slots)
      splitSlot(flow, slot);
  }
}
