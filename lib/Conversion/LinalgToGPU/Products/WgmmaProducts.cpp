// Products by TMA and `wgmma`, for sm_90a.
//
// A block stays on its multiprocessor and draws works until none is left. One
// thread, the producer, fetches their steps into a ring, and runs on into the
// next work while eight consumer warps finish this one. Each of those has 16
// rows of a tile of 128 by up to 256.

#include "Ring.h"
#include "TileFactor.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

static constexpr int64_t kHeight = 128, kDepth = 64, kGroupRows = 64;
static constexpr int64_t kConsumers = kHeight / 16;
/// Of the 227 KiB that a block can have, the rest is for the sums and barriers.
static constexpr int64_t kRingBytes = 192 * 1024;
/// The part of the work that tells consumers to stop.
static constexpr int64_t kNoPart = -1;
static constexpr int64_t kMailWords = 3;

namespace {
class WgmmaProduct {
public:
  WgmmaProduct(const ProductPlan &plan, Type element);
  void emit();

private:
  std::pair<Value, Value> getTiles(Value turn);
  Value countSteps(const ProductTile &work);
  Values receive(Value turn);
  void produce(Launch &launch, Value numBlocks);
  Values multiply(const ProductTile &work, Value groupRow, Value turn);
  Values skip(const ProductTile &work, Value turn);
  void consume(Launch &launch, Value warp);

  CodeBuilder &b;
  const ProductPlan &plan;
  TileFactor lhs, rhs;
  tile::SharedType lhsType, rhsType;
  int64_t stageBytes, numStages;
  Value lhsMap, rhsMap;

  std::optional<Ring> ring;
  /// A work's row, tile and part travel in the slot of its first step.
  std::optional<Mail> mail;
};
} // namespace

WgmmaProduct::WgmmaProduct(const ProductPlan &plan, Type element)
    : b(plan.b), plan(plan),
      lhs(plan.kernel, plan.product, /*isLhs=*/true, element),
      rhs(plan.kernel, plan.product, /*isLhs=*/false, element),
      lhsType(lhs.getTileType(kHeight, kDepth)),
      rhsType(rhs.getTileType(plan.width, kDepth)),
      stageBytes(lhsType.getBytes() + rhsType.getBytes()),
      numStages(kRingBytes / stageBytes), lhsMap(lhs.describe(b, lhsType)),
      rhsMap(rhs.describe(b, rhsType)) {}

std::pair<Value, Value> WgmmaProduct::getTiles(Value turn) {
  Value start = b.mul(ring->getSlot(turn), stageBytes);
  Value left = tile::ViewOp::create(b, lhsType, start);
  return {left,
          tile::ViewOp::create(b, rhsType, b.add(start, lhsType.getBytes()))};
}

/// An empty sum takes one step of zeros. That gives it a slot for its mail, and
/// ptxas serialises the products of a loop that might not run.
Value WgmmaProduct::countSteps(const ProductTile &work) {
  Value count = b.ceilDiv(b.sub(work.k.last, work.k.first), kDepth);
  return b.max(b.convert(count, b.getI32Type()), 1);
}

/// Returns `turn`, then the words.
Values WgmmaProduct::receive(Value turn) {
  ring->await(turn);
  Values state = {turn};
  state.append(mail->receive(ring->getSlot(turn)));
  return state;
}

void WgmmaProduct::produce(Launch &launch, Value numBlocks) {
  Value total = plan.countWorks();
  auto fetchWork = [&](ValueRange state) -> Values {
    Work work = plan.getWork(state[0]);
    // Drawn this early, the ticket has arrived by the time that it is needed.
    Value next = plan.table.drawWork(b, state[0], total, numBlocks);
    ProductTile tile = plan.locate(work);
    auto fetchStep = [&](Value step, ValueRange turn) -> Values {
      ring->acquire(turn[0]);
      b.when(b.eq(step, 0), [&] {
        mail->send(ring->getSlot(turn[0]),
                   {work.tile.row, work.tile.number, work.part});
      });
      ring->publish(turn[0], stageBytes);
      auto [left, right] = getTiles(turn[0]);
      Value k =
          b.add(tile.k.first, b.mul(b.convert(step, b.getIndexType()), kDepth));
      Value full = ring->getFullBarrier(turn[0]);
      lhs.fetch(b, lhsMap, left, tile, k, ring->barriers, full);
      rhs.fetch(b, rhsMap, right, tile, k, ring->barriers, full);
      return {ring->advance(turn[0])};
    };
    return {next, b.loop(0, countSteps(tile), 1, state[1], fetchStep)[0]};
  };
  Value turn = b.loopWhile(
      {launch.block, b.constant(b.getI32Type(), 0)},
      [&](ValueRange state) { return b.lt(state[0], total); }, fetchWork)[1];
  ring->acquire(turn);
  mail->send(ring->getSlot(turn), Values(kMailWords, b.index(kNoPart)));
  ring->publish(turn, 0);
}

