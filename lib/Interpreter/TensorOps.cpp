// The `tensor` dialect.

#include "Frame.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <cmath>

namespace mlir::jagged::interp {

/// The shape of `type`, with `dynamicSizes` in place of each `?`.
static Shape getShape(Frame &frame, RankedTensorType type,
                      ValueRange dynamicSizes) {
  Shape shape(type.getShape());
  auto next = dynamicSizes.begin();
  for (int64_t &size : shape)
    if (ShapedType::isDynamic(size))
      size = frame.integer(*next++);
  return shape;
}

static LogicalResult fill(Frame &frame, Value result, ValueRange dynamicSizes,
                          Scalar value) {
  auto type = cast<RankedTensorType>(result.getType());
  FailureOr<Tensor> tensor =
      frame.define(result, getShape(frame, type, dynamicSizes));
  if (succeeded(tensor))
    llvm::fill(*tensor, value);
  return tensor;
}

static LogicalResult evaluate(Frame &frame, tensor::EmptyOp op) {
  // Not zeros, so that a program that reads them shows it.
  Scalar poison = isa<FloatType>(op.getType().getElementType())
                      ? Scalar{.f = NAN}
                      : Scalar{.i = -1};
  return fill(frame, op, op.getDynamicSizes(), poison);
}

static LogicalResult evaluate(Frame &frame, tensor::SplatOp op) {
  return fill(frame, op, op.getDynamicSizes(), frame.scalar(op.getInput()));
}

static LogicalResult evaluate(Frame &frame, tensor::FromElementsOp op) {
  FailureOr<Tensor> result = frame.define(op, op.getType().getShape());
  if (succeeded(result))
    llvm::transform(op.getElements(), result->begin(),
                    [&](Value element) { return frame.scalar(element); });
  return result;
}

/// Sets each element of `result` that is `wanted` to what `body` yields for
/// its index.
static LogicalResult generate(Frame &frame, Block &body, const Tensor &result,
                              function_ref<bool(ArrayRef<int64_t>)> wanted) {
  Shape index(result.getRank());
  for (Scalar &element : result) {
    if (wanted(index)) {
      for (auto [argument, position] :
           llvm::zip_equal(body.getArguments(), index))
        frame.scalar(argument).i = position;
      if (failed(frame.run(body)))
        return failure();
      element = frame.scalar(body.getTerminator()->getOperand(0));
    }
    nextIndex(index, result.getShape());
  }
  return success();
}

static LogicalResult evaluate(Frame &frame, tensor::GenerateOp op) {
  FailureOr<Tensor> result =
      frame.define(op, getShape(frame, op.getType(), op.getDynamicExtents()));
  if (failed(result))
    return failure();
  return generate(frame, op.getBody().front(), *result,
                  [](ArrayRef<int64_t>) { return true; });
}

static LogicalResult evaluate(Frame &frame, tensor::DimOp op) {
  const Tensor &source = frame.tensor(op.getSource());
  int64_t axis = frame.integer(op.getIndex());
  if (axis < 0 || axis >= source.getRank())
    return op.emitOpError("axis ")
           << axis << " is out of range [0, " << source.getRank() << ")";
  frame.scalar(op).i = source.dim(axis);
  return success();
}

static FailureOr<Scalar *> locate(Frame &frame, Operation *op,
                                  const Tensor &tensor, ValueRange indices) {
  int64_t offset = 0;
  for (auto [operand, size] : llvm::zip_equal(indices, tensor.getShape())) {
    int64_t index = frame.scalar(operand).i;
    if (index < 0 || index >= size)
      return op->emitOpError("index ")
             << index << " is out of range [0, " << size << ")";
    offset = offset * size + index;
  }
  return &tensor[offset];
}

static LogicalResult evaluate(Frame &frame, tensor::ExtractOp op) {
  FailureOr<Scalar *> element =
      locate(frame, op, frame.tensor(op.getTensor()), op.getIndices());
  if (succeeded(element))
    frame.scalar(op) = **element;
  return element;
}

static LogicalResult evaluate(Frame &frame, tensor::InsertOp op) {
  FailureOr<Tensor> result = frame.defineCopy(op, frame.tensor(op.getDest()));
  if (failed(result))
    return failure();
  FailureOr<Scalar *> element = locate(frame, op, *result, op.getIndices());
  if (succeeded(element))
    **element = frame.scalar(op.getScalar());
  return element;
}

//===----------------------------------------------------------------------===//
// Slices
//===----------------------------------------------------------------------===//

namespace {
struct Slice {
  Shape offsets, sizes, strides;

