// CUDA's assertion takes only a text, so the thread writes the numbers into it.
// printf would give every launch a stack frame, and print to another stream.
//
// The text is in a variable of the kernel, after a lock. The first thread to
// fail takes that for good, since the assertion ends the context. Others go on
// until it does, so that none ends the kernel before the text is printed.

#include "DeviceAssertions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "softmax/Dialect/SoftmaxOps.h"
#include "softmax/Support/Int.h"

using namespace mlir;
using namespace mlir::softmax;

constexpr size_t kLockBytes = 4;
/// For three numbers of up to 20 characters, the words between, and a 0.
constexpr size_t kRangeBytes = 80;

namespace {

/// Emits code that appends to a text in global memory.
class TextWriter {
public:
  TextWriter(ImplicitLocOpBuilder &b, Value end) : b(b), end(end) {}

  TextWriter &operator<<(StringRef text);
  /// An index, in decimal.
  TextWriter &operator<<(Value index);

private:
  Value walkDigits(Value magnitude, Value start, int64_t step,
                   function_ref<void(Value, Value)> visit);

  ImplicitLocOpBuilder &b;
  Value end;
};

} // namespace

static Value advance(ImplicitLocOpBuilder &b, Value pointer, const Int &bytes) {
  return LLVM::GEPOp::create(b, pointer.getType(), b.getI8Type(), pointer,
                             ValueRange(bytes.emit(b)));
}

TextWriter &TextWriter::operator<<(StringRef text) {
  for (char character : text) {
    LLVM::StoreOp::create(b, Int(character).emit(b, b.getI8Type()), end);
    end = advance(b, end, 1);
  }
  return *this;
}

/// For each digit from the last, moves a pointer by `step`, and then visits the
/// digit with it. Gives the last pointer.
Value TextWriter::walkDigits(Value magnitude, Value start, int64_t step,
                             function_ref<void(Value, Value)> visit) {
  auto body = [&](OpBuilder &, Location, ValueRange carried) {
    Value ten = Int(10).emit(b), place = advance(b, carried[1], step);
    visit(arith::RemUIOp::create(b, carried[0], ten), place);
    Value rest = arith::DivUIOp::create(b, carried[0], ten);
    scf::ConditionOp::create(b, (!Int(b, rest).equals(0)).emit(b),
                             ValueRange{rest, place});
  };
  auto repeat = [&](OpBuilder &, Location, ValueRange carried) {
    scf::YieldOp::create(b, carried);
  };
  Values first{magnitude, start};
  return scf::WhileOp::create(b, ValueRange(first).getTypes(), first, body,
                              repeat)
      .getResult(1);
}

TextWriter &TextWriter::operator<<(Value index) {
  Value number = arith::IndexCastOp::create(b, b.getI64Type(), index);
  Bool isNegative = Int(b, number) < 0;
  Value negated = arith::SubIOp::create(b, Int(0).emit(b), number);
  Value magnitude =
      arith::SelectOp::create(b, isNegative.emit(b), negated, number);
  // Without a sign, the first digit replaces it.
  LLVM::StoreOp::create(b, Int('-').emit(b, b.getI8Type()), end);
  end = advance(b, end, Int::select(isNegative, 1, 0));
  end = walkDigits(magnitude, end, 1, [](Value, Value) {});
  walkDigits(magnitude, end, -1, [&](Value digit, Value place) {
    Int character = Int(b, digit, 0, 9) + '0';
    LLVM::StoreOp::create(b, character.emit(b, b.getI8Type()), place);
  });
  return *this;
}

/// `__assertfail(message, file, line, function, bytes per character)`
static LLVM::LLVMFuncOp declareAssertFail(SymbolTable &symbols) {
  constexpr StringLiteral kName = "__assertfail";
  if (auto declared = symbols.lookup<LLVM::LLVMFuncOp>(kName))
    return declared;
  OpBuilder b(symbols.getOp()->getContext());
  Type text = LLVM::LLVMPointerType::get(b.getContext());
  auto type = LLVM::LLVMFunctionType::get(
      LLVM::LLVMVoidType::get(b.getContext()),
      {text, text, b.getI32Type(), text, b.getI64Type()});
  auto callee =
      LLVM::LLVMFuncOp::create(b, symbols.getOp()->getLoc(), kName, type);
  symbols.insert(callee);
  return callee;
}

static void expand(BadIndexOp op, SymbolTable &symbols) {
  std::string kernel =
      op->getParentOfType<FunctionOpInterface>().getName().str();
  std::string bytes(kLockBytes, '\0');
  auto append = [&](StringRef text) {
    bytes += text;
    bytes += '\0';
    return std::ssize(bytes) - std::ssize(text) - 1;
  };
  int64_t file = append("softmax-mlir"), function = append(kernel);
  int64_t message = append(op.getMessage());
  bytes.append(kRangeBytes, '\0');

  ImplicitLocOpBuilder b(op.getLoc(), op.getContext());
  auto global = LLVM::GlobalOp::create(
      b, LLVM::LLVMArrayType::get(b.getI8Type(), bytes.size()),
      /*isConstant=*/false, LLVM::Linkage::Internal, kernel + "_failure",
      b.getStringAttr(bytes), kLockBytes,
      static_cast<unsigned>(NVVM::NVVMMemorySpace::Global));
  symbols.insert(global);

  b.setInsertionPoint(op);
  Value record = LLVM::AddressOfOp::create(b, global);
  Value wasTaken = LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::xchg, record,
                                             Int(1).emit(b, b.getI32Type()),
                                             LLVM::AtomicOrdering::monotonic);
  emitIf(b, Int(b, wasTaken).equals(0), [&] {
    if (ValueRange numbers = op.getNumbers(); !numbers.empty())
      TextWriter(b, advance(b, record, message + std::ssize(op.getMessage())))
          << ": " << numbers[0] << " is not in [" << numbers[1] << ", "
          << numbers[2] << ")";
    auto getText = [&](int64_t offset) -> Value {
      return LLVM::AddrSpaceCastOp::create(
          b, LLVM::LLVMPointerType::get(b.getContext()),
          advance(b, record, offset));
    };
    LLVM::CallOp::create(b, declareAssertFail(symbols),
                         ValueRange{getText(message), getText(file),
                                    Int(0).emit(b, b.getI32Type()),
                                    getText(function), Int(1).emit(b)});
    // Tells ptxas that no register has to outlive the call.
    NVVM::Exit::create(b);
  });
  op.erase();
}

void softmax::expandBadIndices(gpu::GPUModuleOp module) {
  SmallVector<BadIndexOp> ops;
  for (auto function : module.getOps<FunctionOpInterface>())
    function.walk([&](BadIndexOp op) { ops.push_back(op); });
  SymbolTable symbols(module);
  for (BadIndexOp op : ops)
    expand(op, symbols);
}
