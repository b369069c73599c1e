// Matrix products, blocked for the caches and the registers.
//
// A task computes blocks of the result on its stack. For each slice of k it
// *packs* both factors there, which is where conversions, slices and other
// inlined code run; the inner loop then sees only dense f32 or f64. The last
// stage reads the finished block. Each tile of the inner loop prefetches its
// share of the next slice, so that packing finds it in cache.

#include "JaggedDialect/Conversion/KernelCodegen/Product.h"
#include "Tasks.h"
#include "TileProduct.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cpu;

/// The three blocks share the second-level cache.
static constexpr int64_t kBlockM = 192, kBlockN = 128, kBlockK = 128;
static constexpr int64_t kTileM = TileProduct::kNumRows;

namespace {
/// A range of one axis.
struct Span {
  Value first, count;
};

/// One of the tiles among which a slice's prefetches are shared.
struct Turn {
  Value number, count;
};

/// A block of the result.
struct ResultBlock {
  Values batch;
  Span m, n;
};

class BlockedProduct {
public:
  BlockedProduct(CodeBuilder &b, const Kernel &kernel, Target target);
  void emitRaggedM();
  void emitRaggedK();

private:
  using Locator = function_ref<Value(Value free, Value k)>;

  void setUp();
  Span getSpan(Value block, int64_t blockSize, Operand size);
  Value locateLhs(Value m, Value k);
  Value locateRhs(Value n, Value k);
  Value locateSum(Value m, Value n) { return b.add(b.mul(m, kBlockN), n); }
  void pack(const RowCode &row, const Product::Factor &factor, ValueRange batch,
            Span free, Span k, Value buffer, Locator locate);
  void forEachCacheLine(Turn turn, Span outer, Span inner,
                        function_ref<void(Value, Value)> body);
  void prefetchNext(const RowCode &row, const Product::Factor &factor,
                    ValueRange batch, Span free, Span slice, TokenRange k,
                    Turn turn);
  void prefetchResult(const RowCode &row, const ResultBlock &block, Turn turn);
  void multiplyTile(Value m, Value n, Value depth, Value isFirst);
  void multiply(const RowCode &row, const ResultBlock &block, TokenRange k);
  void forEachSum(const ResultBlock &block, int64_t widest,
                  function_ref<void(Value, Value, int64_t)> body);
  void writeResult(const RowCode &row, const ResultBlock &block);

  CodeBuilder &b;
  const Kernel &kernel;
  Product product;
  Type element;
  TileProduct tile;
  int64_t lanes, tileN;
  Value packedLhs, packedRhs, sums;
};
} // namespace

BlockedProduct::BlockedProduct(CodeBuilder &b, const Kernel &kernel,
                               Target target)
    : b(b), kernel(kernel), product(kernel),
      element(product.stage.getElementType()), tile(element, target),
      lanes(target.getLanes(element)), tileN(tile.width) {}

void BlockedProduct::setUp() {
  packedLhs = createStackBuffer(b, kBlockM * kBlockK, element);
  packedRhs = createStackBuffer(b, kBlockK * kBlockN, element);
  sums = createStackBuffer(b, kBlockM * kBlockN, element);
}

Span BlockedProduct::getSpan(Value block, int64_t blockSize, Operand size) {
  Value first = b.mul(block, blockSize);
  return {first, b.min(b.sub(size, first), blockSize)};
}

/// The inner loop broadcasts single elements of `lhs`, so it keeps its layout.
Value BlockedProduct::locateLhs(Value m, Value k) {
  return product.lhs.isContiguousInK ? b.add(b.mul(m, kBlockK), k)
                                     : b.add(b.mul(k, kBlockM), m);
}

/// `rhs` is a sequence of panels, each as wide as a tile.
Value BlockedProduct::locateRhs(Value n, Value k) {
  Value line = b.add(b.mul(b.div(n, tileN), kBlockK), k);
  return b.add(b.mul(line, tileN), b.rem(n, tileN));
}

