#include "Launch.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

Value cuda::toWord(CodeBuilder &b, Value count) {
  return b.convert(count, b.getI32Type());
}

Value cuda::fromWord(CodeBuilder &b, Value count) {
  return b.createOrFold<arith::IndexCastUIOp>(b.getIndexType(), count);
}

/// Applies `transform` to each 32-bit word of a scalar or a vector.
static Value mapWords(CodeBuilder &b, Value value,
                      function_ref<Value(Value)> transform) {
  Type type = value.getType(), i32 = b.getI32Type();
  if (auto lanes = dyn_cast<VectorType>(type))
    return vector::FromElementsOp::create(
        b, type,
        llvm::map_to_vector(llvm::seq(lanes.getNumElements()), [&](int64_t i) {
          return mapWords(b, vector::ExtractOp::create(b, value, i), transform);
        }));
  unsigned bits = type.getIntOrFloatBitWidth();
  Value whole = b.createOrFold<arith::BitcastOp>(b.getIntegerType(bits), value);
  Value mapped = b.convert(transform(b.convert(whole, i32)), whole.getType());
  if (bits == 64) {
    Value shift = b.constant(whole.getType(), 32);
    Value high =
        transform(b.convert(arith::ShRUIOp::create(b, whole, shift), i32));
    Value low = arith::AndIOp::create(b, mapped,
                                      b.constant(whole.getType(), UINT32_MAX));
    mapped = b.either(
        low, arith::ShLIOp::create(b, b.convert(high, whole.getType()), shift));
  }
  return b.createOrFold<arith::BitcastOp>(type, mapped);
}

Launch::Launch(CodeBuilder &b, const Kernel &kernel, Value numBlocks,
               const Twine &suffix, int64_t numThreads)
    : numThreads(numThreads), b(b), kernel(kernel), numBlocks(numBlocks),
      zeroesSlack(suffix.str().empty()) {
  Value one = b.index(1);
  op = gpu::LaunchOp::create(b, numBlocks, one, one, b.index(numThreads), one,
                             one);
  op.setFunction((stringifySchedule(kernel.getSchedule()) + suffix).str());
  // Left to itself, ptxas saves registers by spilling and by delaying loads.
  requireBlocksPerMultiprocessor(1);
  b.setInsertionPointToEnd(&op.getBody().front());
  b.setInsertionPoint(gpu::TerminatorOp::create(b));
  block = op.getBlockIds().x;
  thread = op.getThreadIds().x;
  lane = b.rem(thread, kWarpSize);
  warp = b.div(thread, kWarpSize);
}

Launch::~Launch() {
  if (zeroesSlack)
    kernel.emitZeroSlack(b, b.add(b.mul(block, numThreads), thread),
                         b.mul(numBlocks, numThreads));
  b.setInsertionPointAfter(op);
}

Value Launch::createShared(int64_t size, Type element) {
  auto space = b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup);
  return op.addWorkgroupAttribution(
      MemRefType::get({size}, element, MemRefLayoutAttrInterface(), space),
      b.getLoc());
}

void Launch::reserveTiles(int64_t bytes) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(op);
  op.getDynamicSharedMemorySizeMutable().assign(
      b.constant(b.getI32Type(), bytes));
}

void Launch::requireBlocksPerMultiprocessor(int32_t count) {
  op->setDiscardableAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                         b.getI32IntegerAttr(count));
}

void Launch::barrier() { gpu::BarrierOp::create(b); }

void Launch::syncWarp() {
  NVVM::SyncWarpOp::create(b, b.constant(b.getI32Type(), -1));
}

Value Launch::shuffle(Value value, int64_t offset, gpu::ShuffleMode mode) {
  return gpu::ShuffleOp::create(b, value, static_cast<int32_t>(offset),
                                kWarpSize, mode)
      .getShuffleResult();
}

Team Launch::getTeam(int64_t size) {
  return {size, b.rem(lane, size),
          [size, this](const Combiner &combiner, Value partial) {
            return combineLanes(combiner, partial, 1, size);
          }};
}

Value Launch::combineLanes(const Combiner &combiner, Value partial,
                           Operand step, Operand size) {
  Type i32 = b.getI32Type();
  Value firstLane = arith::AndIOp::create(b, lane, b.sub(0, size));
  Value members = arith::ShLIOp::create(
      b,
      arith::ShRUIOp::create(b, b.constant(i32, -1),
                             toWord(b, b.sub(kWarpSize, size))),
      toWord(b, firstLane));
  return b.loopWhile(
      {partial, toWord(b, b.index(step))},
      [&](ValueRange state) {
        return b.lt(state[1], toWord(b, b.index(size)));
      },
      [&](ValueRange state) -> Values {
        Value other = mapWords(b, state[0], [&](Value word) -> Value {
          return NVVM::ShflOp::create(b, i32, members, word, state[1],
                                      b.constant(i32, kWarpSize - 1),
                                      NVVM::ShflKind::bfly, UnitAttr());
        });
        return {combiner.combine(b, state[0], other), b.mul(state[1], 2)};
      })[0];
}

