#include "Harness.h"

#include <algorithm>
#include <cstdlib>
#include <latch>
#include <thread>

namespace jagged::test {
namespace {

constexpr int64_t kNumTasks = 10'007;

const jagged_entry_t kCountVisits = makeEntry([](jagged_call_t *call) {
  int32_t *visits = allocateResult(call, kNumTasks);
  std::fill_n(visits, kNumTasks, 0);
  jagged_rt_parallel_for(
      call, kNumTasks,
      [](void *captures, int64_t first, int64_t last) {
        for (int64_t task = first; task < last; ++task)
          ++static_cast<int32_t *>(captures)[task];
      },
      visits);
});

bool runsEachTaskOnce(const Function &function) {
  Result result = call(function).result;
  return result &&
         std::count(static_cast<int32_t *>(result->dl_tensor.data),
                    static_cast<int32_t *>(result->dl_tensor.data) + kNumTasks,
                    1) == kNumTasks;
}

TEST(ThreadPoolTest, ConcurrentCallers) {
  Function function = load(createCpu(), kCountVisits);
  std::vector<std::jthread> callers(4);
  for (std::jthread &caller : callers)
    caller = std::jthread([&] {
      for (int i = 0; i < 100; ++i)
        ASSERT_TRUE(runsEachTaskOnce(function));
    });
}

/// Fills a result that is large enough for the device to reuse its memory.
const jagged_entry_t kFill = makeEntry([](jagged_call_t *call) {
  std::fill_n(allocateResult(call, 20'000), 20'000, 7);
});

TEST(ThreadPoolTest, ConcurrentCallersShareADeviceButNoError) {
  Device device = createCpu();
  std::vector<std::jthread> callers(4);
  for (size_t number = 0; number < callers.size(); ++number)
    callers[number] = std::jthread([&device, count = number + 1] {
      for (int i = 0; i < 20; ++i) {
        Function function = load(device, kFill);
        ASSERT_EQ(call(function).message, "ok");
        ASSERT_THAT(call(function, std::vector<DLTensor>(count)).message,
                    HasSubstr("but got " + std::to_string(count)));
      }
    });
}

/// Three tasks that can only finish together, two of them on a deep stack.
const jagged_entry_t kMeet = makeEntry([](jagged_call_t *call) {
  struct Meeting {
    std::latch everyone{3};
    std::thread::id caller = std::this_thread::get_id();
  } meeting;
  allocateResult(call, 0);
  jagged_rt_parallel_for(
      call, 3,
      [](void *captures, int64_t, int64_t) {
        auto &meeting = *static_cast<Meeting *>(captures);
        constexpr size_t kBytes = size_t{8} << 20;
        if (std::this_thread::get_id() != meeting.caller)
          std::fill_n(static_cast<volatile char *>(alloca(kBytes)), kBytes, 1);
        meeting.everyone.arrive_and_wait();
      },
      &meeting);
});

[[noreturn]] void meetWithThreads(const char *count) {
  setenv("JAGGED_NUM_THREADS", count, /*replace=*/1);
  alarm(60);
  Outcome outcome = call(load(createCpu(), kMeet));
  std::fputs(outcome.message.c_str(), stderr);
  std::_Exit(outcome.status);
}

TEST(ThreadPoolTest, ForkedChildStartsItsOwnThreads) {
  ASSERT_TRUE(runsEachTaskOnce(load(createCpu(), kCountVisits)));
  EXPECT_EXIT(meetWithThreads("3"), testing::ExitedWithCode(JAGGED_OK), "ok");
}

TEST(ThreadPoolTest, InvalidThreadCount) {
  for (const char *count : {"0", "3x", ""})
    EXPECT_EXIT(meetWithThreads(count),
                testing::ExitedWithCode(JAGGED_INVALID_ARGUMENT),
                "expected JAGGED_NUM_THREADS to be between 1 and 1024");
}

} // namespace
} // namespace jagged::test
