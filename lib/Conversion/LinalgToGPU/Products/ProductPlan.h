// How a product is divided into works, whatever instructions multiply them.
//
// A *work* is one tile of the result. In `ragged_m` it has some tokens of a
// row. In `ragged_k` it sums over a row, or over a piece of a long one; a
// second launch then adds the pieces' sums in their order.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOGPU_PRODUCTS_PRODUCTPLAN_H
#define JAGGED_LIB_CONVERSION_LINALGTOGPU_PRODUCTS_PRODUCTPLAN_H

#include "JaggedDialect/Conversion/KernelCodegen/Product.h"
#include "Launch.h"

namespace mlir::jagged::cuda {

struct Work {
  RowTile tile;
  /// Its place along the axes of the result that are not ragged.
  Value part;
};

/// What a work reads and writes.
struct ProductTile {
  RowCode code;
  Values batch;
  /// `k` is empty if `m` is.
  TokenRange m, n, k;
  /// `m`, and the tokens past a cap, which are only written.
  TokenRange resultM;
  /// In `ragged_k`, whether the sums are those of a piece, and their slot.
  Value isPiece = {}, slot = {};
};

class ProductPlan {
public:
  /// Computes on the host, for tiles of `height` by `width`.
  ProductPlan(CodeBuilder &b, const Kernel &kernel, TileTables &tables,
              int64_t height, int64_t width);

  Value countWorks() const;
  Work getWork(Value index) const;
  ProductTile locate(const Work &work) const;
  /// Runs `body` with the tile of a block that takes only one work.
  void withOwnTile(Launch &launch,
                   function_ref<void(const ProductTile &)> body) const;
  /// Finishes adjacent sums, whose number divides `numLanes` and `n`.
  void write(const ProductTile &tile, Value m, Value n, Value sums) const;
  /// On the host, after the launch that does the works.
  void mergePieces() const;

  CodeBuilder &b;
  const Kernel &kernel;
  const Product product;
  const int64_t height, width;
  /// How many results along n are written together.
  const int64_t numLanes;
  TileTable table;
  /// On the host, a bound on `countWorks`.
  Value maxWorks;

private:
  void writeResult(const RowCode &code, ValueRange batch, Value m, Value n,
                   Value sums) const;
  llvm::Align getPartialAlignment(int64_t lanes) const;

  SmallVector<OpFoldResult> partSizes;
  Value numParts;
  std::optional<RowCutter> cutter;
  /// A slot holds a whole result.
  Value partials, slotSize;
};

// The schedules. `element` is the type of the factors on the tensor cores.
void lowerFmaProduct(CodeBuilder &b, const Kernel &kernel, TileTables &tables);
void lowerMmaProduct(CodeBuilder &b, const Kernel &kernel, TileTables &tables,
                     Type element);
/// Only for factors that TMA can fetch.
void lowerWgmmaProduct(CodeBuilder &b, const Kernel &kernel, TileTables &tables,
                       Type element);

} // namespace mlir::jagged::cuda

#endif // JAGGED_LIB_CONVERSION_LINALGTOGPU_PRODUCTS_PRODUCTPLAN_H
