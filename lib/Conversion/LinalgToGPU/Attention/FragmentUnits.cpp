#include "FragmentUnits.h"

#include "ScoreCode.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numeric>

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

/// How many adjacent columns of `view`, up to 16 bytes, are always aligned to
/// their size, or 0 if columns are not adjacent.
static int64_t getRunLength(memref::ReinterpretCastOp view, size_t columnAxis,
                            int64_t numColumns) {
  SmallVector<OpFoldResult> strides = view.getMixedStrides();
  if (!isOneInteger(strides[columnAxis]))
    return 0;
  strides[columnAxis] = view.getMixedOffsets()[0];
  int64_t length = std::gcd(
      numColumns, kVectorBytes * 8 / view.getType().getElementTypeBitWidth());
  for (OpFoldResult stride : strides)
    length = getKnownDivisor(stride, length);
  return length;
}

static bool isIndexOf(Value value, unsigned loop) {
  auto index = value.getDefiningOp<linalg::IndexOp>();
  return index && index.getDim() == loop;
}

std::optional<StoredFactor> StoredFactor::find(const Attention &attention,
                                               const Attention::Factor &factor,
                                               Type element) {
  Value value = factor.value;
  if (auto widen = value.getDefiningOp<arith::ExtFOp>())
    value = widen.getIn();
  auto load = value.getDefiningOp<memref::LoadOp>();
  auto view = load ? load.getMemRef().getDefiningOp<memref::ReinterpretCastOp>()
                   : nullptr;
  if (!view || value.getType() != element)
    return std::nullopt;

  StoredFactor found{&attention, factor.stage, load, view};
  unsigned tokenLoop =
      factor.isHeld ? attention.heldLoop : attention.streamedLoop;
  std::optional<size_t> columnAxis, tokenAxis;
  Dependences dependences;
  for (auto [axis, index] : llvm::enumerate(load.getIndices())) {
    if (!columnAxis && isIndexOf(index, attention.columnLoop))
      columnAxis = axis;
    else if (!tokenAxis && isIndexOf(index, tokenLoop))
      tokenAxis = axis;
    else if (dependences.has(index, Dependences::Held | Dependences::Streamed |
                                        Dependences::Column))
      return std::nullopt;
  }
  if (!columnAxis || !tokenAxis)
    return std::nullopt;
  found.runLength = getRunLength(view, *columnAxis, factor.width);
  std::optional<int64_t> numHeld = getConstantIntValue(attention.heldSize);
  found.isTransposed = !found.runLength && factor.isHeld && numHeld &&
                       element.getIntOrFloatBitWidth() == 16;
  if (found.isTransposed)
    found.runLength = getRunLength(view, *tokenAxis, *numHeld);
  found.pitch =
      view.getMixedStrides()[found.isTransposed ? *columnAxis : *tokenAxis];
  if (found.runLength * element.getIntOrFloatBitWidth() < 32)
    return std::nullopt;
  return found;
}

BufferElement StoredFactor::locate(CodeBuilder &b,
                                   const AttentionTask &task) const {
  StageEmitter emitter(b, task.row, *stage,
                       attention->getPoints(task.batch, {}, {}, {}));
  emitter.emitBody();
  auto own = task.row.lookup(view->getResult(0))
                 .getDefiningOp<memref::ReinterpretCastOp>();
  Value position = b.index(own.getMixedOffsets()[0]);
  for (auto [index, stride] : llvm::zip_equal(memref::LoadOp(load).getIndices(),
                                              own.getMixedStrides()))
    if (Value known = emitter.find(index))
      position = b.add(position, b.mul(known, stride));
  return {flattenBuffer(b, own.getSource()), position};
}

FragmentUnits::FragmentUnits(CodeBuilder &b, const Attention &attention,
                             Type narrow)
    : AttentionUnits(b, attention), narrow(narrow) {
  scalars = ScoreScalars(attention);
  hasHeavyCode = scalars.restNeedsTokens || hasLongIndexCode(attention);
  mathFlags = arith::FastMathFlags::afn;
  for (const Attention::Factor &factor : attention.factors)
    stored.push_back(StoredFactor::find(attention, factor, narrow));
  fitSums(attention.hasSumsOverHeld() ? 128 : 256);
}

//===----------------------------------------------------------------------===//
// Shared memory
//===----------------------------------------------------------------------===//

tile::SharedType FragmentUnits::getTileType(unsigned number) const {
  const Attention::Factor &factor = attention.factors[number];
  // Products take whole passes and chunks of columns.
  int64_t columns = llvm::alignTo(factor.width, 16);
  if (!factor.isHeld && passWidth < getWidest())
    columns = std::max<int64_t>(columns, llvm::alignTo(getWidest(), passWidth));
  if (factor.isHeld)
    for (const Stage *stage : attention.streamedStores)
      columns = std::max<int64_t>(
          columns, llvm::alignTo(attention.getNumColumns(*stage), kChunk));
  int64_t tokens = factor.isHeld ? numHeld : tileTokens;
  return isTransposed(number) ? getShared(columns, tokens)
                              : getShared(tokens, columns);
}

