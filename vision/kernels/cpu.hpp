// Chooses which build of the kernels runs. All give the same bytes.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace spawnloader::vision {

/// Those that this processor can run, of "avx2", "sse4" and "plain". The first is the fastest and the default.
std::vector<std::string> vector_paths();

/// For tests and benchmarks. Throws `std::invalid_argument` unless the name is one of `vector_paths()`.
void use_vector_path(std::string_view name);

/// Starts to load the first of these bytes into the cache. Shuffled rows are otherwise waited for one at a time.
void prefetch(const void* start, std::ptrdiff_t length) noexcept;

}  // namespace spawnloader::vision
