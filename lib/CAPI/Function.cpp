// The C API of a compiled function: its signature, and calls.

#include "Function.h"

#include "Message.h"
#include "Recovery.h"
#include "softmax/Runtime/Status.h"
#include "softmax/Support/Storage.h"

using namespace mlir;
using namespace mlir::softmax;

static int32_t getElementKind(Type element) {
  if (element.isInteger(1))
    return SOFTMAX_ELEMENT_BOOL;
  if (element.isInteger())
    return element.isUnsignedInteger() ? SOFTMAX_ELEMENT_UINT
                                       : SOFTMAX_ELEMENT_INT;
  return element.isBF16() ? SOFTMAX_ELEMENT_BFLOAT : SOFTMAX_ELEMENT_FLOAT;
}

void SoftmaxFunction::describeOperands() {
  auto describe = [&](Type type) {
    RankedTensorType tensor = asOperand(type);
    std::vector<int64_t> &sizes = shapes.emplace_back(tensor.getShape().vec());
    llvm::replace(sizes, ShapedType::kDynamic, int64_t{SOFTMAX_DYNAMIC});
    return SoftmaxTensorType{getElementKind(tensor.getElementType()),
                             static_cast<int32_t>(8 * getStorageBytes(tensor)),
                             tensor.getRank(), sizes.data(), tensor != type};
  };
  FunctionType signature = getEntry().signature;
  llvm::transform(signature.getInputs(), std::back_inserter(inputs), describe);
  llvm::transform(signature.getResults(), std::back_inserter(outputs),
                  describe);
}

Expected<std::string> SoftmaxFunction::supplyPtx(StringRef kernel) {
  if (Cache::Parts found = cache.get(kernel); !found.empty())
    return std::move(found.front());
  if (crashed)
    return makeError("the compiler has crashed on an earlier kernel");
  std::optional<Expected<std::string>> ptx;
  if (Error error = runCompiler(
          recovery, [&] { ptx.emplace(executable->generatePtx(kernel)); })) {
    crashed = true;
    return error;
  }
  if (*ptx)
    cache.put(kernel, {**ptx});
  return std::move(*ptx);
}

void softmaxDestroy(SoftmaxFunction *function) {
  if (function && !function->crashed)
    delete function;
}

int64_t softmaxGetInputCount(const SoftmaxFunction *function) {
  return function ? std::ssize(function->inputs) : 0;
}

int64_t softmaxGetOutputCount(const SoftmaxFunction *function) {
  return function ? std::ssize(function->outputs) : 0;
}

const SoftmaxTensorType *softmaxGetInputType(const SoftmaxFunction *function,
                                             int64_t input) {
  bool exists = input >= 0 && input < softmaxGetInputCount(function);
  return exists ? &function->inputs[input] : nullptr;
}

const SoftmaxTensorType *softmaxGetOutputType(const SoftmaxFunction *function,
                                              int64_t output) {
  bool exists = output >= 0 && output < softmaxGetOutputCount(function);
  return exists ? &function->outputs[output] : nullptr;
}

int32_t softmaxAllowsInPlace(const SoftmaxFunction *function, int64_t input,
                             int64_t output) {
  if (!function)
    return 0;
  ArrayRef<int64_t> pairs = function->getEntry().inPlace;
  for (size_t pair = 0; pair + 1 < pairs.size(); pair += 2)
    if (pairs[pair] == input && pairs[pair + 1] == output)
      return 1;
  return 0;
}

/// The runtime keeps the status that goes with `error`.
static int32_t finishWith(Error error) {
  if (!error)
    return finishCall(SOFTMAX_OK);
  return finishCall(softmaxrt::hasFailed() ? softmaxrt::getCall().status
                                           : SOFTMAX_DEVICE_ERROR,
                    llvm::toString(std::move(error)));
}

int32_t softmaxQuery(const SoftmaxFunction *function,
                     const SoftmaxTensor *inputs, int64_t *const *outputSizes,
                     size_t *workspaceBytes) {
  if (!function)
    return finishCall(SOFTMAX_BAD_ARGUMENT, "function is NULL");
  size_t unwanted = 0;
  return finishWith(function->executable->query(
      inputs, outputSizes, workspaceBytes ? *workspaceBytes : unwanted));
}

int32_t softmaxLaunch(const SoftmaxFunction *function,
                      const SoftmaxTensor *inputs, const SoftmaxTensor *outputs,
                      void *workspace, size_t workspaceBytes, void *stream) {
  if (!function)
    return finishCall(SOFTMAX_BAD_ARGUMENT, "function is NULL");
  // Loops on the CPU share no state, so they run side by side.
  std::unique_lock lock(function->launching, std::defer_lock);
  if (!function->executable->getProgram().kernels.empty())
    lock.lock();
  return finishWith(function->executable->call(inputs, outputs, workspace,
                                               workspaceBytes, stream));
}
