// Attention, a tile of scores at a time.
//
// A block holds 64 tokens and their sums, and streams the tiles that the mask
// leaves it. AttentionSweep.cpp has that loop, and this file what is around it.
// On sm_90a, RingAttention.h takes the kernels that it can.

#include "RingAttention.h"
#include "ScoreCode.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

static constexpr int64_t kRows = AttentionUnits::kRows;

int64_t AttentionUnits::getWidest() const {
  int64_t widest = 1;
  for (const Attention::Sum &sum : attention.sums)
    if (!attention.isOverHeld(sum))
      widest = std::max(widest, attention.getNumColumns(*sum.stage));
  for (const Stage *stage : attention.heldStores)
    widest = std::max(widest, attention.getNumColumns(*stage));
  return llvm::alignTo(widest, 16);
}

void AttentionUnits::fitSums(int64_t columns) {
  int64_t count =
      llvm::count_if(attention.sums, [&](const Attention::Sum &sum) {
        return !attention.isOverHeld(sum);
      });
  int64_t chunks = columns / kChunk / std::max<int64_t>(count, 1);
  passWidth = std::min(getWidest(), std::max<int64_t>(chunks, 1) * kChunk);
  if (passWidth < getWidest())
    passWidth = static_cast<int64_t>(llvm::bit_floor<uint64_t>(passWidth));
}

int64_t AttentionUnits::getWidth(const Attention::Sum &sum) const {
  return passWidth < getWidest()
             ? passWidth
             : llvm::alignTo(attention.getNumColumns(*sum.stage), 16);
}

int64_t AttentionUnits::getPartialsPitch() const {
  int64_t pitch = std::ssize(attention.totals) + 1;
  for (const Attention::Sum &sum : attention.sums)
    pitch += attention.isOverHeld(sum) ? 0 : getWidth(sum);
  return pitch * countPasses();
}

Value AttentionUnits::isFull(const TileMask &mask, TokenRange held,
                             TokenRange tile) const {
  Value isVisible = mask.isFull(held, tile);
  return b.both(isVisible, b.eq(b.sub(tile.last, tile.first), tileTokens));
}

//===----------------------------------------------------------------------===//
// Results
//===----------------------------------------------------------------------===//

void Sweep::store(const Stage &stage, const Matrices &sums, TokenRange tokens,
                  Value first, int64_t width) {
  int64_t numColumns = attention.getNumColumns(stage);
  bool isHeld = llvm::is_contained(attention.heldStores, &stage);
  Matrices inputs;
  stage.op->walk([&](memref::LoadOp load) {
    for (const auto &[sum, matrix] : sums)
      if (sum->getOutput() == load.getMemRef())
        inputs[sum] = matrix;
  });
  width = numColumns == 1
              ? 1
              : std::min<int64_t>(width, llvm::alignTo(numColumns, 16));
  for (const Registers &input : llvm::make_second_range(inputs))
    width = std::max(width, input.columns);
  auto start = [&](Value token, Value column, int64_t lanes, ValueRange x) {
    Value zero = b.index(0);
    return StageEmitter(b, task.row, stage,
                        attention.getPoints(task.batch, isHeld ? token : zero,
                                            isHeld ? zero : token, column,
                                            attention.columnLoop, lanes),
                        getReader(inputs, x));
  };
  auto exists = [&](Value row, Value column) {
    return b.both(b.lt(b.add(tokens.first, row), tokens.last),
                  b.lt(b.add(first, column), numColumns));
  };
  if (!units.storesLines(stage))
    return forEach(
        getValues(inputs), width, [&](Value row, Value column, ValueRange x) {
          b.when(exists(row, column), [&] {
            start(b.add(tokens.first, row), b.add(first, column), 1, x).store();
          });
        });
  // What does not exist reads a neighbour, so that no load is in a branch.
  Registers result = units.map(
      getValues(inputs), width, stage.getElementType(),
      [&](Value row, Value column, ValueRange x) {
        Value token = b.min(b.add(tokens.first, row), b.sub(tokens.last, 1));
        return Values{
            start(token, b.min(b.add(first, column), numColumns - 1), 1, x)
                .getResult()};
      })[0];
  units.storeLines(stage, result, tokens, {first, b.index(numColumns)},
                   [&](Value token, Value column, int64_t lanes) {
                     return start(token, column, lanes, {});
                   });
}

void Sweep::store() {
  for (const Stage *stage : attention.heldStores)
    store(*stage, state, task.held, firstColumn, units.passWidth);
}

Value Sweep::locatePartial(Value number, const Stage *stage, Value row,
                           Value column) {
  int64_t pitch = units.getPartialsPitch(), offset = 0;
  for (const auto &[other, matrix] :
       llvm::make_range(state.begin(), state.find(stage)))
    offset += matrix.columns;
  Value pass =
      b.mul(b.div(firstColumn, units.passWidth), pitch / units.countPasses());
  return b.add(b.mul(b.add(b.mul(number, kRows), row), pitch),
               b.add(b.add(pass, offset), column));
}

void Sweep::savePartials(Value partials) {
  for (const auto &[stage, matrix] : state)
    forEach(matrix, matrix.columns, [&](Value row, Value column, ValueRange x) {
      storeLanes(b, x[0], partials,
                 locatePartial(task.number, stage, row, column));
    });
}

void Sweep::addPartials(Value partials, Value last, Value step) {
  auto addPiece = [&](Value number, ValueRange carried) {
    assign(llvm::make_second_range(state), carried);
    auto load = [&](const Stage *stage, Value row, Value column) {
      return loadLanes(b, partials, locatePartial(number, stage, row, column),
                       1);
    };
    SmallVector<Registers> scales;
    if (attention.peak)
      scales =
          units.map(state[attention.peak], 1, SmallVector(3, attention.element),
                    [&](Value row, Value column, ValueRange x) {
                      auto [peak, lhs, rhs] = attention.mergePeaks(
                          b, x[0], load(attention.peak, row, column));
                      return Values{peak, lhs, rhs};
                    });
    for (auto &[stage, matrix] : state) {
      SmallVector<Registers> inputs = scales;
      inputs.push_back(matrix);
      auto add = [&](Value row, Value column, ValueRange x) {
        Attention::Rescaling rescaling;
        if (attention.peak)
          rescaling = {x[0], x[1], x[2]};
        return Values{rescaling.add(b, x.back(), load(stage, row, column))};
      };
      matrix = stage == attention.peak ? scales[0]
                                       : units.map(inputs, matrix.columns,
                                                   attention.element, add)[0];
    }
    return flatten(llvm::make_second_range(state));
  };
  assign(llvm::make_second_range(state),
         b.loop(task.number, last, step,
                flatten(llvm::make_second_range(state)), addPiece));
}

//===----------------------------------------------------------------------===//
// Launches
//===----------------------------------------------------------------------===//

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
