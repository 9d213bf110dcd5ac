// References to Python objects, and calls without the GIL.

#ifndef SOFTMAX_PYTHON_OBJECT_H
#define SOFTMAX_PYTHON_OBJECT_H

#include <Python.h>

#include <memory>

namespace softmaxpy {

struct Release {
  void operator()(PyObject *object) const { Py_DECREF(object); }
};

/// Owns one reference. Null, like `false`, means that an exception is set.
using Object = std::unique_ptr<PyObject, Release>;

inline Object share(PyObject *object) { return Object(Py_NewRef(object)); }

template <typename... Arguments>
Object call(PyObject *callee, Arguments *...arguments) {
  return Object(PyObject_CallFunctionObjArgs(callee, arguments..., nullptr));
}

/// Python ends a daemon thread, at exit, by unwinding out of
/// `PyEval_RestoreThread`. So that must not be called from a destructor.
template <typename Work>
auto withoutGil(Work work) {
  PyThreadState *thread = PyEval_SaveThread();
  auto result = work();
  PyEval_RestoreThread(thread);
  return result;
}

} // namespace softmaxpy

#endif // SOFTMAX_PYTHON_OBJECT_H
