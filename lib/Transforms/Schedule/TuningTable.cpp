#include "TuningTable.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"
#include "softmax/Support/Input.h"

using namespace mlir;
using namespace mlir::softmax;

constexpr int64_t kFormatVersion = 1;

constexpr StringLiteral kBuiltIn =
#include "softmax/Transforms/H100.inc"
    ;

static OwningOpRef<ModuleOp> parseTable(StringRef path, MLIRContext *context) {
  if (path.empty())
    return parseSourceString<ModuleOp>(kBuiltIn, context, "built-in tuning");
  Expected<SourceBuffer> file = readSource(path);
  if (!file) {
    emitError(UnknownLoc::get(context))
        << "tuning file: " << llvm::toString(file.takeError());
    return nullptr;
  }
  return parseSourceString<ModuleOp>((*file)->getBuffer(), context, path);
}

FailureOr<TuningTable> TuningTable::load(StringRef path, const Arch &arch,
                                         MLIRContext *context) {
  OwningOpRef<ModuleOp> module = parseTable(path, context);
  if (!module)
    return failure();
  auto error = [&] { return emitError(module->getLoc()) << "tuning file: "; };
  auto root = (*module)->getAttrOfType<DictionaryAttr>("softmax.tuning");
  if (!root)
    return error() << "expected a module with the attribute softmax.tuning";
  auto version = root.getAs<IntegerAttr>("version");
  if (!version || version.getValue() != kFormatVersion)
    return error() << "expected version = " << kFormatVersion;
  // Row programs use nothing that sm_90a adds to sm_90.
  StringRef name = arch.name.rtrim('a');
  auto forArch = root.getAs<DictionaryAttr>(name);
  if (!forArch)
    return error() << "expected lists for " << name;

  TuningTable table;
  for (Lanes lanes : {Lanes::Reduced, Lanes::Row}) {
    for (int64_t bytes : {2, 4}) {
      std::string key = (stringifyLanes(lanes) + "_" + Twine(8 * bytes)).str();
      auto list = forArch.getAs<ArrayAttr>(key);
      if (!list || !llvm::all_of(list, llvm::IsaPred<ScheduleAttr>))
        return error() << "expected " << name << "." << key
                       << " to be a list of schedules";
      for (auto attr : list.getAsRange<ScheduleAttr>()) {
        Schedule schedule = Schedule::from(attr);
        if (schedule.usesCluster() && !arch.hasClusters)
          return error() << arch.name << " has no clusters, but lists " << attr;
        table.lists[lanes == Lanes::Row][bytes > 2].push_back(schedule);
      }
    }
  }
  return table;
}
