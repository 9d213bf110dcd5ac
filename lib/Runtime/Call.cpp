// Checks the arguments of a call, and passes them to the host function.

#include "Overlap.h"
#include "softmax/Runtime/Status.h"

#include <alloca.h>
#include <cinttypes>

using namespace softmaxrt;

/// Generated code counts on sizes and offsets staying well inside 64 bits.
constexpr int64_t kMaxElements = int64_t{1} << 56;
constexpr size_t kWorkspaceAlignment = 16;
/// A memref descriptor has two pointers and an offset before its sizes.
constexpr int64_t kHeaderWords = 3;

namespace {

/// An input or output: its declared type, and its memref descriptor.
struct Operand {
  bool isScalar() const { return type[0] < 0; }
  int64_t getBytes() const { return isScalar() ? -type[0] : type[0]; }
  int64_t getRank() const { return type[1]; }
  int64_t getDeclaredSize(int64_t dim) const { return type[2 + dim]; }
  int64_t getAddress() const { return words[1]; }
  int64_t *getSizes() const { return words + kHeaderWords; }
  int64_t *getStrides() const { return getSizes() + getRank(); }
  bool isEmpty() const {
    for (int64_t dim = 0; dim < getRank(); ++dim)
      if (getSizes()[dim] == 0)
        return true;
    return false;
  }
  View getView() const {
    return {getAddress(), getBytes(), getRank(), getSizes(), getStrides()};
  }

  const char *kind;
  int64_t number;
  const int64_t *type;
  int64_t *words;
};

/// The arguments of the host functions, in memory that the caller provides.
class Frame {
public:
  static size_t countBytes(const SoftmaxRtFunction &function);
  Frame(const SoftmaxRtFunction &function, void *memory);

  /// Finds the sizes of the outputs and of the workspace.
  bool plan(const SoftmaxTensor *inputs);
  bool place(const SoftmaxTensor *inputs, const SoftmaxTensor *outputs);
  bool run(void *workspace, size_t bytes);

  const Operand &getOutput(int64_t number) const {
    return operands[function.inputs + number];
  }
  int64_t getWorkspaceBytes() const { return workspaceBytes; }

private:
  bool isInPlace(const Operand &other, const Operand &output) const;
  bool checkOverlap(const Operand &output) const;
  bool checkWorkspace(int64_t address) const;

  const SoftmaxRtFunction &function;
  Operand *operands;
  int64_t *words, *workspaceWords, *outputSizes;
  int64_t workspaceBytes = 0;
};

} // namespace

size_t Frame::countBytes(const SoftmaxRtFunction &function) {
  size_t bytes = (kHeaderWords + 2) * sizeof(int64_t);
  const int64_t *type = function.types;
  for (int64_t i = 0; i < function.inputs + function.outputs; ++i) {
    bytes += sizeof(Operand) + (kHeaderWords + 3 * type[1]) * sizeof(int64_t);
    type += 2 + type[1];
  }
  return bytes;
}

Frame::Frame(const SoftmaxRtFunction &function, void *memory)
    : function(function), operands(static_cast<Operand *>(memory)) {
  int64_t count = function.inputs + function.outputs;
  words = workspaceWords = reinterpret_cast<int64_t *>(operands + count);
  const int64_t *type = function.types;
  for (int64_t i = 0; i < count; ++i) {
    bool isInput = i < function.inputs;
    operands[i] = {isInput ? "input" : "output",
                   isInput ? i : i - function.inputs, type, workspaceWords};
    for (int64_t word = 0; word < kHeaderWords + 2 * type[1]; ++word)
      *workspaceWords++ = 0;
    type += 2 + type[1];
  }
  outputSizes = workspaceWords + kHeaderWords + 2;
}

static bool reject(const Operand &operand, const char *problem) {
  return fail(SOFTMAX_BAD_ARGUMENT, "%s %" PRId64 ": %s", operand.kind,
              operand.number, problem);
}

static bool expectSize(const char *kind, int64_t number, int64_t dim,
                       int64_t expected, int64_t found) {
  return found == expected ||
         fail(SOFTMAX_BAD_ARGUMENT,
              "%s %" PRId64 ": expected size %" PRId64 " in dimension %" PRId64
              ", but found %" PRId64,
              kind, number, expected, dim, found);
}

int64_t softmaxRtIsAlive() { return !hasFailed(); }

void softmaxRtExpect(int64_t holds, const char *message) {
  if (!holds)
    fail(SOFTMAX_BAD_ARGUMENT, "%s", message);
}

void softmaxRtExpectSize(int64_t found, int64_t expected, int64_t input,
                         int64_t dim) {
  if (input >= 0)
    expectSize("input", input, dim, expected, found);
  else if (found != expected)
    fail(SOFTMAX_BAD_ARGUMENT,
         "the inputs' sizes give an intermediate size %" PRId64
         " in dimension %" PRId64 ", but %" PRId64 " is expected",
         found, dim, expected);
}

