// Kernels that reduce along rows, and may then use the totals along them again.
//
// A task takes a group of columns, whose totals fit in a buffer on the stack.
// It runs the stages one after another on a row, which stays in cache between
// them. A stage sweeps the row in tiles of a few tokens. Where it reads from
// memory it takes a token at a time, as any other order halves the rate at
// which the hardware fetches. Where it reads from cache it takes a vector of
// columns at a time, whose totals then stay in registers.
//
// A long row takes one more pass over the batch for each accumulator. In pass p
// each piece merges the partials of the stages before p, then runs stage p.

#include "JaggedDialect/Conversion/KernelCodegen/StageEmitter.h"
#include "Tasks.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cpu;

static constexpr int64_t kGroupSize = 1024;
static constexpr int64_t kTokensPerTile = 16;
/// A whole row of this many elements still fits in cache.
static constexpr int64_t kWholeRowElements = 1 << 19;

namespace {
/// A vector of columns.
struct ColumnVector {
  Values indices;
  int64_t width;
  /// Its place in the group's buffers.
  Value position;
};

/// Where a stage finds its inputs.
enum class Source { Memory, Cache };

class RowReduction {
public:
  RowReduction(CodeBuilder &b, const Kernel &kernel, Target target);
  void emitPass(unsigned pass);

  Value mayHaveLongRows() { return cutter.mayHaveLongRows(b); }

private:
  void forEachColumnVector(function_ref<void(const ColumnVector &)> body);
  Points getPoints(const ColumnVector &columns, Value token) const;
  Values loadTotals(const ColumnVector &columns, unsigned numStages);
  void forEachTile(const RowCode &row, unsigned number, TokenRange tokens,
                   function_ref<void(TokenRange)> body);
  Values loadTokenScalars(unsigned number, TokenRange tile, Value token);
  Values sumAlongTokens(const RowCode &row, unsigned number, TokenRange tokens);
  void forEachCacheLine(const ColumnVector &columns, Value token,
                        function_ref<void(const Points &)> body);
  void
  streamTokens(const RowCode &row, const Stage &stage, TokenRange tile,
               Value end,
               function_ref<void(const ColumnVector &, StageEmitter &)> body);
  void prefetch(const RowCode &row, unsigned number,
                const ColumnVector &columns, Value token);
  void accumulateFromMemory(const RowCode &row, unsigned number,
                            TokenRange tokens);
  void accumulateFromCache(const RowCode &row, unsigned number,
                           TokenRange tokens);
  void accumulate(const RowCode &row, unsigned number, TokenRange tokens,
                  Source source);
  void writeResult(const RowCode &row, TokenRange tokens, Source source);
  Value getPartialPosition(Value slot, const ColumnVector &columns);
  void mergePartials(unsigned number, const Pieces &pieces);
  void emitPiece(const RowCode &row, unsigned pass, const Pieces &pieces,
                 Value piece);

  CodeBuilder &b;
  const Kernel &kernel;
  ArrayRef<Stage> accumulators;
  std::optional<unsigned> laneColumn;
  int64_t widest, narrow;
  /// Columns are `numLines` lines of `lineSize`, which is along the lanes.
  ArrayRef<OpFoldResult> lineSizes;
  Value numLines, lineSize;
  /// A group is `groupLines` lines or, if they are long, a part of one.
  Value groupLines, groupWidth, groupsPerLine, numGroups, groupSize;
  RowCutter cutter;
  Values partials;

  /// The current task's group, and its totals for each accumulator.
  Value group;
  Values totals, tileTotals;
  /// For each stage, its token scalars for the current tile.
  SmallVector<Values> tokenScalars;
};
} // namespace

static Value getWholeRow(CodeBuilder &b, const Kernel &kernel) {
  Value columns = b.min(b.max(b.product(kernel.getColumns()), 16), kGroupSize);
  return b.mul(b.div(kWholeRowElements / 2, columns), 2);
}

