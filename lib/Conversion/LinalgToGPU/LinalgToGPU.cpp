#include "DynamicWidths.h"
#include "JaggedDialect/Conversion/Passes.h"
#include "JaggedDialect/Dialect/Tile/Tile.h"
#include "Launch.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

namespace mlir::jagged {
#define GEN_PASS_DEF_CONVERTLINALGTOGPUPASS
#include "JaggedDialect/Conversion/Passes.h.inc"
} // namespace mlir::jagged

using namespace mlir;
using namespace mlir::jagged;

/// The hardware's exponential and reciprocal take a fraction of the
/// instructions, and their error of a few units of `f32` is lost in a result of
/// 16 bits.
static void allowApproximations(const Kernel &kernel) {
  if (kernel.stages.empty() ||
      !isa<BFloat16Type, Float16Type>(kernel.getLastStage().getElementType()))
    return;
  auto allow = [](auto op) {
    op.setFastmath(op.getFastmath() | arith::FastMathFlags::afn);
  };
  kernel.op->walk([&](math::ExpOp op) { allow(op); });
  kernel.op->walk([&](arith::DivFOp op) {
    if (op.getType().isF32() && matchPattern(op.getLhs(), m_OneFloat()))
      allow(op);
  });
}

static void lowerKernel(CodeBuilder &b, const Kernel &kernel,
                        cuda::Target &target) {
  allowApproximations(kernel);
  switch (kernel.getSchedule()) {
  case rt::Schedule::General:
    return cuda::lowerGeneral(b, kernel);
  case rt::Schedule::Attention:
    return cuda::lowerAttention(b, kernel, target);
  case rt::Schedule::Scan:
    return cuda::lowerScan(b, kernel);
  case rt::Schedule::TokenParallel:
    return cuda::lowerTokenParallel(b, kernel);
  case rt::Schedule::RowReduction:
  case rt::Schedule::RowSoftmax:
    return cuda::lowerRowReduction(b, kernel, target);
  case rt::Schedule::RaggedM:
  case rt::Schedule::RaggedK:
    return cuda::lowerProduct(b, kernel, target);
  }
}

namespace {
struct ConvertLinalgToGPUPass
    : jagged::impl::ConvertLinalgToGPUPassBase<ConvertLinalgToGPUPass> {
  using Base::Base;

  void runOnOperation() override {
    cuda::Target target = {.hasMma =
                               StringRef(chip).compare_numeric("sm_80") >= 0,
                           .hasWgmma = chip == "sm_90a",
                           .allowTf32 = allowTf32};
    auto lower = [&](CodeBuilder &b, const Kernel &kernel) {
      lowerKernel(b, kernel, target);
    };
    getOperation()->walk(cuda::addAlignedVersion);
    if (failed(lowerKernels(getOperation(),
                            {cuda::kVectorBytes, cuda::kVectorBytes}, lower)))
      signalPassFailure();
  }
};
} // namespace
