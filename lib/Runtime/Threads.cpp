// Shares the tasks of a parallel loop among threads.

#include "softmax/Runtime/Status.h"

#include <algorithm>
#include <alloca.h>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <dlfcn.h>
#include <new>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

constexpr int64_t kMaxThreads = 256;
/// With fewer tasks, a thread would not earn the time that it takes to start.
constexpr int64_t kMinTasksPerThread = 2;
/// How long a thread polls before it sleeps. A wake-up takes about as long.
constexpr int64_t kSpinNanoseconds = 50'000;

/// The flags for rounding and for subnormal numbers, which are per thread.
#ifdef __x86_64__
static unsigned getFloatMode() { return _mm_getcsr(); }
static void setFloatMode(unsigned mode) { _mm_setcsr(mode); }
static void relax() { _mm_pause(); }
#else
static unsigned getFloatMode() { return 0; }
static void setFloatMode(unsigned) {}
static void relax() {}
#endif

namespace {

/// The tasks that one thread starts with. It has a cache line to itself.
struct Share {
  int64_t next, end;
  char padding[48];
};

struct Job {
  /// Does share `own`, which keeps a thread on the same memory from call to
  /// call, and then what is left of the others.
  void work(int64_t own) const;

  SoftmaxRtTask task;
  const void *context;
  Share *shares;
  int64_t threads;
  unsigned floatMode;
  softmaxrt::CallState *call;
};

/// The OpenMP runtime of the process. Its threads poll for long after each
/// loop, so threads of our own would have to fight them for the cores.
struct OpenMP {
  bool find();
  void run(const Job &job) const;

  std::atomic<void (*)(void (*)(void *), void *, unsigned, unsigned)> parallel;
  std::atomic<int (*)()> getThreadNumber, getMaxThreads;
};

/// Workers that serve one caller at a time. The caller works too, and waits
/// only for workers that have begun, so one that gets no core costs nothing.
class Pool {
public:
  void run(const Job &job);
  /// A thread that has called `run` is ending.
  void leave();
  void close();

private:
  static void *serve(void *number);
  void grow(int64_t size);
  void stop();

  /// The living threads that have called `run`.
  std::atomic<int64_t> callers = 0;
  /// Guards the workers and their number.
  pthread_mutex_t owner = PTHREAD_MUTEX_INITIALIZER;
  pthread_t workers[kMaxThreads] = {};
  int64_t started = 0;

  /// Guards writes to all that follows.
  pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t posted = PTHREAD_COND_INITIALIZER;
  pthread_cond_t done = PTHREAD_COND_INITIALIZER;
  const Job *current = nullptr;
  /// How many more workers the job can use, and how many are at it.
  std::atomic<int64_t> wanted = 0, busy = 0;
  bool stopping = false;
};

struct Settings {
  int64_t threads;
  /// Whether the user has given `threads` to this library in particular.
  bool isExplicit;
  /// In a child, GCC's OpenMP waits forever for the threads of the parent.
  bool isChild;
};

} // namespace

static constinit Pool pool;
static constinit OpenMP openMP{};
static Settings settings;
static pthread_once_t settingsRead = PTHREAD_ONCE_INIT;
static bool forked = false;
/// Is set in each of the pool's callers. Without it there are no workers.
static pthread_key_t isCaller;
static constinit std::atomic<bool> hasKey = false;

void Job::work(int64_t own) const {
  softmaxrt::SharedCall sharing(*call);
  unsigned ownMode = getFloatMode();
  setFloatMode(floatMode);
  for (int64_t step = 0; step < threads; ++step) {
    Share &share = shares[(own + step) % threads];
    std::atomic_ref next(share.next);
    while (next.load(std::memory_order_relaxed) < share.end)
      if (int64_t number = next.fetch_add(1, std::memory_order_relaxed);
          number < share.end)
        task(context, number);
  }
  setFloatMode(ownMode);
}