RowReduction::RowReduction(CodeBuilder &b, const Kernel &kernel, Target target)
    : b(b), kernel(kernel), accumulators(kernel.getAccumulators()),
      laneColumn(chooseLaneColumn(kernel)),
      widest(chooseWidth(kernel, target, 4)), narrow(target.getNarrowLanes()),
      lineSizes(kernel.getColumns().take_front(laneColumn.value_or(0))),
      cutter(b, kernel, getWholeRow(b, kernel)) {
  numLines = b.index(b.product(lineSizes));
  lineSize = b.index(laneColumn ? kernel.getColumns()[*laneColumn]
                                : b.product(kernel.getColumns()));
  groupWidth = b.max(b.min(lineSize, kGroupSize), 1);
  if (laneColumn)
    groupWidth = b.mul(b.ceilDiv(groupWidth, narrow), narrow);
  groupLines = b.max(b.min(b.div(kGroupSize, groupWidth), numLines), 1);
  groupsPerLine = b.ceilDiv(lineSize, groupWidth);
  numGroups = b.mul(b.ceilDiv(numLines, groupLines), groupsPerLine);
  groupSize = b.mul(groupLines, groupWidth);
  for (const Stage &stage : accumulators)
    partials.push_back(cutter.allocatePartials(b, b.mul(numGroups, groupSize),
                                               stage.getElementType()));
}

void RowReduction::forEachColumnVector(
    function_ref<void(const ColumnVector &)> body) {
  if (!laneColumn) {
    for (auto [position, indices] : llvm::enumerate(listColumns(b, kernel)))
      body({indices, 1, b.index(position)});
    return;
  }
  Values indices(kernel.getColumns().size(), b.index(0));
  Values at = b.delinearize(group, {OpFoldResult(), groupsPerLine});
  Value firstLine = b.mul(at[0], groupLines), first = b.mul(at[1], groupWidth);
  auto step = [&](int64_t width) { return width == narrow ? narrow : 1; };
  auto emitLine = [&](Value line) {
    llvm::copy(b.delinearize(b.add(firstLine, line), lineSizes),
               indices.begin());
    forEachVector(
        b, 0, b.min(b.sub(lineSize, first), groupWidth), widest, narrow,
        [&](Value i, int64_t width) {
          indices[*laneColumn] = b.add(i, first);
          // A vector that stepped back has totals of its own.
          Value place = b.mul(b.ceilDiv(i, step(width)), step(width));
          body({indices, width, b.add(b.mul(line, groupWidth), place)});
        });
  };
  b.loop(0, b.min(b.sub(numLines, firstLine), groupLines), 1, emitLine);
}

/// `token` is null for a stage without a token loop.
Points RowReduction::getPoints(const ColumnVector &columns, Value token) const {
  Points points{columns.indices, laneColumn.value_or(0), columns.width};
  if (token) {
    points.loops.insert(points.loops.begin(), token);
    points.laneLoop = laneColumn ? *laneColumn + 1 : 0;
  }
  return points;
}

Values RowReduction::loadTotals(const ColumnVector &columns,
                                unsigned numStages) {
  return llvm::map_to_vector(
      ArrayRef(totals).take_front(numStages), [&](Value buffer) {
        return loadLanes(b, buffer, columns.position, columns.width);
      });
}

void RowReduction::forEachTile(const RowCode &row, unsigned number,
                               TokenRange tokens,
                               function_ref<void(TokenRange)> body) {
  b.loop(tokens.first, tokens.last, kTokensPerTile, [&](Value first) {
    TokenRange tile = {first, b.min(b.add(first, kTokensPerTile), tokens.last)};
    if (!tokenScalars[number].empty())
      b.loop(tile.first, tile.last, 1, [&](Value token) {
        for (auto [scalar, buffer] :
             llvm::zip_equal(StageEmitter::computeTokenScalars(
                                 b, row, kernel.stages[number], token),
                             tokenScalars[number]))
          storeLanes(b, scalar, buffer, b.sub(token, first));
      });
    body(tile);
  });
}

Values RowReduction::loadTokenScalars(unsigned number, TokenRange tile,
                                      Value token) {
  return llvm::map_to_vector(tokenScalars[number], [&](Value buffer) {
    return loadLanes(b, buffer, b.sub(token, tile.first), 1);
  });
}

