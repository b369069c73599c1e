// Shape rules of `linalg`, `tensor` and elementwise ops. Upstream can reify
// their result sizes, but neither states nor checks what they need.

#include "ShapeInterfaces.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::jagged;

static bool isTensor(Value value) {
  return isa<RankedTensorType>(value.getType());
}

static std::string getName(OpOperand &operand) {
  return "operand " + std::to_string(operand.getOperandNumber());
}

static std::string getAxisName(OpOperand &operand, size_t axis) {
  return "axis " + std::to_string(axis) + " of " + getName(operand);
}

/// Needs `operands` to agree on every axis but `exempt`, and returns the shape
/// that they share.
static Shape requireSameShape(ShapeRule &rule,
                              MutableArrayRef<OpOperand> operands,
                              int64_t exempt = -1) {
  OpOperand *first = nullptr;
  Shape shape;
  for (OpOperand &operand : operands) {
    if (!isTensor(operand.get()))
      continue;
    if (!first) {
      first = &operand;
      shape = Size::shape(operand.get());
      continue;
    }
    for (int64_t axis : llvm::seq(std::ssize(shape)))
      if (axis != exempt)
        shape[axis] = rule.requireAxis(operand.get(), axis, getName(operand),
                                       shape[axis], getAxisName(*first, axis));
  }
  return shape;
}

static void addDestinations(DestinationStyleOpInterface op, ShapeRule &rule) {
  for (OpResult result : op->getResults())
    rule.addResult(Size::shape(op.getTiedOpOperand(result)->get()));
}

//===----------------------------------------------------------------------===//
// linalg
//===----------------------------------------------------------------------===//

namespace {
/// The least and greatest value of an index.
struct Interval {
  Size low, high;
};
} // namespace

/// Covers the values of `expr` over loops that are not empty. Fails if it is
/// not affine.
static FailureOr<Interval> getInterval(AffineExpr expr, ArrayRef<Size> loops) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return Interval{constant.getValue(), constant.getValue()};
  if (auto loop = dyn_cast<AffineDimExpr>(expr))
    return Interval{0, loops[loop.getPosition()] - 1};
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return failure();
  FailureOr<Interval> lhs = getInterval(binary.getLHS(), loops);
  FailureOr<Interval> rhs = getInterval(binary.getRHS(), loops);
  if (failed(lhs) || failed(rhs))
    return failure();
  auto [low, high] = *lhs;
  if (expr.getKind() == AffineExprKind::Add)
    return Interval{low + rhs->low, high + rhs->high};

  auto constant = dyn_cast<AffineConstantExpr>(binary.getRHS());
  if (!constant)
    return failure();
  int64_t k = constant.getValue();
  if (expr.getKind() == AffineExprKind::Mul)
    return k < 0 ? Interval{high * k, low * k} : Interval{low * k, high * k};
  if (k < 1)
    return failure();
  if (expr.getKind() == AffineExprKind::Mod)
    return Interval{0, low.getConstant() >= 0 ? Size::min(high, k - 1) : k - 1};
  int64_t bias = expr.getKind() == AffineExprKind::CeilDiv ? k - 1 : 0;
  return Interval{Size::quotient(low + bias, k),
                  Size::quotient(high + bias, k)};
}

/// Returns the size of each loop, which every axis that it indexes must have.
static Shape describeLoops(linalg::LinalgOp op, ShapeRule &rule) {
  Shape loops(op.getNumLoops());
  SmallVector<std::string> names(loops.size());
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    for (auto [axis, expr] : llvm::enumerate(map.getResults())) {
      auto loop = dyn_cast<AffineDimExpr>(expr);
      if (!loop)
        continue;
      unsigned i = loop.getPosition();
      Size size = Size::dim(operand.get(), static_cast<int64_t>(axis));
      std::string name = getAxisName(operand, axis);
      if (!names[i].empty()) {
        rule.requireEqual(size, name, loops[i], names[i]);
        continue;
      }
      loops[i] = size;
      names[i] = name;
    }
  }
  return loops;
}

