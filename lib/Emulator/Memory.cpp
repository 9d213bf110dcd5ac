// Checks each memory access: bounds, alignment, and races in shared memory.

#include "Machine.h"

#include <cstring>

using namespace mlir;
using namespace mlir::softmax::emulator;
using llvm::formatv;

static const char *getVerb(Action action) {
  constexpr std::array kVerbs{"load", "product", "bulk copy", "store", "copy"};
  return kVerbs[static_cast<size_t>(action)];
}

void Machine::checkAlignment(uint64_t address, uint64_t bytes,
                             uint64_t alignment, Action action) {
  if (address % alignment != 0)
    fault(formatv("misaligned {0}: {1} bytes at an address that is {2} past a "
                  "multiple of {3}",
                  getVerb(action), bytes, address % alignment, alignment));
}

size_t Machine::checkBounds(ArrayRef<Allocation> regions, uint64_t address,
                            uint64_t bytes, Action action) {
  const Allocation *nearest = nullptr;
  uint64_t least = UINT64_MAX;
  for (const Allocation &region : regions) {
    uint64_t offset = address - region.begin;
    if (offset < region.bytes && bytes <= region.bytes - offset) {
      if (isWrite(action) && !region.writable)
        fault(formatv("store to {0}, which is read-only", region.name));
      return &region - regions.begin();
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
    fault(formatv("out-of-bounds {0}", getVerb(action)));
  fault(formatv(
      "out-of-bounds {0} of {1} bytes at offset {2} of {3}, which has "
      "{4} bytes",
      getVerb(action), bytes, static_cast<int64_t>(address - nearest->begin),
      nearest->name, nearest->bytes));
}

/// A fence lets any cluster barrier order the initialization of a barrier.
static bool isPublished(const Stamp &initialized, const Thread &thread) {
  return initialized.thread->barriersFenced >= initialized.time &&
         thread.waits > initialized.arrivals;
}

/// Two accesses are ordered only by barriers that lead from one to the other.
static bool precedes(const Stamp &earlier, const Thread &thread) {
  bool isNear = earlier.thread->block == thread.block;
  if (earlier.isBarrier && isPublished(earlier, thread))
    return true;
  if (!earlier.isAsync &&
      (earlier.thread == &thread || thread.acquired > earlier.arrivals ||
       (isNear && thread.barriers > earlier.barriers)))
    return true;
  if (isNear)
    return thread.known[earlier.agent] >= earlier.time;
  auto afar = thread.knownAfar.find(earlier.thread->block);
  return afar != thread.knownAfar.end() &&
         afar->second[earlier.agent] >= earlier.time;
}

void Machine::checkRace(const Stamp &earlier, const Stamp &now,
                        ArrayRef<Thread> observers, uint64_t address) {
  if (!llvm::all_of(observers, [&](const Thread &observer) {
        return precedes(earlier, observer);
      })) {
    std::string message = formatv(
        "race in shared memory: no {0} lies between this {1} at address {2} "
        "and a {3} by {4}",
        earlier.isAsync ? "wait" : "barrier", getVerb(now.action), address,
        getVerb(earlier.action), describe(*earlier.thread));
    fault(std::move(message));
  }
  // Products and tensor copies reach memory by another path than threads do.
  if ((now.action == Action::Product || now.action == Action::Send) &&
      !earlier.isAsync && earlier.thread->storesFenced < earlier.time) {
    std::string message = formatv(
        "race in shared memory: no proxy fence lies between this {0} at "
        "address {1} and a {2} by {3}",
        getVerb(now.action), address, getVerb(earlier.action),
        describe(*earlier.thread));
    fault(std::move(message));
  }
}

/// Takes `bytes` away from the stamps that `isCovered`.
static void forget(SmallVectorImpl<Stamp> &stamps, uint16_t bytes,
                   function_ref<bool(const Stamp &)> isCovered) {
  for (Stamp &stamp : stamps)
    if ((stamp.bytes & bytes) && isCovered(stamp))
      stamp.bytes &= ~bytes;
  llvm::erase_if(stamps, [](const Stamp &stamp) { return !stamp.bytes; });
}

void Machine::record(History &history, const Stamp &now,
                     ArrayRef<Thread> observers, uint64_t address) {
  // An atomic update leaves the store before it for the next one to be held to.
  if (isWrite(now.action)) {
    auto check = [&](const Stamp &earlier) {
      if (earlier.isAtomic && now.isAtomic)
        return earlier.thread == now.thread;
      checkRace(earlier, now, observers, address);
      return !now.isAtomic;
    };
    forget(history.writes, now.bytes, check);
    forget(history.reads, now.bytes, check);
    history.writes.push_back(now);
    return;
  }
  uint16_t unwritten = now.bytes;
  for (const Stamp &write : history.writes) {
    if (write.bytes & now.bytes)
      checkRace(write, now, observers, address);
    unwritten &= ~write.bytes;
  }
  if (unwritten)
    fault(formatv("race in shared memory: {0} of address {1} before any "
                  "thread has stored to it",
                  getVerb(now.action), address));
  // What comes after this read also comes after those that precede it. Looking
  // for them only when the list is full keeps a read's cost constant.
  if (history.reads.size() == history.reads.capacity()) {
    forget(history.reads, now.bytes,
           [&](const Stamp &read) { return precedes(read, *now.thread); });
    history.reads.reserve(2 * history.reads.size());
  }
  history.reads.push_back(now);
}

char *Machine::accessBlock(ThreadBlock &owner, uint64_t address, uint64_t bytes,
                           Stamp stamp, ArrayRef<Thread> observers) {
  checkBounds(shared, address, bytes, stamp.action);
  for (uint64_t at = address, end = address + bytes; at < end;) {
    uint64_t offset = at % kChunkBytes;
    uint64_t count = std::min(end - at, kChunkBytes - offset);
    stamp.bytes = ((1U << count) - 1) << offset;
    record(owner.history[at / kChunkBytes], stamp, observers, at);
    at += count;
  }
  return owner.shared.data() + address;
}

char *Machine::accessShared(uint64_t address, uint64_t bytes,
                            uint64_t alignment, const Stamp &stamp,
                            ArrayRef<Thread> observers) {
  checkAlignment(address, bytes, alignment, stamp.action);
  return accessBlock(*current->block, getOffset(address), bytes, stamp,
                     observers);
}

void Machine::startCopy(uint64_t address, uint64_t bytes, uint64_t alignment) {
  Stamp stamp = current->stamp(Action::Copy);
  stamp.time = Stamp::kInFlight;
  stamp.isAsync = true;
  checkAlignment(address, bytes, alignment, stamp.action);
  accessBlock(findOwner(address), address % kBlockBytes, bytes, stamp,
              *current);
}

char *Machine::landCopy(uint64_t offset, uint64_t bytes, Stamp stamp) {
  stamp.bytes = ((1U << std::min<uint64_t>(bytes, kChunkBytes)) - 1)
                << offset % kChunkBytes;
  for (uint64_t at = offset; at < offset + bytes; at += kChunkBytes)
    for (Stamp &write : current->block->history[at / kChunkBytes].writes)
      if (write.bytes & stamp.bytes)
        write = stamp;
  return current->block->shared.data() + offset;
}

uint64_t Machine::getOffset(uint64_t address) {
  if (address - current->block->window >= kBlockBytes)
    fault(formatv("expected an address in the block's own shared memory, but "
                  "found one in block {0} of the cluster",
                  address >> kRankShift));
  return address % kBlockBytes;
}

ThreadBlock &Machine::findOwner(uint64_t address) {
  uint64_t rank = address >> kRankShift;
  if (rank && rank >= static_cast<uint64_t>(launch.cluster))
    fault(formatv("access to block {0} of a cluster of {1}", rank,
                  launch.cluster));
  ThreadBlock &owner = launch.cluster ? blocks[rank] : *current->block;
  if (&owner != current->block && current->waits == 0)
    fault("access to the shared memory of a block that may not have started");
  if (owner.running == 0)
    fault("access to the shared memory of a block that has exited");
  return owner;
}

MemoryBarrier &Machine::findBarrier(uint64_t address) {
  ThreadBlock &owner = findOwner(address);
  auto found = owner.memoryBarriers.find(address % kBlockBytes);
  if (found == owner.memoryBarriers.end())
    fault(formatv("no barrier has been initialized at address {0}",
                  address % kBlockBytes));
  if (!isPublished(found->second.initialized, *current))
    fault("no fence and no cluster barrier lie between this use of a barrier "
          "in the cluster and its initialization");
  return found->second;
}

void Machine::send(uint64_t address, const void *word, uint64_t bytes,
                   uint64_t barrierAddress) {
  ThreadBlock &owner = findOwner(address);
  if (&findOwner(barrierAddress) != &owner)
    fault("an asynchronous store needs a barrier in the block that it goes to");
  MemoryBarrier &barrier = findBarrier(barrierAddress);
  Stamp stamp = owner.threads.front().stamp(Action::Copy);
  stamp.agent = barrier.agent;
  stamp.time = barrier.phase + 1;
  stamp.isAsync = true;
  checkAlignment(address, bytes, bytes, stamp.action);
  std::memcpy(accessBlock(owner, address % kBlockBytes, bytes, stamp, *current),
              word, bytes);
  current->release(&owner == current->block
                       ? barrier.arrived
                       : barrier.arrivedAfar[current->block]);
  barrier.missingBytes -= static_cast<int64_t>(bytes);
  if (barrier.advance())
    wake(barrier.waiting);
}

void Machine::checkOverlap(size_t region, uint64_t address, uint64_t bytes,
                           Action action) {
  // The kernel's own constants come after the allocations.
  if (region >= footprints.size())
    return;
  Footprint::Range &own =
      isWrite(action) ? footprints[region].stores : footprints[region].loads;
  own = {std::min(own.begin, address), std::max(own.end, address + bytes)};
  if (!launch.overlaps || current->known[kEarlierLaunch] ||
      (earlier && region >= earlier->size()))
    return;
  auto meets = [&](const Footprint::Range &range) {
    return address < range.end && range.begin < address + bytes;
  };
  if (!earlier || meets((*earlier)[region].stores) ||
      (isWrite(action) && meets((*earlier)[region].loads)))
    fault(formatv("race between launches: a {0} in {1}, which an earlier "
                  "launch may still be using",
                  getVerb(action), memory[region].name));
}

void *Machine::access(uint64_t address, uint64_t bytes, uint64_t alignment,
                      unsigned flags) {
  Action action = flags & kWrite ? Action::Store : Action::Load;
  checkAlignment(address, bytes, alignment, action);
  if (flags & kShared) {
    Stamp stamp = current->stamp(action);
    stamp.isAtomic = flags & kAtomic;
    return accessBlock(findOwner(address), address % kBlockBytes, bytes, stamp,
                       *current);
  }
  checkOverlap(checkBounds(memory, address, bytes, action), address, bytes,
               action);
  if ((flags & kAtomic) && (flags & kWrite))
    ++atomicStores;
  else if (flags & kAtomic)
    poll(address);
  return reinterpret_cast<void *>(address);
}
