// Sums over rows.
//
// The plain way is to store each row's term and add them up afterwards. That
// costs rows times the size of the term, which is too much for the gradient of
// a shared table or weight. There the body yields the operands of the scatter
// or the product instead, and one flat op sums over rows and tokens at once.
// A scatter of attention's scores is left for its kernel to sum.

#include "EntryLowering.h"
#include "ExpandOps.h"
#include "JaggedDialect/Transforms/Attention/PairSum.h"
#include "JaggedDialect/Transforms/Decompose/DenseBuilder.h"
#include "ProductTerm.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::jagged;

namespace {
/// A result of the new `map_rows`, and what stands for it until that exists.
struct NewResult {
  RowResult description;
  Value yielded, standIn;
};

class RowSummer {
public:
  explicit RowSummer(MapRowsOp map)
      : map(map), before(map.getLoc(), OpBuilder(map)),
        body(map.getLoc(), OpBuilder(map.getBody()->getTerminator())),
        after(map.getLoc(), OpBuilder(map->getNextNode())) {}

  void run();

private:
  /// Whether `sizes` are known in front of the `map_rows`.
  bool areKnown(ArrayRef<Size> sizes);
  SmallVector<OpFoldResult> evaluate(ArrayRef<Size> sizes);
  std::optional<ProductTerm> matchProduct(Value term);
  bool hasFlatForm(Value term);

  Value addResult(const RowResult &description, Value yielded);
  Value addRowResult(Value yielded, ArrayRef<OpFoldResult> denseSizes,
                     Value partition = {});
  Value createPartition(Value tensor);
  /// The rows' parts of `tensors`, stacked or, if their axis 0 is ragged, end
  /// to end with zeros in any gaps.
  Values joinRows(ArrayRef<Value> tensors);

  Value sum(Value term);
  Value sumStoredTerms(Value term, ArrayRef<OpFoldResult> sizes);
  Value sumScatter(ScatterAddOp op);
  Value sumTiledScatter(ScatterAddOp op);
  Value sumProduct(const ProductTerm &product);
  Value sumLinearMap(linalg::LinalgOp op);

  MapRowsOp map;
  DenseBuilder before, body, after;
  SizeLabels labels;
  SmallVector<NewResult> results;
};
} // namespace

//===----------------------------------------------------------------------===//
// Kinds of term
//===----------------------------------------------------------------------===//

/// Whether `op` only adds, transposes and converts tensors of one size.
static bool isLinearMap(linalg::LinalgOp op) {
  auto isInput = [&](Value value) {
    return value.getParentBlock() == op.getBlock() &&
           !llvm::is_contained(op.getRegionOutputArgs(), value);
  };
  return op->getNumResults() == 1 &&
         llvm::all_of(op->getOperandTypes(), llvm::IsaPred<TensorType>) &&
         llvm::all_of(op.getIndexingMapsArray(),
                      [](AffineMap map) { return map.isPermutation(); }) &&
         llvm::all_of(*op.getBlock(), [&](Operation &scalar) {
           return isa<arith::AddFOp, arith::SubFOp, arith::NegFOp,
                      arith::ExtFOp, arith::TruncFOp, linalg::YieldOp>(
                      scalar) &&
                  llvm::all_of(scalar.getOperands(), isInput);
         });
}

/// Whether one row's term is larger than the factors of several tokens.
static bool outgrowsFactors(const ProductTerm &product) {
  constexpr int64_t kLargestStoredTerm = 256;
  linalg::LinalgOp op = product.op;
  LoopSet kept =
      getUnusedDimsBitVector(op.getIndexingMapMatchingResult(op->getResult(0)))
          .flip();
  Size termSize = 1;
  for (unsigned loop : kept.set_bits())
    termSize = termSize * product.loopSizes[loop];
  if (termSize.getConstant().value_or(INT64_MAX) <= kLargestStoredTerm)
    return false;
  return llvm::all_of(product.factors, [&](Value factor) {
    // Whether the term has an axis that the factor lacks.
    return kept.test(product.getLoopsOf(factor));
  });
}

std::optional<ProductTerm> RowSummer::matchProduct(Value term) {
  std::optional<ProductTerm> product = ProductTerm::match(term, labels);
  if (!product || !outgrowsFactors(*product))
    return std::nullopt;
  // Its factor, the weights of a softmax, is better not stored.
  if (std::optional<PairSum> sum = PairSum::match(term, labels);
      sum && sum->hasSoftmax(labels))
    return std::nullopt;
  Shape uniform = product->loopSizes;
  if (product->tokenLoop)
    uniform.erase(uniform.begin() + *product->tokenLoop);
  return areKnown(uniform) ? product : std::nullopt;
}

