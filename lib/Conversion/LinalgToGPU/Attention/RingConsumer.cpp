// The two warpgroups of `RingAttention` that multiply.

#include "RingAttention.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

/// Does one work. Its members are the values that its loops carry.
class RingAttention::Consumer {
public:
  Consumer(RingAttention &ring, const AttentionTask &task, Value firstColumn,
           Value heldTurn, Value turn, Value round)
      : turn(turn), round(round), ring(ring), b(ring.b), task(task),
        sweep(b, ring.attention, ring, *ring.launch, task, firstColumn),
        mask(b, ring.attention, task.row, task.batch), heldTurn(heldTurn) {}

  void run();

  /// That of the current tile in the rings.
  Value turn;
  /// Whether the block has had an odd number of tiles before it, as an `i32`.
  Value round;

private:
  Values save();
  void restore(ValueRange values);
  void loopWhile(function_ref<Value()> proceed, function_ref<void()> body);

  void receive();
  Value has(int64_t flag) const { return b.eq(b.rem(b.div(mail, flag), 2), 1); }
  void advance();
  void takeBaton() const;
  void passBaton() const;
  void releaseScoreFactors() const;
  void skipTile();

  Matrices startScores();
  void startSums(Value ofTurn);
  void await(int64_t pending, ArrayRef<Registers *> matrices) const;
  void awaitScores(Matrices &scores, int64_t pending) const;
  void awaitSums(Value ofTurn);
  void weigh(const Matrices &scores, bool mayBeFull);
  void roundWeights();

  void addTilesInSequence();
  void addTilesWithOverlap();

  RingAttention &ring;
  CodeBuilder &b;
  const AttentionTask &task;
  Sweep sweep;
  TileMask mask;
  Value heldTurn;
  /// That of the tile that was received last.
  Value mail;
  /// Those that no product has taken yet.
  SmallVector<Registers> weights;
};

Values RingAttention::Consumer::save() {
  Values values = {turn, round, mail};
  values.append(flatten(llvm::make_second_range(sweep.state)));
  values.append(flatten(weights));
  return values;
}

void RingAttention::Consumer::restore(ValueRange values) {
  turn = values[0];
  round = values[1];
  mail = values[2];
  assign(weights,
         assign(llvm::make_second_range(sweep.state), values.drop_front(3)));
}

void RingAttention::Consumer::loopWhile(function_ref<Value()> proceed,
                                        function_ref<void()> body) {
  restore(b.loopWhile(
      save(),
      [&](ValueRange values) {
        restore(values);
        return proceed();
      },
      [&](ValueRange values) {
        restore(values);
        body();
        return save();
      }));
}

//===----------------------------------------------------------------------===//
// The protocol
//===----------------------------------------------------------------------===//

void RingAttention::Consumer::receive() {
  ring.scoreRing->await(turn);
  Value word = ring.tileMail->receive(
      b.add(b.mul(ring.scoreRing->getSlot(turn), kGroups), ring.group))[0];
  mail = makeUniform(b, *ring.launch, b.convert(word, b.getI32Type()));
}

void RingAttention::Consumer::advance() {
  turn = ring.scoreRing->advance(turn);
  round = b.sub(1, round);
}

/// Each warpgroup has the baton once for each tile, and the first one first.
void RingAttention::Consumer::takeBaton() const {
  tile::WaitOp::create(b, ring.barriers, b.add(ring.group, ring.firstBaton),
                       b.eq(round, b.convert(ring.group, round.getType())));
}

void RingAttention::Consumer::passBaton() const {
  ring.launch->syncWarp();
  b.when(b.eq(ring.launch->lane, 0), [&] {
    tile::ArriveOp::create(b, ring.barriers,
                           b.sub(ring.firstBaton + 1, ring.group), 0);
  });
}

void RingAttention::Consumer::releaseScoreFactors() const {
  if (ring.hasTwoRings)
    ring.scoreRing->release(turn);
  b.when(has(kIsLast), [&] { ring.heldRing->release(heldTurn); });
}

