// The module softmax_mlir._native. _native.pyi describes what it holds.

#include "Call.h"
#include "OnDevice.h"
#include "Xla.h"

#include <cstdlib>
#include <string_view>

using namespace softmaxpy;

template <bool Trusted>
static PyObject *callLauncher(PyObject *self, PyObject *inputs,
                              PyObject *keywords) {
  static PyObject *outName = PyUnicode_InternFromString("out");
  PyObject *out = keywords ? PyDict_GetItem(keywords, outName) : nullptr;
  if (keywords && PyDict_Size(keywords) != (out ? 1 : 0)) {
    Object names(PyDict_Keys(keywords));
    return PyErr_Format(PyExc_TypeError,
                        "expected no keyword but out, but found %R",
                        names.get());
  }
  return launch(*reinterpret_cast<Launcher *>(self), inputs, out, Trusted);
}

static PyObject *launchViews(PyObject *self, PyObject *arguments) {
  PyObject *inputs = nullptr, *outputs = nullptr, *views = nullptr;
  if (!PyArg_ParseTuple(arguments, "O!OO!", &PyTuple_Type, &inputs, &outputs,
                        &PyTuple_Type, &views))
    return nullptr;
  return launch(*reinterpret_cast<Launcher *>(self), inputs, outputs,
                /*trusted=*/true, views);
}

static void destroyLauncher(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  Py_XDECREF(reinterpret_cast<Launcher *>(self)->kernels);
  reinterpret_cast<freefunc>(PyType_GetSlot(type, Py_tp_free))(self);
  Py_DECREF(reinterpret_cast<PyObject *>(type));
}

static SoftmaxOptions getDefaultOptions() {
  const char *recover = std::getenv("SOFTMAX_MLIR_RECOVER");
  return {.size = sizeof(SoftmaxOptions),
          .sourceName = "mlir_text",
          .recover = recover && std::string_view(recover) == "1",
          .catchFatalErrors = 1};
}

static PyObject *verify(PyObject *, PyObject *arguments) {
  const char *source = nullptr;
  Py_ssize_t length = 0;
  SoftmaxOptions options = getDefaultOptions();
  if (!PyArg_ParseTuple(arguments, "y#z", &source, &length, &options.entry))
    return nullptr;
  Outcome outcome = runCompiler(
      kHost, [&] { return softmaxVerify(source, length, &options); });
  return check(outcome) ? Py_NewRef(Py_None) : nullptr;
}

template <auto Outline>
static PyObject *outline(PyObject *, PyObject *arguments) {
  const char *source = nullptr;
  Py_ssize_t length = 0;
  SoftmaxOptions options = getDefaultOptions();
  if (!PyArg_ParseTuple(arguments, "y#", &source, &length))
    return nullptr;
  Outcome outcome =
      runCompiler(kHost, [&] { return Outline(source, length, &options); });
  return check(outcome) ? PyUnicode_FromString(outcome.message) : nullptr;
}

static PyObject *compile(PyObject *, PyObject *arguments) {
  const char *source = nullptr;
  Py_ssize_t length = 0;
  int device = kHost;
  SoftmaxOptions options = getDefaultOptions();
  if (!PyArg_ParseTuple(arguments, "y#ziy", &source, &length, &options.entry,
                        &device, &options.cache))
    return nullptr;
  options.device = device == kHost ? SOFTMAX_DEVICE_CPU : SOFTMAX_DEVICE_CUDA;
  SoftmaxFunction *function = nullptr;
  Outcome outcome = runCompiler(device, [&] {
    return softmaxCompile(source, length, &options, &function);
  });
  if (!check(outcome))
    return nullptr;
  if (*outcome.message &&
      PyErr_WarnEx(PyExc_RuntimeWarning, outcome.message, 1)) {
    softmaxDestroy(function);
    return nullptr;
  }
  return PyCapsule_New(new Kernel(function), Kernel::kCapsuleName, nullptr);
}

static PyObject *getXlaHandlers(PyObject *, PyObject *arguments) {
#ifdef SOFTMAX_HAS_XLA
  SoftmaxOptions options = getDefaultOptions();
  if (!PyArg_ParseTuple(arguments, "y", &options.cache))
    return nullptr;
  return makeXlaHandlers(options).release();
#else
  return PyErr_Format(
      PyExc_ImportError,
      "softmax_mlir was built without jaxlib's headers. Install "
      "jaxlib, and build it again");
#endif
}

static PyObject *describe(PyObject *, PyObject *tensor) {
  const Library *library = Library::find(tensor);
  Operand operand;
  if (!library ||
      !operand.read(tensor, *library, Access::Read, /*trusted=*/false))
    return nullptr;
  return Py_BuildValue("si", nameElement(operand.kind, operand.bits).c_str(),
                       static_cast<int>(operand.getRank()));
}

static PyObject *callOnGpu(PyObject *, PyObject *arguments) {
  int gpu = 0;
  PyObject *work = nullptr;
  if (!PyArg_ParseTuple(arguments, "iO", &gpu, &work))
    return nullptr;
  ContextScope scope(gpu);
  return check(ContextScope::getOutcome()) ? call(work).release() : nullptr;
}

template <typename Function>
static PyCFunction asMethod(Function *function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

// NOLINTNEXTLINE(readability-identifier-naming): Python chooses the name.
PyMODINIT_FUNC PyInit__native() {
  static PyMethodDef methods[] = {
      {"_launch", asMethod(callLauncher<true>), METH_VARARGS | METH_KEYWORDS},
      {"_launch_views", launchViews, METH_VARARGS},
      {}};
  static PyType_Slot slots[] = {
      {Py_tp_call, reinterpret_cast<void *>(callLauncher<false>)},
      {Py_tp_dealloc, reinterpret_cast<void *>(destroyLauncher)},
      {Py_tp_methods, methods},
      {}};
  static PyType_Spec launcher{"softmax_mlir._native.Launcher", sizeof(Launcher),
                              0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                              slots};
  static PyMethodDef functions[] = {
      {"compile", compile, METH_VARARGS},
      {"verify", verify, METH_VARARGS},
      {"outline", outline<softmaxInternalOutline>, METH_VARARGS},
      {"outline_stablehlo", outline<softmaxInternalOutlineStableHLO>,
       METH_VARARGS},
      {"outline_summaries", outline<softmaxInternalOutlineSummaries>,
       METH_VARARGS},
      {"cut_program", outline<softmaxInternalCutProgram>, METH_VARARGS},
      {"xla_handlers", getXlaHandlers, METH_VARARGS},
      {"describe", describe, METH_O},
      {"call_on_gpu", callOnGpu, METH_VARARGS},
      {}};
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, "softmax_mlir._native",
                                nullptr, -1, functions};
  if (!CompilerScope::guardForkAndExit())
    return nullptr;
  Object module(PyModule_Create(&definition));
  Object type(PyType_FromSpec(&launcher));
  if (!module || !type ||
      PyModule_AddObjectRef(module.get(), "Launcher", type.get()) != 0 ||
      PyModule_AddStringConstant(module.get(), "VERSION",
                                 softmaxGetVersion()) != 0 ||
      PyModule_AddStringConstant(module.get(), "LLVM_VERSION",
                                 SOFTMAX_LLVM_VERSION) != 0)
    return nullptr;
  return module.release();
}
