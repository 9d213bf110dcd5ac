#include "softmax-run/Runner.h"

#include "io/Outputs.h"
#include "softmax-run/Arguments.h"
#include "softmax-run/Explain.h"
#include "softmax/Conversion/HostFunction.h"
#include "softmax/Reference/Reference.h"

using namespace mlir;
using namespace mlir::softmax;
using llvm::formatv;

namespace {

/// Each step returns failure once it has printed an error.
class Runner {
public:
  explicit Runner(const RunFlags &flags) : flags(flags) {}

  LogicalResult run();

private:
  Error readArguments(func::FuncOp entry);
  Error openDevice();
  LogicalResult compile();
  Error execute();
  Error roundReference();
  Error check() const;
  Error benchmark();
  Error deliver() const;

  const RunFlags &flags;
  Source source;
  /// The entry's type as it was written, when integers may have had a sign.
  FunctionType declared;
  std::vector<Tensor> inputs, results;
  Placement placement;
  std::vector<reference::Exact> exact;
  /// Null for the reference.
  std::unique_ptr<Device> device;
  /// Empty for the CPU.
  std::string arch;
  std::unique_ptr<Executable> executable;
};

} // namespace

Error Runner::readArguments(func::FuncOp entry) {
  if (entry->hasAttr(kSignatureAttr) &&
      (flags.check || flags.device == DeviceKind::Reference))
    return makeError("the reference needs IR on tensors, but @{0} is lowered",
                     entry.getName());
  size_t count = getSignature(entry).getNumResults();
  if (!flags.outputs.empty() && flags.outputs.size() != count)
    return makeError(
        "@{0}: expected {1} --output, one for each result, but found {2}",
        entry.getName(), count, flags.outputs.size());
  placement.inPlace = flags.inPlace;
  for (const std::string &text : flags.layouts)
    if (Error error =
            parseLayout(text).moveInto(placement.layouts.emplace_back()))
      return error;
  return readInputs(entry, declared, flags.inputs, flags.seed).moveInto(inputs);
}

Error Runner::openDevice() {
  if (flags.device == DeviceKind::Emulator) {
    emulator::Options options{flags.seed};
    if (flags.residentBlocks)
      options.residentBlocks = flags.residentBlocks;
    arch = "sm_90a";
    device = openEmulator(options);
  } else if (flags.device == DeviceKind::Cpu) {
    device = openCpuDevice();
  } else if (flags.device == DeviceKind::Cuda) {
    return openCudaDevice(arch).moveInto(device);
  } else if (flags.device == DeviceKind::Auto) {
    std::string reason;
    if (Error error = openCudaDevice(arch).moveInto(device)) {
      reason = "; " + llvm::toString(std::move(error));
      device = openCpuDevice();
    }
    llvm::errs() << "device: " << device->getName() << reason << "\n";
  }
  return Error::success();
}

LogicalResult Runner::compile() {
  ModuleOp module = source.getModule();
  PipelineOptions options =
      flags.getPipelineOptions(arch.empty() ? "sm_90" : arch);
  options.remarks = flags.explain;
  ScopedDiagnosticHandler remarks(module.getContext(), explainRemark);
  if (failed(source.runPasses(
          [&](OpPassManager &pm) { buildRewritePipeline(pm, options); })))
    return failure();
  if (flags.explain) {
    explainSweeps(module);
    explainForeignOps(module);
  }
  if (failed(source.runPasses([&](OpPassManager &pm) {
        if (arch.empty())
          buildCPUPipeline(pm);
        else
          buildGPUPipeline(pm, options);
      })))
    return failure();
  auto created = Executable::create(module, *device);
  if (failed(created))
    return failure();
  executable = std::move(*created);
  return success();
}

Error Runner::execute() {
  Expected<Invocation> call =
      Invocation::create(*executable, *device, inputs, placement);
  if (!call)
    return call.takeError();
  if (flags.explain) {
    llvm::outs() << "workspace: " << call->getWorkspaceBytes() << " bytes\n";
    executable->onLaunch = explainLaunch;
  }
  if (Error error = call->run().moveInto(results))
    return error;
  executable->onLaunch = nullptr;
  for (unsigned round = 1; round < flags.repeat; ++round) {
    Expected<std::vector<Tensor>> again = call->run();
    if (!again)
      return again.takeError();
    for (auto [first, later] : llvm::zip(results, *again))
      if (first.getBytes() != later.getBytes())
        return makeError("run {0} gave other bits than run 0", round);
  }
  return Error::success();
}

