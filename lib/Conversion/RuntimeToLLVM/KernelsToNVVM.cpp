#include "JaggedDialect/Conversion/Entries.h"
#include "JaggedDialect/Conversion/Passes.h"
#include "JaggedDialect/Dialect/Tile/Tile.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "SharedLowering.h"
#include "jagged/codegen_abi.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/VectorPattern.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::jagged {
#define GEN_PASS_DEF_CONVERTKERNELSTONVVMPASS
#include "JaggedDialect/Conversion/Passes.h.inc"
} // namespace mlir::jagged

using namespace mlir;
using namespace mlir::jagged;

namespace {
/// Drops `fastmath`, which the LLVM op spells differently.
template <typename Source, typename Target>
struct NoAttributes {
  explicit NoAttributes(Source) {}
  ArrayRef<NamedAttribute> getAttrs() const { return {}; }
  Attribute getPropAttr() const { return {}; }
};

template <typename Source, typename Target>
using Instruction = VectorConvertToLLVMPattern<Source, Target, NoAttributes>;

/// The hardware shuffles 32 bits at a time.
struct SplitShuffle : ConvertOpToLLVMPattern<gpu::ShuffleOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;

  LogicalResult
  matchAndRewrite(gpu::ShuffleOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Type type = adaptor.getValue().getType();
    if (type.isF32() || type.isInteger(32))
      return failure();
    Location loc = op.getLoc();
    SmallVector<Value> words = LLVM::decomposeValue(
        rewriter, loc, adaptor.getValue(), rewriter.getI32Type());
    Value valid;
    for (Value &word : words) {
      auto shuffle =
          gpu::ShuffleOp::create(rewriter, loc, word, adaptor.getOffset(),
                                 adaptor.getWidth(), op.getMode());
      word = shuffle.getShuffleResult();
      valid = shuffle.getValid();
    }
    rewriter.replaceOp(op,
                       {LLVM::composeValue(rewriter, loc, words, type), valid});
    return success();
  }
};
} // namespace

/// TMA reads a map in place, among the parameters of the launch.
static void passMapByValue(LLVM::LLVMFuncOp kernel, unsigned position) {
  Builder b(kernel);
  auto bytes = LLVM::LLVMArrayType::get(b.getI8Type(), JAGGED_TENSOR_MAP_BYTES);
  kernel.setArgAttr(position, LLVM::LLVMDialect::getByValAttrName(),
                    TypeAttr::get(bytes));
  kernel.setArgAttr(position, LLVM::LLVMDialect::getAlignAttrName(),
                    b.getI64IntegerAttr(64));
  kernel.setArgAttr(position, NVVM::NVVMDialect::getGridConstantAttrName(),
                    b.getUnitAttr());
}

static LogicalResult convertToNVVM(gpu::GPUModuleOp module) {
  SmallVector<std::pair<StringAttr, unsigned>> maps;
  for (auto kernel : module.getOps<gpu::GPUFuncOp>()) {
    if (failed(prepareForLLVM(kernel)))
      return failure();
    for (auto [position, type] : llvm::enumerate(kernel.getArgumentTypes()))
      if (isa<tile::TensorMapType>(type))
        maps.emplace_back(kernel.getNameAttr(), position);
  }

  MLIRContext *context = module.getContext();
  LowerToLLVMOptions options(context);
  options.useBarePtrCallConv = true;
  LLVMTypeConverter converter(context, options);
  configureGpuToNVVMTypeConverter(converter);
  addTensorMapConversion(converter);
  RewritePatternSet patterns(context);
  populateSharedToLLVMPatterns(converter, patterns);
  // LLVM has no library to call for `llvm.exp` and the like, so libdevice
  // comes first. But its square root is approximate, and PTX's is exact.
  populateGpuToNVVMConversionPatterns(converter, patterns, /*benefit=*/2);
  patterns.add<SplitShuffle, Instruction<math::SqrtOp, LLVM::SqrtOp>,
               Instruction<math::AbsFOp, LLVM::FAbsOp>,
               Instruction<math::FmaOp, LLVM::FMAOp>,
               Instruction<arith::MaxNumFOp, LLVM::MaxNumOp>,
               Instruction<arith::MinNumFOp, LLVM::MinNumOp>>(converter,
                                                              /*benefit=*/3);

  ConversionTarget target(*context);
  target.addLegalDialect<LLVM::LLVMDialect, NVVM::NVVMDialect>();
  target.addLegalOp<gpu::GPUModuleOp, UnrealizedConversionCastOp>();
  if (failed(applyFullConversion(module, target, std::move(patterns))))
    return failure();
  removeConversionCasts(module);
  for (auto [name, position] : maps)
    passMapByValue(module.lookupSymbol<LLVM::LLVMFuncOp>(name), position);
  // Kernels only count with these, so they need no fences.
  module.walk([](LLVM::AtomicRMWOp op) {
    op.setOrdering(LLVM::AtomicOrdering::monotonic);
    op.setSyncscope("device");
  });
  return success();
}

namespace {
struct ConvertKernelsToNVVM
    : jagged::impl::ConvertKernelsToNVVMPassBase<ConvertKernelsToNVVM> {
  void runOnOperation() override {
    for (func::FuncOp entry : getEntries(getOperation()))
      if (auto module =
              dyn_cast_if_present<gpu::GPUModuleOp>(getDeviceCode(entry));
          module && failed(convertToNVVM(module)))
        return signalPassFailure();
  }
};
} // namespace
