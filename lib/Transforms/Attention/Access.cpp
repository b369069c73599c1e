#include "JaggedDialect/Transforms/Attention/Access.h"

#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::jagged;

Access Access::of(Value tensor, SizeLabels &labels, ArrayRef<int> loops) {
  Access access{tensor, {}};
  for (auto [axis, size] : llvm::enumerate(labels.getShape(tensor)))
    access.loops.push_back(size == 1       ? kUnit
                           : loops.empty() ? static_cast<int>(axis)
                                           : loops[axis]);
  return access;
}

Access Access::of(Value tensor, AffineMap map, ArrayRef<int> loops,
                  SizeLabels &labels) {
  return of(tensor, labels,
            llvm::map_to_vector(map.getResults(), [&](AffineExpr axis) {
              auto loop = dyn_cast<AffineDimExpr>(axis);
              return loop && loops[loop.getPosition()] != kUnit
                         ? loops[loop.getPosition()]
                         : kComputed;
            }));
}

bool Access::isPlain() const {
  return llvm::all_of(loops, [&](int loop) {
    return loop == kUnit || (loop >= 0 && llvm::count(loops, loop) == 1);
  });
}

Access Access::renumber(ArrayRef<int> newLoops) const {
  return {tensor, llvm::map_to_vector(loops, [&](int loop) {
            return loop < 0 ? loop : newLoops[loop];
          })};
}

AffineMap Access::getMap(unsigned numLoops) const {
  MLIRContext *context = tensor.getContext();
  auto axes = llvm::map_to_vector(loops, [&](int loop) {
    return loop == kUnit ? getAffineConstantExpr(0, context)
                         : getAffineDimExpr(loop, context);
  });
  return AffineMap::get(numLoops, 0, axes, context);
}

//===----------------------------------------------------------------------===//
// Sources
//===----------------------------------------------------------------------===//

SmallVector<int> jagged::getLoopsOfOp(const Access &access) {
  auto op = access.tensor.getDefiningOp<linalg::LinalgOp>();
  AffineMap map =
      op.getIndexingMapMatchingResult(cast<OpResult>(access.tensor));
  SmallVector<int> loops(op.getNumLoops(), Access::kComputed);
  for (auto [axis, outer] : llvm::zip_equal(map.getResults(), access.loops))
    if (auto loop = dyn_cast<AffineDimExpr>(axis))
      loops[loop.getPosition()] = outer;
  return loops;
}

Sources jagged::getSources(linalg::LinalgOp op, ArrayRef<int> loops,
                           SizeLabels &labels) {
  Sources sources;
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs())
    if (isa<TensorType>(operand->get().getType()) &&
        op.payloadUsesValueFromOperand(operand))
      sources.push_back({operand, Access::of(operand->get(),
                                             op.getMatchingIndexingMap(operand),
                                             loops, labels)});
  return sources;
}

/// The source of a reshape that only adds or drops axes of size 1.
static std::optional<Sources> getReshapeSource(const Access &access,
                                               SizeLabels &labels) {
  OpOperand &operand = access.tensor.getDefiningOp()->getOpOperand(0);
  Access source = Access::of(operand.get(), labels);
  auto isWide = [](int loop) { return loop != Access::kUnit; };
  auto wide = llvm::filter_to_vector(access.loops, isWide);
  if (std::ssize(wide) != llvm::count_if(source.loops, isWide))
    return std::nullopt;
  for (auto [loop, outer] :
       llvm::zip(llvm::make_filter_range(source.loops, isWide), wide))
    loop = outer;
  return Sources{{&operand, source}};
}

std::optional<Sources> jagged::getSources(const Access &access,
                                          SizeLabels &labels) {
  Operation *op = access.tensor.getDefiningOp();
  if (!op || !getDefiningMap(access.tensor) || op->getNumResults() != 1)
    return std::nullopt;
  if (isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op))
    return getReshapeSource(access, labels);
  if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
    AffineMap map = structured.getIndexingMapMatchingResult(op->getResult(0));
    if (!map.isProjectedPermutation(/*allowZeroInResults=*/true) ||
        getUnusedDimsBitVector(map).any())
      return std::nullopt;
    return getSources(structured, getLoopsOfOp(access), labels);
  }
  if (!isa<tensor::CastOp, linalg::SoftmaxOp>(op) &&
      !OpTrait::hasElementwiseMappableTraits(op))
    return std::nullopt;
  Sources sources;
  for (OpOperand &operand : op->getOpOperands())
    if (isa<RankedTensorType>(operand.get().getType()) &&
        readsElements(operand))
      sources.push_back(
          {&operand, Access::of(operand.get(), labels, access.loops)});
  return sources;
}