/// The total of each column, with lanes along the tokens.
Values RowReduction::sumAlongTokens(const RowCode &row, unsigned number,
                                    TokenRange tokens) {
  const Combiner &combiner = accumulators[number].combiner;
  SmallVector<std::pair<ColumnVector, Values>> columns;
  forEachColumnVector([&](const ColumnVector &column) {
    columns.emplace_back(column, loadTotals(column, number));
  });
  Values sums(columns.size(), combiner.createIdentity(b, 1));
  Value next = tokens.first;
  for (int64_t width : llvm::SmallSetVector<int64_t, 3>(
           llvm::from_range,
           SmallVector<int64_t>{widest, std::min(narrow, widest), 1})) {
    auto addTerms = [&](Value token, ValueRange partials) {
      Values updated;
      for (auto [column, partial] : llvm::zip_equal(columns, partials)) {
        Points points = getPoints(column.first, token);
        points.width = width;
        StageEmitter term(b, row, accumulators[number], points,
                          [&](unsigned i) { return column.second[i]; });
        updated.push_back(combiner.combine(b, partial, term.getResult()));
      }
      return updated;
    };
    Value end = b.sub(tokens.last, b.rem(b.sub(tokens.last, next), width));
    auto addVectors = [&] {
      Values lanes = b.loop(
          next, end, width,
          Values(sums.size(), combiner.createIdentity(b, width)), addTerms);
      for (auto [total, sum] : llvm::zip_equal(lanes, sums))
        total = combiner.combine(b, sum, combiner.combineLanes(b, total));
      return lanes;
    };
    sums = b.choose(b.lt(next, end), ValueRange(sums).getTypes(), addVectors,
                    [&] { return sums; });
    next = end;
  }
  return sums;
}

void RowReduction::forEachCacheLine(const ColumnVector &columns, Value token,
                                    function_ref<void(const Points &)> body) {
  constexpr int64_t kLineElements = kCacheLineBytes / sizeof(float);
  for (int64_t lane = 0; lane < columns.width; lane += kLineElements) {
    Points points = getPoints(columns, token);
    points.loops[points.laneLoop] = b.add(points.loops[points.laneLoop], lane);
    points.width = 1;
    body(points);
  }
}

/// Whether a stage reads integers, which may say where to read next.
static bool mayLookUp(const Stage &stage) {
  auto isInteger = [](Value value) { return value.getType().isIntOrIndex(); };
  linalg::GenericOp op = stage.op;
  return llvm::any_of(op.getRegionInputArgs(), isInteger) ||
         llvm::any_of(op.getBody()->getOps<memref::LoadOp>(), isInteger);
}

/// Runs `body` on a tile in the order of memory. The hardware follows that by
/// itself, but not lookups, so those of the next tile up to `end` are fetched.
void RowReduction::streamTokens(
    const RowCode &row, const Stage &stage, TokenRange tile, Value end,
    function_ref<void(const ColumnVector &, StageEmitter &)> body) {
  auto numEarlier = static_cast<unsigned>(&stage - kernel.stages.data());
  auto fetch = [&](Value token) {
    forEachColumnVector([&](const ColumnVector &columns) {
      forEachCacheLine(columns, token, [&](const Points &points) {
        StageEmitter(b, row, stage, points).prefetchInputs(/*isInBounds=*/true);
      });
    });
  };
  b.loop(tile.first, tile.last, 1, [&](Value token) {
    Value ahead = b.add(token, kTokensPerTile);
    if (mayLookUp(stage))
      b.when(b.lt(ahead, end), [&] { fetch(ahead); });
    Values scalars = StageEmitter::computeTokenScalars(b, row, stage, token);
    forEachColumnVector([&](const ColumnVector &columns) {
      Values current = loadTotals(columns, numEarlier);
      StageEmitter emitter(b, row, stage, getPoints(columns, token),
                           [&](unsigned i) { return current[i]; });
      body(columns, emitter.withTokenScalars(scalars));
    });
  });
}

/// Keeps memory busy in the later stages: the last sum fetches the place of the
/// result, and the last stage the start of the next row.
void RowReduction::prefetch(const RowCode &row, unsigned number,
                            const ColumnVector &columns, Value token) {
  const Stage &first = accumulators.front();
  if (number + 1 == accumulators.size() && kernel.writesTokens())
    forEachCacheLine(columns, token, [&](const Points &points) {
      StageEmitter(b, row, kernel.getLastStage(), points).prefetchOutput();
    });
  if (number == accumulators.size())
    forEachCacheLine(columns,
                     b.add(token, row.lookupSize(first.loopSizes.front())),
                     [&](const Points &points) {
                       StageEmitter(b, row, first, points).prefetchInputs();
                     });
}

