#include "JaggedDialect/Conversion/KernelCodegen/AttentionGrid.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::jagged;

/// The partial sums of a piece are then a small part of what it reads.
static constexpr int64_t kLongestWholeRow = 2048;
static constexpr int64_t kEntriesPerMerge = 256;

/// The copies of the tables that each point of the batch loops may have. They
/// take no more room than one head of 64 columns, but keep a machine busy.
static Value countAffordableCopies(CodeBuilder &host,
                                   const Attention &attention) {
  constexpr int64_t kEntriesPerToken = 64, kFewest = 32, kMost = 1024;
  Value entries = host.index(1);
  for (const Attention::Sum &scatter : attention.scatters)
    entries = host.add(entries, scatter.stage->loopSizes.back());
  Value room = host.mul(attention.kernel.getExtent(host), kEntriesPerToken);
  return host.min(host.max(host.div(room, entries), kFewest), kMost);
}

AttentionGrid::AttentionGrid(CodeBuilder &host, const Attention &attention,
                             int64_t tile)
    : attention(attention), kernel(attention.kernel), tile(tile),
      streamed(kernel.withStreamedTokens()) {
  if (rt::KernelOp(kernel.op).getStreamedOffsets())
    cutter.emplace(host, streamed, kLongestWholeRow);
  numSlots = cutter ? cutter->numSlots : host.index(0);
  tilesPerRow = host.ceilDiv(kernel.getLongestRow(), tile);
  numTiles = kernel.offsets ? host.add(tilesPerRow, kernel.getNumRows())
                            : host.mul(tilesPerRow, kernel.getNumRows());
  batchSize = host.index(host.product(attention.batchSizes));
  numSplitTasks = host.mul(numSlots, batchSize);
  Value count = dealsTiles()
                    ? host.min(numTiles, countAffordableCopies(host, attention))
                    : numTiles;
  numTasks = host.max(host.add(numSplitTasks, host.mul(count, batchSize)), 1);
}

bool AttentionGrid::dealsTiles() const {
  return !attention.scatters.empty() && !canSplit() &&
         llvm::all_of(attention.scatters, [](const Attention::Sum &scatter) {
           return scatter.isOverRows;
         });
}

Value AttentionGrid::getFirstTile(CodeBuilder &b, Value row) const {
  return kernel.offsets ? b.add(b.div(kernel.getRowBegin(b, row), tile), row)
                        : b.mul(row, tilesPerRow);
}

Value AttentionGrid::isSplit(CodeBuilder &b, Value row) const {
  if (!cutter)
    return {};
  return b.both(b.le(kernel.getRowLength(b, row), tile),
                cutter->isLong(b, streamed.getRowLength(b, row)));
}

Value AttentionGrid::findRowOfSlot(CodeBuilder &b, Value slot,
                                   RowFinder findRow) const {
  assert(cutter && "only a grid that splits has slots");
  Value token = b.mul(slot, cutter->tokensPerSlot);
  return findRow(
      [&](Value row) { return b.le(streamed.getRowBegin(b, row), token); });
}

void AttentionGrid::withTask(
    CodeBuilder &b, Value number, RowFinder findRow,
    function_ref<void(const AttentionTask &)> body) const {
  if (!dealsTiles())
    return withTile(b, number, number, findRow, body);
  b.loop(number, b.mul(numTiles, batchSize), numTasks,
         [&](Value own) { withTile(b, own, number, findRow, body); });
}

