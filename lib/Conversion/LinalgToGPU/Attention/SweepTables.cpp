// The gradient of a table that the score code reads, such as a bias by
// distance.
//
// Pairs on one diagonal of a tile mostly read the same entry, be it chosen by
// position or by time. So the pairs go through shared memory, and each thread
// walks a diagonal and adds up a run of equal entries. The lanes of a warp then
// merge runs of the same entry, and the warps add theirs to the table in turn.
// Any entries work, and no order depends on timing.

#include "Sweep.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

/// Added to the length of a line, this spreads a fragment over the banks.
static constexpr int64_t kPadding = 9;

/// A barrier that tells whether `condition` holds in any thread.
static Value holdsInBlock(CodeBuilder &b, Value condition) {
  Type i32 = b.getI32Type();
  auto barrier = NVVM::BarrierOp::create(
      b, i32, Value(), Value(),
      b.getAttr<NVVM::BarrierReductionAttr>(NVVM::BarrierReduction::OR),
      arith::ExtUIOp::create(b, i32, condition));
  return b.lt(0, barrier.getRes());
}

/// Returns whether this lane is the first with its `entry`, and for that one
/// the sum of their terms. Each lane points to the next such lane, and every
/// step doubles how far it points.
static std::pair<Value, Value> mergeLanes(CodeBuilder &b, Value lane,
                                          Value entry, Value term) {
  Type i32 = b.getI32Type();
  Value peers = NVVM::MatchSyncOp::create(b, i32, b.constant(i32, -1), entry,
                                          NVVM::MatchSyncKind::any);
  Value later = arith::ShLIOp::create(b, b.constant(i32, -2), lane);
  Value next = math::CountTrailingZerosOp::create(
      b, arith::AndIOp::create(b, peers, later));
  for (int64_t reach = 1; reach < kWarpSize; reach *= 2) {
    auto ofNext = [&](Value own) {
      return gpu::ShuffleOp::create(b, own, b.rem(next, kWarpSize),
                                    b.constant(i32, kWarpSize),
                                    gpu::ShuffleMode::IDX)
          .getShuffleResult();
    };
    Value hasNext = b.lt(next, kWarpSize);
    term = b.select(hasNext, b.add(term, ofNext(term)), term);
    next = b.select(hasNext, ofNext(next), next);
  }
  return {b.eq(math::CountTrailingZerosOp::create(b, peers), lane), term};
}

void Sweep::addDiagonals(int64_t numRows, Value table, Value tableStart) {
  Type i32 = b.getI32Type();
  int64_t step = units.tileTokens + kPadding + 1;
  Value shift = b.sub(b.convert(launch.thread, i32), numRows - 1);
  auto locate = [&](Value row) { return b.add(b.mul(row, step), shift); };
  Value end = locate(b.min(b.sub(units.tileTokens, shift), numRows));
  auto read = [&](Value buffer, Value slot) {
    return loadLanes(b, buffer, b.convert(slot, b.getIndexType()), 1);
  };
  auto readEntry = [&](Value slot) {
    return b.choose(
        b.lt(slot, end), i32, [&] { return read(entries, slot); },
        [&] { return b.constant(i32, -1); });
  };
  auto addRun = [&](ValueRange first) -> Values {
    Value entry = readEntry(first[0]);
    Values run = b.loopWhile(
        {first[0], b.constant(attention.element, 0)},
        [&](ValueRange own) {
          return b.both(b.lt(own[0], end), b.eq(readEntry(own[0]), entry));
        },
        [&](ValueRange own) -> Values {
          return {b.add(own[0], step), b.add(own[1], read(terms, own[0]))};
        });
    auto [isFirst, total] =
        mergeLanes(b, b.convert(launch.lane, i32), entry, run[1]);
    Value adds = b.both(isFirst, b.le(0, entry));
    for (int64_t warp = 0; warp * kWarpSize < numRows + units.tileTokens - 1;
         ++warp) {
      if (warp > 0)
        launch.barrier();
      // Atomic only so that the thread does not wait for a load.
      b.when(b.both(adds, b.eq(launch.warp, warp)), [&] {
        memref::AtomicRMWOp::create(
            b, arith::AtomicRMWKind::addf, total, table,
            b.add(tableStart, b.convert(entry, b.getIndexType())));
      });
    }
    return {run[0]};
  };
  b.loopWhile(
      locate(b.max(b.sub(0, shift), 0)),
      [&](ValueRange slot) { return holdsInBlock(b, b.lt(slot[0], end)); },
      addRun);
}

void Sweep::scatter(const Attention::Sum &sum, const Registers &weights,
                    const Registers &chosen, Value table) {
  // The tiles of `f64` leave little shared memory.
  int64_t numRows = attention.element.isF64() ? 8
                    : units.tileTokens > 32   ? 32
                                              : 64;
  int64_t pitch = units.tileTokens + kPadding;
  Type i32 = b.getI32Type();
  assert(numRows * pitch * 8 <= kScatterBytes &&
         "the units reserve too little");
  if (!terms) {
    terms = launch.createShared(numRows * pitch, attention.element);
    entries = launch.createShared(numRows * pitch, i32);
  }
  OpFoldResult size = sum.stage->loopSizes.back();
  b.loop(0, b.sub(task.held.last, task.held.first), numRows, [&](Value first) {
    forEach({weights, chosen}, units.tileTokens,
            [&](Value row, Value column, ValueRange x) {
              Value line = b.sub(row, first);
              Value slot = b.add(b.mul(line, pitch), column);
              b.when(b.inRange(line, numRows), [&] {
                storeLanes(b, x[0], terms, slot);
                storeLanes(b, x[1], entries, slot);
              });
            });
    addDiagonals(numRows, table, b.mul(task.number, size));
  });
}