/// Sums each tile apart, which keeps the rounding error of a long row small.
void RowReduction::accumulateFromMemory(const RowCode &row, unsigned number,
                                        TokenRange tokens) {
  const Combiner &combiner = accumulators[number].combiner;
  auto addTo = [&](Value buffer, const ColumnVector &columns, Value term) {
    Value sum = loadLanes(b, buffer, columns.position, columns.width);
    storeLanes(b, combiner.combine(b, sum, term), buffer, columns.position);
  };
  Value tileTotal = tileTotals[number];
  b.loop(tokens.first, tokens.last, kTokensPerTile, [&](Value first) {
    forEachColumnVector([&](const ColumnVector &columns) {
      storeLanes(b, combiner.createIdentity(b, columns.width), tileTotal,
                 columns.position);
    });
    streamTokens(row, accumulators[number],
                 {first, b.min(b.add(first, kTokensPerTile), tokens.last)},
                 tokens.last,
                 [&](const ColumnVector &columns, StageEmitter &term) {
                   addTo(tileTotal, columns, term.getResult());
                 });
    forEachColumnVector([&](const ColumnVector &columns) {
      addTo(totals[number], columns,
            loadLanes(b, tileTotal, columns.position, columns.width));
    });
  });
}

void RowReduction::accumulateFromCache(const RowCode &row, unsigned number,
                                       TokenRange tokens) {
  const Stage &stage = accumulators[number];
  forEachTile(row, number, tokens, [&](TokenRange tile) {
    forEachColumnVector([&](const ColumnVector &columns) {
      Values current = loadTotals(columns, number + 1);
      Value sum = b.loop(
          tile.first, tile.last, 1,
          stage.combiner.createIdentity(b, columns.width),
          [&](Value token, ValueRange partial) -> Values {
            StageEmitter term(b, row, stage, getPoints(columns, token),
                              [&](unsigned i) { return current[i]; });
            prefetch(row, number, columns, token);
            term.withTokenScalars(loadTokenScalars(number, tile, token));
            return {stage.combiner.combine(b, partial[0], term.getResult())};
          })[0];
      storeLanes(b, stage.combiner.combine(b, current.back(), sum),
                 totals[number], columns.position);
    });
  });
}

void RowReduction::accumulate(const RowCode &row, unsigned number,
                              TokenRange tokens, Source source) {
  const Stage &stage = accumulators[number];
  tokens = row.clip(b, stage, tokens);
  if (!laneColumn) {
    for (auto [position, sum] :
         llvm::enumerate(sumAlongTokens(row, number, tokens)))
      storeLanes(b, sum, totals[number], b.index(position));
    return;
  }

  forEachColumnVector([&](const ColumnVector &columns) {
    storeLanes(b, stage.combiner.createIdentity(b, columns.width),
               totals[number], columns.position);
  });
  if (source == Source::Memory)
    accumulateFromMemory(row, number, tokens);
  else
    accumulateFromCache(row, number, tokens);
}

void RowReduction::writeResult(const RowCode &row, TokenRange tokens,
                               Source source) {
  const Stage &stage = kernel.getLastStage();
  auto write = [&](const Points &points, ValueRange current,
                   ValueRange scalars = {}) {
    StageEmitter(b, row, stage, points, [&](unsigned i) { return current[i]; })
        .withTokenScalars(scalars)
        .store();
  };
  if (!kernel.writesTokens())
    return forEachColumnVector([&](const ColumnVector &columns) {
      write(getPoints(columns, {}), loadTotals(columns, totals.size()));
    });

  tokens = row.clip(b, stage, tokens);
  if (!laneColumn) {
    SmallVector<Values> current;
    forEachColumnVector([&](const ColumnVector &column) {
      current.push_back(loadTotals(column, totals.size()));
    });
    return forEachVector(b, tokens.first, tokens.last, widest, narrow,
                         [&](Value token, int64_t width) {
                           storeTokens(b, row, token, width,
                                       [&](size_t column, unsigned i) {
                                         return current[column][i];
                                       });
                         });
  }
  if (source == Source::Memory)
    return streamTokens(
        row, stage, tokens, tokens.last,
        [](const ColumnVector &, StageEmitter &result) { result.store(); });
  forEachTile(row, totals.size(), tokens, [&](TokenRange tile) {
    forEachColumnVector([&](const ColumnVector &columns) {
      Values current = loadTotals(columns, totals.size());
      b.loop(tile.first, tile.last, 1, [&](Value token) {
        prefetch(row, totals.size(), columns, token);
        write(getPoints(columns, token), current,
              loadTokenScalars(totals.size(), tile, token));
      });
    });
  });
}

