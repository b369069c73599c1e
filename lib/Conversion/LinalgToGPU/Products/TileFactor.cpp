#include "TileFactor.h"

#include "TensorMaps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

static Value getNarrowForm(Value value) {
  while (auto widen = value.getDefiningOp<arith::ExtFOp>())
    value = widen.getIn();
  return value;
}

static int64_t getBytes(Type element) {
  return element.getIntOrFloatBitWidth() / 8;
}

static memref::ReinterpretCastOp getView(Value view) {
  return view.getDefiningOp<memref::ReinterpretCastOp>();
}

Type TileFactor::findElementType(const Product &product, bool allowTf32) {
  Type sum = product.stage.getElementType();
  if (!sum.isF32())
    return {};
  Type lhs = getNarrowForm(product.lhs.value).getType();
  if (isa<BFloat16Type, Float16Type>(lhs) &&
      lhs == getNarrowForm(product.rhs.value).getType())
    return lhs;
  return allowTf32 ? sum : Type();
}

TileFactor::TileFactor(const Kernel &kernel, const Product &product, bool isLhs,
                       Type element)
    : kernel(kernel), product(product), isLhs(isLhs),
      factor(isLhs ? product.lhs : product.rhs) {
  if (factor.value.getType() != element)
    factor.value = getNarrowForm(factor.value);
  findInput();

  unsigned laneLoop = factor.isContiguousInK ? product.kLoop : factor.freeLoop;
  // The pieces of a long row start anywhere.
  bool isCut = laneLoop == product.kLoop && !product.hasRaggedM;
  if (!isCut && LaneAnalysis(product.stage, laneLoop).isVectorizable())
    width = getKnownDivisor(product.stage.loopSizes[laneLoop],
                            kVectorBytes / getBytes(element));
  if (!input)
    return;
  memref::ReinterpretCastOp view = getView(input->get());
  width = getKnownDivisor(view.getMixedOffsets()[0], width);
  for (auto [stride, axis] : llvm::zip_equal(view.getMixedStrides(),
                                             linalg::GenericOp(product.stage.op)
                                                 .getMatchingIndexingMap(input)
                                                 .getResults()))
    if (!axis.isFunctionOfDim(laneLoop))
      width = getKnownDivisor(stride, width);
}

void TileFactor::findInput() {
  linalg::GenericOp stage = product.stage.op;
  auto argument = dyn_cast<BlockArgument>(factor.value);
  if (!argument || argument.getOwner() != stage.getBody())
    return;
  OpOperand *operand = stage.getMatchingOpOperand(argument);
  memref::ReinterpretCastOp view = getView(operand->get());
  auto getStride = [&](unsigned loop) -> OpFoldResult {
    std::optional<unsigned> axis =
        stage.getMatchingIndexingMap(operand).getResultPosition(
            getAffineDimExpr(loop, stage.getContext()));
    return view && axis ? view.getMixedStrides()[*axis] : OpFoldResult();
  };
  OpFoldResult alongK = getStride(product.kLoop),
               alongFree = getStride(factor.freeLoop);
  if (!alongK || !alongFree || isOneInteger(alongK) == isOneInteger(alongFree))
    return;
  input = operand;
  factor.isContiguousInK = isOneInteger(alongK);
  pitch = factor.isContiguousInK ? alongFree : alongK;
}

bool TileFactor::isPlain() const {
  return input && width * getBytes(factor.value.getType()) == kVectorBytes;
}

bool TileFactor::canFetch() const {
  return isPlain() && getBytes(factor.value.getType()) == 2 &&
         canDescribe(kernel, getView(input->get()).getSource(), pitch);
}

tile::SharedType TileFactor::getTileType(int64_t freeSize,
                                         int64_t depth) const {
  Type element = factor.value.getType();
  bool alongK = factor.isContiguousInK;
  return tile::SharedType::get(element.getContext(), alongK ? freeSize : depth,
                               alongK ? depth : freeSize, element,
                               /*transposed=*/false);
}

Value TileFactor::asOperand(CodeBuilder &b, Value tile) const {
  if (isLhs == factor.isContiguousInK)
    return tile;
  return tile::TransposeOp::create(
      b, tile::transpose(cast<tile::SharedType>(tile.getType())), tile);
}

/// The rows and the columns of a tile.
std::pair<TokenRange, TokenRange> TileFactor::getRanges(const ProductTile &work,
                                                        Value k) const {
  TokenRange free = isLhs ? work.m : work.n, depth = {k, work.k.last};
  if (factor.isContiguousInK)
    return {free, depth};
  return {depth, free};
}

Points TileFactor::getPoints(const ProductTile &work, Value row,
                             Value column) const {
  bool alongK = factor.isContiguousInK;
  return product.getPoints(factor, work.batch, alongK ? row : column,
                           alongK ? column : row, width);
}

BufferElement TileFactor::locate(CodeBuilder &b, const ProductTile &work,
                                 Value row, Value column) const {
  StageEmitter::Address address =
      StageEmitter(b, work.code, product.stage, getPoints(work, row, column))
          .locate(*input);
  return {address.buffer, address.position};
}

void TileFactor::fill(CodeBuilder &b, Launch &launch, Value tile,
                      const ProductTile &work, Value k) const {
  TileSource source{width};
  if (input && width * getBytes(factor.value.getType()) >= 4)
    source.locate = [&](Value row, Value column) {
      return locate(b, work, row, column);
    };
  else
    source.compute = [&](Value row, Value column) {
      return StageEmitter(b, work.code, product.stage,
                          getPoints(work, row, column))
          .compute(factor.value);
    };
  auto [rows, columns] = getRanges(work, k);
  fillTile(b, launch, tile, rows, columns, source);
}

Value TileFactor::describe(CodeBuilder &host, tile::SharedType type) const {
  return describeBuffer(host, getView(input->get()).getSource(), pitch, type);
}

void TileFactor::fetch(CodeBuilder &b, Value map, Value tile,
                       const ProductTile &work, Value k, Value barriers,
                       Value index) const {
  auto [rows, columns] = getRanges(work, k);
  Value position = locate(b, work, rows.first, columns.first).position;
  Value numRows = b.sub(rows.last, rows.first);
  Value numColumns = b.sub(columns.last, columns.first);
  tile::FetchOp::create(b, map, position,
                        map.getDefiningOp<tile::TensorMapOp>().getPitch(),
                        numRows, numColumns, tile, barriers, index);
}

int64_t cuda::chooseTileSize(OpFoldResult size, int64_t smallest,
                             int64_t largest) {
  int64_t known = getConstantIntValue(size).value_or(largest);
  return llvm::PowerOf2Ceil(std::clamp(known, smallest, largest));
}

void cuda::writeSums(const ProductPlan &plan, Launch &launch,
                     const ProductTile &work, Value sums, Value row,
                     Value column, int64_t sharedOffset) {
  CodeBuilder &b = plan.b;
  drainFragment(
      b, launch, sums, sharedOffset,
      {b.add(work.resultM.first, row), work.resultM.last},
      {b.add(work.n.first, column), work.n.last}, plan.numLanes,
      [&](Value m, Value n, Value run) { plan.write(work, m, n, run); });
}
