// Tensors as text: literals and random specifications in, nested lists out.

#include "softmax/Data/Tensor.h"
#include "softmax/Support/Input.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

#include <charconv>
#include <random>

using namespace mlir;
using namespace mlir::softmax;

/// A tensor of more entries than this is not printed in full.
constexpr int64_t kMaxWhole = 256;

namespace {

/// Splits a literal into its shape and its numbers.
class LiteralParser {
public:
  explicit LiteralParser(StringRef text) : whole(text), rest(text) {}

  Error parse() {
    if (Error error = parseValue(0))
      return error;
    return rest.ltrim().empty() ? Error::success() : expected("the end");
  }

  SmallVector<int64_t> shape;
  SmallVector<StringRef> numbers;

private:
  bool consume(StringRef token) {
    rest = rest.ltrim();
    return rest.consume_front(token);
  }
  Error expected(StringRef what) {
    rest = rest.ltrim();
    return makeError("expected {0} at character {1}, but found {2}", what,
                     whole.size() - rest.size() + 1,
                     rest.empty() ? "the end"
                                  : "'" + rest.take_front(12).str() + "'");
  }
  Error parseValue(size_t depth);

  StringRef whole, rest;
  /// Whether the first number or empty list has fixed the rank.
  bool hasRank = false;
};

} // namespace

Error LiteralParser::parseValue(size_t depth) {
  bool isList = rest.ltrim().starts_with("[");
  if (hasRank && isList != (depth < shape.size()))
    return expected(isList ? "a number" : "'['");
  if (!isList) {
    rest = rest.ltrim();
    StringRef number = rest.take_until([](char c) {
      return llvm::isSpace(c) || StringRef("[],").contains(c);
    });
    if (number.empty())
      return expected("a number");
    rest = rest.drop_front(number.size());
    numbers.push_back(number);
    hasRank = true;
    return Error::success();
  }
  if (depth == kMaxRank)
    return makeError("lists are nested more than {0} deep", kMaxRank);
  consume("[");
  bool isFirst = !hasRank;
  if (isFirst)
    shape.push_back(0);
  int64_t count = 0;
  for (bool more = true; !consume("]"); more = consume(","), ++count) {
    if (!more)
      return expected("',' or ']'");
    if (Error error = parseValue(depth + 1))
      return error;
  }
  hasRank = true;
  if (isFirst)
    shape[depth] = count;
  if (shape[depth] != count)
    return makeError("expected {0} entries in the list that ends at character "
                     "{1}, but found {2}",
                     shape[depth], whole.size() - rest.size(), count);
  return Error::success();
}

static bool parseFloat(StringRef text, double &value) {
  if (!text.starts_with("+-"))
    text.consume_front("+");
  auto [end, code] = std::from_chars(text.begin(), text.end(), value);
  if (end != text.end())
    return false;
  // What is too small for a double rounds to zero, as it does for a float.
  return code == std::errc() ||
         (!text.getAsDouble(value) && std::isfinite(value));
}

static Error setNumber(Tensor &tensor, int64_t index, StringRef text) {
  Type element = tensor.getElementType();
  double real = 0;
  int64_t integer = text.equals_insensitive("true");
  bool fits = false;
  if (isa<FloatType>(element) && parseFloat(text, real)) {
    tensor.setFloat(index, real);
    fits = std::isinf(tensor.getFloat(index)) == std::isinf(real);
  } else if (uint64_t size = 0; element.isUnsignedInteger()) {
    fits = !text.getAsInteger(10, size) &&
           llvm::isUIntN(element.getIntOrFloatBitWidth(), size);
    tensor.setInteger(index, static_cast<int64_t>(size));
  } else if (element.isInteger() &&
             (integer || text.equals_insensitive("false") ||
              !text.getAsInteger(10, integer))) {
    tensor.setInteger(index, integer);
    fits = tensor.getInteger(index) == integer;
  }
  return fits
             ? Error::success()
             : makeError("expected a number that {0} can hold, but found '{1}'",
                         formatType(element), text);
}

Expected<Tensor> softmax::parseLiteral(StringRef text, Type element) {
  LiteralParser parser(text);
  if (Error error = parser.parse())
    return error;
  Expected<Tensor> tensor = Tensor::create(element, parser.shape);
  for (int64_t index = 0; tensor && index < tensor->size(); ++index)
    if (Error error = setNumber(*tensor, index, parser.numbers[index]))
      return error;
  return tensor;
}

Expected<Tensor> softmax::generateRandom(StringRef text, Type element,
                                         uint64_t seed) {
  SmallVector<StringRef> parts;
  if (!text.empty() && text != "()")
    text.split(parts, 'x');
  SmallVector<int64_t> shape(parts.size());
  for (auto [part, size] : llvm::zip(parts, shape))
    if (part.getAsInteger(10, size) || size < 0)
      return makeError("expected a shape such as 4x1024, but found '{0}'",
                       text);
  Expected<Tensor> tensor = Tensor::create(element, shape);
  std::mt19937_64 engine(seed);
  std::normal_distribution<double> normal(0, 4);
  for (int64_t index = 0; tensor && index < tensor->size(); ++index) {
    if (element.isInteger())
      tensor->setInteger(index, static_cast<int64_t>(engine() % 8));
    else
      tensor->setFloat(index, normal(engine));
  }
  return tensor;
}

static void printFrom(const Tensor &tensor, size_t depth, int64_t index,
                      raw_ostream &os) {
  constexpr int64_t kCorner = 3;
  ArrayRef<int64_t> shape = tensor.getShape();
  if (depth == shape.size()) {
    int digits = tensor.getElementBytes() == 8   ? 16
                 : tensor.getElementBytes() == 4 ? 7
                                                 : 4;
    if (tensor.getElementType().isUnsignedInteger())
      os << (static_cast<uint64_t>(tensor.getInteger(index)) &
             llvm::maxUIntN(8 * tensor.getElementBytes()));
    else if (tensor.getElementType().isInteger())
      os << tensor.getInteger(index);
    else if (std::isnan(tensor.getFloat(index)))
      os << "nan";
    else
      os << llvm::format("%.*g", digits, tensor.getFloat(index));
    return;
  }
  std::string separator =
      depth + 1 == shape.size() ? ", " : ",\n" + std::string(depth + 1, ' ');
  int64_t size = shape[depth];
  bool elides = size > 2 * kCorner && tensor.size() > kMaxWhole;
  os << "[";
  for (int64_t entry = 0; entry < size; ++entry) {
    os << (entry ? separator : "");
    if (elides && entry == kCorner) {
      os << "..." << separator;
      entry = size - kCorner;
    }
    printFrom(tensor, depth + 1, index * size + entry, os);
  }
  os << "]";
}

void softmax::print(const Tensor &tensor, raw_ostream &os) {
  ArrayRef<int64_t> outer =
      tensor.getShape().take_until([](int64_t size) { return size == 0; });
  if (tensor.size() == 0 && llvm::product_of(outer) > kMaxWhole)
    os << "[] of shape " << formatShape(tensor.getShape());
  else
    printFrom(tensor, 0, 0, os);
}
