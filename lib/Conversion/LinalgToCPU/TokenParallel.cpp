// Kernels without reductions.

#include "JaggedDialect/Conversion/KernelCodegen/StageEmitter.h"
#include "Tasks.h"
#include "jagged/codegen_abi.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cpu;

void cpu::lowerGeneral(CodeBuilder &b, const Kernel &kernel) {
  // Scalar code does in one step what vector code does for several elements.
  constexpr int64_t kStepsPerTask = kElementsPerTask / 4;
  Value rowsPerTask =
      b.max(b.div(kStepsPerTask, b.max(kernel.getLongestRow(), 1)), 1);
  emitTasks(b, b.ceilDiv(kernel.getNumRows(), rowsPerTask), [&](Value task) {
    Value first = b.mul(task, rowsPerTask);
    b.loop(first, b.min(b.add(first, rowsPerTask), kernel.getNumRows()), 1,
           [&](Value row) { RowCode(b, kernel, row); });
  });
}

/// An ordinary store first reads its cache line. That is a waste if the result
/// is too large to stay in cache, so a second version of the kernel bypasses
/// it. Returns when to use that one, or null if it isn't worth compiling.
static Value shouldBypassCache(CodeBuilder &b, const Kernel &kernel,
                               int64_t width) {
  constexpr int64_t kCacheBytes = 32 << 20, kMaxOps = 24;
  const Stage &stage = kernel.getLastStage();
  int64_t numOps = 0;
  stage.op->walk([&](Operation *) { ++numOps; });
  if (kernel.getColumns().empty() || numOps > kMaxOps)
    return {};
  int64_t bytes = stage.getElementType().getIntOrFloatBitWidth() / 8;
  int64_t line = getConstantIntValue(kernel.getColumns().back()).value_or(1);
  if (line * bytes % kCacheLineBytes || width * bytes % JAGGED_BUFFER_ALIGNMENT)
    return {};
  Value elements = b.mul(kernel.getExtent(b), b.product(kernel.getColumns()));
  return b.lt(kCacheBytes / bytes, elements);
}

/// A row of narrow tokens is over before the hardware has begun to fetch it,
/// unless it follows the one before. So fetch the start of a later row.
static void prefetchLaterRow(CodeBuilder &b, const Kernel &kernel,
                             const RowShare &share) {
  constexpr int64_t kRowsAhead = 2, kMaxLines = 16;
  const Stage &stage = kernel.getLastStage();
  Values first = listColumns(b, kernel).front();
  int64_t bits = *getConstantIntValue(b.product(kernel.getColumns())) *
                 stage.getElementType().getIntOrFloatBitWidth();
  int64_t tokensPerLine = kCacheLineBytes * 8 / bits;
  Value later = b.add(share.row, kRowsAhead);
  // After a row of under a line, finding the later one costs more than it
  // saves.
  Value isWorthIt = b.lt(tokensPerLine, share.rowLength);
  b.when(b.both(b.lt(later, kernel.getNumRows()), isWorthIt), [&] {
    RowCode row(b, kernel, later);
    TokenRange tokens =
        row.clip(b, stage, {b.index(0), b.index(kMaxLines * tokensPerLine)});
    b.loop(tokens.first, tokens.last, tokensPerLine, [&](Value token) {
      Points points{first};
      points.loops.insert(points.loops.begin(), token);
      StageEmitter(b, row, stage, points).prefetchInputs();
    });
  });
}

static void emitTokens(CodeBuilder &b, const RowCode &row, TokenRange tokens,
                       int64_t widest, int64_t narrow, bool bypassesCache) {
  const Stage &stage = row.kernel.getLastStage();
  std::optional<unsigned> laneColumn = chooseLaneColumn(row.kernel);
  if (!laneColumn)
    return forEachVector(
        b, tokens.first, tokens.last, widest, narrow,
        [&](Value token, int64_t width) { storeTokens(b, row, token, width); });
  Points points{Values(stage.loopSizes.size(), b.index(0)), *laneColumn + 1};
  Values scalars;
  auto emitVector = [&](Value i, int64_t width) {
    points.loops[points.laneLoop] = i;
    points.width = width;
    StageEmitter::PendingStore store = StageEmitter(b, row, stage, points)
                                           .withTokenScalars(scalars)
                                           .prepareStore();
    if (bypassesCache) {
      store.isNontemporal = true;
      store.alignment = llvm::Align(JAGGED_BUFFER_ALIGNMENT);
    }
    store.emit(b);
  };
  auto emitLoop = [&](auto &emitInner, unsigned loop) -> void {
    Operand first = loop ? Operand(0) : tokens.first;
    Operand last = loop ? Operand(stage.loopSizes[loop]) : tokens.last;
    if (loop == points.laneLoop)
      return forEachVector(b, first, last, widest, narrow, emitVector);
    b.loop(first, last, 1, [&](Value i) {
      points.loops[loop] = i;
      if (loop == 0)
        scalars = StageEmitter::computeTokenScalars(b, row, stage, i);
      emitInner(emitInner, loop + 1);
    });
  };
  emitLoop(emitLoop, 0);
}

void cpu::lowerTokenParallel(CodeBuilder &b, const Kernel &kernel,
                             Target target) {
  const Stage &stage = kernel.getLastStage();
  int64_t widest = chooseWidth(kernel, target, 4);
  int64_t narrow = target.getNarrowLanes();
  OpFoldResult numColumns = b.product(kernel.getColumns());
  Value tokensPerTask =
      b.max(b.div(kElementsPerTask / estimateCost(kernel, stage),
                  b.max(numColumns, 1)),
            1);
  // The other axes of an empty result may be of any size.
  Value numGroups = b.select(b.eq(b.index(numColumns), 0), b.index(0), 1);
  auto emitVersion = [&](bool bypassesCache) {
    TaskGrid grid{tokensPerTask, numGroups};
    grid.endsInFence = bypassesCache;
    emitRowTasks(b, kernel, grid, nullptr, [&](const RowShare &share) {
      if (kernel.offsets && !chooseLaneColumn(kernel))
        prefetchLaterRow(b, kernel, share);
      RowCode row(b, kernel, share.row);
      TokenRange window = {b.max(share.window.first, 0), share.window.last};
      emitTokens(b, row, row.clip(b, stage, window), widest, narrow,
                 bypassesCache);
    });
  };
  Value isLarge = shouldBypassCache(b, kernel, widest);
  if (!isLarge || isZeroInteger(isLarge))
    return emitVersion(false);
  b.when(isLarge, [&] { emitVersion(true); }, [&] { emitVersion(false); });
}
