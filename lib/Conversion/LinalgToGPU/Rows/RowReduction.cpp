// The launches of kernels that reduce along rows, and may then use the totals
// along them again. RowPlan.h tells who takes a row.

#include "RowCrew.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

namespace {
class RowReduction {
public:
  RowReduction(CodeBuilder &b, const Kernel &kernel, const Target &target);
  void emitFirstPass();
  void emitLaterPasses();

private:
  Value locatePartial(const RowCrew &crew, Value slot);
  void storePartial(RowCrew &crew, unsigned number, Value slot, Value total);
  Value mergePartials(RowCrew &crew, const RowCode &row, const Pieces &pieces,
                      ValueRange totals);
  /// Runs the stages after those in `totals` on a whole row.
  void finishRow(RowCrew &crew, const RowCode &row, Values totals,
                 TokenRange tokens);
  void emitShortRows(const RowBlock &block, TokenRange rows);
  Value emitPart(const RowBlock &block, Value row, Value part, Value isSlot);
  void emitBlockRows(const RowBlock &block, TokenRange rows, Value isSlot);

  CodeBuilder &b;
  const Kernel &kernel;
  RowPlan plan;
  const RowCutter &cutter;
  Values partials;
};
} // namespace

RowReduction::RowReduction(CodeBuilder &b, const Kernel &kernel,
                           const Target &target)
    : b(b), kernel(kernel), plan(b, kernel, target), cutter(plan.cutter) {
  for (const Stage &stage : plan.accumulators)
    partials.push_back(cutter.allocatePartials(
        b, b.mul(plan.columns.count, plan.columns.width),
        stage.getElementType()));
}

Value RowReduction::locatePartial(const RowCrew &crew, Value slot) {
  return b.mul(b.add(b.mul(slot, plan.columns.count), crew.column),
               plan.columns.width);
}

void RowReduction::storePartial(RowCrew &crew, unsigned number, Value slot,
                                Value total) {
  b.when(crew.isFirst(), [&] {
    storeLanes(b, total, partials[number], locatePartial(crew, slot),
               crew.getAlignment(plan.accumulators[number]));
  });
}

/// The row's total of the accumulator that follows those in `totals`.
Value RowReduction::mergePartials(RowCrew &crew, const RowCode &row,
                                  const Pieces &pieces, ValueRange totals) {
  unsigned number = totals.size();
  const Stage &stage = plan.accumulators[number];
  auto getPartial = [&](Value piece) {
    auto load = [&](unsigned i) {
      return loadLanes(
          b, partials[i], locatePartial(crew, b.add(pieces.firstSlot, piece)),
          plan.columns.width, crew.getAlignment(plan.accumulators[i]));
    };
    Value term = load(number);
    if (auto found = plan.onlineSums.find(number);
        found != plan.onlineSums.end()) {
      const OnlineSum &online = found->second;
      term =
          online.rescale(b, row, term, load(online.peak), totals[online.peak]);
    }
    return term;
  };
  // Pieces past a cap have no terms.
  Value length = row.clip(b, stage, {b.index(0), pieces.rowLength}).last;
  return crew.combineEach(stage, b.ceilDiv(length, pieces.length), getPartial);
}

void RowReduction::finishRow(RowCrew &crew, const RowCode &row, Values totals,
                             TokenRange tokens) {
  while (totals.size() < plan.accumulators.size())
    totals.push_back(crew.accumulate(row, totals, tokens));
  crew.writeResult(row, totals, tokens);
}

/// Each crew takes its own row. The whole warp then takes, in turn, those that
/// were too long for that.
void RowReduction::emitShortRows(const RowBlock &block, TokenRange rows) {
  Launch &launch = block.launch;
  auto getRow = [&](Value lane) {
    Value thread = b.add(b.mul(launch.warp, kWarpSize), lane);
    return b.add(rows.first, plan.crewSize.quotient(b, thread));
  };
  Value exists = b.lt(getRow(launch.lane), rows.last);
  Value ownLength = b.choose(
      exists, b.getIndexType(),
      [&] { return kernel.getRowLength(b, getRow(launch.lane)); },
      [&] { return b.index(0); });
  Value isUsual = b.both(exists, b.le(ownLength, plan.usualRow));
  Value needsWarp = b.both(
      b.both(b.lt(plan.usualRow, ownLength), b.le(ownLength, plan.shortRow)),
      b.eq(plan.crewSize.remainder(b, launch.lane), 0));

  // One loop for both, so that the stages' code is there once. It carries the
  // lane whose row the warp takes, and -1 at first.
  auto takeNext = [&](ValueRange state) -> Values {
    Value owner = state[0], isShared = b.le(0, owner);
    b.when(b.either(isShared, isUsual), [&] {
      Value row = getRow(b.select(isShared, owner, launch.lane));
      RowCrew crew = RowCrew::inWarp(
          block, {b.select(isShared, PowerOfTwo::of(b, kWarpSize).log,
                           plan.crewSize.log)});
      finishRow(crew, RowCode(b, kernel, row), {},
                {b.index(0), kernel.getRowLength(b, row)});
    });
    return {launch.findFirstLane(b.both(needsWarp, b.lt(owner, launch.lane)))};
  };
  b.loopWhile(
      b.index(-1), [&](ValueRange state) { return b.lt(state[0], kWarpSize); },
      takeNext);
}

