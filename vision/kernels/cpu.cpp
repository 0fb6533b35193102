// Asks the processor which vector paths it can run. With this, Highway is needed only as headers.
#include "vision/kernels/cpu.hpp"

#include <xmmintrin.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <string>

#ifdef _MSC_VER
#include <intrin.h>
#else
#include <cpuid.h>
#endif

#include "vision/kernels/kernels.hpp"

namespace spawnloader::vision {
namespace {

struct Features {
  unsigned basic = 0;     // ECX of leaf 1.
  unsigned extended = 0;  // EBX of leaf 7.
  bool saves_avx = false;
};

constexpr unsigned has_xgetbv = 1U << 27U;

Features read_features() noexcept {
#ifdef _MSC_VER
  std::array<int, 4> highest{}, basic{}, extended{};
  __cpuid(highest.data(), 0);
  __cpuid(basic.data(), 1);
  if (highest[0] >= 7) __cpuidex(extended.data(), 7, 0);
  Features found{static_cast<unsigned>(basic[2]), static_cast<unsigned>(extended[1])};
  found.saves_avx = (found.basic & has_xgetbv) != 0 && (_xgetbv(0) & 6U) == 6U;
#else
  Features found;
  unsigned unused = 0;
  __get_cpuid(1, &unused, &unused, &found.basic, &unused);
  __get_cpuid_count(7, 0, &unused, &found.extended, &unused, &unused);
  __builtin_cpu_init();
  found.saves_avx = (found.basic & has_xgetbv) != 0 && __builtin_cpu_supports("avx");
#endif
  return found;
}

struct Path {
  std::string_view name;
  const Kernels* kernels;
};

// Highway lets the compiler use all of these in each path.
std::vector<Path> supported_paths() {
  constexpr unsigned clmul_ssse3_sse41_sse42_aes = 1U << 1U | 1U << 9U | 1U << 19U | 1U << 20U | 1U << 25U;
  constexpr unsigned fma_avx_f16c = 1U << 12U | 1U << 28U | 1U << 29U;
  constexpr unsigned bmi_avx2_bmi2 = 1U << 3U | 1U << 5U | 1U << 8U;
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  const Features features = read_features();
  std::vector<Path> paths;
  if (has(features.basic, clmul_ssse3_sse41_sse42_aes)) {
    if (features.saves_avx && has(features.basic, fma_avx_f16c) && has(features.extended, bmi_avx2_bmi2)) {
      paths.push_back({"avx2", &avx2_kernels});
    }
    paths.push_back({"sse4", &sse4_kernels});
  }
  paths.push_back({"plain", &plain_kernels});
  return paths;
}

std::atomic<const Kernels*>& chosen() {
  static std::atomic<const Kernels*> kernels{supported_paths().front().kernels};
  return kernels;
}

}  // namespace

const Kernels& kernels() noexcept { return *chosen().load(std::memory_order_relaxed); }

void prefetch(const void* start, std::ptrdiff_t length) noexcept {
  constexpr std::ptrdiff_t line = 64;
  constexpr std::ptrdiff_t most = 16 * line;  // After that, the processor has seen the pattern.
  const auto* const bytes = static_cast<const char*>(start);
  for (std::ptrdiff_t done = 0; done < std::min(length + line - 1, most); done += line) {
    _mm_prefetch(bytes + std::min(done, length - 1), _MM_HINT_T0);
  }
}

std::vector<std::string> vector_paths() {
  std::vector<std::string> names;
  for (const Path& path : supported_paths()) names.emplace_back(path.name);
  return names;
}

void use_vector_path(std::string_view name) {
  for (const Path& path : supported_paths()) {
    if (path.name == name) return chosen().store(path.kernels);
  }
  throw std::invalid_argument("this processor has no vector path called " + std::string(name));
}

}  // namespace spawnloader::vision
