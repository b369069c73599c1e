// The products of attention on the tensor cores, by a block of four warps.
//
// The held factors stay in shared memory, and `cp.async` brings the next
// streamed tile while this one is multiplied. Weights of 16 bits go from one
// product to the next in registers, and those of `f32` through shared memory.

#include "FragmentUnits.h"
#include "Ring.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numeric>

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

static constexpr int64_t kNumWarps =
    AttentionUnits::kRows / FragmentUnits::kRowsPerWarp;

namespace {
class TensorCoreUnits final : public FragmentUnits {
public:
  TensorCoreUnits(CodeBuilder &b, const Attention &attention, Type narrow,
                  bool usesWarpgroup)
      : FragmentUnits(b, attention, narrow), usesWarpgroup(usesWarpgroup) {
    numThreads = kNumWarps * kWarpSize;
  }
  /// Chooses the tiles, and returns false if none fit.
  bool fit(int64_t maxBytes);

  void start(const AttentionTask &task, TokenRange streamed) override;
  void step(const AttentionTask &task, Value number, TokenRange streamed,
            TokenRange next) override;
  void finish() override { awaitTiles(); }

  Registers multiplyScores(const Attention::Score &score) override;
  Registers sumOverStreamed(const Attention::Sum &sum, const Registers &weights,
                            Value column, const Registers &partial) override;
  void shareWeights(unsigned number, const Registers &weights) override;
  Registers sumOverHeld(unsigned number, const Attention::Sum &sum,
                        const Registers &, Value column) override;

private:
  void layOut();
  int64_t getFillWidth(unsigned factor);
  Value computeRun(const AttentionTask &task, unsigned factor, Value token,
                   Value column);
  void fill(const AttentionTask &task, bool isHeld, TokenRange tokens,
            Value inSlot);
  void publishWrites();
  void awaitTiles();
  /// The `part`th tile of that type in the `number`th room for weights.
  Value getWeights(unsigned number, tile::SharedType type, Value part);
  int64_t getPanelWidth() const {
    return getShared(kRows, kRows).getPanelWidth();
  }
  Registers multiply(Value lhs, Value row, Value rhs, Value column,
                     const Registers &partial);
  /// The row at which a product takes a left factor of the whole block.
  Value getOwnRow() {
    return usesWarpgroup ? b.index(0) : b.mul(launch->warp, kRowsPerWarp);
  }

  const bool usesWarpgroup;
  int64_t numSlots = 2, weightsOffset = 0;
  /// That of the current streamed tile.
  Value slot;
};
} // namespace

//===----------------------------------------------------------------------===//
// Shared memory
//===----------------------------------------------------------------------===//

void TensorCoreUnits::layOut() {
  placeFactors(1, numSlots);
  weightsOffset = numBytes;
  int64_t numWeights = narrow.isF32();
  for (const Attention::Sum &sum : attention.sums)
    numWeights += attention.isOverHeld(sum);
  numBytes += numWeights * getShared(kRows, tileTokens).getBytes();
  // Once the streaming is over, the results can go through the tiles' memory.
  drainOffset = attention.hasSumsOverHeld() ? numBytes : 0;
  numBytes = std::max(numBytes, drainOffset + kNumWarps * kDrainBytes);
}

bool TensorCoreUnits::fit(int64_t maxBytes) {
  for (unsigned factor : llvm::seq(attention.factors.size()))
    if (getTileType(factor).getColumns() > numThreads * getFillWidth(factor))
      return false;
  // A scatter has a weight and an entry for each pair.
  int64_t perPair =
      std::ssize(attention.scores) + 2 * std::ssize(attention.scatters);
  bool isCrowded = countSumRegisters() + perPair * kRows / 2 >
                   (hasHeavyCode ? kRegistersWithHeavyCode : 128);
  constexpr std::pair<int64_t, int64_t> kSlotsAndTokens[] = {
      {2, 64}, {2, 32}, {1, 64}, {2, 16}, {1, 16}};
  for (auto [slots, tokens] : kSlotsAndTokens) {
    if (attention.hasSumsOverHeld() ? tokens != kRows
                                    : tokens == kRows && isCrowded)
      continue;
    numSlots = slots;
    tileTokens = tokens;
    layOut();
    if (numBytes + 2 * tokens * scalars.getBytesPerStreamedToken() <= maxBytes)
      return true;
  }
  return false;
}

