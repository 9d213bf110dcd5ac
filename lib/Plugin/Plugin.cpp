// The dialect and its passes, as a plugin for stock mlir-opt.

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "softmax/Pipelines/Pipelines.h"

#include <mutex>

using namespace mlir;

/// Either flag of mlir-opt loads the passes, and both may be given.
static void registerPassesOnce() {
  static std::once_flag once;
  std::call_once(once, softmax::registerPasses);
}

extern "C" LLVM_ATTRIBUTE_VISIBILITY_DEFAULT DialectPluginLibraryInfo
mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Softmax", SOFTMAX_VERSION,
          [](DialectRegistry *registry) {
            softmax::registerDialects(*registry);
            registerPassesOnce();
          }};
}

extern "C" LLVM_ATTRIBUTE_VISIBILITY_DEFAULT PassPluginLibraryInfo
mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Softmax", SOFTMAX_VERSION,
          registerPassesOnce};
}
