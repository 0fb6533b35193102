// Copies samples into a batch, bypassing the cache for large batches.
#include <cstdint>
#include <cstring>

#include "workers/host/packer.hpp"

#if defined(__SSE2__) || defined(_M_X64)
#include <emmintrin.h>
#define SPAWNLOADER_HAS_STREAMING_STORES
#endif

namespace spawnloader::workers {
namespace {

#ifdef SPAWNLOADER_HAS_STREAMING_STORES
void copy_past_cache(std::byte* target, const std::byte* source, std::size_t size) noexcept {
  constexpr std::size_t line = 64;
  std::size_t done = (line - reinterpret_cast<std::uintptr_t>(target) % line) % line;
  std::memcpy(target, source, done);
  for (; done + line <= size; done += line) {
    const auto* from = reinterpret_cast<const __m128i*>(source + done);
    auto* to = reinterpret_cast<__m128i*>(target + done);
    for (std::size_t part = 0; part < line / sizeof *to; ++part)
      _mm_stream_si128(to + part, _mm_loadu_si128(from + part));
  }
  std::memcpy(target + done, source + done, size - done);
  _mm_sfence();  // Without the fence, the trainer could see the result message before these stores.
}
#else
void copy_past_cache(std::byte* target, const std::byte* source, std::size_t size) noexcept {
  std::memcpy(target, source, size);
}
#endif

}  // namespace

void stack(std::span<const std::byte* const> rows, std::size_t row_size, std::byte* target) noexcept {
  // A batch this large is evicted from the cache before the trainer reads it. Ordinary stores would only waste time
  // loading its old bytes.
  const bool is_large = row_size >= 4096 && row_size * rows.size() >= (std::size_t{8} << 20);
  for (const std::byte* const row : rows) {
    if (is_large) {
      copy_past_cache(target, row, row_size);
    } else if (row_size != 0) {
      std::memcpy(target, row, row_size);
    }
    target += row_size;
  }
}

}  // namespace spawnloader::workers