void softmaxRtExpectWidth(int64_t width, int64_t least, int64_t most) {
  if (width < least || width > most)
    fail(SOFTMAX_BAD_ARGUMENT,
         "expected rows of %" PRId64 " to %" PRId64
         " elements, but found %" PRId64,
         least, most, width);
}

void softmaxRtBadIndex(const char *message, int64_t index, int64_t low,
                       int64_t high) {
  fail(SOFTMAX_BAD_INDEX,
       "%s: %" PRId64 " is not in [%" PRId64 ", %" PRId64 ")", message, index,
       low, high);
}

void softmaxRtBadValue(const char *message) {
  fail(SOFTMAX_BAD_INDEX, "%s", message);
}

/// Takes `sizes`, or the declared ones if it is null.
static bool setSizes(const Operand &operand, const int64_t *sizes) {
  int64_t elements = 1;
  for (int64_t dim = 0; dim < operand.getRank(); ++dim) {
    int64_t declared = operand.getDeclaredSize(dim);
    if (!sizes && declared < 0)
      return reject(operand, "its shape is dynamic, but sizes is NULL");
    int64_t size = sizes ? sizes[dim] : declared;
    if (declared >= 0 &&
        !expectSize(operand.kind, operand.number, dim, declared, size))
      return false;
    if (size < 0)
      return reject(operand, "a size is negative");
    if (size > kMaxElements / elements)
      return reject(operand, "it has more than 2^56 elements");
    elements *= size ? size : 1;
    operand.getSizes()[dim] = size;
  }
  return true;
}

static bool setLayout(const Operand &operand, const SoftmaxTensor &tensor) {
  auto address = reinterpret_cast<int64_t>(tensor.data);
  if (!tensor.data && !operand.isEmpty())
    return reject(operand, "data is NULL");
  if (address % operand.getBytes() != 0)
    return reject(operand, "data is not aligned to the size of an element");
  operand.words[0] = operand.words[1] = address;
  int64_t dense = 1;
  for (int64_t dim = operand.getRank() - 1; dim >= 0; --dim) {
    int64_t size = operand.getSizes()[dim];
    if (tensor.sizes &&
        !expectSize(operand.kind, operand.number, dim, size, tensor.sizes[dim]))
      return false;
    operand.getStrides()[dim] = tensor.strides ? tensor.strides[dim] : dense;
    dense *= size;
  }
  return operand.isEmpty() || isAddressable(operand.getView()) ||
         reject(operand, "its strides reach beyond any memory");
}

bool Frame::plan(const SoftmaxTensor *inputs) {
  if (!inputs && function.inputs > 0)
    return fail(SOFTMAX_BAD_ARGUMENT, "inputs is NULL");
  for (int64_t i = 0; i < function.inputs; ++i)
    if (!setSizes(operands[i], inputs[i].sizes) ||
        (operands[i].isScalar() && !setLayout(operands[i], inputs[i])))
      return false;
  function.sizes(words, outputSizes);
  const int64_t *sizes = outputSizes;
  for (int64_t i = 0; i < function.outputs; ++i) {
    if (hasFailed() || !setSizes(getOutput(i), sizes))
      return false;
    sizes += getOutput(i).getRank();
  }
  function.workspace(words, &workspaceBytes);
  return true;
}

static bool haveOneLayout(const Operand &a, const Operand &b) {
  for (int64_t dim = 0; dim < a.getRank(); ++dim)
    if (a.getSizes()[dim] > 1 && a.getStrides()[dim] != b.getStrides()[dim])
      return false;
  return true;
}

/// Whether the function lets `output` replace `other`.
bool Frame::isInPlace(const Operand &other, const Operand &output) const {
  for (int64_t pair = 0; pair < function.inPlaceCount; ++pair)
    if (function.inPlace[2 * pair] == &other - operands &&
        function.inPlace[2 * pair + 1] == output.number)
      return true;
  return false;
}

static const char *describe(Overlap overlap) {
  return overlap == Overlap::Certain ? "overlaps"
                                     : "is too intricately interleaved with";
}