bool RowSummer::areKnown(ArrayRef<Size> sizes) {
  return llvm::none_of(sizes, [](const Size &size) {
    return size.hasLeaf(
        [](SizeLeaf leaf) { return bool(getDefiningMap(leaf.value)); });
  });
}

bool RowSummer::hasFlatForm(Value term) {
  auto hasKnownShape = [&](Value tensor) {
    return areKnown(labels.getShape(tensor));
  };
  Operation *op = term.getDefiningOp();
  if (!op || getDefiningMap(term) != map || !hasKnownShape(term))
    return false;
  if (auto cast = dyn_cast<tensor::CastOp>(op))
    return hasFlatForm(cast.getSource());
  if (auto scatter = dyn_cast<ScatterAddOp>(op))
    return PairSum::match(term, labels) ||
           llvm::all_of(
               Values{scatter.getIndices(), scatter.getUpdates()},
               [&](Value tensor) {
                 Shape shape = labels.getShape(tensor);
                 bool isList = scatter.getIndices().getType().getRank() > 0;
                 return areKnown(ArrayRef(shape).drop_front(isList ? 1 : 0));
               });
  if (auto linear = dyn_cast<linalg::LinalgOp>(op);
      linear && isLinearMap(linear))
    return llvm::all_of(linear.getDpsInputs(), hasKnownShape) &&
           llvm::any_of(linear.getDpsInputs(),
                        [&](Value input) { return hasFlatForm(input); });
  return matchProduct(term).has_value();
}

//===----------------------------------------------------------------------===//
// New results
//===----------------------------------------------------------------------===//

SmallVector<OpFoldResult> RowSummer::evaluate(ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, [&](const Size &size) {
    return size.materialize(before, before.getLoc());
  });
}

Value RowSummer::addResult(const RowResult &description, Value yielded) {
  Value standIn = UnrealizedConversionCastOp::create(
                      before, TypeRange(description.type), ValueRange())
                      .getResult(0);
  results.push_back({description, yielded, standIn});
  return standIn;
}

Value RowSummer::addRowResult(Value yielded, ArrayRef<OpFoldResult> denseSizes,
                              Value partition) {
  auto type = cast<RankedTensorType>(yielded.getType());
  SmallVector<int64_t> shape = {ShapedType::kDynamic};
  llvm::append_range(shape, type.getShape().take_back(denseSizes.size()));
  RowResult result{partition ? RowKind::Over : RowKind::PerRow,
                   type.clone(shape), partition};
  for (auto [declared, size] :
       llvm::zip_equal(result.getDenseShape(), denseSizes))
    if (ShapedType::isDynamic(declared))
      result.sizes.push_back(before.index(size));
  return addResult(result, yielded);
}

/// A partition whose rows are as long as axis 0 of `tensor`.
Value RowSummer::createPartition(Value tensor) {
  Type i64 = before.getI64Type();
  Value lengths =
      before.mapRows(map.getRows(), map.getRowInputs(), RowKind::PerRow,
                     RankedTensorType::get({ShapedType::kDynamic}, i64), {},
                     [&](DenseBuilder &b, Value row, ValueRange inputs) {
                       IRMapping mapping;
                       mapping.map(map.getRowIndex(), row);
                       mapping.map(map.getRowArguments(), inputs);
                       for (Operation &op : map.getBody()->without_terminator())
                         b.clone(op, mapping);
                       Value length =
                           b.index(b.size(mapping.lookupOrDefault(tensor), 0));
                       return b.filled({}, b.convert(length, i64));
                     });
  Value total =
      TotalOp::create(before, before.getIndexType(), lengths, /*lengths=*/true);
  return PartitionOp::create(before, before.getType<PartitionType>(), total,
                             lengths, /*lengths=*/true, /*exact=*/true);
}

/// A tensor in the body of `map` that is as long as the row of `partition`.
static Value findRowOver(MapRowsOp map, Value partition) {
  if (std::optional<Size> length = getRowLength(map, partition))
    for (Value row : map.getRowArguments())
      if (cast<ShapedType>(row.getType()).getRank() &&
          Size::dim(row, 0) == *length)
        return row;
  for (auto [row, result] :
       llvm::zip(map.getYieldedValues(), map.getRowResults()))
    if (result.partition == partition)
      return row;
  llvm_unreachable("only these bound a size");
}