template <typename Function>
static bool lookUp(std::atomic<Function> &function, const char *name) {
  if (!function)
    function = reinterpret_cast<Function>(dlsym(RTLD_DEFAULT, name));
  return function;
}

/// GCC's, LLVM's and Intel's runtimes all have these. One may come at any time.
bool OpenMP::find() {
  return lookUp(parallel, "GOMP_parallel") &&
         lookUp(getThreadNumber, "omp_get_thread_num") &&
         lookUp(getMaxThreads, "omp_get_max_threads");
}

void OpenMP::run(const Job &job) const {
  auto work = [](void *erased) {
    const Job &shared = *static_cast<const Job *>(erased);
    if (int own = openMP.getThreadNumber.load()(); own < shared.threads)
      shared.work(own);
  };
  // Takes the whole team: for a smaller one, the runtime would end threads.
  parallel.load()(work, const_cast<Job *>(&job), /*threads=*/0, /*flags=*/0);
}

static int64_t getNanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

template <typename Predicate>
static void spinUntil(Predicate holds) {
  for (int64_t end = getNanoseconds() + kSpinNanoseconds;
       !holds() && getNanoseconds() < end;)
    relax();
}

/// The lock is only ever held for a moment.
static void acquire(pthread_mutex_t &lock) {
  bool held = false;
  spinUntil([&] { return held = pthread_mutex_trylock(&lock) == 0; });
  if (!held)
    pthread_mutex_lock(&lock);
}

void *Pool::serve(void *number) {
  for (;;) {
    spinUntil([] { return pool.wanted > 0; });
    acquire(pool.lock);
    while (pool.wanted == 0 && !pool.stopping)
      pthread_cond_wait(&pool.posted, &pool.lock);
    if (pool.stopping)
      break;
    const Job *job = pool.current;
    --pool.wanted;
    ++pool.busy;
    pthread_mutex_unlock(&pool.lock);

    job->work(reinterpret_cast<intptr_t>(number));
    acquire(pool.lock);
    if (--pool.busy == 0)
      pthread_cond_signal(&pool.done);
    pthread_mutex_unlock(&pool.lock);
  }
  pthread_mutex_unlock(&pool.lock);
  return nullptr;
}

/// Makes do with the threads that it gets. They take none of the host's
/// signals.
void Pool::grow(int64_t size) {
  if (started >= size)
    return;
  sigset_t all, own;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &own);
  while (started < size &&
         pthread_create(&workers[started], nullptr, serve,
                        reinterpret_cast<void *>(started + 1)) == 0)
    pthread_setname_np(workers[started++], "softmax");
  pthread_sigmask(SIG_SETMASK, &own, nullptr);
}

void Pool::run(const Job &job) {
  if (!hasKey || !pthread_getspecific(isCaller)) {
    if (!hasKey || pthread_setspecific(isCaller, this) != 0)
      return job.work(0);
    ++callers;
  }
  // If another caller has the workers, the cores are busy anyway.
  if (pthread_mutex_trylock(&owner) != 0)
    return job.work(0);
  grow(job.threads - 1);
  acquire(lock);
  current = &job;
  wanted = job.threads - 1;
  pthread_mutex_unlock(&lock);
  if (job.threads > started)
    pthread_cond_broadcast(&posted);
  else
    for (int64_t worker = 1; worker < job.threads; ++worker)
      pthread_cond_signal(&posted);

  job.work(0);
  spinUntil([&] { return busy == 0; });
  acquire(lock);
  wanted = 0;
  while (busy > 0)
    pthread_cond_wait(&done, &lock);
  pthread_mutex_unlock(&lock);
  pthread_mutex_unlock(&owner);
}

void Pool::stop() {
  acquire(lock);
  stopping = true;
  pthread_mutex_unlock(&lock);
  pthread_cond_broadcast(&posted);
  for (; started > 0; --started)
    pthread_join(workers[started - 1], nullptr);
  stopping = false;
}

