// A thread's accesses to memory: their checks, polling and `cp.async`.

#include "Threads.h"
#include "Traffic.h"

#include <cstring>

namespace mlir::jagged::sim {
using namespace hooks;

void Grid::checkAccess(const void *site, uintptr_t address, uint64_t bytes,
                       uint64_t alignment, Space space, Access access) {
  auto contains = [&](Range range) { return range.contains(address, bytes); };
  if (bytes == 0)
    return;
  bool isValid =
      (space != Space::Shared &&
       (global.contains(address, bytes) ||
        llvm::any_of(launch.kernel.tables, contains))) ||
      (space != Space::Global && block->shared.contains(address, bytes)) ||
      (space == Space::Generic &&
       contains({std::bit_cast<uintptr_t>(thread->stack), kStackBytes}));
  if (!isValid || (address & (alignment - 1)) != 0)
    failAccess(address, bytes, space, access, isValid ? alignment : 0);
  if (launch.traffic && global.contains(address, bytes))
    launch.traffic->note({site, block->index, thread->index, address, bytes,
                          access == Access::Store});
  if (space == Space::Shared)
    block->proxy.noteAccess(thread->index, address, bytes,
                            access == Access::Store);
  if (access == Access::Poll)
    poll(address, bytes);
  else
    madeProgress = true;
}

void Grid::failAccess(uintptr_t address, uint64_t bytes, Space space,
                      Access access, uint64_t missedAlignment) {
  bool isShared = space == Space::Shared || block->shared.contains(address, 1);
  fault = llvm::formatv(
      "block {0}, thread {1}: a {2} {3} of {4} bytes {5} is {6}", block->index,
      thread->index, isShared ? "shared" : "global",
      access == Access::Store ? "store" : "load", bytes,
      (isShared ? block->shared : global).locate(address),
      missedAlignment ? "not aligned to " + std::to_string(missedAlignment)
                      : "out of bounds");
  abandon();
}

/// Lets others run when the thread is about to read what it has read before.
void Grid::poll(uintptr_t address, uint64_t bytes) {
  uint64_t value = 0;
  std::memcpy(&value, std::bit_cast<void *>(address),
              std::min(bytes, sizeof value));
  uint64_t hash = address * 0x9e3779b97f4a7c15 ^ value;
  auto &recent = thread->recentPolls;
  if (llvm::is_contained(recent, hash))
    return spin();
  std::shift_right(recent.begin(), recent.end(), 1);
  recent.front() = hash;
  madeProgress = true;
}

void *hooks::getSharedAddress(uint32_t variable) {
  return grid->block->sharedAddresses[variable];
}

void hooks::checkAccess(uintptr_t address, uint64_t bytes, uint64_t alignment,
                        Space space, Access access) {
  grid->checkAccess(__builtin_return_address(0), address, bytes, alignment,
                    space, access);
}

void hooks::copyAsync(void *destination, const void *source, uint32_t bytes,
                      uint32_t sourceBytes) {
  if (sourceBytes > bytes)
    grid->fail("an asynchronous copy of {0} bytes reads {1}", bytes,
               sourceBytes);
  checkAccess(std::bit_cast<uintptr_t>(destination), bytes, bytes,
              Space::Shared, Access::Store);
  grid->checkAccess(__builtin_return_address(0),
                    std::bit_cast<uintptr_t>(source), sourceBytes, bytes,
                    Space::Global, Access::Load);
  std::memset(destination, kPoisonByte, bytes);
  grid->thread->copies.push_back(
      {destination, source, bytes, sourceBytes, grid->thread->numCopyGroups});
}

void hooks::commitCopies() { ++grid->thread->numCopyGroups; }

void hooks::awaitCopies(uint32_t numPendingGroups) {
  Thread &self = *grid->thread;
  llvm::erase_if(self.copies, [&](const AsyncCopy &copy) {
    if (copy.group + numPendingGroups >= self.numCopyGroups)
      return false;
    std::memset(copy.destination, 0, copy.bytes);
    std::memcpy(copy.destination, copy.source, copy.sourceBytes);
    return true;
  });
}

bool running::isShared(uintptr_t address, size_t bytes) {
  return grid->block->shared.contains(address, bytes);
}

uintptr_t running::getDynamicShared() {
  return std::bit_cast<uintptr_t>(grid->block->dynamicShared);
}

AsyncProxy &running::getAsyncProxy() { return grid->block->proxy; }

} // namespace mlir::jagged::sim
