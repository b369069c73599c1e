// Products of `f32` and `f64`, on the FMA units.
//
// A block computes a 64 x 64 tile of the result, and each thread a 4 x 4 part
// of that in registers. For each slice of k the block first evaluates both
// factors into shared memory, which is where conversions, slices and other
// inlined code run; what lies outside a factor is 0 there.

#include "ProductPlan.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

static constexpr int64_t kTile = 64, kSlice = 16, kPart = 4;
/// Spreads a column of a staged slice over the banks, and keeps lines aligned.
static constexpr int64_t kPitch = kTile + kPart;
static_assert(kTile * kTile == kThreads * kPart * kPart);

namespace {
class FmaProduct {
public:
  FmaProduct(const ProductPlan &plan, Launch &launch);
  Values multiply(const ProductTile &tile);
  void write(const ProductTile &tile, ValueRange sums);

private:
  void stage(const ProductTile &tile, const Product::Factor &factor,
             TokenRange free, TokenRange k, Value buffer);

  CodeBuilder &b;
  const ProductPlan &plan;
  const Product &product;
  Launch &launch;
  VectorType partType;
  Value stagedLhs, stagedRhs;
  /// Where this thread's part starts in the tile.
  Value partM, partN;
};
} // namespace

FmaProduct::FmaProduct(const ProductPlan &plan, Launch &launch)
    : b(plan.b), plan(plan), product(plan.product), launch(launch),
      partType(VectorType::get(kPart, product.stage.getElementType())),
      stagedLhs(
          launch.createShared(kSlice * kPitch, partType.getElementType())),
      stagedRhs(
          launch.createShared(kSlice * kPitch, partType.getElementType())),
      partM(b.mul(b.div(launch.thread, kTile / kPart), kPart)),
      partN(b.mul(b.rem(launch.thread, kTile / kPart), kPart)) {}

void FmaProduct::stage(const ProductTile &tile, const Product::Factor &factor,
                       TokenRange free, TokenRange k, Value buffer) {
  Type element = partType.getElementType();
  Values values, positions;
  for (int64_t first = 0; first < kTile * kSlice; first += kThreads) {
    // Neighbouring threads read neighbouring elements.
    Value number = b.add(launch.thread, first);
    bool alongK = factor.isContiguousInK;
    Value i = alongK ? b.div(number, kSlice) : b.rem(number, kTile);
    Value depth = alongK ? b.rem(number, kSlice) : b.div(number, kTile);
    Value freeIndex = b.add(free.first, i), kIndex = b.add(k.first, depth);
    values.push_back(b.choose(
        b.both(b.lt(freeIndex, free.last), b.lt(kIndex, k.last)), element,
        [&] {
          Points points =
              product.getPoints(factor, tile.batch, freeIndex, kIndex, 1);
          return StageEmitter(b, tile.code, product.stage, points)
              .compute(factor.value);
        },
        [&] { return b.constant(element, 0); }));
    positions.push_back(b.add(b.mul(depth, kPitch), i));
  }
  for (auto [value, position] : llvm::zip_equal(values, positions))
    storeLanes(b, value, buffer, position);
}

Values FmaProduct::multiply(const ProductTile &tile) {
  auto addStep = [&](Value depth, ValueRange sums) {
    auto loadPart = [&](Value buffer, Value part) {
      return loadLanes(b, buffer, b.add(b.mul(depth, kPitch), part), kPart,
                       llvm::Align(kVectorBytes));
    };
    Value left = loadPart(stagedLhs, partM), right = loadPart(stagedRhs, partN);
    return llvm::map_to_vector(llvm::seq(kPart), [&](int64_t i) -> Value {
      Value factor = vector::BroadcastOp::create(
          b, partType, vector::ExtractOp::create(b, left, i));
      return vector::FMAOp::create(b, factor, right, sums[i]);
    });
  };
  return b.loop(
      tile.k.first, tile.k.last, kSlice, Values(kPart, b.constant(partType, 0)),
      [&](Value first, ValueRange sums) {
        stage(tile, product.lhs, tile.m, {first, tile.k.last}, stagedLhs);
        stage(tile, product.rhs, tile.n, {first, tile.k.last}, stagedRhs);
        launch.barrier();
        Values next = b.loop(0, kSlice, 1, sums, addStep);
        launch.barrier();
        return next;
      });
}

/// A loop, so that the code of the last stage is there only once.
void FmaProduct::write(const ProductTile &tile, ValueRange sums) {
  auto pick = [&](Value index, ValueRange choices) {
    Value picked = choices[0];
    for (size_t i = 1; i < choices.size(); ++i)
      picked = b.select(b.eq(index, i), choices[i], picked);
    return picked;
  };
  int64_t lanes = plan.numLanes >= kPart ? kPart : 1;
  b.loop(0, kPart * kPart, lanes, [&](Value number) {
    Value i = b.div(number, kPart), part = pick(i, sums);
    Value j = lanes == kPart ? b.index(0) : b.rem(number, kPart);
    if (lanes == 1)
      part = pick(j, vector::ToElementsOp::create(b, part).getElements());
    Value m = b.add(b.add(tile.m.first, partM), i);
    Value n = b.add(b.add(tile.n.first, partN), j);
    b.when(b.both(b.lt(m, tile.resultM.last), b.lt(n, tile.n.last)),
           [&] { plan.write(tile, m, n, part); });
  });
}

void cuda::lowerFmaProduct(CodeBuilder &b, const Kernel &kernel,
                           TileTables &tables) {
  ProductPlan plan(b, kernel, tables, kTile, kTile);
  {
    Launch launch(b, kernel, plan.maxWorks);
    FmaProduct schedule(plan, launch);
    plan.withOwnTile(launch, [&](const ProductTile &tile) {
      schedule.write(tile, schedule.multiply(tile));
    });
  }
  plan.mergePieces();
}
