#include "softmax/Data/Tensor.h"

#include "softmax/Support/Input.h"
#include "llvm/ADT/StringExtras.h"

#include <bit>
#include <unistd.h>

using namespace mlir;
using namespace mlir::softmax;

bool Tensor::fitsInMemory(int64_t elementBytes, ArrayRef<int64_t> shape) {
  int64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  // The other sizes of an empty tensor must not overflow either.
  int64_t limit = llvm::is_contained(shape, 0) ? INT64_MAX : memory;
  int64_t bytes = elementBytes;
  for (int64_t size : shape)
    if (llvm::MulOverflow(bytes, std::max<int64_t>(size, 1), bytes) ||
        bytes > limit)
      return false;
  return true;
}

Error Tensor::checkFits(Type element, ArrayRef<int64_t> shape) {
  if (shape.size() > kMaxRank)
    return makeError("expected a rank of at most {0}, but found {1}", kMaxRank,
                     shape.size());
  if (!fitsInMemory(getStorageBytes(element), shape))
    return makeError("a tensor of shape {0} and type {1} does not fit in this "
                     "machine's memory",
                     formatShape(shape), formatType(element));
  return Error::success();
}

Expected<Tensor> Tensor::create(Type element, ArrayRef<int64_t> shape) {
  if (Error error = checkFits(element, shape))
    return error;
  Tensor tensor;
  tensor.element = element;
  tensor.shape.assign(shape);
  tensor.elementBytes = getStorageBytes(element);
  tensor.bytes.resize(tensor.elementBytes * llvm::product_of(shape));
  return tensor;
}

template <typename T>
static T read(ArrayRef<char> bytes, int64_t index) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
static void write(MutableArrayRef<char> bytes, int64_t index, T value) {
  std::memcpy(bytes.data() + index * sizeof(T), &value, sizeof(T));
}

double Tensor::getFloat(int64_t index) const {
  if (elementBytes == 8)
    return read<double>(bytes, index);
  if (elementBytes == 4)
    return read<float>(bytes, index);
  uint32_t bits = read<uint16_t>(bytes, index);
  if (element.isBF16())
    return std::bit_cast<float>(bits << 16);
  return APFloat(APFloat::IEEEhalf(), APInt(16, bits)).convertToDouble();
}

void Tensor::setFloat(int64_t index, double value) {
  if (elementBytes == 8)
    return write(bytes, index, value);
  if (elementBytes == 4)
    return write(bytes, index, static_cast<float>(value));
  APFloat rounded(value);
  bool inexact = false;
  rounded.convert(cast<FloatType>(element).getFloatSemantics(),
                  APFloat::rmNearestTiesToEven, &inexact);
  write<uint16_t>(bytes, index, rounded.bitcastToAPInt().getZExtValue());
}

int64_t Tensor::getInteger(int64_t index) const {
  switch (elementBytes) {
  case 1:
    return element.isInteger(1) ? bytes[index] != 0
                                : int64_t{read<int8_t>(bytes, index)};
  case 2:
    return read<int16_t>(bytes, index);
  case 4:
    return read<int32_t>(bytes, index);
  default:
    return read<int64_t>(bytes, index);
  }
}

void Tensor::setInteger(int64_t index, int64_t value) {
  static_assert(std::endian::native == std::endian::little);
  if (element.isInteger(1))
    value &= 1;
  std::memcpy(bytes.data() + index * elementBytes, &value, elementBytes);
}

SmallVector<int64_t> softmax::getDenseStrides(ArrayRef<int64_t> shape) {
  SmallVector<int64_t> strides(shape.size(), 1);
  if (!llvm::is_contained(shape, 0))
    for (size_t dim = shape.size(); dim > 1; --dim)
      strides[dim - 2] = strides[dim - 1] * shape[dim - 1];
  return strides;
}

void softmax::forEachOffset(ArrayRef<int64_t> shape, ArrayRef<int64_t> strides,
                            function_ref<void(int64_t, int64_t)> visit) {
  if (llvm::is_contained(shape, 0))
    return;
  SmallVector<int64_t> position(shape.size());
  for (int64_t index = 0, offset = 0;; ++index) {
    visit(index, offset);
    size_t dim = shape.size();
    for (; dim > 0 && ++position[dim - 1] == shape[dim - 1]; --dim) {
      offset -= (shape[dim - 1] - 1) * strides[dim - 1];
      position[dim - 1] = 0;
    }
    if (dim == 0)
      return;
    offset += strides[dim - 1];
  }
}

std::string softmax::formatShape(ArrayRef<int64_t> shape) {
  auto format = [](int64_t size) {
    return ShapedType::isDynamic(size) ? "?" : std::to_string(size);
  };
  return shape.empty() ? "()" : llvm::join(llvm::map_range(shape, format), "x");
}

std::string softmax::formatPosition(ArrayRef<int64_t> shape, int64_t index) {
  SmallVector<std::string> coordinates;
  for (auto [size, stride] : llvm::zip(shape, getDenseStrides(shape)))
    coordinates.push_back(std::to_string(index / stride % size));
  return "[" + llvm::join(coordinates, ", ") + "]";
}

std::string softmax::formatType(Type type) {
  std::string text;
  llvm::raw_string_ostream(text) << type;
  return text;
}
