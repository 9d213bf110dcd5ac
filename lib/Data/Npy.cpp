// NumPy's .npy format: a magic string, a version, a Python dictionary, the
// data.

#include "softmax/Data/Tensor.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;
using namespace mlir::softmax;

constexpr StringLiteral kMagic("\x93NUMPY");

namespace {

struct Header {
  StringRef descr;
  bool fortranOrder = false;
  SmallVector<int64_t> shape;
};

/// Reads the little of Python that a header is written in. Each method returns
/// whether it found what it looked for.
class HeaderParser {
public:
  explicit HeaderParser(StringRef text) : rest(text) {}

  bool parse(Header &header) {
    bool hasDescr = false, hasOrder = false, hasShape = false;
    auto parseEntry = [&] {
      StringRef key;
      if (!parseString(key) || !consume(":"))
        return false;
      if (key == "descr")
        return hasDescr = parseString(header.descr);
      if (key == "fortran_order") {
        header.fortranOrder = consume("True");
        return hasOrder = header.fortranOrder || consume("False");
      }
      return hasShape = key == "shape" && !hasShape && parseShape(header.shape);
    };
    return consume("{") && parseList("}", parseEntry) && rest.trim().empty() &&
           hasDescr && hasOrder && hasShape;
  }

private:
  bool consume(StringRef token) {
    rest = rest.ltrim();
    return rest.consume_front(token);
  }

  bool parseList(StringRef close, function_ref<bool()> parseItem) {
    for (bool more = true; !consume(close); more = consume(","))
      if (!more || !parseItem())
        return false;
    return true;
  }

  bool parseString(StringRef &value) {
    for (StringRef quote : {"'", "\""}) {
      if (!consume(quote))
        continue;
      value = rest.substr(0, rest.find(quote));
      rest = rest.drop_front(value.size());
      return consume(quote);
    }
    return false;
  }

  bool parseShape(SmallVectorImpl<int64_t> &shape) {
    return consume("(") && parseList(")", [&] {
             rest = rest.ltrim();
             bool found = !rest.consumeInteger(10, shape.emplace_back());
             consume("L"); // As Python 2 wrote a long.
             return found && shape.back() >= 0;
           });
  }

  StringRef rest;
};

} // namespace

/// The type code without its byte order. NumPy has no bf16, and writes the one
/// of ml_dtypes as two opaque bytes.
static std::string getCode(Type element) {
  if (element.isInteger(1))
    return "b1";
  const char *kind = element.isBF16()              ? "V"
                     : element.isUnsignedInteger() ? "u"
                     : element.isInteger()         ? "i"
                                                   : "f";
  return kind + std::to_string(element.getIntOrFloatBitWidth() / 8);
}

/// The start of text from a file, in a form that is safe to print.
static std::string show(StringRef text) {
  std::string shown;
  llvm::raw_string_ostream os(shown);
  llvm::printEscapedString(text.take_front(120), os);
  return shown;
}

static std::string describe(StringRef descr) {
  StringRef code = descr.ltrim("<>|=");
  unsigned bytes = 0;
  std::string quoted = "'" + show(descr) + "'";
  if (code == "V2" || code == "b1")
    return (code == "V2" ? "bf16 (" : "i1 (") + quoted + ")";
  if (code.empty() || !StringRef("fiu").contains(code.front()) ||
      code.drop_front().getAsInteger(10, bytes))
    return quoted;
  return llvm::formatv("{0}{1} ({2})", code.front(), 8 * bytes, quoted);
}

