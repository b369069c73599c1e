// Writes all of a tool's output files, or none.

#ifndef JAGGED_TOOLS_SUPPORT_OUTPUTS_H
#define JAGGED_TOOLS_SUPPORT_OUTPUTS_H

#include "Errors.h"
#include "mlir/Support/LLVM.h"

namespace mlir::jagged {

/// Finds the paths that can't work before any time is spent on their contents.
/// That includes the path of the program, `source`.
Error checkOutputs(ArrayRef<std::string> paths, StringRef source);

/// Writes the contents of the output at a position.
using OutputWriter = function_ref<void(size_t, raw_ostream &)>;

/// Writes each output beside its path, and renames them once all are complete.
/// From then on the process ignores requests to stop, so call this last.
Error writeOutputs(ArrayRef<std::string> paths, OutputWriter writeContents);

} // namespace mlir::jagged

#endif // JAGGED_TOOLS_SUPPORT_OUTPUTS_H
