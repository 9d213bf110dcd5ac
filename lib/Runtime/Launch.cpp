// Loads kernels on their first use in each context, and launches them.

#include "softmax/Runtime/Driver.h"

#include <alloca.h>
#include <cstdlib>
#include <pthread.h>

using namespace softmaxrt;

constexpr int64_t kPortableClusterBlocks = 8;
constexpr int kInvalidClusterSize = 912;

namespace {

/// A kernel in one context. `SoftmaxRtKernel::state` heads a list of these,
/// which only grows at its head, so it is read without a lock.
struct Instance {
  Instance *next;
  unsigned long long contextId;
  Handle library, function;
  bool allowsLargeClusters, allowsSharedMemory;
  /// The last answer of `softmaxRtResidentBlocks`, below its question.
  uint64_t resident;
};

} // namespace

static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

static Instance *find(SoftmaxRtKernel *kernel, unsigned long long contextId) {
  auto *instance = static_cast<Instance *>(
      __atomic_load_n(&kernel->state, __ATOMIC_ACQUIRE));
  while (instance && instance->contextId != contextId)
    instance = instance->next;
  return instance;
}

static Instance *load(const Driver &driver, SoftmaxRtKernel *kernel,
                      unsigned long long contextId) {
  auto *head = static_cast<Instance *>(kernel->state);
  Instance loaded{head, contextId, head ? head->library : nullptr};
  if (!head &&
      !driver.cuLibraryLoadData(&loaded.library, kernel->image, nullptr,
                                nullptr, 0, nullptr, nullptr, 0))
    return nullptr;
  Handle anyContext = nullptr;
  if (driver.cuLibraryGetKernel(&anyContext, loaded.library, kernel->name) &&
      driver.cuKernelGetFunction(&loaded.function, anyContext)) {
    if (auto *instance = static_cast<Instance *>(malloc(sizeof(Instance)))) {
      *instance = loaded;
      __atomic_store_n(&kernel->state, instance, __ATOMIC_RELEASE);
      return instance;
    }
    fail(SOFTMAX_DEVICE_ERROR, "out of host memory");
  }
  if (!head)
    (void)driver.cuLibraryUnload(loaded.library);
  return nullptr;
}

/// Sets an attribute of the kernel, unless `isSet` says that it has been.
static bool setOnce(const Driver &driver, Instance *instance, bool &isSet,
                    int attribute, int64_t value) {
  if (__atomic_load_n(&isSet, __ATOMIC_ACQUIRE))
    return true;
  if (!driver.cuFuncSetAttribute(instance->function, attribute,
                                 static_cast<int>(value)))
    return false;
  __atomic_store_n(&isSet, true, __ATOMIC_RELEASE);
  return true;
}

/// The kernel in the current context, ready for clusters of the given size.
static Instance *prepare(const Driver &driver, SoftmaxRtKernel *kernel,
                         int64_t cluster) {
  Handle context = getContext(driver);
  unsigned long long contextId = 0;
  if (!context || !driver.cuCtxGetId(context, &contextId))
    return nullptr;
  Instance *instance = find(kernel, contextId);
  if (!instance) {
    pthread_mutex_lock(&loading);
    instance = find(kernel, contextId);
    if (!instance)
      instance = load(driver, kernel, contextId);
    pthread_mutex_unlock(&loading);
  }
  if (instance && cluster > kPortableClusterBlocks &&
      !setOnce(driver, instance, instance->allowsLargeClusters,
               kNonPortableClusterSizeAllowed, 1))
    return nullptr;
  return instance;
}

static LaunchAttribute inClustersOf(int64_t blocks) {
  return {kLaunchClusterDimension, {static_cast<unsigned>(blocks), 1, 1}};
}

/// A graph can capture launches that overlap from CUDA 12.3 on.
static bool canOverlap(const Driver &driver) {
  int version = 0;
  return driver.cuDriverGetVersion(&version) && version >= 12030;
}

static bool encode(const Driver &driver, const SoftmaxRtTensorMap &map,
                   void *encoded) {
  constexpr int kUint16 = 1, kSwizzle128 = 3, kPromoteTo128 = 2;
  const unsigned box[] = {64, static_cast<unsigned>(map.rows), 1, 1, 1};
  const unsigned steps[] = {1, 1, 1, 1, 1};
  return driver.cuTensorMapEncodeTiled(
      encoded, kUint16, map.rank, map.address, map.sizes, map.strides, box,
      steps, /*interleave=*/0, kSwizzle128, kPromoteTo128, /*fill=*/0);
}

