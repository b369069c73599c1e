// Attention, a tile of scores at a time.
//
// A task packs its block of held tokens once (AttentionBlock.h). For each tile
// of streamed tokens that the mask leaves it, and each panel, it then takes the
// scores, turns them into weights, and adds their products to the panel's sums.

#include "AttentionBlock.h"
#include "JaggedDialect/Conversion/KernelCodegen/TileMask.h"
#include "Tasks.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cpu;

/// Deep enough that loading and storing a register tile costs little.
static constexpr int64_t kStreamed = 96;
/// A narrow panel leaves registers for more rows of sums.
static constexpr int64_t kMostRows = 2 * TileProduct::kNumRows;
/// A run of tokens is rounded up to whole register tiles, from wherever it
/// starts.
static constexpr int64_t kLines = kStreamed + kMostRows;

namespace {
/// The pairs of one panel and a run of the packed streamed tokens.
struct Tile {
  /// The panel's place in the block, and the run's among the packed tokens.
  Value first, line;
  TokenRange held, streamed;
  Value count;
};

class Task {
public:
  Task(CodeBuilder &b, const Attention &attention, Target target,
       const AttentionTask &task, ValueRange tables);
  void run();

  AttentionBlock block;

private:
  void addTokens(TokenRange tokens);
  void multiplyScores(const Attention::Score &score, const Tile &tile);
  void prefetch(const Tile &tile, Value line);
  void weigh(const Tile &tile);
  void weighLanes(const Tile &tile, Value lane, int64_t width, bool isFull);
  void scatter(const Attention::Sum &sum, const Tile &tile, Value table);
  void sumOverStreamed(const Attention::Sum &sum, const Tile &tile);
  void sumOverHeld(const Attention::Sum &sum, Value count);
  /// The panel's part of what `stage` gives for each pair.
  Matrix getPairs(const Stage &stage, const Tile &tile);

  CodeBuilder &b;
  const Attention &attention;
  const AttentionTask &task;
  TileProduct product;
  const int64_t panelWidth, tileRows;
  TileMask mask;
  Values tables;
  DenseMap<unsigned, Matrix> streamedLines;
  DenseMap<const Stage *, Matrix> pairs, positions;
  /// What the panel's sums shrink by, as its peak has risen.
  Matrix scales;
};
} // namespace

Task::Task(CodeBuilder &b, const Attention &attention, Target target,
           const AttentionTask &task, ValueRange tables)
    : block(b, attention, target), b(b), attention(attention), task(task),
      product(attention.element, block.panelWidth), panelWidth(product.width),
      tileRows(panelWidth < TileProduct(attention.element, target).width
                   ? kMostRows
                   : TileProduct::kNumRows),
      mask(b, attention, task.row, task.batch), tables(tables) {
  auto allocate = [&](int64_t width, Type element) {
    return Matrix::allocate(b, kLines, width, element);
  };
  for (auto [number, factor] : llvm::enumerate(attention.factors))
    if (!factor.isHeld)
      streamedLines[number] = block.allocateLines(kLines, factor.width);
  for (const Attention::Score &score : attention.scores)
    pairs[score.stage] = allocate(panelWidth, attention.element);
  if (attention.logits)
    pairs[attention.logits] =
        allocate(panelWidth, attention.logits->getElementType());
  for (const Attention::Sum &sum : attention.sums) {
    bool isOverHeld = attention.isOverHeld(sum);
    pairs[sum.stage] =
        allocate(isOverHeld ? block.size : panelWidth, attention.element);
    if (isOverHeld)
      block.sumLines[sum.stage] =
          block.allocateLines(kLines, attention.getNumColumns(*sum.stage));
  }
  for (const Attention::Sum &sum : attention.scatters) {
    pairs[sum.stage] = allocate(panelWidth, attention.element);
    positions[sum.stage] = allocate(panelWidth, b.getIndexType());
  }
  scales = Matrix::allocate(b, 1, panelWidth, attention.element);
}

