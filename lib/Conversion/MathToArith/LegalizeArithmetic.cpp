#include "JaggedDialect/Conversion/Entries.h"
#include "JaggedDialect/Conversion/Passes.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "Rewrites.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Affine/Transforms/Transforms.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::jagged {
#define GEN_PASS_DEF_LEGALIZEARITHMETICPASS
#include "JaggedDialect/Conversion/Passes.h.inc"
} // namespace mlir::jagged

using namespace mlir;
using namespace mlir::jagged;

/// Divides by 1 where the hardware would trap, and then corrects the quotient.
/// The remainder by 1 is already the 0 that is wanted.
static void guardDivision(Operation *op) {
  if (!isIntegerDivision(op))
    return;
  Value divisor = op->getOperand(1);
  APInt known;
  if (matchPattern(divisor, m_ConstantInt(&known)) &&
      known.isStrictlyPositive())
    return;

  ImplicitLocOpBuilder b(op->getLoc(), op);
  Type type = divisor.getType();
  Value one = arith::ConstantOp::create(b, b.getOneAttr(type));
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(type));
  Value isSpecial =
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, divisor, zero);
  if (isSignedDivision(op)) {
    Value minusOne = arith::SubIOp::create(b, zero, one);
    isSpecial = arith::OrIOp::create(
        b, isSpecial,
        arith::CmpIOp::create(b, arith::CmpIPredicate::eq, divisor, minusOne));
  }
  op->setOperand(1, arith::SelectOp::create(b, isSpecial, one, divisor));
  if (isa<arith::RemSIOp, arith::RemUIOp>(op))
    return;

  // For 0 and -1 alike, the answer is the product.
  Value product = arith::MulIOp::create(b, op->getOperand(0), divisor);
  b.setInsertionPointAfter(op);
  Value quotient = op->getResult(0);
  auto corrected = arith::SelectOp::create(b, isSpecial, product, quotient);
  quotient.replaceAllUsesExcept(corrected, corrected);
}

static LogicalResult legalize(Operation *root, bool isOnCpu) {
  MLIRContext *context = root->getContext();
  RewritePatternSet indexPatterns(context);
  affine::populateAffineExpandIndexOpsPatterns(indexPatterns);
  populateAffineToStdConversionPatterns(indexPatterns);
  if (failed(applyPatternsGreedily(root, std::move(indexPatterns))))
    return failure();
  root->walk(guardDivision);

  RewritePatternSet patterns(context);
  populateCompoundOpPatterns(patterns);
  if (failed(applyPatternsGreedily(root, std::move(patterns))))
    return failure();
  widenNarrowFloats(root);
  if (isOnCpu)
    expandBFloat16Conversions(root);
  return isOnCpu ? approximateTranscendentals(root) : success();
}

static LogicalResult legalizeEntry(func::FuncOp entry) {
  FailureOr<SetVector<func::FuncOp>> kernels = getCpuKernels(entry);
  if (failed(kernels) || failed(legalize(entry, /*isOnCpu=*/true)))
    return failure();
  for (func::FuncOp kernel : *kernels)
    if (failed(legalize(kernel, /*isOnCpu=*/true)))
      return failure();
  if (auto module = dyn_cast_if_present<gpu::GPUModuleOp>(getDeviceCode(entry)))
    for (auto kernel : module.getOps<gpu::GPUFuncOp>())
      if (failed(legalize(kernel, /*isOnCpu=*/false)))
        return failure();
  return success();
}

namespace {
struct LegalizeArithmetic
    : jagged::impl::LegalizeArithmeticPassBase<LegalizeArithmetic> {
  void runOnOperation() override {
    for (func::FuncOp entry : getEntries(getOperation()))
      if (failed(legalizeEntry(entry)))
        return signalPassFailure();
  }
};
} // namespace
