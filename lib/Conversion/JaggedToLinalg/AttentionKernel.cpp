// The stages of an `attention` kernel, which KernelCodegen/Attention.h lists.

#include "AttentionPlan.h"
#include "ElementEmitter.h"
#include "Kernels.h"
#include "StageBuilder.h"

using namespace mlir;
using namespace mlir::jagged;

using Member = AttentionGroup::Member;

namespace {
class AttentionKernel {
public:
  AttentionKernel(EntryLowering &entry, const AttentionGroup &group);

  void emitSums();
  void emitStore(const Access &root, const Storage &storage);
  /// Adds up the scatter into `copies` of its table, one for each row and each
  /// point of the batch loops that the table lacks, whose number it returns. If
  /// it is summed over the rows, they count as one.
  Size emitScatter(const Member &member, Value &copies);

  KernelBuilder kernel;

private:
  /// A buffer that is indexed by all loops, with a size of 1 where it lacks
  /// one.
  struct Local {
    Access access;
    Value buffer;
    /// Those that the stage reduced are not axes of the buffer.
    SmallVector<unsigned> reduced;
  };

  /// The sizes of a stage that has the batch loops and `others`.
  Shape getSizes(ArrayRef<int> others, const Size &columns = 1) const;
  Values getIndices(ArrayRef<int> loops, ValueRange point);
  Value read(const Local &local, ValueRange point);
  /// A stage that combines the terms that `buildTerm` gives at each point.
  Local accumulate(const Access &access, const Shape &sizes,
                   ArrayRef<unsigned> reduced, const Reduction &like,
                   function_ref<Value(ValueRange)> buildTerm);
  void emitScore(const Access &score);
  void emitLogits(const Member &peak);
  /// An emitter that takes the scores of `member` from their stages.
  ElementEmitter startWeight(const Member &member, ValueRange point);
  void emitSum(const Member &member);

  EntryLowering &entry;
  const AttentionGroup &group;
  CodeBuilder &b;
  const int held, streamed, column;
  SmallVector<Local, 0> scores, totals;
  std::optional<Local> logits;
};
} // namespace

static Domain getHeldDomain(EntryLowering &entry, const AttentionGroup &group) {
  MapRowsOp map = getDefiningMap(group.getFirst().result);
  const Size &size = group.sizes[group.getHeld()];
  return entry.labels.isRagged(size)
             ? entry.getDomainFor(map, size)
             : Domain{entry.getDomain(map.getRows()).rows, size};
}

/// The element type of `tensor` before it was widened or moved.
static Type getSourceType(Value tensor, SizeLabels &labels) {
  while (isa<TensorType>(tensor.getType()) &&
         getElementTypeOrSelf(tensor).isF32()) {
    std::optional<Sources> sources =
        getSources(Access::of(tensor, labels), labels);
    if (!sources || sources->size() != 1 || !isCopy(tensor.getDefiningOp()))
      break;
    tensor = sources->front().access.tensor;
  }
  return getElementTypeOrSelf(tensor);
}

/// The 16-bit type of both factors of the first score, and of one of each other
/// product. Code that widens all of them first is taken to mean it.
static Type getFactorType(const AttentionGroup &group, SizeLabels &labels) {
  auto getInputs = [](Value product) {
    return product.getDefiningOp<linalg::LinalgOp>().getDpsInputs();
  };
  auto getTypes = [&](Value product) {
    return llvm::map_to_vector(getInputs(product), [&](Value input) {
      return getSourceType(input, labels);
    });
  };
  SmallVector<Type> first = getTypes(group.getFirst().scores[0].tensor);
  if (first.empty() || !llvm::all_equal(first) ||
      !isa<BFloat16Type, Float16Type>(first[0]))
    return {};
  Values products;
  for (const Member &member : group.members) {
    if (member.sum.value)
      products.push_back(member.sum.result);
    for (const Access &score : member.sum.scores)
      products.push_back(score.tensor);
  }
  bool hasNarrowInput = false;
  for (Value product : products) {
    if (!llvm::is_contained(getTypes(product), first[0]))
      return {};
    for (Value input : getInputs(product))
      hasNarrowInput |= getElementTypeOrSelf(input) == first[0];
  }
  return hasNarrowInput ? first[0] : Type();
}

AttentionKernel::AttentionKernel(EntryLowering &entry,
                                 const AttentionGroup &group)
    : kernel(entry, group.members.back().sum.result.getLoc(),
             rt::Schedule::Attention, getHeldDomain(entry, group),
             getDefiningMap(group.getFirst().result)),
      entry(entry), group(group), b(kernel.b), held(group.getHeld()),
      streamed(group.getStreamed()), column(group.getColumn()) {
  if (Type type = getFactorType(group, entry.labels))
    kernel.op.setFactorType(type);
  const Size &length = group.sizes[streamed];
  bool hasScatter = llvm::any_of(group.members, [](const Member &member) {
    return member.sum.isScatter();
  });
  // Where the two are equally long, few queries mean a short row.
  if (!entry.labels.isRagged(length) || length == group.sizes[held] ||
      hasScatter ||
      (kernel.getDomain().offsets &&
       !entry.labels.boundTotal(kernel.map, length)))
    return;
  Domain domain = entry.getDomainFor(kernel.map, length);
  kernel.op.getStreamedOffsetsMutable().assign(domain.offsets);
  kernel.op.getStreamedTokensMutable().assign(
      entry.host.index(entry.evaluate(domain.tokens)));
}

