// The Mersenne Twister, and the layout in which torch saves it.
#include "vision/steps/generator.hpp"

#include <cstring>
#include <stdexcept>

namespace spawnloader::vision {
namespace {

// torch's state is: seed (8 bytes), left (4), seeded (4), position (8), 624 words of 8 bytes, cached normal draws.
constexpr std::size_t state_size = 5056;
constexpr std::size_t left_offset = 8;
constexpr std::size_t seeded_offset = 12;
constexpr std::size_t position_offset = 16;
constexpr std::size_t words_offset = 24;

}  // namespace

Generator::Generator(std::uint64_t seed) noexcept : seed_(seed) {
  words_[0] = static_cast<std::uint32_t>(seed);
  for (std::uint32_t i = 1; i < word_count; ++i) words_[i] = 1812433253U * (words_[i - 1] ^ (words_[i - 1] >> 30U)) + i;
}

Generator::Generator(std::span<const std::byte> state) {
  if (state.size() != state_size) throw std::invalid_argument("torch's generator state has an unknown size");
  std::memcpy(&seed_, state.data(), sizeof seed_);
  std::memcpy(&left_, &state[left_offset], sizeof left_);
  std::memcpy(&position_, &state[position_offset], sizeof position_);
  if (left_ < 1 || position_ > word_count || position_ + static_cast<std::uint64_t>(left_) > word_count + 1) {
    throw std::invalid_argument("torch's generator state has an unknown layout");
  }
  for (std::size_t i = 0; i < word_count; ++i) std::memcpy(&words_[i], &state[words_offset + 8 * i], 4);
}

std::string Generator::state() const {
  std::string state(state_size, '\0');
  std::memcpy(state.data(), &seed_, sizeof seed_);
  std::memcpy(&state[left_offset], &left_, sizeof left_);
  state[seeded_offset] = 1;
  std::memcpy(&state[position_offset], &position_, sizeof position_);
  for (std::size_t i = 0; i < word_count; ++i) std::memcpy(&state[words_offset + 8 * i], &words_[i], 4);
  return state;
}

std::uint32_t Generator::next() noexcept {
  ++drawn_;
  if (--left_ == 0) twist();
  std::uint32_t word = words_[position_++];
  word ^= word >> 11U;
  word ^= (word << 7U) & 0x9D2C5680U;
  word ^= (word << 15U) & 0xEFC60000U;
  return word ^ (word >> 18U);
}

void Generator::twist() noexcept {
  for (std::size_t i = 0; i < word_count; ++i) {
    const std::uint32_t mixed = (words_[i] & 0x80000000U) | (words_[(i + 1) % word_count] & 0x7FFFFFFFU);
    words_[i] = words_[(i + 397) % word_count] ^ (mixed >> 1U) ^ ((mixed & 1U) * 0x9908B0DFU);
  }
  left_ = word_count;
  position_ = 0;
}

}  // namespace spawnloader::vision
