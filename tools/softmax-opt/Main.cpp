// softmax-opt: mlir-opt with the softmax dialect and its passes.

#include "io/Outputs.h"
#include "io/Source.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Target/LLVMIR/Dialect/All.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "softmax/StableHLO/StableHLO.h"
#include "softmax/Support/Input.h"
#include "llvm/Support/InitLLVM.h"

using namespace mlir::softmax;

/// Upstream would neither decode the input nor spare an old output on failure.
static mlir::LogicalResult optimize(llvm::StringRef input,
                                    const std::string &output,
                                    mlir::DialectRegistry &registry,
                                    const mlir::MlirOptMainConfig &config) {
  Expected<SourceBuffer> source = readSource(input);
  if (!source)
    return report(source.takeError());
  std::string text;
  llvm::raw_string_ostream pending(text);
  llvm::raw_ostream &stream = pending;
  if (mlir::failed(mlir::MlirOptMain(output == "-" ? llvm::outs() : stream,
                                     std::move(*source), registry, config)))
    return mlir::failure();
  return report(
      writeOutputs(Output{output, [&](llvm::raw_ostream &os) { os << text; }}));
}

int softmaxOptMain(int argc, char **argv) {
  mlir::registerAllPasses();
  registerPasses();
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  mlir::registerAllGPUToLLVMIRTranslations(registry);
  registerDialects(registry);
  registerStableHLOReader(registry);
  auto [input, output] = mlir::registerAndParseCLIOptions(
      argc, argv, "softmax-mlir optimizer\n", registry);
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return mlir::failed(mlir::MlirOptMain(argc, argv, input, output, registry));
  llvm::InitLLVM init(argc, argv);
  return mlir::failed(optimize(input, output, registry, config));
}