  /// The sizes without the axes of size 1 that are `dropped`.
  Shape getShape(const llvm::SmallBitVector &dropped) const {
    Shape shape;
    for (auto [axis, size] : llvm::enumerate(sizes))
      if (!dropped[axis])
        shape.push_back(size);
    return shape;
  }

  /// Pairs the elements of `part` with those that it covers in `whole`.
  void zip(const Tensor &part, const Tensor &whole,
           function_ref<void(Scalar &inPart, Scalar &inWhole)> visit) const {
    Shape index(sizes.size());
    for (Scalar &element : part) {
      int64_t position = 0;
      for (int64_t axis = 0; axis < whole.getRank(); ++axis)
        position = position * whole.dim(axis) + offsets[axis] +
                   index[axis] * strides[axis];
      visit(element, whole[position]);
      nextIndex(index, sizes);
    }
  }

  void write(const Tensor &part, const Tensor &whole) const {
    zip(part, whole, [](Scalar &inPart, Scalar &inWhole) { inWhole = inPart; });
  }
};
} // namespace

static FailureOr<Slice>
getSlice(Frame &frame, OffsetSizeAndStrideOpInterface op, const Tensor &whole) {
  Slice slice{frame.integers(op.getMixedOffsets()),
              frame.integers(op.getMixedSizes()),
              frame.integers(op.getMixedStrides())};
  for (auto [axis, offset, size, stride, bound] : llvm::enumerate(
           slice.offsets, slice.sizes, slice.strides, whole.getShape())) {
    int64_t last = 0;
    if ((size == 0 && offset >= 0 && (offset <= bound || stride != 1)) ||
        (size > 0 && !llvm::MulOverflow(size - 1, stride, last) &&
         !llvm::AddOverflow(last, offset, last) &&
         std::min(offset, last) >= 0 && std::max(offset, last) < bound))
      continue;
    return op->emitOpError("slice of size ")
           << size << " at offset " << offset << " with stride " << stride
           << " is out of range [0, " << bound << ") in axis " << axis;
  }
  return slice;
}

static LogicalResult evaluate(Frame &frame, tensor::ExtractSliceOp op) {
  const Tensor &source = frame.tensor(op.getSource());
  FailureOr<Slice> slice = getSlice(frame, op, source);
  if (failed(slice))
    return failure();
  FailureOr<Tensor> result =
      frame.define(op, slice->getShape(op.getDroppedDims()));
  if (succeeded(result))
    slice->zip(*result, source,
               [](Scalar &inPart, Scalar &inWhole) { inPart = inWhole; });
  return result;
}

static LogicalResult evaluate(Frame &frame, tensor::InsertSliceOp op) {
  const Tensor &source = frame.tensor(op.getSource());
  const Tensor &dest = frame.tensor(op.getDest());
  FailureOr<Slice> slice = getSlice(frame, op, dest);
  if (failed(slice) || failed(checkShape(op, "a source", source.getShape(),
                                         slice->getShape(op.getDroppedDims()))))
    return failure();
  FailureOr<Tensor> result = frame.defineCopy(op, dest);
  if (succeeded(result))
    slice->write(source, *result);
  return result;
}

static LogicalResult evaluate(Frame &frame, tensor::PadOp op) {
  const Tensor &source = frame.tensor(op.getSource());
  Slice inside{frame.integers(op.getMixedLowPad()), Shape(source.getShape()),
               Shape(source.getRank(), 1)};
  Shape high = frame.integers(op.getMixedHighPad()), shape = inside.sizes;
  for (auto [size, before, after] :
       llvm::zip_equal(shape, inside.offsets, high))
    if (before < 0 || after < 0 || llvm::AddOverflow(size, before, size) ||
        llvm::AddOverflow(size, after, size))
      return op.emitOpError("cannot pad by ") << before << " and " << after;
  FailureOr<Tensor> result = frame.define(op, shape);
  if (failed(result))
    return failure();
  inside.write(source, *result);
  return generate(frame, *op.getBody(), *result, [&](ArrayRef<int64_t> index) {
    for (auto [i, offset, size] :
         llvm::zip(index, inside.offsets, inside.sizes))
      if (i < offset || i >= offset + size)
        return true;
    return false;
  });
}

static LogicalResult evaluate(Frame &frame, tensor::ConcatOp op) {
  auto axis = static_cast<int64_t>(op.getDim());
  Shape shape(frame.tensor(op.getInputs().front()).getShape());
  int64_t total = 0;
  for (auto [number, input] : llvm::enumerate(op.getInputs())) {
    const Tensor &part = frame.tensor(input);
    shape[axis] = part.dim(axis);
    if (failed(
            checkShape(op, "operand " + Twine(number), part.getShape(), shape)))
      return failure();
    if (llvm::AddOverflow(total, part.dim(axis), total))
      return op.emitOpError("has a size that does not fit i64");
  }
  shape[axis] = total;
  FailureOr<Tensor> result = frame.define(op, shape);
  if (failed(result))
    return failure();
  Slice slice{Shape(shape.size(), 0), {}, Shape(shape.size(), 1)};
  for (Value input : op.getInputs()) {
    const Tensor &part = frame.tensor(input);
    slice.sizes = Shape(part.getShape());
    slice.write(part, *result);
    slice.offsets[axis] += part.dim(axis);
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Reshapes
//===----------------------------------------------------------------------===//

static Shape collapse(ArrayRef<int64_t> shape,
                      ArrayRef<ReassociationIndices> groups) {
  return llvm::map_to_vector<4>(groups, [&](const ReassociationIndices &group) {
    return llvm::product_of(shape.slice(group.front(), group.size()));
  });
}

static LogicalResult reshape(Frame &frame, Value result, const Tensor &source,
                             ArrayRef<int64_t> shape) {
  if (countElements(shape) != source.size())
    return result.getDefiningOp()->emitOpError("cannot reshape ")
           << formatShape(source.getShape()) << " to " << formatShape(shape);
  return frame.bind(result, source.view(0, shape));
}

static LogicalResult evaluate(Frame &frame, tensor::CollapseShapeOp op) {
  const Tensor &source = frame.tensor(op.getSrc());
  return reshape(frame, op, source,
                 collapse(source.getShape(), op.getReassociationIndices()));
}

static LogicalResult evaluate(Frame &frame, tensor::ExpandShapeOp op) {
  const Tensor &source = frame.tensor(op.getSrc());
  Shape shape = frame.integers(op.getMixedOutputShape());
  if (failed(reshape(frame, op, source, shape)))
    return failure();
  return checkShape(op, "a source", source.getShape(),
                    collapse(shape, op.getReassociationIndices()));
}

static LogicalResult evaluate(Frame &frame, tensor::ReshapeOp op) {
  Shape shape;
  for (Scalar size : frame.tensor(op.getShape()))
    shape.push_back(size.i);
  return reshape(frame, op, frame.tensor(op.getSource()), shape);
}

static LogicalResult evaluate(Frame &frame, tensor::CastOp op) {
  frame[op].argument = frame[op.getSource()].argument;
  return frame.bind(op, frame.tensor(op.getSource()));
}

Step prepareTensorOp(Frame &frame, Operation *op) {
  using namespace tensor;
  return prepareAnyOf<CastOp, CollapseShapeOp, ConcatOp, DimOp, EmptyOp,
                      ExpandShapeOp, ExtractOp, ExtractSliceOp, FromElementsOp,
                      GenerateOp, InsertOp, InsertSliceOp, PadOp, ReshapeOp,
                      SplatOp>(frame, op);
}

} // namespace mlir::jagged::interp
