// The addresses, loads, stores and prefetches of `StageEmitter`.

#include "JaggedDialect/Conversion/KernelCodegen/StageEmitter.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::jagged;

SmallVector<StageEmitter::Index> StageEmitter::getIndices(OpOperand &operand) {
  SmallVector<Index> indices;
  for (AffineExpr axis : linalg::GenericOp(stage.op)
                             .getMatchingIndexingMap(&operand)
                             .getResults()) {
    unsigned loop = cast<AffineDimExpr>(axis).getPosition();
    indices.push_back(
        {points.loops[loop], points.width > 1 && loop == points.laneLoop
                                 ? LaneKind::Consecutive
                                 : LaneKind::Uniform});
  }
  return indices;
}

StageEmitter::Address StageEmitter::getAddress(Value memref,
                                               ArrayRef<Index> indices) {
  Value buffer = lookup(memref), position = b.index(0);
  SmallVector<OpFoldResult> strides;
  if (auto view = buffer.getDefiningOp<memref::ReinterpretCastOp>()) {
    buffer = view.getSource();
    position = b.index(view.getMixedOffsets()[0]);
    strides = view.getMixedStrides();
  } else {
    SmallVector<OpFoldResult> sizes =
        memref::getMixedSizes(b, b.getLoc(), buffer);
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      strides.push_back(b.product(ArrayRef(sizes).drop_front(axis + 1)));
  }

  LaneKind kind = getAddressKind(
      memref, llvm::map_to_vector(indices, [](Index i) { return i.kind; }));
  bool isScattered = kind == LaneKind::Varying;
  for (auto [index, stride] : llvm::zip_equal(indices, strides))
    if (!isScattered || index.kind == LaneKind::Uniform)
      position = b.add(position, b.mul(index.value, stride));
  if (isScattered) {
    position = spread(position, LaneKind::Uniform);
    for (auto [index, stride] : llvm::zip_equal(indices, strides))
      if (index.kind != LaneKind::Uniform)
        position =
            b.add(position, b.mul(spread(index.value, index.kind),
                                  spread(b.index(stride), LaneKind::Uniform)));
  }
  return {flattenBuffer(b, buffer), position, kind};
}

StageEmitter::Address StageEmitter::locate(OpOperand &operand) {
  return getAddress(operand.get(), getIndices(operand));
}

llvm::MaybeAlign StageEmitter::getAlignment(const Address &address) {
  int64_t bytes =
      getElementTypeOrSelf(address.buffer).getIntOrFloatBitWidth() / 8;
  int64_t bufferAlignment = row.kernel.target.bufferAlignment;
  if (bufferAlignment <= bytes)
    return std::nullopt;
  return llvm::Align(
      bytes * getKnownDivisor(address.position, bufferAlignment / bytes));
}

Value StageEmitter::getMask() {
  return mask ? mask
              : b.constant(VectorType::get(points.width, b.getI1Type()), -1);
}

/// Null unless one longer load and a shuffle can stand for a gather.
Value StageEmitter::loadStrided(Value memref, ArrayRef<Index> indices) {
  std::optional<int64_t> stride = getSmallStride(
      memref, llvm::map_to_vector(indices, [](Index i) { return i.kind; }));
  if (!row.kernel.target.isSimd || mask || stride.value_or(0) < 2)
    return {};
  Address first = getAddress(memref, llvm::map_to_vector(indices, [](Index i) {
                               return Index{i.value, LaneKind::Uniform};
                             }));
  // Two halves that overlap, as a load of an odd length is slow and a longer
  // one could pass the end of the buffer.
  int64_t span = (points.width - 1) * *stride + 1;
  auto half = static_cast<int64_t>(llvm::bit_floor<uint64_t>(span));
  Value front = loadLanes(b, first.buffer, first.position, half);
  Value back =
      loadLanes(b, first.buffer, b.add(first.position, span - half), half);
  SmallVector<int64_t> picks;
  for (int64_t at = 0; at < span; at += *stride)
    picks.push_back(at < half ? at : at + 2 * half - span);
  return vector::ShuffleOp::create(b, front, back, picks);
}

