softmax_library(SoftmaxSupport Support/Arch.cpp Support/Float.cpp Support/Input.cpp Support/Int.cpp
  Support/Modules.cpp)

softmax_library(SoftmaxDialect
  Dialect/Bufferization.cpp Dialect/ForeignOp.cpp Dialect/GradientOps.cpp
  Dialect/LossOps.cpp Dialect/NamedOps.cpp Dialect/RowsOp.cpp
  Dialect/Indexing.cpp Dialect/Reification.cpp Dialect/Tiling.cpp
  Dialect/RowsVerifier.cpp Dialect/Schedule.cpp Dialect/ShapeChecker.cpp Dialect/SoftmaxDialect.cpp
  Dialect/AttentionOps.cpp Dialect/Contraction.cpp Dialect/Forms.cpp Dialect/TileSchedule.cpp
  Dialect/Linearity.cpp Dialect/SamplingOps.cpp
  Dialect/ShiftOps.cpp Dialect/StateOps.cpp Dialect/Syntax.cpp
  Dialect/Variation.cpp)

softmax_library(SoftmaxAnalysis Analysis/Caps.cpp Analysis/ControlFlow.cpp Analysis/Expansion.cpp
  Analysis/Geometry.cpp Analysis/Shift.cpp
  Analysis/Deep.cpp Analysis/Sweeps.cpp Analysis/Tiled.cpp Analysis/Walks.cpp
  LINK SoftmaxDialect SoftmaxSupport)

softmax_library(SoftmaxStableHLO
  StableHLO/Addressing.cpp StableHLO/Fields.cpp StableHLO/Helpers.cpp StableHLO/Indexing.cpp
  StableHLO/Lowering.cpp StableHLO/OpLowering.cpp StableHLO/Reader.cpp StableHLO/Reductions.cpp
  StableHLO/RunningSums.cpp StableHLO/Scalars.cpp StableHLO/Shapes.cpp StableHLO/View.cpp
  LINK SoftmaxDialect SoftmaxSupport)

softmax_library(SoftmaxTransforms
  Transforms/BoundMasks/BoundMasks.cpp
  Transforms/BoundMasks/Summary.cpp
  Transforms/Decompose/Attention.cpp
  Transforms/Decompose/ConvertToRows.cpp
  Transforms/Decompose/CrossEntropy.cpp
  Transforms/Decompose/Decompose.cpp
  Transforms/Decompose/Formula.cpp
  Transforms/Decompose/FuseRows.cpp
  Transforms/Decompose/Linear.cpp
  Transforms/Decompose/Sampling.cpp
  Transforms/Decompose/LossOps.cpp
  Transforms/Decompose/Masks.cpp
  Transforms/Decompose/NamedOps.cpp
  Transforms/Decompose/StateOps.cpp
  Transforms/Differentiate/Cancellation.cpp
  Transforms/Differentiate/Derivatives.cpp
  Transforms/Differentiate/Differentiate.cpp
  Transforms/Differentiate/Extraction.cpp
  Transforms/Differentiate/Forward.cpp
  Transforms/Differentiate/Guards.cpp
  Transforms/Differentiate/Joint.cpp
  Transforms/Differentiate/Reverse.cpp
  Transforms/Differentiate/Scales.cpp
  Transforms/Differentiate/Transposes.cpp
  Transforms/ExternalModels.cpp
  Transforms/Fuse/AttentionRules.cpp
  Transforms/Fuse/Emitter.cpp
  Transforms/Fuse/Graph.cpp
  Transforms/Fuse/Group.cpp
  Transforms/Fuse/Grower.cpp
  Transforms/Fuse/Products.cpp
  Transforms/Fuse/Promoter.cpp
  Transforms/Fuse/RowsBuilder.cpp
  Transforms/Fuse/Shapes.cpp
  Transforms/Fuse/SplitDomain.cpp
  Transforms/Fuse/Structured.cpp
  Transforms/Fuse/Views.cpp
  Transforms/FuseOnline/FuseOnline.cpp
  Transforms/FuseOnline/Labels.cpp
  Transforms/FuseOnline/Ranges.cpp
  Transforms/LowerStableHLO.cpp
  Transforms/Outline.cpp
  Transforms/Raise.cpp
  Transforms/Recognize.cpp
  Transforms/Roundings.cpp
  Transforms/Schedule/Schedule.cpp
  Transforms/Schedule/Streaming.cpp
  Transforms/Schedule/TileChoice.cpp
  Transforms/Schedule/TuningTable.cpp
  Transforms/Stabilize/Alignment.cpp
  Transforms/Stabilize/Boundaries.cpp
  Transforms/Stabilize/Carriers.cpp
  Transforms/Stabilize/Crossing.cpp
  Transforms/Stabilize/Evaluation.cpp
  Transforms/Stabilize/Exponents.cpp
  Transforms/Stabilize/Gathers.cpp
  Transforms/Stabilize/Interval.cpp
  Transforms/Stabilize/Logarithms.cpp
  Transforms/Stabilize/Magnitudes.cpp
  Transforms/Stabilize/Pair.cpp
  Transforms/Stabilize/Recompute.cpp
  Transforms/Stabilize/Scaled.cpp
  Transforms/Stabilize/Sigmoid.cpp
  Transforms/Stabilize/Stabilize.cpp
  Transforms/Stabilize/Stabilizer.cpp
  Transforms/Stabilize/Sums.cpp
  Transforms/Stabilize/Survey.cpp
  Transforms/Tidy.cpp
  Transforms/Twins.cpp
  LINK SoftmaxAnalysis SoftmaxStableHLO)

