#include "KernelBuilder.h"

#include "ElementEmitter.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::jagged;

Shape jagged::getStrides(ArrayRef<Size> shape) {
  Shape strides;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    strides.push_back(getProduct(shape.drop_front(axis + 1)));
  return strides;
}

KernelBuilder::KernelBuilder(EntryLowering &entry, Location loc,
                             rt::Schedule schedule, const Domain &domain,
                             MapRowsOp map, ArrayRef<Size> outerSizes)
    : entry(entry), b(loc, entry.host), map(map),
      hostPoint(entry.host.saveInsertionPoint()) {
  Value placeholder = b.index(0);
  op = rt::KernelOp::create(b, schedule, placeholder, Value(), placeholder,
                            ValueRange(), Value(), Value(), TypeAttr());
  b.createBlock(&op.getRegion(), {}, b.getIndexType(), loc);
  entry.host.setInsertionPoint(op);
  setDomain(domain);

  SmallVector<OpFoldResult> sizes = {OpFoldResult()};
  for (const Size &size : outerSizes)
    sizes.push_back(evaluate(size));
  Values indices =
      b.delinearize(getKernelRow(), ArrayRef(sizes).drop_front(map ? 0 : 1));
  if (map)
    setRow(map, indices.front());
  outerIndices.assign(indices.begin() + (map ? 1 : 0), indices.end());
}

void KernelBuilder::setRow(MapRowsOp newMap, Value newRow) {
  map = newMap;
  scalars[map.getRowIndex()] = row = newRow;
}

void KernelBuilder::setDomain(const Domain &newDomain) {
  domain = newDomain;
  op.getRowsMutable().assign(entry.host.index(entry.evaluate(domain.rows)));
  op.getTokensMutable().assign(entry.host.index(entry.evaluate(domain.tokens)));
  if (domain.offsets)
    op.getOffsetsMutable().assign(domain.offsets);
}

void KernelBuilder::moveToPrologue() {
  Block *body = op.getBody();
  auto stages = body->getOps<linalg::GenericOp>();
  if (b.getInsertionBlock() != body)
    b.setInsertionPoint(
        body->findAncestorOpInBlock(*b.getInsertionBlock()->getParentOp()));
  if (!stages.empty() &&
      (b.getInsertionPoint() == body->end() ||
       (*stages.begin())->isBeforeInBlock(&*b.getInsertionPoint())))
    b.setInsertionPoint(*stages.begin());
}

Value KernelBuilder::scalar(Value source) {
  if (Value known = scalars.lookup(source))
    return known;
  if (entry.isOnHost(source))
    return entry.hostScalar(source);
  if (std::optional<Size> size = getQueriedSize(source))
    return inPrologue([&] { return b.index(evaluate(*size)); });
  auto result = cast<OpResult>(source);
  return emitScalarOp(result.getOwner())[result.getResultNumber()];
}

Values KernelBuilder::emitScalarOp(Operation *source) {
  Values results =
      inPrologue([&] { return ElementEmitter(*this).emitScalarOp(source); });
  for (auto [from, to] : llvm::zip_equal(source->getResults(), results))
    scalars[from] = to;
  return results;
}

OpFoldResult KernelBuilder::evaluate(const Size &size) {
  Size resolved = entry.labels.resolve(size);
  if (!entry.labels.isRagged(resolved))
    return entry.evaluate(resolved);
  auto evaluateLeaf = [&](SizeLeaf leaf) -> OpFoldResult {
    if (!entry.labels.isRagged(Size::of(leaf)))
      return entry.evaluate(Size::of(leaf));
    if (leaf.axis == SizeLeaf::kScalar)
      return scalar(leaf.value);
    if (Value partition = getMeasuredPartition(leaf)) {
      Value offsets = entry.getDomain(partition).offsets;
      Value begin = getRowBound(offsets, 0);
      return b.sub(getRowBound(offsets, 1), begin);
    }
    return evaluate(getDefinition(leaf).value_or(0));
  };
  return inPrologue([&] {
    return resolved
        .substitute([&](SizeLeaf leaf) { return Size::of(evaluateLeaf(leaf)); })
        .materialize(b, b.getLoc());
  });
}

Value KernelBuilder::getRowBound(Value offsets, int64_t side) {
  Value &bound = rowBounds[{offsets, side}];
  if (!bound)
    bound = inPrologue(
        [&] { return load(offsets, b.add(row, side), b.getIndexType()); });
  return bound;
}

Value KernelBuilder::getRowBegin(const Domain &rows) {
  return getRowBound(rows.offsets, 0);
}

Value KernelBuilder::getRowOffset(const Storage &storage) {
  return inPrologue([&] {
    Value offset = b.index(evaluate(storage.base));
    if (!storage.isPerRow)
      return offset;
    Value first =
        storage.raggedAxes.empty() ? row : getRowBegin(storage.domain);
    return b.add(b.mul(first, evaluate(getProduct(storage.getDenseSizes()))),
                 offset);
  });
}

Value KernelBuilder::createView(Value buffer, OpFoldResult offset,
                                ArrayRef<Size> shape, ArrayRef<Size> strides) {
  auto evaluateAll = [&](ArrayRef<Size> sizes) {
    return llvm::map_to_vector(
        sizes, [&](const Size &size) { return evaluate(size); });
  };
  auto sizeValues = evaluateAll(shape), strideValues = evaluateAll(strides);
  return inPrologue([&]() -> Value {
    return memref::ReinterpretCastOp::create(b, buffer, offset, sizeValues,
                                             strideValues);
  });
}

Value KernelBuilder::getView(Value tensor, const Storage &storage) {
  if (Value known = views.lookup(tensor))
    return known;
  Value view =
      createView(storage.buffer, getAsOpFoldResult(getRowOffset(storage)),
                 storage.shape, storage.getStrides());
  return views[tensor] = view;
}

Value KernelBuilder::load(Value view, ValueRange indices, Type element) {
  Value stored = memref::LoadOp::create(b, view, indices);
  // In a caller's tensor, any byte but 0 is true.
  return element.isInteger(1) ? b.negate(b.eq(stored, 0))
                              : b.convert(stored, element);
}

Value KernelBuilder::toStored(Value element) {
  Type type = getStoredType(element.getType());
  return element.getType().isInteger(1)
             ? arith::ExtUIOp::create(b, type, element)
             : b.convert(element, type);
}

void KernelBuilder::store(Value element, Value view, ValueRange indices) {
  memref::StoreOp::create(b, toStored(element), view, indices);
}
