#include "Fields.h"

#include "Reader.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::softmax;

/// No list of dimensions is longer, and a constant's value may be.
constexpr int64_t kMaxNumbers = 256;

void Fields::read(StringRef text) {
  StringRef name;
  while (!(text = text.ltrim()).empty()) {
    size_t length = text.find_if_not(
        [](char c) { return llvm::isAlnum(c) || c == '_'; }, text[0] == '-');
    StringRef token = text.take_front(std::max<size_t>(length, 1));
    text = text.drop_front(token.size());
    int64_t number = 0;
    if (token == "=" && !tokens.empty())
      name = tokens.back();
    else if (!token.getAsInteger(10, number))
      numbers[name].push_back(number);
    tokens.push_back(token);
  }
}

void Fields::read(StringRef name, Attribute value) {
  if (auto number = dyn_cast<IntegerAttr>(value)) {
    numbers[name].push_back(number.getValue().sextOrTrunc(64).getSExtValue());
  } else if (auto array = dyn_cast<DenseI64ArrayAttr>(value)) {
    llvm::append_range(numbers[name], array.asArrayRef());
  } else if (auto flags = dyn_cast<DenseBoolArrayAttr>(value)) {
    llvm::append_range(numbers[name], flags.asArrayRef());
  } else if (auto table = dyn_cast<DenseIntElementsAttr>(value);
             table && table.size() <= kMaxNumbers) {
    for (const APInt &each : table)
      numbers[name].push_back(each.sextOrTrunc(64).getSExtValue());
  } else if (auto list = dyn_cast<ArrayAttr>(value)) {
    for (Attribute each : list)
      read(name, each);
  } else if (auto opaque = dyn_cast<OpaqueAttr>(value)) {
    read(opaque.getAttrData());
  }
}

Fields::Fields(Operation *op) {
  SmallVector<NamedAttribute> attributes(op->getAttrs());
  if (auto own =
          dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute()))
    llvm::append_range(attributes, own);
  for (NamedAttribute attribute : attributes) {
    if (!attribute.getName().strref().contains('.'))
      read(attribute.getName(), attribute.getValue());
    else if (auto pieces = dyn_cast<ArrayAttr>(attribute.getValue());
             pieces && attribute.getName() == kSpelling)
      for (Attribute piece : pieces)
        if (auto text = dyn_cast<StringAttr>(piece))
          read(text.getValue());
  }
}

Ints Fields::get(std::initializer_list<StringRef> names) const {
  Ints all;
  for (StringRef name : names)
    all.append(get(name));
  return all;
}

Ints Fields::get(std::initializer_list<StringRef> names, size_t count,
                 int64_t otherwise) const {
  Ints all = get(names);
  return all.empty() ? Ints(count, otherwise) : all;
}

bool softmax::areDims(ArrayRef<int64_t> dims, int64_t rank) {
  return std::ssize(dims) + std::ssize(listOthers(rank, dims)) == rank;
}

Ints softmax::listOthers(int64_t rank, ArrayRef<int64_t> dims) {
  return llvm::filter_to_vector(llvm::seq(rank), [&](int64_t dim) {
    return !llvm::is_contained(dims, dim);
  });
}
