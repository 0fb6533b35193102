// Draws the numbers that torch's CPU generator would draw.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace spawnloader::vision {

/// A Mersenne Twister whose state can be exchanged with torch's, which that of `std::mt19937` cannot.
class Generator {
 public:
  /// As after `torch.manual_seed(seed)`.
  explicit Generator(std::uint64_t seed) noexcept;
  /// From the bytes of `torch.Generator.get_state()`. Throws `std::invalid_argument` if they have another layout.
  explicit Generator(std::span<const std::byte> state);

  /// Updates the bytes that it was made from.
  void save(std::span<std::byte> state) const;

  /// `torch.rand(1)`
  float unit() noexcept { return static_cast<float>(next() & 0xFFFFFFU) * 0x1p-24F; }
  /// `torch.randint(count)`, for a count below 2^28. Larger ones take two words.
  int below(int count) noexcept { return static_cast<int>(next() % static_cast<std::uint32_t>(count)); }

 private:
  static constexpr std::size_t word_count = 624;

  std::uint32_t next() noexcept;
  void twist() noexcept;

  std::array<std::uint32_t, word_count> words_{};
  std::int32_t left_ = 1;  // One more than the number of unused words.
  std::uint64_t position_ = 0;
};

}  // namespace spawnloader::vision