softmax_library(SoftmaxCodegen
  Codegen/Approximations.cpp
  Codegen/Domain.cpp
  Codegen/Evaluator.cpp
  Codegen/IndexChecks.cpp
  Codegen/KeyRange.cpp
  Codegen/KeySegments.cpp
  Codegen/Merge.cpp
  Codegen/Random.cpp
  Codegen/Ranking.cpp
  Codegen/Cut.cpp
  Codegen/Keys.cpp
  Codegen/Selection.cpp
  Codegen/TeamRow.cpp
  Codegen/Shorthands.cpp
  Codegen/Surveyor.cpp
  LINK SoftmaxAnalysis)

softmax_library(SoftmaxEntry
  Entry/Bufferize.cpp
  Entry/Checks.cpp
  Entry/Chunks.cpp
  Entry/Divisions.cpp
  Entry/Entry.cpp
  Entry/Foreign/Loops.cpp
  Entry/Foreign/Math.cpp
  Entry/Foreign/Normalize.cpp
  Entry/Foreign/Scalars.cpp
  Entry/Foreign/Slices.cpp
  Entry/Hoisting.cpp
  Entry/Passes.cpp
  Entry/PlainSchedule.cpp
  Entry/Signature.cpp
  Entry/Sizes.cpp
  Entry/States.cpp
  Entry/Workspace.cpp
  LINK SoftmaxCodegen SoftmaxStableHLO)

