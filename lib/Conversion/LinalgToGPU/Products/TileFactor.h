// A factor of a product, on its way to the tensor cores.
//
// Its tiles in shared memory have their rows along the loop that is contiguous
// in memory, so a transposed operand costs nothing.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOGPU_PRODUCTS_TILEFACTOR_H
#define JAGGED_LIB_CONVERSION_LINALGTOGPU_PRODUCTS_TILEFACTOR_H

#include "ProductPlan.h"
#include "Tiles.h"

namespace mlir::jagged::cuda {

class TileFactor {
public:
  /// The type in which the tensor cores can multiply both factors, or null.
  static Type findElementType(const Product &product, bool allowTf32);

  TileFactor(const Kernel &kernel, const Product &product, bool isLhs,
             Type element);

  /// Whether it is copied 16 bytes at a time, with no code of its own.
  bool isPlain() const;
  /// Whether the host can describe it to TMA.
  bool canFetch() const;

  tile::SharedType getTileType(int64_t freeSize, int64_t depth) const;
  /// A tile of that type as the operand of a product.
  Value asOperand(CodeBuilder &b, Value tile) const;

  /// Starts to fill `tile` with what `work` has of it from `k` on.
  void fill(CodeBuilder &b, Launch &launch, Value tile, const ProductTile &work,
            Value k) const;
  /// The same by TMA, with a map that the host has made by `describe`.
  Value describe(CodeBuilder &host, tile::SharedType type) const;
  void fetch(CodeBuilder &b, Value map, Value tile, const ProductTile &work,
             Value k, Value barriers, Value index) const;

private:
  void findInput();
  std::pair<TokenRange, TokenRange> getRanges(const ProductTile &work,
                                              Value k) const;
  Points getPoints(const ProductTile &work, Value row, Value column) const;
  BufferElement locate(CodeBuilder &b, const ProductTile &work, Value row,
                       Value column) const;

  const Kernel &kernel;
  const Product &product;
  bool isLhs;
  /// With its value of the element type. `isContiguousInK` decides the tiles.
  Product::Factor factor;
  /// The number of adjacent elements that are read together.
  int64_t width = 1;
  /// Null unless the factor is an input of the stage, as it is.
  OpOperand *input = nullptr;
  /// The input's stride between the rows of a tile.
  OpFoldResult pitch;
};

/// A size of tiles for an axis of `size`: a power of two in the bounds.
int64_t chooseTileSize(OpFoldResult size, int64_t smallest, int64_t largest);

/// A warp writes its `sums`, which start at `row` and `column` of the work.
void writeSums(const ProductPlan &plan, Launch &launch, const ProductTile &work,
               Value sums, Value row, Value column, int64_t sharedOffset);

} // namespace mlir::jagged::cuda

#endif // JAGGED_LIB_CONVERSION_LINALGTOGPU_PRODUCTS_TILEFACTOR_H
