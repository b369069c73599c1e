// What the GPU schedules share: launches, warps, and the search for a row.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOGPU_LAUNCH_H
#define JAGGED_LIB_CONVERSION_LINALGTOGPU_LAUNCH_H

#include "JaggedDialect/Conversion/KernelCodegen/Pieces.h"
#include "JaggedDialect/Conversion/KernelCodegen/StageEmitter.h"
#include "Schedules.h"
#include "jagged/codegen_abi.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::jagged::cuda {

inline constexpr int64_t kThreads = 256, kWarpSize = 32;
inline constexpr int64_t kWarps = kThreads / kWarpSize;
/// The widest access, and the alignment of every buffer.
inline constexpr int64_t kVectorBytes = JAGGED_BUFFER_ALIGNMENT;

/// Between an index and the 32 bits of a small count, which take one register.
Value toWord(CodeBuilder &b, Value count);
Value fromWord(CodeBuilder &b, Value count);

/// While one of these lives, the builder is in the body of a launch.
class Launch {
public:
  /// The launch is named after the schedule, with `suffix`. The one without a
  /// suffix zeroes the slack.
  Launch(CodeBuilder &b, const Kernel &kernel, Value numBlocks,
         const Twine &suffix = "", int64_t numThreads = kThreads);
  Launch(const Launch &) = delete;
  Launch &operator=(const Launch &) = delete;
  ~Launch();

  Value createShared(int64_t size, Type element);
  /// Gives each block this much dynamic shared memory, for `jagged_tile.view`.
  void reserveTiles(int64_t bytes);
  /// Limits the registers of a thread so that this many blocks fit at once.
  void requireBlocksPerMultiprocessor(int32_t count);
  void barrier();
  void syncWarp();
  Value shuffle(Value value, int64_t offset, gpu::ShuffleMode mode);
  /// Aligned runs of `size` lanes, a power of two, which may diverge from each
  /// other.
  Team getTeam(int64_t size);
  /// Combines `partial` over every `step`th lane of such a run. Both numbers
  /// are powers of two.
  Value combineLanes(const Combiner &combiner, Value partial, Operand step,
                     Operand size);
  /// The number of lanes of the warp for which `condition` holds.
  Value countLanes(Value condition);
  /// The first of them, or 32.
  Value findFirstLane(Value condition);

  /// The last row for which `holds`, which is taken to be true of row 0 and of
  /// no row after a false one. A whole warp asks the same together, with 32
  /// probes a step.
  Value findLastRow(function_ref<Value(Value)> holds);
  /// The last row that starts at or before `token`, or row 0.
  Value findRow(Value token);
  /// Runs `body` with the piece of a long row that has `slot`, if one does.
  void withPieceInSlot(
      const RowCutter &cutter, Value slot,
      function_ref<void(Value row, const Pieces &, Value piece)> body);

  const int64_t numThreads;
  Value block, thread, lane, warp;

private:
  CodeBuilder &b;
  const Kernel &kernel;
  Value numBlocks;
  bool zeroesSlack;
  gpu::LaunchOp op;
};

/// A measure of the registers that a stage needs.
int64_t countOps(const Stage &stage);

/// The columns of a kernel as vectors of up to 16 bytes.
class ColumnVectors {
public:
  ColumnVectors(CodeBuilder &host, const Kernel &kernel);

  /// The points of vector `number`. `token` is null without a token loop.
  Points getPoints(CodeBuilder &b, Value number, Value token) const;

  /// Such accesses need many more in flight to keep memory busy.
  bool isNarrow() const { return bytes < kVectorBytes / 2; }

  std::optional<unsigned> laneColumn;
  int64_t width = 1;
  /// The size of a vector of the kernel's narrowest elements.
  int64_t bytes = kVectorBytes;
  Value count;

private:
  /// The sizes of the columns, in vectors along the lanes.
  SmallVector<OpFoldResult> sizes;
};

} // namespace mlir::jagged::cuda

#endif // JAGGED_LIB_CONVERSION_LINALGTOGPU_LAUNCH_H