static LogicalResult describe(linalg::LinalgOp op, ShapeRule &rule) {
  Shape loops = describeLoops(op, rule);
  Size shortestLoop = loops.empty() ? 1 : loops.front();
  for (const Size &loop : loops)
    shortestLoop = Size::min(shortestLoop, loop);

  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    for (auto [axis, expr] : llvm::enumerate(map.getResults())) {
      if (isa<AffineDimExpr>(expr))
        continue;
      FailureOr<Interval> indices = getInterval(expr, loops);
      if (failed(indices))
        return failure();
      auto [low, high] = *indices;
      Size size = Size::dim(operand.get(), static_cast<int64_t>(axis));
      std::string message = getAxisName(operand, axis) +
                            " has size {}, but is indexed from {} to {}";
      for (auto [lhs, rhs] : {std::pair(low, Size()), {size - 1, high}})
        rule.conditions.push_back({lhs,
                                   SizeCondition::AtLeast,
                                   rhs,
                                   message,
                                   {size, low, high},
                                   shortestLoop});
    }
  }
  addDestinations(cast<DestinationStyleOpInterface>(*op), rule);
  return success();
}

//===----------------------------------------------------------------------===//
// tensor
//===----------------------------------------------------------------------===//

static Shape requireSizes(ShapeRule &rule, ArrayRef<OpFoldResult> sizes,
                          StringRef role = "the size") {
  Shape shape;
  for (OpFoldResult size : sizes) {
    rule.requireNonNegative(Size::of(size),
                            role + " of axis " + Twine(shape.size()));
    shape.push_back(Size::of(size));
  }
  return shape;
}

/// Needs the slice to lie within `whole`, and returns its shape without the
/// `dropped` axes.
static Shape describeSlice(OffsetSizeAndStrideOpInterface op, Value whole,
                           const llvm::SmallBitVector &dropped,
                           ShapeRule &rule) {
  Shape offsets = requireSizes(rule, op.getMixedOffsets(), "the offset");
  Shape sizes = requireSizes(rule, op.getMixedSizes());
  Shape shape;
  for (auto [axis, offset, size, step, limit] : llvm::enumerate(
           offsets, sizes, op.getMixedStrides(), Size::shape(whole))) {
    if (!dropped[axis])
      shape.push_back(size);
    std::string message = "axis " + std::to_string(axis) +
                          " has size {}, but the slice takes {} from offset {}";
    auto require = [&](const Size &lhs, const Size &rhs, const Size &uses) {
      rule.conditions.push_back({lhs,
                                 SizeCondition::AtLeast,
                                 rhs,
                                 message,
                                 {limit, size, offset},
                                 uses});
    };
    // These are written so that no user's integer can make them overflow.
    Size stride = Size::of(step);
    if (stride == 1) {
      require(limit - offset, size, 1);
      continue;
    }
    Size after = limit - offset - 1, gaps = size - 1;
    if (stride.getConstant() > 0) {
      require(Size::quotient(after, stride), gaps, size);
      continue;
    }
    require(after, 0, size);
    require(Size::quotient(after, gaps), stride, gaps);
    require(stride, Size() - Size::quotient(offset, gaps), gaps);
  }
  return shape;
}

static void describe(tensor::InsertSliceOp op, ShapeRule &rule) {
  Shape shape = describeSlice(op, op.getDest(), op.getDroppedDims(), rule);
  for (int64_t axis : llvm::seq(std::ssize(shape)))
    rule.requireAxis(op.getSource(), axis, "the source", shape[axis],
                     "the slice's size");
  rule.addResult(Size::shape(op.getDest()));
}

static void describe(tensor::PadOp op, ShapeRule &rule) {
  Shape shape = Size::shape(op.getSource());
  for (auto [size, low, high] : llvm::zip(
           shape, requireSizes(rule, op.getMixedLowPad(), "the low padding"),
           requireSizes(rule, op.getMixedHighPad(), "the high padding")))
    size = size + low + high;
  rule.addResult(shape);
}

static void describe(tensor::ConcatOp op, ShapeRule &rule) {
  auto axis = static_cast<int64_t>(op.getDim());
  Shape shape = requireSameShape(rule, op->getOpOperands(), axis);
  for (Value input : op.getInputs().drop_front())
    shape[axis] = shape[axis] + Size::dim(input, axis);
  rule.addResult(shape);
}

