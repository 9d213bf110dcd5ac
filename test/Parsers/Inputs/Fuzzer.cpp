#include "Fuzzer.h"

// NOLINTBEGIN: the sanitizers choose these names.
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  fuzz({data, size});
  return 0;
}

/// LLVM's inlined allocators poison memory that its uninstrumented library
/// then hands out.
extern "C" const char *__asan_default_options() {
  return "allow_user_poisoning=0";
}
// NOLINTEND
