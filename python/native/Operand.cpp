#include "Operand.h"

#include <algorithm>
#include <unordered_map>

using namespace softmaxpy;

static const dlpack::Exchange *findExchange(PyObject *type) {
  Object capsule(PyObject_GetAttrString(type, "__dlpack_c_exchange_api__"));
  const auto *exchange = static_cast<const dlpack::Exchange *>(
      capsule ? PyCapsule_GetPointer(capsule.get(), "dlpack_exchange_api")
              : nullptr);
  PyErr_Clear();
  while (exchange && exchange->major != dlpack::kMajorVersion)
    exchange = exchange->older;
  return exchange && exchange->describe ? exchange : nullptr;
}

const Library *Library::find(PyObject *tensor) {
  // Neither this nor what it refers to is freed: threads may outlive `main`.
  static auto &known = *new std::unordered_map<PyObject *, Library>;
  auto *type = reinterpret_cast<PyObject *>(Py_TYPE(tensor));
  if (auto entry = known.find(type); entry != known.end())
    return &entry->second;
  Object module(PyImport_ImportModule("softmax_mlir._libraries"));
  Object finder(module ? PyObject_GetAttrString(module.get(), "find")
                       : nullptr);
  PyObject *hooks = finder ? call(finder.get(), tensor).release() : nullptr;
  Library library{};
  int direct = 0;
  if (!hooks || !PyArg_ParseTuple(hooks, "UOOOOp", &library.name, &library.lend,
                                  &library.empty, &library.stream,
                                  &library.finish, &direct))
    return nullptr;
  library.exchange = direct ? findExchange(type) : nullptr;
  return &known.emplace(Py_NewRef(type), library).first->second;
}

std::string softmaxpy::nameElement(int32_t kind, int32_t bits) {
  constexpr int32_t kComplex = 5;
  switch (kind) {
  case SOFTMAX_ELEMENT_INT:
    return "int" + std::to_string(bits);
  case SOFTMAX_ELEMENT_UINT:
    return "uint" + std::to_string(bits);
  case SOFTMAX_ELEMENT_FLOAT:
    return "float" + std::to_string(bits);
  case SOFTMAX_ELEMENT_BFLOAT:
    return "bfloat" + std::to_string(bits);
  case kComplex:
    return "complex" + std::to_string(bits);
  case SOFTMAX_ELEMENT_BOOL:
    return "bool";
  default:
    return "DLPack's type " + std::to_string(kind);
  }
}

template <typename... Arguments>
static bool reject(PyObject *type, const char *format, Arguments... arguments) {
  PyErr_Format(type, format, arguments...);
  return false;
}

static bool describe(const dlpack::Tensor &tensor, Operand &operand) {
  int32_t where = tensor.device.kind;
  if (where == dlpack::kCuda || where == dlpack::kCudaManaged)
    operand.device = tensor.device.number;
  else if (where != dlpack::kCpu && where != dlpack::kCudaHost)
    return reject(PyExc_ValueError,
                  "expected a tensor on the CPU or on a CUDA GPU, but found "
                  "DLPack's device type %d",
                  where);
  if (tensor.element.lanes != 1)
    return reject(PyExc_TypeError, "its elements are vectors");
  operand.data = static_cast<char *>(tensor.data) + tensor.byteOffset;
  operand.kind = tensor.element.kind;
  operand.bits = tensor.element.bits;
  operand.shape.resize(2 * tensor.rank);
  int64_t dense = 1;
  for (int32_t dim = tensor.rank - 1; dim >= 0; --dim) {
    operand.shape[dim] = tensor.sizes[dim];
    operand.shape[tensor.rank + dim] =
        tensor.strides ? tensor.strides[dim] : dense;
    dense *= tensor.sizes[dim];
  }
  return true;
}

