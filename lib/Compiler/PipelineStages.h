// The first parts of the pipelines, for what needs to stop early.

#ifndef JAGGED_LIB_COMPILER_PIPELINESTAGES_H
#define JAGGED_LIB_COMPILER_PIPELINESTAGES_H

#include "JaggedDialect/Compiler/Compiler.h"
#include "JaggedDialect/Compiler/Pipelines.h"

namespace mlir::jagged {

/// The start of both pipelines: from jagged ops on tensors to kernels of
/// `linalg` on buffers.
void buildKernelPipeline(OpPassManager &pm, const std::string &entry, bool fuse,
                         Target target);

/// The start of `buildNvvmPipeline`, up to a `gpu.binary` for each entry.
void buildDeviceCodePipeline(OpPassManager &pm,
                             const NvvmPipelineOptions &options);

} // namespace mlir::jagged

#endif // JAGGED_LIB_COMPILER_PIPELINESTAGES_H
