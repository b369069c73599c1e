#include "Device.h"
#include "Error.h"
#include "jagged/cuda_driver.h"

#include <algorithm>
#include <cstring>
#include <dlfcn.h>
#include <string_view>

namespace jagged::runtime {

static jagged_cuda_driver_t loadSystemDriver() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    throw Error(JAGGED_UNAVAILABLE, "no CUDA driver: ", dlerror());
  jagged_cuda_driver_t driver;
  driver.struct_size = sizeof driver;
#define RESOLVE(name, suffix, parameters)                                      \
  driver.name =                                                                \
      reinterpret_cast<decltype(driver.name)>(dlsym(library, #name suffix));
  JAGGED_CUDA_DRIVER_FUNCTIONS(RESOLVE)
#undef RESOLVE
  return driver;
}

static void requireFunction(bool isPresent, std::string_view name) {
  if (!isPresent && name != "cuTensorMapEncodeTiled")
    throw Error(JAGGED_UNAVAILABLE, "the CUDA driver is too old: it lacks ",
                name, "; install one for CUDA 11.2 or later");
}

jagged_cuda_driver_t readCudaDriver(const jagged_cuda_driver_t *driver) {
  jagged_cuda_driver_t copy = {};
  if (!driver)
    copy = loadSystemDriver();
  else if (driver->struct_size == 0 || driver->struct_size % sizeof(void *))
    throw Error(JAGGED_INVALID_ARGUMENT,
                "expected the driver's struct_size to be its size, but got ",
                driver->struct_size);
  else
    std::memcpy(&copy, driver, std::min(driver->struct_size, sizeof copy));
#define REQUIRE(name, suffix, parameters) requireFunction(copy.name, #name);
  JAGGED_CUDA_DRIVER_FUNCTIONS(REQUIRE)
#undef REQUIRE
  return copy;
}

} // namespace jagged::runtime
