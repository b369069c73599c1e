// Runs the threads of one launch, one at a time, each until it has to wait.

#ifndef JAGGED_LIB_CUDASIM_GRID_H
#define JAGGED_LIB_CUDASIM_GRID_H

#include "Fiber.h"
#include "Memory.h"

#include "llvm/Support/Error.h"

#include <optional>

namespace mlir::jagged::sim {

constexpr uint32_t kWarpSize = 32;

struct SharedVariable {
  /// 0 for dynamic shared memory.
  size_t bytes;
  size_t alignment;
};

struct Kernel {
  std::string name;
  void (*run)(void **parameters) = nullptr;
  /// By the numbers that `hooks::getSharedAddress` takes; nothing where the
  /// kernel does not use one of its module's variables.
  std::vector<std::optional<SharedVariable>> shared;
  /// The module's variables in global and constant memory.
  std::vector<Range> tables;
  uint32_t maxThreads = 1024;
  size_t staticSharedBytes = 0;
  /// Nothing until `cuFuncSetAttribute` sets it.
  std::optional<size_t> maxDynamicSharedBytes;
};

class Traffic;

struct Launch {
  const Kernel &kernel;
  uint32_t numBlocks;
  uint32_t numThreads;
  size_t dynamicSharedBytes;
  void **parameters;
  uint64_t seed;
  /// Null unless accesses are counted.
  Traffic *traffic;
};

/// Stops at the first fault. Only one grid may run at a time.
llvm::Error runGrid(const Launch &launch, const Memory &global,
                    StackPool &stacks);

/// What rewritten kernels call, on behalf of the running thread.
namespace hooks {

enum class Register : uint32_t { Thread, Block, NumThreads, NumBlocks };
enum class Space : uint32_t { Generic = 0, Global = 1, Shared = 3 };
/// A poll is an atomic or volatile read, on which a thread may be spinning.
enum class Access : uint32_t { Load, Store, Poll };
enum class Shuffle : uint32_t { Index, Up, Down, Butterfly };
enum class Trap : uint32_t { Instruction, Unreachable, Division };

uint32_t readRegister(Register name);
void *getSharedAddress(uint32_t variable);
void checkAccess(uintptr_t address, uint64_t bytes, uint64_t alignment,
                 Space space, Access access);
void trapIf(uint32_t condition, Trap reason);

/// Returns how many threads passed a nonzero `predicate`.
uint32_t barrier(uint32_t predicate);
/// Returns the value, and above it whether the source lane was in range.
uint64_t shuffle(Shuffle mode, uint32_t mask, uint32_t value, uint32_t operand,
                 uint32_t clamp);
uint32_t ballot(uint32_t mask, uint32_t predicate);

/// `cp.async`. The destination is poison until the thread waits for its group.
void copyAsync(void *destination, const void *source, uint32_t bytes,
               uint32_t sourceBytes);
void commitCopies();
void awaitCopies(uint32_t numPendingGroups);

} // namespace hooks

class AsyncProxy;

/// An operand or a result of an instruction, in the low bytes.
using Word = uint64_t;

/// What hooks in other files need of the running thread.
namespace running {

uint32_t getThread();
[[noreturn]] void fail(const llvm::Twine &message);
void noteProgress();
/// Lets the others run, as this thread has seen nothing new.
void spin();
/// Waits for all 32 lanes at `site`. One of them runs `action` on the words of
/// all.
void joinWarp(const void *site, Word *words,
              llvm::function_ref<void(llvm::ArrayRef<Word *>)> action);
bool isShared(uintptr_t address, size_t bytes);
/// The start of the block's dynamic shared memory.
uintptr_t getDynamicShared();
AsyncProxy &getAsyncProxy();

} // namespace running
} // namespace mlir::jagged::sim

#endif // JAGGED_LIB_CUDASIM_GRID_H
