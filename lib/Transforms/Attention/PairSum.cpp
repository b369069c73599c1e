#include "JaggedDialect/Transforms/Attention/PairSum.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::jagged;

static bool isHeadSize(const Size &size) {
  int64_t constant = size.getConstant().value_or(0);
  return 1 < constant && constant <= kMaxHeadSize;
}

std::optional<std::pair<Value, Value>> jagged::matchScore(const Access &access,
                                                          int first, int second,
                                                          SizeLabels &labels) {
  if (!access.isPlain() || !access.uses(first) || !access.uses(second) ||
      !getDefiningMap(access.tensor))
    return std::nullopt;
  std::optional<Reduction> product = Reduction::match(access.tensor, labels);
  if (!product || !isHeadSize(product->loopSizes[product->tokenLoop]))
    return std::nullopt;
  std::optional<unsigned> m = product->getLoopOfAxis(access.getAxis(first)),
                          n = product->getLoopOfAxis(access.getAxis(second));
  return m && n ? product->getFactors(*m, *n) : std::nullopt;
}

static Value stripCasts(Value scalar) {
  while (
      isa_and_present<arith::ExtFOp, arith::TruncFOp>(scalar.getDefiningOp()))
    scalar = scalar.getDefiningOp()->getOperand(0);
  return scalar;
}

