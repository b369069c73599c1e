// Rules of elementwise ops, on scalars and on tensors, and of other scalar
// code.

#include "JaggedDialect/Dialect/Jagged/SizeResolver.h"
#include "Rules.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::jagged;

/// Replaces the index that `op` computes if it is the same in all slices.
static bool shareIndex(Operation *op, DenseBuilder &b, Batcher &batcher) {
  if (op->getNumResults() != 1 || !op->getResult(0).getType().isIndex())
    return false;
  Value index = op->getResult(0);
  std::optional<Size> definition = getDefinition({index});
  OpFoldResult shared =
      definition ? getSharedSize(b, batcher, *definition) : OpFoldResult();
  if (shared)
    batcher.set(b, index, {b.index(shared)});
  return !shared.isNull();
}

static LogicalResult batchScalarOp(Operation *op, DenseBuilder &b,
                                   Batcher &batcher) {
  return shareIndex(op, b, batcher) ? success()
                                    : batchAsPayload(op, b, batcher);
}

static LogicalResult batchElementwise(Operation *op, DenseBuilder &b,
                                      Batcher &batcher) {
  if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<PartitionType>))
    return refuseMapped(op, "conditions that choose a partition");
  auto isTensor = [](Value value) { return isa<TensorType>(value.getType()); };
  auto tensors = llvm::filter_to_vector(op->getOperands(), isTensor);
  if (tensors.empty())
    return batchScalarOp(op, b, batcher);

  auto isMappedScalar = [&](Value value) {
    return !isTensor(value) && batcher.isMapped(value);
  };
  if (llvm::any_of(op->getOperands(), isMappedScalar))
    return batcher.batchInstead(b, op, [&]() -> Values {
      IRMapping splats;
      for (Value operand : op->getOperands())
        if (isMappedScalar(operand))
          splats.map(operand, b.filled(b.sizes(tensors.front()), operand));
      return b.clone(*op, splats)->getResults();
    });

  int64_t axis = batcher.getLastAxis(tensors);
  cloneStacked(
      b, batcher, op,
      [&](OpOperand &x) { return isTensor(x.get()) ? axis : kShared; }, axis);
  return success();
}

template <typename... OpTys>
static void attachToElementwiseOps(MLIRContext *context) {
  auto attach = [&]<typename OpTy>() {
    if constexpr (OpTy::template hasTrait<OpTrait::Elementwise>())
      attachBatchRule<batchElementwise, OpTy>(context);
  };
  (attach.template operator()<OpTys>(), ...);
}

void jagged::registerScalarBatching(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, arith::ArithDialect *) {
    attachToElementwiseOps<
#define GET_OP_LIST
#include "mlir/Dialect/Arith/IR/ArithOps.cpp.inc"
        >(context);
  });
  registry.addExtension(+[](MLIRContext *context, math::MathDialect *) {
    attachToElementwiseOps<
#define GET_OP_LIST
#include "mlir/Dialect/Math/IR/MathOps.cpp.inc"
        >(context);
  });
  registry.addExtension(+[](MLIRContext *context, affine::AffineDialect *) {
    attachBatchRule<batchScalarOp, affine::AffineApplyOp, affine::AffineMinOp,
                    affine::AffineMaxOp>(context);
  });
  registry.addExtension(+[](MLIRContext *context, JaggedDialect *) {
    attachBatchRule<batchElementwise, RandomOp, StopGradientOp>(context);
    attachBatchRule<batchScalarOp, RequireOp>(context);
  });
}
