// Saves an executable as strings, and loads it without running the passes.

#include "mlir/AsmParser/AsmParser.h"
#include "softmax/Execution/Executable.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/ExecutionEngine/Orc/ThreadSafeModule.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {
/// The saved parts. The names of the kernels come last.
enum Part {
  Name,
  Signature,
  InPlace,
  Descriptor,
  Chip,
  Features,
  HostObject,
  DeviceBitcode,
  Kernels
};
} // namespace

std::vector<std::string> Executable::save() const {
  const Entry &entry = program.entries.front();
  std::vector<std::string> parts(Kernels);
  parts[Name] = entry.name;
  llvm::raw_string_ostream(parts[Signature]) << entry.signature;
  llvm::raw_string_ostream(parts[InPlace])
      << DenseI64ArrayAttr::get(entry.signature.getContext(), entry.inPlace);
  parts[Descriptor] = entry.descriptor;
  parts[Chip] = program.chip;
  parts[Features] = program.features;
  parts[HostObject] = hostObject;
  if (program.device) {
    // The order of uses can change the code that is generated.
    llvm::raw_string_ostream stream(parts[DeviceBitcode]);
    llvm::WriteBitcodeToFile(*program.device, stream,
                             /*ShouldPreserveUseListOrder=*/true);
  }
  for (const Kernel &kernel : program.kernels)
    parts.push_back(kernel.name);
  return parts;
}

Expected<std::unique_ptr<Executable>>
Executable::load(std::vector<std::string> parts, MLIRContext &types,
                 Device &device) {
  if (parts.size() < Kernels)
    return makeError("the saved executable is incomplete");
  auto signature =
      dyn_cast_if_present<FunctionType>(parseType(parts[Signature], &types));
  auto inPlace = dyn_cast_if_present<DenseI64ArrayAttr>(
      parseAttribute(parts[InPlace], &types));
  if (!signature || !inPlace)
    return makeError("the saved executable has no signature");

  std::unique_ptr<Executable> executable(new Executable(device));
  Program &program = executable->program;
  program.entries.push_back({parts[Name], signature,
                             llvm::to_vector(inPlace.asArrayRef()),
                             parts[Descriptor]});
  program.chip = parts[Chip];
  program.features = parts[Features];
  for (const std::string &name : llvm::drop_begin(parts, Kernels))
    program.kernels.push_back({name, nullptr});
  executable->hostObject = std::move(parts[HostObject]);
  executable->deviceBitcode = std::move(parts[DeviceBitcode]);
  if (Error error = executable->link())
    return error;
  return executable;
}

Error Executable::loadKernels() {
  if (program.device)
    return Error::success();
  return context->withContextDo([&](llvm::LLVMContext *llvmContext) {
    return llvm::parseBitcodeFile({deviceBitcode, "kernels"}, *llvmContext)
        .moveInto(program.device);
  });
}
