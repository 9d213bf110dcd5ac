#include "Call.h"

#include "OnDevice.h"

#include <algorithm>

using namespace softmaxpy;

Kernel::Kernel(SoftmaxFunction *function) : function(function) {
  for (int64_t i = 0; i < softmaxGetOutputCount(function); ++i) {
    const SoftmaxTensorType *type = softmaxGetOutputType(function, i);
    outputElements.push_back(PyUnicode_InternFromString(
        nameElement(type->elementKind, type->elementBits).c_str()));
  }
}

static std::string nameDevice(int32_t device) {
  return device == kHost ? "cpu" : "cuda:" + std::to_string(device);
}

static Object makeShape(const int64_t *sizes, int64_t rank) {
  Object shape(PyTuple_New(rank));
  for (int64_t dim = 0; shape && dim < rank; ++dim) {
    PyObject *size = PyLong_FromLongLong(sizes[dim]);
    if (!size)
      return nullptr;
    PyTuple_SetItem(shape.get(), dim, size);
  }
  return shape;
}

namespace {

struct ReleaseTensor {
  void operator()(DLManagedTensorVersioned *tensor) const {
    if (tensor->deleter)
      tensor->deleter(tensor);
  }
};

class Call {
public:
  Call(Launcher &launcher, bool trusted, PyObject *views)
      : launcher(launcher), trusted(trusted), views(views) {}

  Object run(PyObject *inputs, PyObject *out);

private:
  bool readInputs(PyObject *inputs);
  bool read(Operand &operand, PyObject *tensor, Access access);
  bool findKernel();
  bool checkInputs();
  bool checkInput(Operand &operand, const SoftmaxTensorType &type);
  bool plan();
  Object takeOutputs(PyObject *out);
  bool takeOutput(PyObject *given, int64_t number, PyObject *outputs);
  bool allocateWorkspace();
  bool enqueue();
  Object finish(Object outputs);
  bool blame(const char *kind, int64_t number);

  Launcher &launcher;
  bool trusted;
  PyObject *views;
  /// The first tensor, whose library and device all others must share.
  PyObject *first = Py_None;
  const Library *library = nullptr;
  int32_t device = kHost;
  Object deviceNumber;
  const Kernel *kernel = nullptr;
  int64_t inputCount = 0, outputCount = 0;
  /// The inputs, the outputs, and perhaps the workspace.
  std::vector<Operand> operands;
  std::vector<SoftmaxTensor> tensors;
  std::vector<int64_t> sizes;
  std::vector<int64_t *> outputSizes;
  std::unique_ptr<DLManagedTensorVersioned, ReleaseTensor> scratch;
  void *workspace = nullptr;
  size_t workspaceBytes = 0;
};

} // namespace

/// Lets the subclass put the argument's name into the pending exception.
bool Call::blame(const char *kind, int64_t number) {
  PyObject *type = nullptr, *error = nullptr, *trace = nullptr;
  PyErr_Fetch(&type, &error, &trace);
  PyErr_NormalizeException(&type, &error, &trace);
  Object owned[] = {Object(type), Object(error), Object(trace)};
  Object named(PyObject_CallMethod(&launcher.base, "_blame", "OzL", error, kind,
                                   static_cast<long long>(number)));
  if (named)
    PyErr_SetObject(reinterpret_cast<PyObject *>(Py_TYPE(named.get())),
                    named.get());
  return false;
}

bool Call::read(Operand &operand, PyObject *tensor, Access access) {
  const Library *own = Library::find(tensor);
  if (!own)
    return false;
  if (library && PyUnicode_Compare(own->name, library->name) != 0) {
    PyErr_Format(PyExc_TypeError,
                 "expected a tensor of %U, like the first, but found one of %U",
                 library->name, own->name);
    return false;
  }
  bool isTrusted = trusted || access == Access::Fill;
  if (!operand.read(tensor, *own, access, isTrusted))
    return false;
  if (Py_ssize_t number = &operand - operands.data();
      views && number < PyTuple_Size(views))
    if (PyObject *view = PyTuple_GetItem(views, number); PyBytes_Check(view)) {
      operand.shape.resize(PyBytes_Size(view) / sizeof(int64_t));
      std::copy_n(PyBytes_AsString(view),
                  operand.shape.size() * sizeof(int64_t),
                  reinterpret_cast<char *>(operand.shape.data()));
    }
  // Trusted outputs have just been allocated.
  bool isDoubtful =
      !isTrusted || (access == Access::Read && operand.mayBeFreed());
  if (own->isResizable && isDoubtful && !operand.checkStorage(tensor))
    return false;
  if (!library) {
    first = tensor;
    library = own;
    device = kernel ? device : operand.device;
  }
  if (operand.device == device)
    return true;
  PyErr_Format(PyExc_ValueError,
               "expected a tensor on %s, like the first, but found one on %s",
               nameDevice(device).c_str(), nameDevice(operand.device).c_str());
  return false;
}