/// Takes the header off the front of `file`.
static Expected<Header> readHeader(StringRef &file) {
  size_t size = file.size();
  auto cutOff = [&](size_t needed) {
    return makeError("the file is cut off: expected a header of at least {0} "
                     "bytes, but found {1}",
                     needed, size);
  };
  if (!kMagic.starts_with(file.take_front(kMagic.size())))
    return makeError("expected a .npy file, but found {0}",
                     file.starts_with("PK") ? "a .npz archive"
                                            : "no NumPy magic string");
  if (size < 10)
    return cutOff(10);
  unsigned major = file.bytes_begin()[6], minor = file.bytes_begin()[7];
  if (major < 1 || major > 3 || minor != 0)
    return makeError("expected .npy version 1.0, 2.0 or 3.0, but found {0}.{1}",
                     major, minor);
  size_t start = major == 1 ? 10 : 12;
  if (size < start)
    return cutOff(start);
  size_t length = major == 1 ? llvm::support::endian::read16le(file.data() + 8)
                             : llvm::support::endian::read32le(file.data() + 8);
  if (size < start + length)
    return cutOff(start + length);

  Header header;
  StringRef text = file.substr(start, length);
  if (!HeaderParser(text).parse(header)) {
    return makeError("expected a header with a plain descr, fortran_order and "
                     "shape, but found {0}",
                     show(text.trim()));
  }
  file = file.drop_front(start + length);
  return header;
}

Expected<Tensor> softmax::readNpy(StringRef path, Type element) {
  auto buffer = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                            /*RequiresNullTerminator=*/false);
  if (!buffer)
    return makeError("cannot read the file: {0}", buffer.getError().message());
  return parseNpy((*buffer)->getBuffer(), element);
}

Expected<Tensor> softmax::parseNpy(StringRef data, Type element) {
  Expected<Header> header = readHeader(data);
  if (!header)
    return header.takeError();
  StringRef code = header->descr.ltrim("<>|=");
  if (code == "f8" && isa<FloatType>(element))
    element = Float64Type::get(element.getContext());
  if (code != getCode(element))
    return makeError("expected elements of type {0}, but found {1}",
                     formatType(element), describe(header->descr));

  // The header's claim is held against the file before anything is allocated.
  uint64_t width = getStorageBytes(element), bytes = width;
  for (int64_t size : header->shape)
    bytes = llvm::SaturatingMultiply<uint64_t>(bytes, size);
  if (bytes != data.size())
    return makeError(
        "the file {0}: expected {1} bytes of data for shape {2}, but "
        "found {3}",
        bytes > data.size() ? "is cut off" : "is too long", bytes,
        formatShape(header->shape), data.size());
  Expected<Tensor> tensor = Tensor::create(element, header->shape);
  if (!tensor)
    return tensor;

  SmallVector<int64_t> strides = getDenseStrides(header->shape);
  if (header->fortranOrder) {
    strides = getDenseStrides(llvm::to_vector(llvm::reverse(header->shape)));
    std::reverse(strides.begin(), strides.end());
  }
  bool bigEndian = header->descr.starts_with(">");
  bool isBool = element.isInteger(1);
  char *to = tensor->getBytes().data();
  if (!header->fortranOrder && !bigEndian && !isBool) {
    llvm::copy(data, to);
    return tensor;
  }
  forEachOffset(header->shape, strides, [&](int64_t index, int64_t offset) {
    const char *from = data.data() + offset * width;
    if (isBool)
      to[index] = static_cast<char>(*from != 0);
    else if (bigEndian)
      std::reverse_copy(from, from + width, to + index * width);
    else
      std::copy_n(from, width, to + index * width);
  });
  return tensor;
}

void softmax::writeNpy(const Tensor &tensor, raw_ostream &os) {
  std::string sizes;
  for (int64_t size : tensor.getShape())
    sizes += (sizes.empty() ? "" : ", ") + std::to_string(size);
  std::string header = std::string("{'descr': '") +
                       (tensor.getElementBytes() == 1 ? "|" : "<") +
                       getCode(tensor.getElementType()) +
                       "', 'fortran_order': False, 'shape': (" + sizes +
                       (tensor.getShape().size() == 1 ? "," : "") + "), }";
  // The data starts on a multiple of 64 bytes. Version 2 has a longer length.
  bool isLong = header.size() + 64 > UINT16_MAX;
  size_t start = isLong ? 12 : 10;
  header.resize(llvm::alignTo(start + header.size() + 1, 64) - start - 1, ' ');
  header += '\n';
  os << kMagic << (isLong ? '\2' : '\1') << '\0';
  llvm::support::endian::Writer writer(os, llvm::endianness::little);
  if (isLong)
    writer.write<uint32_t>(header.size());
  else
    writer.write<uint16_t>(header.size());
  os << header << StringRef(tensor.getBytes().data(), tensor.getBytes().size());
}
