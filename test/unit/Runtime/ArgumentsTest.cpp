#include "Harness.h"

#include <bit>
#include <cstring>

namespace jagged::test {
namespace {

/// `@f(tensor<?x3xf32>, i64)`, called with a 2x3 tensor until a test edits it.
class ArgumentsTest : public testing::Test {
protected:
  ArgumentsTest() {
    entry.num_arguments = 2;
    entry.arguments = types;
  }

  std::string getMessage() {
    Outcome outcome = call(load(device, entry), {matrix, scalar});
    EXPECT_EQ(outcome.status,
              outcome.result ? JAGGED_OK : JAGGED_INVALID_ARGUMENT);
    return outcome.message;
  }

  Device device = createCpu();
  int64_t declaredShape[2] = {kDynamic, 3};
  jagged_value_type_t types[2] = {{kDLFloat, 32, 0, 2, declaredShape},
                                  {kDLInt, 64, 1, 0, nullptr}};
  jagged_entry_t entry =
      makeEntry([](jagged_call_t *call) { allocateResult(call, 0); });

  float values[8] = {};
  int64_t shape[2] = {2, 3};
  int64_t strides[2] = {3, 1};
  int64_t number = 7;
  DLTensor matrix = {values, {kDLCPU, 0}, 2, {kDLFloat, 32, 1},
                     shape,  strides,     0};
  DLTensor scalar = {&number, {kDLCPU, 0}, 0, {kDLInt, 64, 1},
                     nullptr, nullptr,     0};
};

TEST_F(ArgumentsTest, PropertiesOfANullDevice) {
  EXPECT_STREQ(jagged_device_name(nullptr), "");
  EXPECT_EQ(jagged_device_compute_capability(nullptr), 0);
  EXPECT_NE(jagged_device_dlpack(nullptr).device_type, kDLCPU);
}

TEST_F(ArgumentsTest, Count) {
  EXPECT_EQ(getMessage(), "ok");
  EXPECT_EQ(call(load(device, entry), {matrix}).message,
            "expected 2 arguments for @f, but got 1");
  entry.num_results = 2;
  entry.results = types;
  EXPECT_EQ(getMessage(), "expected room for 2 results of @f, but got 1");
}

TEST_F(ArgumentsTest, ElementType) {
  scalar.dtype = {kDLBfloat, 16, 1};
  EXPECT_EQ(getMessage(), "expected argument 1 of @f to have elements of type "
                          "i64, but got bf16");
  matrix.dtype.lanes = 4;
  EXPECT_THAT(getMessage(), HasSubstr("f32, but got 4 lanes of f32"));
}

TEST_F(ArgumentsTest, Rank) {
  matrix.ndim = 1;
  EXPECT_EQ(getMessage(),
            "expected argument 0 of @f to have rank 2, but got 1");
}

TEST_F(ArgumentsTest, StaticSize) {
  shape[1] = 4;
  EXPECT_THAT(getMessage(),
              HasSubstr("size 3 in dimension 1, but got shape [2, 4]"));
}

TEST_F(ArgumentsTest, NegativeOrOverflowingSize) {
  for (int64_t size : {int64_t{-2}, int64_t{1} << 62}) {
    shape[0] = size;
    EXPECT_THAT(getMessage(), HasSubstr("to have a valid shape"));
  }
}

TEST_F(ArgumentsTest, Device) {
  matrix.device = {kDLCUDA, 1};
  EXPECT_THAT(getMessage(), HasSubstr("be on the CPU, but it is on GPU 1"));
  device = createGpu();
  entry.device_code = "";
  EXPECT_THAT(getMessage(), HasSubstr("be on GPU 0, but it is on GPU 1"));
}

TEST_F(ArgumentsTest, ScalarStaysOnTheHost) {
  device = createGpu();
  entry.device_code = "";
  matrix.device = {kDLCUDA, 0};
  shape[0] = 0;
  EXPECT_EQ(getMessage(), "ok");
  scalar.device = {kDLCUDA, 0};
  EXPECT_THAT(getMessage(), HasSubstr("argument 1 of @f to be on the CPU"));
}

TEST_F(ArgumentsTest, Strides) {
  strides[0] = 4;
  EXPECT_THAT(getMessage(),
              HasSubstr("contiguous, but got strides [4, 1] for shape [2, 3]"));
  shape[0] = 1;
  EXPECT_EQ(getMessage(), "ok");
}

TEST_F(ArgumentsTest, OnlyAnEmptyTensorMayHaveNoData) {
  entry.run = [](jagged_call_t *call) {
    EXPECT_NE(jagged_rt_argument_data(call, 0), nullptr);
    allocateResult(call, 0);
  };
  matrix.data = nullptr;
  EXPECT_THAT(getMessage(), HasSubstr("to have data, but got null"));
  shape[0] = 0;
  EXPECT_EQ(getMessage(), "ok");
}

TEST_F(ArgumentsTest, ByteOffsetInsideAnElement) {
  entry.run = [](jagged_call_t *call) {
    auto *data = static_cast<float *>(jagged_rt_argument_data(call, 0));
    ASSERT_EQ(std::bit_cast<uintptr_t>(data) % sizeof(float), 0U);
    EXPECT_EQ(data[0], 2.5F);
    allocateResult(call, 0);
  };
  float first = 2.5F;
  matrix.byte_offset = 5;
  std::memcpy(reinterpret_cast<char *>(values) + 5, &first, sizeof first);
  EXPECT_EQ(getMessage(), "ok");
}

TEST_F(ArgumentsTest, EntryMustFitTheDevice) {
  jagged_function_t *function = nullptr;
  EXPECT_EQ(
      describe(jagged_function_load(createGpu().get(), &entry, &function)),
      "@f was compiled for the CPU, but the device is a GPU");
  EXPECT_EQ(describe(jagged_function_load(device.get(), nullptr, &function)),
            "expected 'entry' not to be null");
  EXPECT_EQ(function, nullptr);
}

} // namespace
} // namespace jagged::test