void softmaxRtLaunch(SoftmaxRtKernel *kernel, const SoftmaxRtLaunch *launch) {
  const Driver *driver = hasFailed() ? nullptr : getDriver();
  Instance *instance =
      driver ? prepare(*driver, kernel, launch->cluster) : nullptr;
  // A kernel takes the same shared memory at every launch.
  if (!instance || (launch->sharedBytes &&
                    !setOnce(*driver, instance, instance->allowsSharedMemory,
                             kMaxDynamicSharedBytes, launch->sharedBytes)))
    return;
  LaunchAttribute attributes[3];
  LaunchConfig config{.sharedBytes = static_cast<unsigned>(launch->sharedBytes),
                      .stream = getCall().stream,
                      .attributes = attributes};
  for (int axis = 0; axis < 3; ++axis) {
    config.grid[axis] = launch->grid[axis];
    config.block[axis] = launch->block[axis];
  }
  if (launch->cluster)
    attributes[config.attributeCount++] = inClustersOf(launch->cluster);
  if (launch->cooperative)
    attributes[config.attributeCount++] = {kLaunchCooperative, {1}};

  if (launch->overlaps && canOverlap(*driver))
    attributes[config.attributeCount++] = {kLaunchProgrammaticSerialization,
                                           {1}};

  auto **arguments = static_cast<void **>(
      alloca((launch->argumentCount + 1) * sizeof(void *)));
  for (int64_t i = 0; i < launch->argumentCount; ++i)
    arguments[i] = const_cast<int64_t *>(launch->getArguments() + i);
  // Queries, keys and values.
  alignas(128) char encoded[3][128];
  for (int64_t i = 0; i < launch->tensorMaps; ++i) {
    arguments[i] = encoded[i];
    if (!encode(*driver,
                *reinterpret_cast<const SoftmaxRtTensorMap *>(
                    launch->getArguments()[i]),
                encoded[i]))
      return;
  }
  (void)driver->cuLaunchKernelEx(&config, instance->function, arguments,
                                 nullptr);
}

static int countResident(const Driver &driver, Handle function,
                         unsigned threads, unsigned cluster) {
  int count = 0;
  if (cluster > 1) {
    LaunchAttribute attribute = inClustersOf(cluster);
    LaunchConfig config{{cluster, 1, 1}, {threads, 1, 1}, 0,
                        nullptr,         &attribute,      1};
    const auto &query = driver.cuOccupancyMaxActiveClusters;
    int result = query.unchecked(&count, function, &config);
    if (result == kInvalidClusterSize || !checkResult(result, query.name))
      return 0;
    return count * static_cast<int>(cluster);
  }
  int device = 0, multiprocessors = 0;
  if (!driver.cuCtxGetDevice(&device) ||
      !driver.cuDeviceGetAttribute(&multiprocessors, kMultiprocessorCount,
                                   device) ||
      !driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(
          &count, function, static_cast<int>(threads), 0))
    return 0;
  return count * multiprocessors;
}

int64_t softmaxRtResidentBlocks(SoftmaxRtKernel *kernel, int64_t threads,
                                int64_t cluster) {
  const Driver *driver = hasFailed() ? nullptr : getDriver();
  Instance *instance = driver ? prepare(*driver, kernel, cluster) : nullptr;
  if (!instance)
    return 0;
  uint64_t question = threads << 16 | cluster;
  uint64_t known = __atomic_load_n(&instance->resident, __ATOMIC_RELAXED);
  if (known >> 32 == question)
    return static_cast<uint32_t>(known);
  int count = countResident(*driver, instance->function, threads, cluster);
  if (!hasFailed())
    __atomic_store_n(&instance->resident, question << 32 | count,
                     __ATOMIC_RELAXED);
  return count;
}

void softmaxrt::unloadKernel(SoftmaxRtKernel *kernel) {
  auto *instance = static_cast<Instance *>(kernel->state);
  if (const Driver *driver = instance ? getDriver() : nullptr)
    (void)driver->cuLibraryUnload(instance->library);
  while (instance) {
    Instance *next = instance->next;
    free(instance);
    instance = next;
  }
  kernel->state = nullptr;
}