bool Call::readInputs(PyObject *inputs) {
  inputCount = PyTuple_Size(inputs);
  constexpr int64_t kUsualOthers = 4;
  operands.reserve(inputCount + kUsualOthers);
  for (int64_t i = 0; i < inputCount; ++i) {
    PyObject *input = PyTuple_GetItem(inputs, i);
    const Library *own = Library::find(input);
    if (!own && !PyNumber_Check(input))
      return blame("input", i);
    PyErr_Clear();
    Operand &operand = operands.emplace_back();
    // Only the compiled function can say whether it takes a number here.
    if (!own || own->isNumber)
      operand.number = input;
    else if (!read(operand, input, Access::Read))
      return blame("input", i);
  }
  return true;
}

bool Call::checkInput(Operand &operand, const SoftmaxTensorType &type) {
  if (!type.isScalar)
    return (!operand.number || read(operand, operand.number, Access::Read)) &&
           operand.check(type);
  if (!operand.number) {
    PyErr_SetString(PyExc_TypeError, "expected a number, but found a tensor");
    return false;
  }
  operand.loan.reset(PyObject_CallMethod(
      &launcher.base, "_pack", "Os", operand.number,
      nameElement(type.elementKind, type.elementBits).c_str()));
  operand.data =
      operand.loan ? PyByteArray_AsString(operand.loan.get()) : nullptr;
  return operand.data;
}

bool Call::findKernel() {
  deviceNumber.reset(PyLong_FromLong(device));
  if (!launcher.kernels)
    launcher.kernels = PyDict_New();
  if (!deviceNumber || !launcher.kernels)
    return false;
  PyObject *capsule = PyDict_GetItem(launcher.kernels, deviceNumber.get());
  if (!capsule) {
    Object loaded(PyObject_CallMethod(&launcher.base, "_load", "i", device));
    capsule = loaded.get();
    if (!loaded ||
        PyDict_SetItem(launcher.kernels, deviceNumber.get(), capsule) != 0)
      return false;
  }
  kernel = static_cast<const Kernel *>(
      PyCapsule_GetPointer(capsule, Kernel::kCapsuleName));
  return kernel;
}

bool Call::checkInputs() {
  int64_t expected = softmaxGetInputCount(kernel->function);
  if (inputCount != expected) {
    PyErr_Format(PyExc_TypeError, "inputs: expected %d, but found %d",
                 static_cast<int>(expected), static_cast<int>(inputCount));
    return false;
  }
  for (int64_t i = 0; i < inputCount; ++i)
    if (!checkInput(operands[i], *softmaxGetInputType(kernel->function, i)))
      return blame("input", i);
  return true;
}

/// Finds the sizes of the outputs and of the workspace.
bool Call::plan() {
  outputCount = softmaxGetOutputCount(kernel->function);
  tensors.reserve(inputCount + outputCount);
  for (int64_t i = 0; i < inputCount; ++i)
    tensors.push_back(operands[i].getTensor());
  auto getRank = [&](int64_t output) {
    return softmaxGetOutputType(kernel->function, output)->rank;
  };
  int64_t dims = 0;
  for (int64_t i = 0; i < outputCount; ++i)
    dims += getRank(i);
  sizes.resize(dims);
  for (int64_t i = 0, start = 0; i < outputCount; start += getRank(i++))
    outputSizes.push_back(sizes.data() + start);
  int32_t status = softmaxQuery(kernel->function, tensors.data(),
                                outputSizes.data(), &workspaceBytes);
  return check({status, softmaxGetMessage()}) || blame(nullptr, 0);
}

/// Allocates the output if `given` is None.
bool Call::takeOutput(PyObject *given, int64_t number, PyObject *outputs) {
  const SoftmaxTensorType *type =
      softmaxGetOutputType(kernel->function, number);
  bool isNew = given == Py_None;
  Object output = share(given);
  if (isNew) {
    Object shape = makeShape(outputSizes[number], type->rank);
    output = shape ? call(library->empty, first, shape.get(),
                          kernel->outputElements[number])
                   : nullptr;
    if (!output)
      return false;
  }
  if (!read(operands.emplace_back(), output.get(),
            isNew ? Access::Fill : Access::Write) ||
      !operands.back().check(*type))
    return blame("output", number);
  tensors.push_back(operands.back().getTensor());
  return PyTuple_SetItem(outputs, number, output.release()) == 0;
}