/// Returns the sums and the next turn. One step stays in flight, so each slot
/// is released a step late.
Values WgmmaProduct::multiply(const ProductTile &work, Value groupRow,
                              Value turn) {
  auto addStep = [&](Value step, ValueRange state) -> Values {
    Value sums = state[0], current = state[1], previous = state[2];
    ring->await(current);
    auto [left, right] = getTiles(current);
    left = lhs.asOperand(b, left);
    right = rhs.asOperand(b, right);
    sums = tile::WarpgroupMmaOp::create(b, left, groupRow, right, b.index(0),
                                        sums);
    tile::WarpgroupWaitOp::create(b, TypeRange(), 1, ValueRange());
    b.when(b.lt(0, step), [&] { ring->release(previous); });
    return {sums, ring->advance(current), current};
  };
  Value zeros = createZeros(b, 16, plan.width);
  Values state = b.loop(0, countSteps(work), 1, {zeros, turn, turn}, addStep);
  Value sums = tile::WarpgroupWaitOp::create(b, zeros.getType(), 0, state[0])
                   .getResult(0);
  ring->release(state[2]);
  return {sums, state[1]};
}

/// Warps with no rows leave out the products, but not the ring.
Values WgmmaProduct::skip(const ProductTile &work, Value turn) {
  auto skipStep = [&](Value, ValueRange current) -> Values {
    ring->await(current[0]);
    ring->release(current[0]);
    return {ring->advance(current[0])};
  };
  turn = b.loop(0, countSteps(work), 1, turn, skipStep)[0];
  return {createZeros(b, 16, plan.width), turn};
}

void WgmmaProduct::consume(Launch &launch, Value warp) {
  Value row = b.mul(warp, 16);
  Value groupRow = b.mul(b.div(row, kGroupRows), kGroupRows);
  Type sumsType = createZeros(b, 16, plan.width).getType();
  auto doWork = [&](ValueRange state) {
    Value turn = state[0];
    ProductTile work = plan.locate({{state[1], state[2]}, state[3]});
    Values done = b.choose(
        b.lt(b.add(work.m.first, groupRow), work.m.last),
        {sumsType, turn.getType()},
        [&] { return multiply(work, groupRow, turn); },
        [&] { return skip(work, turn); });
    writeSums(plan, launch, work, done[0], row, b.index(0),
              numStages * stageBytes);
    return receive(done[1]);
  };
  b.loopWhile(
      receive(b.constant(b.getI32Type(), 0)),
      [&](ValueRange state) { return b.lt(kNoPart, state[3]); }, doWork);
}

void WgmmaProduct::emit() {
  Value numBlocks = b.min(tile::MultiprocessorsOp::create(b), plan.maxWorks);
  // The widest sums leave too little of the 168 registers that a thread starts
  // with. Consumers then take more from the producer's warps, which have to be
  // a group of four for that.
  bool sharesRegisters = plan.width > 128;
  auto setRegisters = [&](int32_t count, NVVM::SetMaxRegisterAction action) {
    if (sharesRegisters)
      NVVM::SetMaxRegisterOp::create(b, count, action);
  };
  Launch launch(b, plan.kernel, numBlocks, "",
                (kConsumers + (sharesRegisters ? 4 : 1)) * kWarpSize);
  launch.reserveTiles(numStages * stageBytes + kConsumers * kDrainBytes);
  SharedWords words(b, launch);
  ring.emplace(b, launch, words, numStages, kConsumers);
  mail.emplace(b, words, numStages, kMailWords);
  launch.barrier();

  Value warp = getUniformWarp(b, launch);
  b.when(
      b.lt(warp, kConsumers),
      [&] {
        setRegisters(216, NVVM::SetMaxRegisterAction::increase);
        consume(launch, warp);
      },
      [&] {
        setRegisters(72, NVVM::SetMaxRegisterAction::decrease);
        Value isElected = NVVM::ElectSyncOp::create(b, b.getI1Type(), Value());
        b.when(b.both(isElected, b.eq(warp, kConsumers)),
               [&] { produce(launch, numBlocks); });
      });
}

/// The widest tiles halve the traffic of the left factor, if little of the last
/// one is wasted.
static int64_t chooseWidth(OpFoldResult n) {
  int64_t size = getConstantIntValue(n).value_or(128);
  return (size - 1) % 256 >= 128 || size > 1024 ? 256
                                                : chooseTileSize(n, 64, 128);
}

void cuda::lowerWgmmaProduct(CodeBuilder &b, const Kernel &kernel,
                             TileTables &tables, Type element) {
  ProductPlan plan(b, kernel, tables, kHeight,
                   chooseWidth(Product(kernel).nSize));
  WgmmaProduct(plan, element).emit();
  plan.mergePieces();
}
