#include "Instructions.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "softmax/Dialect/Schedule.h"
#include "softmax/Support/Float.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::softmax;

Values Instructions::unpack(Value structure) {
  Values fields;
  for (size_t field = 0;
       field < cast<LLVM::LLVMStructType>(structure.getType()).getBody().size();
       ++field)
    fields.push_back(LLVM::ExtractValueOp::create(b, structure, field));
  return fields;
}

void Instructions::copyAsync(Value to, Value global, const Bool &valid) {
  Value bytes =
      valid.isTrue() ? nullptr : word(Int::select(valid, kMaxAccessBytes, 0));
  NVVM::CpAsyncOp::create(b, to, global, kMaxAccessBytes,
                          NVVM::LoadCacheModifierKind::CG, bytes);
}

void Instructions::copyWord(Value to, Value global) {
  NVVM::CpAsyncOp::create(b, to, global, 4, NVVM::LoadCacheModifierKind::CA,
                          /*cpSize=*/nullptr);
}

void Instructions::commitCopies() { NVVM::CpAsyncCommitGroupOp::create(b); }

void Instructions::waitForCopies(int64_t pending) {
  NVVM::CpAsyncWaitGroupOp::create(b, pending);
}

Values Instructions::loadMatrices(Value row, bool transposed) {
  auto type = LLVM::LLVMStructType::getLiteral(
      b.getContext(), SmallVector<Type>(4, b.getI32Type()));
  return unpack(NVVM::LdMatrixOp::create(
      b, type, row, 4, transposed ? NVVM::MMALayout::col : NVVM::MMALayout::row,
      NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8),
      NVVM::LdStMatrixEltType::B16));
}

void Instructions::storeMatrices(Value row, ValueRange words) {
  NVVM::StMatrixOp::create(b, row, words, NVVM::MMALayout::row,
                           NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8),
                           NVVM::LdStMatrixEltType::B16);
}

Values Instructions::multiply(Type element, ValueRange left, ValueRange right,
                              ValueRange sums) {
  // The op takes pairs of f16 as vectors, and pairs of bf16 as words.
  auto retype = [&](ValueRange words) -> Values {
    if (element.isBF16())
      return words;
    return llvm::map_to_vector(words, [&](Value pair) -> Value {
      return LLVM::BitcastOp::create(b, VectorType::get(2, element), pair);
    });
  };
  NVVM::MMATypes kind =
      element.isBF16() ? NVVM::MMATypes::bf16 : NVVM::MMATypes::f16;
  auto type = LLVM::LLVMStructType::getLiteral(
      b.getContext(), llvm::to_vector(sums.getTypes()));
  Values first = retype(left), second = retype(right);
  return unpack(NVVM::MmaOp::create(
      b, type, first, second, sums, ArrayRef<int64_t>{16, 8, 16}, std::nullopt,
      std::nullopt, std::array{kind, kind},
      std::array{NVVM::MMALayout::row, NVVM::MMALayout::col}));
}

Bool Instructions::inAnyLane(const Bool &condition) {
  return {b,
          NVVM::VoteSyncOp::create(b, b.getI1Type(), word(-1),
                                   condition.emit(b), NVVM::VoteSyncKind::any)};
}

Int Instructions::maxOverLanes(const Int &number) {
  if (number.isKnown())
    return number;
  Value own = word(number);
  return {b,
          NVVM::ReduxOp::create(b, b.getI32Type(), own, NVVM::ReduxKind::MAX,
                                word(-1)),
          number.getLow(), number.getHigh()};
}

Int Instructions::addOverLanes(const Int &number) {
  if (number.isKnown())
    return number * kWarpSize;
  Value own = word(number);
  return {b,
          NVVM::ReduxOp::create(b, b.getI32Type(), own, NVVM::ReduxKind::ADD,
                                word(-1)),
          number.getLow() * kWarpSize, number.getHigh() * kWarpSize};
}

Value Instructions::joinOverLanes(Value bits) {
  Type half = b.getI32Type();
  Values halves =
      splitLanes(b, LLVM::BitcastOp::create(b, withLanes(half, 2), bits));
  for (Value &each : halves)
    each = NVVM::ReduxOp::create(b, half, each, NVVM::ReduxKind::OR, word(-1));
  return LLVM::BitcastOp::create(b, bits.getType(), joinLanes(b, halves));
}

void Instructions::initBarrier(Value barrier, const Int &count) {
  NVVM::MBarrierInitOp::create(b, barrier, word(count), /*predicate=*/nullptr);
}

void Instructions::publishBarriers() { NVVM::FenceMbarrierInitOp::create(b); }

void Instructions::arrive(Value barrier) {
  NVVM::MBarrierArriveOp::create(b, Type(), barrier, /*count=*/nullptr);
}