void AttentionGrid::withTile(
    CodeBuilder &b, Value number, Value task, RowFinder findRow,
    function_ref<void(const AttentionTask &)> body) const {
  b.when(b.lt(0, b.mul(kernel.getNumRows(), batchSize)), [&] {
    Value unit = b.div(number, batchSize), ownTile = b.sub(unit, numSlots);
    auto findRowOfTile = [&] {
      if (!kernel.offsets)
        return b.div(ownTile, b.max(tilesPerRow, 1));
      return findRow(
          [&](Value row) { return b.le(getFirstTile(b, row), ownTile); });
    };
    Value isSlot = b.lt(unit, numSlots);
    Value row = !cutter ? findRowOfTile()
                        : b.choose(
                              isSlot, b.getIndexType(),
                              [&] { return findRowOfSlot(b, unit, findRow); },
                              findRowOfTile);
    RowCode code(b, kernel, row);
    // Under a causal mask, the last tile of queries takes longest.
    Value count = b.ceilDiv(code.lookupSize(attention.heldSize), tile);
    Value position =
        b.sub(b.add(getFirstTile(b, row), b.sub(count, 1)), ownTile);
    Value exists, split = isSplit(b, row);
    TokenRange tokens = {b.index(0),
                         b.index(code.lookupSize(attention.streamedSize))};
    if (cutter) {
      Pieces pieces = cutter->cut(b, row);
      Value piece = b.sub(unit, pieces.firstSlot);
      TokenRange own = pieces.getTokens(b, piece);
      position = b.select(isSlot, 0, position);
      exists = b.select(isSlot, b.both(split, b.inRange(piece, pieces.count)),
                        b.negate(split));
      tokens = {b.select(isSlot, b.min(own.first, tokens.last), tokens.first),
                b.select(isSlot, b.min(own.last, tokens.last), tokens.last)};
    }
    b.when(b.both(exists, b.inRange(position, count)), [&] {
      Value first = b.mul(position, tile);
      Value last =
          b.min(b.add(first, tile), code.lookupSize(attention.heldSize));
      body({code, b.delinearize(b.rem(number, batchSize), attention.batchSizes),
            TokenRange{first, last}, tokens, split, task});
    });
  });
}

void AttentionGrid::withSplitRow(
    CodeBuilder &b, Value number, RowFinder findRow,
    function_ref<void(const AttentionTask &, Value)> body) const {
  b.when(b.lt(0, kernel.getNumRows()), [&] {
    Value slot = b.div(number, batchSize);
    Value row = findRowOfSlot(b, slot, findRow);
    assert(cutter && "only a grid that splits has slots");
    Pieces pieces = cutter->cut(b, row);
    RowCode code(b, kernel, row);
    TokenRange held = {b.index(0),
                       b.index(code.lookupSize(attention.heldSize))};
    Value isFirst = b.both(isSplit(b, row), b.eq(slot, pieces.firstSlot));
    b.when(b.both(isFirst, b.lt(0, held.last)), [&] {
      body({code, b.delinearize(b.rem(number, batchSize), attention.batchSizes),
            held, TokenRange(), Value(), number},
           b.add(number, b.mul(pieces.count, batchSize)));
    });
  });
}

Value AttentionGrid::allocateTables(CodeBuilder &host,
                                    const Attention::Sum &scatter) const {
  return memref::AllocOp::create(
      host, OpFoldResult(host.mul(numTasks, scatter.stage->loopSizes.back())),
      attention.element);
}

Value AttentionGrid::countMergeTasks(CodeBuilder &host,
                                     const Attention::Sum &scatter) const {
  Value rows = kernel.getNumRows();
  return host.mul(
      host.mul(scatter.isOverRows ? host.min(rows, 1) : rows, batchSize),
      host.ceilDiv(scatter.stage->loopSizes.back(), kEntriesPerMerge));
}

void AttentionGrid::mergeTables(CodeBuilder &b, const Attention::Sum &scatter,
                                Value tables, Value number, Operand first,
                                Operand step) const {
  OpFoldResult size = scatter.stage->loopSizes.back();
  Values place = b.delinearize(
      number, {OpFoldResult(), batchSize, b.ceilDiv(size, kEntriesPerMerge)});
  Value row = place[0], point = place[1];
  Value start = b.mul(place[2], kEntriesPerMerge);
  Value end = b.min(b.add(start, kEntriesPerMerge), size);
  RowCode code(b, kernel, row);
  Value firstCopy = scatter.isOverRows ? b.index(0) : getFirstTile(b, row);
  Value numCopies = scatter.isOverRows
                        ? b.div(numTasks, batchSize)
                        : b.ceilDiv(code.lookupSize(attention.heldSize), tile);
  Values batch = b.delinearize(point, attention.batchSizes);
  b.loop(b.add(start, first), end, step, [&](Value entry) {
    Value total = b.loop(
        firstCopy, b.add(firstCopy, numCopies), 1,
        b.constant(attention.element, 0),
        [&](Value own, ValueRange sum) -> Values {
          Value task = b.add(b.mul(own, batchSize), point);
          return {b.add(sum[0], loadLanes(b, tables,
                                          b.add(b.mul(task, size), entry), 1))};
        })[0];
    StageEmitter(b, code, *scatter.store,
                 attention.getPoints(batch, b.index(0), b.index(0), entry),
                 [&](unsigned) { return total; })
        .store();
  });
}
