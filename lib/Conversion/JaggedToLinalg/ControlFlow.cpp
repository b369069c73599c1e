// `scf.if` and `scf.for` around tensor code, which the host runs.

#include "Entries.h"
#include "EntryLowering.h"
#include "Faults.h"
#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "Kernels.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::jagged;

bool jagged::isHostControlFlow(Operation *op) {
  Operation *ancestor = op;
  while (isa_and_present<scf::IfOp, scf::ForOp>(ancestor))
    ancestor = ancestor->getParentOp();
  if (ancestor == op || !isa<func::FuncOp>(ancestor))
    return false;
  return anyNested(op, [](Operation *nested) {
    return touchesTensors(nested) && !isQuery(nested);
  });
}

//===----------------------------------------------------------------------===//
// Scalars that pass through
//===----------------------------------------------------------------------===//

static void box(OpOperand &scalar) {
  OpBuilder b(scalar.getOwner());
  scalar.set(tensor::FromElementsOp::create(
      b, scalar.get().getLoc(),
      RankedTensorType::get({}, scalar.get().getType()), scalar.get()));
}

static void unbox(Value scalar) {
  OpBuilder b(scalar.getContext());
  b.setInsertionPointAfterValue(scalar);
  scalar.setType(RankedTensorType::get({}, scalar.getType()));
  auto element =
      tensor::ExtractOp::create(b, scalar.getLoc(), scalar, ValueRange());
  scalar.replaceAllUsesExcept(element, element);
}

void jagged::boxScalarResults(Operation *op) {
  for (OpResult result : op->getResults()) {
    if (!result.getType().isIntOrFloat())
      continue;
    unsigned position = result.getResultNumber();
    for (Region &region : op->getRegions())
      box(region.front().getTerminator()->getOpOperand(position));
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      box(loop.getInitArgsMutable()[position]);
      unbox(loop.getRegionIterArg(position));
    }
    unbox(result);
  }
}

//===----------------------------------------------------------------------===//
// Regions
//===----------------------------------------------------------------------===//

void EntryLowering::computeCaptures(Operation *op) {
  visitUsedValuesDefinedAbove(op->getRegions(), [&](OpOperand *use) {
    Value value = use->get();
    if (!isa<TensorType>(value.getType())) {
      if (isOnHost(value))
        hostScalar(value);
    } else if (readsElements(*use) && !isFreeToRemake(value)) {
      materialize(value);
    }
  });
}

void EntryLowering::lowerRegion(Block &source, Block &target,
                                function_ref<Values()> getYielded) {
  // What is computed in a region is gone after it.
  llvm::SaveAndRestore outerStored(stored);
  llvm::SaveAndRestore outerBuffers(ownBuffers, DenseMap<Value, Value>());
  llvm::SaveAndRestore outerPartitions(partitions);
  llvm::SaveAndRestore outerDomains(measuredDomains);
  llvm::SaveAndRestore outerScalars(hostScalars);
  llvm::SaveAndRestore outerSizes(hostSizes);
  OpBuilder::InsertionGuard guard(host);
  target.clear();
  host.setInsertionPointToEnd(&target);
  for (Operation &op : source.without_terminator())
    lowerOp(&op);
  scf::YieldOp::create(host, getYielded());
}

/// A branch's results may have any shape, so each yields buffers of its own.
void EntryLowering::lowerIf(scf::IfOp op) {
  computeCaptures(op);
  auto types = llvm::map_to_vector(op.getResultTypes(), [](Type type) -> Type {
    auto tensor = dyn_cast<TensorType>(type);
    return tensor ? getBufferType(tensor) : type;
  });
  auto branch = scf::IfOp::create(host, types, waitFor(op.getCondition()),
                                  /*withElseRegion=*/op.elseBlock() != nullptr);
  for (auto [source, target] :
       llvm::zip_equal(op->getRegions(), branch->getRegions())) {
    if (source.empty())
      continue;
    lowerRegion(source.front(), target.front(), [&] {
      return llvm::map_to_vector(
          source.front().getTerminator()->getOperands(), [&](Value value) {
            return value.getType().isIndex() ? hostScalar(value)
                                             : getResultBuffer(value);
          });
    });
  }
  for (auto [result, value] :
       llvm::zip_equal(op.getResults(), branch.getResults())) {
    if (result.getType().isIndex())
      hostScalars.map(result, value);
    else
      stored[result] = {value, labels.getShape(result)};
  }
}

/// A carried tensor has a buffer of twice its size. An iteration reads one half
/// and writes the other, and the new loop carries the number of that half, then
/// the old loop's indices.
void EntryLowering::lowerFor(scf::ForOp op) {
  computeCaptures(op);
  Value first = waitFor(op.getLowerBound()), last = waitFor(op.getUpperBound());
  host.setLoc(op.getLoc());

  Values initial = {host.index(0)};
  SmallVector<Storage, 0> carried(op.getNumResults());
  for (auto [init, storage] : llvm::zip_equal(op.getInitArgs(), carried)) {
    if (init.getType().isIndex()) {
      initial.push_back(hostScalar(init));
      continue;
    }
    storage.shape = labels.getShape(init);
    Shape halves = {2};
    llvm::append_range(halves, storage.shape);
    storage.buffer = allocate(halves, getElementTypeOrSelf(init));
    emitStoreKernel(*this, {}, init, storage);
  }
  auto getHalf = [&](Value tensor, const Storage &storage, Value half) {
    return Storage{storage.buffer, labels.getShape(tensor),
                   Size::of(half) * getProduct(storage.shape)};
  };
  auto define = [&](ValueRange sources, ValueRange state) {
    auto index = std::next(state.begin());
    for (auto [source, storage] : llvm::zip_equal(sources, carried)) {
      if (!storage.buffer) {
        hostScalars.map(source, *index++);
        continue;
      }
      for (auto [axis, size] : llvm::enumerate(storage.shape)) {
        OpFoldResult value = evaluate(size);
        hostSizes[{source, axis}] = value;
      }
      stored[source] = getHalf(source, storage, state.front());
    }
  };
  auto checkShape = [&](Value tensor, size_t position) {
    for (auto [axis, before, after] :
         llvm::enumerate(carried[position].shape, labels.getShape(tensor))) {
      Values sizes = {host.index(evaluate(before)),
                      host.index(evaluate(after))};
      host.setLoc(op.getLoc());
      emitFailUnless(host, host.eq(sizes[0], sizes[1]),
                     ("'scf.for': expected carried value " + Twine(position) +
                      " to keep its shape, but axis " + Twine(axis) +
                      " goes from {} to {}")
                         .str(),
                     sizes);
    }
  };

  OpBuilder::InsertionGuard guard(host);
  auto loop = scf::ForOp::create(host, first, last,
                                 host.constant(first.getType(), 1), initial);
  host.setInsertionPoint(loop);
  hostScalars.map(op.getInductionVar(), loop.getInductionVar());
  define(op.getRegionIterArgs(), loop.getRegionIterArgs());
  define(op.getResults(), loop.getResults());
  lowerRegion(*op.getBody(), *loop.getBody(), [&] {
    Values next = {host.sub(1, loop.getRegionIterArg(0))};
    for (auto [position, value, storage] :
         llvm::enumerate(op.getYieldedValues(), carried)) {
      if (!storage.buffer) {
        next.push_back(hostScalar(value));
        continue;
      }
      checkShape(value, position);
      emitStoreKernel(*this, {}, value, getHalf(value, storage, next.front()));
    }
    return next;
  });
}