Matrix Task::getPairs(const Stage &stage, const Tile &tile) {
  const Matrix &all = pairs.at(&stage);
  return all.pitch == panelWidth ? all : all.from(b, 0, tile.first);
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

/// Between register tiles, the panels take turns to ask for the next tile's
/// tokens, and for the results that this tile will write.
void Task::prefetch(const Tile &tile, Value line) {
  Value first = b.add(tile.streamed.first, line);
  Value numPanels =
      b.ceilDiv(b.sub(task.held.last, task.held.first), panelWidth);
  int64_t step =
      kCacheLineBytes * 8 / attention.element.getIntOrFloatBitWidth();
  b.loop(b.add(first, b.div(tile.first, panelWidth)), b.add(first, tileRows),
         numPanels, [&](Value token) {
           for (const Attention::Factor &factor : attention.factors)
             if (!factor.isHeld)
               b.loop(0, factor.width, step, [&](Value column) {
                 StageEmitter(b, task.row, *factor.stage,
                              attention.getPoints(factor, task.batch,
                                                  b.add(token, kStreamed),
                                                  column, 1))
                     .prefetchInputs();
               });
           for (const Stage *stage : attention.streamedStores)
             b.loop(0, attention.getNumColumns(*stage), step,
                    [&](Value column) {
                      StageEmitter(b, task.row, *stage,
                                   attention.getPoints(task.batch, b.index(0),
                                                       token, column))
                          .prefetchOutput();
                    });
         });
}

void Task::multiplyScores(const Attention::Score &score, const Tile &tile) {
  Matrix held = block.getFactor(score.held, tile.first);
  b.loop(0, tile.count, tileRows, [&](Value line) {
    if (&score == &attention.scores.front())
      prefetch(tile, line);
    Matrix streamed =
        streamedLines.at(score.streamed).from(b, b.add(tile.line, line));
    Matrix scores = pairs.at(score.stage).from(b, line);
    // A softmax's gradient subtracts nearly equal sums, and short runs of terms
    // round less.
    constexpr int64_t kRun = 64;
    int64_t depth = attention.factors[score.held].width;
    for (int64_t first = 0; first < depth; first += kRun) {
      Matrix left = streamed.from(b, 0, first), right = held.from(b, first);
      Values sums = product.accumulate(
          b, product.createZeros(b, tileRows),
          b.index(std::min(depth - first, kRun)),
          [&](int64_t i, Value k) { return left.load(b, i, k, 1); },
          [&](Value k) { return right.load(b, k, 0, panelWidth); });
      for (auto [i, sum] : llvm::enumerate(sums))
        scores.store(b,
                     first ? b.add(scores.load(b, i, 0, panelWidth), sum) : sum,
                     i, 0);
    }
  });
}

void Task::sumOverStreamed(const Attention::Sum &sum, const Tile &tile) {
  Matrix weights = getPairs(*sum.stage, tile);
  auto addColumns = [&](int64_t first, int64_t last, int64_t numRows) {
    b.loop(first, last, numRows, [&](Value column) {
      Matrix sums = block.getSums(*sum.stage, tile.first).from(b, column);
      Matrix values = streamedLines.at(sum.factor).from(b, tile.line, column);
      Values partial = llvm::map_to_vector(llvm::seq(numRows), [&](int64_t i) {
        Value line = sums.load(b, i, 0, panelWidth);
        return attention.peak ? arith::MulFOp::create(
                                    b, line, scales.load(b, 0, 0, panelWidth))
                              : line;
      });
      partial = product.accumulate(
          b, partial, tile.count,
          [&](int64_t i, Value k) { return values.load(b, k, i, 1); },
          [&](Value k) { return weights.load(b, k, 0, panelWidth); });
      for (auto [i, line] : llvm::enumerate(partial))
        sums.store(b, line, i, 0);
    });
  };
  // Fewer than eight registers would wait for their own sums, so such a rest
  // and the tile before it become two halves.
  int64_t columns = attention.getNumColumns(*sum.stage),
          rest = columns % tileRows;
  bool borrows = rest && rest % 2 == 0 && columns > tileRows &&
                 rest * panelWidth < 8 * block.lanes;
  int64_t whole = columns - rest - (borrows ? tileRows : 0);
  if (whole)
    addColumns(0, whole, tileRows);
  if (rest)
    addColumns(whole, columns, borrows ? (tileRows + rest) / 2 : rest);
}

void Task::sumOverHeld(const Attention::Sum &sum, Value count) {
  b.loop(0, attention.getNumColumns(*sum.stage), panelWidth, [&](Value column) {
    Matrix values = block.heldLines.at(sum.factor).from(b, 0, column);
    b.loop(0, count, tileRows, [&](Value line) {
      Matrix weights = pairs.at(sum.stage).from(b, line);
      Values sums = product.accumulate(
          b, product.createZeros(b, tileRows), b.index(attention.heldSize),
          [&](int64_t i, Value k) { return weights.load(b, i, k, 1); },
          [&](Value k) { return values.load(b, k, 0, panelWidth); });
      Matrix lines = block.sumLines.at(sum.stage).from(b, line, column);
      for (auto [i, total] : llvm::enumerate(sums))
        lines.store(b, total, i, 0);
    });
  });
}

void Task::scatter(const Attention::Sum &sum, const Tile &tile, Value table) {
  OpFoldResult size = sum.stage->loopSizes.back();
  Value start = b.mul(task.number, size);
  b.loop(0, tile.count, 1, [&](Value line) {
    b.loop(0, b.sub(tile.held.last, tile.held.first), 1, [&](Value lane) {
      Value entry = positions.at(sum.stage).load(b, line, lane, 1);
      b.when(b.inRange(entry, size), [&] {
        Value position = b.add(start, entry);
        Value weight = pairs.at(sum.stage).load(b, line, lane, 1);
        storeLanes(b, b.add(loadLanes(b, table, position, 1), weight), table,
                   position);
      });
    });
  });
}

//===----------------------------------------------------------------------===//
// Weights
//===----------------------------------------------------------------------===//

void Task::weighLanes(const Tile &tile, Value lane, int64_t width,
                      bool isFull) {
  Value token = b.add(tile.held.first, lane), laneMask, line, peak;
  if (!isFull && width > 1 &&
      getConstantIntValue(attention.heldSize).value_or(1) % width)
    laneMask = createLaneMask(b, b.sub(tile.held.last, token), width);
  auto read = [&](unsigned number) {
    const Stage &stage = attention.getStage(number);
    return &stage == attention.peak
               ? peak
               : getPairs(stage, tile).load(b, line, lane, width);
  };
  // What depends on the held tokens alone goes in front of the loop.
  auto start = [&](const Stage &stage) {
    StageEmitter emitter(b, task.row, stage,
                         attention.getPoints(task.batch, token, {}, {},
                                             attention.heldLoop, width),
                         read);
    if (isFull)
      mask.assumeFull(emitter);
    emitter.withMask(laneMask).emitBody();
    return emitter;
  };
  auto atLine = [&](const StageEmitter &emitter) {
    return emitter.at(attention.streamedLoop, b.add(tile.streamed.first, line));
  };
  auto getState = [&](const Stage &stage) {
    return block.getSums(stage, tile.first).from(b, 0, lane);
  };

  Values totals(attention.totals.size(),
                b.constant(getLaneType(attention.element, width), 0));
  Value scale;
  if (attention.peak) {
    Value before = getState(*attention.peak).load(b, 0, 0, width);
    std::optional<StageEmitter> logits;
    if (attention.logits)
      logits.emplace(start(*attention.logits));
    StageEmitter terms = start(*attention.peak);
    peak = b.loop(0, tile.count, 1, before,
                  [&](Value number, ValueRange partial) -> Values {
                    line = number;
                    if (logits)
                      getPairs(*attention.logits, tile)
                          .store(b, atLine(*logits).getResult(), line, lane);
                    return {attention.raisePeak(b, partial[0],
                                                atLine(terms).getResult())};
                  })[0];
    getState(*attention.peak).store(b, peak, 0, 0);
    scale = math::ExpOp::create(b, arith::SubFOp::create(b, before, peak));
    scales.store(b, scale, 0, lane);
  }

  SmallVector<const Attention::Sum *> weighted = attention.getWeighted();
  auto emitters = llvm::map_to_vector<0>(
      weighted, [&](const Attention::Sum *sum) { return start(*sum->stage); });
  totals =
      b.loop(0, tile.count, 1, totals, [&](Value number, ValueRange partial) {
        line = number;
        // With no store between them, the stages share their common code.
        SmallVector<std::pair<Matrix, Value>> results;
        Values next;
        for (auto [sum, invariant] : llvm::zip_equal(weighted, emitters)) {
          StageEmitter emitter = atLine(invariant);
          Value weight = emitter.compute(sum->weight);
          if (pairs.contains(sum->stage))
            results.emplace_back(getPairs(*sum->stage, tile), weight);
          else
            next.push_back(b.add(partial[next.size()], weight));
          if (sum->position)
            results.emplace_back(positions.at(sum->stage),
                                 emitter.getLanes(sum->position));
        }
        for (const auto &[matrix, value] : results)
          matrix.store(b, value, line, lane);
        return next;
      });
  for (auto [total, sum] : llvm::zip_equal(attention.totals, totals)) {
    Matrix state = getState(*total.stage);
    Value before = state.load(b, 0, 0, width);
    state.store(b,
                scale ? math::FmaOp::create(b, before, scale, sum)
                      : b.add(before, sum),
                0, 0);
  }
}

void Task::weigh(const Tile &tile) {
  int64_t width = panelWidth;
  for (const Stage &stage : attention.kernel.stages) {
    LaneAnalysis analysis(stage, attention.heldLoop);
    if (!analysis.isVectorizable())
      width = 1;
    else if (analysis.hasPerLaneLoops())
      width = std::min(width, block.lanes);
  }
  Value count = b.sub(tile.held.last, tile.held.first);
  auto emit = [&](bool isFull) {
    if (width == panelWidth)
      return weighLanes(tile, b.index(0), width, isFull);
    b.loop(0, count, width,
           [&](Value lane) { weighLanes(tile, lane, width, isFull); });
  };
  Value isFull = mask.isFull(tile.held, tile.streamed);
  if (!isFull)
    return emit(false);
  b.when(
      b.both(isFull, b.eq(count, panelWidth)), [&] { emit(true); },
      [&] { emit(false); });
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

void Task::addTokens(TokenRange tokens) {
  Value count = b.sub(tokens.last, tokens.first);
  for (auto [number, factor] : llvm::enumerate(attention.factors))
    if (!factor.isHeld)
      block.copyLines(task, factor, tokens, b.add(count, tileRows - 1),
                      streamedLines.at(number));
  block.forEachPanel(task, [&](Value first, TokenRange held) {
    TokenRange streamed = mask.narrow(held, tokens);
    Tile tile{first, b.sub(streamed.first, tokens.first), held, streamed,
              b.sub(streamed.last, streamed.first)};
    b.when(b.lt(0, tile.count), [&] {
      for (const Attention::Score &score : attention.scores)
        multiplyScores(score, tile);
      weigh(tile);
      for (const Attention::Sum &sum : attention.sums)
        if (!attention.isOverHeld(sum))
          sumOverStreamed(sum, tile);
      for (auto [sum, table] : llvm::zip_equal(attention.scatters, tables))
        scatter(sum, tile, table);
    });
  });
  for (const Attention::Sum &sum : attention.sums)
    if (attention.isOverHeld(sum))
      sumOverHeld(sum, count);
  for (const Stage *stage : attention.streamedStores)
    block.storeLines(task, *stage, tokens, {});
}

void Task::run() {
  block.clear(task);
  TokenRange span = mask.narrow(task.held, task.streamed);
  b.when(b.lt(span.first, span.last), [&] { block.pack(task); });
  b.loop(span.first, span.last, kStreamed, [&](Value first) {
    TokenRange tokens = mask.narrow(
        task.held, {first, b.min(b.add(first, kStreamed), span.last)});
    b.when(b.lt(tokens.first, tokens.last), [&] { addTokens(tokens); });
  });
}

void cpu::lowerAttention(CodeBuilder &b, const Kernel &kernel, Target target) {
  Attention attention(kernel);
  AttentionGrid grid(b, attention,
                     AttentionBlock::chooseSize(attention, target));
  auto findRow = [&](function_ref<Value(Value)> holds) {
    return b.sub(b.partitionPoint(1, kernel.getNumRows(), holds), 1);
  };
  Value partials = grid.canSplit()
                       ? AttentionBlock::allocatePartials(b, attention, target,
                                                          grid.numSplitTasks)
                       : Value();
  Values tables =
      llvm::map_to_vector(attention.scatters, [&](const Attention::Sum &sum) {
        return grid.allocateTables(b, sum);
      });

  emitTasks(b, grid.numTasks, [&](Value number) {
    b.when(b.eq(number, 0), [&] {
      grid.getKernelWithSlack().emitZeroSlack(b, b.index(0), b.index(1));
    });
    for (auto [sum, table] : llvm::zip_equal(attention.scatters, tables))
      attention.clearTable(b, sum, table, number, 0, 1);
    grid.withTask(b, number, findRow, [&](const AttentionTask &own) {
      Task task(b, attention, target, own, tables);
      task.run();
      if (!own.isSplit)
        return task.block.store(own);
      b.when(
          own.isSplit, [&] { task.block.savePartials(own, partials); },
          [&] { task.block.store(own); });
    });
  });
  if (grid.canSplit())
    emitTasks(b, grid.numSplitTasks, [&](Value number) {
      grid.withSplitRow(b, number, findRow,
                        [&](const AttentionTask &own, Value end) {
                          AttentionBlock block(b, attention, target);
                          block.clear(own);
                          b.loop(number, end, grid.batchSize, [&](Value piece) {
                            block.addPartials(own, partials, piece);
                          });
                          block.store(own);
                        });
    });
  for (auto [sum, table] : llvm::zip_equal(attention.scatters, tables))
    emitTasks(b, grid.countMergeTasks(b, sum), [&](Value number) {
      grid.mergeTables(b, sum, table, number, 0, 1);
    });
}
