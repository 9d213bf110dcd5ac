#include "softmax/Runtime/Driver.h"

#include <cstdio>
#include <dlfcn.h>
#include <pthread.h>

using namespace softmaxrt;

static Driver loaded;
/// Why there is no driver; empty if there is one.
static char absence[256];

static const char *describe(const Checked<int, const char **> &lookup,
                            int result) {
  const char *text = nullptr;
  return lookup.unchecked(result, &text) == 0 && text ? text : "unknown error";
}

bool softmaxrt::checkResult(int result, const char *name) {
  if (result == 0)
    return true;
  const char *hint = "";
  if (result == kNoBinaryForGpu || result == kInvalidPtx)
    hint = "; the driver cannot compile the kernel for this GPU";
  else if (result == kUnsupportedPtxVersion)
    hint = "; the driver is too old for the kernel's PTX";
  return fail(*hint ? SOFTMAX_INCOMPATIBLE : SOFTMAX_DEVICE_ERROR,
              "%s failed: %s (%s)%s", name,
              describe(loaded.cuGetErrorString, result),
              describe(loaded.cuGetErrorName, result), hint);
}

template <typename... Parameters>
static bool resolve(void *library, const char *symbol, const char *name,
                    Checked<Parameters...> &function) {
  function = {reinterpret_cast<int (*)(Parameters...)>(dlsym(library, symbol)),
              name};
  return function.unchecked;
}

static void loadDriver() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    snprintf(absence, sizeof(absence),
             "the NVIDIA driver cannot be loaded (%s)", dlerror());
    return;
  }
#define SOFTMAX_RESOLVE(name, suffix, ...)                                     \
  if (!resolve(library, #name suffix, #name, loaded.name))                     \
    snprintf(absence, sizeof(absence),                                         \
             "the NVIDIA driver is older than CUDA 12 (it lacks %s)",          \
             #name suffix);
  SOFTMAX_DRIVER_FUNCTIONS(SOFTMAX_RESOLVE)
#undef SOFTMAX_RESOLVE
  resolve(library, "cuCtxGetDevResource", "cuCtxGetDevResource",
          loaded.cuCtxGetDevResource);
  if (*absence)
    return;
  if (int result = loaded.cuInit.unchecked(0))
    snprintf(absence, sizeof(absence), "cuInit failed: %s (%s)",
             describe(loaded.cuGetErrorString, result),
             describe(loaded.cuGetErrorName, result));
}

const Driver *softmaxrt::getDriver() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, loadDriver);
  if (!*absence)
    return &loaded;
  fail(SOFTMAX_NO_DEVICE, "no CUDA GPU is available: %s", absence);
  return nullptr;
}

Handle softmaxrt::getContext(const Driver &driver) {
  Handle context = nullptr;
  if (!driver.cuCtxGetCurrent(&context) || context)
    return context;
  int device = 0;
  bool found = driver.cuDeviceGet(&device, 0) &&
               driver.cuDevicePrimaryCtxRetain(&context, device);
  return found && driver.cuCtxSetCurrent(context) ? context : nullptr;
}