Object Call::takeOutputs(PyObject *out) {
  Object given;
  if (out) {
    given.reset(PyTuple_Check(out) || PyList_Check(out) ? PySequence_Tuple(out)
                                                        : PyTuple_Pack(1, out));
    if (!given)
      return nullptr;
    if (PyTuple_Size(given.get()) != outputCount)
      return Object(PyErr_Format(
          PyExc_TypeError, "out: expected %d, but found %zd",
          static_cast<int>(outputCount), PyTuple_Size(given.get())));
  }
  // A function without inputs runs on the host, and gives NumPy's arrays.
  if (!library) {
    Object numpy(PyImport_ImportModule("numpy"));
    Object array(numpy ? PyObject_CallMethod(numpy.get(), "empty", "i", 0)
                       : nullptr);
    library = array ? Library::find(array.get()) : nullptr;
    if (!library)
      return nullptr;
  }
  Object outputs(PyTuple_New(outputCount));
  for (int64_t i = 0; outputs && i < outputCount; ++i)
    if (!takeOutput(given ? PyTuple_GetItem(given.get(), i) : Py_None, i,
                    outputs.get()))
      return nullptr;
  return outputs;
}

bool Call::allocateWorkspace() {
  if (workspaceBytes == 0)
    return true;
  auto size = static_cast<int64_t>(workspaceBytes);
  if (library->exchange) {
    DLTensor prototype{.device = device == kHost ? DLDevice{kDLCPU, 0}
                                                 : DLDevice{kDLCUDA, device},
                       .ndim = 1,
                       .dtype = {kDLUInt, 8, 1},
                       .shape = &size};
    DLManagedTensorVersioned *made = nullptr;
    // If this fails, the slower way raises the library's own exception.
    auto ignore = [](void *, const char *, const char *) {};
    if (library->exchange->managed_tensor_allocator(&prototype, &made, nullptr,
                                                    ignore) == 0) {
      scratch.reset(made);
      workspace = static_cast<char *>(made->dl_tensor.data) +
                  made->dl_tensor.byte_offset;
      return true;
    }
  }
  static PyObject *bytes = PyUnicode_InternFromString("uint8");
  Object shape = makeShape(&size, 1);
  Object tensor =
      shape ? call(library->empty, first, shape.get(), bytes) : nullptr;
  if (!tensor || !read(operands.emplace_back(), tensor.get(), Access::Fill))
    return false;
  workspace = operands.back().data;
  return true;
}

bool Call::enqueue() {
  void *stream = nullptr;
  if (device != kHost) {
    Object handle = call(library->stream, deviceNumber.get());
    stream = handle ? PyLong_AsVoidPtr(handle.get()) : nullptr;
    if (PyErr_Occurred())
      return false;
  }
  Outcome outcome = runLaunch(device, [&] {
    return softmaxLaunch(kernel->function, tensors.data(),
                         tensors.data() + inputCount, workspace, workspaceBytes,
                         stream);
  });
  return check(outcome) || blame(nullptr, 0);
}

Object Call::finish(Object outputs) {
  if (device != kHost && library->finish != Py_None) {
    Object loans(PyTuple_New(std::ssize(operands)));
    for (int64_t i = 0; loans && i < std::ssize(operands); ++i)
      PyTuple_SetItem(loans.get(), i, operands[i].loan.release());
    outputs = loans ? call(library->finish, outputs.get(), loans.get(),
                           deviceNumber.get())
                    : nullptr;
    if (!outputs)
      return nullptr;
  }
  if (outputCount != 1)
    return outputs;
  return Object(PySequence_GetItem(outputs.get(), 0));
}

Object Call::run(PyObject *inputs, PyObject *out) {
  if (!readInputs(inputs) || !findKernel() || !checkInputs() || !plan())
    return nullptr;
  Object outputs = takeOutputs(out);
  if (!outputs || !allocateWorkspace() || !enqueue())
    return nullptr;
  return finish(std::move(outputs));
}

PyObject *softmaxpy::launch(Launcher &launcher, PyObject *inputs, PyObject *out,
                            bool trusted, PyObject *views) {
  return Call(launcher, trusted, views)
      .run(inputs, out == Py_None ? nullptr : out)
      .release();
}
