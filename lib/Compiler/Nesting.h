// The limits of docs/limits.md on IR text. MLIR's parser, printer and walks
// recurse, so text past them must be refused before it is parsed.

#ifndef JAGGED_LIB_COMPILER_NESTING_H
#define JAGGED_LIB_COMPILER_NESTING_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace mlir::jagged {

/// Names the first limit that `text` is past, and the line.
llvm::Error verifyNesting(llvm::StringRef text);

} // namespace mlir::jagged

#endif // JAGGED_LIB_COMPILER_NESTING_H
