#include "softmax/Execution/Invocation.h"

using namespace mlir;
using namespace mlir::softmax;

/// All ones is NaN in every floating-point type.
constexpr char kFiller = '\xff';
/// To a block that waits for its peers, this looks like a NaN just posted.
constexpr uint64_t kStaleMail = 0x00000001'7fc00000;

Error Invocation::Operand::layOut(const Layout &layout) {
  width = getStorageBytes(element);
  strides = layout.strides.empty() ? getDenseStrides(shape) : layout.strides;
  if (strides.size() != shape.size())
    return makeError("{0}: expected {1} strides, but found {2}", name,
                     shape.size(), strides.size());
  __int128_t below = layout.offset, above = 1;
  for (auto [size, stride] : llvm::zip(shape, strides))
    (stride < 0 ? below : above) +=
        __int128_t{size - 1} * stride * (stride < 0 ? -1 : 1);
  if (llvm::is_contained(shape, 0))
    below = above = 0;
  // The same limit as for a tensor, since the allocation is built on the host.
  auto count =
      static_cast<int64_t>(std::min<__int128_t>(below + above, INT64_MAX));
  if (Error error = Tensor::checkFits(element, {count}))
    return addContext(name, std::move(error));
  origin = static_cast<int64_t>(below) * width;
  extent = count * width;
  return Error::success();
}

std::vector<char> Invocation::Operand::makeImage(const Tensor *tensor) const {
  std::vector<char> image(extent, kFiller);
  if (tensor)
    forEachOffset(shape, strides, [&](int64_t index, int64_t offset) {
      std::copy_n(tensor->getBytes().data() + index * width, width,
                  image.data() + origin + offset * width);
    });
  return image;
}

SmallVector<SoftmaxTensor> Invocation::describe() const {
  return llvm::map_to_vector(operands, [](const Operand &operand) {
    return SoftmaxTensor{operand.memory + operand.origin, operand.shape.data(),
                         operand.strides.data()};
  });
}

Error Invocation::allocate(const Placement &placement) {
  inPlace = placement.inPlace;
  if (placement.layouts.size() > operands.size())
    return makeError("expected at most {0} layouts, but found {1}",
                     operands.size(), placement.layouts.size());
  for (auto [number, operand] : llvm::enumerate(operands)) {
    bool replacesInput = inPlace && number == inputs.size();
    size_t owner = replacesInput ? 0 : number;
    if (Error error = operand.layOut(owner < placement.layouts.size()
                                         ? placement.layouts[owner]
                                         : Layout()))
      return error;
    if (replacesInput) {
      if (inputs.empty() || operand.extent != operands[0].extent)
        return makeError(
            "output 0 cannot take the place of input 0: their sizes differ");
      operand.memory = operands[0].memory;
      continue;
    }
    bool writable = number >= inputs.size() || (inPlace && number == 0);
    if (Error error = device->allocate(operand.extent, operand.name, writable)
                          .moveInto(operand.memory))
      return error;
  }
  return device->allocate(workspaceBytes, "the workspace", /*writable=*/true)
      .moveInto(workspace);
}

Expected<Invocation> Invocation::create(Executable &executable, Device &device,
                                        ArrayRef<Tensor> inputs,
                                        const Placement &placement) {
  Invocation call(executable, device, inputs);
  for (auto [number, input] : llvm::enumerate(inputs))
    call.operands.push_back({"input " + std::to_string(number),
                             input.getElementType(),
                             llvm::to_vector(input.getShape())});
  for (auto [number, type] : llvm::enumerate(
           executable.getProgram().entries.front().signature.getResults())) {
    auto tensor = cast<RankedTensorType>(type);
    call.operands.push_back({"output " + std::to_string(number),
                             tensor.getElementType(),
                             llvm::to_vector(tensor.getShape())});
  }
  SmallVector<int64_t *> sizes;
  for (Operand &output : llvm::drop_begin(call.operands, inputs.size()))
    sizes.push_back(output.shape.data());
  if (Error error = executable.query(call.describe().data(), sizes.data(),
                                     call.workspaceBytes))
    return error;
  if (Error error = call.allocate(placement))
    return error;
  return call;
}

Error Invocation::reset() {
  // Inputs come last, since one may be an output's memory.
  for (size_t number : llvm::reverse(llvm::seq(operands.size()))) {
    const Tensor *content = number < inputs.size() ? &inputs[number] : nullptr;
    if (Error error = device->upload(operands[number].memory,
                                     operands[number].makeImage(content)))
      return error;
  }
  std::vector<uint64_t> stale(workspaceBytes / sizeof(uint64_t), kStaleMail);
  return device->upload(workspace, {reinterpret_cast<char *>(stale.data()),
                                    stale.size() * sizeof(uint64_t)});
}

Error Invocation::enqueue(void *stream) {
  SmallVector<SoftmaxTensor> tensors = describe();
  return executable->call(tensors.data(), tensors.data() + inputs.size(),
                          workspace, workspaceBytes, stream);
}

Expected<std::vector<Tensor>> Invocation::run() {
  if (Error error = reset())
    return error;
  if (Error error = enqueue(nullptr))
    return error;
  std::vector<Tensor> outputs;
  for (size_t number = inPlace ? 1 : 0; number < operands.size(); ++number) {
    const Operand &operand = operands[number];
    std::vector<char> image(operand.extent);
    if (Error error = device->download(image, operand.memory))
      return error;
    if (number < inputs.size()) {
      if (image != operand.makeImage(&inputs[number]))
        return makeError("the call has changed {0}", operand.name);
      continue;
    }
    Expected<Tensor> output = Tensor::create(operand.element, operand.shape);
    if (!output)
      return output.takeError();
    forEachOffset(
        operand.shape, operand.strides, [&](int64_t index, int64_t offset) {
          char *element =
              image.data() + operand.origin + offset * operand.width;
          std::copy_n(element, operand.width,
                      output->getBytes().data() + index * operand.width);
          std::fill_n(element, operand.width, kFiller);
        });
    if (llvm::any_of(image, [](char byte) { return byte != kFiller; }))
      return makeError("the call has written between the elements of {0}",
                       operand.name);
    outputs.push_back(std::move(*output));
  }
  return outputs;
}

size_t Invocation::countTraffic() const {
  size_t bytes = 0;
  for (const Operand &operand : operands)
    bytes += operand.width * llvm::product_of(operand.shape);
  return bytes;
}
