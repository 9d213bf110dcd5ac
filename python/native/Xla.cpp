#include "Xla.h"

#include "OnDevice.h"

#include <xla/ffi/api/ffi.h>

#include <map>
#include <mutex>
#include <unordered_map>

using namespace softmaxpy;
namespace ffi = xla::ffi;

namespace {

/// The compiled functions, which last as long as the process: XLA does not say
/// when its last call of one has finished.
class Functions {
public:
  void configure(const SoftmaxOptions &given) {
    std::scoped_lock lock(mutex);
    cache = given.cache;
    options = given;
  }

  /// Null if it cannot be compiled.
  const SoftmaxFunction *find(std::string_view program, int32_t device) {
    std::scoped_lock lock(mutex);
    auto &known = functions[device];
    if (auto found = known.find(program); found != known.end())
      return found->second;
    options.cache = cache.c_str();
    options.device = device == kHost ? SOFTMAX_DEVICE_CPU : SOFTMAX_DEVICE_CUDA;
    SoftmaxFunction *function = nullptr;
    if (softmaxCompile(program.data(), program.size(), &options, &function) ==
        SOFTMAX_OK)
      known.emplace(program, function);
    return function;
  }

private:
  std::mutex mutex;
  std::string cache;
  SoftmaxOptions options{};
  std::unordered_map<int32_t,
                     std::map<std::string, SoftmaxFunction *, std::less<>>>
      functions;
};

} // namespace

static Functions &getFunctions() {
  static auto *functions = new Functions;
  return *functions;
}

static ffi::Error toError(Outcome outcome) {
  if (outcome.status == SOFTMAX_OK)
    return ffi::Error::Success();
  bool isMistake = outcome.status == SOFTMAX_BAD_ARGUMENT ||
                   outcome.status == SOFTMAX_BAD_INDEX;
  return {isMistake ? ffi::ErrorCode::kInvalidArgument
                    : ffi::ErrorCode::kInternal,
          std::string("softmax_mlir: ") + outcome.message};
}

/// Anyone may write a custom call, so its buffers are held against the types.
static bool describe(const ffi::AnyBuffer &buffer,
                     const SoftmaxTensorType *type,
                     std::vector<SoftmaxTensor> &tensors) {
  tensors.push_back(
      {buffer.untyped_data(), buffer.dimensions().begin(), nullptr});
  return type && !type->isScalar &&
         static_cast<int64_t>(buffer.dimensions().size()) == type->rank &&
         static_cast<int32_t>(8 * ffi::ByteWidth(buffer.element_type())) ==
             type->elementBits;
}

template <typename Allocate>
static ffi::Error run(std::string_view program, ffi::RemainingArgs inputs,
                      ffi::RemainingRets outputs, int32_t device, void *stream,
                      Allocate allocate) {
  CompilerScope compiler;
  if (compiler.isTooLate())
    return ffi::Error::Internal("the interpreter has been finalized");
  const SoftmaxFunction *function = getFunctions().find(program, device);
  if (!function)
    return toError({SOFTMAX_COMPILE_ERROR, softmaxGetMessage()});

  std::vector<SoftmaxTensor> tensors;
  int64_t inputCount = softmaxGetInputCount(function),
          outputCount = softmaxGetOutputCount(function);
  bool fits = static_cast<int64_t>(inputs.size()) == inputCount &&
              static_cast<int64_t>(outputs.size()) == outputCount;
  for (int64_t i = 0; fits && i < inputCount; ++i) {
    auto buffer = inputs.get<ffi::AnyBuffer>(i);
    fits = buffer.has_value() &&
           describe(*buffer, softmaxGetInputType(function, i), tensors);
  }
  for (int64_t i = 0; fits && i < outputCount; ++i) {
    auto buffer = outputs.get<ffi::AnyBuffer>(i);
    fits = buffer.has_value() &&
           describe(**buffer, softmaxGetOutputType(function, i), tensors);
  }
  if (!fits)
    return toError(
        {SOFTMAX_BAD_ARGUMENT, "the buffers do not suit the program"});

  size_t bytes = 0;
  int32_t status = softmaxQuery(function, tensors.data(), nullptr, &bytes);
  if (status != SOFTMAX_OK)
    return toError({status, softmaxGetMessage()});
  void *workspace = bytes ? allocate(bytes) : nullptr;
  if (bytes && !workspace)
    return {ffi::ErrorCode::kResourceExhausted,
            "softmax_mlir: no memory for a workspace of " +
                std::to_string(bytes) + " bytes"};
  status = softmaxLaunch(function, tensors.data(), tensors.data() + inputCount,
                         workspace, bytes, stream);
  return toError({status, softmaxGetMessage()});
}

static ffi::Error runOnCpu(std::string_view program, ffi::RemainingArgs inputs,
                           ffi::RemainingRets outputs) {
  std::unique_ptr<void, decltype(&std::free)> memory(nullptr, &std::free);
  return run(program, inputs, outputs, kHost, nullptr, [&](size_t bytes) {
    memory.reset(std::malloc(bytes));
    return memory.get();
  });
}

static ffi::Error runOnGpu(std::string_view program, ffi::RemainingArgs inputs,
                           ffi::RemainingRets outputs, int32_t gpu,
                           void *stream, ffi::ScratchAllocator scratch) {
  ContextScope context(gpu);
  if (softmaxrt::hasFailed())
    return toError(ContextScope::getOutcome());
  return run(program, inputs, outputs, gpu, stream, [&](size_t bytes) {
    constexpr size_t kAlignment = 16;
    return scratch.Allocate(bytes, kAlignment).value_or(nullptr);
  });
}

static auto bindProgram() {
  return ffi::Ffi::Bind()
      .Attr<std::string_view>("program")
      .RemainingArgs()
      .RemainingRets();
}

Object softmaxpy::makeXlaHandlers(const SoftmaxOptions &options) {
  XLA_FFI_DEFINE_HANDLER(kCpu, runOnCpu, bindProgram());
  XLA_FFI_DEFINE_HANDLER(kGpu, runOnGpu,
                         bindProgram()
                             .Ctx<ffi::DeviceOrdinal>()
                             .Ctx<ffi::PlatformStream<void *>>()
                             .Ctx<ffi::ScratchAllocator>());
  getFunctions().configure(options);
  auto wrap = [](XLA_FFI_Handler *handler) {
    return PyCapsule_New(reinterpret_cast<void *>(handler), nullptr, nullptr);
  };
  return Object(Py_BuildValue("{sNsN}", "cpu", wrap(kCpu), "CUDA", wrap(kGpu)));
}