Values RowSummer::joinRows(ArrayRef<Value> tensors) {
  Value partition, row;
  Shape leading = labels.getShape(tensors.front());
  if (!leading.empty() && !llvm::all_of(tensors, [&](Value tensor) {
        return areKnown(labels.getShape(tensor));
      })) {
    partition = labels.findBoundingPartition(map, leading[0]);
    if (partition)
      row = findRowOver(map, partition);
    else
      partition = createPartition(tensors.front());
  }
  return llvm::map_to_vector(tensors, [&](Value tensor) {
    Shape shape = labels.getShape(tensor);
    if (row && shape[0] != labels.getShape(row)[0])
      tensor = body.padTo(tensor, body.size(row, 0));
    return addRowResult(tensor,
                        evaluate(ArrayRef(shape).drop_front(partition ? 1 : 0)),
                        partition);
  });
}

//===----------------------------------------------------------------------===//
// Sums
//===----------------------------------------------------------------------===//

Value RowSummer::sumStoredTerms(Value term, ArrayRef<OpFoldResult> sizes) {
  Value zeros =
      after.filled(sizes, after.constant(getElementTypeOrSelf(term), 0));
  if (isZeroConstant(term))
    return zeros;
  Value terms = addRowResult(term, sizes);
  return after.reduce(terms, 0, zeros, [](DenseBuilder &b, ValueRange x) {
    return b.add(x[0], x[1]);
  });
}

Value RowSummer::sumScatter(ScatterAddOp op) {
  Type i64 = body.getI64Type();
  Value count = body.index(body.size(op.getDest(), 0));
  Value indices = op.getIndices();
  if (!op.getDrop())
    indices = checkIndices(body, indices, count);
  // Counted from 1, so that the zeros in slack are dropped.
  Value shifted = body.map(body.sizes(indices), i64, indices,
                           [&](DenseBuilder &b, ValueRange x) {
                             return b.add(b.convert(x[0], i64), 1);
                           });
  Values flat = joinRows({shifted, op.getUpdates()});
  Value flatIndices =
      after.map(after.sizes(flat[0]), i64, flat[0],
                [](DenseBuilder &b, ValueRange x) { return b.sub(x[0], 1); });
  Value dest = sum(op.getDest());
  return ScatterAddOp::create(after, dest.getType(), flat[1], dest, flatIndices,
                              /*drop=*/true);
}

Value RowSummer::sumTiledScatter(ScatterAddOp op) {
  Type element = op.getType().getElementType();
  if (!op.getDrop()) {
    // Left in `op`, a second check would outlive it and be stored.
    DenseBuilder b(op.getLoc(), OpBuilder(op));
    op.getIndicesMutable().assign(
        checkIndices(b, op.getIndices(), b.index(b.size(op.getDest(), 0))));
    op.setDrop(true);
  }
  auto marked = cast<ScatterAddOp>(body.clone(*op));
  marked->setAttr(kSummedAttr, body.getUnitAttr());
  SmallVector<OpFoldResult> sizes = evaluate(labels.getShape(op));
  marked.getDestMutable().assign(before.castTo(
      before.filled(sizes, before.constant(element, 0)), op.getType()));
  RowResult result{RowKind::Summed, cast<RankedTensorType>(op.getType())};
  for (auto [declared, size] : llvm::zip_equal(op.getType().getShape(), sizes))
    if (ShapedType::isDynamic(declared))
      result.sizes.push_back(before.index(size));
  Value total = addResult(result, marked);
  if (isZeroConstant(op.getDest()))
    return total;
  return after.map(
      sizes, element, {total, sum(op.getDest())},
      [](DenseBuilder &b, ValueRange x) { return b.add(x[0], x[1]); });
}

