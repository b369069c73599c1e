#include "AttentionUnits.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

int64_t AttentionUnits::getWidest() const {
  int64_t widest = 1;
  for (const Attention::Sum &sum : attention.sums)
    if (!attention.isOverHeld(sum))
      widest = std::max(widest, attention.getNumColumns(*sum.stage));
  for (const Stage *stage : attention.heldStores)
    widest = std::max(widest, attention.getNumColumns(*stage));
  return llvm::alignTo(widest, 16);
}

void AttentionUnits::fitSums(int64_t columns) {
  int64_t count =
      llvm::count_if(attention.sums, [&](const Attention::Sum &sum) {
        return !attention.isOverHeld(sum);
      });
  int64_t chunks = columns / kChunk / std::max<int64_t>(count, 1);
  passWidth = std::min(getWidest(), std::max<int64_t>(chunks, 1) * kChunk);
  if (passWidth < getWidest())
    passWidth = static_cast<int64_t>(llvm::bit_floor<uint64_t>(passWidth));
}

int64_t AttentionUnits::getWidth(const Attention::Sum &sum) const {
  return passWidth < getWidest()
             ? passWidth
             : llvm::alignTo(attention.getNumColumns(*sum.stage), 16);
}

int64_t AttentionUnits::getPartialsPitch() const {
  int64_t pitch = std::ssize(attention.totals) + 1;
  for (const Attention::Sum &sum : attention.sums)
    pitch += attention.isOverHeld(sum) ? 0 : getWidth(sum);
  return pitch * countPasses();
}

Value AttentionUnits::isFull(const TileMask &mask, TokenRange held,
                             TokenRange tile) const {
  Value isVisible = mask.isFull(held, tile);
  return b.both(isVisible, b.eq(b.sub(tile.last, tile.first), tileTokens));
}
