// Loads kernels on their first use in each context, and launches them.

#include "softmax/Runtime/Driver.h"

#include <alloca.h>
#include <cinttypes>
#include <cstdlib>
#include <cstring>
#include <pthread.h>

using namespace softmaxrt;

constexpr int64_t kPortableClusterBlocks = 8;

namespace {

/// How many blocks of one size a context runs at once.
struct Room {
  Room *next;
  int64_t threads, cluster, sharedBytes, blocks;
};

/// A kernel in one context. `SoftmaxRtKernel::state` heads a list of these.
/// Both lists only grow at their heads, so they are read without a lock.
struct Instance {
  Instance *next;
  unsigned long long contextId;
  Handle library, function;
  bool allowsLargeClusters, allowsSharedMemory;
  Room *rooms;
};

/// Makes the stream's context current while it lives. That may be a green one,
/// which has only some of the multiprocessors of the thread's own context.
class CallContext {
public:
  explicit CallContext(const Driver &driver) : driver(driver) {
    // The handles up to 2 name the default streams of the current context.
    if (reinterpret_cast<uintptr_t>(getCall().stream) <= 2)
      handle = getContext(driver);
    else
      isBorrowed = driver.cuCtxGetCurrent(&previous) &&
                   driver.cuStreamGetCtx(getCall().stream, &handle) &&
                   handle != previous && driver.cuCtxSetCurrent(handle);
  }
  CallContext(const CallContext &) = delete;
  ~CallContext() {
    if (isBorrowed)
      (void)driver.cuCtxSetCurrent(previous);
  }

  /// Null after a failure.
  Handle get() const { return hasFailed() ? nullptr : handle; }

private:
  const Driver &driver;
  Handle handle = nullptr, previous = nullptr;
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

/// The kernel in `context`, ready for such clusters and shared memory.
static Instance *prepare(const Driver &driver, Handle context,
                         SoftmaxRtKernel *kernel, int64_t cluster,
                         int64_t sharedBytes) {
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
  // A kernel takes the same shared memory at every launch.
  if (instance && sharedBytes &&
      !setOnce(driver, instance, instance->allowsSharedMemory,
               kMaxDynamicSharedBytes, sharedBytes))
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
  return launch.tensorMaps <= kSoftmaxRtMaxTensorMaps ||
         fail(SOFTMAX_INCOMPATIBLE, "the kernel takes too many tensor maps");
}

void softmaxRtLaunch(SoftmaxRtKernel *kernel, const SoftmaxRtLaunch *launch) {
  const Driver *driver = hasFailed() ? nullptr : getDriver();
  if (!driver || !checkLimits(*launch))
    return;
  CallContext context(*driver);
  Instance *instance = prepare(*driver, context.get(), kernel, launch->cluster,
                               launch->sharedBytes);
  if (!instance)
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
  TensorMap encoded[kSoftmaxRtMaxTensorMaps];
  for (int64_t i = 0; i < launch->tensorMaps; ++i) {
    arguments[i] = &encoded[i];
    if (!encode(*driver,
                *reinterpret_cast<const SoftmaxRtTensorMap *>(
                    launch->getArguments()[i]),
                &encoded[i]))
      return;
  }
  (void)driver->cuLaunchKernelEx(&config, instance->function, arguments,
                                 nullptr);
}

int64_t softmaxRtRead(int64_t address, int64_t bytes) {
  const Driver *driver = hasFailed() ? nullptr : getDriver();
  if (!driver)
    return 0;
  CallContext context(*driver);
  int64_t bits = 0;
  bool hasRead =
      context.get() &&
      driver->cuMemcpyDtoHAsync(&bits, address, bytes, getCall().stream) &&
      driver->cuStreamSynchronize(getCall().stream);
  return hasRead ? bits : 0;
}

/// Those of `context`, which is current.
static int countMultiprocessors(const Driver &driver, Handle context) {
  if (driver.cuCtxGetDevResource.unchecked) {
    Resource share{};
    return driver.cuCtxGetDevResource(context, &share, kResourceMultiprocessors)
               ? static_cast<int>(share.multiprocessors)
               : 0;
  }
  // A driver that cannot say has no green contexts either.
  int device = 0, count = 0;
  return driver.cuCtxGetDevice(&device) &&
                 driver.cuDeviceGetAttribute(&count, kMultiprocessorCount,
                                             device)
             ? count
             : 0;
}

static int64_t countResident(const Driver &driver, Handle context,
                             Handle function, const Room &room) {
  auto threads = static_cast<unsigned>(room.threads);
  auto cluster = static_cast<unsigned>(room.cluster);
  int count = 0;
  if (cluster > 1) {
    LaunchAttribute attribute = inClustersOf(cluster);
    LaunchConfig config{.grid = {cluster, 1, 1},
                        .block = {threads, 1, 1},
                        .sharedBytes = static_cast<unsigned>(room.sharedBytes),
                        .stream = getCall().stream,
                        .attributes = &attribute,
                        .attributeCount = 1};
    const auto &query = driver.cuOccupancyMaxActiveClusters;
    int result = query.unchecked(&count, function, &config);
    if (result == kInvalidClusterSize || !checkResult(result, query.name))
      return 0;
    return count * room.cluster;
  }
  if (!driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(
          &count, function, static_cast<int>(threads), room.sharedBytes))
    return 0;
  return int64_t{count} * countMultiprocessors(driver, context);
}

int64_t softmaxRtResidentBlocksV2(SoftmaxRtKernel *kernel, int64_t threads,
                                  int64_t cluster, int64_t sharedBytes) {
  const Driver *driver = hasFailed() ? nullptr : getDriver();
  if (!driver)
    return 0;
  CallContext context(*driver);
  Instance *instance =
      prepare(*driver, context.get(), kernel, cluster, sharedBytes);
  if (!instance)
    return 0;
  Room *head = __atomic_load_n(&instance->rooms, __ATOMIC_ACQUIRE);
  for (const Room *known = head; known; known = known->next)
    if (known->threads == threads && known->cluster == cluster &&
        known->sharedBytes == sharedBytes)
      return known->blocks;

  Room room{head, threads, cluster, sharedBytes};
  room.blocks = countResident(*driver, context.get(), instance->function, room);
  if (hasFailed())
    return 0;
  // An answer that cannot be kept now is asked for again.
  if (auto *kept = static_cast<Room *>(malloc(sizeof(Room)))) {
    *kept = room;
    if (!__atomic_compare_exchange_n(&instance->rooms, &head, kept,
                                     /*weak=*/false, __ATOMIC_RELEASE,
                                     __ATOMIC_RELAXED))
      free(kept);
  }
  return room.blocks;
}

int64_t softmaxRtResidentBlocks(SoftmaxRtKernel *kernel, int64_t threads,
                                int64_t cluster) {
  return softmaxRtResidentBlocksV2(kernel, threads, cluster, /*sharedBytes=*/0);
}

void softmaxrt::unloadKernel(SoftmaxRtKernel *kernel) {
  auto *instance = static_cast<Instance *>(kernel->state);
  if (const Driver *driver = instance ? getDriver() : nullptr)
    (void)driver->cuLibraryUnload(instance->library);
  while (instance) {
    while (Room *room = instance->rooms) {
      instance->rooms = room->next;
      free(room);
    }
    Instance *next = instance->next;
    free(instance);
    instance = next;
  }
  kernel->state = nullptr;
}