static Value vote(CodeBuilder &b, Value condition) {
  return NVVM::VoteSyncOp::create(b, b.getI32Type(),
                                  b.constant(b.getI32Type(), -1), condition,
                                  NVVM::VoteSyncKind::ballot);
}

Value Launch::countLanes(Value condition) {
  return b.convert(math::CtPopOp::create(b, vote(b, condition)),
                   b.getIndexType());
}

Value Launch::findFirstLane(Value condition) {
  return b.convert(math::CountTrailingZerosOp::create(b, vote(b, condition)),
                   b.getIndexType());
}

Value Launch::findLastRow(function_ref<Value(Value)> holds) {
  // The answer is always one of `span` rows from `first`.
  Value numRows = kernel.getNumRows();
  return b.loopWhile(
      {b.index(0), numRows},
      [&](ValueRange state) { return b.lt(1, state[1]); },
      [&](ValueRange state) -> Values {
        Value first = state[0], step = b.ceilDiv(state[1], kWarpSize);
        Value probe = b.add(first, b.mul(lane, step));
        Value isBefore =
            b.both(b.lt(probe, numRows), holds(b.min(probe, numRows)));
        Value skipped = b.max(b.sub(countLanes(isBefore), 1), 0);
        return {b.add(first, b.mul(skipped, step)), step};
      })[0];
}

Value Launch::findRow(Value token) {
  if (isOneInteger(kernel.getNumRows()))
    return b.index(0);
  if (!kernel.offsets)
    return b.div(token, kernel.getLongestRow());
  return findLastRow(
      [&](Value row) { return b.le(kernel.getRowBegin(b, row), token); });
}

void Launch::withPieceInSlot(
    const RowCutter &cutter, Value slot,
    function_ref<void(Value, const Pieces &, Value)> body) {
  b.when(b.lt(0, kernel.getNumRows()), [&] {
    Value row = findRow(b.mul(slot, cutter.tokensPerSlot));
    b.when(cutter.isLong(b, kernel.getRowLength(b, row)), [&] {
      Pieces pieces = cutter.cut(b, row);
      Value piece = b.sub(slot, pieces.firstSlot);
      b.when(b.inRange(piece, pieces.count), [&] { body(row, pieces, piece); });
    });
  });
}

int64_t cuda::countOps(const Stage &stage) {
  int64_t count = 0;
  stage.op->getRegion(0).walk([&](Operation *) { ++count; });
  return count;
}

ColumnVectors::ColumnVectors(CodeBuilder &host, const Kernel &kernel)
    : laneColumn(findLaneColumn(kernel.getColumns())),
      sizes(kernel.getColumns()) {
  bool hasLanes = true;
  for (const Stage &stage : kernel.stages) {
    std::optional<unsigned> laneLoop;
    if (laneColumn)
      laneLoop = stage.loopSizes.size() - sizes.size() + *laneColumn;
    LaneAnalysis lanes(stage, laneLoop);
    hasLanes &= lanes.isVectorizable() && !lanes.hasGathers();
    bytes = std::min(bytes, lanes.getNarrowestBytes());
  }
  if (laneColumn && hasLanes) {
    // More lanes than this would only cost registers.
    constexpr int64_t kMaxLanes = 8;
    OpFoldResult &size = sizes[*laneColumn];
    width = getKnownDivisor(size, std::min(kVectorBytes / bytes, kMaxLanes));
    bytes *= width;
    std::optional<int64_t> constant = getConstantIntValue(size);
    size = constant ? host.getIndexAttr(*constant / width)
                    : getAsOpFoldResult(host.div(size, width));
  }
  count = host.index(host.product(sizes));
}

Points ColumnVectors::getPoints(CodeBuilder &b, Value number,
                                Value token) const {
  Points points{b.delinearize(number, sizes), laneColumn.value_or(0), width};
  if (laneColumn)
    points.loops[*laneColumn] = b.mul(points.loops[*laneColumn], width);
  // Strides along axes of size 1 say nothing about alignment.
  for (auto [index, size] : llvm::zip_equal(points.loops, sizes))
    if (isOneInteger(size))
      index = b.index(0);
  if (token) {
    points.loops.insert(points.loops.begin(), token);
    ++points.laneLoop;
  }
  return points;
}
