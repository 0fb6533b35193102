// Draws the numbers that torch's CPU generator would draw.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace spawnloader::vision {

/// A Mersenne Twister whose state can be exchanged with torch's, which that of `std::mt19937` cannot.
class Generator {
 public:
  /// As after `torch.manual_seed(seed)`.
  explicit Generator(std::uint64_t seed) noexcept;
  /// From the bytes of `torch.Generator.get_state()`. Throws `std::invalid_argument` if they have another layout.
  explicit Generator(std::span<const std::byte> state);

  /// The bytes for `torch.Generator.set_state()`.
  std::string state() const;
  /// How many words have been used since it was made.
  std::uint64_t drawn() const noexcept { return drawn_; }

  std::uint32_t next() noexcept;

  /// The number of values that `unit` can give.
  static constexpr std::uint32_t unit_count = 1U << 24U;

  /// `torch.rand(1)`
  float unit() noexcept { return static_cast<float>(next() % unit_count) / unit_count; }
  /// `torch.randint(count)`, for a count below 2^28. Larger ones take two words.
  int below(int count) noexcept { return static_cast<int>(next() % static_cast<std::uint32_t>(count)); }

 private:
  static constexpr std::size_t word_count = 624;

  void twist() noexcept;

  std::array<std::uint32_t, word_count> words_{};
  std::int32_t left_ = 1;  // One more than the number of unused words.
  std::uint64_t position_ = 0;
  std::uint64_t seed_ = 0;
  std::uint64_t drawn_ = 0;
};

}  // namespace spawnloader::vision
