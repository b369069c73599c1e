// Version 1 of the runtime's ABI and of the library format. This file compiles
// and links for as long as both are kept.

#include <jagged/codegen_abi.h>
#include <jagged/cuda_driver.h>
#include <jagged/runtime.h>

#define SAME(x, y) _Static_assert((int)(x) == (y), #x " has changed")
#define FIELD(type, field, offset, field_type)                                 \
  SAME(offsetof(type, field), offset);                                         \
  SAME(__builtin_types_compatible_p(__typeof__(((type *)0)->field),            \
                                    field_type),                               \
       1)

// What callers rely on.

SAME(JAGGED_RUNTIME_ABI_VERSION, 1);
SAME(JAGGED_OK, 0);
SAME(JAGGED_INVALID_ARGUMENT, 1);
SAME(JAGGED_CHECK_FAILED, 2);
SAME(JAGGED_OUT_OF_MEMORY, 3);
SAME(JAGGED_UNAVAILABLE, 4);
SAME(JAGGED_DEVICE_ERROR, 5);

FIELD(jagged_allocator_t, context, 0, void *);
FIELD(jagged_allocator_t, allocate, 8, void *(*)(void *, size_t, void *));
FIELD(jagged_allocator_t, free, 16, void (*)(void *, void *, size_t, void *));
FIELD(jagged_executor_t, context, 0, void *);
FIELD(jagged_executor_t, parallel_for, 8,
      void (*)(void *, int64_t, void (*)(void *, int64_t, int64_t), void *));
FIELD(jagged_result_allocator_t, context, 0, void *);
FIELD(jagged_result_allocator_t, allocate, 8,
      void *(*)(void *, int32_t, const DLTensor *));
SAME(sizeof(jagged_result_allocator_t), 16);
FIELD(jagged_call_options_t, struct_size, 0, size_t);
FIELD(jagged_call_options_t, stream, 8, void *);
FIELD(jagged_call_options_t, allocator, 16, jagged_allocator_t);
FIELD(jagged_call_options_t, executor, 40, jagged_executor_t);
FIELD(jagged_call_options_t, result_allocator, 56, jagged_result_allocator_t);

typedef jagged_status_t status;
typedef jagged_device_t device;
typedef jagged_function_t function;
#define EXPORTED(result, name, ...) result (*name##_v1)(__VA_ARGS__) = name

EXPORTED(const char *, jagged_last_error, void);
EXPORTED(jagged_call_options_t, jagged_default_call_options, void);
EXPORTED(status, jagged_device_create_cpu, device **);
EXPORTED(status, jagged_device_create_cuda, const jagged_cuda_driver_t *,
         int32_t, device **);
EXPORTED(void, jagged_device_destroy, device *);
EXPORTED(const char *, jagged_device_name, const device *);
EXPORTED(int32_t, jagged_device_compute_capability, const device *);
EXPORTED(DLDevice, jagged_device_dlpack, const device *);
EXPORTED(status, jagged_device_allocate, device *, void *, size_t, void **);
EXPORTED(void, jagged_device_free, device *, void *, void *);
EXPORTED(status, jagged_device_upload, device *, void *, void *, const void *,
         size_t);
EXPORTED(status, jagged_device_download, device *, void *, void *, const void *,
         size_t);
EXPORTED(status, jagged_device_copy, device *, void *, void *, const void *,
         size_t);
EXPORTED(status, jagged_device_synchronize, device *, void *);
EXPORTED(status, jagged_device_time, device *, void *, status (*)(void *),
         void *, double *);
EXPORTED(status, jagged_function_load, device *, const jagged_entry_t *,
         function **);
EXPORTED(void, jagged_function_destroy, function *);
EXPORTED(status, jagged_function_call, function *,
         const jagged_call_options_t *, const DLTensor *, size_t,
         DLManagedTensor **, size_t);

// What a driver's table relies on.

FIELD(jagged_cuda_driver_t, struct_size, 0, size_t);
#define DRIVER(position, name)                                                 \
  SAME(offsetof(jagged_cuda_driver_t, name), 8 * (position))
