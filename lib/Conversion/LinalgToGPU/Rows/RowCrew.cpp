#include "RowCrew.h"

#include "mlir/Dialect/LLVMIR/LLVMAttrs.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

/// How many blocks surely have enough registers: 80 a thread with three, and 64
/// with four.
static int32_t countResidentBlocks(const RowPlan &plan) {
  constexpr int64_t kMaxOps = 36;
  const Kernel &kernel = plan.kernel;
  int64_t numOps = 0;
  bool isStaged = true;
  for (auto [number, stage] : llvm::enumerate(kernel.stages)) {
    if (estimateCost(kernel, stage) > 1)
      return 1;
    isStaged &= plan.staged.areReadBy(number);
    numOps += countOps(stage);
  }
  if (numOps > kMaxOps || kernel.stages.size() > 3 || plan.sharesTokenScalars)
    return 1;
  int32_t count = isStaged ? 3 : plan.columns.isNarrow() ? 4 : 2;
  // Dynamic strides take registers too.
  return getConstantIntValue(plan.columns.count) ? count : (count + 1) / 2;
}

RowBlock::RowBlock(RowPlan &plan, Launch &launch, unsigned firstStage)
    : plan(plan), launch(launch), firstStage(firstStage) {
  CodeBuilder &b = plan.b;
  launch.requireBlocksPerMultiprocessor(countResidentBlocks(plan));
  for (const Stage &stage : plan.accumulators)
    if (Value &buffer = lines[stage.getElementType()]; !buffer)
      buffer = launch.createShared((kWarps + 1) * plan.maxTeamSize *
                                       plan.columns.width,
                                   stage.getElementType());
  plan.staged.allocate(launch);
  // Blocks that share cache lines or pages run at the same time.
  Values at = b.delinearize(launch.block, {OpFoldResult(), plan.numGroups});
  number = at[0];
  firstColumn = plan.teamSize.times(b, at[1]);
}

RowCrew::RowCrew(const RowBlock &block, bool isBlock, PowerOfTwo numThreads,
                 PowerOfTwo threadsPerTeam, Value firstColumn)
    : b(block.plan.b), plan(block.plan), block(block), isBlock(isBlock),
      size{toWord(b, numThreads.log)}, teamSize{toWord(b, threadsPerTeam.log)},
      numTeams(size.over(b, teamSize)) {
  Value thread = toWord(b, block.launch.thread);
  team = teamSize.quotient(b, size.remainder(b, thread));
  member = teamSize.remainder(b, thread);
  Value own = b.add(firstColumn, fromWord(b, member));
  hasColumn = b.lt(own, plan.columns.count);
  column = b.min(own, b.sub(plan.columns.count, 1));
}

RowCrew RowCrew::inWarp(const RowBlock &block, PowerOfTwo size) {
  return {block, /*isBlock=*/false, size, block.plan.teamSize,
          block.firstColumn};
}

RowCrew RowCrew::inBlock(const RowBlock &block, PowerOfTwo numParts,
                         Value part) {
  CodeBuilder &b = block.plan.b;
  PowerOfTwo teamSize = block.plan.teamSize.over(b, numParts);
  return {block, /*isBlock=*/true, PowerOfTwo::of(b, kThreads), teamSize,
          b.add(block.firstColumn, teamSize.times(b, part))};
}

/// Forbids unrolling the loop whose body `b` is in. Other warps hide its
/// latency, and ptxas would unroll it even at the price of spills.
static void keepRolled(CodeBuilder &b) {
  MLIRContext *context = b.getContext();
  auto never = LLVM::LoopUnrollAttr::get(
      context, /*disable=*/b.getBoolAttr(true), {}, {}, {}, {}, {}, {});
  b.getInsertionBlock()->getParentOp()->setAttr(
      "loop_annotation",
      LLVM::LoopAnnotationAttr::get(context, {}, {}, {}, never, {}, {}, {}, {},
                                    {}, {}, {}, {}, {}, {}, {}));
}

