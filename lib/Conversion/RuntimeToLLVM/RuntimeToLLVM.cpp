#include "JaggedDialect/Conversion/Entries.h"
#include "JaggedDialect/Conversion/Passes.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "RuntimeCalls.h"
#include "SharedLowering.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::jagged {
#define GEN_PASS_DEF_CONVERTRUNTIMETOLLVMPASS
#include "JaggedDialect/Conversion/Passes.h.inc"
} // namespace mlir::jagged

using namespace mlir;
using namespace mlir::jagged;

static LogicalResult convert(ArrayRef<Operation *> ops, ModuleOp module,
                             DescriptorBuilder *descriptor) {
  MLIRContext *context = module.getContext();
  LowerToLLVMOptions options(context);
  options.useBarePtrCallConv = true;
  LLVMTypeConverter converter(context, options);
  // By now a `bf16` is only ever moved. Left as a float, LLVM would pass some
  // through `f32` and call a helper that not every C library has.
  converter.addConversion(
      [&](BFloat16Type) { return IntegerType::get(context, 16); });
  converter.addConversion([&](VectorType type) -> std::optional<Type> {
    if (!type.getElementType().isBF16())
      return std::nullopt;
    return converter.convertType(type.clone(IntegerType::get(context, 16)));
  });
  addTensorMapConversion(converter);

  RewritePatternSet patterns(context);
  populateSharedToLLVMPatterns(converter, patterns);
  populateLibmPatterns(converter, patterns);
  populateFuncToLLVMFuncOpConversionPattern(converter, patterns);
  if (descriptor)
    populateRuntimeCallPatterns(converter, *descriptor, patterns);
  ConversionTarget target(*context);
  target.addLegalDialect<LLVM::LLVMDialect>();
  target.addLegalOp<UnrealizedConversionCastOp>();
  return applyFullConversion(ops, target, std::move(patterns));
}

/// Converts the entry and its CPU kernels, and adds the constants that they
/// read to `globals`.
static LogicalResult convertEntry(func::FuncOp entry, ModuleOp module,
                                  SetVector<Operation *> &globals) {
  FailureOr<DescriptorBuilder> descriptor = DescriptorBuilder::create(entry);
  FailureOr<SetVector<func::FuncOp>> kernels = getCpuKernels(entry);
  if (failed(descriptor) || failed(kernels))
    return failure();

  auto kernelNames = llvm::map_to_vector(
      *kernels, [](func::FuncOp kernel) { return kernel.getNameAttr(); });
  SmallVector<Operation *> functions(kernels->begin(), kernels->end());
  functions.push_back(entry);
  for (Operation *function : functions) {
    function->walk([&](memref::GetGlobalOp use) {
      globals.insert(module.lookupSymbol(use.getNameAttr()));
    });
    if (failed(prepareForLLVM(function)))
      return failure();
  }

  Operation *deviceCode = getDeviceCode(entry);
  if (failed(convert(functions, module, &*descriptor)))
    return failure();
  for (StringAttr name : kernelNames) {
    auto kernel = module.lookupSymbol<LLVM::LLVMFuncOp>(name);
    kernel.setLinkage(LLVM::Linkage::Internal);
    // Its parameters say more about aliasing than their inlined form would.
    kernel.setNoInline(true);
  }
  descriptor->emit();
  if (deviceCode)
    deviceCode->erase();
  return success();
}

namespace {
struct ConvertRuntimeToLLVM
    : jagged::impl::ConvertRuntimeToLLVMPassBase<ConvertRuntimeToLLVM> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SetVector<Operation *> globals;
    for (func::FuncOp entry : getEntries(module))
      if (failed(convertEntry(entry, module, globals)))
        return signalPassFailure();
    if (failed(convert(globals.getArrayRef(), module, /*descriptor=*/nullptr)))
      return signalPassFailure();
    removeConversionCasts(module);
    if (llvm::none_of(*module.getBody(), [](Operation &op) {
          return isa<gpu::GPUModuleOp, gpu::BinaryOp>(op);
        }))
      module->removeAttr(gpu::GPUDialect::getContainerModuleAttrName());
  }
};
} // namespace
