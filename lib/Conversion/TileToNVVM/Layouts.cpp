#include "Layouts.h"

#include "Ptx.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::tile;

static constexpr int64_t kLineBytes = SharedType::kLineBytes, kChunkBytes = 16;

Value tile::toWord(CodeBuilder &b, Operand index) {
  return b.convert(b.index(index), b.getI32Type());
}

Value tile::getLane(CodeBuilder &b) {
  return b.rem(toWord(b, gpu::ThreadIdOp::create(b, gpu::Dimension::x)), 32);
}

Value tile::addBytes(CodeBuilder &b, Value pointer, Operand bytes) {
  return b.createOrFold<LLVM::GEPOp>(pointer.getType(), b.getI8Type(), pointer,
                                     toWord(b, bytes));
}

/// Only threads read tiles of `f32`, so their chunks can be permuted in a way
/// that also spreads two chunks of four lines, or one of two panels, over the
/// banks.
SharedAddress::SharedAddress(CodeBuilder &b, SharedType type, Value tile,
                             Value line, Value position)
    : b(b), type(type), tile(tile) {
  Value bytes = b.mul(position, type.getElementBytes());
  Value panel = b.div(bytes, kLineBytes);
  Value key = type.getElementBytes() == 2
                  ? b.rem(line, 8)
                  : b.add(b.mul(b.rem(line, 4), 2),
                          b.rem(b.add(b.div(line, 4), panel), 2));
  offset =
      b.add(b.add(b.mul(panel, type.getPanelBytes()), b.mul(line, kLineBytes)),
            b.createOrFold<arith::XOrIOp>(b.rem(bytes, kLineBytes),
                                          b.mul(key, kChunkBytes)));
}

Value SharedAddress::get(int64_t lines, int64_t positions) const {
  int64_t bytes = positions * type.getElementBytes();
  int64_t panels = bytes / kLineBytes, flipped = bytes % kLineBytes;
  if (type.getElementBytes() == 4)
    flipped ^= panels % 2 * kChunkBytes;
  Value near = addBytes(
      b, tile, b.createOrFold<arith::XOrIOp>(offset, toWord(b, flipped)));
  return addBytes(b, near, panels * type.getPanelBytes() + lines * kLineBytes);
}

int64_t FragmentLayout::getNumElements() const {
  return columns == 1 ? rows / 8 : rows * columns / 32;
}

int64_t FragmentLayout::getRegister(int64_t row, int64_t column) const {
  if (columns == 1)
    return row / 8;
  int64_t block = row / 16 * (columns / 8) + column / 8;
  return (block * 4 + row / 8 % 2 * 2 + column % 2) >> isPacked();
}

void FragmentLayout::forEachElement(
    function_ref<void(int64_t, int64_t)> body) const {
  for (int64_t i = 0; i < getNumElements(); ++i) {
    if (columns == 1)
      body(i * 8, 0);
    else
      body(i / (columns / 2) * 16 + i / 2 % 2 * 8,
           i % (columns / 2) / 4 * 8 + i % 2);
  }
}

Value FragmentLayout::getElement(CodeBuilder &b, ValueRange registers,
                                 int64_t row, int64_t column) const {
  Value own = registers[getRegister(row, column)];
  return isPacked() ? b.createOrFold<vector::ExtractOp>(own, column % 2) : own;
}

/// LLVM would move a plain `truncf` up through selects and branches, and leave
/// the halves in a register each.
static Value packPair(CodeBuilder &b, Type type, ValueRange elements) {
  Values wide;
  for (Value element : elements)
    if (auto rounding = element.getDefiningOp<arith::TruncFOp>();
        rounding && rounding.getIn().getType().isF32())
      wide.push_back(rounding.getIn());
  if (wide.size() < 2)
    return vector::FromElementsOp::create(b, type, elements);
  constexpr auto kNearest = NVVM::FPRoundingMode::RN;
  if (elements[0].getType().isBF16())
    return NVVM::ConvertF32x2ToBF16x2Op::create(b, type, wide[1], wide[0],
                                                Value(), kNearest);
  return NVVM::ConvertF32x2ToF16x2Op::create(b, type, wide[1], wide[0], Value(),
                                             kNearest);
}

Values FragmentLayout::pack(CodeBuilder &b, ValueRange elements) const {
  if (!isPacked())
    return elements;
  Values pairs;
  for (size_t i = 0; i < elements.size(); i += 2)
    pairs.push_back(packPair(b, getRegisterType(), elements.slice(i, 2)));
  return pairs;
}

/// Each element adds a constant to these. LLVM would move all those sums out of
/// the loops, where they would take a register each.
std::pair<Value, Value> FragmentLayout::getLaneOffsets(CodeBuilder &b) {
  Value lane = b.rem(ptx::pin(b, getLane(b)), 32), row = b.div(lane, 4);
  return {row, b.mul(b.rem(lane, 4), 2)};
}

Value tile::getPair(CodeBuilder &b, FragmentType type, ValueRange registers,
                    int64_t row, int64_t column) {
  if (FragmentLayout layout(type); layout.isPacked())
    return registers[layout.getRegister(row, column)];
  return vector::FromElementsOp::create(
      b, VectorType::get(2, type.getElementType()),
      registers.slice(FragmentLayout(type).getRegister(row, column), 2));
}
