// What the libFuzzer targets share.

#ifndef SOFTMAX_TEST_PARSERS_FUZZER_H
#define SOFTMAX_TEST_PARSERS_FUZZER_H

#include "mlir/IR/Builders.h"
#include "softmax/Data/Tensor.h"

/// Each target defines this.
void fuzz(llvm::StringRef input);

inline llvm::SmallVector<mlir::Type> getElementTypes() {
  static mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  mlir::Builder b(&context);
  return {b.getF16Type(), b.getBF16Type(), b.getF32Type(), b.getF64Type(),
          b.getI1Type(),  b.getI8Type(),   b.getI64Type()};
}

/// A tensor that a parser has accepted can be printed, saved and read back.
inline void expectUsable(llvm::Expected<mlir::softmax::Tensor> tensor) {
  if (!tensor)
    return llvm::consumeError(tensor.takeError());
  print(*tensor, llvm::nulls());
  std::string saved;
  llvm::raw_string_ostream os(saved);
  writeNpy(*tensor, os);
  auto again = mlir::softmax::parseNpy(saved, tensor->getElementType());
  if (!again || again->getShape() != tensor->getShape() ||
      again->getBytes() != tensor->getBytes())
    llvm::report_fatal_error("the tensor does not survive being saved");
}

#endif // SOFTMAX_TEST_PARSERS_FUZZER_H
