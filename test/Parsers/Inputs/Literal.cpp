#include "Fuzzer.h"

void fuzz(llvm::StringRef input) {
  for (mlir::Type element : getElementTypes())
    expectUsable(mlir::softmax::parseLiteral(input, element));
}