Value RowReduction::getPartialPosition(Value slot,
                                       const ColumnVector &columns) {
  return b.add(b.mul(b.add(b.mul(slot, numGroups), group), groupSize),
               columns.position);
}

void RowReduction::mergePartials(unsigned number, const Pieces &pieces) {
  const Stage &stage = accumulators[number];
  forEachColumnVector([&](const ColumnVector &columns) {
    Value total =
        b.loop(pieces.firstSlot, b.add(pieces.firstSlot, pieces.count), 1,
               stage.combiner.createIdentity(b, columns.width),
               [&](Value slot, ValueRange sum) -> Values {
                 Value partial = loadLanes(b, partials[number],
                                           getPartialPosition(slot, columns),
                                           columns.width);
                 return {stage.combiner.combine(b, sum[0], partial)};
               })[0];
    storeLanes(b, total, totals[number], columns.position);
  });
}

void RowReduction::emitPiece(const RowCode &row, unsigned pass,
                             const Pieces &pieces, Value piece) {
  for (unsigned number = 0; number < pass; ++number)
    mergePartials(number, pieces);
  TokenRange tokens = pieces.getTokens(b, piece);
  if (pass == accumulators.size())
    return writeResult(row, tokens, Source::Memory);
  accumulate(row, pass, tokens, Source::Memory);
  forEachColumnVector([&](const ColumnVector &columns) {
    storeLanes(b, loadTotals(columns, pass + 1).back(), partials[pass],
               getPartialPosition(b.add(pieces.firstSlot, piece), columns));
  });
}

void RowReduction::emitPass(unsigned pass) {
  auto setUp = [&] {
    for (Values *buffers : {&totals, &tileTotals})
      *buffers = llvm::map_to_vector(accumulators, [&](const Stage &stage) {
        return createStackBuffer(b, kGroupSize, stage.getElementType());
      });
    tokenScalars =
        llvm::map_to_vector(kernel.stages, [&](const Stage &stage) -> Values {
          return llvm::map_to_vector(
              getTokenScalars(kernel, stage), [&](Value scalar) {
                return createStackBuffer(b, kTokensPerTile, scalar.getType());
              });
        });
  };
  auto emitLongRow = [&](const RowShare &share) {
    RowCode row(b, kernel, share.row);
    Pieces pieces = cutter.cut(b, share.row);
    bool isSingle = pass == accumulators.size() && !kernel.writesTokens();
    share.forEachPiece(
        b, isSingle ? Operand(1) : pieces.count, pieces.length,
        [&](Value piece) { emitPiece(row, pass, pieces, piece); });
  };
  auto emitWholeRow = [&](const RowShare &share) {
    RowCode row(b, kernel, share.row);
    TokenRange tokens = {b.index(0), share.rowLength};
    for (unsigned number = 0; number < accumulators.size(); ++number)
      accumulate(row, number, tokens, number ? Source::Cache : Source::Memory);
    writeResult(row, tokens, Source::Cache);
  };
  Value tokensPerTask =
      pass == 0 ? b.div(kElementsPerTask, groupSize) : cutter.wholeRow;
  emitRowTasks(b, kernel, {tokensPerTask, numGroups, pass == 0}, setUp,
               [&](const RowShare &share) {
                 group = share.group;
                 Value isLong = cutter.isLong(b, share.rowLength);
                 b.when(isLong, [&] { emitLongRow(share); });
                 if (pass == 0)
                   b.when(b.both(b.negate(isLong), share.hasRowStart(b)),
                          [&] { emitWholeRow(share); });
               });
}

void cpu::lowerRowReduction(CodeBuilder &b, const Kernel &kernel,
                            Target target) {
  RowReduction schedule(b, kernel, target);
  schedule.emitPass(0);
  b.when(schedule.mayHaveLongRows(), [&] {
    for (unsigned pass = 1; pass < kernel.stages.size(); ++pass)
      schedule.emitPass(pass);
  });
}
