// Compiles only if what Driver.h restates agrees with cuda.h.

#include <cuda.h>

#include "softmax/Runtime/Driver.h"

#include <cstddef>
#include <string_view>
#include <type_traits>

using namespace softmaxrt;

static_assert(kMultiprocessorCount == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(kComputeCapabilityMajor ==
              CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(kComputeCapabilityMinor ==
              CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(kNonPortableClusterSizeAllowed ==
              CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED);
static_assert(kMaxDynamicSharedBytes ==
              CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(kLaunchCooperative == CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
static_assert(kLaunchClusterDimension == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
static_assert(kLaunchProgrammaticSerialization ==
              CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
static_assert(kTensorMapUint16 == CU_TENSOR_MAP_DATA_TYPE_UINT16);
static_assert(kTensorMapSwizzle128 == CU_TENSOR_MAP_SWIZZLE_128B);
static_assert(kTensorMapPromoteTo128 == CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
static_assert(CU_TENSOR_MAP_INTERLEAVE_NONE == 0 &&
              CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE == 0);
static_assert(kNoBinaryForGpu == CUDA_ERROR_NO_BINARY_FOR_GPU);
static_assert(kInvalidPtx == CUDA_ERROR_INVALID_PTX);
static_assert(kUnsupportedPtxVersion == CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
static_assert(kInvalidClusterSize == CUDA_ERROR_INVALID_CLUSTER_SIZE);

static_assert(sizeof(TensorMap) == sizeof(CUtensorMap) &&
              alignof(TensorMap) >= alignof(CUtensorMap));
static_assert(kResourceMultiprocessors == CU_DEV_RESOURCE_TYPE_SM);
static_assert(sizeof(Resource) == sizeof(CUdevResource));
static_assert(offsetof(Resource, multiprocessors) ==
              offsetof(CUdevResource, sm.smCount));
static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(offsetof(LaunchAttribute, value) ==
              offsetof(CUlaunchAttribute, value));
static_assert(sizeof(LaunchConfig) == sizeof(CUlaunchConfig));
#define SAME_FIELD(ours, theirs)                                               \
  static_assert(offsetof(LaunchConfig, ours) ==                                \
                offsetof(CUlaunchConfig, theirs))
SAME_FIELD(grid, gridDimX);
SAME_FIELD(block, blockDimX);
SAME_FIELD(sharedBytes, sharedMemBytes);
SAME_FIELD(stream, hStream);
SAME_FIELD(attributes, attrs);
SAME_FIELD(attributeCount, numAttrs);

/// Whether the two are passed alike. A `void *` stands for any pointer.
template <typename Ours, typename Theirs>
constexpr bool agree() {
  using Pointee = std::remove_pointer_t<Ours>;
  if constexpr (std::is_void_v<Pointee>)
    return sizeof(Theirs) == sizeof(void *);
  else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>)
    return agree<Pointee, std::remove_pointer_t<Theirs>>();
  else
    return sizeof(Ours) == sizeof(Theirs) &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
}

template <>
constexpr bool agree<const void *, const void *>() {
  return true;
}

template <typename... Ours, typename... Theirs>
constexpr bool agree(Checked<Ours...>, CUresult (*)(Theirs...)) {
  return (agree<Ours, Theirs>() && ...);
}

/// cuda.h picks the version of a function with a macro. We load the same one,
/// but for those that came after CUDA 12.0.
constexpr bool isCurrent(std::string_view ours, std::string_view theirs) {
  return ours == theirs || ours == "cuEventElapsedTime";
}

#define QUOTE(name) #name
#define COMPARE(name, suffix, ...)                                             \
  static_assert(agree(Checked<__VA_ARGS__>{}, &name), #name);                  \
  static_assert(isCurrent(#name suffix, QUOTE(name)), #name);
SOFTMAX_DRIVER_FUNCTIONS(COMPARE)
static_assert(agree(Driver{}.cuCtxGetDevResource, &cuCtxGetDevResource));
