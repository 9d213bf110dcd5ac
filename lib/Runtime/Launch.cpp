// Loads kernels on their first use in each context, and launches them.

#include "softmax/Runtime/Driver.h"

#include <alloca.h>
#include <cinttypes>
#include <cstdlib>
#include <cstring>
#include <pthread.h>

using namespace softmaxrt;

constexpr int64_t kPortableClusterBlocks = 8;
/// Queries, keys and values.
constexpr int64_t kMaxTensorMaps = 3;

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

/// The context that the call's kernels run in. A thread that has none borrows
/// the stream's, and gives it back, since its next stream may be another GPU's.
class CallContext {
public:
  explicit CallContext(const Driver &driver) : driver(driver) {
    if (!driver.cuCtxGetCurrent(&handle) || handle)
      return;
    if (!hasOwnStream())
      handle = getContext(driver);
    else
      isBorrowed = driver.cuStreamGetCtx(getCall().stream, &handle) &&
                   driver.cuCtxSetCurrent(handle);
  }
  CallContext(const CallContext &) = delete;
  ~CallContext() {
    if (isBorrowed)
      (void)driver.cuCtxSetCurrent(nullptr);
  }

  /// Null after a failure.
  Handle get() const { return hasFailed() ? nullptr : handle; }

  bool isForeignStream() const {
    Handle owner = nullptr;
    return hasOwnStream() &&
           driver.cuStreamGetCtx.unchecked(getCall().stream, &owner) == 0 &&
           owner != handle;
  }

private:
  /// The handles up to 2 name default streams, which have no context.
  static bool hasOwnStream() {
    return reinterpret_cast<uintptr_t>(getCall().stream) > 2;
  }

  const Driver &driver;
  Handle handle = nullptr;
  bool isBorrowed = false;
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

/// PTX runs on its target and on newer GPUs, but on the target alone if that
/// ends in `a`. The driver would only say that it cannot compile it.
static bool checkTarget(const Driver &driver, const char *ptx) {
  constexpr char kDirective[] = "\n.target sm_";
  const char *directive = strstr(ptx, kDirective);
  if (!directive)
    return true;
  char *suffix = nullptr;
  long target = strtol(directive + strlen(kDirective), &suffix, 10);
  bool isExact = *suffix == 'a';
  int device = 0, major = 0, minor = 0;
  if (!driver.cuCtxGetDevice(&device) ||
      !driver.cuDeviceGetAttribute(&major, kComputeCapabilityMajor, device) ||
      !driver.cuDeviceGetAttribute(&minor, kComputeCapabilityMinor, device))
    return false;
  int found = 10 * major + minor;
  return (isExact ? found == target : found >= target) ||
         fail(SOFTMAX_INCOMPATIBLE,
              "the kernel was compiled for sm_%ld%s, which needs a GPU of "
              "compute capability %ld.%ld%s, but GPU %d has %d.%d",
              target, isExact ? "a" : "", target / 10, target % 10,
              isExact ? " exactly" : " or newer", device, major, minor);
}

static Instance *load(const Driver &driver, SoftmaxRtKernel *kernel,
                      unsigned long long contextId) {
  if (!checkTarget(driver, kernel->image))
    return nullptr;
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

/// The kernel in `context`, ready for clusters of the given size.
static Instance *prepare(const Driver &driver, Handle context,
                         SoftmaxRtKernel *kernel, int64_t cluster) {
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
                   TensorMap *encoded) {
  const unsigned box[] = {64, static_cast<unsigned>(map.rows), 1, 1, 1};
  const unsigned steps[] = {1, 1, 1, 1, 1};
  return driver.cuTensorMapEncodeTiled(
      encoded, kTensorMapUint16, map.rank, map.address, map.sizes, map.strides,
      box, steps, /*interleave=*/0, kTensorMapSwizzle128,
      kTensorMapPromoteTo128, /*fill=*/0);
}

/// The driver takes 32 bits of each size, and would not miss the others.
static bool checkLimits(const SoftmaxRtLaunch &launch) {
  constexpr int64_t kMaxGrid[] = {INT32_MAX, 65535, 65535};
  for (int axis = 0; axis < 3; ++axis)
    if (launch.grid[axis] > kMaxGrid[axis])
      return fail(SOFTMAX_BAD_ARGUMENT,
                  "the inputs need %" PRId64 " blocks along axis %d of a grid, "
                  "but CUDA allows %" PRId64,
                  launch.grid[axis], axis, kMaxGrid[axis]);
  return launch.tensorMaps <= kMaxTensorMaps ||
         fail(SOFTMAX_INCOMPATIBLE, "the kernel takes too many tensor maps");
}

void softmaxRtLaunch(SoftmaxRtKernel *kernel, const SoftmaxRtLaunch *launch) {
  const Driver *driver = hasFailed() ? nullptr : getDriver();
  if (!driver || !checkLimits(*launch))
    return;
  CallContext context(*driver);
  Instance *instance = prepare(*driver, context.get(), kernel, launch->cluster);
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
  TensorMap encoded[kMaxTensorMaps];
  for (int64_t i = 0; i < launch->tensorMaps; ++i) {
    arguments[i] = &encoded[i];
    if (!encode(*driver,
                *reinterpret_cast<const SoftmaxRtTensorMap *>(
                    launch->getArguments()[i]),
                &encoded[i]))
      return;
  }
  const auto &start = driver->cuLaunchKernelEx;
  int result = start.unchecked(&config, instance->function, arguments, nullptr);
  if (!checkResult(result, start.name) && context.isForeignStream()) {
    char *message = getCall().message;
    strncat(message, "; the stream is not of the thread's current context",
            sizeof(CallState::message) - strlen(message) - 1);
  }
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
  if (!driver)
    return 0;
  CallContext context(*driver);
  Instance *instance = prepare(*driver, context.get(), kernel, cluster);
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
