// Ops on fragments, other than products.

#include "Patterns.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::tile;

static Values lowerSplat(CodeBuilder &b, SplatOp op, Operands<SplatOp>) {
  FragmentLayout layout(op.getType());
  return Values(layout.getNumRegisters(),
                layout.pack(b, Values(2, op.getValue()))[0]);
}

static FragmentLayout getLayout(Value fragment) {
  return FragmentLayout(cast<FragmentType>(fragment.getType()));
}

static Values lowerMap(CodeBuilder &b, MapOp op, Operands<MapOp> operands) {
  Block &body = *op.getBody();
  bool isColumn = cast<FragmentType>(op.getType(0)).getColumns() == 1;
  auto [laneRow, laneColumn] = FragmentLayout::getLaneOffsets(b);
  laneRow = b.convert(laneRow, b.getIndexType());
  laneColumn = isColumn ? b.index(0) : b.convert(laneColumn, b.getIndexType());
  SmallVector<Values> results(op.getNumResults());
  getLayout(op.getResult(0)).forEachElement([&](int64_t row, int64_t column) {
    Values arguments = {b.add(laneRow, row), b.add(laneColumn, column)};
    for (auto [input, registers] :
         llvm::zip_equal(op.getInputs(), operands.getInputs()))
      arguments.push_back(
          getLayout(input).getElement(b, registers, row, column));
    IRMapping mapping;
    mapping.map(body.getArguments(), arguments);
    for (Operation &nested : body.without_terminator())
      b.clone(nested, mapping);
    for (auto [result, element] :
         llvm::zip_equal(results, body.getTerminator()->getOperands()))
      result.push_back(mapping.lookupOrDefault(element));
  });
  Values all;
  for (auto [result, elements] : llvm::zip_equal(op.getResults(), results))
    all.append(getLayout(result).pack(b, elements));
  return all;
}

static Values lowerReduce(CodeBuilder &b, ReduceOp op,
                          Operands<ReduceOp> operands) {
  auto combine = [&](Value lhs, Value rhs) {
    return vector::makeArithReduction(b, b.getLoc(), op.getKind(), lhs, rhs);
  };
  FragmentLayout source = getLayout(op.getSource()), result = getLayout(op);
  Values totals(result.getNumRegisters());
  source.forEachElement([&](int64_t row, int64_t column) {
    Value element = operands.getSource()[source.getRegister(row, column)];
    Value &total = totals[result.getRegister(row, 0)];
    total = total ? combine(total, element) : element;
  });
  for (Value &total : totals)
    for (int32_t offset : {1, 2})
      total = combine(total, gpu::ShuffleOp::create(b, total, offset, 32,
                                                    gpu::ShuffleMode::XOR)
                                 .getShuffleResult());
  return totals;
}

static Values lowerStore(CodeBuilder &b, StoreOp op,
                         Operands<StoreOp> operands) {
  SharedType type = op.getTile().getType();
  auto [laneRow, laneColumn] = FragmentLayout::getLaneOffsets(b);
  SharedAddress address(b, type, operands.getTile()[0], laneRow, laneColumn);
  for (int64_t row = 0; row < type.getRows(); row += 8) {
    for (int64_t column = 0; column < type.getColumns(); column += 8) {
      Value pair = getPair(b, op.getSource().getType(), operands.getSource(),
                           op.getRow() + row, op.getColumn() + column);
      LLVM::StoreOp::create(b, pair, address.get(row, column),
                            2 * type.getElementBytes());
    }
  }
  return {};
}

void tile::populateFragmentPatterns(const TypeConverter &converter,
                                    RewritePatternSet &patterns) {
  patterns.add<Lowering<SplatOp, lowerSplat>, Lowering<MapOp, lowerMap>,
               Lowering<ReduceOp, lowerReduce>, Lowering<StoreOp, lowerStore>>(
      converter, patterns.getContext());
}