Value RowSummer::sumProduct(const ProductTerm &product) {
  linalg::LinalgOp op = product.op;
  // Without a token loop to run on through all rows, the rows are a new loop.
  unsigned rowLoop = product.tokenLoop.value_or(op.getNumLoops());
  unsigned numLoops = std::max(op.getNumLoops(), rowLoop + 1);
  Values factors;
  SmallVector<AffineMap> maps;
  LoopSet covered(numLoops);
  for (auto [number, factor] : llvm::enumerate(product.factors)) {
    LoopSet own = product.getLoopsOf(factor);
    SmallVector<unsigned> loops = {rowLoop};
    // A loop that neither factor depends on still needs its size.
    for (unsigned loop : llvm::seq(op.getNumLoops()))
      if (loop != rowLoop && (own[loop] || (number == 1 && !covered[loop])))
        loops.push_back(loop);
    covered |= own;
    factors.push_back(product.buildFactor(
        body, factor, ArrayRef(loops).drop_front(product.tokenLoop ? 0 : 1)));
    maps.push_back(
        AffineMap::getMultiDimMapWithTargets(numLoops, loops, op.getContext()));
  }

  Value term = op->getResult(0);
  maps.push_back(AffineMap::get(
      numLoops, 0,
      op.getIndexingMapMatchingResult(op->getResult(0)).getResults(),
      op.getContext()));
  SmallVector<utils::IteratorType> iterators = op.getIteratorTypesArray();
  iterators.resize(numLoops, utils::IteratorType::reduction);
  Value init =
      product.accumulates
          ? sum(op.getDpsInits().front())
          : after.filled(evaluate(labels.getShape(term)),
                         after.constant(getElementTypeOrSelf(term), 0));
  return linalg::GenericOp::create(
             after, init.getType(), joinRows(factors), init, maps, iterators,
             [](OpBuilder &builder, Location loc, ValueRange x) {
               DenseBuilder b(loc, builder);
               Value lhs = b.convert(x[0], x[2].getType());
               Value rhs = b.convert(x[1], x[2].getType());
               linalg::YieldOp::create(
                   b, b.add(x[2], arith::MulFOp::create(b, lhs, rhs)));
             })
      .getResult(0);
}

Value RowSummer::sumLinearMap(linalg::LinalgOp op) {
  Value term = op->getResult(0);
  IRMapping mapping;
  for (Value input : op.getDpsInputs())
    if (!mapping.contains(input))
      mapping.map(input, sum(input));
  Value empty = after.castTo(
      tensor::EmptyOp::create(after, evaluate(labels.getShape(term)),
                              getElementTypeOrSelf(term)),
      term.getType());
  auto copy = cast<linalg::LinalgOp>(after.clone(*op, mapping));
  copy.setDpsInitOperand(0, empty);
  return copy->getResult(0);
}

/// The shape of `term` must be known in front of the `map_rows`.
Value RowSummer::sum(Value term) {
  Operation *op = term.getDefiningOp();
  Value total;
  if (!hasFlatForm(term))
    total = sumStoredTerms(term, evaluate(labels.getShape(term)));
  else if (auto cast = dyn_cast<tensor::CastOp>(op))
    total = sum(cast.getSource());
  else if (auto scatter = dyn_cast<ScatterAddOp>(op))
    total = PairSum::match(term, labels) ? sumTiledScatter(scatter)
                                         : sumScatter(scatter);
  else if (std::optional<ProductTerm> product = matchProduct(term))
    total = sumProduct(*product);
  else
    total = sumLinearMap(llvm::cast<linalg::LinalgOp>(op));
  return after.castTo(total, term.getType());
}

void RowSummer::run() {
  Values replacements;
  for (auto [result, term] :
       llvm::zip_equal(map.getRowResults(), map.getYieldedValues())) {
    if (result.kind != RowKind::Summed) {
      replacements.push_back(addResult(result, term));
      continue;
    }
    Value total =
        hasFlatForm(term)
            ? sum(term)
            : sumStoredTerms(term, getMixedValues(result.type.getShape(),
                                                  result.sizes, before));
    replacements.push_back(after.castTo(total, result.type));
  }

  auto rebuilt =
      MapRowsOp::create(before, map.getRows(), map.getRowInputs(),
                        llvm::map_to_vector(results, [](const NewResult &r) {
                          return r.description;
                        }));
  rebuilt.getRegion().takeBody(map.getRegion());
  rebuilt.getBody()->getTerminator()->setOperands(llvm::map_to_vector(
      results, [](const NewResult &r) { return r.yielded; }));
  map->replaceAllUsesWith(replacements);
  map.erase();
  for (auto [result, value] : llvm::zip_equal(results, rebuilt.getResults())) {
    result.standIn.replaceAllUsesWith(value);
    result.standIn.getDefiningOp()->erase();
  }
}

void jagged::expandSummedResults(MapRowsOp map) {
  if (llvm::is_contained(map.getResultKinds(),
                         static_cast<int32_t>(RowKind::Summed)))
    RowSummer(map).run();
}
