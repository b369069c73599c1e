// Jagged's passes and pipelines, for users of MLIR's C API.

#ifndef JAGGED_C_PASSES_H
#define JAGGED_C_PASSES_H

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Makes our passes and pipelines, and the upstream passes in them, known to
/// `mlirParsePassPipeline`. Later calls do nothing.
MLIR_CAPI_EXPORTED void mlirJaggedRegisterAllPasses(void);

/// Evaluates what `--jagged-shape-functions` would add for `function`, a
/// `func.func` in a module. `arguments` holds each tensor's sizes and each
/// integer's value, in order. `sizes` gets the sizes of all results, with -1
/// for one that only the data knows. A wrong count, or a check that fails, is a
/// diagnostic.
MLIR_CAPI_EXPORTED MlirLogicalResult mlirJaggedComputeResultShapes(
    MlirOperation function, intptr_t numArguments, const int64_t *arguments,
    intptr_t numSizes, int64_t *sizes);

#ifdef __cplusplus
}
#endif

#endif // JAGGED_C_PASSES_H
