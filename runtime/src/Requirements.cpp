#include "Requirements.h"

#include "Error.h"

#include <algorithm>
#include <cstdio>
#include <functional>
#include <string_view>

namespace jagged::runtime {

/// Knows the features of x86-64-v2 to v4, which are all that the compiler
/// records. A vector feature counts only if the system saves its registers.
static bool hasCpuFeature(std::string_view name) {
  __builtin_cpu_init();
#define FEATURE(text) (name == (text) && __builtin_cpu_supports(text))
  return FEATURE("popcnt") || FEATURE("sse3") || FEATURE("sse4.1") ||
         FEATURE("sse4.2") || FEATURE("ssse3") || FEATURE("avx") ||
         FEATURE("avx2") || FEATURE("bmi") || FEATURE("bmi2") ||
         FEATURE("f16c") || FEATURE("fma") || FEATURE("lzcnt") ||
         FEATURE("movbe") || FEATURE("avx512bw") || FEATURE("avx512cd") ||
         FEATURE("avx512dq") || FEATURE("avx512f") || FEATURE("avx512vl");
#undef FEATURE
}

static void checkCpu(const jagged_entry_t &entry) {
  std::istringstream features(entry.cpu_features);
  std::string missing;
  for (std::string name; std::getline(features, name, ',');)
    if (!hasCpuFeature(name))
      missing += (missing.empty() ? "" : ", ") + name;
  if (!missing.empty())
    throw Error(JAGGED_UNAVAILABLE, "@", entry.name, " needs a processor with ",
                missing,
                ", which this one lacks; compile it for an older --cpu");
}

/// PTX for sm_80 runs on every later GPU, that for sm_100f on the later ones of
/// its major version, and that for sm_90a on sm_90 alone.
static bool runsOn(const char *chip, int capability) {
  int needed = 0;
  char suffix = '\0';
  if (std::sscanf(chip, "sm_%4d%c", &needed, &suffix) < 1)
    return false;
  if (suffix == 'f')
    return capability >= needed && capability / 10 == needed / 10;
  return suffix ? capability == needed : capability >= needed;
}

/// An array may be null only if it is empty.
template <typename T, typename Predicate>
static bool isArrayOf(const T *first, int32_t count, Predicate isValid) {
  return count == 0 ||
         (count > 0 && first && std::all_of(first, first + count, isValid));
}

static bool isValueType(const jagged_value_type_t &type) {
  return type.code == static_cast<uint8_t>(type.code) &&
         (type.bits == 8 || type.bits == 16 || type.bits == 32 ||
          type.bits == 64) &&
         !(type.is_scalar && type.rank != 0) &&
         isArrayOf(type.shape, type.rank,
                   [](int64_t size) { return size >= JAGGED_DYNAMIC_SIZE; });
}

/// Catches a damaged library, or the address of something else, as far as that
/// can be told.
static void checkFields(const jagged_entry_t &entry) {
  auto require = [](bool isValid, const char *field) {
    if (!isValid)
      throw Error(JAGGED_INVALID_ARGUMENT,
                  "expected a compiled function, but its field '", field,
                  "' is invalid");
  };
  require(entry.name, "name");
  require(entry.run, "run");
  require(isArrayOf(entry.arguments, entry.num_arguments, isValueType),
          "arguments");
  require(isArrayOf(entry.results, entry.num_results, isValueType), "results");
  require(isArrayOf(entry.kernel_names, entry.num_kernels, std::identity()),
          "kernel_names");
}

void checkRequirements(const jagged_entry_t &entry, const Device &device) {
  // Until the version is known, no other field can be trusted.
  if (entry.format_version < 1)
    throw Error(JAGGED_INVALID_ARGUMENT,
                "expected a compiled function, but its format version is ",
                entry.format_version);
  if (entry.format_version > JAGGED_FORMAT_VERSION)
    throw Error(JAGGED_UNAVAILABLE, "the compiled function has format version ",
                entry.format_version, ", but this runtime loads up to version ",
                JAGGED_FORMAT_VERSION, "; use a newer Jagged runtime");
  checkFields(entry);
  bool needsGpu = entry.device_code != nullptr;
  if (needsGpu != device.isGpu())
    throw Error(JAGGED_INVALID_ARGUMENT, "@", entry.name, " was compiled for ",
                needsGpu ? "a GPU" : "the CPU", ", but the device is ",
                needsGpu ? "the CPU" : "a GPU");
  if (entry.cpu_features)
    checkCpu(entry);
  if (entry.chip && !runsOn(entry.chip, device.computeCapability))
    throw Error(JAGGED_UNAVAILABLE, "@", entry.name, " was compiled for ",
                entry.chip, ", which does not run on this GPU (", device.name,
                ", sm_", device.computeCapability, ")");
}

} // namespace jagged::runtime