int64_t TensorCoreUnits::getFillWidth(unsigned factor) {
  const std::optional<StoredFactor> &input = stored[factor];
  return input ? input->runLength
               : std::gcd(attention.factors[factor].width,
                          kVectorBytes * 8 / narrow.getIntOrFloatBitWidth());
}

Value TensorCoreUnits::computeRun(const AttentionTask &task, unsigned number,
                                  Value token, Value column) {
  const Attention::Factor &factor = attention.factors[number];
  auto compute = [&](Value first, int64_t width) -> Value {
    Value run = StageEmitter(b, task.row, *factor.stage,
                             attention.getPoints(factor, task.batch, token,
                                                 first, width))
                    .compute(factor.value);
    if (narrow.isF32())
      return run;
    return b.createOrFold<arith::TruncFOp>(getLaneType(narrow, width), run);
  };
  int64_t width = getFillWidth(number);
  LaneAnalysis lanes(*factor.stage, attention.columnLoop);
  if (width == 1 || (lanes.isVectorizable() && !lanes.hasGathers()))
    return compute(column, width);
  return vector::FromElementsOp::create(
      b, getLaneType(narrow, width),
      llvm::map_to_vector(llvm::seq(width), [&](int64_t lane) {
        return compute(b.add(column, lane), 1);
      }));
}

void TensorCoreUnits::fill(const AttentionTask &task, bool isHeld,
                           TokenRange tokens, Value inSlot) {
  // These kernels have no registers left to keep addresses in.
  llvm::SaveAndRestore thread(launch->thread);
  if (countPasses() > 1 || !attention.scatters.empty())
    launch->thread = b.add(b.mul(launch->warp, kWarpSize), copyLane());
  for (auto [number, factor] : llvm::enumerate(attention.factors)) {
    if (factor.isHeld != isHeld)
      continue;
    TileSource source{getFillWidth(number)};
    if (const std::optional<StoredFactor> &input = stored[number])
      source.locate = [&, start = input->locate(b, task),
                       pitch = task.row.lookupSize(input->pitch)](
                          Value line, Value position) -> BufferElement {
        return {start.buffer,
                b.add(b.add(start.position, position), b.mul(line, pitch))};
      };
    else
      source.compute = [&](Value token, Value column) {
        return computeRun(task, number, token, column);
      };
    TokenRange lines = tokens, positions = {b.index(0), b.index(factor.width)};
    if (isTransposed(number))
      std::swap(lines, positions);
    fillTile(b, *launch, getTile(number, inSlot), lines, positions, source);
  }
}

void TensorCoreUnits::publishWrites() {
  if (usesWarpgroup)
    fenceAsyncProxy(b);
}

void TensorCoreUnits::awaitTiles() {
  commitCopies(b);
  awaitCopies(b, 0);
  publishWrites();
  launch->barrier();
}

void TensorCoreUnits::start(const AttentionTask &task, TokenRange streamed) {
  if (countPasses() > 1)
    launch->barrier();
  b.when(b.lt(streamed.first, streamed.last), [&] {
    // A held factor may go through registers, so the copies start first.
    if (numSlots > 1)
      fill(task, /*isHeld=*/false, streamed, b.index(0));
    fill(task, /*isHeld=*/true, task.held, b.index(0));
  });
}

