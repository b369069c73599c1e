#include "JaggedDialect/Compiler/Pipelines.h"

#include "JaggedDialect/Conversion/Passes.h"
#include "JaggedDialect/Transforms/Passes.h"
#include "PipelineStages.h"
#include "mlir/Pass/PassRegistry.h"

using namespace mlir;
using namespace mlir::jagged;

void jagged::buildKernelPipeline(OpPassManager &pm, const std::string &entry,
                                 bool fuse, Target target) {
  pm.addPass(createPrepareEntriesPass({.entry = entry}));
  pm.addPass(createInsertChecksPass());
  pm.addPass(createRaiseAttentionPass());
  pm.addPass(createDecomposePass());
  if (fuse)
    pm.addPass(createFusePass());
  pm.addPass(
      createConvertJaggedToLinalgPass({.forCpu = target == Target::Cpu}));
}

void jagged::buildCpuPipeline(OpPassManager &pm,
                              const CpuPipelineOptions &options) {
  buildKernelPipeline(pm, options.entry, options.fuse, Target::Cpu);
  pm.addPass(createConvertLinalgToCPUPass({.vectorBits = options.vectorBits}));
  pm.addPass(createLowerFaultsPass());
  pm.addPass(createOutlineCpuKernelsPass());
  pm.addPass(createPlanWorkspacePass());
  pm.addPass(createLegalizeArithmeticPass());
  pm.addPass(createConvertRuntimeToLLVMPass());
}

void jagged::buildDeviceCodePipeline(OpPassManager &pm,
                                     const NvvmPipelineOptions &options) {
  buildKernelPipeline(pm, options.entry, options.fuse, Target::Cuda);
  pm.addPass(createConvertLinalgToGPUPass(
      {.chip = options.chip, .allowTf32 = options.allowTf32}));
  pm.addPass(createLowerFaultsPass());
  pm.addPass(createOutlineGpuKernelsPass());
  pm.addPass(createPlanWorkspacePass());
  pm.addPass(createLegalizeArithmeticPass());
  pm.addPass(createConvertTileToNVVMPass());
  pm.addPass(createConvertKernelsToNVVMPass());
  pm.addPass(createSerializeKernelsPass(
      {.chip = options.chip, .format = options.format}));
}

void jagged::buildNvvmPipeline(OpPassManager &pm,
                               const NvvmPipelineOptions &options) {
  buildDeviceCodePipeline(pm, options);
  pm.addPass(createConvertRuntimeToLLVMPass());
}

void jagged::registerJaggedPipelines() {
  // Upstream aborts if a pipeline is registered twice.
  static const PassPipelineRegistration<CpuPipelineOptions> cpu(
      "jagged-to-cpu", "Compiles functions to the LLVM dialect for a CPU",
      buildCpuPipeline);
  static const PassPipelineRegistration<NvvmPipelineOptions> nvvm(
      "jagged-to-nvvm",
      "Compiles functions to PTX and the host code that launches it",
      buildNvvmPipeline);
}
