/* Preloaded, this starts a program in the green context of streams.h. Its
 * default stream, and those that it creates, are then that context's. */

#include "streams.h"

__attribute__((constructor)) static void enterGreenContext(void) {
  CUcontext context;
  openContexts();
  DRIVER(cuCtxFromGreenCtx(&context, greenContext));
  DRIVER(cuCtxSetCurrent(context));
  /* Programs that this one starts, such as ptxas, need no context. */
  unsetenv("LD_PRELOAD");
}
