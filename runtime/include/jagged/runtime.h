// Loads compiled functions on a device and calls them with DLPack tensors.
//
//   jagged_device_t *device;
//   jagged_function_t *pool;
//   DLManagedTensor *result;
//   if (jagged_device_create_cpu(&device) ||
//       jagged_function_load(device, &jagged_entry_pool, &pool) ||
//       jagged_function_call(pool, NULL, arguments, 3, &result, 1))
//     return puts(jagged_last_error());
//
// Any number of threads may use a handle at once, except to destroy it.
// Devices, functions and results may be destroyed in any order. A function that
// fails leaves its outputs null and holds on to nothing.
//
// Later runtimes may add functions, statuses, and fields at the end of a struct
// that starts with `struct_size`. Nothing else changes.

#ifndef JAGGED_RUNTIME_H
#define JAGGED_RUNTIME_H

// In quotes, to find the copy that is installed beside this file.
#include "dlpack/dlpack.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

// Of this file's types and functions. It is the N of libjagged_runtime.so.N,
// and changes only if a program built against the last one could not run.
#define JAGGED_RUNTIME_ABI_VERSION 1

// DLPack's `kDLBool`, which headers before version 0.8 lack. An element is a
// byte, and any but 0 is true.
enum { JAGGED_DLPACK_BOOL = 6 };

// A compiled function, as codegen_abi.h describes it.
typedef struct jagged_entry jagged_entry_t;
// The CUDA driver's functions, as cuda_driver.h lists them.
typedef struct jagged_cuda_driver jagged_cuda_driver_t;

//===----------------------------------------------------------------------===//
// Errors
//===----------------------------------------------------------------------===//

typedef enum {
  JAGGED_OK = 0,
  // The call does not fit the function's signature or this API.
  JAGGED_INVALID_ARGUMENT = 1,
  // A check in the compiled program failed: offsets, indices, sizes or a hint.
  JAGGED_CHECK_FAILED = 2,
  JAGGED_OUT_OF_MEMORY = 3,
  // There is no CUDA driver or no such GPU, or the caller needs another
  // processor or GPU, or a newer driver or runtime.
  JAGGED_UNAVAILABLE = 4,
  // The driver or the operating system reported an error.
  JAGGED_DEVICE_ERROR = 5,
} jagged_status_t;

// The message of this thread's latest failure, valid until its next one.
const char *jagged_last_error(void);

//===----------------------------------------------------------------------===//
// Devices
//===----------------------------------------------------------------------===//

typedef struct jagged_device jagged_device_t;

// A `CUstream`, or null for the default stream. The CPU ignores it, and
// finishes all work before it returns.
typedef void *jagged_stream_t;

// The caller destroys `*device`.
jagged_status_t jagged_device_create_cpu(jagged_device_t **device);

// Opens the primary context of GPU `ordinal` through a copy of `driver`, or
// through libcuda.so.1 if that is null. Without such a GPU it returns
// JAGGED_UNAVAILABLE, and the message says why. The caller destroys `*device`.
// Once a process has opened a GPU, its children by `fork` can use none.
jagged_status_t jagged_device_create_cuda(const jagged_cuda_driver_t *driver,
                                          int32_t ordinal,
                                          jagged_device_t **device);

void jagged_device_destroy(jagged_device_t *device);

// For a null device, the next three give "" and zeros.

// Such as "NVIDIA H100 PCIe". The device owns the text.
const char *jagged_device_name(const jagged_device_t *device);

// 90 for sm_90, and 0 for the CPU.
int32_t jagged_device_compute_capability(const jagged_device_t *device);

// The `device` field of tensors in this device's memory.
DLDevice jagged_device_dlpack(const jagged_device_t *device);

// The device's own allocator, which reuses freed memory in stream order.
// `*data` is not null even for 0 bytes; the caller frees it before it destroys
// the device.
jagged_status_t jagged_device_allocate(jagged_device_t *device,
                                       jagged_stream_t stream, size_t bytes,
                                       void **data);
void jagged_device_free(jagged_device_t *device, jagged_stream_t stream,
                        void *data);

// Copies host to device, and waits for the copy.
jagged_status_t jagged_device_upload(jagged_device_t *device,
                                     jagged_stream_t stream, void *destination,
                                     const void *source, size_t bytes);

