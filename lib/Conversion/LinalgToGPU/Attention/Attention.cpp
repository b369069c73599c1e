// Attention, a tile of scores at a time.
//
// A block holds 64 tokens and their sums, and streams the tiles that the mask
// leaves it. Sweep.cpp has that loop, and this file its launches.
// On sm_90a, RingAttention.h takes the kernels that it can.

#include "RingAttention.h"
#include "ScoreCode.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

static constexpr int64_t kRows = AttentionUnits::kRows;

/// With `onlyPieces`, the rows that `grid` does not split are left out.
static void launchBlocks(CodeBuilder &b, const Attention &attention,
                         const AttentionGrid &grid,
                         std::unique_ptr<AttentionUnits> units,
                         bool onlyPieces) {
  const Kernel &kernel = attention.kernel;
  Value partials;
  if (grid.canSplit())
    partials = memref::AllocOp::create(
        b,
        OpFoldResult(
            b.mul(grid.numSplitTasks, kRows * units->getPartialsPitch())),
        attention.element);
  Values tables =
      llvm::map_to_vector(attention.scatters, [&](const Attention::Sum &sum) {
        return grid.allocateTables(b, sum);
      });
  auto forEachSweep = [&](Launch &launch, const AttentionTask &task,
                          function_ref<void(Sweep &)> body) {
    auto run = [&](Value column) {
      Sweep sweep(b, attention, *units, launch, task, column);
      body(sweep);
    };
    if (units->countPasses() == 1)
      return run(b.index(0));
    b.loop(0, units->getWidest(), units->passWidth, run);
  };

  {
    Launch launch(b, grid.getKernelWithSlack(),
                  onlyPieces ? grid.numSplitTasks : grid.numTasks,
                  onlyPieces ? "_pieces" : "", units->numThreads);
    units->enter(launch);
    auto findRow = std::bind_front(&Launch::findLastRow, &launch);
    for (auto [sum, table] : llvm::zip_equal(attention.scatters, tables))
      attention.clearTable(b, sum, table, launch.block, launch.thread,
                           units->numThreads);
    grid.withTask(b, launch.block, findRow, [&](AttentionTask task) {
      task.streamed = units->lookups.getSafeTokens(b, task);
      // The block may have had a tile before this one.
      if (!tables.empty())
        launch.barrier();
      forEachSweep(launch, task, [&](Sweep &sweep) {
        sweep.stream(tables);
        if (!task.isSplit)
          return sweep.store();
        b.when(
            task.isSplit, [&] { sweep.savePartials(partials); },
            [&] { sweep.store(); });
      });
    });
  }
  if (grid.canSplit()) {
    Launch launch(b, kernel, grid.numSplitTasks, "_merge", units->numThreads);
    units->enter(launch);
    auto findRow = std::bind_front(&Launch::findLastRow, &launch);
    grid.withSplitRow(b, launch.block, findRow,
                      [&](const AttentionTask &task, Value last) {
                        forEachSweep(launch, task, [&](Sweep &sweep) {
                          sweep.addPartials(partials, last, grid.batchSize);
                          sweep.store();
                        });
                      });
  }
  for (auto [sum, table] : llvm::zip_equal(attention.scatters, tables)) {
    Launch launch(b, kernel, grid.countMergeTasks(b, sum), "_tables");
    grid.mergeTables(b, sum, table, launch.block, launch.thread, kThreads);
  }
}

/// The type in which the tensor cores take the factors, or null.
static Type findFactorType(const Kernel &kernel, const Target &target) {
  Type element = kernel.stages[0].getElementType();
  if (!target.hasMma || !element.isF32())
    return {};
  Type narrow = rt::KernelOp(kernel.op).getFactorType().value_or(Type());
  if (isa_and_present<BFloat16Type, Float16Type>(narrow))
    return narrow;
  return target.allowTf32 ? element : Type();
}

static void launchAll(CodeBuilder &b, const Kernel &kernel, Target &target,
                      Type narrow) {
  Attention attention(kernel);
  AttentionGrid grid(b, attention, kRows);
  bool hasRing = false;
  if (narrow && target.hasWgmma) {
    RingAttention ring(b, attention, narrow);
    hasRing = ring.fit();
    if (hasRing)
      ring.emit(grid, target.tables);
  }
  if (hasRing && !grid.canSplit())
    return;
  std::unique_ptr<AttentionUnits> units;
  if (narrow)
    units = createTensorCoreUnits(b, attention, target, narrow);
  if (!units)
    units = createFmaUnits(b, attention);
  launchBlocks(b, attention, grid, std::move(units), /*onlyPieces=*/hasRing);
}

void cuda::lowerAttention(CodeBuilder &b, const Kernel &kernel,
                          Target &target) {
  Type narrow = findFactorType(kernel, target);
  if (!narrow)
    return launchAll(b, kernel, target, narrow);
  relaxScoreCode(kernel);
  PairLookups::deferChecks(Attention(kernel));
  // An op to mark where the kernel's code starts.
  Operation *start = b.index(0).getDefiningOp();
  launchAll(b, kernel, target, narrow);
  for (Operation *op = start; op != kernel.op; op = op->getNextNode())
    if (isa<gpu::LaunchOp>(op))
      useApproximateInstructions(op);
}
