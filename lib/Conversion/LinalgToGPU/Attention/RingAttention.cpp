#include "RingAttention.h"

#include "TensorMaps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

RingAttention::RingAttention(CodeBuilder &b, const Attention &attention,
                             Type narrow)
    : FragmentUnits(b, attention, narrow) {
  numHeld = kGroups * kRows;
  // Only a whole warpgroup can give its registers away.
  numThreads = (kConsumers + 4) * kWarpSize;
}

bool RingAttention::isSummed(unsigned factor) const {
  return llvm::any_of(attention.sums, [&](const Attention::Sum &sum) {
    return sum.factor == factor;
  });
}

bool RingAttention::fitRings() {
  // A block can have 227 KiB. The barriers and the mail take less than one.
  constexpr int64_t kBytes = (226 << 10) - kConsumers * kDrainBytes;
  constexpr int64_t kMostSlots = 4;
  int64_t scalarBytes = scalars.getBytesPerStreamedToken() * tileTokens;
  hasTwoRings = overlaps && scalarBytes == 0 &&
                llvm::none_of(attention.scores, [&](Attention::Score score) {
                  return isSummed(score.streamed);
                });
  // Besides the slots in use, one is being filled.
  int64_t fewest = overlaps && !hasTwoRings ? 3 : 2;
  for (int64_t held : {2, 1}) {
    numHeldSlots = held;
    numSlots = std::min((kBytes - held * countBytes(/*isHeld=*/true)) /
                            (countBytes(/*isHeld=*/false) + scalarBytes),
                        kMostSlots);
    if (numSlots >= fewest)
      return true;
  }
  return false;
}

bool RingAttention::fit() {
  auto canFetch = [&](std::optional<StoredFactor> factor) {
    return factor && !factor->isTransposed &&
           factor->runLength == kVectorBytes / 2 &&
           canDescribe(attention.kernel, factor->view.getSource(),
                       factor->pitch);
  };
  if (narrow.isF32() || attention.sums.empty() || !attention.scatters.empty() ||
      getConstantIntValue(attention.heldSize).value_or(numHeld) <= kRows ||
      !llvm::all_of(stored, canFetch))
    return false;

  int64_t numScores = std::ssize(attention.scores);
  int64_t numSums = std::ssize(attention.sums);
  constexpr std::pair<bool, int64_t> kOverlapAndTokens[] = {
      {true, 128}, {true, 64}, {false, 64}, {false, 32}};
  for (auto [overlap, tokens] : kOverlapAndTokens) {
    // The other warpgroup's products are enough to hide behind heavy code.
    if (overlap && hasHeavyCode)
      continue;
    overlaps = overlap;
    tileTokens = tokens;
    int64_t forPairs = overlap ? numScores * tokens / 2 + numSums * tokens / 4
                               : std::max(numScores, numSums) * tokens / 2;
    bool isLastResort = tokens == 32;
    // Of a consumer's registers, the score code needs the rest.
    int64_t most = hasHeavyCode ? kRegistersWithHeavyCode : overlap ? 176 : 192;
    bool hasRegisters =
        forPairs <= 96 && countSumRegisters() + forPairs <= most;
    if ((hasRegisters || isLastResort) && fitRings()) {
      // With two rings, the producer needs more than 40.
      numRegisters =
          countSumRegisters() + forPairs >= 160 && !hasTwoRings ? 232 : 224;
      placeFactors(numHeldSlots, numSlots);
      drainOffset = numBytes;
      numBytes += kConsumers * kDrainBytes;
      return true;
    }
  }
  return false;
}

AttentionTask RingAttention::getTask(const RowCode &row, Value part,
                                     TokenRange held) const {
  return {row,
          b.delinearize(b.div(part, countPasses()), attention.batchSizes),
          held,
          {b.index(0), b.index(row.lookupSize(attention.streamedSize))},
          /*isSplit=*/{},
          /*number=*/{}};
}

TokenRange RingAttention::getHeldTile(const RowCode &row, Value number) const {
  Value first = b.mul(number, numHeld);
  return {first,
          b.min(b.add(first, numHeld), row.lookupSize(attention.heldSize))};
}

TokenRange RingAttention::getStreamedTile(const AttentionTask &task,
                                          Value first) const {
  return {first, b.min(b.add(first, tileTokens), task.streamed.last)};
}

void RingAttention::emit(const AttentionGrid &grid, TileTables &tables) {
  TileTable table = tables.getTiles(b, attention.kernel, numHeld);
  for (auto [number, factor] : llvm::enumerate(stored))
    if (factor)
      maps.push_back(describeBuffer(b, factor->view.getSource(), factor->pitch,
                                    getTileType(number)));
  Value maxWorks = b.mul(table.maxTiles, b.mul(grid.batchSize, countPasses()));
  Value numBlocks =
      b.min(tile::MultiprocessorsOp::create(b), b.max(maxWorks, 1));

  Launch block(b, attention.kernel, numBlocks, "_ring", numThreads);
  enter(block);
  SharedWords words(b, block);
  workMail.emplace(b, words, numHeldSlots, kWorkWords);
  tileMail.emplace(b, words, numSlots * kGroups, 1);
  scalars.allocate(block, numSlots * tileTokens);
  barriers = words.buffer;
  firstBaton = words.take(kGroups);
  b.when(b.eq(block.thread, 0), [&] {
    for (int64_t own = 0; own < kGroups; ++own)
      tile::InitBarrierOp::create(b, barriers, b.index(firstBaton + own),
                                  kConsumers / kGroups);
  });
  heldRing.emplace(b, block, words, numHeldSlots, kConsumers);
  scoreRing.emplace(b, block, words, numSlots, kConsumers);
  if (hasTwoRings)
    sumRing.emplace(b, block, words, numSlots, kConsumers);
  else
    sumRing.emplace(*scoreRing);
  block.barrier();

  // The stores branch on it too.
  Value warp = block.warp = getUniformWarp(b, block);
  // Each of the three warpgroups starts with 168 registers a thread.
  auto left = static_cast<int32_t>(3 * 168 - kGroups * numRegisters);
  group = b.div(warp, kConsumers / kGroups);
  b.when(
      b.lt(warp, kConsumers),
      [&] {
        NVVM::SetMaxRegisterOp::create(b, numRegisters,
                                       NVVM::SetMaxRegisterAction::increase);
        consume();
      },
      [&] {
        NVVM::SetMaxRegisterOp::create(b, left,
                                       NVVM::SetMaxRegisterAction::decrease);
        b.when(
            b.eq(warp, kConsumers), [&] { produce(grid, table, numBlocks); },
            [&] {
              constexpr int64_t kIdle = 3 * kWarpSize;
              Value own = b.sub(block.thread, numThreads - kIdle);
              attention.kernel.emitZeroSlack(
                  b, b.add(b.mul(block.block, kIdle), own),
                  b.mul(numBlocks, kIdle));
            });
      });
}
