#include "softmax-run/Arguments.h"

#include "softmax/Conversion/HostFunction.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;
using namespace mlir::softmax;

static bool isLiteral(StringRef spec) {
  if (spec.ends_with_insensitive(".npy") || llvm::sys::fs::exists(spec))
    return false;
  spec = spec.trim();
  double number = 0;
  return spec.empty() || spec.starts_with("[") || !spec.getAsDouble(number) ||
         llvm::is_contained({"nan", "inf", "infinity", "true", "false"},
                            spec.ltrim("+-").lower());
}

static Expected<Tensor> readInput(StringRef spec, Type type, uint64_t seed) {
  auto tensorType = dyn_cast<RankedTensorType>(type);
  if (!tensorType || !isStorable(tensorType.getElementType()))
    return makeError(
        "expected an argument that is a ranked tensor of f16, bf16, "
        "f32, f64 or integers, but found {0}",
        formatType(type));
  Type element = tensorType.getElementType();
  Expected<Tensor> tensor = spec.consume_front("random:")
                                ? generateRandom(spec, element, seed)
                            : isLiteral(spec) ? parseLiteral(spec, element)
                                              : readNpy(spec, element);
  if (tensor &&
      failed(verifyCompatibleShape(tensor->getShape(), tensorType.getShape())))
    return makeError("expected shape {0}, but found {1}",
                     formatShape(tensorType.getShape()),
                     formatShape(tensor->getShape()));
  return tensor;
}

Expected<std::vector<Tensor>> softmax::readInputs(func::FuncOp func,
                                                  ArrayRef<std::string> specs,
                                                  uint64_t seed) {
  ArrayRef<Type> types = getSignature(func).getInputs();
  if (specs.size() != types.size())
    return makeError(
        "@{0}: expected {1} {2}, but found {3}: {4}", func.getName(),
        types.size(), types.size() == 1 ? "input" : "inputs", specs.size(),
        specs.size() < types.size()
            ? llvm::formatv("argument {0}, a {1}, has no --input", specs.size(),
                            formatType(types[specs.size()]))
                  .str()
            : llvm::formatv("there is no argument {0}", types.size()).str());
  std::vector<Tensor> inputs;
  for (auto [number, spec] : llvm::enumerate(specs)) {
    Expected<Tensor> input = readInput(spec, types[number], seed + number);
    bool isLong = spec.size() > 60 && isLiteral(spec);
    if (!input)
      return addContext("argument " + Twine(number) + " of @" + func.getName() +
                            " (" +
                            (isLong ? spec.substr(0, 57) + "..." : spec) + ")",
                        input.takeError());
    inputs.push_back(std::move(*input));
  }
  return inputs;
}

Expected<Layout> softmax::parseLayout(StringRef text) {
  auto [strides, offset] = text.split('+');
  SmallVector<StringRef> parts;
  if (!strides.empty() && strides != "dense")
    strides.split(parts, ',');
  Layout layout{SmallVector<int64_t>(parts.size())};
  bool invalid = !offset.empty() && offset.getAsInteger(10, layout.offset);
  for (auto [part, stride] : llvm::zip(parts, layout.strides))
    invalid |= part.getAsInteger(10, stride);
  if (invalid || layout.offset < 0)
    return makeError("expected a layout such as 6,2+1, but found '{0}'", text);
  return layout;
}