Sources jagged::filterSources(const Sources &sources, Value scalar) {
  SetVector<Value> reached;
  reached.insert(scalar);
  for (size_t i = 0; i < reached.size(); ++i)
    if (Operation *op = reached[i].getDefiningOp();
        op && op->getBlock() == scalar.getParentBlock())
      op->walk([&](Operation *nested) {
        reached.insert_range(nested->getOperands());
      });
  return llvm::filter_to_vector<2>(sources, [&](const Source &source) {
    return reached.contains(cast<linalg::LinalgOp>(source.operand->getOwner())
                                .getMatchingBlockArgument(source.operand));
  });
}

SmallVector<Access> jagged::traceSources(ArrayRef<Access> roots,
                                         SizeLabels &labels) {
  // Each transposed reuse of a tensor may double its accesses.
  constexpr size_t kMaxAccesses = 512;
  SmallVector<Access> reached;
  auto reach = [&](const Access &access) {
    if (reached.size() < kMaxAccesses && !llvm::is_contained(reached, access))
      reached.push_back(access);
  };
  llvm::for_each(roots, reach);
  for (size_t next = 0; next != reached.size();) {
    Access access = reached[next++];
    auto op = access.tensor.getDefiningOp<linalg::LinalgOp>();
    if (std::optional<Sources> sources = getSources(access, labels))
      for (const Source &source : *sources)
        reach(source.access);
    else if (op && op->getNumResults() == 1 && getDefiningMap(access.tensor))
      reach(Access::of(op.getDpsInits()[0], labels, access.loops));
  }
  return reached;
}

void jagged::forEachRead(Operation *op, function_ref<void(Value)> visit) {
  op->walk([&](Operation *nested) {
    for (OpOperand &operand : nested->getOpOperands())
      if (readsElements(operand))
        visit(operand.get());
  });
}

bool jagged::isCopy(Operation *op) {
  auto isCast = llvm::IsaPred<arith::ExtFOp, arith::TruncFOp>;
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!structured)
    return isCast(op) || isa<tensor::TensorDialect>(op->getDialect());
  Value element = structured.getBlock()->getTerminator()->getOperand(0);
  if (element.getDefiningOp() && isCast(element.getDefiningOp()))
    element = element.getDefiningOp()->getOperand(0);
  return llvm::is_contained(structured.getRegionInputArgs(), element);
}

bool jagged::isZeroConstant(Value value) {
  if (isa_and_present<linalg::FillOp, tensor::SplatOp, tensor::CastOp>(
          value.getDefiningOp()))
    return isZeroConstant(value.getDefiningOp()->getOperand(0));
  return matchPattern(value, m_AnyZeroFloat()) || matchPattern(value, m_Zero());
}

Value jagged::rearrange(DenseBuilder &b, const Access &from, ArrayRef<int> to,
                        Type element) {
  // The loops of the copy are the axes of its result.
  Access source = from;
  for (int &loop : source.loops)
    if (loop != Access::kUnit)
      loop = static_cast<int>(llvm::find(to, loop) - to.begin());
  if (llvm::equal(from.loops, to))
    return b.convertElements(from.tensor, element);
  auto sizes = llvm::map_to_vector(to, [&](int loop) {
    return loop == Access::kUnit ? b.getIndexAttr(1)
                                 : b.size(from.tensor, from.getAxis(loop));
  });
  Value empty = tensor::EmptyOp::create(b, sizes, element);
  return linalg::GenericOp::create(
             b, empty.getType(), from.tensor, empty,
             ArrayRef{source.getMap(to.size()),
                      b.getMultiDimIdentityMap(to.size())},
             SmallVector(to.size(), utils::IteratorType::parallel),
             [&](OpBuilder &builder, Location loc, ValueRange x) {
               CodeBuilder b(loc, builder);
               linalg::YieldOp::create(b, b.convert(x[0], element));
             })
      .getResult(0);
}
