// Attention by TMA and `wgmma`, for sm_90a.
//
// A block stays on its multiprocessor and draws works, the longest first. A
// work is 128 held tokens at one point of the batch loops. One warp, the
// producer, runs the mask's interval code, and fetches the tiles that are left
// into a ring, from the diagonal outwards. Two warpgroups of consumers have 64
// held tokens each. They take turns to start products, so that one runs its
// score code while the other has the tensor cores. Where the registers allow,
// a warpgroup also runs that code during its own sums of the tile before.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_RINGATTENTION_H
#define JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_RINGATTENTION_H

#include "FragmentUnits.h"
#include "Ring.h"
#include "Sweep.h"

namespace mlir::jagged::cuda {

class RingAttention final : public FragmentUnits {
public:
  RingAttention(CodeBuilder &b, const Attention &attention, Type narrow);
  /// Chooses the tiles, and returns false if the schedule cannot take the
  /// kernel.
  bool fit();
  /// Leaves out the rows that `grid` splits.
  void emit(const AttentionGrid &grid, TileTables &tables);

  /// With overlap, the weights before these still have their registers.
  Registers keep(const Registers &weights) override {
    return overlaps ? weights : round(weights);
  }
  /// These only start their products.
  Registers multiplyScores(const Attention::Score &score) override;
  Registers sumOverStreamed(const Attention::Sum &sum, const Registers &weights,
                            Value column, const Registers &partial) override;

private:
  static constexpr int64_t kGroups = 2, kConsumers = 4 * kGroups;
  /// The part of the work that tells consumers to stop.
  static constexpr int64_t kNoPart = -1;
  static constexpr int64_t kWorkWords = 3;
  /// The low bits of what a warpgroup is told about a tile. The rest is the
  /// tile's number in its row.
  static constexpr int64_t kIsEmpty = 1, kIsFull = 2, kIsLast = 4, kFlags = 8;

  bool isSummed(unsigned factor) const;
  bool fitRings();
  /// `part` counts the points of the batch loops, and in them the passes.
  AttentionTask getTask(const RowCode &row, Value part, TokenRange held) const;
  TokenRange getHeldTile(const RowCode &row, Value number) const;
  TokenRange getStreamedTile(const AttentionTask &task, Value first) const;

  class Producer;
  class Consumer;

  /// Whether the score code of a tile runs during the sums of the one before.
  bool overlaps = false;
  /// Whether the factors of the sums have a ring of their own, so that those
  /// of the scores are free a tile earlier.
  bool hasTwoRings = false;
  int64_t numHeldSlots = 0, numSlots = 0;
  /// For each thread of a consumer. The producer has the rest.
  int32_t numRegisters = 0;

  Values maps;
  /// The last two may be the same, and go by the same turns.
  std::optional<Ring> heldRing, scoreRing, sumRing;
  /// A work's row, part and held tile travel with its held factors.
  std::optional<Mail> workMail;
  /// For each slot, a word for each warpgroup.
  std::optional<Mail> tileMail;
  /// For each warpgroup, the barrier at which the other lets it go on.
  Value barriers;
  int64_t firstBaton = 0;
  /// The consumer's own, and the slots of its next products.
  Value group, heldSlot, scoreSlot, sumSlot;

  void produce(const AttentionGrid &grid, const TileTable &table,
               Value numBlocks);
  void consume();
};

} // namespace mlir::jagged::cuda

#endif // JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_RINGATTENTION_H
