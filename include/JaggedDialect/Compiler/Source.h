// Reads IR that users have written or saved.

#ifndef JAGGED_COMPILER_SOURCE_H
#define JAGGED_COMPILER_SOURCE_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::jagged {

/// A copy of `source` that MLIR's parser can take: it has no byte-order mark,
/// and is not nested so deeply that the parser would overflow its stack.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
prepareSource(llvm::MemoryBufferRef source);

/// Adds `source`, text or bytecode, to the empty `sources` and parses it. Gives
/// null after a diagnostic, also if the program is past a limit.
OwningOpRef<ModuleOp> parseModule(llvm::MemoryBufferRef source,
                                  llvm::SourceMgr &sources,
                                  MLIRContext *context);

} // namespace mlir::jagged

#endif // JAGGED_COMPILER_SOURCE_H
