// The runtime's GPU half, on the simulator's driver.

#include "Harness.h"

#include <thread>

namespace jagged::test {
namespace {

constexpr const char *kCopyFourInts = R"(
  define ptx_kernel void @k(ptr %from, ptr %to) {
    %v = load <4 x i32>, ptr %from, align 16
    store <4 x i32> %v, ptr %to, align 16
    ret void
  })";

template <int64_t blocks = 1, int32_t threads = 1, int32_t sharedBytes = 0>
void runCopy(jagged_call_t *call) {
  void *from = jagged_rt_argument_data(call, 0);
  void *to = allocateResult(call, 4);
  void *parameters[] = {&from, &to};
  jagged_rt_launch(call, 0, blocks, threads, sharedBytes, parameters);
}

constexpr const char *kRecordFault = R"(
  define ptx_kernel void @k(ptr %record) {
    store <3 x i64> <i64 2, i64 7, i64 -1>, ptr %record, align 8
    ret void
  })";

void runLateFault(jagged_call_t *call) {
  allocateResult(call, 0);
  void *mailbox = jagged_rt_fault_mailbox(call);
  void *parameters[] = {&mailbox};
  jagged_rt_launch(call, 0, 1, 1, 0, parameters);
}

template <bool fails>
void runRead(jagged_call_t *call) {
  allocateResult(call, 0);
  int64_t *record = jagged_rt_fault_record(call);
  void *parameters[] = {&record};
  jagged_rt_launch(call, 0, /*blocks=*/fails, 1, 0, parameters);
  int64_t word = -1;
  if (jagged_rt_read(call, &word, record + 4, sizeof word) == 0)
    EXPECT_EQ(word, 0);
}

class CudaTest : public testing::Test {
protected:
  Outcome
  copy(void (*run)(jagged_call_t *), int skipped = 0,
       const jagged_call_options_t &options = jagged_default_call_options()) {
    jagged_entry_t entry = makeEntry(run, kCopyFourInts);
    entry.num_arguments = 1;
    std::shared_ptr<int32_t> values = upload<int32_t>(device, {1, 2, 3, 4, 5});
    int64_t size = 4;
    return call(load(device, entry),
                {makeVector(device, values.get() + skipped, kInt32, size)},
                options);
  }

  std::vector<int32_t> read(const Outcome &outcome) {
    require(outcome.status);
    return download<int32_t>(device, outcome.result->dl_tensor.data, 4);
  }

  std::string synchronize() {
    return describe(jagged_device_synchronize(device.get(), nullptr));
  }

  jagged_cuda_driver_t driver = mlir::jagged::getSimulatedCudaDriver();
  Device device = createGpu();
};

TEST_F(CudaTest, DescribesTheDevice) {
  EXPECT_STREQ(jagged_device_name(device.get()), "simulated GPU");
  EXPECT_EQ(jagged_device_compute_capability(device.get()), 90);
}

TEST_F(CudaTest, SaysWhyThereIsNoGpu) {
  jagged_device_t *missing = nullptr;
  EXPECT_EQ(jagged_device_create_cuda(nullptr, 999, &missing),
            JAGGED_UNAVAILABLE);
  EXPECT_THAT(
      jagged_last_error(),
      testing::ContainsRegex("^no (CUDA driver|usable GPU|GPU 999): ."));
  EXPECT_EQ(missing, nullptr);
}

TEST_F(CudaTest, CopiesOnlyAMisalignedArgument) {
  for (int skipped : {0, 1}) {
    GuardedAllocator allocator(device);
    int budget = allocator.budget;
    EXPECT_THAT(
        read(copy(runCopy<>, skipped, allocator.getOptions())),
        ElementsAre(1 + skipped, 2 + skipped, 3 + skipped, 4 + skipped));
    EXPECT_EQ(budget - allocator.budget, 1 + skipped);
  }
}

TEST_F(CudaTest, UsesTheCallersStream) {
  static std::vector<void *> streams;
  driver.cuLaunchKernel = [](void *, unsigned, unsigned, unsigned, unsigned,
                             unsigned, unsigned, unsigned, void *stream,
                             void **, void **) {
    streams.push_back(stream);
    return 0;
  };
  driver.cuMemcpyDtoDAsync = [](uint64_t, uint64_t, size_t, void *stream) {
    streams.push_back(stream);
    return 0;
  };
  streams.clear();
  device = createGpu(driver);
  GuardedAllocator allocator(device);
  void *stream = &allocator;
  EXPECT_EQ(copy(runCopy<>, 1, allocator.getOptions(stream)).message, "ok");
  EXPECT_THAT(streams, ElementsAre(stream, stream));
  EXPECT_THAT(allocator.streams, Each(stream));
}