DRIVER(1, cuInit);
DRIVER(2, cuGetErrorString);
DRIVER(3, cuDeviceGet);
DRIVER(4, cuDeviceGetName);
DRIVER(5, cuDeviceGetAttribute);
DRIVER(6, cuDevicePrimaryCtxRetain);
DRIVER(7, cuDevicePrimaryCtxRelease);
DRIVER(8, cuCtxPushCurrent);
DRIVER(9, cuCtxPopCurrent);
DRIVER(10, cuCtxSynchronize);
DRIVER(11, cuModuleLoadDataEx);
DRIVER(12, cuModuleUnload);
DRIVER(13, cuModuleGetFunction);
DRIVER(14, cuFuncSetAttribute);
DRIVER(15, cuLaunchKernel);
DRIVER(16, cuMemPoolCreate);
DRIVER(17, cuMemPoolDestroy);
DRIVER(18, cuMemPoolSetAttribute);
DRIVER(19, cuMemAllocFromPoolAsync);
DRIVER(20, cuMemFreeAsync);
DRIVER(21, cuMemHostAlloc);
DRIVER(22, cuMemHostGetDevicePointer);
DRIVER(23, cuMemFreeHost);
DRIVER(24, cuMemcpyHtoDAsync);
DRIVER(25, cuMemcpyDtoHAsync);
DRIVER(26, cuMemcpyDtoDAsync);
DRIVER(27, cuMemsetD8Async);
DRIVER(28, cuStreamSynchronize);
DRIVER(29, cuStreamIsCapturing);
DRIVER(30, cuEventCreate);
DRIVER(31, cuEventDestroy);
DRIVER(32, cuEventRecord);
DRIVER(33, cuEventElapsedTime);
DRIVER(34, cuTensorMapEncodeTiled);

// What compiled libraries rely on.

SAME(JAGGED_DYNAMIC_SIZE, -1);
SAME(JAGGED_BUFFER_ALIGNMENT, 16);
SAME(JAGGED_FAULT_RECORD_WORDS, 5);
SAME(JAGGED_TENSOR_MAP_BYTES, 128);
SAME(JAGGED_TENSOR_MAP_CHUNKS, 1 << 30);

SAME(sizeof(jagged_value_type_t), 24);
FIELD(jagged_value_type_t, code, 0, int32_t);
FIELD(jagged_value_type_t, bits, 4, int32_t);
FIELD(jagged_value_type_t, is_scalar, 8, int32_t);
FIELD(jagged_value_type_t, rank, 12, int32_t);
FIELD(jagged_value_type_t, shape, 16, const int64_t *);

FIELD(jagged_entry_t, format_version, 0, int32_t);
FIELD(jagged_entry_t, num_arguments, 4, int32_t);
FIELD(jagged_entry_t, num_results, 8, int32_t);
FIELD(jagged_entry_t, num_kernels, 12, int32_t);
FIELD(jagged_entry_t, name, 16, const char *);
FIELD(jagged_entry_t, arguments, 24, const jagged_value_type_t *);
FIELD(jagged_entry_t, results, 32, const jagged_value_type_t *);
FIELD(jagged_entry_t, fault_messages, 40, const char *const *);
FIELD(jagged_entry_t, device_code, 48, const char *);
FIELD(jagged_entry_t, kernel_names, 56, const char *const *);
FIELD(jagged_entry_t, run, 64, void (*)(jagged_call_t *));
FIELD(jagged_entry_t, cpu_features, 72, const char *);
FIELD(jagged_entry_t, chip, 80, const char *);

#define POSITION(name) position_of_##name,
enum { JAGGED_RT_FUNCTIONS(POSITION) };
#define SLOT(position, result, name, ...)                                      \
  SAME(position_of_##name, position);                                          \
  result name(jagged_call_t *__VA_OPT__(, ) __VA_ARGS__)

SLOT(0, void *, jagged_rt_argument_data, int32_t);
SLOT(1, const int64_t *, jagged_rt_argument_shape, int32_t);
SLOT(2, void, jagged_rt_fail, const char *, int64_t, int64_t, int64_t, int64_t);
SLOT(3, void *, jagged_rt_allocate_result, int32_t, const int64_t *);
SLOT(4, void *, jagged_rt_allocate_workspace, int64_t);
SLOT(5, int64_t *, jagged_rt_fault_record);
SLOT(6, int64_t *, jagged_rt_fault_mailbox);
SLOT(7, int32_t, jagged_rt_parallel_for, int64_t, jagged_task_body_t, void *);
SLOT(8, int32_t, jagged_rt_launch, int32_t, int64_t, int32_t, int32_t, void **);
SLOT(9, int32_t, jagged_rt_read, void *, const void *, int64_t);
SLOT(10, int64_t, jagged_rt_multiprocessors);
SLOT(11, int32_t, jagged_rt_tensor_map, void *, const void *, int64_t, int32_t);

int main(void) {}
