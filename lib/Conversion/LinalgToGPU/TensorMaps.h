// How the host describes a buffer to TMA.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOGPU_TENSORMAPS_H
#define JAGGED_LIB_CONVERSION_LINALGTOGPU_TENSORMAPS_H

#include "JaggedDialect/Conversion/KernelCodegen/Kernel.h"
#include "JaggedDialect/Dialect/Tile/Tile.h"

namespace mlir::jagged::cuda {

/// Whether the host knows a buffer that `kernel` reads, and the pitch of its
/// rows.
bool canDescribe(const Kernel &kernel, Value buffer, OpFoldResult pitch);
/// A map by which TMA fetches tiles of `type` from it.
Value describeBuffer(CodeBuilder &host, Value buffer, OpFoldResult pitch,
                     tile::SharedType type);

} // namespace mlir::jagged::cuda

#endif // JAGGED_LIB_CONVERSION_LINALGTOGPU_TENSORMAPS_H
