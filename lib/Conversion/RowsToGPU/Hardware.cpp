#include "Hardware.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "softmax/Conversion/HostFunction.h"
#include "softmax/Dialect/Schedule.h"
#include "softmax/Support/Float.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::softmax;

constexpr auto kGlobal = static_cast<unsigned>(NVVM::NVVMMemorySpace::Global);
constexpr auto kShared = static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared);
constexpr auto kCluster =
    static_cast<unsigned>(NVVM::NVVMMemorySpace::SharedCluster);

int64_t softmax::countBytes(Type type) {
  return getStorageBytes(type) * countLanes(type);
}

Value Hardware::getGlobalPointer(ImplicitLocOpBuilder &b, const Int &address) {
  return LLVM::IntToPtrOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext(), kGlobal), address.emit(b));
}

Value Hardware::addGlobal(StringRef purpose, Type type, Attribute value,
                          unsigned addressSpace) {
  OpBuilder outside(kernel);
  std::string name =
      (kernel.getName() + "_" + purpose + Twine(globals++)).str();
  auto global = LLVM::GlobalOp::create(
      outside, b.getLoc(), type, /*isConstant=*/static_cast<bool>(value),
      LLVM::Linkage::Internal, name, value, kMaxAccessBytes, addressSpace);
  return LLVM::AddressOfOp::create(b, global);
}

Value Hardware::embedConstant(DenseElementsAttr value) {
  std::string bytes;
  if (value.getElementType().isInteger(1)) {
    llvm::append_range(bytes, value.getValues<bool>());
  } else {
    ArrayRef<char> raw = value.getRawData();
    for (int64_t copies = value.isSplat() ? value.size() : 1; copies; --copies)
      bytes.append(raw.begin(), raw.end());
  }
  bytes.resize(std::max<size_t>(bytes.size(), 1));
  return addGlobal("constant",
                   LLVM::LLVMArrayType::get(b.getI8Type(), bytes.size()),
                   b.getStringAttr(bytes), kGlobal);
}

Value Hardware::allocateShared(StringRef purpose, int64_t bytes) {
  return addGlobal(purpose, LLVM::LLVMArrayType::get(b.getI8Type(), bytes),
                   nullptr, kShared);
}

void Hardware::pinLaunchedShared(const Int &address) {
  pinnedShared = LLVM::IntToPtrOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext(), kShared), address.emit(b));
}

Value Hardware::getLaunchedShared() {
  if (pinnedShared)
    return pinnedShared;
  if (launchedShared)
    return LLVM::AddressOfOp::create(b, cast<LLVM::GlobalOp>(launchedShared));
  Value pointer = allocateShared("tiles", 0);
  auto global = cast<LLVM::GlobalOp>(kernel->getPrevNode());
  global.setLinkage(LLVM::Linkage::External);
  global.setAlignment(1024);
  launchedShared = global;
  return pointer;
}

Value Hardware::allocateLocal(Type type, int64_t count) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&kernel.front());
  return LLVM::AllocaOp::create(b, LLVM::LLVMPointerType::get(b.getContext()),
                                type, Int(count).emit(b));
}

void Hardware::awaitPredecessor() {
  kernel->setAttr(kOverlapsAttr, b.getUnitAttr());
  NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::wait);
}

void Hardware::releaseSuccessor() {
  NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::launch_dependents);
}

Int Hardware::getAddress(Value pointer) {
  return {b, LLVM::PtrToIntOp::create(b, b.getI64Type(), pointer)};
}

Value Hardware::advance(Value pointer, Type type, const Int &count) {
  if (count.is(0))
    return pointer;
  return LLVM::GEPOp::create(b, pointer.getType(), type, pointer,
                             ValueRange{count.emit(b)});
}

/// Registers hold 32 bits, so data is moved and kept in words of that size.
static Type getWordsType(Type type) {
  int64_t bytes = countBytes(type);
  if (bytes < 4)
    return IntegerType::get(type.getContext(), 8 * bytes);
  return withLanes(IntegerType::get(type.getContext(), 32), bytes / 4);
}

static Value bitcast(ImplicitLocOpBuilder &b, Value value, Type type) {
  return value.getType() == type ? value
                                 : LLVM::BitcastOp::create(b, type, value);
}

Value Hardware::toWords(Value value) {
  Type type = value.getType();
  if (getElementTypeOrSelf(type).isInteger(1))
    value = arith::ExtUIOp::create(
        b, withLanes(b.getI8Type(), countLanes(type)), value);
  return bitcast(b, value, getWordsType(type));
}

Value Hardware::fromWords(Value words, Type type) {
  if (!getElementTypeOrSelf(type).isInteger(1))
    return bitcast(b, words, type);
  Value bytes = bitcast(b, words, withLanes(b.getI8Type(), countLanes(type)));
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(bytes.getType()));
  return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, bytes, zero);
}

static unsigned getAlignment(Type type) {
  return std::min(countBytes(type), kMaxAccessBytes);
}

Value Hardware::loadWords(Value pointer, Type type, const Bool &valid) {
  Type words = getWordsType(type);
  Type element = getElementTypeOrSelf(type);
  FloatBuilder f(b);
  Value padding = toWords(
      isa<FloatType>(element)
          ? f.constant(type, -kInfinity)
          : f.broadcast(Int(element.isInteger(1) ? 0 : 1).emit(b, element),
                        countLanes(type)));
  auto read = [&]() -> Values {
    return {LLVM::LoadOp::create(b, words, pointer, getAlignment(type))};
  };
  return emitIfElse(b, valid, read, padding).front();
}

void Hardware::storeWords(Value pointer, Value words, const Bool &valid) {
  emitIf(b, valid, [&] {
    LLVM::StoreOp::create(b, words, pointer, getAlignment(words.getType()));
  });
}

