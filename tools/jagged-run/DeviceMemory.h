// The allocator that `jagged-run` passes to the runtime.

#ifndef JAGGED_TOOLS_JAGGED_RUN_DEVICE_MEMORY_H
#define JAGGED_TOOLS_JAGGED_RUN_DEVICE_MEMORY_H

#include "Array.h"
#include "jagged/runtime.h"

namespace mlir::jagged::run {

/// The runtime's message, if `status` is a failure.
Error toError(jagged_status_t status);

/// What lies around a buffer. On the CPU that is also a page that faults, so a
/// stray read is caught too, but it can touch only one end of the buffer.
enum class Guard { None, Before, After };

/// Hands out a device's memory and counts it. With a `guard` it also fills new
/// memory with 0xFF, which is NaN in every float type, and keeps freed memory
/// for `verify`.
class DeviceMemory {
public:
  DeviceMemory(jagged_device_t *device, Guard guard)
      : device(device), guard(guard) {}
  DeviceMemory(const DeviceMemory &) = delete;
  DeviceMemory &operator=(const DeviceMemory &) = delete;
  ~DeviceMemory();

  jagged_allocator_t getAllocator();
  /// All bytes that `getAllocator` has handed out, freed or not.
  size_t getAllocatedBytes() const { return allocatedBytes; }

  /// Copies `contents`, which must outlive this, to `skew` bytes past an
  /// aligned address, or else right up to a page that faults.
  Expected<void *> upload(ArrayRef<char> contents, size_t skew);

  /// With a guard, fails if a guard byte or an upload has changed.
  Error verify() const;

private:
  struct Block {
    char *start;
    size_t total;
    /// Where the usable bytes start within the block.
    size_t offset;
    size_t bytes;
    ArrayRef<char> uploaded = {};
  };

  bool hasGuardPages() const;
  Expected<Block> mapPages(size_t bytes, size_t alignment, size_t skew);
  Expected<Block> allocate(size_t bytes, size_t alignment, size_t skew);

  jagged_device_t *device;
  Guard guard;
  size_t allocatedBytes = 0;
  /// Freed by the destructor.
  std::vector<Block> kept;
};

} // namespace mlir::jagged::run

#endif // JAGGED_TOOLS_JAGGED_RUN_DEVICE_MEMORY_H