softmax_library(SoftmaxConversion
  Conversion/Duplicates.cpp
  Conversion/Pipelines.cpp
  Conversion/RowsToGPU/Attention/Context.cpp
  Conversion/RowsToGPU/Attention/Dispatch.cpp
  Conversion/RowsToGPU/Attention/MultistageKernel.cpp
  Conversion/RowsToGPU/Attention/Online.cpp
  Conversion/RowsToGPU/Attention/Producer.cpp
  Conversion/RowsToGPU/Attention/Query.cpp
  Conversion/RowsToGPU/Attention/Splits.cpp
  Conversion/RowsToGPU/Attention/Turns.cpp
  Conversion/RowsToGPU/Attention/Warpgroups.cpp
  Conversion/RowsToGPU/CrossThreadMerge.cpp
  Conversion/RowsToGPU/Dispatch.cpp
  Conversion/RowsToGPU/Hardware.cpp
  Conversion/RowsToGPU/Kernel.cpp
  Conversion/RowsToGPU/Launch.cpp
  Conversion/RowsToGPU/LoopKernel.cpp
  Conversion/RowsToGPU/Problem.cpp
  Conversion/RowsToGPU/Row.cpp
  Conversion/RowsToGPU/RowsToGPU.cpp
  Conversion/RowsToGPU/Staging.cpp
  Conversion/RowsToGPU/Deep/Dispatch.cpp
  Conversion/RowsToGPU/Deep/Epilogue.cpp
  Conversion/RowsToGPU/Deep/Layout.cpp
  Conversion/RowsToGPU/Deep/MultistageKernel.cpp
  Conversion/RowsToGPU/Deep/WarpgroupKernel.cpp
  Conversion/RowsToGPU/Selecting/Cluster.cpp
  Conversion/RowsToGPU/Selecting/Dispatch.cpp
  Conversion/RowsToGPU/Selecting/Inboxes.cpp
  Conversion/RowsToGPU/Tiled/Companion.cpp
  Conversion/RowsToGPU/Tiled/Crossings.cpp
  Conversion/RowsToGPU/Tiled/Dispatch.cpp
  Conversion/RowsToGPU/Tiled/Fold.cpp
  Conversion/RowsToGPU/Tiled/MultistageKernel.cpp
  Conversion/RowsToGPU/Tiled/Places.cpp
  Conversion/RowsToGPU/Tiled/Plan.cpp
  Conversion/RowsToGPU/Tiled/Share.cpp
  Conversion/RowsToGPU/Tiled/Stages.cpp
  Conversion/RowsToGPU/Tiled/Sums.cpp
  Conversion/RowsToGPU/Tiled/WarpgroupKernel.cpp
  Conversion/RowsToGPU/Tiled/Weights.cpp
  Conversion/RowsToGPU/Tiles/Channel.cpp
  Conversion/RowsToGPU/Tiles/Fma.cpp
  Conversion/RowsToGPU/Tiles/Instructions.cpp
  Conversion/RowsToGPU/Tiles/Mma.cpp
  Conversion/RowsToGPU/Tiles/Patch.cpp
  Conversion/RowsToGPU/Tiles/Reach.cpp
  Conversion/RowsToGPU/Tiles/Runs.cpp
  Conversion/RowsToGPU/Tiles/SharedTile.cpp
  Conversion/RowsToGPU/Tiles/SpilledSums.cpp
  Conversion/RowsToGPU/Tiles/TileContext.cpp
  Conversion/RowsToGPU/Tiles/Wgmma.cpp
  Conversion/RowsToLinalg/Generic.cpp
  Conversion/RowsToLinalg/Products.cpp
  Conversion/RowsToLinalg/Selections.cpp
  Conversion/RowsToLinalg/RowsToLinalg.cpp
  Conversion/RowsToLinalg/Space.cpp
  Conversion/RowsToLoops/Attention/Attention.cpp
  Conversion/RowsToLoops/Attention/Products.cpp
  Conversion/RowsToLoops/Attention/Queries.cpp
  Conversion/RowsToLoops/Attention/Tiled.cpp
  Conversion/RowsToLoops/Attention/Walker.cpp
  Conversion/RowsToLoops/Cpu.cpp
  Conversion/RowsToLoops/Nest.cpp
  Conversion/RowsToLoops/Part.cpp
  Conversion/RowsToLoops/RowGroup.cpp
  Conversion/RowsToLoops/RowsToLoops.cpp
  Conversion/RowsToLoops/Stretch.cpp
  Conversion/RowsToLoops/Selecting.cpp
  Conversion/RowsToLoops/Task.cpp
  Conversion/ToLLVM/DeviceAssertions.cpp
  Conversion/ToLLVM/DeviceMath.cpp
  Conversion/ToLLVM/Elementary.cpp
  Conversion/ToLLVM/HostToLLVM.cpp
  Conversion/ToLLVM/KernelsToNVVM.cpp
  Conversion/ToLLVM/LeaveUpstream.cpp
  Conversion/ToLLVM/RuntimeCalls.cpp
  Conversion/ToLLVM/SplitHostFunction.cpp
  Conversion/ToLLVM/Threads.cpp
  Conversion/ToLLVM/Upstream.cpp
  LINK SoftmaxEntry SoftmaxTransforms)

softmax_library(SoftmaxPipelines
  Pipelines/Dialects.cpp Pipelines/Export.cpp Pipelines/Pipelines.cpp Pipelines/Tosa.cpp
  LINK SoftmaxConversion SoftmaxTarget SoftmaxTransforms)