/// Views that interleave, but share no element, are fine.
bool Frame::checkOverlap(const Operand &output) const {
  if (output.isEmpty())
    return true;
  for (int64_t dim = 0; dim < output.getRank(); ++dim)
    if (output.getSizes()[dim] > 1 && output.getStrides()[dim] == 0)
      return reject(output, "a stride of 0 makes its elements overlap");
  if (Overlap found = findOverlap(output.getView()); found != Overlap::None)
    return fail(SOFTMAX_BAD_ARGUMENT, "output %" PRId64 ": it %s itself",
                output.number, describe(found));
  for (const Operand *other = operands; other != &output; ++other) {
    if (other->isEmpty())
      continue;
    if (other->getAddress() == output.getAddress()) {
      bool allowed = isInPlace(*other, output);
      if (allowed && haveOneLayout(*other, output))
        continue;
      return fail(SOFTMAX_BAD_ARGUMENT,
                  "output %" PRId64 ": it cannot be the memory of %s %" PRId64
                  "%s",
                  output.number, other->kind, other->number,
                  allowed ? " with other strides" : "");
    }
    if (Overlap found = findOverlap(output.getView(), other->getView());
        found != Overlap::None)
      return fail(SOFTMAX_BAD_ARGUMENT, "output %" PRId64 ": it %s %s %" PRId64,
                  output.number, describe(found), other->kind, other->number);
  }
  return true;
}

bool Frame::checkWorkspace(int64_t address) const {
  View workspace{address, workspaceBytes, /*rank=*/0, nullptr, nullptr};
  for (int64_t i = 0; i < function.inputs + function.outputs; ++i) {
    const Operand &operand = operands[i];
    if (operand.isEmpty())
      continue;
    if (Overlap found = findOverlap(workspace, operand.getView());
        found != Overlap::None)
      return fail(SOFTMAX_BAD_ARGUMENT, "workspace: it %s %s %" PRId64,
                  describe(found), operand.kind, operand.number);
  }
  return true;
}

bool Frame::place(const SoftmaxTensor *inputs, const SoftmaxTensor *outputs) {
  if (!outputs)
    return fail(SOFTMAX_BAD_ARGUMENT, "outputs is NULL");
  for (int64_t i = 0; i < function.inputs; ++i)
    if (!setLayout(operands[i], inputs[i]))
      return false;
  for (int64_t i = 0; i < function.outputs; ++i)
    if (!setLayout(getOutput(i), outputs[i]) || !checkOverlap(getOutput(i)))
      return false;
  return true;
}

bool Frame::run(void *workspace, size_t bytes) {
  auto address = reinterpret_cast<uintptr_t>(workspace);
  if (!workspace)
    bytes = 0;
  if (bytes < static_cast<size_t>(workspaceBytes))
    return fail(SOFTMAX_WORKSPACE_TOO_SMALL,
                "workspace: expected %" PRId64 " bytes, but found %zu",
                workspaceBytes, bytes);
  if (workspaceBytes > 0 && address % kWorkspaceAlignment != 0)
    return fail(SOFTMAX_BAD_ARGUMENT,
                "workspace: it is not aligned to %zu bytes",
                kWorkspaceAlignment);
  if (workspaceBytes > 0 && !checkWorkspace(static_cast<int64_t>(address)))
    return false;
  workspaceWords[0] = workspaceWords[1] = static_cast<int64_t>(address);
  workspaceWords[2] = 0;
  workspaceWords[3] = workspaceBytes;
  workspaceWords[4] = 1;
  function.run(words, nullptr);
  return !hasFailed();
}

static bool checkVersion(const SoftmaxRtFunction &function) {
  return (1 <= function.version && function.version <= kSoftmaxRtVersion) ||
         fail(SOFTMAX_INCOMPATIBLE,
              "the function needs version %" PRId64
              " of the runtime, but is linked with version %" PRId64,
              function.version, kSoftmaxRtVersion);
}

int32_t softmaxRtCall(const SoftmaxRtFunction *function,
                      const SoftmaxTensor *inputs, const SoftmaxTensor *outputs,
                      void *workspace, size_t workspaceBytes, void *stream) {
  beginCall(stream);
  if (!checkVersion(*function))
    return getCall().status;
  void *memory = alloca(Frame::countBytes(*function));
  Frame frame(*function, memory);
  if (frame.plan(inputs) && frame.place(inputs, outputs))
    frame.run(workspace, workspaceBytes);
  return getCall().status;
}

int32_t softmaxRtQuery(const SoftmaxRtFunction *function,
                       const SoftmaxTensor *inputs, int64_t *const *outputSizes,
                       size_t *workspaceBytes) {
  beginCall(nullptr);
  if (!checkVersion(*function))
    return getCall().status;
  void *memory = alloca(Frame::countBytes(*function));
  Frame frame(*function, memory);
  if (!frame.plan(inputs))
    return getCall().status;
  for (int64_t i = 0; outputSizes && i < function->outputs; ++i)
    for (int64_t dim = 0; outputSizes[i] && dim < frame.getOutput(i).getRank();
         ++dim)
      outputSizes[i][dim] = frame.getOutput(i).getSizes()[dim];
  if (workspaceBytes)
    *workspaceBytes = frame.getWorkspaceBytes();
  return SOFTMAX_OK;
}
