// `--jagged-to-cpu` and `--jagged-to-nvvm`. Each is only a list of registered
// passes.

#ifndef JAGGED_COMPILER_PIPELINES_H
#define JAGGED_COMPILER_PIPELINES_H

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassOptions.h"

namespace mlir::jagged {

struct CpuPipelineOptions : PassPipelineOptions<CpuPipelineOptions> {
  Option<std::string> entry{
      *this, "entry",
      llvm::cl::desc(
          "The function to compile (default: see jagged-prepare-entries)")};
  Option<bool> fuse{*this, "fuse", llvm::cl::desc("Run --jagged-fuse"),
                    llvm::cl::init(true)};
  Option<unsigned> vectorBits{
      *this, "vector-bits",
      llvm::cl::desc("The width of a vector register (default: the host's)"),
      llvm::cl::init(0)};
};

struct NvvmPipelineOptions : PassPipelineOptions<NvvmPipelineOptions> {
  Option<std::string> entry{
      *this, "entry",
      llvm::cl::desc(
          "The function to compile (default: see jagged-prepare-entries)")};
  Option<bool> fuse{*this, "fuse", llvm::cl::desc("Run --jagged-fuse"),
                    llvm::cl::init(true)};
  Option<std::string> chip{*this, "chip",
                           llvm::cl::desc("The GPU to compile for"),
                           llvm::cl::init("sm_80")};
  Option<bool> allowTf32{
      *this, "allow-tf32",
      llvm::cl::desc("Round the factors of f32 products to tf32"),
      llvm::cl::init(false)};
  Option<std::string> format{
      *this, "format",
      llvm::cl::desc("The device code: isa for PTX, or llvm for LLVM IR"),
      llvm::cl::init("isa")};
};

void buildCpuPipeline(OpPassManager &pm, const CpuPipelineOptions &options);

void buildNvvmPipeline(OpPassManager &pm, const NvvmPipelineOptions &options);

void registerJaggedPipelines();

} // namespace mlir::jagged

#endif // JAGGED_COMPILER_PIPELINES_H
