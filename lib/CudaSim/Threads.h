// The state of a running launch, for the files that implement Grid.h.

#ifndef JAGGED_LIB_CUDASIM_THREADS_H
#define JAGGED_LIB_CUDASIM_THREADS_H

#include "AsyncProxy.h"
#include "Grid.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/FormatVariadic.h"

#include <array>
#include <bit>
#include <random>

namespace mlir::jagged::sim {

struct AsyncCopy {
  void *destination;
  const void *source;
  uint32_t bytes, sourceBytes, group;
};

struct Thread {
  uint32_t getLane() const { return index % kWarpSize; }

  uint32_t index = 0;
  /// Null unless the thread has started and not finished.
  char *stack = nullptr;
  Continuation continuation = nullptr;

  /// The barrier or warp operation at which the thread waits.
  const void *site = nullptr;
  uint32_t mask = 0, sourceLane = 0, offered = 0;
  /// Its outcome: the source lane's value, and the votes.
  uint32_t received = 0, votes = 0;
  /// Those of `running::joinWarp`, until its action has run.
  Word *words = nullptr;

  /// Hashes of addresses and the values found there.
  std::array<uint64_t, 4> recentPolls = {};
  uint32_t numCopyGroups = 0;
  llvm::SmallVector<AsyncCopy, 0> copies;
};

/// Sets of lanes.
struct Warp {
  uint32_t live = 0, inExchange = 0, atBarrier = 0;
};

struct Block {
  uint32_t index = 0;
  std::vector<Thread> threads;
  llvm::SmallVector<Warp> warps;
  /// The last runs first, so one warp gets as far ahead of the rest as it can.
  llvm::SmallVector<Thread *, 0> ready;
  llvm::SmallVector<Thread *, 0> spinning;
  uint32_t numLive = 0, numAtBarrier = 0, barrierVotes = 0;
  Memory shared;
  llvm::SmallVector<void *> sharedAddresses;
  void *dynamicShared = nullptr;
  AsyncProxy proxy;
};

template <typename Action>
void forEachLane(uint32_t lanes, const Action &action) {
  for (; lanes != 0; lanes &= lanes - 1)
    action(std::countr_zero(lanes));
}

class Grid {
public:
  Grid(const Launch &launch, const Memory &global, StackPool &stacks)
      : launch(launch), global(global), stacks(stacks), random(launch.seed) {}

  /// Returns the fault, or nothing.
  std::string run();

  /// The rest runs on the current thread's fiber.
  void checkAccess(const void *site, uintptr_t address, uint64_t bytes,
                   uint64_t alignment, hooks::Space space,
                   hooks::Access access);
  uint32_t barrier(const void *site, bool predicate);
  void exchange(const void *site, uint32_t mask, uint32_t value,
                uint32_t sourceLane);
  void spin();

  template <typename... Values>
  [[noreturn, gnu::noinline]] void fail(const char *format, Values... values) {
    fault = llvm::formatv("block {0}, thread {1}: {2}", block->index,
                          thread->index, llvm::formatv(format, values...));
    abandon();
  }

  const Launch &launch;
  Block *block = nullptr;
  Thread *thread = nullptr;
  bool madeProgress = false;

private:
  bool allocateShared(Block &resident);
  void start(Block &resident, uint32_t index);
  std::string describeDeadlock() const;

  static void runThreads();
  void finishThread();
  Continuation takeNext();
  void suspend();
  [[noreturn]] void abandon();

  void makeReady(uint32_t warp, uint32_t lanes);
  void makeReady(uint32_t Warp::*lanes);
  void completeBarrier();
  uint32_t completeExchange(const Thread &member);
  void poll(uintptr_t address, uint64_t bytes);
  [[noreturn]] void failAccess(uintptr_t address, uint64_t bytes,
                               hooks::Space space, hooks::Access access,
                               uint64_t missedAlignment);

  const Memory &global;
  StackPool &stacks;
  std::mt19937_64 random;
  Continuation scheduler = nullptr;
  std::string fault;
};

inline Grid *grid = nullptr;

} // namespace mlir::jagged::sim

#endif // JAGGED_LIB_CUDASIM_THREADS_H
