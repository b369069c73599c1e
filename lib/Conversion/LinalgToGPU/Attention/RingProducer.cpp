// The warp that decides what a block of `RingAttention` does, and fetches it.

#include "RingAttention.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

/// Fetches one work. A *step* counts the row's streamed tiles, in the order in
/// which they are visited.
class RingAttention::Producer {
public:
  Producer(RingAttention &ring, const RowCode &row, RowTile tile, Value part);

  /// Returns the next work, and the next turns of the two rings.
  Values fetchWork(Value heldTurn, Value turn, function_ref<Value()> drawNext);
  /// Waits for a slot, and has one lane fill it and publish it.
  static void fillHeldSlot(RingAttention &ring, Value turn, ValueRange mail,
                           function_ref<void()> fetch);

private:
  TokenRange getTokens(Value step) const;
  Value findStep(Value first) const;
  Value describeTile(TokenRange tile, Value exists, Value isLast) const;
  void fetch(const Ring &into, Value turn, TokenRange tokens,
             function_ref<bool(unsigned)> takes) const;
  void sendScalars(TokenRange tile, Value turn) const;
  void fetchTile(Value step, Value isLast, Value turn) const;

  RingAttention &ring;
  CodeBuilder &b;
  const Attention &attention;
  Launch &launch;
  Values mail;
  AttentionTask task;
  TileMask mask;
  /// Whether the first held tokens see the most, as the keys of a causal mask
  /// do. Their tiles then come first, and stream forwards.
  Value startsHeavy;
  Value numSteps;
  Values positions;
};

/// Runs `body` in one lane, after what the others have written.
static void inOneLane(CodeBuilder &b, Launch &launch,
                      function_ref<void()> body) {
  launch.syncWarp();
  b.when(NVVM::ElectSyncOp::create(b, b.getI1Type(), Value()), body);
}

RingAttention::Producer::Producer(RingAttention &ring, const RowCode &row,
                                  RowTile tile, Value part)
    : ring(ring), b(ring.b), attention(ring.attention), launch(*ring.launch),
      task(ring.getTask(row, part, {})), mask(b, attention, row, task.batch),
      startsHeavy(b.constant(b.getI1Type(), 0)) {
  Value end = b.index(row.lookupSize(attention.heldSize));
  Value last = b.sub(end, 1);
  if (mask.canSkip())
    startsHeavy = mask.isEmpty({last, end}, {b.index(0), b.index(1)});
  Value number = b.select(
      startsHeavy, b.sub(b.div(last, ring.numHeld), tile.number), tile.number);
  task.held = ring.getHeldTile(row, number);
  task.streamed = ring.lookups.getSafeTokens(b, task);
  numSteps = b.ceilDiv(task.streamed.last, ring.tileTokens);
  mail = {tile.row, part, number};
  for (const std::optional<StoredFactor> &factor : ring.stored)
    if (factor)
      positions.push_back(factor->locate(b, task).position);
}

/// Steps past the end have the tokens of the last.
TokenRange RingAttention::Producer::getTokens(Value step) const {
  Value last = b.max(b.sub(numSteps, 1), 0);
  step = b.min(step, last);
  return ring.getStreamedTile(
      task,
      b.mul(b.select(startsHeavy, step, b.sub(last, step)), ring.tileTokens));
}

/// The next step from `first` on that is not empty or is past the end. Each
/// lane tries one.
Value RingAttention::Producer::findStep(Value first) const {
  if (!mask.canSkip())
    return first;
  return b.loopWhile(
      {first, b.constant(b.getI1Type(), 1)},
      [](ValueRange state) { return state[1]; },
      [&](ValueRange state) -> Values {
        Value own = b.add(state[0], launch.lane);
        Value isEmpty = mask.isEmpty(task.held, getTokens(own));
        Value skipped = launch.findFirstLane(
            b.negate(b.both(b.lt(own, numSteps), isEmpty)));
        return {b.add(state[0], skipped), b.eq(skipped, kWarpSize)};
      })[0];
}

/// The mail for the warpgroup that has this lane's number.
Value RingAttention::Producer::describeTile(TokenRange tile, Value exists,
                                            Value isLast) const {
  static_assert(kGroups == 2);
  Value first = b.select(b.eq(launch.lane, 0), task.held.first,
                         b.add(task.held.first, kRows));
  TokenRange held = {first, b.min(b.add(first, kRows), task.held.last)};
  Value isEmpty = b.negate(b.both(exists, b.lt(held.first, held.last)));
  if (mask.canSkip())
    isEmpty = b.either(isEmpty, mask.isEmpty(held, tile));
  Value isFull = ring.isFull(mask, held, tile);
  Value word = b.mul(b.div(tile.first, ring.tileTokens), kFlags);
  for (auto [holds, flag] :
       {std::pair(isEmpty, kIsEmpty), std::pair(isFull, kIsFull),
        std::pair(isLast, kIsLast)})
    word = b.add(word, b.select(holds, flag, 0));
  return word;
}

/// Publishes a slot, and fetches the factors that it `takes`.
void RingAttention::Producer::fetch(const Ring &into, Value turn,
                                    TokenRange tokens,
                                    function_ref<bool(unsigned)> takes) const {
  auto numbers =
      llvm::filter_to_vector(llvm::seq<unsigned>(positions.size()), takes);
  int64_t bytes = 0;
  for (unsigned number : numbers)
    bytes += ring.getTileType(number).getBytes();
  into.publish(turn, bytes);
  Value slot = into.getSlot(turn), numTokens = b.sub(tokens.last, tokens.first);
  for (unsigned number : numbers) {
    Value map = ring.maps[number];
    Value pitch = map.getDefiningOp<tile::TensorMapOp>().getPitch();
    Value position = b.add(positions[number], b.mul(tokens.first, pitch));
    Value width = b.index(attention.factors[number].width);
    tile::FetchOp::create(b, map, position, pitch, numTokens, width,
                          ring.getTile(number, slot), into.barriers,
                          into.getFullBarrier(turn));
  }
}

