// The files that a program can become.

#ifndef SOFTMAX_TARGET_EMIT_H
#define SOFTMAX_TARGET_EMIT_H

#include "softmax/Target/Program.h"

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace mlir::softmax {

/// The PTX of all kernels, or of the one that is named.
Expected<std::string> emitPtx(const Program &program, StringRef kernel = "");

/// Runs the CUDA Toolkit's `ptxas`.
Expected<std::string> emitCubin(const Program &program);

/// Host code with the PTX in it. Each entry is exported under `prefix`. It must
/// be linked with the runtime. Uses the program's host module up.
Expected<std::string> emitObject(Program &program, StringRef prefix);

/// The same as LLVM IR.
Expected<std::string> emitLLVM(Program &program, StringRef prefix);

/// The first step of both: adds the PTX and the C functions to the host module.
Error exportEntries(Program &program, StringRef prefix);

/// Links the object with `runtime`, an archive, by running the C compiler.
Expected<std::string> emitSharedLibrary(Program &program, StringRef prefix,
                                        StringRef runtime);

/// Declares what `emitObject` exports.
Expected<std::string> emitHeader(const Program &program, StringRef prefix);

/// The C name of each entry. Fails if two exported symbols would be the same.
Expected<SmallVector<std::string>> getExportedNames(const Program &program,
                                                    StringRef prefix);

/// Runs LLVM's passes, given in the syntax of `opt`.
void optimize(llvm::Module &module, llvm::TargetMachine &machine,
              StringRef passes);

/// Assembly or an object file.
Expected<std::string> generateCode(llvm::Module &module,
                                   llvm::TargetMachine &machine, bool assembly);

} // namespace mlir::softmax

#endif // SOFTMAX_TARGET_EMIT_H