/// How many of `tokens` come before `end`.
static Value countBefore(CodeBuilder &b, TokenRange tokens, Operand end) {
  return toWord(b, b.max(b.sub(b.min(end, tokens.last), tokens.first), 0));
}

Values RowCrew::forEachStagedToken(const RowCode &row, unsigned number,
                                   TokenRange tokens, ValueRange initial,
                                   Round body) {
  Value chunkSize = numTeams.times(b, plan.staged.depth);
  Value total = toWord(b, b.sub(tokens.last, tokens.first));
  Value count = countBefore(
      b, tokens, row.lookupSize(plan.kernel.stages[number].loopSizes[0]));
  Value isKept = b.le(total, chunkSize);
  auto runChunk = [&](Value first, ValueRange before) {
    auto countSlots = [&](Value end) {
      Value left = b.min(b.max(b.sub(end, first), 0), chunkSize);
      return numTeams.quotient(b, b.add(left, b.sub(numTeams.get(b), 1)));
    };
    auto getToken = [&](Value slot) {
      return b.add(tokens.first,
                   fromWord(b, b.add(first, numTeams.times(b, slot))));
    };
    plan.staged.fill(
        row, number, block.firstStage, isKept,
        [&](Value end, function_ref<void(Value, const Points &)> copy) {
          b.loop(0, countSlots(countBefore(b, tokens, end)), 1,
                 [&](Value slot) {
                   keepRolled(b);
                   copy(fromWord(b, slot),
                        plan.columns.getPoints(b, column, getToken(slot)));
                 });
        });
    return b.loop(
        0, countSlots(count), 1, before, [&](Value slot, ValueRange carried) {
          keepRolled(b);
          return body(plan.staged.redirect(row, fromWord(b, slot)),
                      getToken(slot), b.constant(b.getI1Type(), 1), carried);
        });
  };
  // What is kept must also hold the tokens that only a later stage reads.
  return b.loop(team, b.select(isKept, total, count), chunkSize, initial,
                runChunk);
}

/// A token that does not exist is replaced by the first of its round, so loads
/// need no guards.
Values RowCrew::forEachRound(const RowCode &row, unsigned number,
                             TokenRange tokens, ValueRange initial,
                             Round body) {
  if (plan.staged.areReadBy(number))
    return forEachStagedToken(row, number, tokens, initial, body);
  int64_t size = plan.getRoundSize(number);
  Value count = countBefore(
      b, tokens, row.lookupSize(plan.kernel.stages[number].loopSizes[0]));
  return b.loop(
      team, count, numTeams.times(b, size), initial,
      [&](Value first, ValueRange carried) {
        keepRolled(b);
        Values round, exists;
        Value own = first;
        for (int64_t i = 0; i < size; ++i) {
          exists.push_back(i == 0 ? b.constant(b.getI1Type(), 1)
                                  : b.lt(own, count));
          round.push_back(b.add(
              tokens.first, fromWord(b, b.select(exists.back(), own, first))));
          own = b.add(own, numTeams.get(b));
        }
        return body(row, round, exists, carried);
      });
}

/// The stage that follows those in `totals`.
StageEmitter RowCrew::emitAt(const RowCode &row, ValueRange totals,
                             Value token) {
  const Stage &stage = plan.kernel.stages[totals.size()];
  StageEmitter emitter(b, row, stage, plan.columns.getPoints(b, column, token),
                       [totals](unsigned i) { return totals[i]; });
  if (plan.sharesTokenScalars)
    emitter.withTokenScalars(StageEmitter::computeTokenScalars(
        b, row, stage, token, block.launch.getTeam(plan.maxTeamSize)));
  return emitter;
}