// Copies device to host, then does what `jagged_device_synchronize` does.
jagged_status_t jagged_device_download(jagged_device_t *device,
                                       jagged_stream_t stream,
                                       void *destination, const void *source,
                                       size_t bytes);

// Enqueues a copy within the device. The CPU uses all its threads.
jagged_status_t jagged_device_copy(jagged_device_t *device,
                                   jagged_stream_t stream, void *destination,
                                   const void *source, size_t bytes);

// Waits for `stream`, and reports a check that has failed on the device.
jagged_status_t jagged_device_synchronize(jagged_device_t *device,
                                          jagged_stream_t stream);

// Runs `work`, synchronises, and gives the time that the device took for what
// `work` put on `stream`: by events on a GPU, and by the clock on the CPU.
jagged_status_t jagged_device_time(jagged_device_t *device,
                                   jagged_stream_t stream,
                                   jagged_status_t (*work)(void *context),
                                   void *context, double *seconds);

//===----------------------------------------------------------------------===//
// Functions
//===----------------------------------------------------------------------===//

typedef struct jagged_function jagged_function_t;

// Memory on the function's device, in stream order: `free` is called while work
// on `stream` may still use the memory. `context` must outlive the results.
typedef struct {
  void *context;
  // `bytes` is at least 1. Returns a multiple of 16, or null on failure.
  void *(*allocate)(void *context, size_t bytes, jagged_stream_t stream);
  void (*free)(void *context, void *data, size_t bytes, jagged_stream_t stream);
} jagged_allocator_t;

// For a caller whose tensors own their memory, as a framework's do.
typedef struct {
  void *context;
  // Returns the memory of result `index`, of which `layout` has all but the
  // data: a multiple of 16, not null even if the result is empty. Null is a
  // failure. The runtime never frees it, even if the call fails.
  void *(*allocate)(void *context, int32_t index, const DLTensor *layout);
} jagged_result_allocator_t;

typedef void (*jagged_task_body_t)(void *captures, int64_t first, int64_t last);

// The threads for CPU kernels. Kernels keep their tiles on the stack, so these
// and the calling thread should have 2 MiB of it.
typedef struct {
  void *context;
  // Runs `body` on disjoint half-open ranges that cover the tasks below
  // `count`, and returns when all have finished.
  void (*parallel_for)(void *context, int64_t count, jagged_task_body_t body,
                       void *captures);
} jagged_executor_t;

// Start from `jagged_default_call_options()`. Zero in a field selects the
// default stream, the device's allocator, the runtime's thread pool, or
// `allocator` for the results too.
typedef struct {
  // As the caller's header has it. A runtime that lacks a field refuses the
  // call only if that field is not zero.
  size_t struct_size;
  jagged_stream_t stream;
  jagged_allocator_t allocator;
  jagged_executor_t executor;
  jagged_result_allocator_t result_allocator;
} jagged_call_options_t;

static inline jagged_call_options_t jagged_default_call_options(void) {
  jagged_call_options_t options;
  memset(&options, 0, sizeof options);
  options.struct_size = sizeof options;
  return options;
}

// `entry` and its code must outlive `*function`, which the caller destroys.
// Runs none of that code, and returns JAGGED_UNAVAILABLE if this machine can't.
jagged_status_t jagged_function_load(jagged_device_t *device,
                                     const jagged_entry_t *entry,
                                     jagged_function_t **function);

// Waits for a GPU to finish its work.
void jagged_function_destroy(jagged_function_t *function);

// Calls `function`; `options` may be null. Arguments are borrowed, never
// written, contiguous and on the function's device, except that a scalar is a
// tensor of rank 0 on the CPU. The caller releases each result through its
// `deleter`, while the stream still exists.
//
// On a GPU this only enqueues work, unless the program needs a size that
// depends on data. A check that fails in a kernel is then reported by the
// device's next synchronisation, or by its next call, which does not run.
jagged_status_t jagged_function_call(jagged_function_t *function,
                                     const jagged_call_options_t *options,
                                     const DLTensor *arguments,
                                     size_t num_arguments,
                                     DLManagedTensor **results,
                                     size_t num_results);

#ifdef __cplusplus
}
#endif

#endif // JAGGED_RUNTIME_H
