#include "Assembly.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/Support/Regex.h"

using namespace llvm;
using namespace mlir::softmax::emulator;

namespace {

/// What the `$` numbers of a text stand for.
struct Registers {
  explicit Registers(CallInst &call);

  /// The inputs that a list such as "$4, $5" names. Empty if one is not such.
  SmallVector<Value *> lookUp(StringRef list) const;
  /// Whether `list` names every output, in order.
  bool areOutputs(StringRef list) const;

  size_t outputs = 0;
  /// The old values of the outputs that have theirs passed in.
  SmallVector<Value *> old;
  SmallVector<Value *> inputs;
};

} // namespace

Registers::Registers(CallInst &call) : inputs(call.args()) {
  auto *type = dyn_cast<StructType>(call.getType());
  outputs = type ? type->getNumElements() : 0;
  for (const InlineAsm::ConstraintInfo &constraint :
       cast<InlineAsm>(call.getCalledOperand())->ParseConstraints())
    if (type && constraint.Type == InlineAsm::isOutput &&
        constraint.hasMatchingInput())
      old.push_back(inputs[constraint.MatchingInput - outputs]);
}

SmallVector<Value *> Registers::lookUp(StringRef list) const {
  SmallVector<Value *> values;
  for (StringRef name : split(list, ',')) {
    size_t number = 0;
    if (!name.consume_front("$") || name.getAsInteger(10, number) ||
        number - outputs >= inputs.size())
      return {};
    values.push_back(inputs[number - outputs]);
  }
  return values;
}

bool Registers::areOutputs(StringRef list) const {
  size_t number = 0;
  for (StringRef name : split(list, ','))
    if (name != "$" + std::to_string(number++))
      return false;
  return number == outputs;
}

static Value *getWord(CallInst &call, uint64_t number) {
  return ConstantInt::get(Type::getInt64Ty(call.getContext()), number);
}

/// The operands are `d, a, b, scale-d, scale-a, scale-b, trans-a, trans-b`,
/// without `trans-a` where `a` is in registers.
static std::optional<Assembly> readProduct(CallInst &call, StringRef text) {
  static const Regex pattern(
      R"(^wgmma\.mma_async\.sync\.aligned\.m64n([0-9]+)k16\.f32\.(b?f16)\.)"
      R"((b?f16)\{([^}]*)\},(\{[^}]*\}|\$[0-9]+),(\$[0-9]+),([01]),1,1,)"
      R"(([01],)?([01]);$)");
  SmallVector<StringRef, 10> parts;
  Registers registers(call);
  unsigned columns = 0;
  if (!pattern.match(text, &parts) || parts[1].getAsInteger(10, columns))
    return std::nullopt;
  bool inRegisters = parts[5].starts_with("{"), accumulates = parts[7] == "1";
  SmallVector<Value *> left = registers.lookUp(parts[5].trim("{}"));
  SmallVector<Value *> right = registers.lookUp(parts[6]);
  if (columns % 8 || columns > 256 || columns != 2 * registers.outputs ||
      parts[2] != parts[3] || !registers.areOutputs(parts[4]) ||
      left.size() != (inRegisters ? 4 : 1) || right.empty() ||
      inRegisters != parts[8].empty() ||
      (accumulates && registers.old.size() != registers.outputs))
    return std::nullopt;

  SmallVector<Value *> operands(kSums, getWord(call, 0));
  operands[kColumns] = getWord(call, columns);
  operands[kIsBFloat] = getWord(call, parts[2] == "bf16");
  operands[kAccumulates] = getWord(call, accumulates);
  operands[kLeftInRegisters] = getWord(call, inRegisters);
  operands[kTransposesLeft] = getWord(call, parts[8] == "1,");
  operands[kTransposesRight] = getWord(call, parts[9] == "1");
  operands[kRight] = right.front();
  copy(left, &operands[kLeft]);
  if (accumulates)
    append_range(operands, registers.old);
  return Assembly{kProduct, operands};
}

static std::optional<Assembly> readFenceOrWait(CallInst &call, StringRef text) {
  Registers registers(call);
  if (registers.old.size() != registers.outputs)
    return std::nullopt;
  if (text.empty())
    return Assembly{kNothing, registers.old};
  if (text == "wgmma.fence.sync.aligned;")
    return Assembly{kFence, registers.old};
  unsigned pending = 0;
  if (!text.consume_front("wgmma.wait_group.sync.aligned") ||
      !text.consume_back(";") || text.getAsInteger(10, pending))
    return std::nullopt;
  Assembly wait{kWait,
                {getWord(call, pending), getWord(call, registers.outputs)}};
  append_range(wait.operands, registers.old);
  return wait;
}

Expected<Assembly> mlir::softmax::emulator::readAssembly(CallInst &call) {
  StringRef written = cast<InlineAsm>(call.getCalledOperand())->getAsmString();
  std::string text = written.str();
  erase_if(text, isSpace);
  if (text ==
      "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32[$0],[$1],$2;")
    return Assembly{kBulkSum, SmallVector<llvm::Value *>(call.args())};
  for (StringRef send : {kSend, kWideSend})
    if (text == ("st.async.shared::cluster.mbarrier::complete_tx::bytes." +
                 send.take_back(3) + "[$0],$1,[$2];")
                    .str())
      return Assembly{send, SmallVector<llvm::Value *>(call.args())};
  std::optional<Assembly> read = written.starts_with(kProduct)
                                     ? readProduct(call, text)
                                     : readFenceOrWait(call, text);
  if (!read)
    return makeError("the inline assembly '{0}' is not emulated", written);
  return std::move(*read);
}
