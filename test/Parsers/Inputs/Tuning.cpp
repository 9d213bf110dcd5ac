#include "../../../lib/Transforms/Schedule/TuningTable.h"
#include "Fuzzer.h"
#include "softmax/Dialect/SoftmaxOps.h"

#include <sys/mman.h>
#include <unistd.h>

using namespace mlir;
using namespace mlir::softmax;

void fuzz(StringRef input) {
  static int file = memfd_create("tuning", 0);
  if (ftruncate(file, 0) != 0 ||
      pwrite(file, input.data(), input.size(), 0) != std::ssize(input))
    llvm::report_fatal_error("cannot write the tuning file");
  // A context keeps every attribute that it has seen.
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<SoftmaxDialect>();
  bool isExplained = false;
  ScopedDiagnosticHandler handler(&context,
                                  [&](Diagnostic &) { isExplained = true; });
  Arch arch = lookupArch("sm_90", UnknownLoc::get(&context)).value_or(Arch());
  std::string path = "/proc/self/fd/" + std::to_string(file);
  if (failed(TuningTable::load(path, arch, &context)) && !isExplained)
    llvm::report_fatal_error("the file was refused without a message");
}
