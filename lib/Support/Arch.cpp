#include "softmax/Support/Arch.h"

using namespace mlir;
using namespace mlir::softmax;

FailureOr<Arch> softmax::lookupArch(StringRef name, Location loc) {
  for (Arch arch : {Arch{"sm_80", "+ptx80", 99 << 10, false},
                    Arch{"sm_90", "+ptx81", 99 << 10, true},
                    Arch{"sm_90a", "+ptx81", 227 << 10, true, true}})
    if (arch.name == name)
      return arch;
  return emitError(loc) << "unknown architecture '" << name
                        << "': expected sm_80, sm_90 or sm_90a (newer GPUs run "
                           "the PTX of the first two)";
}
