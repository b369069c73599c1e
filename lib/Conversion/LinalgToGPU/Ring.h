// The barriers by which one thread hands slots of shared memory to some warps.
//
// Each side keeps its own *turn*, an `i32` from 0 that names a slot and whether
// the lap is odd.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOGPU_RING_H
#define JAGGED_LIB_CONVERSION_LINALGTOGPU_RING_H

#include "Launch.h"

namespace mlir::jagged::cuda {

/// A block's barriers and mail, in one buffer. The address of each other buffer
/// would take a register.
class SharedWords {
public:
  SharedWords(CodeBuilder &b, Launch &launch)
      : buffer(launch.createShared(kCapacity, b.getI64Type())) {}

  /// The position of so many words that nothing else has.
  int64_t take(int64_t count) {
    assert(numTaken + count <= kCapacity && "expected fewer slots");
    return std::exchange(numTaken, numTaken + count);
  }

  const Value buffer;

private:
  static constexpr int64_t kCapacity = 48;
  int64_t numTaken = 0;
};

class Ring {
public:
  /// The ring is ready after the block's next barrier.
  Ring(CodeBuilder &b, Launch &launch, SharedWords &words, int64_t numSlots,
       int64_t numConsumers);

  Value getSlot(Value turn) const;
  Value advance(Value turn) const;

  /// The producer waits until the slot is free.
  void acquire(Value turn) const;
  /// It publishes its own stores, and announces the bytes that its fetches will
  /// pay to its barrier.
  void publish(Value turn, int64_t bytes) const;

  /// All lanes of each consumer do these two, for every turn.
  void await(Value turn) const;
  void release(Value turn) const;

  /// Which of `barriers` tells that the slot is full.
  Value getFullBarrier(Value turn) const;

  Value barriers;

private:
  CodeBuilder &b;
  Launch &launch;
  int64_t numSlots, firstFull, firstEmpty;
};

/// Words that travel in the slots of a ring.
class Mail {
public:
  Mail(CodeBuilder &b, SharedWords &words, int64_t numSlots, int64_t numWords);

  void send(Value slot, ValueRange words) const;
  Values receive(Value slot) const;

private:
  CodeBuilder &b;
  int64_t numWords, first;
  Value buffer;
};

/// Tells ptxas that all lanes have the same `word`, and so branch the same way.
/// Only then does it keep descriptors in uniform registers.
Value makeUniform(CodeBuilder &b, Launch &launch, Value word);
Value getUniformWarp(CodeBuilder &b, Launch &launch);

/// Lets TMA and `wgmma`, which take another path to shared memory, see this
/// thread's writes.
void fenceAsyncProxy(CodeBuilder &b);

} // namespace mlir::jagged::cuda

#endif // JAGGED_LIB_CONVERSION_LINALGTOGPU_RING_H