Shape AttentionKernel::getSizes(ArrayRef<int> others,
                                const Size &columns) const {
  Shape sizes = group.sizes;
  for (int loop : {held, streamed})
    if (!llvm::is_contained(others, loop))
      sizes[loop] = 1;
  sizes.push_back(columns);
  return sizes;
}

Values AttentionKernel::getIndices(ArrayRef<int> loops, ValueRange point) {
  return llvm::map_to_vector(
      loops, [&](int loop) { return loop < 0 ? b.index(0) : point[loop]; });
}

Value AttentionKernel::read(const Local &local, ValueRange point) {
  Values indices;
  for (int loop : llvm::seq_inclusive(0, column))
    if (!llvm::is_contained(local.reduced, static_cast<unsigned>(loop)))
      indices.push_back(loop < held || local.access.uses(loop) ? point[loop]
                                                               : b.index(0));
  return memref::LoadOp::create(b, local.buffer, indices);
}

AttentionKernel::Local
AttentionKernel::accumulate(const Access &access, const Shape &sizes,
                            ArrayRef<unsigned> reduced, const Reduction &like,
                            function_ref<Value(ValueRange)> buildTerm) {
  Value buffer = createAccumulator(kernel, sizes, reduced, like);
  kernel.numCopies.clear();
  emitStage(kernel, sizes, reduced, buffer,
            [&](ValueRange point, Value partial) {
              return combine(b, like, partial, buildTerm(point));
            });
  return {access, buffer, llvm::to_vector(reduced)};
}

//===----------------------------------------------------------------------===//
// Scores and sums
//===----------------------------------------------------------------------===//

void AttentionKernel::emitScore(const Access &score) {
  std::optional<Reduction> product =
      Reduction::match(score.tensor, entry.labels);
  if (!product || llvm::any_of(scores, [&](const Local &known) {
        return known.access == score;
      }))
    return;
  SmallVector<int> loops = getLoopsOfOp(score);
  loops[product->tokenLoop] = column;
  scores.push_back(accumulate(
      score, getSizes({held, streamed}, product->loopSizes[product->tokenLoop]),
      column, *product, [&](ValueRange point) {
        return ElementEmitter(kernel).emitTerm(
            *product, getIndices(loops, point),
            matchScore(score, held, streamed, entry.labels));
      }));
}

ElementEmitter AttentionKernel::startWeight(const Member &member,
                                            ValueRange point) {
  ElementEmitter emitter(kernel);
  for (const Access &score : member.sum.scores)
    for (const Local &local : scores)
      if (local.access == member.renumber(score))
        emitter.defineTotal(score.tensor, getIndices(local.access.loops, point),
                            read(local, point));
  if (!logits)
    return emitter;
  emitter.define(logits->access.tensor, getIndices(logits->access.loops, point),
                 read(*logits, point));
  if (!totals.empty())
    emitter.defineEverywhere(totals[0].access.tensor, read(totals[0], point));
  return emitter;
}

void AttentionKernel::emitLogits(const Member &peak) {
  Access access = peak.renumber(
      filterSources(peak.sum.sources, peak.sum.weight).front().access);
  Shape sizes = getSizes({held, streamed});
  Value buffer =
      createLocal(kernel, sizes, getElementTypeOrSelf(access.tensor));
  kernel.numCopies.clear();
  emitStage(kernel, sizes, {}, buffer, [&](ValueRange point, Value) {
    return startWeight(peak, point)
        .element(access.tensor, getIndices(access.loops, point));
  });
  logits = {access, buffer, {}};
}

void AttentionKernel::emitSum(const Member &member) {
  const PairSum &sum = member.sum;
  std::optional<std::pair<Value, Value>> factors;
  if (sum.value)
    factors = {sum.weight, sum.value};
  totals.push_back(accumulate(
      member.renumber(sum.getResult(entry.labels)),
      getSizes({held, streamed}, sum.value ? sum.loopSizes[sum.column] : 1),
      member.loops[sum.summed], sum.reduction, [&](ValueRange point) {
        return startWeight(member, point)
            .emitTerm(sum.reduction, getIndices(member.loops, point), factors);
      }));
}

void AttentionKernel::emitSums() {
  for (const Member &member : group.members)
    for (const Access &score : member.sum.scores)
      emitScore(member.renumber(score));
  if (group.getFirst().isMaximum() && group.members.size() > 1)
    emitLogits(group.members.front());
  for (const Member &member : group.members)
    if (!member.sum.isScatter())
      emitSum(member);
}

