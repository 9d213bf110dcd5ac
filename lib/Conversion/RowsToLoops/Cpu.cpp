#include "Cpu.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "softmax/Support/Storage.h"

using namespace mlir;
using namespace mlir::softmax;

/// The elements that a thread takes at a time: about two microseconds of work.
constexpr int64_t kGrain = 4096;
constexpr unsigned kCacheLine = 64;

ByteLayout::ByteLayout(ImplicitLocOpBuilder &b, Value memref)
    : element(getElementTypeOrSelf(memref)), bytes(getStorageBytes(element)) {
  auto toBytes = [&](OpFoldResult number) {
    std::optional<int64_t> known = getConstantIntValue(number);
    return (known ? Int(*known) : Int(b, cast<Value>(number))) * bytes;
  };
  auto metadata = memref::ExtractStridedMetadataOp::create(b, memref);
  Int base(b, memref::ExtractAlignedPointerAsIndexOp::create(b, memref));
  address = base + toBytes(metadata.getConstifiedMixedOffset());
  strides = llvm::map_to_vector(metadata.getConstifiedMixedStrides(), toBytes);
}

void Cpu::share(const Int &tasks, const Int &elements,
                function_ref<void(Int)> body) const {
  if (tasks.is(0))
    return;
  Int batch = Int(kGrain).ceilDiv(max(elements, kLanes));
  Int batches = tasks.ceilDiv(batch);
  Type index = b.getIndexType();
  Value zero = Int(0).emit(b, index), one = Int(1).emit(b, index);
  auto loop = scf::ParallelOp::create(b, zero, batches.emit(b, index), one);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Int first =
      Int(b, loop.getInductionVars().front(), 0, batches.getHigh() - 1) * batch;
  if (batch.is(1))
    return body(first);
  emitFor(b, first, min(first + batch, tasks), 1, body);
}

Int Cpu::allocate(Type element, int64_t count) const {
  Operation *parent = b.getInsertionBlock()->getParentOp();
  while (!isa<scf::ParallelOp>(parent))
    parent = parent->getParentOp();
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&parent->getRegion(0).front());
  Value room = LLVM::AllocaOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext()), b.getI8Type(),
      Int(count * getStorageBytes(element)).emit(b), kCacheLine);
  return {b, LLVM::PtrToIntOp::create(b, b.getI64Type(), room)};
}

Value Cpu::toPointer(Value address) const {
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());
  return LLVM::IntToPtrOp::create(
      b, withLanes(pointer, countLanes(address.getType())), address);
}

Value Cpu::getAllLanes() const {
  return FloatBuilder(b).broadcast(Bool(true).emit(b), kLanes);
}

Value Cpu::load(Type element, Value address, int64_t lanes) const {
  auto alignment = static_cast<unsigned>(getStorageBytes(element));
  if (element.isInteger(1)) {
    Value bytes = load(b.getI8Type(), address, lanes);
    Value zero = arith::ConstantOp::create(b, b.getZeroAttr(bytes.getType()));
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, bytes, zero);
  }
  if (!isa<VectorType>(address.getType()))
    return LLVM::LoadOp::create(b, withLanes(element, lanes),
                                toPointer(address), alignment);
  Value pointers = toPointer(address);
  return LLVM::masked_gather::create(b, withLanes(element, kLanes), pointers,
                                     getAllLanes(), ValueRange(), alignment);
}

void Cpu::store(Value value, Value address) const {
  auto alignment = static_cast<unsigned>(getStorageBytes(value.getType()));
  if (getElementTypeOrSelf(value).isInteger(1))
    value = arith::ExtUIOp::create(
        b, withLanes(b.getI8Type(), countLanes(value.getType())), value);
  Value pointer = toPointer(address);
  if (isa<VectorType>(address.getType()))
    LLVM::masked_scatter::create(b, value, pointer, getAllLanes(), alignment);
  else
    LLVM::StoreOp::create(b, value, pointer, alignment);
}

void Cpu::prefetch(const Int &address) const {
  LLVM::Prefetch::create(b, toPointer(address.emit(b)), /*rw=*/0, /*hint=*/3,
                         /*cache=*/1);
}

Value Cpu::call(StringRef callee, Type result, ValueRange arguments) const {
  auto type = LLVM::LLVMFunctionType::get(
      result, llvm::to_vector(arguments.getTypes()));
  auto module =
      b.getInsertionBlock()->getParentOp()->getParentOfType<ModuleOp>();
  if (!module.lookupSymbol(callee)) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(module.getBody());
    LLVM::LLVMFuncOp::create(b, callee, type);
  }
  return LLVM::CallOp::create(b, type, callee, arguments).getResult();
}

Bool Cpu::hasAvx512() const {
  return Int(b, call("softmaxRtCpuLevel", b.getI64Type(), {})).equals(4);
}

void Cpu::copy(StringRef callee, const Patch &patch, const Int &buffer,
               int64_t pitch) const {
  Values arguments;
  for (const Int &number :
       {buffer, Int(pitch), patch.address, Int(getStorageBytes(patch.element)),
        patch.columns, patch.columnStride, patch.rows, patch.rowStride})
    arguments.push_back(number.emit(b));
  for (size_t address : {0, 2})
    arguments[address] = toPointer(arguments[address]);
  call(callee, LLVM::LLVMVoidType::get(b.getContext()), arguments);
}

void Cpu::pack(const Patch &patch, const Int &buffer, int64_t pitch) const {
  copy("softmaxRtPack", patch, buffer, pitch);
}

void Cpu::unpack(const Patch &patch, const Int &buffer, int64_t pitch) const {
  copy("softmaxRtUnpack", patch, buffer, pitch);
}

Value Cpu::getLaneNumbers(Type integer, int64_t lanes) const {
  auto numbers = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
    return Attribute(b.getIntegerAttr(integer, lane));
  });
  return arith::ConstantOp::create(
      b, DenseElementsAttr::get(VectorType::get(lanes, integer), numbers));
}
