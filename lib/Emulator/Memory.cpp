// Checks each memory access: bounds, alignment, and races in shared memory.

#include "Machine.h"

using namespace mlir;
using namespace mlir::softmax::emulator;
using llvm::formatv;

static const char *getVerb(bool isWrite) { return isWrite ? "store" : "load"; }

void Machine::checkBounds(ArrayRef<Allocation> regions, uint64_t address,
                          uint64_t bytes, unsigned flags) {
  const Allocation *nearest = nullptr;
  uint64_t least = UINT64_MAX;
  for (const Allocation &region : regions) {
    uint64_t offset = address - region.begin;
    if (offset < region.bytes && bytes <= region.bytes - offset) {
      if ((flags & kWrite) && !region.writable)
        fault(formatv("store to {0}, which is read-only", region.name));
      return;
    }
    uint64_t distance = address < region.begin
                            ? region.begin - address
                            : offset - std::min(offset, region.bytes);
    if (distance < least) {
      least = distance;
      nearest = &region;
    }
  }
  if (!nearest)
    fault(formatv("out-of-bounds {0}", getVerb(flags & kWrite)));
  fault(
      formatv("out-of-bounds {0} of {1} bytes at offset {2} of {3}, which has "
              "{4} bytes",
              getVerb(flags & kWrite), bytes,
              static_cast<int64_t>(address - nearest->begin), nearest->name,
              nearest->bytes));
}

/// Two accesses are ordered only by a barrier that both threads took part in.
void Machine::checkRace(const Stamp &earlier, bool wasWrite, bool isWrite,
                        uint64_t address) {
  if (!earlier.thread || earlier.thread == current ||
      current->acquired > earlier.arrivals ||
      (earlier.thread->block == current->block &&
       current->barriers > earlier.barriers))
    return;
  std::string message = formatv(
      "race in shared memory: no barrier lies between this {0} at address {1} "
      "and a {2} by {3}",
      getVerb(isWrite), address, getVerb(wasWrite), describe(*earlier.thread));
  fault(std::move(message));
}

void *Machine::accessShared(uint64_t address, uint64_t bytes, unsigned flags) {
  ThreadBlock *owner = current->block;
  if (uint64_t rank = address >> kRankShift) {
    if (rank > static_cast<uint64_t>(launch.cluster))
      fault(formatv("access to block {0} of a cluster of {1}", rank - 1,
                    launch.cluster));
    owner = &blocks[rank - 1];
    address -= rank << kRankShift;
  }
  if (owner != current->block && current->waits == 0)
    fault("access to the shared memory of a block that may not have started");
  if (owner->running == 0)
    fault("access to the shared memory of a block that has exited");
  checkBounds(kernel.shared, address, bytes, flags);

  bool isWrite = flags & kWrite;
  Stamp now{current, current->barriers, current->arrivals};
  for (History &byte : MutableArrayRef(owner->history).slice(address, bytes)) {
    checkRace(byte.write, /*wasWrite=*/true, isWrite, address);
    if (isWrite) {
      for (const Stamp &read : byte.reads)
        checkRace(read, /*wasWrite=*/false, isWrite, address);
      byte = {now};
      continue;
    }
    if (!byte.write.thread)
      fault(formatv("race in shared memory: load of address {0} before any "
                    "thread has stored to it",
                    address));
    // Of two readers, at least one is not the thread that writes next.
    if (byte.reads[0].thread != current)
      byte.reads[1] = byte.reads[0];
    byte.reads[0] = now;
  }
  return owner->shared.data() + address;
}

void *Machine::access(uint64_t address, uint64_t bytes, uint64_t alignment,
                      unsigned flags) {
  if (address % alignment != 0)
    fault(formatv("misaligned {0}: {1} bytes at an address that is {2} past a "
                  "multiple of {3}",
                  getVerb(flags & kWrite), bytes, address % alignment,
                  alignment));
  if (flags & kShared)
    return accessShared(address, bytes, flags);
  checkBounds(memory, address, bytes, flags);
  if ((flags & kAtomic) && (flags & kWrite))
    ++atomicStores;
  else if (flags & kAtomic)
    poll(address);
  return reinterpret_cast<void *>(address);
}
