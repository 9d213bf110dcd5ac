#include "Operand.h"

#include <unordered_map>

using namespace softmaxpy;

namespace {

/// What the capsule `__array_struct__` holds, by NumPy's array interface.
struct NumpyArray {
  static constexpr int kWritable = 0x400;

  int two, rank;
  char kind;
  int elementBytes, flags;
  /// Strides are in bytes.
  intptr_t *sizes, *strides;
  void *data;
};

} // namespace

static const DLPackExchangeAPI *findExchange(PyObject *type) {
  Object capsule(PyObject_GetAttrString(type, "__dlpack_c_exchange_api__"));
  const auto *header = static_cast<const DLPackExchangeAPIHeader *>(
      capsule ? PyCapsule_GetPointer(capsule.get(), "dlpack_exchange_api")
              : nullptr);
  PyErr_Clear();
  while (header && header->version.major != DLPACK_MAJOR_VERSION)
    header = header->prev_api;
  const auto *exchange = reinterpret_cast<const DLPackExchangeAPI *>(header);
  return exchange && exchange->dltensor_from_py_object_no_sync ? exchange
                                                               : nullptr;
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
  int direct = 0, resizable = 0;
  if (!hooks ||
      !PyArg_ParseTuple(hooks, "UOOOOpp", &library.name, &library.lend,
                        &library.empty, &library.stream, &library.finish,
                        &direct, &resizable))
    return nullptr;
  library.exchange = direct ? findExchange(type) : nullptr;
  library.isResizable = resizable;
  library.isNumber =
      PyNumber_Check(tensor) && !PyObject_HasAttrString(type, "__len__");
  return &known.emplace(Py_NewRef(type), library).first->second;
}

std::string softmaxpy::nameElement(int32_t kind, int32_t bits) {
  switch (kind) {
  case SOFTMAX_ELEMENT_INT:
    return "int" + std::to_string(bits);
  case SOFTMAX_ELEMENT_UINT:
    return "uint" + std::to_string(bits);
  case SOFTMAX_ELEMENT_FLOAT:
    return "float" + std::to_string(bits);
  case SOFTMAX_ELEMENT_BFLOAT:
    return "bfloat" + std::to_string(bits);
  case kDLComplex:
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

static bool describe(const DLTensor &tensor, Operand &operand) {
  DLDeviceType where = tensor.device.device_type;
  if (where == kDLCUDA || where == kDLCUDAManaged)
    operand.device = tensor.device.device_id;
  else if (where != kDLCPU && where != kDLCUDAHost)
    return reject(PyExc_ValueError,
                  "expected a tensor on the CPU or on a CUDA GPU, but found "
                  "DLPack's device type %d",
                  static_cast<int>(where));
  if (tensor.dtype.lanes != 1)
    return reject(PyExc_TypeError, "its elements are vectors");
  operand.data = static_cast<char *>(tensor.data) + tensor.byte_offset;
  operand.kind = tensor.dtype.code;
  operand.bits = tensor.dtype.bits;
  operand.shape.resize(2 * tensor.ndim);
  int64_t dense = 1;
  for (int32_t dim = tensor.ndim - 1; dim >= 0; --dim) {
    operand.shape[dim] = tensor.shape[dim];
    operand.shape[tensor.ndim + dim] =
        tensor.strides ? tensor.strides[dim] : dense;
    dense *= tensor.shape[dim];
  }
  return true;
}

/// The library's hook has let only real numbers, bools and bfloat16 through.
static bool describe(const NumpyArray &array, Operand &operand) {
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

bool Operand::read(PyObject *tensor, const Library &library, Access access,
                   bool trusted) {
  PyObject *isOutput = access == Access::Write ? Py_True : Py_False;
  loan = trusted && library.exchange ? share(tensor)
                                     : call(library.lend, tensor, isOutput);
  if (!loan)
    return false;
  if (library.exchange && !PyCapsule_CheckExact(loan.get())) {
    DLTensor described{.device = {kDLCPU, 0}};
    return library.exchange->dltensor_from_py_object_no_sync(loan.get(),
                                                             &described) == 0 &&
           describe(described, *this);
  }

  // A capsule that is not renamed stays the owner, and releases the tensor.
  auto open = [&](const char *name) {
    return PyCapsule_IsValid(loan.get(), name)
               ? PyCapsule_GetPointer(loan.get(), name)
               : nullptr;
  };
  auto allows = [&](bool isWritable) {
    return isWritable || access != Access::Write ||
           reject(PyExc_ValueError, "it is read-only");
  };
  if (auto *array = static_cast<NumpyArray *>(open(nullptr)))
    return allows(array->flags & NumpyArray::kWritable) &&
           describe(*array, *this);
  if (auto *plain = static_cast<DLManagedTensor *>(open("dltensor")))
    return describe(plain->dl_tensor, *this);
  auto *versioned =
      static_cast<DLManagedTensorVersioned *>(open("dltensor_versioned"));
  if (!versioned || versioned->version.major != DLPACK_MAJOR_VERSION)
    return reject(PyExc_TypeError, "__dlpack__ gave no capsule of DLPack 1");
  if (access != Access::Read &&
      (versioned->flags & DLPACK_FLAG_BITMASK_IS_COPIED))
    return reject(PyExc_BufferError,
                  "__dlpack__ gave a copy, so the result would be lost");
  // The flag for padding is about types of under 8 bits, which `check` refuses.
  return allows(!(versioned->flags & DLPACK_FLAG_BITMASK_READ_ONLY)) &&
         describe(versioned->dl_tensor, *this);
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

static Object callMethod(PyObject *object, PyObject *name) {
  return Object(PyObject_CallMethodObjArgs(object, name, nullptr));
}

bool Operand::checkStorage(PyObject *tensor) const {
  static PyObject *getStorage = PyUnicode_InternFromString("untyped_storage");
  static PyObject *getBytes = PyUnicode_InternFromString("nbytes");
  static PyObject *getOffset = PyUnicode_InternFromString("storage_offset");
  int64_t elements = 1;
  for (int64_t dim = 0; dim < getRank(); ++dim) {
    if (shape[dim] == 0)
      return true;
    elements += (shape[dim] - 1) * shape[getRank() + dim];
  }
  Object storage = callMethod(tensor, getStorage);
  Object size = storage ? callMethod(storage.get(), getBytes) : nullptr;
  Object offset = size ? callMethod(tensor, getOffset) : nullptr;
  if (!offset)
    return false;
  long long before = PyLong_AsLongLong(offset.get()) * (bits / 8);
  long long needed = before + elements * (bits / 8);
  long long found = PyLong_AsLongLong(size.get());
  if (PyErr_Occurred())
    return false;
  // A subclass that wraps other tensors has a size, but starts at null.
  if (reinterpret_cast<intptr_t>(data) == before)
    return reject(PyExc_ValueError, "its storage is freed, or holds no data");
  return needed <= found ||
         reject(PyExc_ValueError,
                "it needs %lld bytes of storage, but that has shrunk to %lld",
                needed, found);
}