static Size getProduct(ArrayRef<Size> shape, ArrayRef<int64_t> axes) {
  Size product = 1;
  for (int64_t axis : axes)
    product = product * shape[axis];
  return product;
}

/// Needs the product of `parts` to be at most `whole`, without computing it, as
/// it might wrap around to just that size.
static void requireNoOverflow(ShapeRule &rule, ArrayRef<Size> parts,
                              const Size &whole, size_t axis) {
  Size room = whole, smallest = parts.back();
  for (const Size &part : parts.drop_back()) {
    room = Size::quotient(room, part);
    smallest = Size::min(smallest, part);
  }
  rule.conditions.push_back(
      {room,
       SizeCondition::AtLeast,
       parts.back(),
       "axis " + std::to_string(axis) +
           " of the source has size {}, but the product of its parts overflows",
       {whole},
       smallest});
}

static void describe(tensor::ExpandShapeOp op, ShapeRule &rule) {
  Shape shape = requireSizes(rule, op.getMixedOutputShape());
  for (auto [axis, group] : llvm::enumerate(op.getReassociationIndices())) {
    rule.requireAxis(op.getSrc(), static_cast<int64_t>(axis), "the source",
                     getProduct(shape, group), "the product of its parts");
    Shape parts;
    for (int64_t part : group)
      if (shape[part] != 1)
        parts.push_back(shape[part]);
    if (parts.size() > 1)
      requireNoOverflow(rule, parts,
                        Size::dim(op.getSrc(), static_cast<int64_t>(axis)),
                        axis);
  }
  rule.addResult(shape);
}

static void describe(tensor::CollapseShapeOp op, ShapeRule &rule) {
  Shape source = Size::shape(op.getSrc()), shape;
  for (const ReassociationIndices &group : op.getReassociationIndices())
    shape.push_back(getProduct(source, group));
  if (shape.empty())
    for (int64_t axis : llvm::seq(std::ssize(source)))
      rule.requireAxis(op.getSrc(), axis, "the source", 1, "a single entry");
  rule.addResult(shape);
}

/// For ops that list the dynamic sizes of their result.
static void describeListedSizes(Operation *op, ValueRange sizes,
                                ShapeRule &rule) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  rule.addResult(requireSizes(
      rule, getMixedValues(type.getShape(), sizes, op->getContext())));
}

static void describeSameShapes(Operation *op, ShapeRule &rule) {
  Shape shape = requireSameShape(rule, op->getOpOperands());
  rule.results.append(op->getNumResults(), {shape, Type()});
}

LogicalResult jagged::populateDenseShapeRule(Operation *op, ShapeRule &rule) {
  auto isOtherShaped = [](Type type) {
    return isa<ShapedType>(type) && !isa<RankedTensorType>(type);
  };
  if (llvm::none_of(op->getResults(), isTensor) ||
      llvm::any_of(op->getResultTypes(), isOtherShaped) ||
      llvm::any_of(op->getOperandTypes(), isOtherShaped))
    return failure();
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return describe(structured, rule);

  TypeSwitch<Operation *>(op)
      .Case<tensor::InsertSliceOp, tensor::PadOp, tensor::ConcatOp,
            tensor::ExpandShapeOp, tensor::CollapseShapeOp>(
          [&](auto typed) { describe(typed, rule); })
      .Case([&](tensor::ExtractSliceOp slice) {
        rule.addResult(describeSlice(slice, slice.getSource(),
                                     slice.getDroppedDims(), rule));
      })
      .Case<tensor::EmptyOp, tensor::SplatOp>([&](auto typed) {
        describeListedSizes(op, typed.getDynamicSizes(), rule);
      })
      .Case([&](tensor::GenerateOp generate) {
        describeListedSizes(op, generate.getDynamicExtents(), rule);
      })
      .Case<tensor::CastOp, tensor::BitcastOp, linalg::SoftmaxOp>(
          [&](auto) { describeSameShapes(op, rule); })
      .Case([&](DestinationStyleOpInterface typed) {
        addDestinations(typed, rule);
      })
      .Default([&](Operation *) {
        if (op->hasTrait<OpTrait::Elementwise>())
          describeSameShapes(op, rule);
      });
  return failure(rule.results.empty());
}
