// The scalars and sizes that an entry computes on the host.

#include "Entries.h"
#include "EntryLowering.h"
#include "Faults.h"
#include "JaggedDialect/Conversion/KernelReasons.h"
#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "KernelBuilder.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::jagged;

static SetVector<Value> getUsedValues(Operation *op) {
  SetVector<Value> used(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), used);
  return used;
}

EntryLowering::Source EntryLowering::getSourceOfOperands(Operation *op) {
  Source worst = Source::Arguments;
  for (Value used : getUsedValues(op))
    worst = std::max(worst, getSource(used));
  return worst;
}

bool EntryLowering::needsKernel(Value scalar) {
  Operation *op = scalar.getDefiningOp();
  return op && !getQueriedSize(scalar) && !isHostControlFlow(op) &&
         (isCheck(op) || getSourceOfOperands(op) == Source::Unavailable);
}

EntryLowering::Source EntryLowering::getSource(Value scalar) {
  if (isa<TensorType, PartitionType>(scalar.getType()))
    return Source::Unavailable;
  Operation *op = scalar.getDefiningOp();
  if (!op)
    return Source::Arguments;
  if (auto known = sources.find(scalar); known != sources.end())
    return known->second;

  Source source = Source::Arguments;
  if (std::optional<Size> size = getQueriedSize(scalar)) {
    if (labels.resolve(*size).hasLeaf([&](SizeLeaf leaf) {
          return leaf.axis == SizeLeaf::kScalar
                     ? getSource(leaf.value) != Source::Arguments
                     : !isa<BlockArgument>(leaf.value);
        }))
      source = Source::Read;
  } else if (isHostControlFlow(op)) {
    source = Source::Read;
  } else if (needsKernel(scalar)) {
    source = scalar.getType().isIndex() ? Source::Read : Source::Unavailable;
  } else {
    source = getSourceOfOperands(op);
  }
  return sources[scalar] = source;
}

bool EntryLowering::isOnHost(Value scalar) {
  return !labels.dependsOnRow(scalar) &&
         getSource(scalar) != Source::Unavailable;
}

Value EntryLowering::storeScalar(Value scalar) {
  Value buffer = allocate({}, scalar.getType());
  KernelBuilder kernel(*this, scalar.getLoc(), rt::Schedule::General, {1, 1});
  addReason(kernel.op, "computes a single scalar");
  Value value =
      needsKernel(scalar)
          ? kernel.emitScalarOp(
                scalar
                    .getDefiningOp())[cast<OpResult>(scalar).getResultNumber()]
          : hostScalar(scalar);
  kernel.store(value, buffer, {});
  return buffer;
}

Value EntryLowering::waitFor(Value scalar) {
  return isOnHost(scalar) ? hostScalar(scalar) : readScalar(scalar);
}

Value EntryLowering::readScalar(Value scalar) {
  Type type = scalar.getType();
  return host.convert(
      rt::ReadOp::create(host, getStoredType(type), storeScalar(scalar)), type);
}

/// Code from the body of `map` is computed on the host even if there is no row.
void EntryLowering::checkDivisors(Operation *copy, MapRowsOp map) {
  copy->walk([&](Operation *op) {
    if (!isIntegerDivision(op) ||
        getConstantIntValue(op->getOperand(1)).value_or(0) != 0)
      return;
    Value hasRows;
    if (map) {
      OpBuilder::InsertionGuard guard(host);
      host.setInsertionPoint(copy);
      hasRows = host.lt(0, evaluate(Size::numRows(map.getRows())));
    }
    CodeBuilder b(op->getLoc(), OpBuilder(op));
    b.when(hasRows, [&] { checkDivisor(b, op, std::identity()); });
  });
}

Value EntryLowering::hostScalar(Value scalar) {
  if (Value known = hostScalars.lookupOrNull(scalar))
    return known;
  // Sizes may also refer to values of the new body.
  if (Block *block = scalar.getParentBlock();
      entry.getBody().findAncestorBlockInRegion(*block) == &entry.back())
    return scalar;
  Operation *op = scalar.getDefiningOp();
  if (std::optional<Size> size = getQueriedSize(scalar)) {
    hostScalars.map(scalar, host.index(evaluate(*size)));
  } else if (needsKernel(scalar)) {
    hostScalars.map(scalar, readScalar(scalar));
  } else {
    for (Value used : getUsedValues(op))
      hostScalars.map(used, hostScalar(used));
    checkDivisors(host.clone(*op, hostScalars), getDefiningMap(scalar));
  }
  return hostScalars.lookup(scalar);
}

OpFoldResult EntryLowering::evaluate(const Size &size) {
  auto evaluateLeaf = [&](SizeLeaf leaf) -> OpFoldResult {
    if (leaf.axis == SizeLeaf::kScalar)
      return hostScalar(leaf.value);
    if (OpFoldResult known = hostSizes.lookup(leaf.getKey()))
      return known;
    std::optional<Size> definition = getDefinition(leaf);
    OpFoldResult value =
        definition
            ? evaluate(*definition)
            : memref::getMixedSize(host, host.getLoc(),
                                   stored.at(leaf.value).buffer, leaf.axis);
    return hostSizes[leaf.getKey()] = value;
  };
  return labels.resolve(size)
      .substitute([&](SizeLeaf leaf) { return Size::of(evaluateLeaf(leaf)); })
      .materialize(host, host.getLoc());
}
