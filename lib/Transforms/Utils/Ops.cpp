#include "JaggedDialect/Transforms/Utils/Ops.h"

#include "JaggedDialect/Dialect/Jagged/Jagged.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

bool jagged::anyNested(Operation *root,
                       function_ref<bool(Operation *)> matches) {
  auto stopAtMatch = [&](Operation *op) {
    return matches(op) ? WalkResult::interrupt() : WalkResult::advance();
  };
  return root->walk(stopAtMatch).wasInterrupted();
}

bool jagged::readsElements(OpOperand &use) {
  Operation *user = use.getOwner();
  // An output shows through wherever no iteration writes it.
  if (auto structured = dyn_cast<linalg::LinalgOp>(user))
    return structured.payloadUsesValueFromOperand(&use) ||
           (structured.isDpsInit(&use) &&
            !structured.getMatchingIndexingMap(&use).isPermutation());
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(user))
    return &use == &softmax.getInputMutable();
  if (auto partition = dyn_cast<PartitionOp>(user))
    return &use == &partition.getBoundsMutable();
  return !isa<tensor::DimOp>(user);
}

bool jagged::isFreeToRemake(Value tensor) {
  return isa_and_present<arith::ConstantOp, linalg::FillOp, tensor::EmptyOp,
                         tensor::SplatOp>(tensor.getDefiningOp());
}

bool jagged::hasNoSlack(Value partition) {
  auto op = partition.getDefiningOp<PartitionOp>();
  return op && op.getExact() && op.getLengths();
}

bool jagged::isIntegerDivision(Operation *op) {
  return isSignedDivision(op) ||
         isa<arith::DivUIOp, arith::CeilDivUIOp, arith::RemUIOp>(op);
}

bool jagged::isSignedDivision(Operation *op) {
  return isa<arith::DivSIOp, arith::CeilDivSIOp, arith::FloorDivSIOp,
             arith::RemSIOp>(op);
}
