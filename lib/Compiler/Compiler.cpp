#include "JaggedDialect/Compiler/Compiler.h"

#include "CpuFeatures.h"
#include "JaggedDialect/Conversion/Entries.h"
#include "Jit.h"
#include "PipelineStages.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::jagged;

/// Runs a pipeline on a copy of the entry and of what it refers to.
static OwningOpRef<ModuleOp>
runPipeline(ModuleOp source, const CompileOptions &options,
            function_ref<void(OpPassManager &)> buildPipeline) {
  StringRef entry = options.entry;
  auto function = source.lookupSymbol<func::FuncOp>(entry);
  if (!function || function.isExternal()) {
    emitError(source.getLoc(), "the module defines no function '")
        << entry << "'";
    return nullptr;
  }
  OwningOpRef<ModuleOp> module = source.clone();
  for (auto symbol : module->getOps<SymbolOpInterface>())
    symbol.setVisibility(symbol.getName() == entry
                             ? SymbolTable::Visibility::Public
                             : SymbolTable::Visibility::Private);
  if (options.cpu)
    (*module)->setAttr(
        cpuFeaturesAttrName,
        StringAttr::get(source.getContext(), getFeatures(*options.cpu)));
  PassManager pm(source.getContext());
  pm.addPass(createSymbolDCEPass());
  buildPipeline(pm);
  if (failed(pm.run(*module)))
    return nullptr;
  return module;
}

static void setOptions(NvvmPipelineOptions &gpu, const CompileOptions &options,
                       const std::string &format) {
  gpu.entry = options.entry;
  gpu.fuse = options.fuse;
  gpu.chip = options.chip;
  gpu.allowTf32 = options.allowTf32;
  gpu.format = format;
}

/// Returns a module of only LLVM ops.
static OwningOpRef<ModuleOp> lowerToLLVM(ModuleOp source,
                                         const CompileOptions &options) {
  CpuPipelineOptions cpu;
  cpu.entry = options.entry;
  cpu.fuse = options.fuse;
  cpu.vectorBits = options.cpu && !options.vectorBits
                       ? getVectorBits(*options.cpu)
                       : options.vectorBits;
  NvvmPipelineOptions gpu;
  setOptions(gpu, options, options.target == Target::CudaSim ? "llvm" : "isa");
  OwningOpRef<ModuleOp> module =
      runPipeline(source, options, [&](OpPassManager &pm) {
        if (options.target == Target::Cpu)
          buildCpuPipeline(pm, cpu);
        else
          buildNvvmPipeline(pm, gpu);
      });
  if (!module)
    return nullptr;
  // The pipelines leave the functions that were inlined as they are.
  for (Operation &op : llvm::make_early_inc_range(*module->getBody()))
    if (!isa_and_present<LLVM::LLVMDialect>(op.getDialect()))
      op.erase();
  return module;
}

static FailureOr<std::string> emitDeviceCode(ModuleOp source,
                                             const CompileOptions &options,
                                             const std::string &format) {
  NvvmPipelineOptions gpu;
  setOptions(gpu, options, format);
  OwningOpRef<ModuleOp> module =
      runPipeline(source, options,
                  [&](OpPassManager &pm) { buildDeviceCodePipeline(pm, gpu); });
  if (!module)
    return failure();
  auto entry = module->lookupSymbol<func::FuncOp>(options.entry);
  auto binary = dyn_cast_if_present<gpu::BinaryOp>(getDeviceCode(entry));
  if (!binary)
    return entry.emitError("the function has no device code");
  return cast<gpu::ObjectAttr>(binary.getObjects()[0]).getObject().str();
}

std::optional<std::string> jagged::getChipOfEnvironment() {
  if (const char *chip = std::getenv("JAGGED_CUDA_CHIP"); chip && *chip)
    return chip;
  return std::nullopt;
}

std::string jagged::chooseChip(int computeCapability) {
  // PTX for sm_80 runs on every later GPU. Hopper gets it too, until the
  // `wgmma` kernels of sm_90a have passed their tests on hardware.
  return getChipOfEnvironment().value_or(computeCapability < 80 ? "sm_70"
                                                                : "sm_80");
}

FailureOr<std::string> jagged::emitObject(ModuleOp module,
                                          const CompileOptions &options) {
  OwningOpRef<ModuleOp> lowered = lowerToLLVM(module, options);
  if (!lowered)
    return failure();
  return emitHostObject(*lowered, options);
}

FailureOr<CompiledEntry> jagged::compile(ModuleOp module,
                                         const CompileOptions &options) {
  FailureOr<std::string> object = emitObject(module, options);
  if (failed(object))
    return failure();
  llvm::Expected<CompiledEntry> entry = loadObject(*object, options.entry);
  if (!entry)
    return emitError(module.getLoc(), "can't load the compiled code: ")
           << llvm::toString(entry.takeError());
  return std::move(*entry);
}

FailureOr<std::string> jagged::emitPtx(ModuleOp module,
                                       const CompileOptions &options) {
  return emitDeviceCode(module, options, "isa");
}

FailureOr<std::string> jagged::emitLlvmIr(ModuleOp module,
                                          const CompileOptions &options) {
  if (options.target != Target::Cpu)
    return emitDeviceCode(module, options, "llvm");
  OwningOpRef<ModuleOp> lowered = lowerToLLVM(module, options);
  if (!lowered)
    return failure();
  return printHostLlvmIr(*lowered, options);
}