TEST_F(CudaTest, LaunchLimits) {
  EXPECT_EQ(copy(runCopy<0>).message, "ok");
  EXPECT_EQ(copy(runCopy<(1LL << 32) + 1>).message,
            "cannot launch k on 4294967297 blocks: a grid holds at most "
            "2147483647");
  Outcome outcome = copy(runCopy<1, 1025>);
  EXPECT_EQ(outcome.status, JAGGED_DEVICE_ERROR);
  EXPECT_THAT(outcome.message,
              HasSubstr("cannot launch k: expected 1 to 1024"));
  EXPECT_EQ(copy(runCopy<1, 1, 100'000>).message, "ok");
  EXPECT_THAT(copy(runCopy<1, 1, 300'000>).message,
              HasSubstr("cannot give k 300000 bytes of shared memory"));
}

TEST_F(CudaTest, LoadErrors) {
  jagged_function_t *function = nullptr;
  jagged_entry_t entry = makeEntry(runNothing, ".version 8.0");
  EXPECT_THAT(describe(jagged_function_load(device.get(), &entry, &function)),
              HasSubstr("cannot load the kernels of @f"));
  entry.device_code = "";
  EXPECT_THAT(describe(jagged_function_load(device.get(), &entry, &function)),
              HasSubstr("cannot find kernel k"));
}

TEST_F(CudaTest, DriverTablesOfOtherVersions) {
  auto open = [](const jagged_cuda_driver_t &table) {
    jagged_device_t *opened = nullptr;
    std::string message =
        describe(jagged_device_create_cuda(&table, 0, &opened));
    jagged_device_destroy(opened);
    return message;
  };
  struct {
    jagged_cuda_driver_t known;
    void *added;
  } newer = {driver, this};
  newer.known.struct_size = sizeof newer;
  EXPECT_EQ(open(newer.known), "ok");
  driver.struct_size = offsetof(jagged_cuda_driver_t, cuTensorMapEncodeTiled);
  EXPECT_EQ(open(driver), "ok");
  driver.cuMemPoolCreate = nullptr;
  EXPECT_THAT(open(driver), HasSubstr("too old: it lacks cuMemPoolCreate"));
  driver.struct_size = 0;
  EXPECT_THAT(open(driver), HasSubstr("struct_size to be its size, but got 0"));
}

TEST_F(CudaTest, ADriverTooOldForHopperRunsTheRest) {
  driver.cuTensorMapEncodeTiled = nullptr;
  driver.cuModuleLoadDataEx = [](void **module, const void *code,
                                 unsigned count, int *options, void **values) {
    if (*static_cast<const char *>(code) == '.')
      return int{JAGGED_CUDA_ERROR_UNSUPPORTED_PTX_VERSION};
    return mlir::jagged::getSimulatedCudaDriver().cuModuleLoadDataEx(
        module, code, count, options, values);
  };
  device = createGpu(driver);
  jagged_function_t *function = nullptr;
  jagged_entry_t entry = makeEntry(runNothing, ".version 8.0");
  EXPECT_EQ(jagged_function_load(device.get(), &entry, &function),
            JAGGED_UNAVAILABLE);
  EXPECT_THAT(jagged_last_error(), HasSubstr("too old for the PTX of @f"));
  EXPECT_THAT(copy([](jagged_call_t *call) {
                jagged_rt_tensor_map(call, nullptr, nullptr, 64, 64);
              }).message,
              HasSubstr("too old for TMA"));
  EXPECT_THAT(read(copy(runCopy<>)), ElementsAre(1, 2, 3, 4));
}

TEST_F(CudaTest, SurvivesRunningOutOfMemoryAndAFailedLaunch) {
  auto hugeResult = [](jagged_call_t *call) {
    allocateResult(call, 1LL << 58);
  };
  auto hugeWorkspace = [](jagged_call_t *call) {
    allocateResult(call, 4);
    jagged_rt_allocate_workspace(call, 1LL << 60);
  };
  EXPECT_EQ(copy(hugeResult).status, JAGGED_OUT_OF_MEMORY);
  EXPECT_THAT(copy(hugeWorkspace).message,
              HasSubstr("allocate 1152921504606846976 bytes on the GPU"));
  GuardedAllocator allocator(device);
  EXPECT_EQ(copy(runCopy<1, 1025>, 1, allocator.getOptions()).status,
            JAGGED_DEVICE_ERROR);
  EXPECT_TRUE(allocator.live.empty());
  EXPECT_THAT(read(copy(runCopy<>)), ElementsAre(1, 2, 3, 4));
}

TEST_F(CudaTest, AChildOfForkIsToldWhyItHasNoGpu) {
  jagged_entry_t entry = makeEntry(runRead<false>, kRecordFault);
  Function function = load(device, entry);
  auto useInChild = [&] {
    jagged_device_t *another = nullptr;
    void *data = nullptr;
    bool isRefused =
        call(function).status == JAGGED_UNAVAILABLE &&
        jagged_device_allocate(device.get(), nullptr, 1, &data) ==
            JAGGED_UNAVAILABLE &&
        jagged_device_create_cuda(&driver, 0, &another) == JAGGED_UNAVAILABLE;
    function.reset();
    device.reset();
    std::fputs(jagged_last_error(), stderr);
    std::_Exit(!isRefused);
  };
  EXPECT_EXIT(useInChild(), testing::ExitedWithCode(0),
              "a child of fork cannot use a GPU");
  EXPECT_EQ(call(function).message, "ok");
}

TEST_F(CudaTest, SynchronisationReportsAFaultOnce) {
  jagged_entry_t entry = makeEntry(runLateFault, kRecordFault);
  // The fault outlives the function.
  EXPECT_EQ(call(load(device, entry)).message, "ok");
  EXPECT_EQ(synchronize(), "offset 7 is -1");
  EXPECT_EQ(synchronize(), "ok");
}

TEST_F(CudaTest, NextCallReportsAFault) {
  jagged_entry_t entry = makeEntry(runLateFault, kRecordFault);
  Function function = load(device, entry);
  EXPECT_EQ(call(function).message, "ok");
  EXPECT_EQ(call(function).message,
            "an earlier call of @f failed: offset 7 is -1");
  EXPECT_EQ(synchronize(), "ok");
}

TEST_F(CudaTest, ReadReportsAFault) {
  jagged_entry_t entry = makeEntry(runRead<false>, kRecordFault);
  EXPECT_EQ(call(load(device, entry)).message, "ok");
  entry.run = runRead<true>;
  EXPECT_EQ(call(load(device, entry)).message, "offset 7 is -1");
  EXPECT_EQ(synchronize(), "ok");
}

TEST_F(CudaTest, NeverWaitsForACapturingStream) {
  driver.cuStreamIsCapturing = [](void *stream, int *status) {
    *status = stream != nullptr;
    return 0;
  };
  driver.cuStreamSynchronize = [](void *stream) {
    EXPECT_EQ(stream, nullptr);
    return 0;
  };
  device = createGpu(driver);
  jagged_call_options_t capturing = jagged_default_call_options();
  capturing.stream = &driver;
  EXPECT_THAT(read(copy(runCopy<>, 1, capturing)), ElementsAre(2, 3, 4, 5));
  jagged_entry_t entry = makeEntry(runRead<false>, kRecordFault);
  EXPECT_THAT(call(load(device, entry), {}, capturing).message,
              HasSubstr("cannot wait for a stream that is capturing a graph"));
}

TEST_F(CudaTest, ConcurrentCallers) {
  std::vector<std::jthread> callers(4);
  for (std::jthread &caller : callers)
    caller = std::jthread([&] {
      EXPECT_THAT(read(copy(runCopy<3, 64>, 1)), ElementsAre(2, 3, 4, 5));
    });
}

TEST_F(CudaTest, ConcurrentCallersAreToldOfAFault) {
  jagged_entry_t entry = makeEntry(runRead<true>, kRecordFault);
  Function function = load(device, entry);
  std::vector<std::jthread> callers(4);
  for (std::jthread &caller : callers)
    caller = std::jthread([&] {
      for (int i = 0; i < 10; ++i)
        EXPECT_EQ(call(function).message, "offset 7 is -1");
    });
}

TEST_F(CudaTest, TimesWorkAndPassesOnItsFailure) {
  driver.cuEventElapsedTime = [](float *milliseconds, void *, void *) {
    *milliseconds = 250;
    return 0;
  };
  device = createGpu(driver);
  double seconds = 0;
  auto succeed = [](void *) { return JAGGED_OK; };
  require(
      jagged_device_time(device.get(), nullptr, succeed, nullptr, &seconds));
  EXPECT_EQ(seconds, 0.25);
  auto fail = [](void *) { return jagged_device_create_cpu(nullptr); };
  EXPECT_EQ(describe(jagged_device_time(device.get(), nullptr, fail, nullptr,
                                        &seconds)),
            "expected 'device' not to be null");
}

} // namespace
} // namespace jagged::test
