#include "Sweep.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

Sweep::Sweep(CodeBuilder &b, const Attention &attention, AttentionUnits &units,
             Launch &launch, const AttentionTask &task, Value firstColumn)
    : b(b), attention(attention), units(units), launch(launch), task(task),
      firstColumn(firstColumn) {
  Value zero = b.constant(attention.element, 0);
  for (const Attention::Sum &sum : attention.sums)
    if (!attention.isOverHeld(sum))
      state[sum.stage] = units.splat(zero, units.getWidth(sum));
  for (const Attention::Sum &total : attention.totals)
    state[total.stage] = units.splat(zero, 1);
  if (attention.peak)
    state[attention.peak] = units.splat(attention.createLowestPeak(b, 1), 1);
  if (SmallVector<Type> types = units.scalars.getHeldTypes(); !types.empty())
    heldScalars = units.map({}, 1, types, [&](Value row, Value, ValueRange) {
      return units.scalars.computeHeld(
          b, task,
          b.min(b.add(task.held.first, row), b.sub(task.held.last, 1)));
    });
}

Registers Sweep::map(ArrayRef<Registers> inputs,
                     function_ref<Value(ValueRange)> body) {
  return units.map(
      inputs, inputs[0].columns, attention.element,
      [&](Value, Value, ValueRange x) { return Values{body(x)}; })[0];
}

void Sweep::forEach(ArrayRef<Registers> inputs, int64_t columns,
                    function_ref<void(Value, Value, ValueRange)> body) {
  units.map(inputs, columns, attention.element,
            [&](Value row, Value column, ValueRange x) {
              b.when(columns == 1 ? units.isFirstInRow() : Value(),
                     [&] { body(row, column, x); });
              return Values{b.constant(attention.element, 0)};
            });
}

AccumulatorReader Sweep::getReader(const Matrices &matrices,
                                   ValueRange elements) {
  return [&, elements](unsigned number) {
    const auto *found = matrices.find(&attention.getStage(number));
    return elements[found - matrices.begin()];
  };
}

//===----------------------------------------------------------------------===//
// Tiles
//===----------------------------------------------------------------------===//

void Sweep::raisePeak(const Registers &logits) {
  Registers before = state[attention.peak];
  Registers peak =
      map({before, units.reduce(logits, attention.peak->combiner)},
          [&](ValueRange x) { return attention.raisePeak(b, x[0], x[1]); });
  scale = map({before, peak}, [&](ValueRange x) -> Value {
    return math::ExpOp::create(b, arith::SubFOp::create(b, x[0], x[1]),
                               units.mathFlags);
  });
  state[attention.peak] = peak;
  for (const Attention::Sum &total : attention.totals)
    rescale(state[total.stage]);
}

void Sweep::rescale(Registers &matrix) {
  matrix = map({matrix, scale}, [&](ValueRange x) -> Value {
    return arith::MulFOp::create(b, x[0], x[1]);
  });
}

void Sweep::rescaleSums() {
  if (attention.peak)
    for (const Attention::Sum &sum : attention.sums)
      rescale(state[sum.stage]);
}

/// Where the code loads, a pair outside the row takes a neighbour's place, and
/// then counts for nothing. So no load is in a branch.
std::pair<Points, Value> Sweep::locatePair(TokenRange tile, bool isFull,
                                           Value row, Value column) {
  Type i32 = b.getI32Type();
  // A square of more tokens would never end, and masks are cheaper in 32 bits.
  bool isNarrow = attention.heldSize == attention.streamedSize;
  Value exists;
  auto locate = [&](TokenRange tokens, Value index, bool isWhole, bool counts) {
    Value offset = b.convert(index, i32);
    Value count = b.convert(b.sub(tokens.last, tokens.first), i32);
    if (!isWhole && counts)
      exists = b.both(exists, b.lt(offset, count));
    if (!isWhole && units.scalars.restNeedsTokens)
      offset = b.min(offset, b.sub(count, 1));
    return isNarrow ? fromWord(b, b.add(b.convert(tokens.first, i32), offset))
                    : b.add(tokens.first, fromWord(b, offset));
  };
  Value held =
      locate(task.held, row, /*isWhole=*/false,
             attention.hasSumsOverHeld() || !attention.scatters.empty());
  Value streamed = locate(tile, column, isFull, /*counts=*/true);
  return {attention.getPoints(task.batch, held, streamed, {}), exists};
}

void Sweep::recordFaults(TokenRange tile, const Registers &failures) {
  const Combiner &sum = attention.scores[0].stage->combiner;
  forEach(units.reduce(failures, sum), 1, [&](Value row, Value, ValueRange x) {
    Value held = b.add(task.held.first, row);
    Value fails = arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, x[0],
                                        b.constant(attention.element, 0));
    b.when(b.both(fails, b.lt(held, task.held.last)),
           [&] { units.lookups.check(b, task, held, tile); });
  });
}

