// How a block fills tiles in shared memory, and how a warp's sums leave it.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOGPU_TILES_H
#define JAGGED_LIB_CONVERSION_LINALGTOGPU_TILES_H

#include "JaggedDialect/Dialect/Tile/Tile.h"
#include "Launch.h"

namespace mlir::jagged::cuda {

struct BufferElement {
  Value buffer, position;
};

/// A matrix, read in runs of `width` columns and at most 16 bytes. Just one of
/// the functions is set.
struct TileSource {
  int64_t width;
  /// Where a run is, if it has at least 4 bytes and is aligned to its size.
  std::function<BufferElement(Value row, Value column)> locate = {};
  std::function<Value(Value row, Value column)> compute = {};
};

/// The block puts a part of `source` at the start of `tile`, and zeros in the
/// rest. The part is not empty, and the ends of `columns` are multiples of the
/// source's width. The tile is ready after `commitCopies`, `awaitCopies` and a
/// barrier.
void fillTile(CodeBuilder &b, Launch &launch, Value tile, TokenRange rows,
              TokenRange columns, const TileSource &source);
/// Makes a group of this thread's copies so far.
void commitCopies(CodeBuilder &b);
/// Waits for all but this thread's last `pending` groups.
void awaitCopies(CodeBuilder &b, int64_t pending);

Value createZeros(CodeBuilder &b, int64_t rows, int64_t columns);

/// The shared memory that `drainFragment` needs for each warp.
inline constexpr int64_t kDrainBytes = 16 * 64 * 4;

/// Calls `body` with each run of `width` columns of a fragment, which
/// starts where `rows` and `columns` do and is cut where they end. Neighbouring
/// lanes get neighbouring runs, so that their stores fill whole lines.
void drainFragment(CodeBuilder &b, Launch &launch, Value fragment,
                   int64_t sharedOffset, TokenRange rows, TokenRange columns,
                   int64_t width,
                   function_ref<void(Value row, Value column, Value run)> body);

} // namespace mlir::jagged::cuda

#endif // JAGGED_LIB_CONVERSION_LINALGTOGPU_TILES_H
