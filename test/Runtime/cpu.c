// clang-format off
// Code compiled ahead of time for the CPU, and its threads.

// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: softmax-compile %S/Inputs/cpu.mlir --device=cpu --emit=shared -o librows.so --header=rows.h
// RUN: ldd librows.so | FileCheck %s --check-prefix=NEEDS --implicit-check-not='{{LLVM|MLIR|stdc|omp}}'
// NEEDS: libc.so
// RUN: cc -I. -Wall -Werror %s -ldl -lm -pthread -o test

// Each run prints a hash of its results. The argument is the workers it expects.
// RUN: env SOFTMAX_NUM_THREADS=1 ./test 0 > one
// RUN: env SOFTMAX_NUM_THREADS=5 OMP_NUM_THREADS=1 ./test 4 | diff - one
// RUN: env OMP_NUM_THREADS=1 ./test 0 | diff - one
// RUN: env SOFTMAX_NUM_THREADS=none ./test 0 pinned | diff - one

// The versions for older CPUs give the same bits.
// RUN: softmax-compile %S/Inputs/cpu.mlir --device=cpu --emit=object -o rows.o
// RUN: echo 'long __real_softmaxRtCpuLevel(void); long __wrap_softmaxRtCpuLevel(void) { return __real_softmaxRtCpuLevel() < MOST ? 1 : MOST; }' > level.c
// DEFINE: %{link} = cc -shared -fPIC level.c rows.o %runtime -Wl,--wrap=softmaxRtCpuLevel -ldl -lm -pthread -o librows.so
// RUN: %{link} -DMOST=3 && env SOFTMAX_NUM_THREADS=2 ./test 1 | diff - one
// RUN: %{link} -DMOST=1 && env SOFTMAX_NUM_THREADS=2 ./test 1 | diff - one

// RUN: not softmax-compile %S/Inputs/cpu.mlir --device=cpu --emit=ptx -o - 2>&1 | FileCheck %s --check-prefix=PTX
// PTX: error: --device=cpu: expected --emit=llvm, --emit=object or --emit=shared
// clang-format on

#define _GNU_SOURCE
#include "Inputs/expect.h"
#include "rows.h"

#include <dirent.h>
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static __typeof__(softmax_rows) *call;
static __typeof__(softmax_rows_query) *query;

static void *load(void) {
  void *library = dlopen("./librows.so", RTLD_NOW);
  EXPECT(library);
  call = dlsym(library, "softmax_rows");
  query = dlsym(library, "softmax_rows_query");
  return library;
}

static int countWorkers(void) {
  int count = -1;
  DIR *threads = opendir("/proc/self/task");
  for (struct dirent *each; (each = readdir(threads));)
    count += each->d_name[0] != '.';
  closedir(threads);
  return count;
}

/* A thread that has been joined may be listed for a moment longer. */
static void expectWorkers(int count) {
  for (int waited = 0; countWorkers() != count && waited < 5000; ++waited)
    usleep(1000);
  EXPECT(countWorkers() == count);
}

static uint64_t mix(uint64_t hash, const void *data, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i)
    hash = hash * 1000003 + ((const unsigned char *)data)[i];
  return hash;
}

/* Checks that each row sums to 1, and returns a hash of the results. */
static uint64_t run(int64_t rows, int64_t width) {
  int64_t sizes[] = {rows, width}, count = rows * width;
  float *x = malloc(count * sizeof *x), *y = calloc(count, sizeof *y);
  uint16_t *entropies = calloc(rows, sizeof *entropies);
  for (int64_t i = 0; i < count; ++i)
    x[i] = (float)(i * 7919 % 1009) / 100;
  SoftmaxTensor input = {x, sizes}, outputs[] = {{y}, {entropies}};
  size_t bytes = 0;
  EXPECT(query(&input, NULL, &bytes) == SOFTMAX_OK);
  void *workspace = malloc(bytes);
  EXPECT(call(&input, outputs, workspace, bytes, NULL) == SOFTMAX_OK);
  for (int64_t row = 0; row < rows; ++row) {
    double sum = 0;
    for (int64_t i = 0; i < width; ++i)
      sum += y[row * width + i];
    EXPECT(fabs(sum - 1) < 4e-6 && entropies[row] != 0);
  }
  uint64_t hash =
      mix(mix(0, y, count * sizeof *y), entropies, rows * sizeof *entropies);
  free(workspace), free(entropies), free(y), free(x);
  return hash;
}

static uint64_t runLarge(void) {
  return run(5001, 10) ^ run(61, 1000) ^ run(1, 100003);
}

static void *repeat(void *expected) {
  for (int round = 0; round < 5; ++round)
    EXPECT(runLarge() == *(uint64_t *)expected);
  return NULL;
}

int main(int argc, char **argv) {
  int workers = atoi(argv[1]);
  alarm(120);
  if (argc > 2) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    EXPECT(sched_setaffinity(0, sizeof one, &one) == 0);
  }
  void *library = load();
  run(8, 1000);
  expectWorkers(0);
  uint64_t hash = runLarge();
  expectWorkers(workers);

  // Callers run side by side, and meanwhile the process forks.
  pthread_t callers[3];
  for (int i = 0; i < 3; ++i)
    EXPECT(pthread_create(&callers[i], NULL, repeat, &hash) == 0);
  for (int i = 0, status; i < 3; ++i) {
    if (fork() == 0) {
      alarm(120);
      EXPECT(runLarge() == hash);
      expectWorkers(workers);
      exit(0);
    }
    EXPECT(wait(&status) > 0 && status == 0);
  }
  for (int i = 0; i < 3; ++i)
    EXPECT(pthread_join(callers[i], NULL) == 0);

  // A process ends with its last thread, so the workers must end with `main`.
  pid_t child = fork();
  if (child == 0) {
    runLarge();
    expectWorkers(workers);
    pthread_exit(NULL);
  }
  int status = -1;
  for (int waited = 0; !waitpid(child, &status, WNOHANG); usleep(1000))
    if (++waited == 60000)
      kill(child, SIGKILL);
  EXPECT(status == 0);

  EXPECT(dlclose(library) == 0);
  expectWorkers(0);
  load();
  EXPECT(runLarge() == hash);
  printf("%llx\n", (unsigned long long)hash);
  return 0;
}
