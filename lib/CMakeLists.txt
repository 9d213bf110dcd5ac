softmax_library(SoftmaxSupport Support/Arch.cpp Support/Float.cpp Support/Int.cpp)

softmax_library(SoftmaxDialect
  Dialect/Bufferization.cpp Dialect/LossOps.cpp Dialect/NamedOps.cpp Dialect/RowsOp.cpp
  Dialect/Indexing.cpp Dialect/Reification.cpp Dialect/Tiling.cpp
  Dialect/RowsVerifier.cpp Dialect/Schedule.cpp Dialect/ShapeChecker.cpp Dialect/SoftmaxDialect.cpp
  Dialect/StateOps.cpp Dialect/Syntax.cpp Dialect/Variation.cpp)

softmax_library(SoftmaxAnalysis Analysis/Geometry.cpp Analysis/Shift.cpp Analysis/Sweeps.cpp
  LINK SoftmaxDialect SoftmaxSupport)

softmax_library(SoftmaxTransforms
  Transforms/Decompose/CrossEntropy.cpp Transforms/Decompose/Decompose.cpp
  Transforms/Decompose/Draft.cpp Transforms/Decompose/Elementwise.cpp
  Transforms/Decompose/Formula.cpp Transforms/Decompose/Fusion.cpp
  Transforms/Decompose/LossOps.cpp Transforms/Decompose/NamedOps.cpp
  Transforms/Decompose/StateOps.cpp
  Transforms/ExternalModels.cpp
  Transforms/Stabilize/Scaled.cpp Transforms/Stabilize/Sigmoid.cpp
  Transforms/Stabilize/Stabilize.cpp
  Transforms/FuseOnline.cpp Transforms/Raise.cpp Transforms/Schedule.cpp
  Transforms/Streaming.cpp Transforms/Tidy.cpp Transforms/TuningTable.cpp
  LINK SoftmaxAnalysis)

softmax_library(SoftmaxConversion
  Conversion/Common/Bufferize.cpp Conversion/Common/Domain.cpp Conversion/Common/Entry.cpp
  Conversion/Common/Evaluator.cpp Conversion/Common/Merge.cpp Conversion/Common/Ranking.cpp
  Conversion/Common/Workspace.cpp
  Conversion/SoftmaxToGPU/Dispatch.cpp Conversion/SoftmaxToGPU/Hardware.cpp
  Conversion/SoftmaxToGPU/Kernel.cpp Conversion/SoftmaxToGPU/Meeting.cpp
  Conversion/SoftmaxToGPU/Problem.cpp Conversion/SoftmaxToGPU/Row.cpp
  Conversion/SoftmaxToGPU/SoftmaxToGPU.cpp Conversion/SoftmaxToGPU/Staging.cpp
  Conversion/SoftmaxToLinalg/Generic.cpp Conversion/SoftmaxToLinalg/SoftmaxToLinalg.cpp
  Conversion/SoftmaxToLinalg/Space.cpp
  Conversion/SoftmaxToLoops/SoftmaxToLoops.cpp
  Conversion/ToLLVM/DeviceMath.cpp Conversion/ToLLVM/HostToLLVM.cpp
  Conversion/ToLLVM/KernelsToNVVM.cpp Conversion/ToLLVM/Upstream.cpp
  LINK SoftmaxTransforms)

softmax_library(SoftmaxPipelines Pipelines/Dialects.cpp Pipelines/Pipelines.cpp
  LINK SoftmaxConversion SoftmaxTransforms)

softmax_library(SoftmaxTarget
  Target/Backend.cpp Target/Descriptor.cpp Target/ExternalTools.cpp Target/Header.cpp
  Target/Object.cpp Target/Program.cpp
  LINK SoftmaxConversion)

# Users link this with the C compiler, so it uses neither LLVM nor the C++ library.
add_library(SoftmaxRuntime STATIC
  Runtime/Call.cpp Runtime/Driver.cpp Runtime/Launch.cpp Runtime/Status.cpp)
target_link_libraries(SoftmaxRuntime PUBLIC SoftmaxOptions Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(SoftmaxRuntime PROPERTIES
  OUTPUT_NAME softmax_runtime CXX_VISIBILITY_PRESET hidden)

softmax_library(SoftmaxData Data/Npy.cpp Data/Tensor.cpp Data/Text.cpp)

softmax_library(SoftmaxEmulator
  Emulator/Hooks.cpp Emulator/Instrument.cpp Emulator/Launch.cpp Emulator/Machine.cpp
  Emulator/Memory.cpp)

softmax_library(SoftmaxExecution
  Execution/CudaDevice.cpp Execution/Executable.cpp Execution/HostDevices.cpp
  Execution/Invocation.cpp
  LINK SoftmaxData SoftmaxEmulator SoftmaxRuntime SoftmaxTarget)

softmax_library(SoftmaxReference
  Reference/Array.cpp Reference/Bce.cpp Reference/Check.cpp Reference/CrossEntropy.cpp
  Reference/Distribution.cpp Reference/Elementwise.cpp Reference/Entropy.cpp Reference/Estimate.cpp
  Reference/Integer.cpp Reference/Interpreter.cpp Reference/NamedCall.cpp Reference/NamedOps.cpp
  Reference/Reductions.cpp Reference/RowSet.cpp Reference/Rows.cpp Reference/Scalar.cpp
  Reference/StateOps.cpp Reference/Structured.cpp
  LINK SoftmaxData SoftmaxDialect ${MPFR_LIBRARY})
target_include_directories(SoftmaxReference SYSTEM PRIVATE ${MPFR_INCLUDE_DIR})