//===----------------------------------------------------------------------===//
// Results
//===----------------------------------------------------------------------===//

void AttentionKernel::emitStore(const Access &root, const Storage &storage) {
  Shape sizes = getSizes(
      root.loops, root.uses(column) ? storage.shape[root.getAxis(column)] : 1);
  Shape strides(sizes.size());
  for (auto [loop, stride] : llvm::zip_equal(root.loops, storage.getStrides()))
    if (loop >= 0)
      strides[loop] = stride;
  Value output = kernel.createView(
      storage.buffer, getAsOpFoldResult(kernel.getRowOffset(storage)), sizes,
      strides);
  kernel.numCopies.clear();
  emitStage(kernel, sizes, {}, output, [&](ValueRange point, Value) {
    ElementEmitter emitter(kernel);
    SmallVector<Access> traced = traceSources(root, entry.labels);
    for (const Local &total : totals)
      if (llvm::is_contained(traced, total.access))
        emitter.defineTotal(total.access.tensor,
                            getIndices(total.access.loops, point),
                            read(total, point));
    return kernel.toStored(
        emitter.element(root.tensor, getIndices(root.loops, point)));
  });
}

Size AttentionKernel::emitScatter(const Member &member, Value &copies) {
  const PairSum &sum = member.sum;
  auto op = sum.result.getDefiningOp<ScatterAddOp>();
  size_t indexRank = op.getIndices().getType().getRank();
  Access updates = member.renumber(sum.updates);
  Shape table = entry.labels.getShape(op);
  std::optional<Reduction> product =
      Reduction::match(sum.scores.front().tensor, entry.labels);
  assert(product && "a score is a sum");
  Local total = accumulate(
      {op, {column}}, getSizes({held, streamed}, table[0]),
      {static_cast<unsigned>(held), static_cast<unsigned>(streamed)}, *product,
      [&](ValueRange point) -> Value {
        ElementEmitter emitter = startWeight(member, point);
        if (linalg::LinalgOp inner = sum.reduction.op) {
          Access loops = member.renumber({{}, sum.reductionLoops});
          Values at = getIndices(loops.loops, point);
          Value result = inner->getResult(0);
          emitter.defineEverywhere(
              result, b.convert(emitter.emitTerm(sum.reduction, at),
                                getElementTypeOrSelf(result)));
        }
        Values at = getIndices(updates.loops, point);
        Value update = emitter.element(op.getUpdates(), at);
        update = b.convert(update, getAccumulatorType(update.getType()));
        Value position =
            b.convert(emitter.element(op.getIndices(),
                                      ArrayRef(at).take_front(indexRank)),
                      b.getIndexType());
        return arith::SelectOp::create(
            b,
            arith::CmpIOp::create(b, arith::CmpIPredicate::eq, position,
                                  point[column]),
            update, b.constant(update.getType(), 0));
      });

  Shape sizes = getSizes({}, table[0]), strides(sizes.size());
  SmallVector<int> tableLoops = {column};
  llvm::append_range(tableLoops, llvm::drop_begin(updates.loops, indexRank));
  for (auto [loop, stride] : llvm::zip_equal(tableLoops, getStrides(table)))
    if (loop >= 0)
      strides[loop] = stride;
  Size count = 1, size = getProduct(table);
  for (int loop : llvm::seq(held)) {
    if (llvm::is_contained(tableLoops, loop))
      continue;
    strides[loop] = count * size;
    count = count * sizes[loop];
  }
  Size rows = kernel.getDomain().rows;
  OpFoldResult offset = b.getIndexAttr(0);
  if (isSummedOverRows(op))
    count = count * Size::min(std::exchange(rows, 1), 1);
  else
    offset = kernel.inPrologue(
        [&] { return b.mul(kernel.row, kernel.evaluate(count * size)); });
  copies =
      entry.allocate({rows * count, size}, getElementTypeOrSelf(total.buffer));
  emitStage(kernel, sizes, {},
            kernel.createView(copies, offset, sizes, strides),
            [&](ValueRange point, Value) { return read(total, point); });
  return count;
}

rt::KernelOp
jagged::emitAttentionKernel(EntryLowering &entry, const AttentionGroup &group,
                            const DenseMap<Value, Storage> &storages) {
  SmallVector<std::tuple<ScatterAddOp, Value, Size>> scatters;
  rt::KernelOp op;
  {
    AttentionKernel attention(entry, group);
    op = attention.kernel.op;
    attention.emitSums();
    for (const Member &member : group.members) {
      if (auto scatter = member.sum.result.getDefiningOp<ScatterAddOp>()) {
        Value copies;
        Size count = attention.emitScatter(member, copies);
        scatters.emplace_back(scatter, copies, count);
      }
    }
    for (const Access &root : group.roots)
      attention.emitStore(root, storages.at(root.tensor));
  }
  for (const auto &[scatter, copies, count] : scatters)
    emitSumOfCopies(entry, scatter, copies, count,
                    storages.at(scatter->getResult(0)));
  return op;
}
