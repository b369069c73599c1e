#include "Ring.h"

#include "JaggedDialect/Dialect/Tile/Tile.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

Ring::Ring(CodeBuilder &b, Launch &launch, SharedWords &words, int64_t numSlots,
           int64_t numConsumers)
    : barriers(words.buffer), b(b), launch(launch), numSlots(numSlots),
      firstFull(words.take(numSlots)), firstEmpty(words.take(numSlots)) {
  b.when(b.eq(launch.thread, 0), [&] {
    for (int64_t slot = 0; slot < numSlots; ++slot) {
      tile::InitBarrierOp::create(b, barriers, b.index(firstFull + slot), 1);
      tile::InitBarrierOp::create(b, barriers, b.index(firstEmpty + slot),
                                  numConsumers);
    }
    // TMA will update the barriers.
    fenceAsyncProxy(b);
  });
}

// A turn is an `i32`: twice the slot, plus one on odd laps.

Value Ring::getSlot(Value turn) const { return fromWord(b, b.div(turn, 2)); }

Value Ring::getFullBarrier(Value turn) const {
  return b.add(getSlot(turn), firstFull);
}

Value Ring::advance(Value turn) const {
  Value next = b.add(turn, 2);
  return b.select(b.lt(next, 2 * numSlots), next, b.sub(1, b.rem(turn, 2)));
}

/// On the first lap this passes, as no phase has ended yet.
void Ring::acquire(Value turn) const {
  Value barrier = b.add(getSlot(turn), firstEmpty);
  tile::WaitOp::create(b, barriers, barrier, b.eq(b.rem(turn, 2), 0));
}

void Ring::publish(Value turn, int64_t bytes) const {
  tile::ArriveOp::create(b, barriers, getFullBarrier(turn), bytes);
}

void Ring::await(Value turn) const {
  Value barrier = getFullBarrier(turn);
  tile::WaitOp::create(b, barriers, barrier, b.eq(b.rem(turn, 2), 1));
}

void Ring::release(Value turn) const {
  launch.syncWarp();
  b.when(b.eq(launch.lane, 0), [&] {
    tile::ArriveOp::create(b, barriers, b.add(getSlot(turn), firstEmpty), 0);
  });
}

Mail::Mail(CodeBuilder &b, SharedWords &words, int64_t numSlots,
           int64_t numWords)
    : b(b), numWords(numWords), first(words.take(numSlots * numWords)),
      buffer(words.buffer) {}

void Mail::send(Value slot, ValueRange words) const {
  for (auto [number, word] : llvm::enumerate(words))
    storeLanes(b, b.convert(word, b.getI64Type()), buffer,
               b.add(b.mul(slot, numWords), first + number));
}

Values Mail::receive(Value slot) const {
  return llvm::map_to_vector(llvm::seq(numWords), [&](int64_t number) {
    Value position = b.add(b.mul(slot, numWords), first + number);
    return b.convert(loadLanes(b, buffer, position, 1), b.getIndexType());
  });
}

Value cuda::makeUniform(CodeBuilder &b, Launch &launch, Value word) {
  Type type = word.getType();
  Value whole = type.isIndex() ? b.convert(word, b.getI64Type()) : word;
  return b.convert(launch.shuffle(whole, 0, gpu::ShuffleMode::IDX), type);
}

Value cuda::getUniformWarp(CodeBuilder &b, Launch &launch) {
  return fromWord(
      b, makeUniform(b, launch, b.convert(launch.warp, b.getI32Type())));
}

void cuda::fenceAsyncProxy(CodeBuilder &b) {
  NVVM::FenceProxyOp::create(
      b, NVVM::ProxyKind::async_shared,
      b.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
}
