// Any structured `linalg` op, through its indexing maps and its body.

#include "Frame.h"

#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

#include <cmath>

namespace mlir::jagged::interp {

bool accumulatesWide(Operation *op) {
  auto parent = op->getParentOfType<linalg::LinalgOp>();
  if (!parent || parent.getNumReductionLoops() == 0)
    return false;
  SetVector<Operation *> accumulation;
  for (BlockArgument accumulator : parent.getRegionOutputArgs())
    getForwardSlice(accumulator, &accumulation);
  // The terms of a sum of products are not rounded either.
  if (isa<arith::MulFOp>(op) && op->hasOneUse() &&
      isa<arith::AddFOp>(*op->user_begin()))
    op = *op->user_begin();
  return accumulation.contains(op);
}

namespace {
/// Finds the element of a tensor operand for each iteration.
class Access {
public:
  Access(Tensor tensor, AffineMap map)
      : tensor(std::move(tensor)), loopStrides(map.getNumDims()) {
    for (auto [axis, expr] : llvm::enumerate(map.getResults())) {
      auto position = static_cast<int64_t>(axis);
      if (auto loop = dyn_cast<AffineDimExpr>(expr))
        loopStrides[loop.getPosition()] += this->tensor.stride(position);
      else
        computedAxes.emplace_back(position, expr);
    }
  }

  /// Null if the element is out of bounds.
  Scalar *locate(ArrayRef<int64_t> loops) const {
    int64_t offset = 0;
    for (size_t loop = 0; loop < loops.size(); ++loop)
      offset += loops[loop] * loopStrides[loop];
    for (auto [axis, expr] : computedAxes) {
      std::optional<int64_t> index = evaluateAffine(expr, loops);
      if (!index || *index < 0 || *index >= tensor.dim(axis))
        return nullptr;
      offset += *index * tensor.stride(axis);
    }
    return &tensor[offset];
  }

  /// The block argument that takes the element, and the value yielded to it.
  Scalar *argument = nullptr;
  const Scalar *yielded = nullptr;

private:
  Tensor tensor;
  Shape loopStrides;
  SmallVector<std::pair<int64_t, AffineExpr>> computedAxes;
};
} // namespace

static FailureOr<Shape> getLoopBounds(Frame &frame, linalg::LinalgOp op) {
  Shape bounds(op.getNumLoops(), -1);
  for (auto [operand, map] :
       llvm::zip(op->getOpOperands(), op.getIndexingMapsArray())) {
    for (auto [axis, expr] : llvm::enumerate(map.getResults())) {
      auto loop = dyn_cast<AffineDimExpr>(expr);
      if (!loop)
        continue;
      int64_t size = frame.tensor(operand.get()).getShape()[axis];
      int64_t &bound = bounds[loop.getPosition()];
      if (bound >= 0 && bound != size)
        return op->emitOpError("expected size ")
               << bound << " in axis " << axis << " of operand "
               << operand.getOperandNumber() << ", but got " << size;
      bound = size;
    }
  }
  if (llvm::is_contained(bounds, -1))
    return op->emitOpError("has a loop whose bound no operand gives");
  return bounds;
}

/// Defines the results as copies of the inits, and connects the body to them.
static FailureOr<SmallVector<Access>> bindOperands(Frame &frame,
                                                   linalg::LinalgOp op) {
  SmallVector<Access> accesses;
  Block &body = *op.getBlock();
  for (auto [operand, map] :
       llvm::zip(op->getOpOperands(), op.getIndexingMapsArray())) {
    unsigned number = operand.getOperandNumber();
    Scalar *argument = &frame.scalar(body.getArgument(number));
    if (!isa<RankedTensorType>(operand.get().getType())) {
      *argument = frame.scalar(operand.get());
      continue;
    }
    FailureOr<Tensor> tensor = frame.tensor(operand.get());
    const Scalar *yielded = nullptr;
    if (op.isDpsInit(&operand)) {
      tensor = frame.defineCopy(op.getTiedOpResult(&operand), *tensor);
      yielded = &frame.scalar(op.getMatchingYieldValue(&operand)->get());
    }
    if (failed(tensor))
      return failure();
    Access &access = accesses.emplace_back(*tensor, map);
    access.argument = argument;
    access.yielded = yielded;
  }
  return accesses;
}

static LogicalResult evaluate(Frame &frame, linalg::LinalgOp op) {
  FailureOr<Shape> bounds = getLoopBounds(frame, op);
  if (failed(bounds))
    return failure();
  FailureOr<SmallVector<Access>> accesses = bindOperands(frame, op);
  if (failed(accesses) || llvm::is_contained(*bounds, 0))
    return accesses;
  Block &body = *op.getBlock();
  SmallVector<std::pair<Scalar *, uint64_t>> indices;
  body.walk([&](linalg::IndexOp index) {
    if (index->getParentOfType<linalg::LinalgOp>() == op)
      indices.emplace_back(&frame.scalar(index), index.getDim());
  });

  Shape loops(bounds->size());
  SmallVector<Scalar *> elements(accesses->size());
  do {
    for (auto [result, loop] : indices)
      result->i = loops[loop];
    for (auto [access, element] : llvm::zip(*accesses, elements)) {
      element = access.locate(loops);
      if (!element)
        return op->emitOpError("indexes an operand out of range in iteration ")
               << formatShape(loops);
      *access.argument = *element;
    }
    if (failed(frame.run(body)))
      return failure();
    for (auto [access, element] : llvm::zip(*accesses, elements))
      if (access.yielded)
        *element = *access.yielded;
  } while (nextIndex(loops, *bounds));
  for (Value result : op->getResults())
    frame.tensor(result).round();
  return success();
}

/// The one common `linalg` op that has no body.
static LogicalResult evaluate(Frame &frame, linalg::SoftmaxOp op) {
  for (Type type : op->getOperandTypes())
    if (!isa<FloatType>(getElementTypeOrSelf(type)))
      return op.emitOpError("expected floats, but got ") << type;
  const Tensor &x = frame.tensor(op.getInput());
  if (failed(checkShape(op, "an output",
                        frame.tensor(op.getOutput()).getShape(), x.getShape())))
    return failure();
  FailureOr<Tensor> z = frame.define(op->getResult(0), x.getShape());
  if (failed(z))
    return failure();
  auto axis = static_cast<int64_t>(op.getDimension());
  int64_t step = x.stride(axis), span = x.dim(axis) * step;
  for (int64_t start = 0; start < x.size(); start += span) {
    for (int64_t first = start; first < start + step; ++first) {
      // As in `jagged.softmax`, nothing but -inf gives 0.
      double largest = std::numeric_limits<double>::lowest(), sum = 0;
      for (int64_t i = first; i < start + span; i += step)
        largest = maximum(largest, x[i].f);
      for (int64_t i = first; i < start + span; i += step)
        sum += (*z)[i].f = std::exp(x[i].f - largest);
      for (int64_t i = first; i < start + span; i += step)
        (*z)[i].f /= sum == 0 ? 1 : sum;
    }
  }
  z->round();
  return success();
}

/// The enclosing op has already set the result.
static LogicalResult evaluate(Frame &, linalg::IndexOp) { return success(); }

Step prepareLinalgOp(Frame &frame, Operation *op) {
  return prepareAnyOf<linalg::LinalgOp, linalg::IndexOp, linalg::SoftmaxOp>(
      frame, op);
}

} // namespace mlir::jagged::interp
