#include "Harness.h"

#include <numeric>

namespace jagged::test {
namespace {

void runIota(jagged_call_t *call) {
  int32_t *result = allocateResult(call, 5);
  if (!result || !jagged_rt_allocate_workspace(call, 100))
    return;
  jagged_rt_parallel_for(
      call, 5,
      [](void *captures, int64_t first, int64_t last) {
        auto *result = static_cast<int32_t *>(captures);
        std::iota(result + first, result + last, first);
      },
      result);
}

const jagged_entry_t kIota = makeEntry(runIota);

TEST(CallTest, ResultOutlivesFunctionAndDevice) {
  Result result = call(load(createCpu(), kIota)).result;
  ASSERT_TRUE(result);
  const DLTensor &tensor = result->dl_tensor;
  EXPECT_EQ(tensor.ndim, 1);
  EXPECT_EQ(tensor.shape[0], 5);
  EXPECT_EQ(tensor.strides[0], 1);
  EXPECT_EQ(tensor.dtype.bits, 32);
  EXPECT_THAT(download<int32_t>(createCpu(), tensor.data, 5),
              ElementsAre(0, 1, 2, 3, 4));
}

TEST(CallTest, UsesTheCallersAllocator) {
  Device device = createCpu();
  GuardedAllocator allocator(device);
  Result result = call(load(device, kIota), {}, allocator.getOptions()).result;
  ASSERT_TRUE(result);
  EXPECT_EQ(allocator.live.size(), 1U);
  EXPECT_TRUE(allocator.live.contains(result->dl_tensor.data));
}

TEST(CallTest, ReleasesEverythingWhenAnAllocationFails) {
  Device device = createCpu();
  for (int budget : {0, 1}) {
    GuardedAllocator allocator(device);
    allocator.budget = budget;
    Outcome outcome = call(load(device, kIota), {}, allocator.getOptions());
    EXPECT_EQ(outcome.status, JAGGED_OUT_OF_MEMORY);
    EXPECT_FALSE(outcome.result);
    EXPECT_TRUE(allocator.live.empty());
  }
}

TEST(CallTest, RefusesMisalignedMemory) {
  Device device = createCpu();
  GuardedAllocator allocator(device);
  allocator.guardBytes = 8;
  EXPECT_THAT(call(load(device, kIota), {}, allocator.getOptions()).message,
              HasSubstr("to return a multiple of 16"));
}

TEST(CallTest, TheCallerMayOwnTheResults) {
  alignas(16) static char memory[1 << 16];
  int64_t size = 0;
  jagged_call_options_t options = jagged_default_call_options();
  options.result_allocator = {
      &size, [](void *size, int32_t, const DLTensor *layout) -> void * {
        *static_cast<int64_t *>(size) = layout->shape[0];
        return memory;
      }};
  Outcome outcome = call(load(createCpu(), kIota), {}, options);
  ASSERT_EQ(outcome.message, "ok");
  EXPECT_EQ(outcome.result->dl_tensor.data, memory);
  EXPECT_EQ(size, 5);

  options.result_allocator.allocate =
      [](void *, int32_t, const DLTensor *) -> void * { return nullptr; };
  EXPECT_EQ(call(load(createCpu(), kIota), {}, options).status,
            JAGGED_OUT_OF_MEMORY);
}

TEST(CallTest, OptionsOfOtherVersions) {
  Function iota = load(createCpu(), kIota);
  EXPECT_THAT(call(iota, {}, jagged_call_options_t{}).message,
              HasSubstr("but their struct_size is 0"));
  struct {
    jagged_call_options_t known = jagged_default_call_options();
    int64_t added = 0;
  } newer;
  newer.known.struct_size = sizeof newer;
  EXPECT_EQ(call(iota, {}, newer.known).message, "ok");
  newer.added = 1;
  Outcome outcome = call(iota, {}, newer.known);
  EXPECT_EQ(outcome.status, JAGGED_UNAVAILABLE);
  EXPECT_THAT(outcome.message, HasSubstr("use a newer Jagged runtime"));
}

TEST(CallTest, UsesTheCallersExecutor) {
  int64_t numTasks = 0;
  jagged_call_options_t options = jagged_default_call_options();
  options.executor = {&numTasks, [](void *context, int64_t count,
                                    jagged_task_body_t body, void *captures) {
                        *static_cast<int64_t *>(context) += count;
                        body(captures, 0, count);
                      }};
  EXPECT_EQ(call(load(createCpu(), kIota), {}, options).message, "ok");
  EXPECT_EQ(numTasks, 5);
}

TEST(CallTest, NoExceptionEscapes) {
  jagged_call_options_t options = jagged_default_call_options();
  options.executor.parallel_for = [](void *, int64_t, jagged_task_body_t,
                                     void *) {
    throw std::runtime_error("no threads");
  };
  EXPECT_EQ(call(load(createCpu(), kIota), {}, options).message, "no threads");
}

Outcome runOnCpu(void (*run)(jagged_call_t *)) {
  jagged_entry_t entry = makeEntry(run);
  return call(load(createCpu(), entry));
}

TEST(CallTest, HostCheckFails) {
  Outcome outcome = runOnCpu([](jagged_call_t *call) {
    allocateResult(call, 3);
    jagged_rt_fail(call, "%s {} {} {} {} {}", 1, -2, 3, 4);
  });
  EXPECT_EQ(outcome.status, JAGGED_CHECK_FAILED);
  EXPECT_EQ(outcome.message, "%s 1 -2 3 4 {}");
  EXPECT_FALSE(outcome.result);
}

TEST(CallTest, KernelCheckFails) {
  Outcome outcome = runOnCpu([](jagged_call_t *call) {
    auto fail = [](void *captures, int64_t, int64_t) {
      std::ranges::copy(std::vector{2, 7, -1},
                        static_cast<int64_t *>(captures));
    };
    EXPECT_NE(
        jagged_rt_parallel_for(call, 1, fail, jagged_rt_fault_record(call)), 0);
  });
  EXPECT_EQ(outcome.status, JAGGED_CHECK_FAILED);
  EXPECT_EQ(outcome.message, "offset 7 is -1");
}

TEST(CallTest, ImpossibleSizes) {
  EXPECT_EQ(runOnCpu([](auto *call) { allocateResult(call, -1); }).message,
            "result 0 of @f would have the invalid shape [-1]");
  EXPECT_THAT(
      runOnCpu([](auto *call) { allocateResult(call, 1LL << 62); }).message,
      HasSubstr("invalid shape"));
  EXPECT_EQ(
      runOnCpu([](auto *call) { allocateResult(call, 1LL << 58); }).status,
      JAGGED_OUT_OF_MEMORY);
  EXPECT_THAT(runOnCpu([](auto *call) {
                jagged_rt_allocate_workspace(call, -8);
              }).message,
              HasSubstr("negative or overflowing size"));
}

TEST(CpuDeviceTest, ReusesLargeBuffers) {
  Device device = createCpu();
  std::vector<int32_t> values(3'000'001);
  std::iota(values.begin(), values.end(), 0);
  std::shared_ptr<int32_t> buffer = upload(device, values);
  EXPECT_TRUE(download<int32_t>(device, buffer.get(), values.size()) == values);
  const void *address = buffer.get();
  buffer.reset();
  values.resize(2'000'000);
  EXPECT_EQ(upload(device, values).get(), address);
}

} // namespace
} // namespace jagged::test