Error Runner::roundReference() {
  for (const reference::Exact &each : exact) {
    Expected<Tensor> rounded = reference::round(each);
    if (!rounded)
      return rounded.takeError();
    results.push_back(std::move(*rounded));
  }
  return Error::success();
}

/// How many values the check has a grip on. Any bound passes a NaN that is due,
/// and a formula that cancels may be allowed more error than its value.
static int64_t countTight(ArrayRef<reference::Exact> results) {
  int64_t count = 0;
  for (const reference::Exact &result : results)
    for (auto [value, bound] : llvm::zip(result.values, result.bounds))
      count += std::isfinite(value) && bound <= 0.05 * std::abs(value);
  return count;
}

Error Runner::check() const {
  double worst = 0;
  int64_t count = 0;
  for (auto [number, result] : llvm::enumerate(results)) {
    Expected<double> error = reference::check(result, exact[number]);
    if (!error)
      return addContext("check failed: result " + Twine(number),
                        error.takeError());
    worst = std::max(worst, *error);
    count += result.size();
  }
  llvm::outs() << formatv(
      "check passed: {0} values, the worst at {1:P0} of its bound\n", count,
      worst);
  if (flags.explain)
    llvm::outs() << countTight(exact)
                 << " of them are finite floats with a bound within 5%\n";
  return Error::success();
}

/// Calls rotate through enough copies of the operands to defeat the L2 cache.
Error Runner::benchmark() {
  constexpr size_t kRotationBytes = 300 << 20, kMaxCopies = 512;
  if (!device)
    return makeError(
        "the reference is not built for speed; benchmark on cuda or cpu");
  std::vector<Invocation> copies;
  do {
    Expected<Invocation> copy =
        Invocation::create(*executable, *device, inputs, placement);
    if (!copy)
      return copy.takeError();
    if (Error error = copies.emplace_back(std::move(*copy)).reset())
      return error;
  } while (!arch.empty() && copies.size() < kMaxCopies &&
           copies.size() * copies[0].countTraffic() < kRotationBytes);

  int64_t calls = arch.empty() ? 1 : std::max<int64_t>(std::ssize(copies), 8);
  Expected<double> seconds = device->time(calls, [&](int64_t n, void *stream) {
    return copies[n % copies.size()].enqueue(stream);
  });
  if (!seconds)
    return seconds.takeError();
  llvm::outs() << formatv(
      "{0:F1} us per call, {1:F1} GB/s of inputs and outputs, on {2}\n",
      *seconds * 1e6,
      static_cast<double>(copies[0].countTraffic()) / *seconds / 1e9,
      device->getName());
  return Error::success();
}

/// Files are written only once the results have passed their check.
Error Runner::deliver() const {
  SmallVector<Output> files;
  for (auto [path, result] : llvm::zip(flags.outputs, results))
    files.push_back(
        {path, [tensor = &result](raw_ostream &os) { writeNpy(*tensor, os); }});
  return writeOutputs(files);
}

LogicalResult Runner::run() {
  if (failed(source.checkArch(flags)) || failed(source.load(flags.file)) ||
      failed(source.selectEntry(flags.entry, /*needsOne=*/true)))
    return failure();
  func::FuncOp entry = *llvm::find_if(
      source.getModule().getOps<func::FuncOp>(),
      [](func::FuncOp func) { return func.isPublic() && !func.isExternal(); });
  declared = getSignature(entry);
  if (failed(source.runPasses(buildSignaturePipeline)))
    return failure();
  if (failed(report(readArguments(entry))) || failed(report(openDevice())))
    return failure();

  // The passes work in place, and the reference reads what was written.
  OwningOpRef<ModuleOp> written = source.getModule().clone();
  entry = written->lookupSymbol<func::FuncOp>(entry.getName());
  if (device && (failed(compile()) || failed(report(execute()))))
    return failure();
  if (!device || flags.check) {
    auto evaluated = reference::evaluate(entry, inputs);
    if (failed(evaluated))
      return failure();
    exact = std::move(*evaluated);
  }
  if (!device && failed(report(roundReference())))
    return failure();

  for (auto [result, type] : llvm::zip(results, declared.getResults()))
    if (getElementTypeOrSelf(type).isUnsignedInteger())
      result.reinterpret(getElementTypeOrSelf(type));
  for (const Tensor &result : llvm::drop_begin(results, flags.outputs.size())) {
    print(result, llvm::outs());
    llvm::outs() << "\n";
  }
  if ((flags.check && failed(report(check()))) ||
      (flags.benchmark && failed(report(benchmark()))))
    return failure();
  return report(deliver());
}

LogicalResult softmax::run(const RunFlags &flags) {
  return Runner(flags).run();
}
