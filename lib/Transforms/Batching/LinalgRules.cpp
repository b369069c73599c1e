// Every structured `linalg` op becomes a generic with one more parallel loop,
// its last. Operands keep their mapped axis where it is, and shared ones are
// not repeated.

#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "Rules.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::jagged;
using linalg::LinalgOp;

/// The axis of the result for `init` that keeps the slices behind the loops
/// that they are behind in the operands.
static int64_t chooseResultAxis(LinalgOp op, OpOperand &init,
                                const Batcher &batcher) {
  AffineMap result = op.getMatchingIndexingMap(&init);
  int64_t axis = 0;
  for (OpOperand &operand : op->getOpOperands()) {
    Stack stack = batcher.lookup(operand.get());
    if (!stack.isMapped() || !readsElements(operand))
      continue;
    for (AffineExpr loop :
         op.getMatchingIndexingMap(&operand).getResults().take_front(
             stack.axis))
      if (std::optional<unsigned> position = result.getResultPosition(loop))
        axis = std::max<int64_t>(axis, *position + 1);
  }
  return axis;
}

/// Makes the uses of mapped tensors in `payload` those of slice `slice`.
static LogicalResult indexCapturedTensors(Block &payload, Value slice,
                                          Batcher &batcher) {
  WalkResult walk = payload.walk([&](Operation *op) -> WalkResult {
    if (batcher.getLastAxis(op->getOperands()) == kShared)
      return success();
    Stack stack = batcher.lookup(op->getOperand(0));
    DenseBuilder b(op->getLoc(), OpBuilder(op));
    if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
      Values indices = inserted(extract.getIndices(), stack.axis, slice);
      op->setOperands(inserted(indices, 0, stack.value));
      return success();
    }
    if (auto dim = dyn_cast<tensor::DimOp>(op)) {
      op->setOperands(
          {stack.value, getStackAxis(b, dim.getIndex(), stack.axis)});
      return success();
    }
    return LogicalResult(
        op->emitOpError("has no batching rule inside a linalg op"));
  });
  return failure(walk.wasInterrupted());
}

/// For an op whose mapped operands only give sizes, so its results are shared.
static void cloneOnStandIns(LinalgOp op, DenseBuilder &b, Batcher &batcher) {
  Values operands(op->getOperands());
  for (Value &operand : operands) {
    if (!batcher.isMapped(operand))
      continue;
    operand =
        isa<TensorType>(operand.getType())
            ? tensor::EmptyOp::create(b, batcher.getSliceSizes(b, operand),
                                      getElementTypeOrSelf(operand))
            : b.constant(operand.getType(), 0);
  }
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  for (auto [result, shared] :
       llvm::zip_equal(op->getResults(), copy->getResults()))
    batcher.set(b, result, {shared});
}

static LogicalResult batchStructured(Operation *operation, DenseBuilder &b,
                                     Batcher &batcher) {
  auto op = cast<LinalgOp>(operation);
  SetVector<Value> captured = getValuesFromOutside(op->getRegion(0));
  captured.remove_if([&](Value value) { return !batcher.isMapped(value); });
  if (captured.empty() && llvm::none_of(op->getOpOperands(), [&](OpOperand &x) {
        return batcher.isMapped(x.get()) && readsElements(x);
      })) {
    cloneOnStandIns(op, b, batcher);
    return success();
  }

  unsigned sliceLoop = op.getNumLoops();
  Values operands;
  SmallVector<AffineMap> maps;
  // For each of `operands`, what its element replaces in the payload.
  Values elements;
  auto addOperand = [&](Stack stack, ArrayRef<AffineExpr> axes, Value element) {
    auto map = AffineMap::get(sliceLoop + 1, 0, axes, b.getContext());
    operands.push_back(stack.value);
    maps.push_back(stack.isMapped()
                       ? map.insertResult(b.getAffineDimExpr(sliceLoop),
                                          static_cast<unsigned>(stack.axis))
                       : map);
    elements.push_back(element);
  };
  auto addOwnOperand = [&](OpOperand &operand, Stack stack) {
    addOperand(stack, op.getMatchingIndexingMap(&operand).getResults(),
               op.payloadUsesValueFromOperand(&operand)
                   ? op.getMatchingBlockArgument(&operand)
                   : Value());
  };
  for (OpOperand *input : op.getDpsInputOperands())
    addOwnOperand(*input, batcher.lookup(input->get()));
  for (Value value : captured)
    if (!isa<TensorType>(value.getType()))
      addOperand(batcher.lookup(value), {}, value);
  // A check has no result that could give the new loop its size.
  if (op->getNumResults() == 0)
    addOperand(
        {tensor::EmptyOp::create(b, batcher.getCount(), b.getI1Type()), 0}, {},
        Value());
  size_t numInputs = operands.size();

  SmallVector<int64_t> resultAxes;
  for (OpOperand &init : op.getDpsInitsMutable()) {
    int64_t axis = resultAxes.emplace_back(chooseResultAxis(op, init, batcher));
    Value whole = readsElements(init)
                      ? batcher.getAt(b, init.get(), axis)
                      : tensor::EmptyOp::create(
                            b,
                            inserted(batcher.getSliceSizes(b, init.get()), axis,
                                     batcher.getCount()),
                            getElementTypeOrSelf(init.get()));
    addOwnOperand(init, {whole, axis});
  }

  ValueRange inits = ValueRange(operands).drop_front(numInputs);
  Value slice;
  auto generic = linalg::GenericOp::create(
      b, inits.getTypes(), ValueRange(operands).take_front(numInputs), inits,
      maps,
      inserted(op.getIteratorTypesArray(), sliceLoop,
               utils::IteratorType::parallel),
      [&](OpBuilder &payload, Location loc, ValueRange arguments) {
        slice = linalg::IndexOp::create(payload, loc, sliceLoop);
        IRMapping mapping;
        for (auto [element, argument] : llvm::zip_equal(elements, arguments))
          if (element)
            mapping.map(element, argument);
        for (Operation &nested : *op.getBlock())
          payload.clone(nested, mapping);
      });
  for (auto [result, whole, axis] :
       llvm::zip_equal(op->getResults(), generic.getResults(), resultAxes))
    batcher.set(b, result, {whole, axis});
  return indexCapturedTensors(*generic.getBody(), slice, batcher);
}

static LogicalResult batchSoftmax(linalg::SoftmaxOp op, DenseBuilder &b,
                                  Batcher &batcher) {
  int64_t axis = batcher.getLastAxis(op->getOperands());
  auto copy = cast<linalg::SoftmaxOp>(
      cloneStacked(b, batcher, op, [&](OpOperand &) { return axis; }, axis));
  copy.setDimension(
      getStackAxis(static_cast<int64_t>(op.getDimension()), axis));
  return success();
}

void jagged::registerLinalgBatching(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, linalg::LinalgDialect *) {
    attachBatchRule<batchSoftmax, linalg::SoftmaxOp>(context);
    attachBatchRule<batchStructured,
#define GET_OP_LIST
#include "mlir/Dialect/Linalg/IR/LinalgStructuredOps.cpp.inc"
                    >(context);
  });
}