softmax_library(SoftmaxTarget
  Target/Backend.cpp Target/Descriptor.cpp Target/ExternalTools.cpp Target/Header.cpp
  Target/Object.cpp Target/Program.cpp Target/Versions.cpp
  LINK SoftmaxConversion)

# Users link this with the C compiler, so it uses neither LLVM nor the C++ library.
add_library(SoftmaxRuntime STATIC
  Runtime/Call.cpp Runtime/Driver.cpp Runtime/Launch.cpp Runtime/Status.cpp
  Runtime/Instructions.cpp Runtime/Overlap.cpp Runtime/Pack.cpp Runtime/Threads.cpp)
target_link_libraries(SoftmaxRuntime
  PRIVATE $<BUILD_INTERFACE:SoftmaxOptions> Threads::Threads ${CMAKE_DL_LIBS} m)
target_include_directories(SoftmaxRuntime INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
set_target_properties(SoftmaxRuntime PROPERTIES
  OUTPUT_NAME softmax_runtime CXX_VISIBILITY_PRESET hidden)

softmax_library(SoftmaxData Data/Npy.cpp Data/Tensor.cpp Data/Text.cpp)

softmax_library(SoftmaxEmulator
  Emulator/Assembly.cpp Emulator/Barriers.cpp Emulator/Copies.cpp Emulator/Fiber.cpp
  Emulator/Hooks.cpp Emulator/Instrument.cpp Emulator/Launch.cpp Emulator/Machine.cpp
  Emulator/Matrices.cpp Emulator/Memory.cpp Emulator/ProductRegisters.cpp Emulator/Warp.cpp
  Emulator/Warpgroup.cpp)
# It sets a macro ahead of the C library's headers.
set_source_files_properties(Emulator/Fiber.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

softmax_library(SoftmaxExecution
  Execution/CudaDevice.cpp Execution/Executable.cpp Execution/HostDevices.cpp
  Execution/Invocation.cpp
  Execution/Saving.cpp
  LINK SoftmaxData SoftmaxEmulator SoftmaxRuntime SoftmaxTarget)

softmax_shared_library(SoftmaxPlugin MODULE Plugin/Plugin.cpp LINK SoftmaxPipelines)
set_target_properties(SoftmaxPlugin PROPERTIES PREFIX "")

softmax_shared_library(SoftmaxCAPI SHARED
  CAPI/Cache.cpp CAPI/Compile.cpp CAPI/Cutting.cpp CAPI/Function.cpp CAPI/Listing.cpp CAPI/Message.cpp
  CAPI/Recovery.cpp
  LINK SoftmaxExecution SoftmaxPipelines)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/CAPI/Exports.map)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  list(APPEND exports ${CMAKE_CURRENT_SOURCE_DIR}/CAPI/TypeIds.map)
endif()
list(TRANSFORM exports PREPEND LINKER:--version-script= OUTPUT_VARIABLE scripts)
# The cache tells builds apart by their id.
target_link_options(SoftmaxCAPI PRIVATE ${scripts} LINKER:--build-id)
target_include_directories(SoftmaxCAPI INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
set_target_properties(SoftmaxCAPI PROPERTIES
  OUTPUT_NAME softmax_c SOVERSION 1 LINK_DEPENDS "${exports}")

if(NOT SOFTMAX_BUILD_RUNNER)
  return()
endif()

softmax_library(SoftmaxReference
  Reference/Array.cpp Reference/Bce.cpp Reference/Check.cpp Reference/CrossEntropy.cpp
  Reference/Distribution.cpp Reference/Elementwise.cpp Reference/Entropy.cpp Reference/Estimate.cpp
  Reference/Integer.cpp Reference/Interpreter.cpp Reference/Linear.cpp Reference/NamedCall.cpp Reference/NamedOps.cpp
  Reference/Sampling.cpp
  Reference/Reductions.cpp Reference/Rounding.cpp Reference/RowSet.cpp Reference/Rows.cpp Reference/Scalar.cpp
  Reference/Attention.cpp Reference/Slices.cpp Reference/StateOps.cpp Reference/Structured.cpp
  LINK SoftmaxData SoftmaxDialect ${MPFR_LIBRARY})
target_include_directories(SoftmaxReference SYSTEM PRIVATE ${MPFR_INCLUDE_DIR})
