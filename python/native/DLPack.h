// The layouts through which Python's libraries lend their tensors: DLPack 1.3
// and NumPy's array interface. Restated, so that the build needs neither.

#ifndef SOFTMAX_PYTHON_DLPACK_H
#define SOFTMAX_PYTHON_DLPACK_H

#include <cstdint>

namespace dlpack {

constexpr uint32_t kMajorVersion = 1;
constexpr uint64_t kReadOnly = 1;
enum : int32_t { kCpu = 1, kCuda = 2, kCudaHost = 3, kCudaManaged = 13 };

struct Device {
  int32_t kind, number;
};

struct Element {
  uint8_t kind, bits;
  uint16_t lanes;
};

struct Tensor {
  void *data;
  Device device;
  int32_t rank;
  Element element;
  /// Strides are in elements, and null for a dense tensor.
  int64_t *sizes, *strides;
  uint64_t byteOffset;
};

/// What a capsule named "dltensor_versioned" holds. One named "dltensor" starts
/// with its `Tensor`.
struct VersionedTensor {
  uint32_t major, minor;
  void *owner;
  void (*release)(VersionedTensor *);
  uint64_t flags;
  Tensor tensor;
};

/// What a type's `__dlpack_c_exchange_api__` holds. Functions give 0 on
/// success.
struct Exchange {
  uint32_t major, minor;
  const Exchange *older;
  int (*allocate)(Tensor *prototype, VersionedTensor **made, void *context,
                  void (*onError)(void *, const char *, const char *));
  void *exportOwned, *importOwned;
  /// May be null. The description is valid until Python code runs again.
  int (*describe)(void *object, Tensor *tensor);
};

} // namespace dlpack

namespace numpy {

constexpr int kWritable = 0x400;

/// What the capsule `__array_struct__` holds.
struct Array {
  int two, rank;
  char kind;
  int elementBytes, flags;
  /// Strides are in bytes.
  intptr_t *sizes, *strides;
  void *data;
};

} // namespace numpy

#endif // SOFTMAX_PYTHON_DLPACK_H