void BlockedProduct::pack(const RowCode &row, const Product::Factor &factor,
                          ValueRange batch, Span free, Span k, Value buffer,
                          Locator locate) {
  bool alongK = factor.isContiguousInK, isRhs = &factor == &product.rhs;
  LaneAnalysis analysis(product.stage,
                        alongK ? product.kLoop : factor.freeLoop);
  int64_t widest = !analysis.isVectorizable()   ? 1
                   : analysis.hasPerLaneLoops() ? lanes
                                                : tileN;
  auto copy = [&](Value i, Value depth, int64_t width) {
    Points points = product.getPoints(factor, batch, b.add(i, free.first),
                                      b.add(depth, k.first), width);
    Value value =
        StageEmitter(b, row, product.stage, points).compute(factor.value);
    if (!(alongK && isRhs) || width == 1)
      return storeLanes(b, value, buffer, locate(i, depth));
    for (int64_t lane = 0; lane < width; ++lane)
      storeLanes(b, vector::ExtractOp::create(b, value, lane), buffer,
                 locate(i, b.add(depth, lane)));
  };
  // A vector that stepped back could straddle two panels.
  Remainder remainder =
      isRhs && !alongK ? Remainder::Scalars : Remainder::Overlap;
  b.loop(0, alongK ? free.count : k.count, 1, [&](Value outer) {
    forEachVector(
        b, 0, alongK ? k.count : free.count, widest, lanes,
        [&](Value inner, int64_t width) {
          copy(alongK ? outer : inner, alongK ? inner : outer, width);
        },
        remainder);
  });

  // The rest of the last tile is never written out, but whatever the stack held
  // could be denormal, which is slow.
  int64_t step = isRhs ? tileN : kTileM;
  Value zero = b.constant(element, 0);
  b.loop(free.count, b.mul(b.ceilDiv(free.count, step), step), 1, [&](Value i) {
    b.loop(0, k.count, 1,
           [&](Value depth) { storeLanes(b, zero, buffer, locate(i, depth)); });
  });
}

void BlockedProduct::forEachCacheLine(Turn turn, Span outer, Span inner,
                                      function_ref<void(Value, Value)> body) {
  int64_t step = kCacheLineBytes * 8 / element.getIntOrFloatBitWidth();
  Value share = b.ceilDiv(outer.count, turn.count);
  Value first = b.mul(turn.number, share);
  b.loop(first, b.min(b.add(first, share), outer.count), 1, [&](Value i) {
    b.loop(0, inner.count, step, [&](Value j) {
      body(b.add(outer.first, i), b.add(inner.first, j));
    });
  });
}

/// After the last slice comes what follows the factor in memory, which belongs
/// to the next block or the next row.
void BlockedProduct::prefetchNext(const RowCode &row,
                                  const Product::Factor &factor,
                                  ValueRange batch, Span free, Span slice,
                                  TokenRange k, Turn turn) {
  bool alongK = factor.isContiguousInK;
  slice.first = b.add(slice.first, slice.count);
  if (alongK) {
    Value wraps = b.le(k.last, slice.first);
    free.first = b.add(free.first, b.select(wraps, free.count, 0));
    slice.first = b.select(wraps, k.first, slice.first);
  }
  forEachCacheLine(
      turn, alongK ? free : slice, alongK ? slice : free,
      [&](Value outer, Value inner) {
        Points points = product.getPoints(factor, batch, alongK ? outer : inner,
                                          alongK ? inner : outer, 1);
        StageEmitter(b, row, product.stage, points).prefetchInputs();
      });
}

void BlockedProduct::prefetchResult(const RowCode &row,
                                    const ResultBlock &block, Turn turn) {
  forEachCacheLine(turn, block.m, block.n, [&](Value m, Value n) {
    StageEmitter(b, row, kernel.getLastStage(),
                 product.getOutputPoints(block.batch, m, n, 1))
        .prefetchOutput();
  });
}