void Instructions::announce(Value barrier, const Int &bytes) {
  NVVM::MBarrierArriveExpectTxOp::create(b, Type(), barrier, word(bytes),
                                         NVVM::MemScopeKind::CTA,
                                         /*relaxed=*/false,
                                         /*predicate=*/nullptr);
}

void Instructions::spinUntil(function_ref<Bool()> isDone) {
  auto loop =
      scf::WhileOp::create(b, TypeRange(), ValueRange(), nullptr, nullptr);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBeforeBody());
  scf::ConditionOp::create(b, (!isDone()).emit(b), ValueRange());
  b.setInsertionPointToStart(loop.getAfterBody());
  scf::YieldOp::create(b);
}

void Instructions::waitForPhase(Value barrier, const Int &parity, bool sleeps) {
  constexpr int64_t kMostNanoseconds = 10'000'000;
  Value phase = word(parity);
  spinUntil([&] {
    return Bool(b, NVVM::MBarrierTryWaitOp::create(
                       b, b.getI1Type(), barrier, phase,
                       sleeps ? word(kMostNanoseconds) : nullptr));
  });
}

void Instructions::copyBox(Value to, Value map, ArrayRef<Int> coordinates,
                           Value barrier, const Int &cluster) {
  Value mask;
  if (!cluster.is(1)) {
    Type i16 = b.getI16Type();
    Value one = Int(1).emit(b, i16);
    mask = arith::SubIOp::create(
        b, arith::ShLIOp::create(b, one, cluster.emit(b, i16)), one);
  }
  // PTX 8.0 has this copy only into the memory of a cluster.
  Value inCluster = LLVM::AddrSpaceCastOp::create(
      b,
      LLVM::LLVMPointerType::get(
          b.getContext(),
          static_cast<unsigned>(NVVM::NVVMMemorySpace::SharedCluster)),
      to);
  Values words = llvm::map_to_vector(
      coordinates, [&](const Int &coordinate) { return word(coordinate); });
  NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      b, inCluster, map, words, barrier, /*im2colOffsets=*/ValueRange(), mask,
      /*l2CacheHint=*/nullptr, NVVM::TMALoadMode::TILE, /*isCTAOnly=*/false,
      /*group=*/nullptr,
      /*predicate=*/nullptr);
}

void Instructions::syncWarp() { NVVM::SyncWarpOp::create(b, word(-1)); }

void Instructions::publishStores() {
  NVVM::FenceProxyOp::create(
      b, NVVM::ProxyKind::async_shared,
      NVVM::SharedSpaceAttr::get(b.getContext(),
                                 NVVM::SharedSpace::shared_cta));
}

/// NVVM has the sum only for tensor maps.
void Instructions::sendBulk(Value global, Value from, int64_t bytes,
                            bool adds) {
  if (adds) {
    Values operands{LLVM::PtrToIntOp::create(b, b.getI64Type(), global),
                    LLVM::PtrToIntOp::create(b, b.getI32Type(), from),
                    word(bytes)};
    LLVM::InlineAsmOp::create(
        b, TypeRange(), operands,
        "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [$0], "
        "[$1], $2;",
        "l,r,r,~{memory}", /*has_side_effects=*/true, /*is_align_stack=*/false,
        LLVM::tailcallkind::TailCallKind::None, /*asm_dialect=*/nullptr,
        /*operand_attrs=*/nullptr);
  } else {
    NVVM::CpAsyncBulkSharedCTAToGlobalOp::create(b, global, from, word(bytes),
                                                 /*l2CacheHint=*/nullptr,
                                                 /*byteMask=*/nullptr);
  }
  NVVM::CpAsyncBulkCommitGroupOp::create(b);
}

void Instructions::waitForBulk(bool hasLanded) {
  NVVM::CpAsyncBulkWaitGroupOp::create(b, 0,
                                       hasLanded ? nullptr : b.getUnitAttr());
}

Int Instructions::take(Value counter) {
  return {b,
          LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::add, counter, word(1),
                                    LLVM::AtomicOrdering::monotonic, "device"),
          0, INT32_MAX};
}

void Instructions::fenceCopies() {
  NVVM::FenceProxyOp::create(b, NVVM::ProxyKind::async_global,
                             /*space=*/nullptr);
}

void Instructions::post(Value counter, const Int &number) {
  fenceCopies();
  auto store = LLVM::StoreOp::create(b, word(number), counter, 4);
  store.setOrdering(LLVM::AtomicOrdering::release);
  store.setSyncscope("device");
}

