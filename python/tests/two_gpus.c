/* Adds two GPUs, their contexts and events to the stand-in driver in
 * test/Runtime/Inputs. It is linked first, so that its functions win. */

#include <stdint.h>
#include <stdio.h>

/* The context of GPU n is 10 + n if it is the primary one, and else 20 + n. */
static _Thread_local intptr_t current;

int cuCtxGetCurrent(intptr_t *context) { return *context = current, 0; }
int cuCtxSetCurrent(intptr_t context) { return current = context, 0; }
int cuCtxGetDevice(int *device) { return *device = current % 10, !current; }
int cuDeviceGet(int *device, int number) {
  return *device = number, number > 1;
}

int cuDevicePrimaryCtxRetain(intptr_t *context, int device) {
  return *context = 10 + device, 0;
}

int cuOccupancyMaxActiveClusters(int *count) { return *count = 8, 0; }

struct Config {
  unsigned shape[7];
  intptr_t stream;
};

int cuLaunchKernelEx(const struct Config *config) {
  printf("launch on %ld in %ld\n", config->stream, current);
  return 0;
}

int cuEventCreate(intptr_t *event) { return *event = 5, !current; }
int cuEventSynchronize(intptr_t event) { return event != 5 || !current; }
int cuEventDestroy_v2(intptr_t event) { return puts("event done"), 0; }

int cuEventRecord(intptr_t event, intptr_t stream) {
  printf("record %ld on %ld\n", event, stream);
  return 0;
}

int cuStreamWaitEvent(intptr_t stream, intptr_t event) {
  printf("%ld waits for %ld\n", stream, event);
  return 0;
}
