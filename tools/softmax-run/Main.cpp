// softmax-run: compiles a function, runs it, and checks or times the result.

#include "softmax-run/Runner.h"
#include "llvm/Support/InitLLVM.h"

#include <iostream>

using namespace mlir::softmax;
namespace cl = llvm::cl;

RunFlags::RunFlags()
    : device(
          "device", cl::init(DeviceKind::Auto), cl::desc("Where to run"),
          cl::values(clEnumValN(DeviceKind::Auto, "auto",
                                "cuda if there is a GPU, else cpu (default)"),
                     clEnumValN(DeviceKind::Cuda, "cuda", "GPU 0"),
                     clEnumValN(DeviceKind::Emulator, "emulator",
                                "The GPU's kernels, checked, on the CPU"),
                     clEnumValN(DeviceKind::Cpu, "cpu", "Compiled loops"),
                     clEnumValN(DeviceKind::Reference, "reference",
                                "The exact result, rounded")),
          cl::cat(getFlagCategory())),
      inputs("input", cl::value_desc("X"),
             cl::desc("An argument: x.npy, [[1,2,3]] or random:4x1024"),
             cl::cat(getFlagCategory())),
      outputs("output", cl::value_desc("Y.npy"),
              cl::desc("A file for a result, which is otherwise printed"),
              cl::cat(getFlagCategory())),
      check("check",
            cl::desc("Compare with the reference, and set the exit status"),
            cl::cat(getFlagCategory())),
      benchmark("benchmark", cl::desc("Time the function"),
                cl::cat(getFlagCategory())),
      explain("explain",
              cl::desc("Tell the rewrites, the schedule and the sweeps"),
              cl::cat(getFlagCategory())),
      seed("seed", cl::value_desc("N"),
           cl::desc("For random inputs, and the emulator's order of threads"),
           cl::cat(getFlagCategory())),
      layouts("internal-layout", cl::Hidden, cl::value_desc("STRIDES+OFFSET"),
              cl::desc("The layout of each operand in turn, inputs first"),
              cl::cat(getFlagCategory())),
      inPlace("internal-in-place", cl::Hidden,
              cl::desc("Write output 0 over input 0"),
              cl::cat(getFlagCategory())),
      repeat("internal-repeat", cl::Hidden, cl::init(1), cl::value_desc("N"),
             cl::desc("Run N times, and expect the same bits"),
             cl::cat(getFlagCategory())),
      residentBlocks("internal-resident-blocks", cl::Hidden,
                     cl::value_desc("N"),
                     cl::desc("How many blocks the emulator runs at once"),
                     cl::cat(getFlagCategory())) {}

/// Runs one command for each line of input, with tabs between its arguments,
/// and ends the output of each with a line that holds its exit status. The
/// tests thus set up the GPU once, and not for each case.
static int serve(RunFlags &flags) {
  for (std::string line; std::getline(std::cin, line);) {
    std::replace(line.begin(), line.end(), '\t', '\0');
    llvm::SmallVector<const char *> arguments{"softmax-run"};
    for (size_t at = 0; at < line.size(); at += strlen(arguments.back()) + 1)
      arguments.push_back(&line[at]);
    cl::ResetAllOptionOccurrences();
    cl::ParseCommandLineOptions(static_cast<int>(arguments.size()),
                                arguments.data());
    int status = mlir::failed(run(flags));
    llvm::outs() << "exit status " << status << "\n";
    llvm::outs().flush();
  }
  return 0;
}

int softmaxRunMain(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  RunFlags flags;
  if (argc == 2 && llvm::StringRef(argv[1]) == "--internal-serve")
    return serve(flags);
  parseFlags(argc, argv, "Runs a function of softmax IR.\n");
  return mlir::failed(run(flags));
}