/// An acquiring load empties the L1 cache, so there is only one.
void Instructions::await(Value counter, const Int &number) {
  auto read = [&](LLVM::AtomicOrdering ordering) {
    auto load = LLVM::LoadOp::create(b, b.getI32Type(), counter, 4);
    load.setOrdering(ordering);
    load.setSyncscope("device");
    return Int(b, load);
  };
  spinUntil(
      [&] { return read(LLVM::AtomicOrdering::monotonic).equals(number); });
  read(LLVM::AtomicOrdering::acquire);
  fenceCopies();
}

void Instructions::waitAt(const Int &barrier, int64_t threads) {
  LLVM::CallIntrinsicOp::create(
      b, b.getStringAttr("llvm.nvvm.barrier.cta.sync.aligned.count"),
      ValueRange{word(barrier), word(threads)});
}

void Instructions::signal(const Int &barrier, int64_t threads) {
  LLVM::CallIntrinsicOp::create(
      b, b.getStringAttr("llvm.nvvm.barrier.cta.arrive.aligned.count"),
      ValueRange{word(barrier), word(threads)});
}

void Instructions::setRegisters(int64_t count, bool increases) {
  NVVM::SetMaxRegisterOp::create(b, count,
                                 increases
                                     ? NVVM::SetMaxRegisterAction::increase
                                     : NVVM::SetMaxRegisterAction::decrease);
}

/// One instruction, whose operands are `updated`, and then `read`. The updated
/// ones are also passed in, last, if it `keepsOld` values.
Values Instructions::assemble(StringRef text, ValueRange updated,
                              ValueRange read, bool keepsOld) {
  auto getLetter = [](Value value) -> std::string {
    Type type = value.getType();
    return type.isF32() ? "f" : type.isInteger(64) ? "l" : "r";
  };
  SmallVector<std::string> constraints;
  for (Value value : updated)
    constraints.push_back("=" + getLetter(value));
  Values operands = read;
  llvm::append_range(constraints, llvm::map_range(read, getLetter));
  for (size_t tied = 0; keepsOld && tied < updated.size(); ++tied) {
    operands.push_back(updated[tied]);
    constraints.push_back(std::to_string(tied));
  }
  constraints.push_back("~{memory}");
  auto type = LLVM::LLVMStructType::getLiteral(
      b.getContext(), llvm::to_vector(updated.getTypes()));
  return unpack(LLVM::InlineAsmOp::create(
                    b, type, operands, text, llvm::join(constraints, ","),
                    /*has_side_effects=*/true, /*is_align_stack=*/false,
                    LLVM::tailcallkind::TailCallKind::None,
                    /*asm_dialect=*/nullptr, /*operand_attrs=*/nullptr)
                    .getRes());
}

/// NVVM has no form of this with `left` in registers.
Values Instructions::multiplyAsync(Type element, ValueRange left, Value right,
                                   Transposed transposed, ValueRange sums,
                                   bool accumulates) {
  size_t next = 0;
  auto take = [&](size_t count) {
    SmallVector<std::string> names;
    while (names.size() < count)
      names.push_back(("$" + Twine(next++)).str());
    return count == 1 ? names.front() : "{" + llvm::join(names, ", ") + "}";
  };
  std::string results = take(sums.size()), first = take(left.size());
  std::string text = llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {2}, {3}, {4}, {5}, "
      "1, 1, {6}{7};",
      2 * sums.size(), element.isBF16() ? "bf16" : "f16", results, first,
      take(1), accumulates ? 1 : 0,
      left.size() > 1                  ? ""
      : transposed >= Transposed::Left ? "1, "
                                       : "0, ",
      static_cast<int>(transposed) % 2);
  Values read = left;
  read.push_back(right);
  return assemble(text, sums, read, accumulates);
}

/// NVVM's fence and wait take no registers, so nothing would keep other
/// instructions on those from moving across them.
Values Instructions::beginProducts(ValueRange registers) {
  if (registers.empty()) {
    NVVM::WgmmaFenceAlignedOp::create(b);
    return {};
  }
  return assemble("wgmma.fence.sync.aligned;", registers, {});
}

void Instructions::commitProducts() {
  NVVM::WgmmaGroupSyncAlignedOp::create(b);
}

Values Instructions::waitForProducts(int64_t pending, ValueRange sums) {
  if (sums.empty()) {
    NVVM::WgmmaWaitGroupSyncOp::create(b, pending);
    return {};
  }
  return assemble(
      llvm::formatv("wgmma.wait_group.sync.aligned {0};", pending).str(), sums,
      {});
}

Values Instructions::pin(ValueRange values) {
  Values all = values;
  auto floats =
      llvm::make_filter_range(all, [](Value x) { return x.getType().isF32(); });
  Values given = llvm::to_vector(floats);
  if (given.empty())
    return all;
  // LLVM allows no structure of one result.
  given.resize(std::max<size_t>(given.size(), 2), given.front());
  for (auto [value, pinned] : llvm::zip(floats, assemble("", given, {})))
    value = pinned;
  return all;
}
