// Plans a function's intermediates into the workspace that its caller provides.

#include "Entry.h"
#include "Hoisting.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "softmax/Conversion/HostFunction.h"
#include "softmax/Support/Int.h"
#include "softmax/Support/Storage.h"

using namespace mlir;
using namespace mlir::softmax;

/// A multiple of the cache line, so that no two buffers share one.
constexpr int64_t kAlignment = 256;

namespace {
/// A stretch of the workspace, and the last op that uses what it holds.
struct Slot {
  Int offset, bytes;
  memref::AllocOp holder;
  int64_t lastUse;
};
} // namespace

/// The number of each op, which is above those of the ops in it. A block's own
/// order is computed anew after insertions.
using Order = DenseMap<Operation *, int64_t>;

/// The last op of its block that may touch `buffer`. Any op that derives a
/// value from it, such as a view or an address, passes the use on.
static int64_t findLastUse(memref::AllocOp buffer, const Order &order) {
  Block *block = buffer->getBlock();
  int64_t last = 0;
  SetVector<Operation *> users;
  users.insert(buffer);
  for (size_t next = 0; next < users.size(); ++next) {
    Operation *top = block->findAncestorOpInBlock(*users[next]);
    last = std::max(last, order.at(top));
    if (!isa<memref::DimOp>(users[next]))
      users.insert_range(users[next]->getUsers());
  }
  return last;
}

/// Emits before `top`, which is `buffer` or holds it.
static FailureOr<Int> countBytes(ImplicitLocOpBuilder &b,
                                 memref::AllocOp buffer, Operation *top) {
  Type element = buffer.getType().getElementType();
  Int bytes = getStorageBytes(element.isIndex() ? b.getI64Type() : element);
  for (OpFoldResult size : buffer.getMixedSizes()) {
    std::optional<int64_t> known = getConstantIntValue(size);
    Value most = dyn_cast<Value>(size);
    if (!known && top != buffer)
      most = Hoister(top).bound(most);
    if (!known && !most)
      return emitError(buffer.getLoc())
             << "cannot compile a size that has no bound before its loop or "
                "branch";
    bytes = bytes * (known ? Int(*known) : Int(b, most, 0));
  }
  return bytes.ceilDiv(kAlignment) * kAlignment;
}

static bool canReuse(const Slot &slot, memref::AllocOp buffer, const Int &bytes,
                     const Order &order) {
  memref::AllocOp holder = slot.holder;
  bool sameSize = holder.getType() == buffer.getType() &&
                  holder.getDynamicSizes() == buffer.getDynamicSizes();
  return slot.lastUse < order.at(buffer) &&
         (sameSize || bytes.getHigh() <= slot.bytes.getLow());
}

/// Whether `op` does more than compute scalars.
static bool holdsWork(Operation *op) {
  auto find = [](Operation *inner) {
    return isa<gpu::LaunchFuncOp, memref::StoreOp, scf::ParallelOp, ReadOp>(
               inner)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return op->walk(find).wasInterrupted();
}

/// Adds a function that computes `total` from the arguments of `func`.
static LogicalResult addQuery(func::FuncOp func, Value total) {
  DenseSet<Operation *> needed;
  SmallVector<Value> pending{total};
  while (!pending.empty()) {
    Operation *op = pending.pop_back_val().getDefiningOp();
    if (!op || !needed.insert(op).second)
      continue;
    if (holdsWork(op))
      return emitError(op->getLoc())
             << "cannot compile a size that does not follow from the inputs' "
                "sizes";
    SetVector<Value> used(llvm::from_range, op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), used);
    llvm::append_range(pending, used);
  }

  ImplicitLocOpBuilder b(func.getLoc(), func.getContext());
  b.setInsertionPointAfter(func);
  auto query = func::FuncOp::create(
      b, (func.getName() + kWorkspaceSuffix).str(),
      b.getFunctionType(func.getArgumentTypes(), b.getIndexType()));
  query.setPrivate();
  func->setAttr(kWorkspaceAttr, SymbolRefAttr::get(query));
  b.setInsertionPointToStart(query.addEntryBlock());
  IRMapping mapping;
  mapping.map(func.getArguments(), query.getArguments());
  for (Operation &op : func.getOps())
    if (needed.contains(&op))
      b.clone(op, mapping);
  func::ReturnOp::create(b, mapping.lookup(total));
  return success();
}

LogicalResult softmax::planWorkspace(func::FuncOp func) {
  ImplicitLocOpBuilder b(func.getLoc(), func.getContext());
  Order order;
  func.walk([&](Operation *op) { order.try_emplace(op, order.size()); });
  SmallVector<std::pair<memref::AllocOp, int64_t>> buffers;
  func.walk([&](memref::AllocOp buffer) {
    buffers.emplace_back(buffer, findLastUse(buffer, order));
  });

  SmallVector<Slot> slots;
  Values offsets;
  Int total = 0;
  for (auto [buffer, lastUse] : buffers) {
    Operation *top = func.front().findAncestorOpInBlock(*buffer);
    b.setInsertionPoint(top);
    FailureOr<Int> counted = countBytes(b, buffer, top);
    if (failed(counted))
      return failure();
    Int bytes = *counted;
    auto *slot = llvm::find_if(slots, [&](const Slot &s) {
      return canReuse(s, buffer, bytes, order);
    });
    if (slot == slots.end()) {
      slot = &slots.emplace_back(Slot{total, bytes, buffer});
      total = total + bytes;
    }
    slot->lastUse = lastUse;
    offsets.push_back(slot->offset.emit(b, b.getIndexType()));
  }
  b.setInsertionPoint(func.front().getTerminator());
  if (failed(addQuery(func, total.emit(b, b.getIndexType()))))
    return failure();

  Value workspace = func.front().addArgument(
      MemRefType::get({ShapedType::kDynamic}, b.getI8Type()), func.getLoc());
  func.setType(b.getFunctionType(func.front().getArgumentTypes(), {}));
  for (auto [buffer, offset] :
       llvm::zip(llvm::make_first_range(buffers), offsets)) {
    b.setInsertionPoint(buffer);
    buffer.replaceAllUsesWith(memref::ViewOp::create(b, buffer.getType(),
                                                     workspace, offset,
                                                     buffer.getDynamicSizes())
                                  .getResult());
    buffer.erase();
  }
  return success();
}