SmallVector<Registers> Sweep::weighPairs(const TileMask *full, TokenRange tile,
                                         Value slot, Matrices pairs) {
  using Emitter = function_ref<StageEmitter(const Stage &)>;
  auto mapPairs = [&](TypeRange types,
                      function_ref<Values(Emitter, Value exists)> body) {
    Value passes;
    auto compute = [&](Value row, Value column, ValueRange elements) {
      passes = {};
      auto [points, exists] = locatePair(tile, full, row, column);
      Value position = b.add(b.mul(slot, units.tileTokens), column);
      auto start = [&](const Stage &stage) {
        StageEmitter emitter(b, task.row, stage, points,
                             getReader(pairs, elements));
        units.scalars.define(b, emitter, elements.drop_front(pairs.size()),
                             position);
        if (full)
          full->assumeFull(emitter);
        if (Value own = units.lookups.emitUnchecked(b, emitter))
          passes = b.both(passes, own);
        return emitter;
      };
      Values results = body(start, exists);
      Value zero = b.constant(attention.element, 0);
      results.push_back(passes ? b.select(passes, zero, 1) : zero);
      return results;
    };
    SmallVector<Registers> inputs = getValues(pairs);
    inputs.append(heldScalars);
    SmallVector<Type> all(types);
    all.push_back(attention.element);
    SmallVector<Registers> results =
        units.map(inputs, units.tileTokens, all, compute);
    if (Registers failures = results.pop_back_val(); passes)
      recordFaults(tile, failures);
    return results;
  };
  auto keepIf = [&](Value exists, Value value, Operand otherwise) {
    return exists ? b.select(exists, value, otherwise) : value;
  };

  if (const Stage *logits = attention.logits) {
    auto type = cast<FloatType>(logits->getElementType());
    Value hidden = arith::ConstantFloatOp::create(
        b, type, APFloat::getInf(type.getFloatSemantics(), /*Negative=*/true));
    Registers all = mapPairs(type, [&](Emitter start, Value exists) {
      return Values{keepIf(exists, start(*logits).getResult(), hidden)};
    })[0];
    pairs[logits] = all;
  }
  if (attention.peak) {
    raisePeak(mapPairs(attention.element, [&](Emitter start, Value exists) {
      return Values{keepIf(attention.logits ? Value() : exists,
                           start(*attention.peak).getResult(),
                           attention.createLowestPeak(b, 1))};
    })[0]);
    pairs[attention.peak] = state[attention.peak];
  }

  SmallVector<const Attention::Sum *> weighted = attention.getWeighted();
  if (weighted.empty())
    return {};
  SmallVector<Type> types(weighted.size(), attention.element);
  types.append(attention.scatters.size(), b.getI32Type());
  SmallVector<Registers> weights = mapPairs(types, [&](Emitter start,
                                                       Value exists) {
    Values values, positions;
    for (const Attention::Sum *sum : weighted) {
      StageEmitter emitter = start(*sum->stage);
      // A logit of -inf has done that for its own power.
      bool isPower =
          attention.logits && sum->weight.getDefiningOp<math::ExpOp>();
      values.push_back(
          keepIf(isPower ? Value() : exists, emitter.compute(sum->weight), 0));
      if (!sum->position)
        continue;
      Value position = emitter.getLanes(sum->position);
      Value isEntry = b.inRange(position, sum->stage->loopSizes.back());
      positions.push_back(b.select(b.both(exists, isEntry),
                                   b.convert(position, b.getI32Type()), -1));
    }
    values.append(positions);
    return values;
  });
  auto *first = weights.begin() + attention.sums.size();
  for (auto [number, total] : llvm::enumerate(attention.totals))
    state[total.stage] =
        map({state[total.stage],
             units.reduce(first[number], total.stage->combiner)},
            [&](ValueRange x) { return b.add(x[0], x[1]); });
  weights.erase(first, first + attention.totals.size());
  for (size_t number = 0; number < attention.sums.size(); ++number)
    weights[number] = units.keep(weights[number]);
  return weights;
}

void Sweep::sumOverHeld(TokenRange tile, ArrayRef<Registers> weights) {
  SmallVector<std::pair<const Attention::Sum *, Registers>> own;
  for (auto [sum, matrix] : llvm::zip(attention.sums, weights)) {
    if (!attention.isOverHeld(sum))
      continue;
    units.shareWeights(own.size(), matrix);
    own.emplace_back(&sum, matrix);
  }
  launch.barrier();
  int64_t widest = 0;
  for (const Stage *stage : attention.streamedStores)
    widest = std::max(widest, attention.getNumColumns(*stage));
  b.loop(0, widest, AttentionUnits::kChunk, [&](Value column) {
    Matrices sums;
    for (auto [number, term] : llvm::enumerate(own))
      sums[term.first->stage] =
          units.sumOverHeld(number, *term.first, term.second, column);
    for (const Stage *stage : attention.streamedStores)
      store(*stage, sums, tile, column, AttentionUnits::kChunk);
  });
}

