// One call of an executable, with its operands on the device.

#ifndef SOFTMAX_EXECUTION_INVOCATION_H
#define SOFTMAX_EXECUTION_INVOCATION_H

#include "softmax/Data/Tensor.h"
#include "softmax/Execution/Executable.h"

namespace mlir::softmax {

/// Where the elements of an operand lie in its allocation, in elements.
struct Layout {
  /// Empty for a dense operand.
  SmallVector<int64_t> strides;
  /// The gap before the element with the lowest address.
  int64_t offset = 0;
};

struct Placement {
  /// By operand, inputs first. Operands past the end are dense.
  SmallVector<Layout> layouts;
  /// Whether output 0 is the memory of input 0.
  bool inPlace = false;
};

class Invocation {
public:
  static Expected<Invocation> create(Executable &executable, Device &device,
                                     ArrayRef<Tensor> inputs,
                                     const Placement &placement);

  /// Runs on fresh memory, with outputs full of NaN. Fails if anything but the
  /// outputs' elements has changed.
  Expected<std::vector<Tensor>> run();

  /// Copies the inputs to the device, and poisons all other memory.
  Error reset();
  Error enqueue(void *stream);

  size_t getWorkspaceBytes() const { return workspaceBytes; }
  /// The bytes of the inputs and outputs.
  size_t countTraffic() const;

private:
  struct Operand {
    std::string name;
    Type element;
    SmallVector<int64_t> shape, strides;
    /// In bytes: one element, the allocation, and the place of the first
    /// element.
    int64_t width = 0, extent = 0, origin = 0;
    char *memory = nullptr;
    /// What a call gets in place of that, for a scalar.
    const char *scalar = nullptr;

    Error layOut(const Layout &layout);
    /// Whether the allocation holds the elements in order, and nothing else.
    bool isDense() const;
    /// The allocation's content with `tensor` in it. It is built in `storage`,
    /// unless the tensor's own bytes will do.
    ArrayRef<char> getImage(const Tensor &tensor,
                            std::vector<char> &storage) const;
  };

  Invocation(Executable &executable, Device &device, ArrayRef<Tensor> inputs)
      : executable(&executable), device(&device), inputs(inputs) {}
  SmallVector<SoftmaxTensor> describe() const;
  Error allocate(const Placement &placement);
  Error checkUnchanged(const Operand &operand, const Tensor &input) const;
  Expected<Tensor> fetch(const Operand &operand) const;

  Executable *executable;
  Device *device;
  ArrayRef<Tensor> inputs;
  std::vector<Operand> operands;
  bool inPlace = false;
  char *workspace = nullptr;
  size_t workspaceBytes = 0;
};

} // namespace mlir::softmax

#endif // SOFTMAX_EXECUTION_INVOCATION_H
