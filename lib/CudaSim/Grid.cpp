// Which block and which thread runs next.

#include "Threads.h"
#include "Traffic.h"

#include "llvm/Support/MathExtras.h"

#include <numeric>

namespace mlir::jagged::sim {
using namespace hooks;

static constexpr uint32_t kMaxResidentBlocks = 8;
/// Rounds in which every thread only polls, after which none is expected to
/// see anything new.
static constexpr int kMaxIdleRounds = 1000;

//===----------------------------------------------------------------------===//
// Blocks
//===----------------------------------------------------------------------===//

bool Grid::allocateShared(Block &resident) {
  // A descriptor of `wgmma` holds only the low bits of an address.
  constexpr size_t kPanelAlignment = 1024, kAddressSpace = size_t{1} << 18;
  void *&dynamic = resident.dynamicShared;
  for (const std::optional<SharedVariable> &variable : launch.kernel.shared) {
    void *address = nullptr;
    if (variable && variable->bytes != 0)
      address = resident.shared.allocate(variable->bytes, variable->alignment);
    else if (variable && dynamic)
      address = dynamic;
    else if (variable)
      address = dynamic = resident.shared.allocate(
          launch.dynamicSharedBytes, variable->alignment < kPanelAlignment
                                         ? variable->alignment
                                         : kAddressSpace);
    if (variable && !address)
      return false;
    resident.sharedAddresses.push_back(address);
  }
  return true;
}

void Grid::start(Block &resident, uint32_t index) {
  block = &resident;
  block->index = index;
  block->numLive = launch.numThreads;
  block->shared.poison();
  block->proxy = {};
  block->threads.clear();
  block->threads.resize(launch.numThreads);
  block->warps.assign(llvm::divideCeil(launch.numThreads, kWarpSize), {});
  for (uint32_t i = 0; i < launch.numThreads; ++i) {
    block->threads[i].index = i;
    block->warps[i / kWarpSize].live |= 1U << i % kWarpSize;
  }
  makeReady(&Warp::live);
}

std::string Grid::describeDeadlock() const {
  return llvm::formatv(
      "deadlock in block {0}: {1} threads wait at a barrier and {2} at a "
      "shuffle or vote that others never reach",
      block->index, block->numAtBarrier, block->numLive - block->numAtBarrier);
}

std::string Grid::run() {
  std::vector<Block> residents(std::min(launch.numBlocks, kMaxResidentBlocks));
  for (Block &resident : residents)
    if (!allocateShared(resident))
      return "out of memory";

  // Steps that share no factor with the count visit every block once.
  uint64_t next = random() % launch.numBlocks, step = 0;
  do
    step = random() % launch.numBlocks;
  while (std::gcd(step, launch.numBlocks) != 1);

  uint32_t numUnstarted = launch.numBlocks, numUnfinished = launch.numBlocks;
  for (int idleRounds = 0; numUnfinished != 0;) {
    madeProgress = false;
    for (Block &resident : residents) {
      if (resident.numLive == 0 && numUnstarted != 0) {
        --numUnstarted;
        next = (next + step) % launch.numBlocks;
        start(resident, next);
      }
      if (resident.numLive == 0)
        continue;
      block = &resident;
      madeProgress |= block->proxy.finishLoad(random);
      block->ready.append(block->spinning);
      block->spinning.clear();
      if (block->ready.empty())
        return describeDeadlock();
      if (Continuation first = takeNext(); fault.empty())
        switchFiber(&scheduler, first);
      if (!fault.empty())
        return fault;
      if (resident.numLive == 0 && resident.proxy.hasLoads())
        return llvm::formatv("block {0} ends while TMA still writes to it",
                             resident.index);
      if (resident.numLive == 0 && launch.traffic)
        launch.traffic->finishBlock(resident.index);
      numUnfinished -= resident.numLive == 0;
    }
    idleRounds = madeProgress ? 0 : idleRounds + 1;
    if (idleRounds == kMaxIdleRounds)
      return llvm::formatv(
          "deadlock: the {0} resident blocks spin on memory that none of them "
          "changes, and {1} blocks have not started",
          numUnfinished - numUnstarted, numUnstarted);
  }
  return "";
}

llvm::Error runGrid(const Launch &launch, const Memory &global,
                    StackPool &stacks) {
  Grid running(launch, global, stacks);
  grid = &running;
  std::string fault = running.run();
  grid = nullptr;
  if (fault.empty())
    return llvm::Error::success();
  stacks.releaseAll();
  return llvm::createStringError("in kernel " + launch.kernel.name + ", " +
                                 fault);
}

//===----------------------------------------------------------------------===//
// Threads
//===----------------------------------------------------------------------===//

/// A fiber's entry. Threads that never wait follow each other on one stack.
void Grid::runThreads() {
  char *stack = grid->thread->stack;
  auto &ready = grid->block->ready;
  while (true) {
    grid->launch.kernel.run(grid->launch.parameters);
    grid->finishThread();
    if (ready.empty() || ready.back()->stack)
      break;
    grid->thread = ready.pop_back_val();
    grid->thread->stack = stack;
  }
  grid->stacks.release(stack);
  Continuation finished = nullptr;
  switchFiber(&finished, grid->takeNext());
}

/// As on a GPU, nobody waits for a thread that has exited.
void Grid::finishThread() {
  madeProgress = true;
  thread->stack = nullptr;
  --block->numLive;
  uint32_t index = thread->index / kWarpSize;
  Warp &warp = block->warps[index];
  warp.live &= ~(1U << thread->getLane());
  forEachLane(warp.inExchange, [&](uint32_t lane) {
    makeReady(index,
              completeExchange(block->threads[index * kWarpSize + lane]));
  });
  if (block->numAtBarrier != 0)
    completeBarrier();
}

Continuation Grid::takeNext() {
  if (block->ready.empty())
    return scheduler;
  thread = block->ready.pop_back_val();
  if (thread->stack)
    return thread->continuation;
  thread->stack = stacks.acquire();
  if (thread->stack)
    return createFiber(thread->stack, runThreads);
  fault = "out of memory for the threads' stacks";
  return scheduler;
}

void Grid::suspend() {
  Thread *self = thread;
  if (!block->ready.empty() && block->ready.back() == self)
    return block->ready.pop_back();
  switchFiber(&self->continuation, takeNext());
}

void Grid::spin() {
  block->spinning.push_back(thread);
  suspend();
}

void Grid::abandon() {
  switchFiber(&thread->continuation, scheduler);
  llvm_unreachable("a failed grid does not resume");
}

/// Of any two lanes, each is as likely to run first.
void Grid::makeReady(uint32_t warp, uint32_t lanes) {
  if (lanes == 0)
    return;
  uint32_t scramble = random() % kWarpSize;
  for (uint32_t i = 0; i < kWarpSize; ++i)
    if (uint32_t lane = i ^ scramble; lanes >> lane & 1)
      block->ready.push_back(&block->threads[warp * kWarpSize + lane]);
}

void Grid::makeReady(uint32_t Warp::*lanes) {
  llvm::SmallVector<uint32_t, 32> order(block->warps.size());
  std::iota(order.begin(), order.end(), 0);
  llvm::shuffle(order.begin(), order.end(), random);
  for (uint32_t warp : order)
    makeReady(warp, block->warps[warp].*lanes);
}

//===----------------------------------------------------------------------===//
// Hooks
//===----------------------------------------------------------------------===//

uint32_t hooks::readRegister(Register name) {
  switch (name) {
  case Register::Thread:
    return grid->thread->index;
  case Register::Block:
    return grid->block->index;
  case Register::NumThreads:
    return grid->launch.numThreads;
  case Register::NumBlocks:
    return grid->launch.numBlocks;
  }
  llvm_unreachable("unknown register");
}

void hooks::trapIf(uint32_t condition, Trap reason) {
  if (!condition)
    return;
  grid->fail(reason == Trap::Instruction ? "executed a trap"
             : reason == Trap::Unreachable
                 ? "reached unreachable code"
                 : "an integer division by zero, or one that overflows");
}

uint32_t running::getThread() { return grid->thread->index; }

void running::fail(const llvm::Twine &message) {
  grid->fail("{0}", message.str());
}

void running::noteProgress() { grid->madeProgress = true; }

void running::spin() { grid->spin(); }

} // namespace mlir::jagged::sim