Value StageEmitter::load(Value memref, ArrayRef<Index> indices) {
  for (auto [number, earlier] : llvm::enumerate(row.kernel.getAccumulators()))
    if (earlier.getOutput() == memref)
      return readAccumulator(number);

  if (Value strided = loadStrided(memref, indices))
    return strided;
  Address address = getAddress(memref, indices);
  if (address.kind == LaneKind::Uniform)
    return memref::LoadOp::create(b, address.buffer, address.position);
  auto type = VectorType::get(points.width, getElementTypeOrSelf(memref));
  if (address.kind == LaneKind::Varying)
    return vector::GatherOp::create(b, type, address.buffer, b.index(0),
                                    address.position, getMask(),
                                    b.constant(type, 0));
  if (mask)
    return vector::MaskedLoadOp::create(
        b, type, address.buffer, address.position, mask, b.constant(type, 0));
  return vector::LoadOp::create(b, type, address.buffer, address.position,
                                /*nontemporal=*/false, getAlignment(address));
}

void StageEmitter::prefetch(Value memref, ArrayRef<Index> indices,
                            bool isWrite) {
  if (memref.getDefiningOp<memref::AllocaOp>() ||
      llvm::any_of(indices, [](Index index) { return !index.value; }))
    return;
  Address address = getAddress(memref, indices);
  memref::PrefetchOp::create(b, address.buffer, address.position, isWrite,
                             /*localityHint=*/2, /*isDataCache=*/true);
}

void StageEmitter::prefetchInputs(Block &block, bool isInBounds) {
  auto isMissing = [&](Value value) { return missing.contains(value); };
  for (Operation &op : block.without_terminator()) {
    auto read = dyn_cast<memref::LoadOp>(op);
    bool givesIndex = isInBounds && read && read.getType().isIntOrIndex() &&
                      !read.getMemRef().getDefiningOp<memref::AllocaOp>();
    auto index = dyn_cast<linalg::IndexOp>(op);
    bool isKnown = llvm::none_of(op.getOperands(), isMissing) &&
                   (!index || points.loops[index.getDim()]);
    if (isKnown && (givesIndex || (isPure(&op) && !op.getNumRegions()))) {
      emitOp(&op);
      continue;
    }
    missing.insert_range(op.getResults());
    if (read && isKnown)
      prefetch(read.getMemRef(),
               llvm::map_to_vector(read.getIndices(), [&](Value index) {
                 return Index{lookup(index), LaneKind::Uniform};
               }));
    if (isa<scf::IfOp>(op))
      for (Region &side : op.getRegions())
        for (Block &nested : side)
          prefetchInputs(nested, /*isInBounds=*/false);
  }
}

void StageEmitter::prefetchInputs(bool isInBounds) {
  linalg::GenericOp op = stage.op;
  missing.insert_range(op.getBody()->getArguments());
  for (OpOperand *operand : op.getDpsInputOperands()) {
    BlockArgument element = op.getMatchingBlockArgument(operand);
    if (element.use_empty())
      continue;
    prefetch(operand->get(), getIndices(*operand));
    if (isInBounds && element.getType().isIntOrIndex()) {
      values[element] = load(operand->get(), getIndices(*operand));
      missing.erase(element);
    }
  }
  prefetchInputs(*op.getBody(), isInBounds);
}

void StageEmitter::prefetchOutput() {
  prefetch(stage.getOutput(), getIndices(stage.op->getOpOperands().back()),
           /*isWrite=*/true);
}

StageEmitter::PendingStore StageEmitter::prepareStore(Value condition) {
  Type type = getLaneType(stage.getElementType(), points.width);
  Value result = b.choose(
      condition, type, [&] { return getResult(); },
      [&] { return b.constant(type, 0); });
  Address address = locate(stage.op->getOpOperands().back());
  assert(address.kind != LaneKind::Varying && "lanes must be adjacent");
  return {result, address.buffer, address.position, getAlignment(address)};
}

void StageEmitter::storeRun(Value elements) {
  assert(points.width == 1 && "expected the first point alone");
  Address address = getAddress(stage.getOutput(),
                               getIndices(stage.op->getOpOperands().back()));
  storeLanes(b, elements, address.buffer, address.position);
}

void StageEmitter::PendingStore::emit(CodeBuilder &b) const {
  if (isa<VectorType>(value.getType()))
    vector::StoreOp::create(b, value, buffer, position, isNontemporal,
                            alignment);
  else
    memref::StoreOp::create(b, value, buffer, position);
}
