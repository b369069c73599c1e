// Products by `cp.async` and `mma.sync`, for sm_80 and every later chip.
//
// A block does one work, of up to 128 x 128, in steps of 128 bytes along k. The
// tiles of two steps are on their way while its warps multiply a third.

#include "TileFactor.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

/// Three steps are 96 KiB, which is what the smallest of those chips allows.
static constexpr int64_t kStages = 3;
static constexpr int64_t kSmallestTile = 32, kLargestTile = 128;

namespace {
class MmaProduct {
public:
  MmaProduct(const ProductPlan &plan, Type element);
  void emit();

private:
  bool isLight() const;
  Value multiply(Launch &launch, const ProductTile &work, Value row,
                 Value column);

  CodeBuilder &b;
  const ProductPlan &plan;
  TileFactor lhs, rhs;
  int64_t depth, stageBytes;
  tile::SharedType lhsType, rhsType;
  /// The warps along m and along n.
  int64_t down, across = 2;
};
} // namespace

MmaProduct::MmaProduct(const ProductPlan &plan, Type element)
    : b(plan.b), plan(plan),
      lhs(plan.kernel, plan.product, /*isLhs=*/true, element),
      rhs(plan.kernel, plan.product, /*isLhs=*/false, element),
      down(std::min<int64_t>(plan.height / 16, 4)) {
  int64_t lineSize =
      tile::SharedType::kLineBytes * 8 / element.getIntOrFloatBitWidth();
  depth = chooseTileSize(plan.product.kSize, 16, lineSize);
  lhsType = lhs.getTileType(plan.height, depth);
  rhsType = rhs.getTileType(plan.width, depth);
  stageBytes = lhsType.getBytes() + rhsType.getBytes();
}

/// Returns the sums of this warp, which start at `row` and `column`.
Value MmaProduct::multiply(Launch &launch, const ProductTile &work, Value row,
                           Value column) {
  constexpr int64_t kLead = kStages - 1;
  Value numSteps = b.ceilDiv(b.sub(work.k.last, work.k.first), depth);
  Value hasSums = b.both(b.lt(b.add(work.m.first, row), work.m.last),
                         b.lt(b.add(work.n.first, column), work.n.last));
  auto getTiles = [&](Value slot) {
    Value start = b.mul(slot, stageBytes);
    Value left = tile::ViewOp::create(b, lhsType, start);
    Value right =
        tile::ViewOp::create(b, rhsType, b.add(start, lhsType.getBytes()));
    return std::pair(left, right);
  };

  // A turn loads its own step into `slot`, and multiplies the oldest one.
  auto takeTurn = [&](Value turn, ValueRange state) -> Values {
    Value sums = state[0], slot = state[1];
    Value next = b.select(b.eq(slot, kLead), 0, b.add(slot, 1));
    awaitCopies(b, kLead - 1);
    launch.barrier();
    b.when(b.lt(turn, numSteps), [&] {
      auto [left, right] = getTiles(slot);
      Value k = b.add(work.k.first, b.mul(turn, depth));
      lhs.fill(b, launch, left, work, k);
      rhs.fill(b, launch, right, work, k);
    });
    commitCopies(b);
    auto addStep = [&]() -> Value {
      auto [left, right] = getTiles(next);
      left = lhs.asOperand(b, left);
      return tile::MmaOp::create(b, left, row, rhs.asOperand(b, right), column,
                                 sums);
    };
    return {b.choose(b.both(hasSums, b.le(kLead, turn)), sums.getType(),
                     addStep, [&] { return sums; }),
            next};
  };
  Value zeros = createZeros(b, plan.height / down, plan.width / across);
  return b.loop(0, b.add(numSteps, kLead), 1, {zeros, b.index(0)}, takeTurn)[0];
}

/// Whether the code surely fits in the 128 registers that two blocks leave.
bool MmaProduct::isLight() const {
  constexpr int64_t kMaxOps = 20;
  auto isStatic = [](OpFoldResult size) {
    return getConstantIntValue(size).has_value();
  };
  return lhs.isPlain() && rhs.isPlain() &&
         llvm::all_of(ArrayRef(plan.product.stage.loopSizes).drop_front(),
                      isStatic) &&
         countOps(plan.kernel.getLastStage()) <= kMaxOps;
}

void MmaProduct::emit() {
  int64_t numWarps = down * across, numSlots = kStages;
  if (std::optional<int64_t> k = getConstantIntValue(plan.product.kSize))
    numSlots = std::min(numSlots, llvm::divideCeilSigned(*k, depth));
  Launch launch(b, plan.kernel, plan.maxWorks, "", numWarps * kWarpSize);
  launch.reserveTiles(std::max(numSlots * stageBytes, numWarps * kDrainBytes));
  // One block's loads then hide behind the other's stores.
  if (isLight())
    launch.requireBlocksPerMultiprocessor(2);

  plan.withOwnTile(launch, [&](const ProductTile &work) {
    Value row = b.mul(b.div(launch.warp, across), plan.height / down);
    Value column = b.mul(b.rem(launch.warp, across), plan.width / across);
    Value sums = multiply(launch, work, row, column);
    launch.barrier(); // The sums pass through the memory of the factors.
    writeSums(plan, launch, work, sums, row, column, 0);
  });
}

void cuda::lowerMmaProduct(CodeBuilder &b, const Kernel &kernel,
                           TileTables &tables, Type element) {
  Product product(kernel);
  // Products over one partition share a table if their tiles are equally high.
  int64_t height = chooseTileSize(product.mSize, kSmallestTile, kLargestTile);
  if (product.hasRaggedM && kernel.offsets)
    height = kLargestTile;
  ProductPlan plan(b, kernel, tables, height,
                   chooseTileSize(product.nSize, kSmallestTile, kLargestTile));
  MmaProduct(plan, element).emit();
  plan.mergePieces();
}
