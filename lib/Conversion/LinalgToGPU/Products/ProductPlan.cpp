#include "ProductPlan.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

static int64_t chooseNumLanes(const Kernel &kernel, const Product &product) {
  const Stage &last = kernel.getLastStage();
  LaneAnalysis lanes(last, last.loopSizes.size() - 1);
  if (!lanes.isVectorizable())
    return 1;
  // A thread reads at most two vectors of sums.
  int64_t sumBytes = product.stage.getElementType().getIntOrFloatBitWidth() / 8;
  return getKnownDivisor(product.nSize,
                         std::min(kVectorBytes / lanes.getNarrowestBytes(),
                                  2 * kVectorBytes / sumBytes));
}

static int64_t countLanes(Value lanes) {
  auto type = dyn_cast<VectorType>(lanes.getType());
  return type ? type.getNumElements() : 1;
}

ProductPlan::ProductPlan(CodeBuilder &b, const Kernel &kernel,
                         TileTables &tables, int64_t height, int64_t width)
    : b(b), kernel(kernel), product(kernel), height(height), width(width),
      numLanes(chooseNumLanes(kernel, product)), partSizes(product.batchSizes) {
  if (product.hasRaggedM) {
    table = tables.getTiles(b, kernel, height);
  } else {
    cutter.emplace(b, kernel, product.getWholeRow(b));
    table = tables.getPieces(b, kernel, *cutter);
    slotSize = b.index(b.product(kernel.getColumns()));
    partials =
        cutter->allocatePartials(b, slotSize, product.stage.getElementType());
    partSizes.push_back(b.ceilDiv(product.mSize, height));
  }
  partSizes.push_back(b.ceilDiv(product.nSize, width));
  numParts = b.index(b.product(partSizes));
  maxWorks = b.mul(table.maxTiles, numParts);
  // The slack needs a block even if there are no rows.
  maxWorks = b.max(maxWorks, 1);
}

Value ProductPlan::countWorks() const {
  return b.mul(table.countTiles(b), numParts);
}

/// Works that read the same tokens are neighbours, and so meet in the cache.
Work ProductPlan::getWork(Value index) const {
  Values at = b.delinearize(index, {OpFoldResult(), numParts});
  return {table.getTile(b, at[0]), at[1]};
}

ProductTile ProductPlan::locate(const Work &work) const {
  auto getRange = [&](Value number, int64_t step, Operand size) -> TokenRange {
    Value first = b.mul(number, step);
    return {first, b.min(b.add(first, step), size)};
  };
  auto [row, number] = work.tile;
  RowCode code(b, kernel, row);
  Values at = b.delinearize(work.part, partSizes);
  TokenRange n = getRange(at.pop_back_val(), width, product.nSize);
  if (product.hasRaggedM) {
    TokenRange tokens = getRange(number, height, kernel.getRowLength(b, row));
    TokenRange m = code.clip(b, product.stage, tokens);
    Value depth =
        b.select(b.lt(m.first, m.last), code.lookupSize(product.kSize), 0);
    TokenRange k = {b.index(0), depth};
    return {code, at, m, n, k, code.clip(b, kernel.getLastStage(), tokens)};
  }
  TokenRange m = getRange(at.pop_back_val(), height, product.mSize);
  Pieces pieces = cutter->cut(b, row);
  TokenRange k = code.clip(b, product.stage, pieces.getTokens(b, number));
  Value isPiece = cutter->isLong(b, pieces.rowLength);
  return {code, at, m, n, k, m, isPiece, b.add(pieces.firstSlot, number)};
}

void ProductPlan::withOwnTile(
    Launch &launch, function_ref<void(const ProductTile &)> body) const {
  b.when(b.lt(launch.block, countWorks()),
         [&] { body(locate(getWork(launch.block))); });
}

void ProductPlan::writeResult(const RowCode &code, ValueRange batch, Value m,
                              Value n, Value sums) const {
  StageEmitter(b, code, kernel.getLastStage(),
               product.getOutputPoints(batch, m, n, countLanes(sums)),
               [&](unsigned) { return sums; })
      .store();
}

llvm::Align ProductPlan::getPartialAlignment(int64_t lanes) const {
  int64_t bits = product.stage.getElementType().getIntOrFloatBitWidth();
  return llvm::Align(std::min(lanes * bits / 8, kVectorBytes));
}

void ProductPlan::write(const ProductTile &tile, Value m, Value n,
                        Value sums) const {
  auto finish = [&] { writeResult(tile.code, tile.batch, m, n, sums); };
  if (!tile.isPiece)
    return finish();
  auto keep = [&] {
    Values indices = tile.batch;
    indices.append({m, n});
    Value start = b.mul(tile.slot, slotSize);
    storeLanes(b, sums, partials,
               b.add(start, b.linearize(indices, kernel.getColumns())),
               getPartialAlignment(countLanes(sums)));
  };
  b.when(tile.isPiece, keep, finish);
}

/// The blocks of a row's slots share out its result, so the more pieces there
/// are to add, the more threads add them.
void ProductPlan::mergePieces() const {
  if (!cutter)
    return;
  constexpr int64_t kGroupSize = 128 * 128;
  int64_t lanes = std::min<int64_t>(numLanes, 4);
  Type type = getLaneType(product.stage.getElementType(), lanes);
  Value numGroups = b.ceilDiv(slotSize, kGroupSize);
  Launch launch(b, kernel, b.mul(cutter->numSlots, numGroups), "_merge");
  Values at = b.delinearize(launch.block, {OpFoldResult(), numGroups});

  auto addPieces = [&](const Pieces &pieces, Value element) {
    auto addPiece = [&](Value slot, ValueRange sum) -> Values {
      Value position = b.add(b.mul(slot, slotSize), element);
      return {b.add(sum[0], loadLanes(b, partials, position, lanes,
                                      getPartialAlignment(lanes)))};
    };
    return b.loop(pieces.firstSlot, b.add(pieces.firstSlot, pieces.count), 1,
                  b.constant(type, 0), addPiece)[0];
  };
  auto mergeShare = [&](Value row, const Pieces &pieces, Value piece) {
    RowCode code(b, kernel, row);
    Value start = b.mul(at[1], kGroupSize);
    Value own = b.add(b.mul(piece, kThreads), launch.thread);
    b.loop(b.add(start, b.mul(own, lanes)),
           b.min(b.add(start, kGroupSize), slotSize),
           b.mul(pieces.count, kThreads * lanes), [&](Value element) {
             Values batch = b.delinearize(element, kernel.getColumns());
             Value n = b.mul(b.div(batch.pop_back_val(), lanes), lanes);
             Value m = batch.pop_back_val();
             writeResult(code, batch, m, n, addPieces(pieces, element));
           });
  };
  launch.withPieceInSlot(*cutter, at[0], mergeShare);
}