std::optional<ShiftedExp> ShiftedExp::match(const Access &access, bool isResult,
                                            SizeLabels &labels) {
  auto op = access.tensor.getDefiningOp<linalg::LinalgOp>();
  std::optional<Sources> sources =
      op ? getSources(access, labels) : std::nullopt;
  if (!sources)
    return std::nullopt;
  auto findSource = [&](Value scalar) -> const Access * {
    if (auto widen = scalar.getDefiningOp<arith::ExtFOp>())
      scalar = widen.getIn();
    for (const Source &source : *sources)
      if (op.getMatchingBlockArgument(source.operand) == scalar)
        return &source.access;
    return nullptr;
  };
  Value yielded = stripCasts(op.getBlock()->getTerminator()->getOperand(0));
  for (math::ExpOp exp : op.getBlock()->getOps<math::ExpOp>()) {
    auto difference = exp.getOperand().getDefiningOp<arith::SubFOp>();
    if (!difference || (isResult && exp.getResult() != yielded))
      continue;
    const Access *logit = findSource(difference.getLhs());
    const Access *shift = findSource(difference.getRhs());
    if (logit && shift)
      return ShiftedExp{*logit, *shift};
  }
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Matching
//===----------------------------------------------------------------------===//

static SmallVector<Access> getAccesses(const Sources &sources) {
  return llvm::map_to_vector(
      sources, [](const Source &source) { return source.access; });
}

static Type getAccumulatorTypeOf(Value tensor) {
  return getAccumulatorType(getElementTypeOrSelf(tensor));
}

/// The two ragged loops, or else the ragged one and the longest loop that a
/// score pairs it with.
static std::optional<std::pair<int, int>>
findPair(const PairSum &sum, ArrayRef<Access> products, SizeLabels &labels) {
  auto ragged = llvm::filter_to_vector(
      llvm::seq<int>(std::ssize(sum.loopSizes)),
      [&](int loop) { return labels.isRagged(sum.loopSizes[loop]); });
  if (ragged.size() != 1)
    return ragged.size() == 2 ? std::optional(std::pair(ragged[0], ragged[1]))
                              : std::nullopt;
  auto getLength = [&](int loop) {
    return sum.loopSizes[loop].getConstant().value_or(INT64_MAX);
  };
  for (const Access &product : products) {
    std::optional<int> best;
    for (int loop : product.loops)
      if (loop >= 0 && loop != ragged[0] &&
          matchScore(product, loop, ragged[0], labels) &&
          (!best || getLength(loop) >= getLength(*best)))
        best = loop;
    if (best)
      return std::pair(*best, ragged[0]);
  }
  return std::nullopt;
}

/// Finds the scores among `traced`. The pair's loops may be in either order.
static bool findScores(PairSum &sum, SizeLabels &labels) {
  sum.scores = llvm::filter_to_vector(sum.traced, [&](const Access &access) {
    auto op = access.tensor.getDefiningOp<linalg::LinalgOp>();
    return op && op.getNumReductionLoops() && getDefiningMap(access.tensor) &&
           getAccumulatorTypeOf(access.tensor) ==
               getAccumulatorTypeOf(sum.result);
  });
  llvm::sort(sum.scores, [](const Access &lhs, const Access &rhs) {
    Operation *left = lhs.tensor.getDefiningOp(),
              *right = rhs.tensor.getDefiningOp();
    return left == right ? lhs.loops < rhs.loops : left->isBeforeInBlock(right);
  });
  std::optional<std::pair<int, int>> pair = findPair(sum, sum.scores, labels);
  if (!pair)
    return false;
  std::tie(sum.kept, sum.summed) = *pair;
  llvm::erase_if(sum.scores, [&](const Access &access) {
    return !matchScore(access, sum.kept, sum.summed, labels);
  });
  return !sum.scores.empty();
}

static void findBatch(PairSum &sum) {
  SetVector<int> loops(llvm::from_range, sum.scores.front().loops);
  loops.insert_range(llvm::seq<int>(std::ssize(sum.loopSizes)));
  sum.batch = llvm::filter_to_vector(loops, [&](int loop) {
    return loop >= 0 && sum.loopSizes[loop] != 1 &&
           !llvm::is_contained({sum.kept, sum.summed, sum.column}, loop);
  });
}

/// Completes `sum` with the given factors of its term. `value` may be null.
static bool matchFactors(PairSum &sum, Value weight, Value value,
                         SizeLabels &labels) {
  sum.traced =
      traceSources(getAccesses(filterSources(sum.sources, weight)), labels);
  if (!findScores(sum, labels))
    return false;
  Access result = sum.getResult(labels);
  if (result.uses(sum.summed))
    std::swap(sum.kept, sum.summed);
  if (!result.isPlain() || result.uses(sum.summed))
    return false;
  sum.weight = weight;
  sum.value = value;
  if (!value)
    return true;
  linalg::LinalgOp op = sum.reduction.op;
  if (dependsOnLoop(op, value, sum.kept))
    return false;
  for (int loop : result.loops)
    if (loop >= 0 && isHeadSize(sum.loopSizes[loop]) &&
        !dependsOnLoop(op, weight, loop))
      sum.column = loop;
  return sum.column >= 0;
}

static std::optional<PairSum> matchSum(Value result, SizeLabels &labels) {
  std::optional<Reduction> reduction = Reduction::match(result, labels);
  if (!reduction || !reduction->hasRaggedLoop ||
      !isMemoryEffectFree(reduction->op))
    return std::nullopt;
  PairSum sum{result, reduction->loopSizes};
  sum.reduction = *reduction;
  bool isSum = isa<arith::AddFOp>(reduction->combiner);
  if (!isSum && !sum.isMaximum())
    return std::nullopt;
  sum.reductionLoops =
      llvm::to_vector(llvm::seq<int>(std::ssize(sum.loopSizes)));
  sum.sources = getSources(reduction->op, sum.reductionLoops, labels);
  auto product = reduction->term.getDefiningOp<arith::MulFOp>();
  if (isSum && product &&
      (matchFactors(sum, product.getLhs(), product.getRhs(), labels) ||
       matchFactors(sum, product.getRhs(), product.getLhs(), labels)))
    return sum;
  return matchFactors(sum, reduction->term, {}, labels) ? std::optional(sum)
                                                        : std::nullopt;
}

/// The gradient of a bias that all heads share is summed over the heads before
/// it is scattered. This makes those loops the scatter's own.
static bool takeOverLoops(PairSum &sum, const Access &access,
                          SizeLabels &labels) {
  std::optional<Reduction> inner = Reduction::match(access.tensor, labels);
  if (!inner || !isa<arith::AddFOp>(inner->combiner) || !access.isPlain() ||
      !getDefiningMap(access.tensor) ||
      !isZeroConstant(inner->op.getDpsInits()[0]) ||
      llvm::any_of(inner->reducedLoops,
                   [&](unsigned loop) {
                     return labels.isRagged(inner->loopSizes[loop]);
                   }) ||
      !isProportional(sum.updates, access, access.tensor, labels))
    return false;
  sum.reduction = *inner;
  sum.reductionLoops = getLoopsOfOp(access);
  for (unsigned loop : inner->reducedLoops) {
    sum.reductionLoops[loop] = static_cast<int>(sum.loopSizes.size());
    sum.loopSizes.push_back(inner->loopSizes[loop]);
  }
  llvm::append_range(sum.traced,
                     traceSources(getAccesses(getSources(
                                      inner->op, sum.reductionLoops, labels)),
                                  labels));
  return true;
}

static std::optional<PairSum> matchScatter(ScatterAddOp op,
                                           SizeLabels &labels) {
  PairSum sum{op, labels.getShape(op.getUpdates())};
  if (labels.anyRagged(labels.getShape(op.getDest())))
    return std::nullopt;
  sum.updates = Access::of(op.getUpdates(), labels);
  sum.traced = traceSources(sum.updates, labels);
  if (!findScores(sum, labels)) {
    auto extend = [&](const Access &access) {
      return takeOverLoops(sum, access, labels);
    };
    if (llvm::none_of(SmallVector(sum.traced), extend) ||
        !findScores(sum, labels))
      return std::nullopt;
  }
  const Access &first = sum.scores.front();
  if (first.getAxis(sum.kept) > first.getAxis(sum.summed))
    std::swap(sum.kept, sum.summed);
  return sum.hasTwoRaggedLoops(labels) ? std::optional(sum) : std::nullopt;
}

std::optional<PairSum> PairSum::match(Value result, SizeLabels &labels) {
  if (!getDefiningMap(result) || !isa<FloatType>(getElementTypeOrSelf(result)))
    return std::nullopt;
  auto scatter = result.getDefiningOp<ScatterAddOp>();
  std::optional<PairSum> sum =
      scatter ? matchScatter(scatter, labels) : matchSum(result, labels);
  if (sum)
    findBatch(*sum);
  return sum;
}

//===----------------------------------------------------------------------===//
// Properties
//===----------------------------------------------------------------------===//

bool PairSum::isMaximum() const {
  return isa_and_present<arith::MaxNumFOp, arith::MaximumFOp>(
      reduction.combiner);
}

bool PairSum::hasSoftmax(SizeLabels &labels) const {
  int ragged = labels.isRagged(loopSizes[summed]) ? summed : kept;
  int other = kept + summed - ragged;
  return llvm::any_of(traced, [&](const Access &access) {
    if (auto softmax = access.tensor.getDefiningOp<linalg::SoftmaxOp>())
      return access.loops[softmax.getDimension()] == ragged;
    std::optional<ShiftedExp> exp =
        ShiftedExp::match(access, /*isResult=*/false, labels);
    return exp && exp->logit.uses(ragged) && exp->shift.uses(other) &&
           !exp->shift.uses(ragged);
  });
}

bool PairSum::isWorthTiling(SizeLabels &labels) const {
  if (hasTwoRaggedLoops(labels))
    return true;
  return value && (hasSoftmax(labels) || loopSizes[kept].getConstant().value_or(
                                             INT64_MAX) <= kFewQueries);
}

bool PairSum::isNormal() const {
  if (isScatter())
    return true;
  linalg::LinalgOp op = reduction.op;
  return (isMaximum() || isZeroConstant(op.getDpsInits()[0])) &&
         llvm::all_of(reduction.reducedLoops, [&](unsigned loop) {
           return std::cmp_equal(loop, summed) || loopSizes[loop] == 1;
         });
}

Access PairSum::getResult(SizeLabels &labels) const {
  linalg::LinalgOp op = reduction.op;
  return Access::of(result,
                    op.getIndexingMapMatchingResult(cast<OpResult>(result)),
                    reductionLoops, labels);
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

/// A generic that adds `buildTerm` to `init`, over the loops that it lacks.
static Value createSum(DenseBuilder &b, ValueRange inputs,
                       SmallVector<AffineMap> maps, Value init,
                       AffineMap resultMap,
                       DenseBuilder::ScalarBuilder buildTerm) {
  maps.push_back(resultMap);
  auto iterators = llvm::map_to_vector(
      llvm::seq(resultMap.getNumDims()), [&](unsigned loop) {
        return resultMap.isFunctionOfDim(loop) ? utils::IteratorType::parallel
                                               : utils::IteratorType::reduction;
      });
  return linalg::GenericOp::create(
             b, init.getType(), inputs, init, maps, iterators,
             [&](OpBuilder &builder, Location loc, ValueRange x) {
               DenseBuilder b(loc, builder);
               linalg::YieldOp::create(
                   b, b.add(x.back(), b.convert(buildTerm(b, x.drop_back()),
                                                x.back().getType())));
             })
      .getResult(0);
}

Access PairSum::rebuild(DenseBuilder &b, ArrayRef<int> loops,
                        const IRMapping &mapping) const {
  linalg::LinalgOp op = reduction.op;
  Type wide = getAccumulatorTypeOf(result);
  auto sizes = llvm::map_to_vector(loops, [&](int loop) {
    return (loop < 0 ? 1 : loopSizes[loop]).materialize(b, b.getLoc());
  });
  Access partial{b.filled(sizes, b.constant(wide, 0)), llvm::to_vector(loops)};
  Values inputs = llvm::map_to_vector(op.getDpsInputs(), [&](Value input) {
    return mapping.lookupOrDefault(input);
  });
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  // A loop may have had its size from the output alone.
  inputs.push_back(op.getDpsInits()[0]);
  auto buildTerm = [&](DenseBuilder &b, ValueRange elements) -> Value {
    IRMapping copies;
    copies.map(op.getRegionInputArgs(), elements);
    for (Operation &scalar : op.getBlock()->without_terminator())
      if (&scalar != reduction.combiner)
        b.clone(scalar, copies);
    Value term = b.convert(copies.lookupOrDefault(weight), wide);
    if (!value)
      return term;
    return arith::MulFOp::create(
        b, term, b.convert(copies.lookupOrDefault(value), wide));
  };
  partial.tensor = createSum(b, inputs, maps, partial.tensor,
                             partial.getMap(op.getNumLoops()), buildTerm);
  return partial;
}

void PairSum::replaceWith(DenseBuilder &b, const Access &partial,
                          SizeLabels &labels) const {
  linalg::LinalgOp op = reduction.op;
  Value init = op.getDpsInits()[0], total;
  Access whole = getResult(labels);
  if (isZeroConstant(init) && llvm::all_of(partial.loops, [&](int loop) {
        return loop == Access::kUnit || whole.uses(loop);
      })) {
    total = rearrange(b, partial, whole.loops, getElementTypeOrSelf(result));
  } else {
    SmallVector<AffineMap> maps = compressUnusedDims(
        {partial.getMap(op.getNumLoops()), whole.getMap(op.getNumLoops())});
    total = createSum(b, partial.tensor, {maps[0]}, init, maps[1],
                      [](DenseBuilder &, ValueRange x) { return x[0]; });
  }
  Value(result).replaceAllUsesWith(b.castTo(total, result.getType()));
}
