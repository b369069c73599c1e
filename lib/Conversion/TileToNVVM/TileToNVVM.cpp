#include "JaggedDialect/Conversion/Passes.h"
#include "JaggedDialect/Transforms/Utils/Cleanup.h"
#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "Patterns.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"

namespace mlir::jagged {
#define GEN_PASS_DEF_CONVERTTILETONVVMPASS
#include "JaggedDialect/Conversion/Passes.h.inc"
} // namespace mlir::jagged

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::tile;

static constexpr auto kSharedSpace =
    static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared);

static bool hasTileOps(Operation *root) {
  return anyNested(root, [](Operation *op) {
    return isa_and_present<TileDialect>(op->getDialect());
  });
}

static void declareSharedMemory(gpu::GPUModuleOp module) {
  auto b = OpBuilder::atBlockBegin(module.getBody());
  LLVM::GlobalOp::create(
      b, module.getLoc(), LLVM::LLVMArrayType::get(b.getI8Type(), 0),
      /*isConstant=*/false, LLVM::Linkage::External, kSharedMemorySymbol,
      Attribute(), SharedType::kAlignment, kSharedSpace);
}

static LogicalResult convert(gpu::GPUFuncOp kernel) {
  MLIRContext *context = kernel.getContext();
  TypeConverter converter;
  converter.addConversion([](Type type) { return type; });
  converter.addConversion([&](SharedType) {
    return LLVM::LLVMPointerType::get(context, kSharedSpace);
  });
  // Scalars, as vectors of sums make ptxas wait after each `wgmma`.
  converter.addConversion([](FragmentType type, SmallVectorImpl<Type> &types) {
    FragmentLayout layout(type);
    types.append(layout.getNumRegisters(), layout.getRegisterType());
    return success();
  });

  RewritePatternSet patterns(context);
  populateFragmentPatterns(converter, patterns);
  populateMemoryPatterns(converter, patterns);
  populateProductPatterns(converter, patterns);
  ConversionTarget target(*context);
  target.addIllegalDialect<TileDialect>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  scf::populateSCFStructuralTypeConversionsAndLegality(converter, patterns,
                                                       target);
  if (failed(applyPartialConversion(kernel, target, std::move(patterns))))
    return failure();
  removeRedundantOps(kernel);
  return success();
}

namespace {
struct ConvertTileToNVVM
    : jagged::impl::ConvertTileToNVVMPassBase<ConvertTileToNVVM> {
  void runOnOperation() override {
    for (auto module : getOperation().getOps<gpu::GPUModuleOp>()) {
      if (hasTileOps(module))
        declareSharedMemory(module);
      for (auto kernel : module.getOps<gpu::GPUFuncOp>())
        if (hasTileOps(kernel) && failed(convert(kernel)))
          return signalPassFailure();
    }
  }
};
} // namespace
