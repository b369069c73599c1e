// When the attention kernels of a body run, where they write, and why a chain
// has none.

#include "AttentionPlan.h"
#include "JaggedDialect/Conversion/KernelReasons.h"
#include "Kernels.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::jagged;

static Values getStoredValues(const AttentionGroup &group) {
  Values values = llvm::map_to_vector(
      group.roots, [](const Access &root) { return root.tensor; });
  for (const AttentionGroup::Member &member : group.members)
    if (member.sum.isScatter())
      values.push_back(member.sum.result);
  return values;
}

void EntryLowering::findAttention(MapRowsOp map, ValueRange needed) {
  for (AttentionGroup &planned : planAttention(map, needed, labels)) {
    auto group = std::make_shared<const AttentionGroup>(std::move(planned));
    for (const Access &access : group->finished)
      tiled.insert(access.tensor);
    for (const AttentionGroup::Member &member : group->members)
      for (const Access &access : member.sum.traced)
        if (access.uses(member.sum.kept) && access.uses(member.sum.summed))
          tiled.insert(access.tensor);
    for (Value tensor : getStoredValues(*group)) {
      tiled.erase(tensor);
      attentionGroups[tensor] = group;
    }
  }
}

Value EntryLowering::redirectAttention(Value yielded, const Storage &part,
                                       bool hasSlack) {
  Value root = yielded;
  while (!attentionGroups.contains(root) && getDefiningMap(root) &&
         isa_and_present<tensor::CastOp, tensor::CollapseShapeOp,
                         tensor::ExpandShapeOp>(root.getDefiningOp()))
    root = root.getDefiningOp()->getOperand(0);
  std::shared_ptr<const AttentionGroup> group = attentionGroups.lookup(root);
  if (!group || destinations.contains(root))
    return {};
  Storage storage = layOut(root);
  if (storage.raggedAxes != part.raggedAxes ||
      storage.getRaggedSizes() != part.getRaggedSizes() ||
      storage.domain != part.domain)
    return {};
  // The kernel knows where the slack is only for its own tokens.
  const Size &held = group->sizes[group->getHeld()];
  const Size &tokens =
      labels.isRagged(held) ? held : group->sizes[group->getStreamed()];
  if (hasSlack && storage.shape[0] != tokens)
    return {};
  storage.buffer = part.buffer;
  destinations[root] = {storage, hasSlack};
  return root;
}

void EntryLowering::lowerAttention(Value root) {
  std::shared_ptr<const AttentionGroup> group = attentionGroups.lookup(root);
  DenseMap<Value, Storage> storages;
  Values withSlack;
  for (Value tensor : getStoredValues(*group)) {
    attentionGroups.erase(tensor);
    auto [storage, hasSlack] = destinations.lookup(tensor);
    if (!storage.buffer) {
      storage = layOut(tensor);
      storage.buffer = allocate(getBufferShape(tensor, storage),
                                getElementTypeOrSelf(tensor));
    }
    if (hasSlack)
      withSlack.push_back(storage.buffer);
    storages[tensor] = storage;
  }
  emitAttentionKernel(*this, *group, storages)
      .getZeroSlackMutable()
      .append(withSlack);
  stored.insert_range(storages);
}

void jagged::explainUntiled(rt::KernelOp kernel, const Reduction &product,
                            const Size &columns, SizeLabels &labels) {
  const Size &keys = product.loopSizes[product.tokenLoop];
  if (!labels.isRagged(keys))
    return;
  auto isOverPairs = [&](const Reduction &sum) {
    return llvm::count_if(sum.loopSizes, [&](const Size &size) {
             return labels.isRagged(size);
           }) > 1;
  };
  bool hasRaggedQueries = isOverPairs(product);
  bool hasSoftmax = false;
  Shape headSizes;
  SetVector<Value> reached;
  auto reach = [&](Value read) {
    if (isa<TensorType>(read.getType()) && getDefiningMap(read) &&
        read.getDefiningOp() && labels.anyRagged(labels.getShape(read)))
      reached.insert(read);
  };
  forEachRead(product.op, reach);
  for (size_t next = 0; next != reached.size();) {
    Value tensor = reached[next++];
    hasSoftmax |= ShiftedExp::match(Access::of(tensor, labels),
                                    /*isResult=*/false, labels)
                      .has_value();
    std::optional<Reduction> sum = Reduction::match(tensor, labels);
    if (!sum)
      forEachRead(tensor.getDefiningOp(), reach);
    else if (const Size &depth = sum->loopSizes[sum->tokenLoop];
             !labels.isRagged(depth) &&
             (hasRaggedQueries ? isOverPairs(*sum) : sum->isMatrixProduct()))
      headSizes.push_back(depth);
  }
  if (headSizes.empty() || !(hasRaggedQueries || hasSoftmax))
    return;

  constexpr StringLiteral kStart = "is not tiled as attention, because ";
  if (hasRaggedQueries)
    headSizes.push_back(columns);
  for (const Size &size : headSizes) {
    std::optional<int64_t> known = size.getConstant();
    if (!known)
      return addReason(kernel, kStart + "a head size is dynamic");
    if (*known > kMaxHeadSize)
      return addReason(kernel, kStart + "the head size " + Twine(*known) +
                                   " is over " + Twine(kMaxHeadSize));
  }
  if (hasRaggedQueries)
    addReason(kernel, kStart + "the code between its products slices, pads, "
                               "reshapes or sums the scores");
}
