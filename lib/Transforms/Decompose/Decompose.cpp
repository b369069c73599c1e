#include "JaggedDialect/Transforms/Decompose/Decompose.h"

#include "Decompositions.h"
#include "JaggedDialect/Transforms/Passes.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::jagged {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "JaggedDialect/Transforms/Passes.h.inc"
} // namespace mlir::jagged

using namespace mlir;
using namespace mlir::jagged;

/// Upstream's softmax may also be of buffers, or of any element type.
static bool isFloatTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && isa<FloatType>(tensor.getElementType());
}

LogicalResult jagged::decompose(RewriterBase &rewriter, Operation *op) {
  if (isa<linalg::SoftmaxOp>(op) &&
      (op->getNumResults() != 1 ||
       !llvm::all_of(op->getOperandTypes(), isFloatTensor)))
    return failure();
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<ToPaddedOp, FromPaddedOp, ReduceOp, BroadcastOp, SoftmaxOp,
            DenseBmmOp, JaggedBmmOp, IndexSelectOp, PermuteOp, ArgmaxOp,
            CompactOp, LogSumExpOp, TopKOp, linalg::SoftmaxOp>([&](auto named) {
        DenseBuilder b(op->getLoc(), rewriter);
        b.setInsertionPoint(op);
        rewriter.replaceOp(op, buildDecomposition(b, named));
        return success();
      })
      .Default(failure());
}

namespace {
struct DecomposePass : jagged::impl::DecomposePassBase<DecomposePass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    for (Operation *root : getEntriesOrRoot(getOperation()))
      root->walk([&](Operation *op) { (void)decompose(rewriter, op); });
  }
};
} // namespace
