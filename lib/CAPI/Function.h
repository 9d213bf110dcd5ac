// What the C API's handle points to.

#ifndef SOFTMAX_LIB_CAPI_FUNCTION_H
#define SOFTMAX_LIB_CAPI_FUNCTION_H

#include "Cache.h"
#include "Recovery.h"
#include "softmax-c/softmax.h"
#include "softmax/Execution/Executable.h"

#include <mutex>

struct SoftmaxFunction {
  /// Fills `inputs` and `outputs` in from the executable's signature.
  void describeOperands();
  /// Takes a kernel's PTX from the cache, or else generates and stores it.
  llvm::Expected<std::string> supplyPtx(llvm::StringRef kernel);

  const mlir::softmax::Entry &getEntry() const {
    return executable->getProgram().entries.front();
  }

  /// Owns the types and attributes that the executable refers to.
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  std::unique_ptr<mlir::softmax::Device> device;
  std::unique_ptr<mlir::softmax::Executable> executable;
  std::vector<SoftmaxTensorType> inputs, outputs;
  std::deque<std::vector<int64_t>> shapes;
  mlir::softmax::Cache cache;
  mlir::softmax::Recovery recovery = mlir::softmax::Recovery::None;
  /// The compiler has crashed, so the context and the modules must be left be.
  bool crashed = false;
  /// Held while kernels are enqueued, since a first launch compiles its kernel.
  mutable std::mutex launching;
};

#endif // SOFTMAX_LIB_CAPI_FUNCTION_H