/// A part of a medium row, or of the piece of a long one that has the block's
/// slot: they share the code of the early stages. Returns the number of parts.
Value RowReduction::emitPart(const RowBlock &block, Value row, Value part,
                             Value isSlot) {
  Type index = b.getIndexType();
  Values range = b.choose(
      isSlot, {index, index},
      [&]() -> Values {
        Pieces pieces = cutter.cut(b, row);
        Value piece = b.sub(block.number, pieces.firstSlot);
        auto [first, last] = pieces.getTokens(b, piece);
        return {first, b.select(b.inRange(piece, pieces.count), last, first)};
      },
      [&] { return Values{b.index(0), kernel.getRowLength(b, row)}; });
  TokenRange tokens = {range[0], range[1]};
  // A piece that is read only once need not fit.
  Value length = b.sub(tokens.last, tokens.first);
  PowerOfTwo numParts = plan.countParts(
      plan.numEarlyStages == 1 ? b.select(isSlot, 0, length) : length);

  b.when(b.lt(0, length), [&] {
    RowCrew crew = RowCrew::inBlock(block, numParts, part);
    RowCode code(b, kernel, row);
    Values totals;
    for (unsigned number = 0; number < plan.numEarlyStages; ++number) {
      Value total = crew.accumulate(code, totals, tokens);
      b.when(isSlot, [&] { storePartial(crew, number, block.number, total); });
      if (plan.isPeakOfOnlineSum(number))
        total = b.select(isSlot, OnlineSum::makeFinite(b, total), total);
      totals.push_back(total);
    }
    b.when(b.negate(isSlot), [&] { finishRow(crew, code, totals, tokens); });
  });
  return numParts.get(b);
}

void RowReduction::emitBlockRows(const RowBlock &block, TokenRange rows,
                                 Value isSlot) {
  Launch &launch = block.launch;
  auto isForBlock = [&](Value row) {
    Value length = kernel.getRowLength(b, row);
    return b.both(b.lt(plan.shortRow, length),
                  b.eq(cutter.isLong(b, length), isSlot));
  };
  // One loop for rows and parts, as whatever LLVM lifts out of an inner one
  // holds registers. Every warp looks at the same rows, so the block agrees
  // without a barrier.
  Value numRows = toWord(b, b.sub(rows.last, rows.first));
  auto getRow = [&](Value number) {
    return b.add(rows.first, fromWord(b, number));
  };
  auto takeNext = [&](ValueRange state) {
    Value probe =
        b.min(b.add(state[0], toWord(b, launch.lane)), b.sub(numRows, 1));
    Value skipped = toWord(b, launch.findFirstLane(isForBlock(getRow(probe))));
    Value number = b.add(state[0], skipped), part = state[1];
    return b.choose(
        b.lt(skipped, kWarpSize), state.getTypes(),
        [&]() -> Values {
          Value numParts =
              emitPart(block, getRow(number), fromWord(b, part), isSlot);
          Value next = b.add(part, 1),
                hasMore = b.lt(next, toWord(b, numParts));
          return {b.select(hasMore, number, b.add(number, 1)),
                  b.select(hasMore, next, 0)};
        },
        [&] { return Values{number, part}; });
  };
  Value zero = b.constant(b.getI32Type(), 0);
  b.loopWhile(
      {zero, zero}, [&](ValueRange state) { return b.lt(state[0], numRows); },
      takeNext);
}

void RowReduction::emitFirstPass() {
  Value numRows = kernel.getNumRows();
  // One block at least, for the slack.
  Value numRowBlocks = b.max(b.ceilDiv(numRows, plan.rowsPerBlock), 1);
  Launch launch(b, kernel,
                b.mul(b.add(cutter.numSlots, numRowBlocks), plan.numGroups));
  RowBlock block(plan, launch, /*firstStage=*/0);
  // Slots come first, so that the longest work starts first.
  Value isSlot = b.lt(block.number, cutter.numSlots);
  Value first = b.choose(
      isSlot, b.getIndexType(),
      [&] { return launch.findRow(b.mul(block.number, cutter.tokensPerSlot)); },
      [&] {
        return b.mul(b.sub(block.number, cutter.numSlots), plan.rowsPerBlock);
      });
  TokenRange rows = {
      first,
      b.min(b.add(first, b.select(isSlot, 1, plan.rowsPerBlock)), numRows)};
  b.when(b.negate(isSlot), [&] { emitShortRows(block, rows); });
  emitBlockRows(block, rows, isSlot);
}

void RowReduction::emitLaterPasses() {
  for (unsigned stage = plan.numEarlyStages; stage < kernel.stages.size();
       ++stage) {
    Launch launch(b, kernel, b.mul(cutter.numSlots, plan.numGroups),
                  "_pass" + Twine(stage - plan.numEarlyStages + 1));
    RowBlock block(plan, launch, stage);
    bool isLast = stage == plan.accumulators.size();
    auto emitPiece = [&](Value row, const Pieces &pieces, Value piece) {
      RowCrew crew = RowCrew::inBlock(block, PowerOfTwo::of(b, 1), b.index(0));
      RowCode code(b, kernel, row);
      Values totals;
      while (totals.size() < stage)
        totals.push_back(mergePartials(crew, code, pieces, totals));
      TokenRange tokens = pieces.getTokens(b, piece);
      if (isLast)
        return crew.writeResult(code, totals, tokens);
      storePartial(crew, stage, block.number,
                   crew.accumulate(code, totals, tokens));
    };
    launch.withPieceInSlot(
        cutter, block.number,
        [&](Value row, const Pieces &pieces, Value piece) {
          b.when(isLast && !kernel.writesTokens() ? b.eq(piece, 0) : Value(),
                 [&] { emitPiece(row, pieces, piece); });
        });
  }
}

void cuda::lowerRowReduction(CodeBuilder &b, const Kernel &kernel,
                             const Target &target) {
  RowReduction schedule(b, kernel, target);
  schedule.emitFirstPass();
  schedule.emitLaterPasses();
}
