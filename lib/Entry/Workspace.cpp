// Plans a function's intermediates into the workspace that its caller provides.

#include "Entry.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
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

/// The number of each top-level op. A block's own order is computed anew after
/// insertions.
using Order = DenseMap<Operation *, int64_t>;

/// The last top-level op that may touch `buffer`. Any op that derives a value
/// from it, such as a view or an address, passes the use on.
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

static Int countBytes(ImplicitLocOpBuilder &b, memref::AllocOp buffer) {
  Type element = buffer.getType().getElementType();
  Int bytes = getStorageBytes(element.isIndex() ? b.getI64Type() : element);
  for (OpFoldResult size : buffer.getMixedSizes()) {
    std::optional<int64_t> known = getConstantIntValue(size);
    bytes = bytes * (known ? Int(*known) : Int(b, cast<Value>(size), 0));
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

/// Adds a function that computes `total` from the arguments of `func`.
static void addQuery(func::FuncOp func, Value total) {
  DenseSet<Operation *> needed;
  SmallVector<Value> pending{total};
  while (!pending.empty()) {
    Operation *op = pending.pop_back_val().getDefiningOp();
    if (op && needed.insert(op).second)
      llvm::append_range(pending, op->getOperands());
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
}

void softmax::planWorkspace(func::FuncOp func) {
  ImplicitLocOpBuilder b(func.getLoc(), func.getContext());
  Order order;
  for (Operation &op : func.getOps())
    order.try_emplace(&op, order.size());
  SmallVector<std::pair<memref::AllocOp, int64_t>> buffers;
  for (auto buffer : func.getOps<memref::AllocOp>())
    buffers.emplace_back(buffer, findLastUse(buffer, order));

  SmallVector<Slot> slots;
  Values offsets;
  Int total = 0;
  for (auto [buffer, lastUse] : buffers) {
    b.setInsertionPoint(buffer);
    Int bytes = countBytes(b, buffer);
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
  addQuery(func, total.emit(b, b.getIndexType()));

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
}