Matrices Sweep::multiplyScores() {
  Matrices scores;
  for (const Attention::Score &score : attention.scores)
    scores[score.stage] = units.multiplyScores(score);
  return scores;
}

SmallVector<Registers> Sweep::weigh(const TileMask &mask, Value isFull,
                                    TokenRange tile, Value slot,
                                    const Matrices &scores) {
  if (!isFull || units.hasHeavyCode)
    return weighPairs(nullptr, tile, slot, scores);
  // The branches are built first, to learn the types of their results.
  SmallVector<Registers> weights;
  Matrices before = state;
  auto emitBranch = [&](const TileMask *full, Block *block) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(block);
    state = before;
    weights = weighPairs(full, tile, slot, scores);
    Values results = flatten(llvm::make_second_range(state));
    results.append(flatten(weights));
    results.append(scale.values);
    scf::YieldOp::create(b, results);
    return results;
  };
  auto draft = scf::IfOp::create(b, TypeRange(), isFull, true, true);
  Values results = emitBranch(&mask, draft.thenBlock());
  emitBranch(nullptr, draft.elseBlock());
  auto branch = scf::IfOp::create(b, TypeRange(ValueRange(results)), isFull,
                                  false, false);
  branch.getThenRegion().takeBody(draft.getThenRegion());
  branch.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();
  scale.values = assign(
      weights, assign(llvm::make_second_range(state), branch.getResults()));
  return weights;
}

void Sweep::addToSums(ArrayRef<Registers> weights) {
  for (auto [sum, matrix] : llvm::zip(attention.sums, weights))
    if (!attention.isOverHeld(sum))
      state[sum.stage] =
          units.sumOverStreamed(sum, matrix, firstColumn, state[sum.stage]);
}

void Sweep::addTile(const TileMask &mask, TokenRange tile, Value slot,
                    const Matrices &scores, ValueRange tables) {
  Value isFull = units.isFull(mask, task.held, tile);
  SmallVector<Registers> weights = weigh(mask, isFull, tile, slot, scores);
  rescaleSums();
  addToSums(weights);
  if (!attention.hasSumsOverHeld() && tables.empty())
    return;
  b.when(b.eq(firstColumn, 0), [&] {
    if (attention.hasSumsOverHeld())
      sumOverHeld(tile, weights);
    ArrayRef rest = ArrayRef(weights).drop_front(attention.sums.size());
    for (auto [number, sum] : llvm::enumerate(attention.scatters))
      scatter(sum, rest[number], rest[tables.size() + number], tables[number]);
  });
}

void Sweep::stream(ValueRange tables) {
  TileMask mask(b, attention, task.row, task.batch);
  TokenRange span = mask.narrow(task.held, task.streamed);
  auto getTile = [&](Value first) -> TokenRange {
    return {first, b.min(b.add(first, units.tileTokens), span.last)};
  };
  auto sums = llvm::make_second_range(state);
  Values initial = {span.first, b.index(0)};
  llvm::append_range(initial, flatten(sums));
  ScoreScalars &scalars = units.scalars;
  scalars.allocate(launch, 2 * units.tileTokens);
  Value column = b.rem(launch.thread, units.tileTokens);
  auto storeScalars = [&](ValueRange own, Value slot) {
    scalars.storeStreamed(b, own, b.add(b.mul(slot, units.tileTokens), column));
  };
  units.start(task, getTile(span.first));
  b.when(b.lt(span.first, span.last), [&] {
    storeScalars(scalars.computeStreamed(b, task, getTile(span.first), column),
                 b.index(0));
  });
  Values last = b.loopWhile(
      initial, [&](ValueRange carried) { return b.lt(carried[0], span.last); },
      [&](ValueRange carried) {
        assign(sums, carried.drop_front(2));
        TokenRange tile = getTile(carried[0]);
        Value next = tile.last;
        if (mask.canSkip())
          next = b.choose(
              mask.isEmpty(task.held, getTile(next)), b.getIndexType(),
              [&] {
                return mask.narrow(task.held, {tile.last, span.last}).first;
              },
              [&] { return tile.last; });
        units.step(task, carried[1], tile, getTile(next));
        // The next tile's scalars arrive during the products, with no branch
        // between. So several threads store each of them.
        Values ofNext = scalars.computeStreamed(b, task, getTile(next), column);
        Value slot = b.rem(carried[1], 2);
        Matrices scores = multiplyScores();
        storeScalars(ofNext, b.sub(1, slot));
        addTile(mask, tile, slot, scores, tables);
        Values results = {next, b.add(carried[1], 1)};
        llvm::append_range(results, flatten(llvm::make_second_range(state)));
        return results;
      });
  assign(llvm::make_second_range(state), ValueRange(last).drop_front(2));
  units.finish();
}
