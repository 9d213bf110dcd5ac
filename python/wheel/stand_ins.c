/* What the wheel's library has in place of functions that it must not need. */

#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>

/* Registers a back end of LLVM that is left out. */
void softmaxOmitBackEnd(void) {}

/* The C++ library's random_device calls this, which glibc has only from 2.36.
 */
uint32_t arc4random(void) {
  uint32_t bits = 0;
  if (getentropy(&bits, sizeof(bits)) != 0)
    abort();
  return bits;
}