void BlockedProduct::multiplyTile(Value m, Value n, Value depth,
                                  Value isFirst) {
  auto rows = llvm::seq(kTileM);
  auto locateRow = [&](int64_t i) { return locateSum(b.add(m, i), n); };
  Values initial = b.choose(
      isFirst, SmallVector<Type>(kTileM, tile.type),
      [&] { return tile.createZeros(b); },
      [&] {
        return llvm::map_to_vector(rows, [&](int64_t i) {
          return loadLanes(b, sums, locateRow(i), tileN);
        });
      });
  Value panel = locateRhs(n, b.index(0));
  Values totals = tile.accumulate(
      b, initial, depth,
      [&](int64_t i, Value k) {
        return loadLanes(b, packedLhs, locateLhs(b.add(m, i), k), 1);
      },
      [&](Value k) {
        return loadLanes(b, packedRhs, b.add(panel, b.mul(k, tileN)), tileN);
      });
  for (int64_t i : rows)
    storeLanes(b, totals[i], sums, locateRow(i));
}

void BlockedProduct::multiply(const RowCode &row, const ResultBlock &block,
                              TokenRange k) {
  // An empty range still runs once, to zero the sums.
  Value end = b.max(k.last, b.add(k.first, 1));
  b.loop(k.first, end, kBlockK, [&](Value first) {
    Span slice = {first, b.min(b.sub(k.last, first), kBlockK)};
    pack(row, product.lhs, block.batch, block.m, slice, packedLhs,
         [&](Value m, Value depth) { return locateLhs(m, depth); });
    pack(row, product.rhs, block.batch, block.n, slice, packedRhs,
         [&](Value n, Value depth) { return locateRhs(n, depth); });
    Value isFirst = b.eq(first, k.first);
    Value isLast = b.le(k.last, b.add(first, kBlockK));
    Value numM = b.ceilDiv(block.m.count, kTileM);
    Value numN = b.ceilDiv(block.n.count, tileN);
    b.loop(0, numN, 1, [&](Value n) {
      b.loop(0, numM, 1, [&](Value m) {
        Turn turn = {b.add(b.mul(n, numM), m), b.mul(numN, numM)};
        prefetchNext(row, product.lhs, block.batch, block.m, slice, k, turn);
        prefetchNext(row, product.rhs, block.batch, block.n, slice, k, turn);
        b.when(isLast, [&] { prefetchResult(row, block, turn); });
        multiplyTile(b.mul(m, kTileM), b.mul(n, tileN), slice.count, isFirst);
      });
    });
  });
}

void BlockedProduct::forEachSum(
    const ResultBlock &block, int64_t widest,
    function_ref<void(Value, Value, int64_t)> body) {
  b.loop(0, block.m.count, 1, [&](Value m) {
    forEachVector(b, 0, block.n.count, widest, lanes,
                  [&](Value n, int64_t width) { body(m, n, width); });
  });
}

void BlockedProduct::writeResult(const RowCode &row, const ResultBlock &block) {
  const Stage &stage = kernel.getLastStage();
  bool isVectorizable =
      LaneAnalysis(stage, stage.loopSizes.size() - 1).isVectorizable();
  forEachSum(block, isVectorizable ? 4 * lanes : 1,
             [&](Value m, Value n, int64_t width) {
               Points points =
                   product.getOutputPoints(block.batch, b.add(m, block.m.first),
                                           b.add(n, block.n.first), width);
               StageEmitter(b, row, stage, points, [&](unsigned) {
                 return loadLanes(b, sums, locateSum(m, n), width);
               }).store();
             });
}

void BlockedProduct::emitRaggedM() {
  SmallVector<OpFoldResult> groups(product.batchSizes);
  groups.push_back(b.ceilDiv(product.nSize, kBlockN));
  emitRowTasks(
      b, kernel, {b.index(kBlockM), b.index(b.product(groups))},
      [&] { setUp(); },
      [&](const RowShare &share) {
        RowCode row(b, kernel, share.row);
        Values batch = b.delinearize(share.group, groups);
        Span n = getSpan(batch.pop_back_val(), kBlockN, product.nSize);
        auto clipped = [&](const Stage &stage, Value first) -> ResultBlock {
          TokenRange tokens =
              row.clip(b, stage, {first, b.add(first, kBlockM)});
          return {batch, {first, b.sub(tokens.last, first)}, n};
        };
        share.forEachPiece(
            b, b.ceilDiv(share.rowLength, kBlockM), kBlockM, [&](Value piece) {
              Value first = b.mul(piece, kBlockM);
              ResultBlock computed = clipped(product.stage, first);
              b.when(b.lt(0, computed.m.count), [&] {
                multiply(row, computed,
                         {b.index(0), b.index(row.lookupSize(product.kSize))});
              });
              writeResult(row, clipped(kernel.getLastStage(), first));
            });
      });
}

