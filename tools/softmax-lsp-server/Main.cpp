// softmax-lsp-server: mlir-lsp-server with the softmax dialect.

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"
#include "softmax/Pipelines/Pipelines.h"
#include "softmax/StableHLO/StableHLO.h"

int softmaxLspServerMain(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  mlir::softmax::registerDialects(registry);
  mlir::softmax::registerStableHLOReader(registry);
  return mlir::failed(mlir::MlirLspServerMain(argc, argv, registry));
}
