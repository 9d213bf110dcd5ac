#include "softmax/Support/Input.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/BuiltinTypes.h"
#include "llvm/Support/ConvertUTF.h"

using namespace mlir;
using namespace mlir::softmax;

constexpr int64_t kMaxBrackets = 512;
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

static Error checkNesting(StringRef text) {
  int64_t depth = 0;
  for (size_t at = 0; at < text.size(); at = skipText(text, at) + 1) {
    StringRef rest = text.substr(at);
    if (rest.starts_with("->") || rest.starts_with("<=") ||
        rest.starts_with(">="))
      ++at;
    else if (StringRef(")]}>").contains(text[at]))
      depth = std::max<int64_t>(depth - 1, 0);
    else if (StringRef("([{<").contains(text[at]) && ++depth > kMaxBrackets)
      return makeError("brackets are nested more than {0} deep in line {1}",
                       kMaxBrackets, text.take_front(at).count('\n') + 1);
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
