#include "softmax-run/Arguments.h"

#include "softmax/Conversion/HostFunction.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/WithColor.h"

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

static Expected<Tensor> readInput(StringRef spec, Type type, Type declared,
                                  uint64_t seed) {
  RankedTensorType tensorType = asOperand(type);
  if (!tensorType || !isStorable(tensorType.getElementType()))
    return makeError("expected an argument that is a scalar, a ranked tensor "
                     "or a memref of f16, bf16, "
                     "f32, f64 or integers, but found {0}",
                     formatType(type));
  Type element = tensorType.getElementType();
  if (getElementTypeOrSelf(declared).isUnsignedInteger())
    element = getElementTypeOrSelf(declared);
  Expected<Tensor> tensor = spec.consume_front("random:")
                                ? generateRandom(spec, element, seed)
                            : isLiteral(spec) ? parseLiteral(spec, element)
                                              : readNpy(spec, element);
  if (tensor &&
      failed(verifyCompatibleShape(tensor->getShape(), tensorType.getShape())))
    return makeError("expected shape {0}, but found {1}",
                     formatShape(tensorType.getShape()),
                     formatShape(tensor->getShape()));
  if (tensor && element.isUnsignedInteger())
    tensor->reinterpret(tensorType.getElementType());
  return tensor;
}

/// Rounds `wide` to `element`, and says so.
static Expected<Tensor> narrow(const Tensor &wide, Type element,
                               StringRef argument) {
  Expected<Tensor> tensor = Tensor::create(element, wide.getShape());
  if (!tensor)
    return tensor;
  int64_t overflows = 0;
  for (int64_t index = 0, size = wide.size(); index < size; ++index) {
    double value = wide.getFloat(index);
    tensor->setFloat(index, value);
    overflows += std::isinf(tensor->getFloat(index)) && !std::isinf(value);
  }
  raw_ostream &note = llvm::WithColor::note();
  note << argument << ": converted from " << wide.getElementType() << " to "
       << element;
  if (overflows)
    note << ", which made " << overflows << " of its values infinite";
  note << "\n";
  return tensor;
}

Expected<std::vector<Tensor>> softmax::readInputs(func::FuncOp func,
                                                  FunctionType declared,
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
    Expected<Tensor> input = readInput(
        spec, types[number], declared.getInput(number), seed + number);
    bool isLong = spec.size() > 60 && isLiteral(spec);
    std::string argument =
        llvm::formatv("argument {0} of @{1} ({2})", number, func.getName(),
                      isLong ? spec.substr(0, 57) + "..." : spec);
    Type element = getElementTypeOrSelf(types[number]);
    if (input && input->getElementType() != element)
      input = narrow(*input, element, argument);
    if (!input)
      return addContext(argument, input.takeError());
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
