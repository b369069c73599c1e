// The jagged dialect, for users of MLIR's C API.

#ifndef JAGGED_C_DIALECTS_H
#define JAGGED_C_DIALECTS_H

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(Jagged, jagged);

/// Adds our dialects, the upstream ones that programs and pipelines use, and
/// the external models of both. Passes and the compiler need all of these.
MLIR_CAPI_EXPORTED void
mlirJaggedRegisterAllDialects(MlirDialectRegistry registry);

/// As `mlirModuleCreateParse`, but it skips a byte-order mark, and refuses a
/// program that is past one of Jagged's limits.
MLIR_CAPI_EXPORTED MlirModule mlirJaggedParseModule(MlirContext context,
                                                    MlirStringRef source);

MLIR_CAPI_EXPORTED bool mlirTypeIsAJaggedPartition(MlirType type);

/// `!jagged.partition`. The dialect must be loaded in `context`.
MLIR_CAPI_EXPORTED MlirType mlirJaggedPartitionTypeGet(MlirContext context);

MLIR_CAPI_EXPORTED MlirTypeID mlirJaggedPartitionTypeGetTypeID(void);

#ifdef __cplusplus
}
#endif

#endif // JAGGED_C_DIALECTS_H
