// What the two schedules of attention on the tensor cores share: each warp has
// 16 held tokens, and the factors are tiles in shared memory.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_FRAGMENTUNITS_H
#define JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_FRAGMENTUNITS_H

#include "AttentionUnits.h"
#include "Tiles.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::jagged::cuda {

/// A factor that is a matrix in memory as it is, with adjacent columns. A fixed
/// set of held tokens of 16 bits may be adjacent instead, as in pooling.
class StoredFactor {
public:
  /// Nothing unless it has type `element`, and runs of at least 4 bytes.
  static std::optional<StoredFactor> find(const Attention &attention,
                                          const Attention::Factor &factor,
                                          Type element);
  /// Where the task's matrix starts.
  BufferElement locate(CodeBuilder &b, const AttentionTask &task) const;

  const Attention *attention;
  const Stage *stage;
  memref::LoadOp load;
  memref::ReinterpretCastOp view;
  /// Whether its lines, in memory and in its tile, run along the tokens.
  bool isTransposed = false;
  /// From one line to the next.
  OpFoldResult pitch = {};
  /// So many elements, up to 16 bytes, are always aligned to their size.
  int64_t runLength = 1;
};

class FragmentUnits : public AttentionUnits {
public:
  static constexpr int64_t kRowsPerWarp = 16;

  FragmentUnits(CodeBuilder &b, const Attention &attention, Type narrow);

  void enter(Launch &block) override {
    launch = &block;
    block.reserveTiles(numBytes);
  }
  Registers splat(Value value, int64_t columns) override;
  SmallVector<Registers> map(ArrayRef<Registers> inputs, int64_t columns,
                             TypeRange types, Body body) override;
  Value isFirstInRow() override { return b.eq(b.rem(launch->lane, 4), 0); }
  Registers reduce(const Registers &matrix, const Combiner &like) override;

  Registers keep(const Registers &weights) override { return round(weights); }

  bool storesLines(const Stage &stage) override;
  void
  storeLines(const Stage &stage, const Registers &result, TokenRange rows,
             TokenRange columns,
             function_ref<StageEmitter(Value, Value, int64_t)> at) override;

protected:
  /// What the sums and the scores may take besides such code.
  static constexpr int64_t kRegistersWithHeavyCode = 80;

  tile::SharedType getShared(int64_t rows, int64_t columns) const {
    return b.getType<tile::SharedType>(rows, columns, narrow, false);
  }
  bool isTransposed(unsigned factor) const {
    return stored[factor] && stored[factor]->isTransposed;
  }
  /// As it is stored.
  tile::SharedType getTileType(unsigned factor) const;
  /// The bytes of one slot of all held factors, or of all streamed ones.
  int64_t countBytes(bool isHeld) const;
  /// Gives each factor its slots, from the start of shared memory on.
  void placeFactors(int64_t numHeldSlots, int64_t numStreamedSlots);
  Value getTile(unsigned factor, Value slot) const;
  /// With a row for each token.
  Value getOperand(unsigned factor, Value slot) const;
  /// The same for a factor of a score, with only the columns that it has.
  Value getScoreTile(unsigned factor, Value slot) const;
  Value transpose(Value tile) const;
  /// The weights in the type of the factors.
  Registers round(const Registers &weights);
  /// LLVM computes what follows from the lane ahead of a loop over works or
  /// passes, and keeps it in registers. It cannot see through this copy.
  Value copyLane() const;
  /// The registers of a thread that the sums over streamed tokens take.
  int64_t countSumRegisters() const;

  /// The type of the factors in shared memory.
  const Type narrow;
  SmallVector<std::optional<StoredFactor>> stored;
  int64_t numHeld = kRows, numBytes = 0, drainOffset = 0;
  Launch *launch = nullptr;

private:
  tile::FragmentType getFragment(int64_t columns, Type element) const {
    return b.getType<tile::FragmentType>(kRowsPerWarp, columns, element);
  }

  SmallVector<int64_t> offsets;
};

} // namespace mlir::jagged::cuda

#endif // JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_FRAGMENTUNITS_H
