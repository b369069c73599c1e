#include "DeviceMemory.h"

#include "jagged/codegen_abi.h"

#include <sys/mman.h>

namespace mlir::jagged::run {

static constexpr char poison = '\xFF';
static constexpr size_t pageBytes = 4096;

Error toError(jagged_status_t status) {
  return status == JAGGED_OK ? Error::success()
                             : makeError("{0}", jagged_last_error());
}

DeviceMemory::~DeviceMemory() {
  for (const Block &block : kept)
    if (hasGuardPages())
      munmap(block.start - pageBytes, block.total + 2 * pageBytes);
    else
      jagged_device_free(device, nullptr, block.start);
}

bool DeviceMemory::hasGuardPages() const {
  return guard != Guard::None &&
         jagged_device_dlpack(device).device_type == kDLCPU;
}

Expected<DeviceMemory::Block>
DeviceMemory::mapPages(size_t bytes, size_t alignment, size_t skew) {
  size_t total = llvm::alignTo(bytes + skew, pageBytes);
  void *pages = mmap(nullptr, total + 2 * pageBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED)
    return makeError("cannot allocate {0} bytes", bytes);
  char *start = static_cast<char *>(pages) + pageBytes;
  mprotect(pages, pageBytes, PROT_NONE);
  mprotect(start + total, pageBytes, PROT_NONE);
  std::fill_n(start, total, poison);
  size_t last = llvm::alignDown(total - bytes, alignment);
  return Block{start, total, guard == Guard::After ? last : skew, bytes};
}

Expected<DeviceMemory::Block>
DeviceMemory::allocate(size_t bytes, size_t alignment, size_t skew) {
  if (hasGuardPages())
    return mapPages(bytes, alignment, skew);
  size_t guardBytes = guard == Guard::None ? 0 : 256;
  size_t total = bytes + skew + 2 * guardBytes;
  void *start = nullptr;
  if (Error error =
          toError(jagged_device_allocate(device, nullptr, total, &start)))
    return error;
  std::vector<char> pattern(guard == Guard::None ? 0 : total, poison);
  if (!pattern.empty())
    if (Error error = toError(jagged_device_upload(device, nullptr, start,
                                                   pattern.data(), total))) {
      jagged_device_free(device, nullptr, start);
      return error;
    }
  return Block{static_cast<char *>(start), total, guardBytes + skew, bytes};
}

jagged_allocator_t DeviceMemory::getAllocator() {
  auto allocate = [](void *context, size_t bytes, jagged_stream_t) -> void * {
    auto &self = *static_cast<DeviceMemory *>(context);
    std::optional<Block> block = llvm::expectedToStdOptional(
        self.allocate(bytes, JAGGED_BUFFER_ALIGNMENT, 0));
    if (!block)
      return nullptr;
    if (self.guard != Guard::None)
      self.kept.push_back(*block);
    self.allocatedBytes += bytes;
    return block->start + block->offset;
  };
  auto free = [](void *context, void *data, size_t, jagged_stream_t stream) {
    auto &self = *static_cast<DeviceMemory *>(context);
    if (self.guard == Guard::None)
      jagged_device_free(self.device, stream, data);
  };
  return {this, allocate, free};
}

Expected<void *> DeviceMemory::upload(ArrayRef<char> contents, size_t skew) {
  Block block = {};
  if (Error error = allocate(contents.size(), 1, skew).moveInto(block))
    return error;
  block.uploaded = contents;
  kept.push_back(block);
  char *data = block.start + block.offset;
  if (Error error = toError(jagged_device_upload(
          device, nullptr, data, contents.data(), contents.size())))
    return error;
  return data;
}

Error DeviceMemory::verify() const {
  if (guard == Guard::None)
    return Error::success();
  auto isIntact = [](ArrayRef<char> margin) {
    return llvm::all_of(margin, [](char byte) { return byte == poison; });
  };
  for (const Block &block : kept) {
    std::vector<char> copy(block.total);
    if (Error error = toError(jagged_device_download(
            device, nullptr, copy.data(), block.start, copy.size())))
      return error;
    ArrayRef<char> bytes = copy;
    if (!isIntact(bytes.take_front(block.offset)) ||
        !isIntact(bytes.drop_front(block.offset + block.bytes)))
      return makeError("memory check: the call wrote outside a buffer of {0} "
                       "bytes",
                       block.bytes);
    if (bytes.slice(block.offset, block.uploaded.size()) != block.uploaded)
      return makeError("memory check: the call changed an argument of {0} "
                       "bytes",
                       block.bytes);
  }
  return Error::success();
}

} // namespace mlir::jagged::run
