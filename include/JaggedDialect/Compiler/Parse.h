// The part of `parseModule` that the fuzzers call, so that they see its
// crashes.

#ifndef JAGGED_COMPILER_PARSE_H
#define JAGGED_COMPILER_PARSE_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::jagged {

/// Parses and verifies a source from `prepareSource`, and checks its limits.
OwningOpRef<ModuleOp> parseUnprotected(llvm::SourceMgr &sources,
                                       MLIRContext *context);

} // namespace mlir::jagged

#endif // JAGGED_COMPILER_PARSE_H
