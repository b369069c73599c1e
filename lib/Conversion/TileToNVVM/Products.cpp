// Products, by `mma.sync` and by `wgmma`.
//
// Both go along k in *slices* of 32 bytes. An operand is *K-major* if its lines
// in shared memory run along k. Its other axis is its *free* one.

#include "Patterns.h"
#include "Ptx.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::tile;

static constexpr int64_t kSliceBytes = 32;

static Values unpack(CodeBuilder &b, Value fields) {
  int64_t count = cast<LLVM::LLVMStructType>(fields.getType()).getBody().size();
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t i) -> Value {
    return LLVM::ExtractValueOp::create(b, fields, i);
  });
}

static Type getQuadType(Type field) {
  return LLVM::LLVMStructType::getLiteral(field.getContext(),
                                          SmallVector(4, field));
}

/// The four words that hold 16 rows of a slice of a fragment.
static Values packSlice(CodeBuilder &b, FragmentType type, ValueRange registers,
                        int64_t row, int64_t k) {
  return llvm::map_to_vector(llvm::seq(4), [&](int word) -> Value {
    return LLVM::BitcastOp::create(
        b, b.getI32Type(),
        getPair(b, type, registers, row + word % 2 * 8, k + word / 2 * 8));
  });
}

namespace {
/// An operand in shared memory, from `first` on along its free axis.
struct Factor {
  Factor(CodeBuilder &b, Value operand, Value tile, Value first, bool isLhs)
      : type(cast<SharedType>(operand.getType())), tile(tile),
        first(toWord(b, first)), isLhs(isLhs),
        isKMajor(isLhs != type.getTransposed()) {}

  SharedType type;
  Value tile, first;
  bool isLhs, isKMajor;
};

/// Brings blocks of 16 by one slice to registers. Each of a block's four words
/// is from one half of each axis, in the order in which `mma.sync` takes them.
class BlockLoader {
public:
  BlockLoader(CodeBuilder &b, const Factor &factor);
  Values load(int64_t free, int64_t k) const;

private:
  /// `ldmatrix` transposes only 16-bit elements.
  bool usesMatrixLoads() const {
    return factor.isKMajor || factor.type.getElementBytes() == 2;
  }

  CodeBuilder &b;
  Factor factor;
  /// This lane's address, or without matrix loads one for each half of k.
  SmallVector<SharedAddress, 2> addresses;
};
} // namespace

//===----------------------------------------------------------------------===//
// mma.sync
//===----------------------------------------------------------------------===//

BlockLoader::BlockLoader(CodeBuilder &b, const Factor &factor)
    : b(b), factor(factor) {
  int64_t halfSlice = kSliceBytes / 2 / factor.type.getElementBytes();
  Value lane = getLane(b);
  auto addAddress = [&](Value free, Value k) {
    free = b.add(factor.first, free);
    addresses.emplace_back(b, factor.type, factor.tile,
                           factor.isKMajor ? free : k,
                           factor.isKMajor ? k : free);
  };
  if (!usesMatrixLoads()) {
    Value free = b.div(lane, 4);
    for (int64_t k : {int64_t{0}, halfSlice})
      addAddress(free, b.add(b.rem(lane, 4), k));
    return;
  }
  // Each eight lanes point at the lines of one word.
  Value fast = b.rem(b.div(lane, 8), 2), slow = b.div(lane, 16);
  Value free = b.mul(factor.isLhs ? fast : slow, 8);
  Value k = b.mul(factor.isLhs ? slow : fast, halfSlice);
  Value &line = factor.isKMajor ? free : k;
  line = b.add(line, b.rem(lane, 8));
  addAddress(free, k);
}

Values BlockLoader::load(int64_t free, int64_t k) const {
  Type word = b.getI32Type();
  if (!usesMatrixLoads())
    return llvm::map_to_vector(llvm::seq(4), [&](int i) -> Value {
      int fast = i % 2, slow = i / 2;
      return LLVM::LoadOp::create(
          b, word,
          addresses[factor.isLhs ? slow : fast].get(
              k, free + (factor.isLhs ? fast : slow) * 8));
    });
  return unpack(
      b, NVVM::LdMatrixOp::create(
             b, getQuadType(word),
             factor.isKMajor ? addresses[0].get(free, k)
                             : addresses[0].get(k, free),
             4, factor.isKMajor ? NVVM::MMALayout::row : NVVM::MMALayout::col,
             b.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8),
             NVVM::LdStMatrixEltType::B16));
}

/// Gives words the types that `nvvm.mma.sync` wants for `element`.
static Values toOperand(CodeBuilder &b, Values words, Type element) {
  for (Value &word : words) {
    if (element.isF16())
      word = LLVM::BitcastOp::create(b, VectorType::get(2, element), word);
    else if (element.isF32())
      word = NVVM::ConvertFloatToTF32Op::create(
          b, b.getI32Type(), LLVM::BitcastOp::create(b, element, word),
          NVVM::FPRoundingMode::RNA);
  }
  return words;
}