void BlockedProduct::emitRaggedK() {
  SmallVector<OpFoldResult> groups(product.batchSizes);
  groups.push_back(b.ceilDiv(product.mSize, kBlockM));
  groups.push_back(b.ceilDiv(product.nSize, kBlockN));
  Value numGroups = b.index(b.product(groups));
  RowCutter cutter(b, kernel, product.getWholeRow(b));
  Value partials =
      cutter.allocatePartials(b, b.product(kernel.getColumns()), element);

  auto getBlock = [&](const RowShare &share) -> ResultBlock {
    Values batch = b.delinearize(share.group, groups);
    Span n = getSpan(batch.pop_back_val(), kBlockN, product.nSize);
    Span m = getSpan(batch.pop_back_val(), kBlockM, product.mSize);
    return {batch, m, n};
  };
  auto locatePartial = [&](Value slot, const ResultBlock &block, Value m,
                           Value n) {
    Values indices = block.batch;
    indices.append({b.add(m, block.m.first), b.add(n, block.n.first)});
    return b.add(b.mul(slot, b.product(kernel.getColumns())),
                 b.linearize(indices, kernel.getColumns()));
  };

  auto sumPieces = [&](const RowShare &share) {
    RowCode row(b, kernel, share.row);
    ResultBlock block = getBlock(share);
    Pieces pieces = cutter.cut(b, share.row);
    share.forEachPiece(b, pieces.count, pieces.length, [&](Value piece) {
      multiply(row, block,
               row.clip(b, product.stage, pieces.getTokens(b, piece)));
      auto savePartial = [&](Value m, Value n, int64_t width) {
        storeLanes(b, loadLanes(b, sums, locateSum(m, n), width), partials,
                   locatePartial(b.add(pieces.firstSlot, piece), block, m, n));
      };
      b.when(
          cutter.isLong(b, share.rowLength),
          [&] { forEachSum(block, lanes, savePartial); },
          [&] { writeResult(row, block); });
    });
  };
  emitRowTasks(
      b, kernel, {b.index(kBlockK), numGroups}, [&] { setUp(); }, sumPieces);

  auto mergePieces = [&](const RowShare &share) {
    ResultBlock block = getBlock(share);
    Pieces pieces = cutter.cut(b, share.row);
    forEachSum(block, lanes, [&](Value m, Value n, int64_t width) {
      Value total = b.loop(
          pieces.firstSlot, b.add(pieces.firstSlot, pieces.count), 1,
          product.stage.combiner.createIdentity(b, width),
          [&](Value slot, ValueRange sum) -> Values {
            return {b.add(sum[0],
                          loadLanes(b, partials,
                                    locatePartial(slot, block, m, n), width))};
          })[0];
      storeLanes(b, total, sums, locateSum(m, n));
    });
    writeResult(RowCode(b, kernel, share.row), block);
  };
  b.when(cutter.mayHaveLongRows(b), [&] {
    emitRowTasks(
        b, kernel, {cutter.wholeRow, numGroups, false}, [&] { setUp(); },
        [&](const RowShare &share) {
          b.when(
              b.both(cutter.isLong(b, share.rowLength), share.hasRowStart(b)),
              [&] { mergePieces(share); });
        });
  });
}

void cpu::lowerProduct(CodeBuilder &b, const Kernel &kernel, Target target) {
  BlockedProduct schedule(b, kernel, target);
  if (kernel.getSchedule() == rt::Schedule::RaggedM)
    schedule.emitRaggedM();
  else
    schedule.emitRaggedK();
}
