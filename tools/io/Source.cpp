#include "io/Source.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"
#include "softmax/StableHLO/StableHLO.h"
#include "softmax/Support/Arch.h"
#include "softmax/Support/Input.h"
#include "softmax/Support/Modules.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace mlir::softmax;
namespace cl = llvm::cl;

cl::OptionCategory &softmax::getFlagCategory() {
  static cl::OptionCategory category("Options");
  return category;
}

SourceFlags::SourceFlags()
    : file(cl::Positional, cl::Required, cl::desc("FILE"),
           cl::cat(getFlagCategory())),
      entry("entry", cl::value_desc("NAME"), cl::desc("The function to use"),
            cl::cat(getFlagCategory())),
      arch("arch", cl::value_desc("ARCH"), cl::desc("sm_80, sm_90 or sm_90a"),
           cl::cat(getFlagCategory())),
      tuning("tuning", cl::value_desc("FILE"),
             cl::desc("A tuning file to use in place of the built-in table"),
             cl::cat(getFlagCategory())),
      skip("skip", cl::CommaSeparated, cl::desc("Steps to leave out"),
           cl::values(
               clEnumValN(Step::Stabilize, "stabilize", "The max-subtraction"),
               clEnumValN(Step::FuseOnline, "fuse-online",
                          "The online reductions")),
           cl::cat(getFlagCategory())),
      strict("strict",
             cl::desc(
                 "Fail if an exponential may overflow on the way to a result"),
             cl::cat(getFlagCategory())) {}

PipelineOptions SourceFlags::getPipelineOptions(StringRef defaultArch) const {
  return {arch.getNumOccurrences() ? arch.getValue() : defaultArch.str(),
          tuning,
          !llvm::is_contained(skip, Step::Stabilize),
          !llvm::is_contained(skip, Step::FuseOnline),
          /*remarks=*/false,
          strict};
}

void softmax::parseFlags(int argc, char **argv, const char *overview) {
  cl::HideUnrelatedOptions(getFlagCategory());
  cl::SetVersionPrinter(
      [](raw_ostream &os) { os << "softmax-mlir " SOFTMAX_VERSION "\n"; });
  cl::ParseCommandLineOptions(argc, argv, overview);
}

LogicalResult softmax::report(Error error) {
  if (!error)
    return success();
  llvm::outs().flush();
  llvm::WithColor::error() << llvm::toString(std::move(error)) << "\n";
  return failure();
}

Source::Source()
    : context(MLIRContext::Threading::DISABLED), printer(files, &context) {
  DialectRegistry registry;
  registerDialects(registry);
  registerStableHLOReader(registry);
  context.appendDialectRegistry(registry);
  // A host's own ops may stand beside the functions that it has outlined.
  context.allowUnregisteredDialects();
  context.printOpOnDiagnostic(false);
  // An error with no place reads as the tools' own, without "<unknown>:0".
  context.getDiagEngine().registerHandler([](Diagnostic &diagnostic) {
    return success(isa<UnknownLoc>(diagnostic.getLocation()) &&
                   diagnostic.getSeverity() == DiagnosticSeverity::Error &&
                   failed(report(makeError("{0}", diagnostic.str()))));
  });
}

LogicalResult Source::load(StringRef path) {
  Expected<SourceBuffer> buffer = readSource(path);
  if (!buffer)
    return report(buffer.takeError());
  files.AddNewSourceBuffer(std::move(*buffer), SMLoc());
  module = parseSourceFile<ModuleOp>(files, &context);
  return success(module && succeeded(checkTensorLimits(*module)) &&
                 succeeded(flattenModules(*module)));
}

LogicalResult Source::checkArch(const SourceFlags &flags) {
  return lookupArch(flags.getPipelineOptions("sm_90").arch,
                    UnknownLoc::get(&context));
}

LogicalResult Source::selectEntry(StringRef name, bool needsOne) {
  name.consume_front("@");
  if (!name.empty())
    keepOutlined(*module, name);
  SmallVector<func::FuncOp> entries;
  SmallVector<std::string> names;
  for (auto func : module->getOps<func::FuncOp>()) {
    if (func.isPublic() && !func.isExternal()) {
      entries.push_back(func);
      names.push_back(func.getName().str());
    }
  }
  std::string found = names.empty() ? "none" : "@" + llvm::join(names, ", @");
  if (names.empty() || (!name.empty() && !llvm::is_contained(names, name)))
    return report(makeError("expected a public function{0}, but found {1}",
                            name.empty() ? "" : " @" + name.str(), found));
  if (name.empty() && needsOne && names.size() > 1)
    return report(
        makeError("choose a function with --entry: found {0}", found));
  for (func::FuncOp func : entries)
    if (!name.empty() && func.getName() != name)
      func.setPrivate();
  return success();
}

LogicalResult Source::runPasses(function_ref<void(OpPassManager &)> build) {
  PassManager pm(&context, ModuleOp::getOperationName());
  build(pm);
  return pm.run(*module);
}