/// The loads are in flight during the wait for the slot.
void RingAttention::Producer::sendScalars(TokenRange tile, Value turn) const {
  SmallVector<std::pair<Value, Values>> own;
  for (int64_t first = 0; first < ring.tileTokens; first += kWarpSize) {
    Value column = b.add(launch.lane, first);
    own.emplace_back(column,
                     ring.scalars.computeStreamed(b, task, tile, column));
  }
  ring.scoreRing->acquire(turn);
  Value start = b.mul(ring.scoreRing->getSlot(turn), ring.tileTokens);
  for (const auto &[column, scalars] : own)
    ring.scalars.storeStreamed(b, scalars, b.add(start, column));
}

void RingAttention::Producer::fetchTile(Value step, Value isLast,
                                        Value turn) const {
  TokenRange tile = getTokens(step);
  Value word = describeTile(tile, b.lt(step, numSteps), isLast);
  Value slot = ring.scoreRing->getSlot(turn);
  if (ring.scalars.getBytesPerStreamedToken())
    b.when(b.lt(tile.first, tile.last), [&] { sendScalars(tile, turn); });
  ring.scoreRing->acquire(turn);
  b.when(b.lt(launch.lane, kGroups), [&] {
    ring.tileMail->send(b.add(b.mul(slot, kGroups), launch.lane), word);
  });
  auto isLate = [&](unsigned factor) {
    return ring.hasTwoRings && ring.isSummed(factor);
  };
  inOneLane(b, launch, [&] {
    fetch(*ring.scoreRing, turn, tile, [&](unsigned factor) {
      return !attention.factors[factor].isHeld && !isLate(factor);
    });
  });
  if (!ring.hasTwoRings)
    return;
  ring.sumRing->acquire(turn);
  inOneLane(b, launch, [&] { fetch(*ring.sumRing, turn, tile, isLate); });
}

void RingAttention::Producer::fillHeldSlot(RingAttention &ring, Value turn,
                                           ValueRange mail,
                                           function_ref<void()> fetch) {
  CodeBuilder &b = ring.b;
  ring.heldRing->acquire(turn);
  inOneLane(b, *ring.launch, [&] {
    ring.workMail->send(ring.heldRing->getSlot(turn), mail);
    fetch();
  });
}

/// A work has at least one tile, be it empty, as its last one says that it is.
Values RingAttention::Producer::fetchWork(Value heldTurn, Value turn,
                                          function_ref<Value()> drawNext) {
  auto fetchStep = [&](ValueRange stepAndTurn) -> Values {
    Value next = findStep(b.add(stepAndTurn[0], 1));
    fetchTile(stepAndTurn[0], b.le(numSteps, next), stepAndTurn[1]);
    return {next, ring.scoreRing->advance(stepAndTurn[1])};
  };
  // The slot of the first tile is free before the held one.
  Values second = fetchStep({findStep(b.index(0)), turn});
  fillHeldSlot(ring, heldTurn, mail, [&] {
    fetch(*ring.heldRing, heldTurn, task.held,
          [&](unsigned factor) { return attention.factors[factor].isHeld; });
  });
  // The wait for the ticket hides behind those two fetches.
  Value next = drawNext();
  turn = b.loopWhile(
      second, [&](ValueRange state) { return b.lt(state[0], numSteps); },
      fetchStep)[1];
  return {next, ring.heldRing->advance(heldTurn), turn};
}

void RingAttention::produce(const AttentionGrid &grid, const TileTable &table,
                            Value numBlocks) {
  Value numParts = b.mul(grid.batchSize, countPasses());
  // Loaded each time, as the producer has few registers.
  auto countWorks = [&] { return b.mul(table.countTiles(b), numParts); };
  auto fetchWork = [&](ValueRange state) {
    llvm::SaveAndRestore lane(launch->lane, copyLane());
    auto drawNext = [&] {
      Value ticket = b.choose(
          b.eq(launch->lane, 0), b.getIndexType(),
          [&] { return table.drawWork(b, state[0], countWorks(), numBlocks); },
          [&] { return b.index(0); });
      return makeUniform(b, *launch, ticket);
    };
    Values work = b.delinearize(state[0], {OpFoldResult(), numParts});
    RowTile tile = table.getTile(b, work[0]);
    RowCode row(b, attention.kernel, tile.row);
    Value exists =
        b.lt(b.mul(tile.number, numHeld), row.lookupSize(attention.heldSize));
    if (grid.canSplit())
      exists = b.both(exists, b.negate(grid.isSplit(b, tile.row)));
    return b.choose(
        exists, state.getTypes(),
        [&] {
          return Producer(*this, row, tile, work[1])
              .fetchWork(state[1], state[2], drawNext);
        },
        [&] { return Values{drawNext(), state[1], state[2]}; });
  };
  Value zero = b.constant(b.getI32Type(), 0);
  Value heldTurn = b.loopWhile(
      {launch->block, zero, zero},
      [&](ValueRange state) { return b.lt(state[0], countWorks()); },
      fetchWork)[1];
  Producer::fillHeldSlot(*this, heldTurn, Values(kWorkWords, b.index(kNoPart)),
                         [&] { heldRing->publish(heldTurn, 0); });
}