/// The library's hook has let only real numbers, bools and bfloat16 through.
static bool describe(const numpy::Array &array, Operand &operand) {
  operand.data = static_cast<char *>(array.data);
  operand.kind = array.kind == 'i'   ? SOFTMAX_ELEMENT_INT
                 : array.kind == 'u' ? SOFTMAX_ELEMENT_UINT
                 : array.kind == 'f' ? SOFTMAX_ELEMENT_FLOAT
                 : array.kind == 'b' ? SOFTMAX_ELEMENT_BOOL
                                     : SOFTMAX_ELEMENT_BFLOAT;
  operand.bits = 8 * array.elementBytes;
  operand.shape.resize(2 * array.rank);
  for (int dim = 0; dim < array.rank; ++dim) {
    if (array.sizes[dim] > 1 && array.strides[dim] % array.elementBytes != 0)
      return reject(PyExc_ValueError,
                    "its strides are not whole elements; pass a copy");
    operand.shape[dim] = array.sizes[dim];
    operand.shape[array.rank + dim] = array.strides[dim] / array.elementBytes;
  }
  return true;
}

bool Operand::read(PyObject *tensor, const Library &library, bool isOutput,
                   bool trusted) {
  loan = trusted && library.exchange
             ? share(tensor)
             : call(library.lend, tensor, isOutput ? Py_True : Py_False);
  if (!loan)
    return false;
  if (library.exchange && !PyCapsule_CheckExact(loan.get())) {
    dlpack::Tensor described{};
    return library.exchange->describe(loan.get(), &described) == 0 &&
           describe(described, *this);
  }

  // A capsule that is not renamed stays the owner, and releases the tensor.
  auto open = [&](const char *name) {
    return PyCapsule_IsValid(loan.get(), name)
               ? PyCapsule_GetPointer(loan.get(), name)
               : nullptr;
  };
  auto allows = [&](bool isWritable) {
    return isWritable || !isOutput ||
           reject(PyExc_ValueError, "it is read-only");
  };
  if (auto *array = static_cast<numpy::Array *>(open(nullptr)))
    return allows(array->flags & numpy::kWritable) && describe(*array, *this);
  if (auto *plain = static_cast<dlpack::Tensor *>(open("dltensor")))
    return describe(*plain, *this);
  auto *versioned =
      static_cast<dlpack::VersionedTensor *>(open("dltensor_versioned"));
  if (!versioned || versioned->major != dlpack::kMajorVersion)
    return reject(PyExc_TypeError, "__dlpack__ gave no capsule of DLPack 1");
  return allows(!(versioned->flags & dlpack::kReadOnly)) &&
         describe(versioned->tensor, *this);
}

bool Operand::check(const SoftmaxTensorType &type) const {
  if (kind != type.elementKind || bits != type.elementBits)
    return reject(PyExc_TypeError, "expected %s, but found %s",
                  nameElement(type.elementKind, type.elementBits).c_str(),
                  nameElement(kind, bits).c_str());
  if (getRank() != type.rank)
    return reject(PyExc_ValueError, "expected rank %d, but found %d",
                  static_cast<int>(type.rank), static_cast<int>(getRank()));
  return true;
}

/// The bytes of an operand whose elements leave no gaps; else an empty range.
static std::pair<char *, char *> findSolidRange(const Operand &operand) {
  int64_t elements = 1, low = 0, high = 1;
  for (int64_t dim = 0, rank = operand.getRank(); dim < rank; ++dim) {
    int64_t size = operand.shape[dim], stride = operand.shape[rank + dim];
    if (size == 0)
      return {};
    elements *= stride ? size : 1;
    (stride < 0 ? low : high) += (size - 1) * stride;
  }
  if (high - low > elements)
    return {};
  int64_t bytes = operand.bits / 8;
  return {operand.data + low * bytes, operand.data + high * bytes};
}

bool Operand::overlapsInPart(const Operand &other) const {
  auto [begin, end] = findSolidRange(*this);
  auto [otherBegin, otherEnd] = findSolidRange(other);
  return data != other.data &&
         std::max(begin, otherBegin) < std::min(end, otherEnd);
}
