#include "softmax/Support/Input.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/BuiltinTypes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/ConvertUTF.h"

using namespace mlir;
using namespace mlir::softmax;

constexpr size_t kMaxBrackets = 512;
constexpr int64_t kMaxOperators = 4096;
constexpr size_t kMaxAliasedBrackets = 8192;
/// The runtime holds dynamic shapes to the same limit.
constexpr uint64_t kMaxElements = uint64_t{1} << 56;

/// The position of the last character of the string or comment that starts at
/// `at`, or `at` if none does.
static size_t skipText(StringRef text, size_t at) {
  if (text.substr(at).starts_with("//"))
    return std::min(text.find_first_of("\r\n", at), text.size());
  if (text[at] == '"')
    for (++at; at < text.size() && text[at] != '"'; ++at)
      at += text[at] == '\\';
  return at;
}

/// Whether an operator of an affine expression starts at `at`.
static bool isOperator(StringRef text, size_t at) {
  StringRef rest = text.substr(at);
  return StringRef("+-*").contains(text[at]) || rest.starts_with("mod") ||
         rest.starts_with("floordiv") || rest.starts_with("ceildiv");
}

namespace {

/// How deep each alias of an attribute or a type is, once it is written out.
class Aliases {
public:
  /// Notes the alias at the start of `text`, within `brackets`. Gives the depth
  /// that it leads to.
  size_t visit(StringRef text, size_t brackets) {
    StringRef name = text.take_front(text.find_if_not(
        [](char c) {
          return llvm::isAlnum(c) || StringRef("_$.-").contains(c);
        },
        1));
    if (brackets == 0 && text.substr(name.size()).ltrim().starts_with("=")) {
      latest = &depths[name];
      return 0;
    }
    // Ops after the last definition seem part of it, but do not deepen it by
    // using it.
    auto found = depths.find(name);
    if (found == depths.end() || &found->second == latest)
      return brackets;
    return reach(brackets + found->second);
  }

  /// The definition that is being read, if any, goes as deep as this.
  size_t reach(size_t depth) {
    if (latest)
      *latest = std::max(*latest, depth);
    return depth;
  }

private:
  llvm::StringMap<size_t> depths;
  size_t *latest = nullptr;
};

} // namespace

/// MLIR recurses on each bracket, also on those behind an alias, and on each
/// operator of an affine expression.
static Error checkNesting(StringRef text) {
  struct Level {
    /// Affine expressions stand in round and in square brackets.
    bool holdsExpressions;
    /// Those since the last comma, here and in the levels around.
    int64_t operators;
  };
  SmallVector<Level> levels;
  Aliases aliases;
  auto countAround = [&](size_t depth) {
    return depth ? levels[depth - 1].operators : 0;
  };
  for (size_t at = 0; at < text.size(); at = skipText(text, at) + 1) {
    StringRef rest = text.substr(at);
    auto getLine = [&] { return text.take_front(at).count('\n') + 1; };
    if (rest.starts_with("->") || rest.starts_with("<=") ||
        rest.starts_with(">=")) {
      ++at;
    } else if (StringRef("([{<").contains(text[at])) {
      if (levels.size() == kMaxBrackets)
        return makeError("brackets are nested more than {0} deep in line {1}",
                         kMaxBrackets, getLine());
      levels.push_back(
          {text[at] == '(' || text[at] == '[', countAround(levels.size())});
      aliases.reach(levels.size());
    } else if (text[at] == '#' || text[at] == '!') {
      if (aliases.visit(rest, levels.size()) > kMaxAliasedBrackets)
        return makeError("aliases nest brackets more than {0} deep in line {1}",
                         kMaxAliasedBrackets, getLine());
    } else if (levels.empty()) {
      continue;
    } else if (StringRef(")]}>").contains(text[at])) {
      Level inner = levels.pop_back_val();
      if (!levels.empty() && levels.back().holdsExpressions)
        levels.back().operators = inner.operators;
    } else if (text[at] == ',') {
      levels.back().operators = countAround(levels.size() - 1);
    } else if (levels.back().holdsExpressions && isOperator(text, at) &&
               ++levels.back().operators > kMaxOperators) {
      return makeError("an expression has more than {0} operators in line {1}",
                       kMaxOperators, getLine());
    }
  }
  return Error::success();
}

Expected<SourceBuffer> softmax::decodeSource(SourceBuffer source) {
  if (isBytecode(*source))
    return source;
  StringRef text = source->getBuffer();
  ArrayRef<char> bytes(text.data(), text.size());
  std::string converted;
  if (llvm::hasUTF16ByteOrderMark(bytes)) {
    if (!llvm::convertUTF16ToUTF8String(bytes, converted))
      return makeError("it has the byte-order mark of UTF-16, but other text");
    text = converted;
  }
  text.consume_front("\xef\xbb\xbf");
  if (Error error = checkNesting(text))
    return error;
  if (text.data() == source->getBufferStart())
    return source;
  return llvm::MemoryBuffer::getMemBufferCopy(text,
                                              source->getBufferIdentifier());
}

Expected<SourceBuffer> softmax::readSource(StringRef path) {
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(path);
  Expected<SourceBuffer> source = file
                                      ? decodeSource(std::move(*file))
                                      : llvm::errorCodeToError(file.getError());
  if (!source)
    return addContext("cannot read '" + path + "'", source.takeError());
  return source;
}

static LogicalResult checkTensor(Type type, Operation *owner) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return success();
  if (tensor.getShape().size() > kMaxRank)
    return emitError(owner->getLoc())
           << "expected a rank of at most " << kMaxRank << ", but found "
           << tensor.getRank();
  uint64_t elements = 1;
  for (int64_t size : tensor.getShape())
    elements = llvm::SaturatingMultiply<uint64_t>(elements,
                                                  std::max<int64_t>(size, 1));
  if (elements > kMaxElements)
    return emitError(owner->getLoc())
           << "expected at most 2^56 elements, but found " << type;
  return success();
}

LogicalResult softmax::checkTensorLimits(Operation *root) {
  WalkResult walked = root->walk<WalkOrder::PreOrder>([](Operation *op) {
    SmallVector<Type> types(op->getResultTypes());
    for (Region &region : op->getRegions())
      llvm::append_range(types, region.getArgumentTypes());
    for (Type type : types)
      if (failed(checkTensor(type, op)))
        return WalkResult::interrupt();
    return WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}