int64_t FragmentUnits::countBytes(bool isHeld) const {
  int64_t bytes = 0;
  for (auto [number, factor] : llvm::enumerate(attention.factors))
    bytes += factor.isHeld == isHeld ? getTileType(number).getBytes() : 0;
  return bytes;
}

void FragmentUnits::placeFactors(int64_t numHeldSlots,
                                 int64_t numStreamedSlots) {
  offsets.clear();
  numBytes = 0;
  for (auto [number, factor] : llvm::enumerate(attention.factors)) {
    offsets.push_back(numBytes);
    numBytes += getTileType(number).getBytes() *
                (factor.isHeld ? numHeldSlots : numStreamedSlots);
  }
}

Value FragmentUnits::getTile(unsigned factor, Value slot) const {
  tile::SharedType type = getTileType(factor);
  return tile::ViewOp::create(
      b, type, b.add(b.mul(slot, type.getBytes()), offsets[factor]));
}

Value FragmentUnits::getOperand(unsigned factor, Value slot) const {
  Value tile = getTile(factor, slot);
  return isTransposed(factor) ? transpose(tile) : tile;
}

/// The first columns of a tile are a tile too, and so are the first lines of
/// one panel.
Value FragmentUnits::getScoreTile(unsigned factor, Value slot) const {
  Value tile = getTile(factor, slot);
  int64_t width = llvm::alignTo(attention.factors[factor].width, 16);
  if (isTransposed(factor)) {
    tile.setType(getShared(width, numHeld));
    return transpose(tile);
  }
  tile.setType(getShared(getTileType(factor).getRows(), width));
  return tile;
}

Value FragmentUnits::transpose(Value tile) const {
  return tile::TransposeOp::create(
      b, tile::transpose(cast<tile::SharedType>(tile.getType())), tile);
}

//===----------------------------------------------------------------------===//
// Registers
//===----------------------------------------------------------------------===//

Value FragmentUnits::copyLane() const {
  Value copy = launch->shuffle(NVVM::LaneIdOp::create(b, b.getI32Type()), 0,
                               gpu::ShuffleMode::XOR);
  return b.rem(b.convert(copy, b.getIndexType()), kWarpSize);
}

int64_t FragmentUnits::countSumRegisters() const {
  int64_t columns = 0;
  for (const Attention::Sum &sum : attention.sums)
    columns += attention.isOverHeld(sum) ? 0 : getWidth(sum);
  return columns / 2;
}

Registers FragmentUnits::splat(Value value, int64_t columns) {
  return {
      {tile::SplatOp::create(b, getFragment(columns, value.getType()), value)},
      columns};
}

SmallVector<Registers> FragmentUnits::map(ArrayRef<Registers> inputs,
                                          int64_t columns, TypeRange types,
                                          Body body) {
  auto fragments = llvm::map_to_vector(
      types, [&](Type type) -> Type { return getFragment(columns, type); });
  Values operands = llvm::map_to_vector(
      inputs, [](const Registers &input) { return input.values[0]; });
  Value first = b.mul(launch->warp, kRowsPerWarp);
  auto op = tile::MapOp::create(b, TypeRange(fragments), ValueRange(operands),
                                [&](Value row, Value column, ValueRange x) {
                                  return body(b.add(first, row), column, x);
                                });
  return llvm::map_to_vector(op.getResults(), [&](Value result) {
    return Registers{{result}, columns};
  });
}

Registers FragmentUnits::reduce(const Registers &matrix, const Combiner &like) {
  return {{tile::ReduceOp::create(b, getFragment(1, attention.element),
                                  like.getKind(), matrix.values[0])},
          1};
}

Registers FragmentUnits::round(const Registers &weights) {
  return map(weights, weights.columns, narrow, [&](Value, Value, ValueRange x) {
    return Values{b.convert(x[0], narrow)};
  })[0];
}

/// A store has an axis for each loop, so the last is that of the columns.
static int64_t getOutputRunLength(const Attention &attention,
                                  const Stage &stage) {
  auto view = stage.getOutput().getDefiningOp<memref::ReinterpretCastOp>();
  return view && linalg::GenericOp(stage.op)
                     .getIndexingMapsArray()
                     .back()
                     .isIdentity()
             ? getRunLength(view, attention.columnLoop,
                            attention.getNumColumns(stage))
             : 0;
}

bool FragmentUnits::storesLines(const Stage &stage) {
  return isa<Float32Type, BFloat16Type, Float16Type>(stage.getElementType()) &&
         getOutputRunLength(attention, stage) > 1;
}

void FragmentUnits::storeLines(
    const Stage &stage, const Registers &result, TokenRange rows,
    TokenRange columns, function_ref<StageEmitter(Value, Value, int64_t)> at) {
  OpOperand &output = stage.op->getOpOperands().back();
  int64_t width = getOutputRunLength(attention, stage);
  rows.first = b.add(rows.first, b.mul(launch->warp, kRowsPerWarp));
  llvm::SaveAndRestore lane(launch->lane, copyLane());
  drainFragment(
      b, *launch, result.values[0], drainOffset, rows, columns, width,
      [&](Value token, Value column, Value run) {
        StageEmitter::Address address = at(token, column, width).locate(output);
        storeLanes(
            b, run, address.buffer, address.position,
            llvm::Align(width * stage.getElementType().getIntOrFloatBitWidth() /
                        8));
      });
}