Values Hardware::splitWords(Value value) {
  Value words = toWords(value);
  if (!isa<VectorType>(words.getType()))
    return {words};
  Values split;
  for (int64_t word = 0; word < countLanes(words.getType()); ++word)
    split.push_back(vector::ExtractOp::create(b, words, word));
  return split;
}

Value Hardware::joinWords(ValueRange words, Type type) {
  if (words.size() == 1)
    return fromWords(words.front(), type);
  return fromWords(vector::FromElementsOp::create(b, getWordsType(type), words),
                   type);
}

/// Grids are flat, so this xors with 0, but no compiler can know that. Empty
/// inline assembly would hide the words from LLVM only, and not from ptxas.
Value Hardware::forget(Value words) {
  Value zero =
      arith::IndexCastOp::create(b, getElementTypeOrSelf(words),
                                 gpu::BlockIdOp::create(b, gpu::Dimension::z));
  return arith::XOrIOp::create(
      b, words, FloatBuilder(b).broadcast(zero, countLanes(words.getType())));
}

Value Hardware::pickBytes(Value low, Value high, const Int &places) {
  return NVVM::PermuteOp::create(b, low.getType(), low, high,
                                 places.emit(b, low.getType()),
                                 NVVM::PermuteMode::DEFAULT);
}

Value Hardware::shuffle(Value value, const Int &mask) {
  Value offset = mask.emit(b, b.getI32Type());
  Value width = Int(kWarpSize).emit(b, b.getI32Type());
  auto exchange = [&](Value word) {
    return gpu::ShuffleOp::create(b, word, offset, width, gpu::ShuffleMode::XOR)
        .getShuffleResult();
  };
  if (value.getType().isF32())
    return exchange(value);
  return joinWords(llvm::map_to_vector(splitWords(value), exchange),
                   value.getType());
}

void Hardware::arriveAtCluster() {
  NVVM::ClusterArriveRelaxedOp::create(b, /*aligned=*/UnitAttr());
}

void Hardware::waitForCluster() {
  NVVM::ClusterWaitOp::create(b, /*aligned=*/UnitAttr());
}

void Hardware::meetInCluster() {
  NVVM::ClusterArriveOp::create(b, /*aligned=*/UnitAttr());
  waitForCluster();
}

Value Hardware::addInBlock(Value pointer, Value amount) {
  return LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::add, pointer, amount,
                                   LLVM::AtomicOrdering::monotonic, "block");
}

Value Hardware::mapToBlock(Value pointer, const Int &block) {
  return NVVM::MapaOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext(), kCluster), pointer,
      block.emit(b, b.getI32Type()));
}

/// NVVM lacks this instruction.
void Hardware::send(Value pointer, Value value, Value barrier) {
  Type i32 = b.getI32Type();
  bool isWide = value.getType().isInteger(64);
  std::string text = llvm::formatv("st.async.shared::cluster.mbarrier::"
                                   "complete_tx::bytes.b{0} [$0], $1, [$2];",
                                   isWide ? 64 : 32);
  for (auto [index, word] :
       llvm::enumerate(isWide ? Values{value} : splitWords(value))) {
    Value place = advance(pointer, i32, static_cast<int64_t>(index));
    Values operands{LLVM::PtrToIntOp::create(b, i32, place), word,
                    LLVM::PtrToIntOp::create(b, i32, barrier)};
    LLVM::InlineAsmOp::create(
        b, TypeRange(), operands, text,
        isWide ? "r,l,r,~{memory}" : "r,r,r,~{memory}",
        /*has_side_effects=*/true, /*is_align_stack=*/false,
        LLVM::tailcallkind::TailCallKind::None, /*asm_dialect=*/nullptr,
        /*operand_attrs=*/nullptr);
  }
}

template <typename OpType>
static OpType makeAtomic(OpType op) {
  op.setOrdering(LLVM::AtomicOrdering::monotonic);
  op.setSyncscope("device");
  return op;
}

void Hardware::post(Value pointer, Value value, const Int &tag) {
  Type i64 = b.getI64Type();
  Int high = tag * (int64_t{1} << 32);
  for (auto [index, word] : llvm::enumerate(splitWords(value))) {
    Int tagged = high + Int(b, arith::ExtUIOp::create(b, i64, word), 0);
    Value place = advance(pointer, i64, static_cast<int64_t>(index));
    makeAtomic(LLVM::StoreOp::create(b, tagged.emit(b), place, 8));
  }
}

Values Hardware::await(Value pointer, TypeRange types, const Int &tag) {
  int64_t count = 0;
  for (Type type : types)
    count += countBytes(type) / 4;
  Type i64 = b.getI64Type();
  auto loop = scf::WhileOp::create(b, SmallVector<Type>(count, b.getI32Type()),
                                   ValueRange(), nullptr, nullptr);
  {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(loop.getBeforeBody());
    Values words;
    for (int64_t index = 0; index < count; ++index)
      words.push_back(makeAtomic(
          LLVM::LoadOp::create(b, i64, advance(pointer, i64, index), 8)));
    Bool arrived = true;
    for (Value &word : words) {
      Int tagged(b, word, 0);
      arrived = arrived & (tagged / (int64_t{1} << 32)).equals(tag);
      word = tagged.emit(b, b.getI32Type());
    }
    scf::ConditionOp::create(b, (!arrived).emit(b), words);
    b.setInsertionPointToStart(loop.getAfterBody());
    scf::YieldOp::create(b);
  }
  Values values;
  ValueRange words = loop.getResults();
  for (Type type : types) {
    values.push_back(joinWords(words.take_front(countBytes(type) / 4), type));
    words = words.drop_front(countBytes(type) / 4);
  }
  return values;
}