void TensorCoreUnits::step(const AttentionTask &task, Value number,
                           TokenRange streamed, TokenRange next) {
  slot = b.rem(number, numSlots);
  if (numSlots == 1) {
    launch->barrier();
    fill(task, /*isHeld=*/false, streamed, slot);
  }
  // Past this barrier, no warp reads the other slot any more.
  awaitTiles();
  if (numSlots > 1)
    b.when(b.lt(next.first, next.last),
           [&] { fill(task, /*isHeld=*/false, next, b.sub(1, slot)); });
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

Registers TensorCoreUnits::multiply(Value lhs, Value row, Value rhs,
                                    Value column, const Registers &partial) {
  Value sums = partial.values[0];
  if (!usesWarpgroup)
    return {
        {tile::MmaOp::create(b, sums.getType(), lhs, row, rhs, column, sums)},
        partial.columns};
  sums = tile::WarpgroupMmaOp::create(b, sums.getType(), lhs, row, rhs, column,
                                      sums);
  return {tile::WarpgroupWaitOp::create(b, TypeRange(sums.getType()), 0,
                                        ValueRange(sums))
              .getResults(),
          partial.columns};
}

Registers TensorCoreUnits::multiplyScores(const Attention::Score &score) {
  Value zero = b.index(0), held = getScoreTile(score.held, zero);
  Value streamed = transpose(getScoreTile(score.streamed, slot));
  return multiply(held, getOwnRow(), streamed, zero,
                  splat(b.constant(attention.element, 0), tileTokens));
}

Value TensorCoreUnits::getWeights(unsigned number, tile::SharedType type,
                                  Value part) {
  int64_t room =
      weightsOffset + number * getShared(kRows, tileTokens).getBytes();
  return tile::ViewOp::create(b, type,
                              b.add(b.mul(part, type.getBytes()), room));
}

Registers TensorCoreUnits::sumOverStreamed(const Attention::Sum &sum,
                                           const Registers &weights,
                                           Value column,
                                           const Registers &partial) {
  Value rhs = getTile(sum.factor, slot);
  if (!narrow.isF32())
    return multiply(weights.values[0], {}, rhs, column, partial);
  Value lhs = getWeights(0, getShared(kRowsPerWarp, tileTokens), launch->warp);
  launch->syncWarp();
  tile::StoreOp::create(b, weights.values[0], 0, 0, lhs);
  launch->syncWarp();
  return multiply(lhs, b.index(0), rhs, column, partial);
}

/// The four warps' parts of a panel make one tile. With `f32`, the first room
/// is that of `sumOverStreamed`.
void TensorCoreUnits::shareWeights(unsigned number, const Registers &weights) {
  int64_t width = getPanelWidth();
  for (int64_t panel = 0; panel < kRows / width; ++panel)
    tile::StoreOp::create(b, weights.values[0], 0, panel * width,
                          getWeights(number + narrow.isF32(),
                                     getShared(kRowsPerWarp, width),
                                     b.add(launch->warp, panel * kNumWarps)));
  publishWrites();
}

Registers TensorCoreUnits::sumOverHeld(unsigned number,
                                       const Attention::Sum &sum,
                                       const Registers &, Value column) {
  int64_t width = getPanelWidth();
  Value token = getOwnRow();
  Value weights = transpose(getWeights(
      number + narrow.isF32(), getShared(kRows, width), b.div(token, width)));
  return multiply(weights, b.rem(token, width),
                  getOperand(sum.factor, b.index(0)), column,
                  splat(b.constant(attention.element, 0), kChunk));
}

std::unique_ptr<AttentionUnits>
cuda::createTensorCoreUnits(CodeBuilder &b, const Attention &attention,
                            const Target &target, Type narrow) {
  // Code for sm_80 has to run on the later chips with the least shared memory.
  int64_t maxBytes = ((target.hasWgmma ? 226 : 98) << 10) -
                     (attention.scatters.empty() ? 0 : kScatterBytes);
  auto units = std::make_unique<TensorCoreUnits>(
      b, attention, narrow, target.hasWgmma && !narrow.isF32());
  return units->fit(maxBytes) ? std::move(units) : nullptr;
}