Value RowCrew::accumulate(const RowCode &row, ValueRange totals,
                          TokenRange tokens) {
  const Stage &stage = plan.accumulators[totals.size()];
  // In front of the loop, later stages share it, and the maximum itself need
  // not stay in registers.
  auto online = plan.onlineSums.find(totals.size());
  Value shift;
  if (online != plan.onlineSums.end())
    shift = online->second.computeShift(b, row, totals[online->second.peak]);
  auto addRound = [&](const RowCode &code, ValueRange round, ValueRange exists,
                      ValueRange partial) -> Values {
    Values terms = llvm::map_to_vector(round, [&](Value token) {
      StageEmitter emitter = emitAt(code, totals, token);
      if (shift)
        emitter.define(online->second.shift, shift);
      return emitter.getResult();
    });
    Value sum = partial[0];
    for (auto [term, isReal] : llvm::zip_equal(terms, exists))
      sum = b.select(isReal, stage.combiner.combine(b, sum, term), sum);
    return {sum};
  };
  Value identity = stage.combiner.createIdentity(b, plan.columns.width);
  return combine(
      stage, forEachRound(row, totals.size(), tokens, identity, addRound)[0]);
}

Value RowCrew::combineEach(const Stage &stage, Value count,
                           function_ref<Value(Value)> getTerm) {
  auto addTerm = [&](Value i, ValueRange sum) -> Values {
    return {stage.combiner.combine(b, sum[0], getTerm(fromWord(b, i)))};
  };
  Value identity = stage.combiner.createIdentity(b, plan.columns.width);
  return combine(stage, b.loop(team, toWord(b, count), numTeams.get(b),
                               identity, addTerm)[0]);
}

Value RowCrew::combine(const Stage &stage, Value partial) {
  Launch &launch = block.launch;
  partial = launch.combineLanes(
      stage.combiner, partial, fromWord(b, teamSize.get(b)),
      isBlock ? b.index(kWarpSize) : fromWord(b, size.get(b)));
  if (!isBlock)
    return partial;
  // A line of the buffer for each warp, and one for the totals.
  Value buffer = block.lines.at(stage.getElementType());
  int64_t width = plan.columns.width, lineSize = plan.maxTeamSize * width;
  auto locate = [&](Operand line) {
    return b.add(b.mul(line, lineSize), fromWord(b, b.mul(member, width)));
  };
  b.when(b.lt(toWord(b, launch.lane), teamSize.get(b)), [&] {
    storeLanes(b, partial, buffer, locate(launch.warp), getAlignment(stage));
  });
  launch.barrier();
  b.when(b.lt(toWord(b, launch.thread), teamSize.times(b, width)), [&] {
    auto locateOwn = [&](int64_t line) {
      return b.add(launch.thread, line * lineSize);
    };
    Value total = loadLanes(b, buffer, locateOwn(0), 1);
    for (int64_t warp = 1; warp < kWarps; ++warp)
      total = stage.combiner.combine(b, total,
                                     loadLanes(b, buffer, locateOwn(warp), 1));
    storeLanes(b, total, buffer, locateOwn(kWarps));
  });
  launch.barrier();
  return loadLanes(b, buffer, locate(kWarps), width, getAlignment(stage));
}

void RowCrew::writeResult(const RowCode &row, ValueRange totals,
                          TokenRange tokens) {
  if (!plan.kernel.writesTokens())
    return b.when(isFirst(), [&] { emitAt(row, totals, {}).store(); });
  forEachRound(row, totals.size(), tokens, {},
               [&](const RowCode &code, ValueRange round, ValueRange exists,
                   ValueRange) {
                 auto stores = llvm::map_to_vector(round, [&](Value token) {
                   return emitAt(code, totals, token).prepareStore();
                 });
                 for (auto [store, isReal] : llvm::zip_equal(stores, exists))
                   b.when(b.both(hasColumn, isReal), [&] { store.emit(b); });
                 return Values();
               });
}

Value RowCrew::isFirst() { return b.both(hasColumn, b.eq(team, 0)); }

llvm::Align RowCrew::getAlignment(const Stage &stage) const {
  int64_t bytes =
      llvm::divideCeil(stage.getElementType().getIntOrFloatBitWidth(), 8);
  return llvm::Align(std::min(bytes * plan.columns.width, kVectorBytes));
}
