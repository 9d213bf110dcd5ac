// An entry is one file: a checksum, and then parts that each follow their
// length. It is written under another name and renamed, so no lock is needed.

#include "Cache.h"

#include "mlir/IR/MLIRContext.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/CachePruning.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/TargetParser/Host.h"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>

using namespace mlir;
using namespace mlir::softmax;
namespace fs = llvm::sys::fs;

constexpr uint64_t kMaxBytes = uint64_t{1} << 30, kMaxFiles = 10000;
constexpr std::chrono::days kMaxIdleTime(30);
constexpr size_t kDigestBytes = 20;

static void append(std::string &bytes, StringRef part) {
  llvm::support::ulittle64_t length(part.size());
  bytes.append(reinterpret_cast<const char *>(&length), sizeof(length));
  bytes += part;
}

static std::string digest(ArrayRef<StringRef> parts) {
  llvm::BLAKE3 hash;
  for (StringRef part : parts) {
    hash.update(std::to_string(part.size()) + ":");
    hash.update(part);
  }
  return llvm::toHex(hash.final<kDigestBytes>(), /*LowerCase=*/true);
}

/// The linker's hash of a loaded library, or "" if it has none.
static StringRef findBuildId(const dl_phdr_info &library) {
  for (const auto &segment : ArrayRef(library.dlpi_phdr, library.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE)
      continue;
    const auto *start =
        reinterpret_cast<const char *>(library.dlpi_addr + segment.p_vaddr);
    uint64_t alignment = std::max<uint64_t>(segment.p_align, 4);
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment.p_memsz;) {
      const auto *note = reinterpret_cast<const ElfW(Nhdr) *>(start + at);
      at = llvm::alignTo(at + sizeof(*note) + note->n_namesz, alignment);
      if (note->n_type == NT_GNU_BUILD_ID)
        return {start + at, note->n_descsz};
      at = llvm::alignTo(at + note->n_descsz, alignment);
    }
  }
  return "";
}

/// Tells this build of the library that holds `code` from any other.
template <typename Code>
static std::string identifyLibrary(Code *code) {
  struct Search {
    uintptr_t address;
    std::string identity;
  } search{reinterpret_cast<uintptr_t>(code), ""};
  dl_iterate_phdr(
      [](dl_phdr_info *library, size_t, void *state) {
        auto &[address, identity] = *static_cast<Search *>(state);
        auto holdsCode = [&, address = address](const ElfW(Phdr) & segment) {
          return segment.p_type == PT_LOAD &&
                 address - library->dlpi_addr - segment.p_vaddr <
                     segment.p_memsz;
        };
        if (llvm::none_of(ArrayRef(library->dlpi_phdr, library->dlpi_phnum),
                          holdsCode))
          return 0;
        identity = findBuildId(*library);
        struct stat file{};
        if (identity.empty() && stat(library->dlpi_name, &file) == 0)
          identity = std::to_string(file.st_size) + " bytes at " +
                     std::to_string(file.st_mtime);
        return 1;
      },
      &search);
  return search.identity;
}

static std::string identifyCompiler() {
  SmallVector<std::string> features;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    if (feature.second)
      features.push_back(feature.first().str());
  llvm::sort(features);
  return digest({identifyLibrary(identifyCompiler),
                 identifyLibrary(registerMLIRContextCLOptions),
                 identifyLibrary(llvm::sys::getHostCPUName),
                 llvm::sys::getHostCPUName(), llvm::join(features, ",")});
}

Cache::Cache(StringRef folder, ArrayRef<StringRef> inputs) {
  static const std::string compiler = identifyCompiler();
  // Kernels are stored later on, when the working directory may be another.
  SmallString<256> path(folder);
  if (folder.empty() || fs::make_absolute(path))
    return;
  this->folder = path.str();
  key = digest({compiler, digest(inputs)});
}

/// LLVM prunes only files with this prefix.
std::string Cache::getFileName(StringRef name) const {
  return "llvmcache-" + digest({key, name});
}

Cache::Parts Cache::get(StringRef name) const {
  std::string fileName = getFileName(name), path = folder + "/" + fileName;
  if (!isEnabled() || !fs::is_regular_file(path))
    return {};
  // A file that is mapped, and not read, would fault if it were cut short.
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/true,
                                          /*IsVolatile=*/true);
  if (!file)
    return {};
  StringRef bytes = (*file)->getBuffer().substr(2 * kDigestBytes);
  if (!(*file)->getBuffer().starts_with(digest({fileName, bytes})))
    return {};
  // Pruning goes by the time of access, which not every file system keeps.
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  Parts parts;
  while (bytes.size() >= sizeof(uint64_t)) {
    uint64_t length = llvm::support::endian::read64le(bytes.data());
    parts.push_back(bytes.substr(sizeof(length), length).str());
    bytes = bytes.substr(sizeof(length) + parts.back().size());
  }
  return parts;
}

void Cache::put(StringRef name, const Parts &parts) const {
  // What is stored here is run, so others may not write it.
  if (!isEnabled() ||
      fs::create_directories(folder, /*IgnoreExisting=*/true, fs::owner_all))
    return;
  std::string bytes;
  for (const std::string &part : parts)
    append(bytes, part);
  std::string fileName = getFileName(name), path = folder + "/" + fileName;
  // LLVM's own temporary files would take over the process's signals.
  std::string draft = path + ".XXXXXX";
  int descriptor = mkostemp(draft.data(), O_CLOEXEC);
  if (descriptor < 0)
    return;
  fchmod(descriptor, S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH);
  llvm::raw_fd_ostream file(descriptor, /*shouldClose=*/true);
  file << digest({fileName, bytes}) << bytes;
  file.close();
  if (file.has_error() || fs::rename(draft, path))
    std::ignore = fs::remove(draft);
  file.clear_error();
}

void Cache::prune() const {
  if (isEnabled())
    llvm::pruneCache(folder, {.Interval = std::chrono::seconds(0),
                              .Expiration = kMaxIdleTime,
                              .MaxSizeBytes = kMaxBytes,
                              .MaxSizeFiles = kMaxFiles});
}
