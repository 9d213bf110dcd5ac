#include "softmax/Execution/Invocation.h"

using namespace mlir;
using namespace mlir::softmax;

/// All ones is NaN in every floating-point type.
constexpr char kFiller = '\xff';
/// To a block that waits for its peers, this looks like a NaN just posted.
constexpr uint64_t kStaleMail = 0x00000001'7fc00000;

/// Memory is filled and compared in pieces, so that it needs no whole copy.
constexpr size_t kPieceBytes = 4 << 20;

template <typename Word>
static Error fill(Device &device, char *memory, size_t bytes, Word word) {
  std::vector<Word> words(std::min(bytes, kPieceBytes) / sizeof(Word), word);
  ArrayRef<char> piece(reinterpret_cast<char *>(words.data()),
                       words.size() * sizeof(Word));
  for (size_t at = 0; at < bytes; at += kPieceBytes)
    if (Error error = device.upload(memory + at, piece.take_front(bytes - at)))
      return error;
  return Error::success();
}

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

bool Invocation::Operand::isDense() const {
  return origin == 0 && strides == getDenseStrides(shape);
}

ArrayRef<char> Invocation::Operand::getImage(const Tensor &tensor,
                                             std::vector<char> &storage) const {
  if (isDense())
    return tensor.getBytes();
  storage.assign(extent, kFiller);
  forEachOffset(shape, strides, [&](int64_t index, int64_t offset) {
    std::copy_n(tensor.getBytes().data() + index * width, width,
                storage.data() + origin + offset * width);
  });
  return storage;
}

SmallVector<SoftmaxTensor> Invocation::describe() const {
  return llvm::map_to_vector(operands, [](const Operand &operand) {
    return SoftmaxTensor{operand.scalar ? const_cast<char *>(operand.scalar)
                                        : operand.memory + operand.origin,
                         operand.shape.data(), operand.strides.data()};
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
  FunctionType signature = executable.getProgram().entries.front().signature;
  for (auto [number, input] : llvm::enumerate(inputs)) {
    call.operands.push_back({"input " + std::to_string(number),
                             input.getElementType(),
                             llvm::to_vector(input.getShape())});
    if (!isa<ShapedType>(signature.getInput(number)))
      call.operands.back().scalar = input.getBytes().data();
  }
  for (auto [number, type] : llvm::enumerate(signature.getResults())) {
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
  for (const Operand &output : llvm::drop_begin(operands, inputs.size()))
    if (Error error = fill(*device, output.memory, output.extent, kFiller))
      return error;
  // Inputs come last, since one may be an output's memory.
  std::vector<char> storage;
  for (auto [operand, input] : llvm::zip(operands, inputs))
    if (Error error =
            device->upload(operand.memory, operand.getImage(input, storage)))
      return error;
  return fill(*device, workspace, workspaceBytes, kStaleMail);
}

Error Invocation::enqueue(void *stream) {
  SmallVector<SoftmaxTensor> tensors = describe();
  return executable->call(tensors.data(), tensors.data() + inputs.size(),
                          workspace, workspaceBytes, stream);
}

Error Invocation::checkUnchanged(const Operand &operand,
                                 const Tensor &input) const {
  std::vector<char> storage, piece;
  ArrayRef<char> image = operand.getImage(input, storage);
  for (size_t at = 0; at < image.size(); at += kPieceBytes) {
    piece.resize(std::min(kPieceBytes, image.size() - at));
    if (Error error = device->download(piece, operand.memory + at))
      return error;
    if (image.slice(at, piece.size()) != ArrayRef(piece))
      return makeError("the call has changed {0}", operand.name);
  }
  return Error::success();
}

Expected<Tensor> Invocation::fetch(const Operand &operand) const {
  Expected<Tensor> output = Tensor::create(operand.element, operand.shape);
  if (!output)
    return output;
  if (operand.isDense()) {
    if (Error error = device->download(output->getBytes(), operand.memory))
      return error;
    return output;
  }
  std::vector<char> image(operand.extent);
  if (Error error = device->download(image, operand.memory))
    return error;
  forEachOffset(
      operand.shape, operand.strides, [&](int64_t index, int64_t offset) {
        char *element = image.data() + operand.origin + offset * operand.width;
        std::copy_n(element, operand.width,
                    output->getBytes().data() + index * operand.width);
        std::fill_n(element, operand.width, kFiller);
      });
  if (llvm::any_of(image, [](char byte) { return byte != kFiller; }))
    return makeError("the call has written between the elements of {0}",
                     operand.name);
  return output;
}

Expected<std::vector<Tensor>> Invocation::run() {
  if (Error error = reset())
    return error;
  if (Error error = enqueue(nullptr))
    return error;
  for (size_t number = inPlace ? 1 : 0; number < inputs.size(); ++number)
    if (Error error = checkUnchanged(operands[number], inputs[number]))
      return error;
  std::vector<Tensor> outputs;
  for (const Operand &operand : llvm::drop_begin(operands, inputs.size())) {
    Expected<Tensor> output = fetch(operand);
    if (!output)
      return output.takeError();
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