void RingAttention::Consumer::skipTile() {
  takeBaton();
  passBaton();
  releaseScoreFactors();
  if (ring.hasTwoRings)
    ring.sumRing->await(turn);
  ring.sumRing->release(turn);
  advance();
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

Registers RingAttention::multiplyScores(const Attention::Score &score) {
  Value held = getScoreTile(score.held, heldSlot);
  Value streamed = transpose(getScoreTile(score.streamed, scoreSlot));
  Value row = b.mul(group, kRows), zeros = createZeros(b, 16, tileTokens);
  return {{tile::WarpgroupMmaOp::create(b, zeros.getType(), held, row, streamed,
                                        b.index(0), zeros)},
          tileTokens};
}

Registers RingAttention::sumOverStreamed(const Attention::Sum &sum,
                                         const Registers &weights, Value column,
                                         const Registers &partial) {
  Value sums = partial.values[0];
  return {{tile::WarpgroupMmaOp::create(b, sums.getType(), weights.values[0],
                                        Value(), getTile(sum.factor, sumSlot),
                                        column, sums)},
          partial.columns};
}

Matrices RingAttention::Consumer::startScores() {
  receive();
  takeBaton();
  ring.heldSlot = ring.heldRing->getSlot(heldTurn);
  ring.scoreSlot = ring.scoreRing->getSlot(turn);
  return sweep.multiplyScores();
}

void RingAttention::Consumer::startSums(Value ofTurn) {
  if (ring.hasTwoRings)
    ring.sumRing->await(ofTurn);
  ring.sumSlot = ring.sumRing->getSlot(ofTurn);
  sweep.addToSums(weights);
  weights.clear();
}

void RingAttention::Consumer::await(int64_t pending,
                                    ArrayRef<Registers *> matrices) const {
  auto own = llvm::make_pointee_range(matrices);
  Values started = flatten(own);
  assign(own, tile::WarpgroupWaitOp::create(b, ValueRange(started).getTypes(),
                                            pending, started)
                  .getResults());
}

void RingAttention::Consumer::awaitScores(Matrices &scores,
                                          int64_t pending) const {
  await(pending,
        llvm::map_to_vector(scores, [](auto &score) { return &score.second; }));
  releaseScoreFactors();
}

void RingAttention::Consumer::awaitSums(Value ofTurn) {
  await(0, llvm::map_to_vector(ring.attention.sums,
                               [&](const Attention::Sum &sum) {
                                 return &sweep.state[sum.stage];
                               }));
  ring.sumRing->release(ofTurn);
}

void RingAttention::Consumer::weigh(const Matrices &scores, bool mayBeFull) {
  Value firstToken =
      b.mul(b.convert(b.div(mail, kFlags), b.getIndexType()), ring.tileTokens);
  weights = sweep.weigh(mask, mayBeFull ? has(kIsFull) : Value(),
                        ring.getStreamedTile(task, firstToken),
                        ring.scoreRing->getSlot(turn), scores);
}

void RingAttention::Consumer::roundWeights() {
  for (Registers &matrix : weights)
    matrix = ring.round(matrix);
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

void RingAttention::Consumer::addTilesInSequence() {
  mail = b.constant(b.getI32Type(), 0);
  loopWhile([&] { return b.negate(has(kIsLast)); },
            [&] {
              Matrices scores = startScores();
              awaitScores(scores, 0);
              passBaton();
              weigh(scores, /*mayBeFull=*/true);
              sweep.rescaleSums();
              startSums(turn);
              awaitSums(turn);
              advance();
            });
}

void RingAttention::Consumer::addTilesWithOverlap() {
  // The first tile is on the diagonal or at the row's end.
  Matrices first = startScores();
  passBaton();
  awaitScores(first, 0);
  weigh(first, /*mayBeFull=*/false);
  roundWeights();

  int64_t numSums = std::ssize(weights);
  auto addTile = [&] {
    Value before = turn;
    advance();
    Matrices scores = startScores();
    startSums(before);
    passBaton();
    awaitScores(scores, numSums);
    weigh(scores, /*mayBeFull=*/true);
    // Both waits have passed already. The first keeps LLVM from moving the
    // score code down, and the second's loop keeps ptxas from moving the wait
    // for the sums up. Either would undo the overlap.
    await(numSums, llvm::to_vector(llvm::make_pointer_range(weights)));
    ring.sumRing->await(before);
    awaitSums(before);
    sweep.rescaleSums();
    roundWeights();
  };
  loopWhile([&] { return b.negate(has(kIsLast)); }, addTile);
  startSums(turn);
  awaitSums(turn);
  advance();
}

/// A warpgroup passes on the first tiles if they are empty for it. A later such
/// tile is only masked.
void RingAttention::Consumer::run() {
  receive();
  loopWhile([&] { return b.both(has(kIsEmpty), b.negate(has(kIsLast))); },
            [&] {
              skipTile();
              receive();
            });
  Values before = save();
  restore(b.choose(
      has(kIsEmpty), ValueRange(before).getTypes(),
      [&] {
        skipTile();
        return save();
      },
      [&] {
        restore(before);
        ring.overlaps ? addTilesWithOverlap() : addTilesInSequence();
        return save();
      }));
  sweep.store();
}

void RingAttention::consume() {
  // The state is three turns, and then the mail of the held one.
  auto receive = [&](Value heldTurn, Value turn, Value round) {
    heldRing->await(heldTurn);
    Values state = {heldTurn, turn, round};
    Values words = workMail->receive(heldRing->getSlot(heldTurn));
    // A register each is enough for the part and the tile.
    for (Value &word : llvm::drop_begin(words))
      word = b.convert(word, b.getI32Type());
    for (Value word : words)
      state.push_back(makeUniform(b, *launch, word));
    return state;
  };
  auto doWork = [&](ValueRange state) {
    RowCode row(b, attention.kernel, state[3]);
    Value part = fromWord(b, state[4]);
    Value tile = fromWord(b, state[5]);
    AttentionTask task = getTask(row, part, getHeldTile(row, tile));
    Value firstColumn = b.mul(b.rem(part, countPasses()), passWidth);
    Consumer consumer(*this, task, firstColumn, state[0], state[1], state[2]);
    consumer.run();
    return receive(heldRing->advance(state[0]), consumer.turn, consumer.round);
  };
  Value zero = b.constant(b.getI32Type(), 0);
  b.loopWhile(
      receive(zero, zero, zero),
      [&](ValueRange state) { return b.lt(kNoPart, state[4]); }, doWork);
}
