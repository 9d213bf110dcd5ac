// `softmax-judge FILE INPUT.npy... RESULT.npy...` is `softmax-run --check` on
// results that a test supplies, so that it can supply wrong ones.

#include "io/Source.h"
#include "softmax/Reference/Reference.h"

using namespace mlir;
using namespace mlir::softmax;

static Error judge(func::FuncOp func, ArrayRef<char *> paths) {
  auto types = llvm::to_vector(func.getArgumentTypes());
  llvm::append_range(types, func.getResultTypes());
  if (paths.size() != types.size())
    return makeError("expected {0} tensors, but found {1}", types.size(),
                     paths.size());
  std::vector<Tensor> tensors;
  for (auto [path, type] : llvm::zip(paths, types)) {
    Expected<Tensor> tensor = readNpy(path, getElementTypeOrSelf(type));
    if (!tensor)
      return tensor.takeError();
    tensors.push_back(std::move(*tensor));
  }
  size_t inputs = func.getNumArguments();
  auto exact = reference::evaluate(func, ArrayRef(tensors).take_front(inputs));
  if (failed(exact))
    return makeError("there is no exact result");
  for (auto [found, wanted] :
       llvm::zip(llvm::drop_begin(tensors, inputs), *exact))
    if (Expected<double> error = reference::check(found, wanted); !error)
      return addContext("check failed", error.takeError());
  return Error::success();
}

int softmaxJudgeMain(int argc, char **argv) {
  Source source;
  if (argc < 2 || failed(source.load(argv[1])) ||
      failed(source.selectEntry("", /*needsOne=*/true)))
    return 1;
  func::FuncOp func = *source.getModule().getOps<func::FuncOp>().begin();
  return failed(report(judge(func, {argv + 2, argv + argc})));
}
