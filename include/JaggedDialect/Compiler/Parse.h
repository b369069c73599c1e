// The parts of `parseModule` for callers that deal with its crashes themselves:
// the fuzzers and `jagged-opt`.

#ifndef JAGGED_COMPILER_PARSE_H
#define JAGGED_COMPILER_PARSE_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::jagged {

inline constexpr llvm::StringLiteral kReaderCrashed =
    "MLIR's reader crashed: an op is malformed, or the bytecode is damaged";

/// Parses and verifies a source from `prepareSource`, and checks its limits.
OwningOpRef<ModuleOp> parseUnprotected(llvm::SourceMgr &sources,
                                       MLIRContext *context);

} // namespace mlir::jagged

#endif // JAGGED_COMPILER_PARSE_H