static Values lowerMma(CodeBuilder &b, MmaOp op, Operands<MmaOp> operands) {
  SharedType rhsType = op.getRhs().getType();
  Type element = rhsType.getElementType();
  NVVM::MMATypes ptxType = element.isF32()   ? NVVM::MMATypes::tf32
                           : element.isF16() ? NVVM::MMATypes::f16
                                             : NVVM::MMATypes::bf16;
  int64_t slice = kSliceBytes / rhsType.getElementBytes();
  BlockLoader rhs(b, {b, op.getRhs(), operands.getRhs()[0], op.getColumn(),
                      /*isLhs=*/false});
  std::optional<BlockLoader> lhs;
  if (op.getRow())
    lhs.emplace(b, Factor(b, op.getLhs(), operands.getLhs()[0], op.getRow(),
                          /*isLhs=*/true));

  FragmentType type = op.getType();
  Values sums = operands.getSums();
  auto addBlock = [&](int64_t row, int64_t column, ValueRange left,
                      ValueRange right) {
    auto block = MutableArrayRef(sums).slice(
        FragmentLayout(type).getRegister(row, column), 4);
    Value result = NVVM::MmaOp::create(
        b, getQuadType(b.getF32Type()), left, right, block, {16, 8, slice},
        std::nullopt, std::nullopt, std::array{ptxType, ptxType},
        std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
    llvm::copy(unpack(b, result), block.begin());
  };
  for (int64_t k = 0; k < rhsType.getRows(); k += slice) {
    SmallVector<Values> left;
    for (int64_t row = 0; row < type.getRows(); row += 16)
      left.push_back(toOperand(
          b,
          lhs ? lhs->load(row, k)
              : packSlice(b, cast<FragmentType>(op.getLhs().getType()),
                          operands.getLhs(), row, k),
          element));
    for (int64_t column = 0; column < type.getColumns(); column += 16) {
      Values right = toOperand(b, rhs.load(column, k), element);
      for (int64_t half : {0, 1})
        for (int64_t row = 0; row < type.getRows(); row += 16)
          addBlock(row, column + half * 8, left[row / 16],
                   ArrayRef(right).slice(half * 2, 2));
    }
  }
  return sums;
}

//===----------------------------------------------------------------------===//
// wgmma
//===----------------------------------------------------------------------===//

/// A descriptor holds a slice's address and two distances, in units of 16
/// bytes: from one panel to the next, and from one line to the eighth after it.
static SmallVector<ptx::Slice> describeSlices(CodeBuilder &b,
                                              const Factor &factor) {
  constexpr int64_t kUnit = 16, kAddressLimit = 1 << 14;
  constexpr int64_t kSwizzle128 = int64_t{1} << 62;
  constexpr int64_t kLineBytes = SharedType::kLineBytes;
  SharedType type = factor.type;
  int64_t width = type.getPanelWidth(), panelBytes = type.getPanelBytes();
  Value start = b.add(
      LLVM::PtrToIntOp::create(b, b.getI32Type(), factor.tile),
      b.mul(factor.first, factor.isKMajor ? kLineBytes : panelBytes / width));
  // Moved out of a loop, the descriptors would take two registers each.
  Value address = b.rem(b.div(ptx::pin(b, start), kUnit), kAddressLimit);
  // A K-major slice lies in one panel.
  int64_t leading = factor.isKMajor ? 1 : panelBytes / kUnit;
  Value high =
      b.constant(b.getI64Type(), kSwizzle128 | 8 * kLineBytes / kUnit << 32);

  SmallVector<ptx::Slice> slices;
  int64_t depth = factor.isLhs ? type.getColumns() : type.getRows();
  for (int64_t k = 0; k < depth; k += 16) {
    int64_t offset = factor.isKMajor ? k / width * panelBytes + k % width * 2
                                     : k * kLineBytes;
    Value low = arith::ExtUIOp::create(
        b, b.getI64Type(), b.add(address, offset / kUnit + (leading << 16)));
    slices.push_back({{b.either(low, high)}, factor.isKMajor});
  }
  return slices;
}

static Values lowerWarpgroupMma(CodeBuilder &b, WarpgroupMmaOp op,
                                Operands<WarpgroupMmaOp> operands) {
  SmallVector<ptx::Slice> lhs,
      rhs = describeSlices(b, {b, op.getRhs(), operands.getRhs()[0],
                               op.getColumn(), /*isLhs=*/false});
  Values registers = operands.getSums();
  size_t numResults = registers.size();
  if (auto splat = op.getSums().getDefiningOp<SplatOp>();
      splat && matchPattern(splat.getValue(), m_PosZeroFloat()))
    registers.clear();
  size_t numSums = registers.size();
  if (auto fragment = dyn_cast<FragmentType>(op.getLhs().getType()))
    for (int64_t k = 0; k < fragment.getColumns(); k += 16)
      registers.append(packSlice(b, fragment, operands.getLhs(), 0, k));
  else
    lhs = describeSlices(b, {b, op.getLhs(), operands.getLhs()[0], op.getRow(),
                             /*isLhs=*/true});

  registers = ptx::fenceProducts(b, registers);
  for (size_t i = numSums; i < registers.size(); i += 4)
    lhs.push_back({Values(ArrayRef(registers).slice(i, 4)), /*isKMajor=*/true});
  Values sums(ArrayRef(registers).take_front(numSums));
  for (auto [left, right] : llvm::zip_equal(lhs, rhs))
    sums = ptx::startProduct(b, op.getRhs().getType().getElementType(), left,
                             right, numResults, sums);
  ptx::commitProducts(b);
  return sums;
}

static Values lowerWarpgroupWait(CodeBuilder &b, WarpgroupWaitOp op,
                                 Operands<WarpgroupWaitOp> operands) {
  Values sums;
  for (ValueRange registers : operands.getSums())
    llvm::append_range(sums, registers);
  return ptx::awaitProducts(b, op.getPending(), sums);
}

void tile::populateProductPatterns(const TypeConverter &converter,
                                   RewritePatternSet &patterns) {
  patterns.add<Lowering<MmaOp, lowerMma>,
               Lowering<WarpgroupMmaOp, lowerWarpgroupMma>,
               Lowering<WarpgroupWaitOp, lowerWarpgroupWait>>(
      converter, patterns.getContext());
}
