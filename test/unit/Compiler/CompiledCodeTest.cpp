// Compiled code under the C API, for what jagged-run cannot arrange.

#include "Harness.h"

#include "JaggedDialect/Compiler/Compiler.h"
#include "JaggedDialect/Compiler/Pipelines.h"
#include "JaggedDialect/Compiler/Registration.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassRegistry.h"

#include <algorithm>
#include <bit>
#include <thread>

namespace jagged::test {
namespace {

using mlir::jagged::Target;

constexpr const char *kSelectRows = R"mlir(
  func.func @f(%x: tensor<?xbf16>, %offsets: tensor<?xi32>,
               %picks: tensor<?xi32>) -> tensor<?xbf16> {
    %c0 = arith.constant 0 : index
    %total = tensor.dim %x, %c0 : tensor<?xbf16>
    %rows = jagged.partition %x by %offsets : tensor<?xbf16>, tensor<?xi32>
    %y, %picked = jagged.index_select %x over %rows at %picks total %total
        : tensor<?xbf16>, tensor<?xi32> -> tensor<?xbf16>
    return %y : tensor<?xbf16>
  })mlir";

/// The bits of the bf16 numbers from `first` to `last`.
std::vector<uint16_t> count(int first, int last) {
  std::vector<uint16_t> bits;
  for (int number = first; number <= last; ++number)
    bits.push_back(std::bit_cast<uint32_t>(static_cast<float>(number)) >> 16);
  return bits;
}

class CompiledCodeTest : public testing::TestWithParam<Target> {
protected:
  void SetUp() override {
    jagged_device_t *gpu = nullptr;
    if (GetParam() != Target::Cuda)
      device = GetParam() == Target::Cpu ? createCpu() : createGpu();
    else if (jagged_device_create_cuda(nullptr, 0, &gpu) == JAGGED_OK)
      device = {gpu, jagged_device_destroy};
    else
      GTEST_SKIP() << jagged_last_error();

    mlir::DialectRegistry registry;
    mlir::jagged::registerJaggedDialects(registry);
    mlir::MLIRContext context(registry);
    auto module =
        mlir::parseSourceString<mlir::ModuleOp>(kSelectRows, &context);
    ASSERT_TRUE(module);
    entry = mlir::jagged::compile(*module, {.entry = "f", .target = GetParam()})
                .value_or(nullptr);
    ASSERT_TRUE(entry);
    function = load(device, *entry);
    // The values are 1 to 26, and start one element into their buffer.
    values = upload(device, count(0, 26));
  }

  Outcome
  select(const std::vector<int32_t> &offsets, const std::vector<int32_t> &picks,
         const jagged_call_options_t &options = jagged_default_call_options()) {
    int64_t numValues = 26, numOffsets = std::ssize(offsets),
            numPicks = std::ssize(picks);
    return call(
        function,
        {makeVector(device, values.get() + 1, {kDLBfloat, 16, 1}, numValues),
         makeVector(device, upload(device, offsets).get(), kInt32, numOffsets),
         makeVector(device, upload(device, picks).get(), kInt32, numPicks)},
        options);
  }

  std::vector<uint16_t> read(const Outcome &outcome) {
    require(outcome.status);
    const DLTensor &tensor = outcome.result->dl_tensor;
    return download<uint16_t>(device, tensor.data, tensor.shape[0]);
  }

  static std::vector<uint16_t> getSwapped() {
    std::vector<uint16_t> swapped = count(1, 26);
    std::rotate(swapped.begin(), swapped.begin() + 9, swapped.end());
    return swapped;
  }

  Device device;
  mlir::jagged::CompiledEntry entry;
  Function function;
  std::shared_ptr<uint16_t> values;
};

TEST_P(CompiledCodeTest, MisalignedInputAndGuardedOutput) {
  GuardedAllocator allocator(device);
  EXPECT_EQ(read(select({0, 9, 26}, {1, 0}, allocator.getOptions())),
            getSwapped());
}

TEST_P(CompiledCodeTest, WrongHintWritesNothingOutOfBounds) {
  for (int32_t row : {0, 1}) {
    GuardedAllocator allocator(device);
    Outcome outcome = select({0, 9, 26}, {row, row}, allocator.getOptions());
    if (outcome.status == JAGGED_OK)
      outcome.status = jagged_device_synchronize(device.get(), nullptr);
    EXPECT_EQ(outcome.status, JAGGED_CHECK_FAILED);
    EXPECT_EQ(read(select({0, 9, 26}, {1, 0})), getSwapped());
  }
}

TEST_P(CompiledCodeTest, ConcurrentCalls) {
  std::vector<std::jthread> callers(4);
  for (std::jthread &caller : callers)
    caller = std::jthread([&] {
      for (int i = 0; i < 10; ++i)
        EXPECT_EQ(read(select({0, 9, 26}, {1, 0})), getSwapped());
    });
}

INSTANTIATE_TEST_SUITE_P(Cpu, CompiledCodeTest, testing::Values(Target::Cpu));
INSTANTIATE_TEST_SUITE_P(Cuda, CompiledCodeTest, testing::Values(Target::Cuda));
INSTANTIATE_TEST_SUITE_P(CudaSim, CompiledCodeTest,
                         testing::Values(Target::CudaSim));

TEST(RegistrationTest, MayBeRepeated) {
  mlir::jagged::registerJaggedPipelines();
  mlir::jagged::registerJaggedPasses();
  mlir::jagged::registerJaggedPasses();
  EXPECT_TRUE(mlir::PassPipelineInfo::lookup("jagged-to-cpu"));
}

} // namespace
} // namespace jagged::test
