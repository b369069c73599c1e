// Rules of branches and loops.

#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "Rules.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::jagged;

/// Whether `op` makes nothing but scalars, so a `linalg` payload can hold it.
static bool isScalarCode(Operation *op) {
  return !anyNested(op, [](Operation *nested) {
    auto isScalar = [](Type type) { return type.isIntOrIndexOrFloat(); };
    bool readsScalars = isa<tensor::DimOp, tensor::ExtractOp>(nested) ||
                        llvm::all_of(nested->getOperandTypes(), isScalar);
    return !readsScalars || !llvm::all_of(nested->getResultTypes(), isScalar);
  });
}

/// Has `block` yield its values stacked along `axes`.
static void stackYielded(Block &block, ArrayRef<int64_t> axes,
                         const Batcher &batcher) {
  Operation *yield = block.getTerminator();
  DenseBuilder b(yield->getLoc(), OpBuilder(yield));
  for (auto [operand, axis] : llvm::zip_equal(yield->getOpOperands(), axes))
    operand.set(batcher.getAt(b, operand.get(), axis));
}

static void setResults(DenseBuilder &b, Batcher &batcher, Operation *op,
                       Operation *batched, ArrayRef<int64_t> axes) {
  for (auto [slice, whole, axis] :
       llvm::zip_equal(op->getResults(), batched->getResults(), axes))
    batcher.set(b, slice, {whole, axis});
}

/// Copies the code of `branch`, to run whether or not it `isTaken`.
static Values speculate(DenseBuilder &b, Region &branch, Value isTaken) {
  if (branch.empty())
    return {};
  // Where the branch is not taken, its NaNs must reach no gradient.
  IRMapping mapping;
  for (Value value : getValuesFromOutside(branch))
    if (isa<FloatType>(getElementTypeOrSelf(value)) &&
        !matchPattern(value, m_Constant()) &&
        !value.getDefiningOp<tensor::EmptyOp>())
      mapping.map(value,
                  arith::SelectOp::create(b, isTaken, value,
                                          StopGradientOp::create(b, value))
                      .getResult());

  Value isSkipped = b.negate(isTaken);
  for (Operation &op : branch.front().without_terminator())
    b.clone(op, mapping)->walk([&](RequireOp check) {
      DenseBuilder guard(check.getLoc(), OpBuilder(check));
      check.getConditionMutable().set(
          guard.either(isSkipped, check.getCondition()));
    });
  return llvm::map_to_vector(
      branch.front().getTerminator()->getOperands(),
      [&](Value value) { return mapping.lookupOrDefault(value); });
}

/// Runs both branches for all slices, and selects.
static LogicalResult batchAsSelect(scf::IfOp op, DenseBuilder &b,
                                   Batcher &batcher) {
  if (llvm::any_of(op.getResultTypes(), llvm::IsaPred<PartitionType>))
    return refuseMapped(op, "conditions that choose a partition");
  WalkResult walk = op.walk([](Operation *nested) -> WalkResult {
    if (isa<RequireOp>(nested) || nested->getNumRegions() ||
        isMemoryEffectFree(nested))
      return success();
    return LogicalResult(nested->emitOpError(
        "has side effects, so it cannot run under a mapped condition"));
  });
  if (walk.wasInterrupted())
    return failure();
  return batcher.batchInstead(b, op, [&] {
    Value condition = op.getCondition();
    Values results = speculate(b, op.getThenRegion(), condition);
    Values otherwise = speculate(b, op.getElseRegion(), b.negate(condition));
    for (auto [result, other] : llvm::zip_equal(results, otherwise))
      result = arith::SelectOp::create(b, condition, result, other);
    return results;
  });
}

static LogicalResult batchIf(scf::IfOp op, DenseBuilder &b, Batcher &batcher) {
  bool differs = batcher.isMapped(op.getCondition());
  if (isScalarCode(op) && (differs || op->getParentOfType<MapRowsOp>()))
    return batchAsPayload(op, b, batcher);
  if (differs)
    return batchAsSelect(op, b, batcher);

  for (Region &branch : op->getRegions())
    if (!branch.empty() && failed(batcher.batch(branch.front())))
      return failure();
  SmallVector<int64_t> axes;
  SmallVector<Type> types;
  for (OpResult result : op.getResults()) {
    unsigned i = result.getResultNumber();
    axes.push_back(batcher.getLastAxis(
        {op.thenYield().getOperand(i), op.elseYield().getOperand(i)}));
    types.push_back(batcher.getType(result.getType(), axes.back()));
  }
  auto batched = scf::IfOp::create(b, types, op.getCondition(),
                                   /*addThenBlock=*/false,
                                   /*addElseBlock=*/false);
  for (auto [branch, source] :
       llvm::zip_equal(batched->getRegions(), op->getRegions())) {
    branch.takeBody(source);
    if (!branch.empty())
      stackYielded(branch.front(), axes, batcher);
  }
  setResults(b, batcher, op, batched, axes);
  return success();
}

static LogicalResult batchFor(scf::ForOp op, DenseBuilder &b,
                              Batcher &batcher) {
  bool differs = batcher.getLastAxis(op->getOperands().take_front(
                     op.getNumControlOperands())) != kShared;
  if (isScalarCode(op) && (differs || op->getParentOfType<MapRowsOp>()))
    return batchAsPayload(op, b, batcher);
  if (differs)
    return op.emitOpError("cannot have mapped bounds, as it works on tensors");

  auto axes = llvm::map_to_vector(
      op.getInitArgs(), [&](Value init) { return batcher.lookup(init).axis; });
  // A value that starts out shared may be mapped in the next iteration. Then
  // the attempt is dropped, and the next one maps it from the start.
  for (;;) {
    Values inits;
    for (auto [init, axis] : llvm::zip_equal(op.getInitArgs(), axes))
      inits.push_back(batcher.getAt(b, init, axis));
    auto copy = cast<scf::ForOp>(b.clone(*op));
    auto attempt = scf::ForOp::create(
        b, op.getLowerBound(), op.getUpperBound(), op.getStep(), inits,
        [](OpBuilder &, Location, Value, ValueRange) {}, op.getUnsignedCmp());
    Block &body = *attempt.getBody();
    if (failed(batcher.batchInto(*copy.getBody(), body,
                                 inserted(axes, 0, kShared))))
      return failure();
    batcher.eraseLater(copy);

    bool isStable = true;
    for (auto [axis, next] :
         llvm::zip_equal(axes, body.getTerminator()->getOperands())) {
      if (axis == kShared && batcher.isMapped(next)) {
        axis = batcher.lookup(next).axis;
        isStable = false;
      }
    }
    if (isStable) {
      stackYielded(body, axes, batcher);
      setResults(b, batcher, op, attempt, axes);
      return success();
    }
    batcher.eraseLater(attempt);
  }
}

static LogicalResult batchWhile(scf::WhileOp op, DenseBuilder &b,
                                Batcher &batcher) {
  if (!isScalarCode(op))
    return op.emitOpError("has no batching rule, as it works on tensors");
  return batchAsPayload(op, b, batcher);
}

void jagged::registerControlFlowBatching(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, scf::SCFDialect *) {
    attachBatchRule<batchIf, scf::IfOp>(context);
    attachBatchRule<batchFor, scf::ForOp>(context);
    attachBatchRule<batchWhile, scf::WhileOp>(context);
  });
}