/// The workers end with their last caller. If `main` has left by
/// `pthread_exit`, they would keep the process alive, and deaf to signals.
void Pool::leave() {
  // Whoever has the workers instead is a new caller, or is closing the pool,
  // or is stopping them for the caller before.
  if (--callers > 0 || pthread_mutex_trylock(&owner) != 0)
    return;
  stop();
  pthread_mutex_unlock(&owner);
}

/// Keeps `owner` for good, so any later call runs on its own thread. If another
/// thread is in a call, the process is exiting, and will end the workers
/// itself.
void Pool::close() {
  if (pthread_mutex_trylock(&owner) == 0)
    stop();
}

/// The positive number that a variable starts with, or 0.
static int64_t readCount(const char *variable) {
  const char *text = std::getenv(variable);
  return text ? std::max(std::strtol(text, nullptr, 10), 0L) : 0;
}

static int64_t countCores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0
             ? CPU_COUNT(&allowed)
             : sysconf(_SC_NPROCESSORS_ONLN);
}

/// Whether the process may have been forked before this library was loaded.
static bool mayBeForked() {
  constexpr unsigned long kForkedWithoutExec = 0x40;
  char line[512] = "";
  FILE *file = std::fopen("/proc/self/stat", "re");
  if (!file)
    return true;
  line[std::fread(line, 1, sizeof(line) - 1, file)] = '\0';
  std::fclose(file);
  // The flags are the seventh field after the program's name.
  const char *field = std::strrchr(line, ')');
  for (int skipped = 0; field && skipped < 7; ++skipped)
    field = std::strchr(field + 1, ' ');
  return !field || (std::strtoul(field, nullptr, 10) & kForkedWithoutExec);
}

static void readSettings() {
  int64_t own = readCount("SOFTMAX_NUM_THREADS");
  int64_t limit = readCount("OMP_NUM_THREADS");
  settings = {own ? own : std::min(countCores(), limit ? limit : kMaxThreads),
              own != 0, forked || mayBeForked()};
}

/// A child has none of the workers, and its locks may be in any state.
static void startAfresh() {
  new (&pool) Pool;
  settingsRead = PTHREAD_ONCE_INIT;
  forked = true;
  if (hasKey)
    pthread_setspecific(isCaller, nullptr);
}

__attribute__((constructor)) static void onLoad() {
  pthread_atfork(nullptr, nullptr, startAfresh);
  hasKey = pthread_key_create(&isCaller, [](void *) { pool.leave(); }) == 0;
}

/// No worker may outlive the code that it runs.
__attribute__((destructor)) static void onUnload() {
  pool.close();
  if (hasKey.exchange(false))
    pthread_key_delete(isCaller);
}

void softmaxRtParallel(SoftmaxRtTask task, const void *context, int64_t count) {
  int64_t threads = std::min(count / kMinTasksPerThread, kMaxThreads);
  bool usesOpenMP = false;
  if (threads > 1) {
    pthread_once(&settingsRead, readSettings);
    bool followsOpenMP = !settings.isExplicit && openMP.find();
    usesOpenMP = followsOpenMP && !settings.isChild;
    if (followsOpenMP)
      threads = std::min<int64_t>(threads, openMP.getMaxThreads.load()());
    if (!usesOpenMP)
      threads = std::min(threads, settings.threads);
  }
  if (threads <= 1) {
    for (int64_t number = 0; number < count; ++number)
      task(context, number);
    return;
  }

  auto *shares = static_cast<Share *>(alloca(threads * sizeof(Share)));
  for (int64_t own = 0; own < threads; ++own)
    shares[own] = {count * own / threads, count * (own + 1) / threads};
  Job job{task,    context,        shares,
          threads, getFloatMode(), &softmaxrt::getCall()};
  usesOpenMP ? openMP.run(job) : pool.run(job);
}
