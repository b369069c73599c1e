// The part of the CUDA driver API that the runtime uses, declared here so that
// building needs no CUDA Toolkit. Handles are `void *`, device addresses
// `uint64_t`, and enumerations and results `int`.

#ifndef JAGGED_CUDA_DRIVER_H
#define JAGGED_CUDA_DRIVER_H

#include <stddef.h>
#include <stdint.h>

// Each is cuda.h's constant of the same name without `JAGGED_`.
enum {
  JAGGED_CUDA_SUCCESS = 0,
  JAGGED_CUDA_ERROR_INVALID_VALUE = 1,
  JAGGED_CUDA_ERROR_OUT_OF_MEMORY = 2,
  JAGGED_CUDA_ERROR_NOT_INITIALIZED = 3,
  JAGGED_CUDA_ERROR_INVALID_DEVICE = 101,
  JAGGED_CUDA_ERROR_INVALID_IMAGE = 200,
  JAGGED_CUDA_ERROR_INVALID_CONTEXT = 201,
  JAGGED_CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222,
  JAGGED_CUDA_ERROR_NOT_FOUND = 500,
  JAGGED_CUDA_ERROR_LAUNCH_FAILED = 719,
  JAGGED_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
  JAGGED_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
  JAGGED_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
  JAGGED_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
  JAGGED_CU_JIT_ERROR_LOG_BUFFER = 5,
  JAGGED_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6,
  JAGGED_CU_MEM_ALLOCATION_TYPE_PINNED = 1,
  JAGGED_CU_MEM_LOCATION_TYPE_DEVICE = 1,
  JAGGED_CU_MEMHOSTALLOC_DEVICEMAP = 2,
  JAGGED_CU_MEMPOOL_ATTR_RELEASE_THRESHOLD = 4,
  JAGGED_CU_STREAM_CAPTURE_STATUS_NONE = 0,
  JAGGED_CU_TENSOR_MAP_DATA_TYPE_UINT16 = 1,
  JAGGED_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE = 0,
  JAGGED_CU_TENSOR_MAP_INTERLEAVE_NONE = 0,
  JAGGED_CU_TENSOR_MAP_L2_PROMOTION_L2_128B = 2,
  JAGGED_CU_TENSOR_MAP_SWIZZLE_128B = 3,
};

// `CUmemPoolProps`.
typedef struct {
  int allocation_type;
  int handle_types;
  int location_type;
  int location_id;
  uint64_t zeros[9];
} jagged_cuda_pool_properties_t;

// F(name, the suffix of its symbol in libcuda.so.1, parameters). All exist from
// CUDA 11.2 on, which cuEventElapsedTime_v2 does not. The exception is the
// last, which may be null: it came with CUDA 12, as did the sm_90a code that
// needs it. Later runtimes only append to the list, and do without what a table
// lacks.
#define JAGGED_CUDA_DRIVER_FUNCTIONS(F)                                        \
  F(cuInit, "", (unsigned))                                                    \
  F(cuGetErrorString, "", (int, const char **))                                \
  F(cuDeviceGet, "", (int *, int))                                             \
  F(cuDeviceGetName, "", (char *, int, int))                                   \
  F(cuDeviceGetAttribute, "", (int *, int, int))                               \
  F(cuDevicePrimaryCtxRetain, "", (void **, int))                              \
  F(cuDevicePrimaryCtxRelease, "_v2", (int))                                   \
  F(cuCtxPushCurrent, "_v2", (void *))                                         \
  F(cuCtxPopCurrent, "_v2", (void **))                                         \
  F(cuCtxSynchronize, "", (void))                                              \
  F(cuModuleLoadDataEx, "", (void **, const void *, unsigned, int *, void **)) \
  F(cuModuleUnload, "", (void *))                                              \
  F(cuModuleGetFunction, "", (void **, void *, const char *))                  \
  F(cuFuncSetAttribute, "", (void *, int, int))                                \
  F(cuLaunchKernel, "",                                                        \
    (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,       \
     unsigned, void *, void **, void **))                                      \
  F(cuMemPoolCreate, "", (void **, const jagged_cuda_pool_properties_t *))     \
  F(cuMemPoolDestroy, "", (void *))                                            \
  F(cuMemPoolSetAttribute, "", (void *, int, void *))                          \
  F(cuMemAllocFromPoolAsync, "", (uint64_t *, size_t, void *, void *))         \
  F(cuMemFreeAsync, "", (uint64_t, void *))                                    \
  F(cuMemHostAlloc, "", (void **, size_t, unsigned))                           \
  F(cuMemHostGetDevicePointer, "_v2", (uint64_t *, void *, unsigned))          \
  F(cuMemFreeHost, "", (void *))                                               \
  F(cuMemcpyHtoDAsync, "_v2", (uint64_t, const void *, size_t, void *))        \
  F(cuMemcpyDtoHAsync, "_v2", (void *, uint64_t, size_t, void *))              \
  F(cuMemcpyDtoDAsync, "_v2", (uint64_t, uint64_t, size_t, void *))            \
  F(cuMemsetD8Async, "", (uint64_t, unsigned char, size_t, void *))            \
  F(cuStreamSynchronize, "", (void *))                                         \
  F(cuStreamIsCapturing, "", (void *, int *))                                  \
  F(cuEventCreate, "", (void **, unsigned))                                    \
  F(cuEventDestroy, "_v2", (void *))                                           \
  F(cuEventRecord, "", (void *, void *))                                       \
  F(cuEventElapsedTime, "", (float *, void *, void *))                         \
  F(cuTensorMapEncodeTiled, "",                                                \
    (void *, int, uint32_t, void *, const uint64_t *, const uint64_t *,        \
     const uint32_t *, const uint32_t *, int, int, int, int))

typedef struct jagged_cuda_driver {
  // `sizeof(jagged_cuda_driver_t)`, as the header of whoever fills it has it.
  size_t struct_size;
#define JAGGED_DECLARE_FIELD(name, suffix, parameters) int(*name) parameters;
  JAGGED_CUDA_DRIVER_FUNCTIONS(JAGGED_DECLARE_FIELD)
#undef JAGGED_DECLARE_FIELD
} jagged_cuda_driver_t;

#endif // JAGGED_CUDA_DRIVER_H
