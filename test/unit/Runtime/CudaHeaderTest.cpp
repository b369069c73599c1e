// Compares cuda_driver.h with the Toolkit's cuda.h, where there is one.

#include "jagged/cuda_driver.h"

#include <cuda.h>
#include <gtest/gtest.h>

#include <string>
#include <type_traits>

namespace {

/// How the calling convention and the callee see a parameter.
template <typename T>
std::string describeType() {
  using Pointee = std::remove_pointer_t<T>;
  if constexpr (!std::is_pointer_v<T>)
    return (std::is_floating_point_v<T> ? "f" : "i") +
           std::to_string(sizeof(T));
  else if constexpr (std::is_void_v<Pointee> || std::is_class_v<Pointee>)
    return "handle";
  else
    return describeType<Pointee>() + "*";
}

template <typename Result, typename... Parameters>
std::string describe(std::type_identity<Result(Parameters...)>) {
  return (describeType<Result>() + ... + (" " + describeType<Parameters>()));
}

TEST(CudaHeaderTest, Signatures) {
#define COMPARE(name, suffix, parameters)                                      \
  EXPECT_EQ(describe(std::type_identity<int parameters>()),                    \
            describe(std::type_identity<decltype(name)>()))                    \
      << #name;
  JAGGED_CUDA_DRIVER_FUNCTIONS(COMPARE)
#undef COMPARE
}

// cuda.h's macros turn a name into its versioned symbol. Of this function the
// runtime takes the first version, which older drivers have too.
#undef cuEventElapsedTime
#define SPELLING(symbol) #symbol

TEST(CudaHeaderTest, Symbols) {
#define COMPARE(name, suffix, parameters)                                      \
  EXPECT_STREQ(#name suffix, SPELLING(name));
  JAGGED_CUDA_DRIVER_FUNCTIONS(COMPARE)
#undef COMPARE
}

TEST(CudaHeaderTest, Constants) {
#define COMPARE(name) EXPECT_EQ(int{JAGGED_##name}, int{name})
  COMPARE(CUDA_SUCCESS);
  COMPARE(CUDA_ERROR_OUT_OF_MEMORY);
  COMPARE(CUDA_ERROR_NOT_INITIALIZED);
  COMPARE(CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  COMPARE(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  COMPARE(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  COMPARE(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  COMPARE(CU_JIT_ERROR_LOG_BUFFER);
  COMPARE(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  COMPARE(CU_MEM_ALLOCATION_TYPE_PINNED);
  COMPARE(CU_MEM_LOCATION_TYPE_DEVICE);
  COMPARE(CU_MEMHOSTALLOC_DEVICEMAP);
  COMPARE(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
  COMPARE(CU_STREAM_CAPTURE_STATUS_NONE);
  COMPARE(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  COMPARE(CU_TENSOR_MAP_DATA_TYPE_UINT16);
  COMPARE(CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  COMPARE(CU_TENSOR_MAP_INTERLEAVE_NONE);
  COMPARE(CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
  COMPARE(CU_TENSOR_MAP_SWIZZLE_128B);
#undef COMPARE
}

TEST(CudaHeaderTest, PoolProperties) {
  using Ours = jagged_cuda_pool_properties_t;
  EXPECT_EQ(sizeof(Ours), sizeof(CUmemPoolProps));
  EXPECT_EQ(offsetof(Ours, allocation_type),
            offsetof(CUmemPoolProps, allocType));
  EXPECT_EQ(offsetof(Ours, location_type),
            offsetof(CUmemPoolProps, location.type));
  EXPECT_EQ(offsetof(Ours, location_id), offsetof(CUmemPoolProps, location.id));
}

} // namespace
