// Barriers, and the operations in which the lanes of a warp meet.

#include "Threads.h"

namespace mlir::jagged::sim {
using namespace hooks;

uint32_t Grid::barrier(const void *site, bool predicate) {
  Thread &self = *thread;
  Warp &warp = block->warps[self.index / kWarpSize];
  if (warp.atBarrier != 0) {
    uint32_t other =
        self.index - self.getLane() + std::countr_zero(warp.atBarrier);
    if (block->threads[other].site != site)
      fail("thread {0} of the same warp waits at a different barrier", other);
  }
  self.site = site;
  warp.atBarrier |= 1U << self.getLane();
  ++block->numAtBarrier;
  block->barrierVotes += predicate;
  completeBarrier();
  suspend();
  return self.votes;
}

void Grid::completeBarrier() {
  if (block->numAtBarrier != block->numLive)
    return;
  makeReady(&Warp::atBarrier);
  for (Thread *released : block->ready)
    released->votes = block->barrierVotes;
  for (Warp &warp : block->warps)
    warp.atBarrier = 0;
  block->numAtBarrier = block->barrierVotes = 0;
}

void Grid::exchange(const void *site, uint32_t mask, uint32_t value,
                    uint32_t sourceLane) {
  uint32_t index = thread->index / kWarpSize, self = 1U << thread->getLane();
  if (!(mask & self))
    fail("the mask {0:x} of a warp operation leaves this thread out", mask);
  thread->site = site;
  thread->mask = mask;
  thread->offered = value;
  thread->sourceLane = sourceLane;
  block->warps[index].inExchange |= self;
  if (uint32_t released = completeExchange(*thread))
    makeReady(index, released & ~self);
  else
    suspend();
}

/// Returns the lanes of `member`'s operation if all have arrived, or else none.
uint32_t Grid::completeExchange(const Thread &member) {
  Warp &warp = block->warps[member.index / kWarpSize];
  uint32_t members = member.mask & warp.live;
  if (members & ~warp.inExchange)
    return 0;
  Thread *lanes = &block->threads[member.index - member.getLane()];
  bool isOneOperation = true;
  uint32_t votes = 0;
  forEachLane(members, [&](uint32_t lane) {
    isOneOperation &=
        lanes[lane].site == member.site && lanes[lane].mask == member.mask;
    votes |= uint32_t{lanes[lane].offered != 0} << lane;
  });
  if (!isOneOperation)
    return 0;
  forEachLane(members, [&](uint32_t lane) {
    uint32_t source = lanes[lane].sourceLane;
    lanes[lane].received = members >> source & 1 ? lanes[source].offered : ~0U;
    lanes[lane].votes = votes;
  });
  warp.inExchange &= ~members;
  return members;
}

uint32_t hooks::barrier(uint32_t predicate) {
  return grid->barrier(__builtin_return_address(0), predicate != 0);
}

uint64_t hooks::shuffle(Shuffle mode, uint32_t mask, uint32_t value,
                        uint32_t operand, uint32_t clamp) {
  Thread &self = *grid->thread;
  int lane = static_cast<int>(self.getLane());
  int offset = static_cast<int>(operand % kWarpSize);
  int segmentBits = static_cast<int>((clamp >> 8) % kWarpSize);
  int first = lane & segmentBits;
  int bound = first | (static_cast<int>(clamp % kWarpSize) & ~segmentBits);
  int source = mode == Shuffle::Up          ? lane - offset
               : mode == Shuffle::Down      ? lane + offset
               : mode == Shuffle::Butterfly ? lane ^ offset
                                            : first | (offset & ~segmentBits);
  bool isInRange = mode == Shuffle::Up ? source >= bound : source <= bound;
  grid->exchange(__builtin_return_address(0), mask, value,
                 isInRange ? source : lane);
  return uint64_t{isInRange} << 32 | self.received;
}

uint32_t hooks::ballot(uint32_t mask, uint32_t predicate) {
  Thread &self = *grid->thread;
  grid->exchange(__builtin_return_address(0), mask, predicate, self.getLane());
  return self.votes;
}

/// The lane that arrives last is the first to go on.
void running::joinWarp(
    const void *site, Word *words,
    llvm::function_ref<void(llvm::ArrayRef<Word *>)> action) {
  Thread &self = *grid->thread;
  self.words = words;
  grid->exchange(site, ~0U, true, self.getLane());
  if (!self.words)
    return;
  if (self.votes != ~0U)
    fail("an instruction needs all 32 lanes of the warp");
  std::array<Word *, kWarpSize> all;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane)
    all[lane] = std::exchange((&self - self.getLane())[lane].words, nullptr);
  action(all);
}

} // namespace mlir::jagged::sim
